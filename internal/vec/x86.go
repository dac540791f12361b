package vec

import (
	"bytes"
	"encoding/binary"
)

const (
	rax reg = 0 // scratch
	rsp reg = 4
	rbp reg = 5 // the spill space
	rdi reg = 7 // the arguments

	x86Words regSet = 0xffff &^ (1<<rax | 1<<rsp | 1<<rbp | 1<<rdi)
)

// x86 encodes for AVX2 with FMA and F16C, or for AVX-512 F, VL, BW and DQ.
type x86 struct {
	assembly
	evex    bool
	bytes   int      // in a vector
	streams bool     // some store is streaming
	strays  []func() // each writes code that is seldom run, after the rest
}

func newX86(f *Func) encoder {
	return &x86{assembly: newAssembly(f), evex: f.target.maskRegs, bytes: f.target.Bytes}
}

func (e *x86) needsTemp(in *instr) bool {
	switch in.op {
	case opLoad, opStore:
		return int(in.n)*int(in.size) > blockBytes && e.inPieces(in)
	case opTruncate:
		return !e.evex
	case opPermute:
		return true
	}
	return false
}

func (e *x86) op(s *step) {
	f, d, a := x86Forms[s.op][e.f.width/8], s.d, s.at[0].reg
	switch s.op {
	case opFMA, opFNMA:
		e.fused(s, f)
	case opFSqrt, opToInt, opToUint, opFromInt, opFromUint:
		e.full(f, d, 0, e.operand(s, 0))
	case opFRound:
		e.full(f.imm(int(s.imm)|8), d, 0, e.operand(s, 0))
	case opShlImm, opShrImm, opSarImm:
		e.full(f.imm(int(s.imm)), shiftDigits[s.op], d, direct86(a))
	case opSelect:
		if e.evex {
			e.full(f.masked(s.at[2].reg), d, a, e.operand(s, 1))
		} else {
			e.full(vblendvps.imm(int(s.at[2].reg)<<4), d, a, e.operand(s, 1))
		}
	case opZeroExtend, opSignExtend, opWiden:
		e.grow(s)
	case opTruncate, opNarrow:
		e.shrink(s)
	case opSwap, opZipLo, opZipHi:
		e.shuffle(s)
	case opPermute:
		var control []byte
		for i := range e.bytes / 4 {
			control = binary.LittleEndian.AppendUint32(control, uint32(s.origin(i, 4)))
		}
		e.loadVector(s.temp, rm{storage: inPool, disp: int32(e.data(control)), bytes: int32(e.bytes)})
		e.full(vpermps, d, s.temp, direct86(a))
	case opLoad:
		e.load(s)
	case opStore:
		e.store(s)
	case opPrefetch:
		m := e.address(s.at[base].reg, s.offset, 1)
		hint := prefetches[s.imm]
		e.text = append(e.text, 0x40|bitIf(m.reg >= 8, 0), 0x0f, hint.opcode)
		e.modRM(0, hint.digit, m, 1)
	case opArgSplat:
		e.full(broadcasts[log2(e.f.width)], d, 0, e.address(rdi, 8*s.imm, e.f.width))
	case opArg:
		e.scalar(0x8b, d, e.address(rdi, 8*s.imm, 8))
	case opCount:
		e.immediate(d, s.imm)
	case opTable:
		e.scalar(0x8d, d, rm{storage: inPool, disp: int32(e.table(s.imm))})
	case opAdvance:
		e.advance(e.locate(s.at[0], 8), s.imm)
	case opIndex:
		e.index(s)
	default:
		switch {
		case s.class == masks && !s.op.compares():
			e.vex(maskLogic[s.op], 32, d, a, direct86(s.at[1].reg))
		case s.op == opLt && !e.evex:
			e.full(vpcmpgt[e.f.width/8], d, s.at[1].reg, direct86(a))
		default:
			e.full(f, d, a, e.operand(s, 1))
		}
	}
}

// full appends an instruction on whole vectors.
func (e *x86) full(f form, r, v reg, m rm) { e.vector(f, e.bytes, r, v, m) }

// fused picks the form of FMA whose overwritten operand is the result's register.
func (e *x86) fused(s *step, f132 form) {
	const a, b, c = 0, 1, 2
	if s.at[a].reg != s.d && s.at[b].reg != s.d && s.at[c].reg != s.d {
		first := c
		for j := range c {
			if s.at[j].reg == noReg {
				first = j
			}
		}
		e.loadVector(s.d, e.operand(s, first))
		s.at[first] = regOperand(s.d)
	}
	x, y := a, b // the factors, with y the one that is not the result, and may be in memory
	if s.at[a].reg == noReg || s.at[b].reg == s.d && s.at[c].reg != s.d {
		x, y = b, a
	}
	switch {
	case s.at[c].reg == s.d:
		e.full(f132+0x20, s.d, s.at[x].reg, e.operand(s, y))
	case s.at[y].reg == noReg:
		e.full(f132, s.d, s.at[c].reg, e.operand(s, y))
	default:
		e.full(f132+0x10, s.d, s.at[y].reg, e.operand(s, c))
	}
}

func (e *x86) grow(s *step) {
	f := p66 | m0F38 | resizings[log2(s.size)][log2(s.imm)]
	switch {
	case s.op == opSignExtend:
		f |= 0x20
	case s.op == opZeroExtend:
		f |= 0x30
	case s.size == 2:
		f = vcvtph2ps
	default:
		f = vcvtps2pd
	}
	m := e.operand(s, 0)
	m.bytes = int32(e.f.Lanes()) * int32(s.size)
	e.vector(f, e.f.Lanes()*int(s.imm), s.d, 0, m)
}

func (e *x86) shrink(s *step) {
	a, from, to := s.at[0].reg, int(s.size), int(s.imm)
	length := e.f.Lanes() * from
	switch {
	case s.op == opNarrow && from == 8:
		e.vector(vcvtpd2ps, length, s.d, 0, direct86(a))
	case s.op == opNarrow:
		e.vector(vcvtps2ph.imm(toNearest), length, a, 0, direct86(s.d))
	case e.evex:
		e.vector(pF3|m0F38|0x30|resizings[log2(to)][log2(from)], length, a, 0, direct86(s.d))
	default:
		// Each block moves its elements to their final bytes and clears the rest. Then they are merged.
		control := bytes.Repeat([]byte{0x80}, e.bytes)
		for i := range e.f.Lanes() * to {
			source := i/to*from + i%to
			control[source&^(blockBytes-1)+i] = byte(source % blockBytes)
		}
		e.full(vpshufb, s.d, a, rm{storage: inPool, disp: int32(e.data(control))})
		e.full(vextract128.imm(1), s.d, 0, direct86(s.temp))
		e.vector(x86Forms[opOr][0], blockBytes, s.d, s.d, direct86(s.temp))
	}
}

func (e *x86) shuffle(s *step) {
	a, b := s.at[0].reg, s.at[1].reg
	const neighbours, halves, evens, odds = 0xb1, 0x4e, 0x88, 0xdd
	switch high := int(s.op - opZipLo); {
	case s.op == opSwap && s.imm == 4:
		e.full(vpshufd.imm(neighbours), s.d, 0, direct86(a))
	case s.op == opSwap && s.imm == 8:
		e.full(vpshufd.imm(halves), s.d, 0, direct86(a))
	case s.op == opSwap && !e.evex:
		e.full(vperm2f128.imm(0x01), s.d, a, direct86(a))
	case s.op == opSwap && s.imm == 16:
		e.full(vshuff32x4.imm(neighbours), s.d, a, direct86(a))
	case s.op == opSwap:
		e.full(vshuff32x4.imm(halves), s.d, a, direct86(a))
	case s.imm < blockBytes:
		e.full(floats(0x14 + form(high))[s.imm/8], s.d, a, direct86(b))
	case e.evex:
		e.full(vshuff32x4.imm([2]int{evens, odds}[high]), s.d, a, direct86(b))
	default:
		e.full(vperm2f128.imm([2]int{0x20, 0x31}[high]), s.d, a, direct86(b))
	}
}

// inPieces reports whether an access takes more than a broadcast, a move or a masked move. Pieces
// beat the gather, scatter and AVX2 masked instructions on most processors, and need no index.
func (e *x86) inPieces(in *instr) bool {
	total := int(in.n) * int(in.size)
	if !in.dense() {
		return in.op == opStore || in.step != 0
	}
	return in.arg[1] == 0 && (total < 4 || total&(total-1) != 0)
}

// covering returns the length of the shortest vector that holds the given bytes.
func covering(bytes int) int {
	n := blockBytes
	for n < bytes {
		n *= 2
	}
	return n
}

// move loads or stores the first bytes of r, a power of two from 4 up. A load clears the rest.
func (e *x86) move(forms *[7]form, r reg, m rm) {
	e.vector(forms[log2(int(m.bytes))], covering(int(m.bytes)), r, 0, m)
}

func (e *x86) load(s *step) {
	from, total := s.at[base].reg, int(s.n)*int(s.size)
	switch {
	case s.step == 0:
		e.full(broadcasts[log2(s.size)], s.d, 0, e.address(from, s.offset, int(s.size)))
	case s.arg[1] != 0:
		f := (maskedMoves[log2(s.size)] | 0x6f | zeroing).masked(s.at[1].reg)
		e.vector(f, covering(total), s.d, 0, e.address(from, s.offset, covering(total)))
	case !e.inPieces(s.instr):
		e.move(&loads, s.d, e.address(from, s.offset, total))
	default:
		for p := range s.pieces {
			r, at, m := s.d, p.at%blockBytes, e.address(from, p.offset, p.bytes)
			if p.at >= blockBytes {
				r = s.temp
			}
			if at == 0 && p.bytes >= 4 {
				e.move(&loads, r, m)
			} else {
				if at == 0 {
					e.clear(r)
				}
				e.vector(inserts[log2(p.bytes)].imm(at/p.bytes), blockBytes, r, r, m)
			}
			if r == s.temp && (at+p.bytes == blockBytes || p.at+p.bytes == total) {
				e.full(vinsertf128.imm(p.at/blockBytes), s.d, s.d, direct86(r))
			}
		}
	}
}

func (e *x86) store(s *step) {
	r, to, total := s.at[0].reg, s.at[base].reg, int(s.n)*int(s.size)
	switch {
	case s.imm == streaming:
		e.streams = true
		e.vector(vmovntps, total, r, 0, e.address(to, s.offset, total))
	case s.arg[1] != 0:
		f := (maskedMoves[log2(s.size)] | 0x7f).masked(s.at[1].reg)
		e.vector(f, covering(total), r, 0, e.address(to, s.offset, covering(total)))
	case !e.inPieces(s.instr):
		e.move(&stores, r, e.address(to, s.offset, total))
	default:
		for p := range s.pieces {
			at, m := p.at%blockBytes, e.address(to, p.offset, p.bytes)
			if at == 0 && p.at > 0 {
				r = s.temp
				e.full(vextract128.imm(p.at/blockBytes), s.at[0].reg, 0, direct86(r))
			}
			if at == 0 && p.bytes >= 4 {
				e.move(&stores, r, m)
			} else {
				e.vector(extracts[log2(p.bytes)].imm(at/p.bytes), blockBytes, r, 0, m)
			}
		}
	}
}

func (e *x86) clear(r reg) { e.vector(x86Forms[opXor][0], blockBytes, r, r, direct86(r)) }

// address returns the bytes at from plus offset. It may compute that in rax.
func (e *x86) address(from reg, offset int64, bytes int) rm {
	if offset != int64(int32(offset)) {
		e.immediate(rax, offset)
		e.scalar(0x03, rax, direct86(from))
		from, offset = rax, 0
	}
	return rm{storage: inMemory, reg: from, disp: int32(offset), bytes: int32(bytes)}
}

// operand returns vector operand i of s.
func (e *x86) operand(s *step, i int) rm {
	if s.at[i].storage != inMemory {
		return e.locate(s.at[i], e.bytes)
	}
	m := e.address(s.at[base].reg, s.offset, e.bytes)
	if s.step == 0 {
		m.splat, m.bytes = true, int32(e.f.width)
	}
	return m
}

func (e *x86) locate(o operand, bytes int) rm {
	switch o.storage {
	case inRegister:
		return direct86(o.reg)
	case inSlot:
		return e.address(rbp, int64(o.at), bytes)
	}
	m, write := rm{storage: inPool}, e.f.appendLanes
	switch v := &e.f.values[o.at]; {
	case v.class == masks:
		write = func(b []byte, v *value) []byte { return binary.LittleEndian.AppendUint16(b, 1<<v.bits-1) }
	case v.pattern == splat && e.evex:
		m.splat, bytes = true, e.f.width
		write = func(b []byte, v *value) []byte { return e.f.appendLane(b, v.bits) }
	}
	m.disp, m.bytes = int32(e.intern(id(o.at), bytes, write)), int32(bytes)
	return m
}

func (e *x86) loadVector(r reg, m rm) {
	switch {
	case m.storage == inRegister:
		e.full(vmovaps, r, 0, m)
	case m.splat:
		m.splat = false
		e.full(broadcasts[log2(e.f.width)], r, 0, m)
	default:
		e.move(&loads, r, m)
	}
}

func (e *x86) copy(c class, dst, src operand) {
	switch spill := dst.storage == inSlot; {
	case c == words && spill:
		e.scalar(0x89, src.reg, e.locate(dst, 8))
	case c == words:
		e.scalar(0x8b, dst.reg, e.locate(src, 8))
	case c == masks && spill:
		e.vex(kmovwStore, 0, src.reg, 0, e.locate(dst, 2))
	case c == masks:
		e.vex(kmovwLoad, 0, dst.reg, 0, e.locate(src, 2))
	case spill:
		e.move(&stores, src.reg, e.locate(dst, e.bytes))
	case src.storage == inPool && e.f.isZero(id(src.at)):
		e.clear(dst.reg)
	default:
		e.loadVector(dst.reg, e.locate(src, e.bytes))
	}
}

func (e *x86) immediate(r reg, x int64) {
	if x == int64(int32(x)) {
		e.scalar(0xc7, 0, direct86(r))
		e.int32(int32(x))
		return
	}
	e.text = binary.LittleEndian.AppendUint64(append(e.text, 0x48|bitIf(r >= 8, 0), 0xb8|byte(r&7)), uint64(x))
}

func (e *x86) advance(m rm, x int64) {
	switch x {
	case int64(int8(x)):
		e.scalar(form(0x83).imm(int(uint8(x))), 0, m)
	case int64(int32(x)):
		e.scalar(0x81, 0, m)
		e.int32(int32(x))
	default:
		e.immediate(rax, x)
		e.scalar(0x01, rax, m)
	}
}

// index leaves the clamping to code out of line, since a branch that is not taken costs less.
func (e *x86) index(s *step) {
	const movsxd, mov, lea, cmp, and, imul, ja = 0x63, 0x8b, 0x8d, 0x3b, 0x23, m0F | 0xaf, 0x87
	e.scalar([2]form{movsxd, mov}[s.size/8], rax, e.address(s.at[base].reg, s.offset, int(s.size)))
	last := s.imm
	e.withImmediate(cmp, 0x81, 7, last)
	back := e.jump(ja)
	e.strays = append(e.strays, func() {
		e.endIf(back)
		e.scalar(form(0xc1).imm(63), 7, direct86(rax)) // sar
		e.scalar(0xf7, 2, direct86(rax))               // not
		e.withImmediate(and, 0x81, 4, last)
		e.text = append(e.text, 0xe9) // jmp
		e.int32(int32(back - len(e.text) - 4))
	})
	scale := s.step
	if scale != 1 && scale != 2 && scale != 4 && scale != 8 {
		e.withImmediate(imul, 0x69, rax, scale)
		scale = 1
	}
	// The address is p + rax*scale, with a displacement of 0, which every p allows.
	p := s.at[0].reg
	e.text = append(e.text, 0x48|bitIf(s.d >= 8, 2)|bitIf(p >= 8, 0), lea, 0x44|byte(s.d&7)<<3, byte(log2(scale))<<6|byte(p&7), 0)
}

// withImmediate combines rax with x: in the short form, whose reg field is digit, or else from the pool.
func (e *x86) withImmediate(long, short form, digit reg, x int64) {
	if x != int64(int32(x)) {
		e.scalar(long, rax, rm{storage: inPool, disp: int32(e.data(binary.LittleEndian.AppendUint64(nil, uint64(x))))})
		return
	}
	e.scalar(short, digit, direct86(rax))
	e.int32(int32(x))
}

// jump appends a conditional jump to where endIf is called.
func (e *x86) jump(condition byte) (label int) {
	e.text = append(e.text, 0x0f, condition, 0, 0, 0, 0)
	return len(e.text)
}

// nops holds the recommended no-op of each length.
var nops = [...]string{
	"", "\x90", "\x66\x90", "\x0f\x1f\x00", "\x0f\x1f\x40\x00", "\x0f\x1f\x44\x00\x00", "\x66\x0f\x1f\x44\x00\x00",
	"\x0f\x1f\x80\x00\x00\x00\x00", "\x0f\x1f\x84\x00\x00\x00\x00\x00", "\x66\x0f\x1f\x84\x00\x00\x00\x00\x00",
}

func (e *x86) loop(innermost bool) int {
	for innermost && len(e.text)%64 != 0 {
		e.text = append(e.text, nops[min(-len(e.text)&63, len(nops)-1)]...)
	}
	return len(e.text)
}

func (e *x86) repeat(counter operand, label int) {
	e.scalar(0xff, 1, e.locate(counter, 8)) // dec
	if back := label - len(e.text) - 2; back >= -128 {
		e.text = append(e.text, 0x75, byte(back)) // jnz
		return
	}
	e.text = append(e.text, 0x0f, 0x85)
	e.int32(int32(label - len(e.text) - 4))
}

func (e *x86) ifAny(mask reg) int {
	if e.evex {
		e.vex(kortestw, 0, mask, 0, direct86(mask))
	} else {
		e.full(vptest, mask, 0, direct86(mask))
	}
	return e.jump(0x84) // jz
}

func (e *x86) endIf(label int) {
	binary.LittleEndian.PutUint32(e.text[label-4:], uint32(len(e.text)-label))
}

func (e *x86) finish() []byte {
	if e.streams {
		e.text = append(e.text, 0x0f, 0xae, 0xf8) // sfence, or other cores might see later stores first
	}
	e.text = append(e.text, 0xc5, 0xf8, 0x77, 0xc3) // vzeroupper; ret
	for _, write := range e.strays {
		write()
	}
	return e.link(func(ref []byte, distance int) { binary.LittleEndian.PutUint32(ref, uint32(distance)) })
}
