package vec

import "encoding/binary"

// A form is the fixed part of a VEX or EVEX instruction: an opcode byte, and these.
type form uint32

const (
	p66 form = 1 << 8 // implied prefixes
	pF3 form = 2 << 8
	pF2 form = 3 << 8

	m0F   form = 1 << 10 // opcode maps
	m0F38 form = 2 << 10
	m0F3A form = 3 << 10

	evexW    form = 1 << 12 // W is set under EVEX
	vexW     form = 1 << 13
	evexOnly form = 1 << 14
	hasImm   form = 1 << 15 // the immediate is in bits 16 to 23
	zeroing  form = 1 << 24 // clears the lanes outside the mask, which is in bits 25 to 27

	w1 = evexW | vexW
)

func (f form) imm(x int) form    { return f | hasImm | form(x)<<16 }
func (f form) masked(k reg) form { return f | form(k)<<25 }

// Each of these gives an instruction's forms for lanes of 4 and of 8 bytes.
func floats(f form) [2]form     { return [2]form{f | m0F, f | m0F | p66 | evexW} }
func ints(f4, f8 form) [2]form  { return [2]form{f4 | p66, f8 | p66 | evexW} }
func intsByW(f form) [2]form    { return ints(f, f|vexW) }
func intsTo512(f form) [2]form  { return ints(f, f|evexOnly) }
func intCompare(f form) [2]form { return ints(f|m0F3A|evexOnly, f|m0F3A|evexOnly) }

// x86Forms lists the opcodes that are one instruction.
var x86Forms = [opcodes][2]form{
	opFAdd: floats(0x58), opFSub: floats(0x5c), opFMul: floats(0x59), opFDiv: floats(0x5e),
	opFMin: floats(0x5d), opFMax: floats(0x5f), opFSqrt: floats(0x51),
	opFMA: intsByW(m0F38 | 0x98), opFNMA: intsByW(m0F38 | 0x9c), // the 132 forms
	opFRound: ints(m0F3A|0x08, m0F3A|0x09), opFScale: intsByW(m0F38 | 0x2c | evexOnly),
	opFEq: floats(form(0xc2).imm(0x00)), opFNe: floats(form(0xc2).imm(0x04)),
	opFLt: floats(form(0xc2).imm(0x11)), opFLe: floats(form(0xc2).imm(0x12)),

	opAdd: ints(m0F|0xfe, m0F|0xd4), opSub: ints(m0F|0xfa, m0F|0xfb),
	opMul: intsTo512(m0F38 | 0x40), opMulWide: ints(m0F|0xf4, m0F|0xf4),
	opMin: intsTo512(m0F38 | 0x39), opMax: intsTo512(m0F38 | 0x3d),
	opUMin: intsTo512(m0F38 | 0x3b), opUMax: intsTo512(m0F38 | 0x3f),
	opEq: ints(m0F|0x76, m0F38|0x29), opNe: intCompare(form(0x1f).imm(4)),
	opLt: intCompare(form(0x1f).imm(1)), opLe: intCompare(form(0x1f).imm(2)),
	opULt: intCompare(form(0x1e).imm(1)), opULe: intCompare(form(0x1e).imm(2)),
	opShl: intsByW(m0F38 | 0x47), opShr: intsByW(m0F38 | 0x45), opSar: intsTo512(m0F38 | 0x46),
	opShlImm: ints(m0F|0x72, m0F|0x73), opShrImm: ints(m0F|0x72, m0F|0x73), opSarImm: intsTo512(m0F | 0x72),
	opAnd: ints(m0F|0xdb, m0F|0xdb), opOr: ints(m0F|0xeb, m0F|0xeb),
	opXor: ints(m0F|0xef, m0F|0xef), opAndNot: ints(m0F|0xdf, m0F|0xdf),
	opSelect: ints(m0F38|0x65, m0F38|0x65),

	opToInt:    {pF3 | m0F | 0x5b, p66 | m0F | 0x7a | evexW | evexOnly},
	opToUint:   {m0F | 0x78 | evexOnly, p66 | m0F | 0x78 | evexW | evexOnly},
	opFromInt:  {m0F | 0x5b, pF3 | m0F | 0xe6 | evexW | evexOnly},
	opFromUint: {pF2 | m0F | 0x7a | evexOnly, pF3 | m0F | 0x7a | evexW | evexOnly},
}

func avx512Has(opcode, int) bool { return true }

func avx2Has(op opcode, width int) bool {
	return op == opLt || x86Forms[op][width/8]&evexOnly == 0
}

const (
	vmovaps     = m0F | 0x28
	vmovntps    = m0F | 0x2b
	vpshufb     = p66 | m0F38 // opcode 0
	vpshufd     = p66 | m0F | 0x70
	vpermps     = p66 | m0F38 | 0x16
	vshuff32x4  = p66 | m0F3A | 0x23
	vperm2f128  = p66 | m0F3A | 0x06
	vinsertf128 = p66 | m0F3A | 0x18 // and its EVEX twin
	vextract128 = p66 | m0F3A | 0x19
	vblendvps   = p66 | m0F3A | 0x4a
	vptest      = p66 | m0F38 | 0x17
	vcvtph2ps   = p66 | m0F38 | 0x13
	vcvtps2ph   = p66 | m0F3A | 0x1d
	vcvtps2pd   = m0F | 0x5a
	vcvtpd2ps   = p66 | m0F | 0x5a | evexW
	kmovwLoad   = m0F | 0x90
	kmovwStore  = m0F | 0x91
	kortestw    = m0F | 0x98
)

var (
	vpcmpgt   = ints(m0F|0x66, m0F38|0x37)
	maskLogic = [...]form{opAnd: m0F | 0x41, opAndNot: m0F | 0x42, opOr: m0F | 0x45, opXor: m0F | 0x47}
	// These go in the reg field, and tell the shifts by an immediate apart.
	shiftDigits = [...]reg{opShlImm: 6, opShrImm: 2, opSarImm: 4}

	// The rest are indexed by the logarithm of a size in bytes.
	broadcasts  = [...]form{p66 | m0F38 | 0x78, p66 | m0F38 | 0x79, p66 | m0F38 | 0x58, p66 | m0F38 | 0x59 | evexW}
	inserts     = [...]form{p66 | m0F3A | 0x20, p66 | m0F | 0xc4, p66 | m0F3A | 0x22, p66 | m0F3A | 0x22 | w1}
	extracts    = [...]form{p66 | m0F3A | 0x14, p66 | m0F3A | 0x15, p66 | m0F3A | 0x16, p66 | m0F3A | 0x16 | w1}
	maskedMoves = [...]form{pF2 | m0F, pF2 | m0F | evexW, pF3 | m0F, pF3 | m0F | evexW}
	loads       = [...]form{2: p66 | m0F | 0x6e, pF3 | m0F | 0x7e | evexW, m0F | 0x10, m0F | 0x10, m0F | 0x10}
	stores      = [...]form{2: p66 | m0F | 0x7e, p66 | m0F | 0xd6 | evexW, m0F | 0x11, m0F | 0x11, m0F | 0x11}
	// resizings is the low digit of the vpmov opcodes, by the narrow size and the wide one.
	resizings = [3][4]form{{1: 0, 1, 2}, {2: 3, 4}, {3: 5}}
)

// An rm is the operand that ModRM's r/m field names.
type rm struct {
	storage storage // inRegister, inPool or inMemory
	reg     reg     // or the base
	disp    int32   // from the base, or in the pool
	bytes   int32   // read or written, by which EVEX scales a short displacement
	splat   bool
}

func direct86(r reg) rm { return rm{reg: r} }

// vector appends an instruction on vectors of the given bytes. r is the reg field, and v is vvvv.
func (e *x86) vector(f form, bytes int, r, v reg, m rm) {
	if !e.evex {
		e.vex(f, bytes, r, v, m)
		return
	}
	// EVEX stores the registers' high bits inverted.
	high := bitIf(r&8 != 0, 7) | bitIf(m.reg >= 16, 6) | bitIf(m.reg&8 != 0, 5) | bitIf(r >= 16, 4)
	last := bitIf(f&zeroing != 0, 7) | byte(log2(bytes)-4)<<5 | bitIf(m.splat, 4) | bitIf(v < 16, 3) | byte(f>>25&7)
	e.text = append(e.text, 0x62, high^0xf0|byte(f>>10&3), bitIf(f&evexW != 0, 7)|byte(^v&15)<<3|4|byte(f>>8&3), last, byte(f))
	e.modRM(f, r, m, m.bytes)
}

func (e *x86) vex(f form, bytes int, r, v reg, m rm) {
	last := byte(^v&15)<<3 | bitIf(bytes == 32, 2) | byte(f>>8&3)
	if f&(m0F3A|vexW) == m0F && m.reg < 8 {
		e.text = append(e.text, 0xc5, bitIf(r < 8, 7)|last, byte(f))
	} else {
		e.text = append(e.text, 0xc4, bitIf(r < 8, 7)|0x40|bitIf(m.reg < 8, 5)|byte(f>>10&3), bitIf(f&vexW != 0, 7)|last, byte(f))
	}
	e.modRM(f, r, m, 1)
}

// scalar appends a 64-bit instruction on general registers.
func (e *x86) scalar(f form, r reg, m rm) {
	if e.text = append(e.text, 0x48|bitIf(r >= 8, 2)|bitIf(m.reg >= 8, 0)); f&m0F != 0 {
		e.text = append(e.text, 0x0f)
	}
	e.text = append(e.text, byte(f))
	e.modRM(f, r, m, 1)
}

// modRM appends all that follows the opcode.
func (e *x86) modRM(f form, r reg, m rm, scale int32) {
	fields := byte(r&7<<3 | m.reg&7)
	switch m.storage {
	case inRegister:
		e.text = append(e.text, 0xc0|fields)
	case inPool:
		// The displacement counts from the end of the instruction.
		e.text = append(e.text, fields|5, 0, 0, 0, 0)
		e.fixups = append(e.fixups, fixup{len(e.text) - 4, int(m.disp) - 4 - int(bitIf(f&hasImm != 0, 0))})
	default:
		short, mod := m.disp/scale, byte(0x80)
		if m.disp == 0 && m.reg&7 != rbp {
			mod = 0
		} else if int32(int8(short))*scale == m.disp {
			mod = 0x40
		}
		if e.text = append(e.text, mod|fields); m.reg&7 == rsp {
			e.text = append(e.text, 0x24)
		}
		switch mod {
		case 0x40:
			e.text = append(e.text, byte(short))
		case 0x80:
			e.int32(m.disp)
		}
	}
	if f&hasImm != 0 {
		e.text = append(e.text, byte(f>>16))
	}
}

func (e *x86) int32(x int32) { e.text = binary.LittleEndian.AppendUint32(e.text, uint32(x)) }

// bitIf returns the given bit if set.
func bitIf(set bool, bit int) byte {
	if set {
		return 1 << bit
	}
	return 0
}

// prefetches holds PREFETCHT0, PREFETCHW and PREFETCHNTA.
var prefetches = [...]struct {
	opcode byte
	digit  reg
}{toRead: {0x18, 1}, toWrite: {0x0d, 1}, toReadOnce: {0x18, 0}}
