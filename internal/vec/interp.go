package vec

import (
	"sync"
	"unsafe"
)

const portableBytes = 64

// A register holds a vector, or in its first word a pointer or counter.
type register [portableBytes / 8]uint64

// A program is a kernel for the interpreter. Each value has a register of its own.
type program struct {
	code   []instr // an opRepeat's imm is the place of its opLoop, and an opIfAny's of its opEndIf
	tables [][]byte
	width  int
	frames sync.Pool // of *[]register, with the constants in place
}

func newProgram(f *Func, code []instr) *program {
	var loops []int64
	for i := range code {
		switch code[i].op {
		case opTable:
			// The program keeps the table alive.
			code[i].op, code[i].imm = opCount, int64(uintptr(unsafe.Pointer(&f.tables[code[i].imm][0])))
		case opEndIf:
			code[loops[len(loops)-1]].imm, loops = int64(i), loops[:len(loops)-1]
		case opLoop, opIfAny:
			loops = append(loops, int64(i))
		case opFMA:
			if f.target == PortableExact {
				code[i].imm = roundOnce
			}
		case opRepeat:
			code[i].imm, loops = loops[len(loops)-1], loops[:len(loops)-1]
		}
	}
	first := make([]register, len(f.values))
	for _, x := range f.constants {
		f.appendLanes(view[byte](&first[x])[:0], &f.values[x])
	}
	p := &program{code: code, tables: f.tables, width: f.width}
	p.frames.New = func() any {
		frame := append([]register(nil), first...)
		return &frame
	}
	return p
}

func (p *program) call(args *uint64) {
	frame := p.frames.Get().(*[]register)
	if p.width == 4 {
		interpret[float32, int32, uint32](p.code, *frame, args)
	} else {
		interpret[float64, int64, uint64](p.code, *frame, args)
	}
	p.frames.Put(frame)
}

type (
	float    interface{ float32 | float64 }
	signed   interface{ int32 | int64 }
	unsigned interface{ uint32 | uint64 }
	integer  interface{ signed | unsigned }
)

// view returns r's lanes.
func view[T any](r *register) []T {
	var lane T
	return unsafe.Slice((*T)(unsafe.Pointer(r)), portableBytes/unsafe.Sizeof(lane))
}

func argument(args *uint64, i int64) uint64 {
	return *(*uint64)(unsafe.Add(unsafe.Pointer(args), 8*i))
}

// interpret runs code on lanes that are an F, an S or a U.
func interpret[F float, S signed, U unsigned](code []instr, regs []register, args *uint64) {
	for pc := 0; pc < len(code); pc++ {
		in := &code[pc]
		d, a, b := &regs[in.dst], &regs[in.arg[0]], &regs[in.arg[1]]
		switch in.op {
		case opFNMA:
			fusedLanes(-1, view[F](d), view[F](a), view[F](b), view[F](&regs[in.arg[2]]))
		case opFMA:
			d, a, b, c := view[F](d), view[F](a), view[F](b), view[F](&regs[in.arg[2]])
			if in.imm == roundOnce {
				fusedLanes(1, d, a, b, c)
				break
			}
			for i := 0; i < len(d)-3; i += 4 {
				d[i] = a[i]*b[i] + c[i]
				d[i+1] = a[i+1]*b[i+1] + c[i+1]
				d[i+2] = a[i+2]*b[i+2] + c[i+2]
				d[i+3] = a[i+3]*b[i+3] + c[i+3]
			}
		case opLoad:
			load[U](in, d, regs[in.arg[base]][0]+uint64(in.offset))
		case opStore:
			store(in, a, regs[in.arg[base]][0]+uint64(in.offset))
		case opMove:
			*d = *a
		case opFAdd, opFSub, opFMul, opFDiv, opFMin, opFMax, opFSqrt, opFRound, opMath:
			floatLanes(in, view[F](d), view[F](a), view[F](b))
		case opAdd, opSub, opMul, opUMin, opUMax, opShl, opShr, opShlImm, opShrImm, opUintMath:
			intLanes[U, U](in, view[U](d), view[U](a), view[U](b))
		case opMin, opMax, opSar, opSarImm, opIntMath:
			intLanes[S, U](in, view[S](d), view[S](a), view[S](b))
		case opFEq, opFNe, opFLt, opFLe:
			compareLanes(in.op, view[U](d), view[F](a), view[F](b))
		case opEq, opNe, opLt, opLe:
			compareLanes(in.op, view[U](d), view[S](a), view[S](b))
		case opULt, opULe:
			compareLanes(in.op, view[U](d), view[U](a), view[U](b))
		case opAnd, opOr, opXor, opAndNot, opSelect:
			logicLanes(in.op, d, a, b, &regs[in.arg[2]])
		case opToInt:
			convert(view[S](d), view[F](a))
		case opToUint:
			convert(view[U](d), view[F](a))
		case opFromInt:
			convert(view[F](d), view[S](a))
		case opFromUint:
			convert(view[F](d), view[U](a))
		case opZeroExtend, opSignExtend, opTruncate, opWiden, opNarrow:
			resizeLanes(in, d, *a)
		case opSwap, opZipLo, opZipHi, opPermute:
			shuffleLanes(in, d, *a, *b)
		case opArgSplat:
			fill(view[U](d), U(argument(args, in.imm)))
		case opArg:
			d[0] = argument(args, in.imm)
		case opCount:
			d[0] = uint64(in.imm)
		case opAdvance:
			d[0] += uint64(in.imm)
		case opIndex:
			address := regs[in.arg[base]][0] + uint64(in.offset)
			index := int64(*at[int32](address))
			if in.size == 8 {
				index = *at[int64](address)
			}
			d[0] = a[0] + uint64(in.step*min(max(index, 0), in.imm))
		case opIfAny:
			if *a == (register{}) {
				pc = int(in.imm)
			}
		case opRepeat:
			if d[0]--; d[0] != 0 {
				pc = int(in.imm)
			}
		}
	}
}

// at returns the address as a pointer. Addresses are kept as integers, since they may stray
// outside their object between accesses.
func at[T any](address uint64) *T {
	p := uintptr(address)
	return *(**T)(unsafe.Pointer(&p))
}

func load[U unsigned](in *instr, d *register, address uint64) {
	switch {
	case in.dense() && in.n*in.size == portableBytes:
		*(*[portableBytes]byte)(unsafe.Pointer(d)) = *at[[portableBytes]byte](address)
	case in.step == 0 && uintptr(in.size) == unsafe.Sizeof(U(0)):
		fill(view[U](d), *at[U](address))
	case in.size == 1:
		gather(in, view[uint8](d), address)
	case in.size == 2:
		gather(in, view[uint16](d), address)
	case in.size == 4:
		gather(in, view[uint32](d), address)
	default:
		gather(in, d[:], address)
	}
}

func store(in *instr, a *register, address uint64) {
	switch {
	case in.dense() && in.n*in.size == portableBytes:
		*at[[portableBytes]byte](address) = *(*[portableBytes]byte)(unsafe.Pointer(a))
	case in.dense():
		copy(unsafe.Slice(at[byte](address), in.n*in.size), view[byte](a))
	case in.size == 1:
		scatter(in, view[uint8](a), address)
	case in.size == 2:
		scatter(in, view[uint16](a), address)
	case in.size == 4:
		scatter(in, view[uint32](a), address)
	default:
		scatter(in, a[:], address)
	}
}

func gather[T any](in *instr, d []T, address uint64) {
	if in.step == 0 {
		fill(d, *at[T](address))
		return
	}
	clear(d)
	for i := range d[:in.n] {
		d[i] = *at[T](address + uint64(int64(i)*in.step))
	}
}

func scatter[T any](in *instr, a []T, address uint64) {
	for i, x := range a[:in.n] {
		*at[T](address + uint64(int64(i)*in.step)) = x
	}
}

func fill[T any](d []T, x T) {
	for i := 0; i < len(d)-3; i += 4 {
		d[i], d[i+1], d[i+2], d[i+3] = x, x, x, x
	}
}
