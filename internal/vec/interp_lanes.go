package vec

import (
	"math"

	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/internal/reference"
)

func floatLanes[F float](in *instr, d, a, b []F) {
	a, b = a[:len(d)], b[:len(d)]
	switch in.op {
	case opFAdd:
		for i := range d {
			d[i] = a[i] + b[i]
		}
	case opFSub:
		for i := range d {
			d[i] = a[i] - b[i]
		}
	case opFMul:
		for i := range d {
			d[i] = a[i] * b[i]
		}
	case opFDiv:
		for i := range d {
			d[i] = a[i] / b[i]
		}
	case opFMin:
		for i := range d {
			d[i] = min(a[i], b[i])
		}
	case opFMax:
		for i := range d {
			d[i] = max(a[i], b[i])
		}
	case opFSqrt:
		for i := range d {
			d[i] = F(math.Sqrt(float64(a[i])))
		}
	case opFRound:
		for i := range d {
			d[i] = F(roundings[in.imm](float64(a[i])))
		}
	default:
		for i := range d {
			d[i] = F(floatMath(ir.Op(in.imm), float64(a[i]), float64(b[i])))
		}
	}
}

var roundings = [...]func(float64) float64{
	toNearest: math.RoundToEven, toFloor: math.Floor, toCeil: math.Ceil, toZero: math.Trunc,
}

var unaryMath = [ir.Where]func(float64) float64{
	ir.Exp: math.Exp, ir.Expm1: math.Expm1, ir.Log: math.Log, ir.Log1p: math.Log1p,
	ir.Tanh: math.Tanh, ir.Erf: math.Erf, ir.Sin: math.Sin, ir.Cos: math.Cos,
}

// floatMath leaves the slow ops to package reference, and the ends of the range, where that
// corrects package math.
func floatMath(op ir.Op, a, b float64) float64 {
	if fn := unaryMath[op]; fn != nil && (op != ir.Exp || a < 709) && (op != ir.Log || a > 0x1p-1022) {
		return fn(a)
	}
	x := [...]ir.Scalar{ir.FloatScalar(ir.Float64, a), ir.FloatScalar(ir.Float64, b)}
	return reference.Elementwise(op, ir.Float64, x[:op.Arity()]...).Float()
}

func intLanes[T integer, U unsigned](in *instr, d, a, b []T) {
	a, b = a[:len(d)], b[:len(d)]
	switch count := in.imm & 63; in.op {
	case opAdd:
		for i := range d {
			d[i] = a[i] + b[i]
		}
	case opSub:
		for i := range d {
			d[i] = a[i] - b[i]
		}
	case opMul:
		for i := range d {
			d[i] = a[i] * b[i]
		}
	case opMin, opUMin:
		for i := range d {
			d[i] = min(a[i], b[i])
		}
	case opMax, opUMax:
		for i := range d {
			d[i] = max(a[i], b[i])
		}
	case opShl:
		for i := range d {
			d[i] = a[i] << U(b[i])
		}
	case opShr, opSar:
		for i := range d {
			d[i] = a[i] >> U(b[i])
		}
	case opShlImm:
		for i := range d {
			d[i] = a[i] << count
		}
	case opShrImm, opSarImm:
		for i := range d {
			d[i] = a[i] >> count
		}
	default:
		for i := range d {
			d[i] = intMath(ir.Op(in.imm), a[i], b[i])
		}
	}
}

func intMath[T integer](op ir.Op, a, b T) T {
	switch {
	case op == ir.Pow && (b >= 0 || a == 1 || a == ^T(0)):
		power := T(1)
		for e := uint64(b); e != 0; e >>= 1 {
			if e&1 != 0 {
				power *= a
			}
			a *= a
		}
		return power
	case op == ir.Pow || b == 0:
		return 0
	case op == ir.Div:
		return a / b
	}
	return a % b
}

func compareLanes[U unsigned, T float | integer](op opcode, d []U, a, b []T) {
	a, b = a[:len(d)], b[:len(d)]
	switch op {
	case opFEq, opEq:
		for i := range d {
			d[i] = allOnes[U](a[i] == b[i])
		}
	case opFNe, opNe:
		for i := range d {
			d[i] = allOnes[U](a[i] != b[i])
		}
	case opFLt, opLt, opULt:
		for i := range d {
			d[i] = allOnes[U](a[i] < b[i])
		}
	default:
		for i := range d {
			d[i] = allOnes[U](a[i] <= b[i])
		}
	}
}

func allOnes[U unsigned](set bool) U {
	var x U
	if set {
		x = 1
	}
	return -x
}

func logicLanes(op opcode, d, a, b, c *register) {
	for i := range d {
		switch op {
		case opAnd:
			d[i] = a[i] & b[i]
		case opOr:
			d[i] = a[i] | b[i]
		case opXor:
			d[i] = a[i] ^ b[i]
		case opAndNot:
			d[i] = b[i] &^ a[i]
		default:
			d[i] = b[i]&c[i] | a[i]&^c[i]
		}
	}
}

type number interface {
	float | integer | int8 | int16 | uint8 | uint16
}

func convert[D, A number](d []D, a []A) {
	for i := range min(len(d), len(a)) {
		d[i] = D(a[i])
	}
}

func resizeLanes(in *instr, d *register, a register) {
	switch op := in.op; {
	case op == opWiden && in.size == 4:
		convert(view[float64](d), view[float32](&a))
	case op == opNarrow && in.size == 8:
		convert(view[float32](d), view[float64](&a))
	case op == opWiden:
		for i := range view[float32](d) {
			view[float32](d)[i] = float32(ir.Scalar{DType: ir.Float16, Bits: uint64(view[uint16](&a)[i])}.Float())
		}
	case op == opNarrow:
		for i, x := range view[float32](&a) {
			view[uint16](d)[i] = uint16(ir.FloatScalar(ir.Float16, float64(x)).Bits)
		}
	case op == opSignExtend:
		resizeInts[int8, int16, int32](in, d, &a)
	default:
		resizeInts[uint8, uint16, uint32](in, d, &a)
	}
}

func resizeInts[T1, T2, T4 number](in *instr, d, a *register) {
	switch in.size {
	case 1:
		convertTo(in.imm, d, view[T1](a))
	case 2:
		convertTo(in.imm, d, view[T2](a))
	case 4:
		convertTo(in.imm, d, view[T4](a))
	default:
		convertTo(in.imm, d, a[:])
	}
}

func convertTo[A number](size int64, d *register, a []A) {
	switch size {
	case 1:
		convert(view[uint8](d), a)
	case 2:
		convert(view[uint16](d), a)
	case 4:
		convert(view[uint32](d), a)
	default:
		convert(d[:], a)
	}
}

func shuffleLanes(in *instr, dst *register, ra, rb register) {
	d, from := view[uint32](dst), [2][]uint32{view[uint32](&ra), view[uint32](&rb)}
	run, high := int(in.imm/4), int(in.op-opZipLo)
	for i := range d {
		switch {
		case in.op == opPermute:
			d[i] = from[0][in.origin(i, 4)]
		case in.op == opSwap:
			d[i] = from[0][i^run]
		case run == 1:
			d[i] = from[i&1][i&^3+2*high+i>>1&1]
		case run == 2:
			d[i] = from[i>>1&1][i&^3+2*high+i&1]
		default:
			d[i] = from[i>>3][i&4*2+4*high+i&3]
		}
	}
}
