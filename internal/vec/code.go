package vec

import (
	"encoding/binary"
	"math"
)

// An opcode is an operation on lanes of the Func's width. The operands are a, b and c.
type opcode uint8

const (
	opNone opcode = iota
	opMove

	opFAdd
	opFSub
	opFMul
	opFDiv
	opFMin // NaN if b is; unless Target.nanMax, a must not be NaN
	opFMax
	opFMA  // a*b + c
	opFNMA // c - a*b
	opFSqrt
	opFRound // to an integer, in the mode imm
	opFScale // a * 2**b, for whole b
	opFEq
	opFNe
	opFLt
	opFLe

	opAdd
	opSub
	opMul
	opMulWide // the 64-bit product of the lanes' low halves
	opMin
	opMax
	opUMin
	opUMax
	opEq
	opNe
	opLt
	opLe
	opULt
	opULe
	opShl // a count past the width shifts every bit out; but see Target.leftShifts
	opShr
	opSar
	opShlImm // by imm, from 1 to one less than the width
	opShrImm
	opSarImm

	// Logic works on vectors and on masks.
	opAnd
	opOr
	opXor
	opAndNot // ^a & b
	opSelect // b where the mask c is set, else a

	opToInt // truncates; unspecified out of range
	opToUint
	opFromInt
	opFromUint

	// These change the size of each element from size bytes to imm. Elements narrower than a lane
	// lie packed at the start of the register, as they do in memory.
	opZeroExtend
	opSignExtend
	opTruncate
	opWiden // floats, to twice the size
	opNarrow

	opSwap  // exchanges neighbouring runs of imm bytes
	opZipLo // see Func.zip
	opZipHi
	opPermute // run i of size bytes takes the run that the ith four bits of imm name

	// Only the interpreter has these.
	opMath // the ir.Op imm on floats
	opIntMath
	opUintMath

	opLoad     // n elements of size bytes, packed; b is a mask of the first n, or none
	opStore    // a; imm may be streaming
	opPrefetch // imm is its purpose
	opArgSplat // argument word imm

	opArg     // a pointer or counter gets argument word imm,
	opCount   // or imm itself,
	opTable   // or the address of Func.tables[imm]
	opAdvance // a += imm
	opIndex   // a + step*clamp(the integer in memory, 0, imm)

	opLoop
	opRepeat // decrements the counter a, and goes back to its opLoop unless that leaves zero
	opIfAny  // skips to its opEndIf if no lane of the mask a is set
	opEndIf

	opcodes
)

// The modes of opFRound, numbered as on x86.
const (
	toNearest = iota
	toFloor
	toCeil
	toZero
)

// streaming marks an opStore that need not keep its line in cache.
const streaming = 1

// The purposes of an opPrefetch.
const (
	toRead = iota
	toWrite
	toReadOnce
)

// byLane marks an opFMA or opFNMA for which the first lane of b stands for all.
const byLane = 2

func (op opcode) commutes() bool {
	switch op {
	case opFAdd, opFMul, opFEq, opFNe, opAdd, opMul, opMulWide,
		opMin, opMax, opUMin, opUMax, opEq, opNe, opAnd, opOr, opXor:
		return true
	}
	return false
}

func (op opcode) compares() bool { return op >= opFEq && op <= opFLe || op >= opEq && op <= opULe }
func (op opcode) fused() bool    { return op == opFMA || op == opFNMA }
func (op opcode) resizes() bool  { return op >= opZeroExtend && op <= opNarrow }
func (op opcode) branches() bool { return op >= opLoop }
func (op opcode) opens() bool    { return op == opLoop || op == opIfAny }
func (op opcode) closes() bool   { return op == opRepeat || op == opEndIf }

// An id indexes Func.values. Zero is no value.
type id int32

// base is the place in instr.arg of the pointer that a memory access starts from.
const base = 3

type instr struct {
	op     opcode
	size   uint8 // bytes in each element that is loaded, stored or resized
	n      uint8 // elements loaded or stored
	folded uint8 // if not 0, operand folded-1 is read from memory, as by an opLoad
	dst    id
	arg    [4]id
	imm    int64
	offset int64 // bytes from the base to the first element
	step   int64 // bytes from one element to the next
}

// dense reports whether the elements that in accesses are adjacent.
func (in *instr) dense() bool { return in.step == int64(in.size) }

// A class is a kind of register.
type class uint8

const (
	vectors class = iota
	masks         // only where Target.maskRegs; elsewhere a mask is a vector of all-ones and zero lanes
	words         // pointers and counters
	classes
)

// A pattern says how a constant's lanes follow from its bits.
type pattern uint8

const (
	notConstant pattern = iota
	splat               // bits in every lane
	prefix              // a mask of the first bits lanes
	intRamp             // 0, 1, 2, ...
	floatRamp
)

type value struct {
	class   class
	pattern pattern
	mutable bool
	def     int32 // while building, the instruction that gives an immutable value
	loose   id    // a value with the same low bits, from before this one was wrapped
	bits    uint64
}

// appendLanes appends the register that holds the constant v.
func (f *Func) appendLanes(b []byte, v *value) []byte {
	for i := range uint64(f.Lanes()) {
		x := v.bits
		switch {
		case v.pattern == intRamp:
			x = i
		case v.pattern == floatRamp:
			x = f.floatBits(float64(i))
		case v.pattern == prefix && i < v.bits:
			x = math.MaxUint64
		case v.pattern == prefix:
			x = 0
		}
		b = f.appendLane(b, x)
	}
	return b
}

func (f *Func) appendLane(b []byte, x uint64) []byte {
	if f.width == 4 {
		return binary.NativeEndian.AppendUint32(b, uint32(x))
	}
	return binary.NativeEndian.AppendUint64(b, x)
}

// floatBits returns x as a lane holds it.
func (f *Func) floatBits(x float64) uint64 {
	if f.width == 4 {
		return uint64(math.Float32bits(float32(x)))
	}
	return math.Float64bits(x)
}
