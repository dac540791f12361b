package vec

import "encoding/binary"

const (
	armArgs    reg = 0
	armFrame   reg = 1
	armScratch reg = 16
	armSpare   reg = 17 // for a spilled word or an immediate, while armScratch is in use

	armWords    regSet = 1<<27 - 1<<19 | 1<<16 - 1<<2 // X2 to X15, and X19 to X26
	neonScratch reg    = 31
)

// neonForms lists the opcodes that are one instruction, on 4-byte lanes.
var neonForms = [opcodes]uint32{
	opFAdd: 0x4e20d400, opFSub: 0x4ea0d400, opFMul: 0x6e20dc00, opFDiv: 0x6e20fc00,
	opFMin: 0x4ea0f400, opFMax: 0x4e20f400, opFMA: 0x4e20cc00, opFNMA: 0x4ea0cc00, opFSqrt: 0x6ea1f800,
	opFEq: 0x4e20e400, opFLt: 0x6ea0e400, opFLe: 0x6e20e400,
	opAdd: 0x4ea08400, opSub: 0x6ea08400, opMul: 0x4ea09c00,
	opMin: 0x4ea06c00, opMax: 0x4ea06400, opUMin: 0x6ea06c00, opUMax: 0x6ea06400,
	opEq: 0x6ea08c00, opLt: 0x4ea03400, opLe: 0x4ea03c00, opULt: 0x6ea03400, opULe: 0x6ea03c00,
	opShl: 0x6ea04400, opShr: 0x6ea04400, opSar: 0x4ea04400,
	opShlImm: 0x4f005400, opShrImm: 0x6f000400, opSarImm: 0x4f000400,
	opAnd: 0x4e201c00, opOr: 0x4ea01c00, opXor: 0x6e201c00, opAndNot: 0x4e601c00,
	opToInt: 0x4ea1b800, opToUint: 0x6ea1b800, opFromInt: 0x4e21d800, opFromUint: 0x6e21d800,
	opZeroExtend: 0x2f00a400, opSignExtend: 0x0f00a400, opTruncate: 0x0e212800,
	opWiden: 0x0e217800, opNarrow: 0x0e216800, opMulWide: 0x2ea0c000,
	opZipLo: 0x4e803800, opZipHi: 0x4e807800,
}

// neonByLane holds FMLA and FMLS by element 0.
var neonByLane = [...]uint32{0x4f801000, 0x4f805000}

var neonRoundings = [...]uint32{toNearest: 0x4e218800, toFloor: 0x4e219800, toCeil: 0x4ea18800, toZero: 0x4ea19800}

const (
	armLoad    = 1 << 22 // turns a store into a load
	armStrX    = 0xf9000000
	armPrfm    = 0xf9800000
	armAddImm  = 0x91000000
	armSubImm  = 0xd1000000
	armSubsOne = 0xf1000400
	armAdd     = 0x8b000000
	armLdrsw   = 0xb9800000
	armCmp     = 0xeb00001f
	armCselLt  = 0x9a80b000
	armBicSign = 0x8aa0fc00 // BIC with ASR #63
	armMadd    = 0x9b000000
	armMov     = 0xaa0003e0
	armMovz    = 0xd2800000
	armMovk    = 0xf2800000
	armAdr     = 0x10000000
	armBne     = 0x54000001
	armCbzW    = 0x34000000
	armNop     = 0xd503201f
	armRet     = 0xd65f03c0

	neonLd1r    = 0x4d40c000
	neonSt1Lane = 0x0d000000
	neonLiteral = 0x9c000000
	neonZero    = 0x6f00e400
	neonBsl     = 0x6e601c00
	neonBit     = 0x6ea01c00
	neonBif     = 0x6ee01c00
	neonRev64   = 0x4ea00800
	neonExt8    = 0x6e004000
	neonTbl     = 0x4e000000
	neonUmaxv   = 0x6eb0a800
	neonToW     = 0x1e260000
)

// neonStores holds STR of a vector register's first bytes, by their logarithm.
var neonStores = [...]uint32{0x3d000000, 0x7d000000, 0xbd000000, 0xfd000000, 0x3d800000}

func neonHas(op opcode, width int) bool {
	switch op {
	case opFScale, opFNe, opNe:
		return false
	case opMul, opMin, opMax, opUMin, opUMax:
		return width == 4
	}
	return true
}

// neon encodes for arm64's Advanced SIMD.
type neon struct{ assembly }

func newNEON(f *Func) encoder { return &neon{newAssembly(f)} }

// ins appends an instruction with its fields Rd, Rn and Rm.
func (e *neon) ins(form uint32, d, n, m reg) {
	e.text = binary.LittleEndian.AppendUint32(e.text, form|uint32(m)<<16|uint32(n)<<5|uint32(d))
}

// doubles returns the bit that selects elements of 8 bytes, if that is their size.
func doubles[T int | int64 | uint8](size T) uint32 { return uint32(size) / 8 << 22 }

func (e *neon) needsTemp(*instr) bool { return false }

func (e *neon) op(s *step) {
	form, wide := neonForms[s.op], doubles(e.f.width)
	d, a, b := s.d, s.at[0].reg, s.at[1].reg
	switch s.op {
	case opFMA, opFNMA:
		if s.imm == byLane {
			form = neonByLane[s.op-opFMA]
		}
		sum := d
		if s.at[2].reg != d && (a == d || b == d) {
			sum = neonScratch
		}
		e.copy(vectors, regOperand(sum), s.at[2])
		e.ins(form|wide, sum, a, b)
		e.copy(vectors, regOperand(d), regOperand(sum))
	case opFSqrt, opToInt, opToUint, opFromInt, opFromUint:
		e.ins(form|wide, d, a, 0)
	case opFRound:
		e.ins(neonRoundings[s.imm]|wide, d, a, 0)
	case opFLt, opFLe, opLt, opLe, opULt, opULe: // as greater-than
		e.ins(form|wide, d, b, a)
	case opMulWide:
		e.ins(neonForms[opTruncate]|2<<22, neonScratch, a, 0)
		e.ins(neonForms[opTruncate]|2<<22, d, b, 0)
		e.ins(form, d, d, neonScratch)
	case opShlImm:
		e.ins(form|uint32(e.f.laneBits()+int(s.imm))<<16, d, a, 0)
	case opShrImm, opSarImm:
		e.ins(form|uint32(2*e.f.laneBits()-int(s.imm))<<16, d, a, 0)
	case opAnd, opOr, opXor, opAndNot:
		e.ins(form, d, b, a)
	case opSelect:
		e.choose(d, s.at[2].reg, b, a)
	case opZeroExtend, opSignExtend:
		for size := uint32(s.size); size < uint32(s.imm); size, a = 2*size, d {
			e.ins(form|8*size<<16, d, a, 0)
		}
	case opTruncate:
		for size := s.size; size > uint8(s.imm); size, a = size/2, d {
			e.ins(form|log2(size/2)<<22, d, a, 0)
		}
	case opWiden, opNarrow:
		e.ins(form|doubles(max(int64(s.size), s.imm)), d, a, 0)
	case opSwap:
		if s.imm == 4 {
			e.ins(neonRev64, d, a, 0)
		} else {
			e.ins(neonExt8, d, a, a)
		}
	case opZipLo, opZipHi:
		e.ins(form|doubles(s.imm), d, a, b)
	case opPermute:
		control := make([]byte, blockBytes)
		for i := range control {
			control[i] = byte(s.origin(i, 1))
		}
		e.relative(neonLiteral, neonScratch, e.data(control))
		e.ins(neonTbl, d, a, neonScratch)
	case opLoad:
		if s.step == 0 {
			e.splat(d, s.at[base].reg, s.offset, int(s.size))
		} else {
			e.transfer(s, d, armLoad)
		}
	case opStore:
		e.transfer(s, a, 0)
	case opPrefetch:
		e.access(armPrfm, []reg{toRead: 0, toWrite: 16, toReadOnce: 1}[s.imm], s.at[base].reg, s.offset, 8) // PLDL1KEEP, PSTL1KEEP, PLDL1STRM
	case opArgSplat:
		e.splat(d, armArgs, 8*s.imm, e.f.width)
	case opArg:
		e.access(armStrX|armLoad, d, armArgs, 8*s.imm, 8)
	case opCount:
		e.immediate(d, s.imm)
	case opTable:
		e.relative(armAdr, d, e.table(s.imm))
	case opAdvance:
		e.update(s.at[0], func(r reg) { e.add(r, r, s.imm) })
	case opIndex:
		e.access([2]uint32{armLdrsw, armStrX | armLoad}[s.size/8], armScratch, s.at[base].reg, s.offset, int(s.size))
		e.immediate(armSpare, s.imm)
		e.ins(armCmp, 0, armScratch, armSpare)
		e.ins(armCselLt, armScratch, armScratch, armSpare)
		e.ins(armBicSign, armScratch, armScratch, armScratch)
		e.immediate(armSpare, s.step)
		e.ins(armMadd|uint32(a)<<10, d, armSpare, armScratch)
	default:
		e.ins(form|wide, d, a, b)
	}
}

// choose sets d to yes where mask is set, and to no elsewhere.
func (e *neon) choose(d, mask, yes, no reg) {
	switch d {
	case no:
		e.ins(neonBit, d, yes, mask)
	case yes:
		e.ins(neonBif, d, no, mask)
	default:
		e.copy(vectors, regOperand(d), regOperand(mask))
		e.ins(neonBsl, d, yes, no)
	}
}

func (e *neon) splat(d, from reg, offset int64, size int) {
	e.ins(neonLd1r|log2(size)<<10, d, e.address(from, offset), 0)
}

// transfer loads or stores r piece by piece. Loading the first clears the rest.
func (e *neon) transfer(s *step, r reg, direction uint32) {
	for p := range s.pieces {
		if p.at == 0 {
			e.access(neonStores[log2(p.bytes)]|direction, r, s.at[base].reg, p.offset, p.bytes)
			continue
		}
		// The lane's first byte is spread over the fields Q, S and size.
		lane := uint32(p.at>>3<<30|p.at&7<<10|p.bytes/8<<10) | min(log2(p.bytes), 2)<<14
		e.ins(neonSt1Lane|direction|lane, r, e.address(s.at[base].reg, p.offset), 0)
	}
}

// access appends a load or store, given in its form with a scaled unsigned offset.
func (e *neon) access(form uint32, r, from reg, offset int64, bytes int) {
	switch scaled := offset / int64(bytes); {
	case scaled*int64(bytes) == offset && scaled >= 0 && scaled < 1<<12:
		e.ins(form|uint32(scaled)<<10, r, from, 0)
	case offset >= -256 && offset < 256:
		e.ins(form&^(1<<24)|uint32(offset&511)<<12, r, from, 0)
	default:
		e.ins(form, r, e.address(from, offset), 0)
	}
}

// address returns a register that holds from plus offset.
func (e *neon) address(from reg, offset int64) reg {
	if offset == 0 {
		return from
	}
	e.add(armScratch, from, offset)
	return armScratch
}

// add sets d to from plus x, which is not zero.
func (e *neon) add(d, from reg, x int64) {
	form, size := uint32(armAddImm), uint64(x)
	if x < 0 {
		form, size = armSubImm, -size
	}
	if size >= 1<<24 {
		e.immediate(armScratch, x)
		e.ins(armAdd, d, from, armScratch)
		return
	}
	if high := uint32(size >> 12); high != 0 {
		e.ins(form|1<<22|high<<10, d, from, 0)
		from = d
	}
	if low := uint32(size & 0xfff); low != 0 {
		e.ins(form|low<<10, d, from, 0)
	}
}

func (e *neon) immediate(d reg, x int64) {
	e.ins(armMovz|uint32(uint16(x))<<5, d, 0, 0)
	for i := uint32(1); i < 4; i++ {
		if part := uint16(x >> (16 * i)); part != 0 {
			e.ins(armMovk|i<<21|uint32(part)<<5, d, 0, 0)
		}
	}
}

// update changes a word, in its register or its slot.
func (e *neon) update(o operand, change func(reg)) {
	if o.storage == inRegister {
		change(o.reg)
		return
	}
	e.copy(words, regOperand(armSpare), o)
	change(armSpare)
	e.copy(words, o, regOperand(armSpare))
}

// relative appends an instruction that refers to a place in the pool.
func (e *neon) relative(form uint32, d reg, at int) {
	e.fixups = append(e.fixups, fixup{len(e.text), at})
	e.ins(form, d, 0, 0)
}

func (e *neon) copy(c class, dst, src operand) {
	store, bytes := uint32(armStrX), 8
	if c == vectors {
		store, bytes = neonStores[4], 16
	}
	switch {
	case dst == src:
	case dst.storage == inSlot:
		e.access(store, src.reg, armFrame, int64(dst.at), bytes)
	case src.storage == inSlot:
		e.access(store|armLoad, dst.reg, armFrame, int64(src.at), bytes)
	case src.storage == inPool && e.f.isZero(id(src.at)):
		e.ins(neonZero, dst.reg, 0, 0)
	case src.storage == inPool:
		e.relative(neonLiteral, dst.reg, e.intern(id(src.at), bytes, e.f.appendLanes))
	case c == words:
		e.ins(armMov, dst.reg, 0, src.reg)
	default:
		e.ins(neonForms[opOr], dst.reg, src.reg, src.reg)
	}
}

func (e *neon) loop(innermost bool) int {
	for innermost && len(e.text)%16 != 0 {
		e.ins(armNop, 0, 0, 0)
	}
	return len(e.text)
}

func (e *neon) repeat(counter operand, label int) {
	e.update(counter, func(r reg) { e.ins(armSubsOne, r, r, 0) })
	at := len(e.text)
	e.ins(armBne, 0, 0, 0)
	patchDistance(e.text[at:], label-at)
}

func (e *neon) ifAny(mask reg) int {
	e.ins(neonUmaxv, neonScratch, mask, 0)
	e.ins(neonToW, armScratch, neonScratch, 0)
	e.ins(armCbzW, armScratch, 0, 0)
	return len(e.text) - 4
}

func (e *neon) endIf(label int) { patchDistance(e.text[label:], len(e.text)-label) }

func (e *neon) finish() []byte {
	e.ins(armRet, 0, 0, 0)
	return e.link(patchDistance)
}

// patchDistance fills in the 19-bit count of words that branches, ADR and literal loads share.
func patchDistance(ref []byte, distance int) {
	binary.LittleEndian.PutUint32(ref, binary.LittleEndian.Uint32(ref)|uint32(distance/4)&(1<<19-1)<<5)
}
