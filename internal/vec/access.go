package vec

import (
	"slices"

	"github.com/slope/slope/internal/ir"
)

// A Mem names the elements of memory that a load or store touches.
type Mem struct {
	DType  ir.DType
	Ptr    Ptr
	Offset int // bytes from Ptr to the first element
	Stride int // elements from one lane to the next: 1 is dense, and 0 loads one element into all lanes
	N      int // lanes touched, from 1 to Lanes
}

// Load reads m, and no byte that is not between its elements. Lanes past m.N are zero, unless m.Stride is 0.
func (f *Func) Load(m Mem) V {
	if m.Stride > 1 && 3*m.Stride < m.N && m.DType.Size() == f.width {
		return f.sift(m)
	}
	m, inOrder := f.forwards(m)
	return f.unpack(inOrder(f.emit(vectors, f.access(opLoad, m))), m.DType)
}

// sift loads elements that are close together as whole vectors, and picks them out.
func (f *Func) sift(m Mem) V {
	lanes, span := f.Lanes(), (m.N-1)*m.Stride+1
	var v V
	for done := 0; done < m.N; {
		part := m
		part.Stride, part.N = 1, min(span, lanes)
		start := min(done*m.Stride, span-part.N)
		part.Offset += start * f.width
		from := make([]int, lanes)
		for i := range from {
			from[i] = min(max(i*m.Stride-start, 0), lanes-1)
		}
		if picked := f.Permute(f.Load(part), from); done == 0 {
			v = picked
		} else {
			v = f.Keep(v, done, picked)
		}
		done = (start+part.N-1)/m.Stride + 1
	}
	return f.Keep(v, m.N, f.Const(ir.Scalar{DType: m.DType}))
}

// Store writes the first m.N lanes of v to m, in order.
func (f *Func) Store(m Mem, v V) {
	sameDType("Store", v, V{v.id, m.DType})
	m, inOrder := f.forwards(m)
	x := inOrder(f.pack(v))
	in := f.access(opStore, m)
	in.arg[0] = x
	f.code = append(f.code, in)
}

// forwards turns an access that runs backwards into a dense one, and a shuffle of its packed elements.
func (f *Func) forwards(m Mem) (Mem, func(id) id) {
	size := m.DType.Size()
	if m.Stride != -1 || m.N <= 2 || m.N > f.Lanes() || size < 4 {
		return m, func(x id) id { return x }
	}
	from := make([]int, f.target.Bytes/size)
	for i := range from {
		from[i] = i
	}
	slices.Reverse(from[:m.N])
	m.Offset, m.Stride = m.Offset-(m.N-1)*size, 1
	return m, func(x id) id { return f.permute(x, size, from) }
}

// Stream is Store for memory that will not be read soon, which may go past the caches.
// If m is a whole dense vector, its address must be a multiple of the bytes that it stores.
func (f *Func) Stream(m Mem, v V) {
	f.Store(m, v)
	if in := &f.code[len(f.code)-1]; m.Stride == 1 && m.N == f.Lanes() && m.N*int(in.size) >= blockBytes {
		in.imm = streaming
	}
}

// Indexed returns a new pointer variable that holds p plus step bytes times an index.
// The index is the first element of m, which is an Int32 or an Int64, clamped to [0, last].
func (f *Func) Indexed(p Ptr, m Mem, last, step int) Ptr {
	if m.DType != ir.Int32 && m.DType != ir.Int64 {
		misuse("an index of %v", m.DType)
	}
	return Ptr{f.word(instr{
		op: opIndex, arg: [4]id{0: p.id, base: m.Ptr.id},
		size: uint8(m.DType.Size()), offset: int64(m.Offset), imm: int64(last), step: int64(step),
	})}
}

// Prefetch hints that the memory at p plus offset bytes will soon be read. It never faults.
func (f *Func) Prefetch(p Ptr, offset int) { f.prefetch(p, offset, toRead) }

// PrefetchWrite is Prefetch for memory that will be written, which it also takes from other cores' caches.
func (f *Func) PrefetchWrite(p Ptr, offset int) { f.prefetch(p, offset, toWrite) }

// PrefetchOnce is Prefetch for memory that will be read once, and need not stay in the outer caches.
func (f *Func) PrefetchOnce(p Ptr, offset int) { f.prefetch(p, offset, toReadOnce) }

func (f *Func) prefetch(p Ptr, offset int, purpose int64) {
	f.code = append(f.code, instr{op: opPrefetch, arg: [4]id{base: p.id}, offset: int64(offset), imm: purpose})
}

func (f *Func) access(op opcode, m Mem) instr {
	f.check(m.DType, true, "access")
	if m.N < 1 || m.N > f.Lanes() || m.Ptr.id == 0 {
		misuse("access to %+v with %d lanes", m, f.Lanes())
	}
	size := m.DType.Size()
	in := instr{
		op: op, size: uint8(size), n: uint8(m.N), arg: [4]id{base: m.Ptr.id},
		offset: int64(m.Offset), step: int64(m.Stride) * int64(size),
	}
	if m.N == 1 && (op == opStore || m.Stride != 0) {
		in.step = int64(size)
	}
	if bytes := m.N * size; f.target.maskRegs && in.dense() && bytes&(bytes-1) != 0 {
		in.arg[1] = f.firstLanes(m.N)
	}
	return in
}

// table returns a pointer to constant floats of the lanes' width.
func (f *Func) table(xs []float64) Ptr {
	var b []byte
	for _, x := range xs {
		b = f.appendLane(b, f.floatBits(x))
	}
	f.tables = append(f.tables, b)
	return Ptr{f.word(instr{op: opTable, imm: int64(len(f.tables) - 1)})}
}

// unpack turns elements as memory holds them into lanes.
func (f *Func) unpack(x id, d ir.DType) V {
	switch {
	case d == ir.Bool:
		return V{f.op(opNe, f.resize(opZeroExtend, x, 1, f.width), f.int(0)), d}
	case d.IsUnsigned():
		return V{f.resize(opZeroExtend, x, d.Size(), f.width), d}
	case d.IsInt():
		return V{f.resize(opSignExtend, x, d.Size(), f.width), d}
	case d == ir.BFloat16:
		x = f.opImm(opShlImm, 16, f.resize(opZeroExtend, x, 2, 4))
	case d == ir.Float16:
		x = f.resize(opWiden, x, 2, 4)
	}
	return V{f.resize(opWiden, x, max(d.Size(), 4), f.width), d}
}

// pack is the inverse of unpack.
func (f *Func) pack(v V) id {
	switch d := v.dtype; {
	case d == ir.Bool:
		return f.resize(opTruncate, f.boolToInt(v.id), f.width, 1)
	case d.IsInt():
		return f.resize(opTruncate, f.lowBits(v.id, d), f.width, d.Size())
	}
	x := f.resize(opNarrow, v.id, f.width, max(v.dtype.Size(), 4))
	switch v.dtype {
	case ir.BFloat16:
		return f.resize(opTruncate, f.opImm(opShrImm, 16, x), 4, 2)
	case ir.Float16:
		return f.resize(opNarrow, x, 4, 2)
	}
	return x
}

// resize changes the size of x's elements. Shrinking what has just grown costs nothing, which also
// keeps the bits of a signalling NaN that is only moved.
func (f *Func) resize(op opcode, x id, from, to int) id {
	if from == to {
		return x
	}
	if v := &f.values[x]; to < from && !v.mutable && v.pattern == notConstant {
		def := &f.code[v.def]
		undoes := def.op.resizes() && (def.op == opWiden) == (op == opNarrow)
		if undoes && int(def.size) == to && int(def.imm) == from && !f.values[def.arg[0]].mutable {
			return def.arg[0]
		}
	}
	return f.emit(vectors, instr{op: op, size: uint8(from), imm: int64(to), arg: [4]id{x}})
}
