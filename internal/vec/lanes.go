package vec

import (
	"slices"

	"github.com/slope/slope/internal/ir"
)

// blockBytes is the size of the blocks within which shuffles are cheapest.
const blockBytes = 16

// Keep returns the first n lanes of v and the other lanes of fill.
func (f *Func) Keep(v V, n int, fill V) V {
	sameDType("Keep", v, fill)
	if n >= f.Lanes() {
		return V{f.snapshot(v.id), v.dtype}
	}
	return V{f.where(f.firstLanes(max(n, 0)), v.id, fill.id), v.dtype}
}

// Reduce combines v's lanes with op, which is Add, Mul, Max or Min, and puts the result in every
// lane. Each round combines lane i with lane i+half.
func (f *Func) Reduce(op ir.Op, v V) V {
	if op != ir.Add && op != ir.Mul && op != ir.Max && op != ir.Min {
		misuse("Reduce by %v", op)
	}
	if v.dtype == ir.Bool {
		return f.Cast(f.Reduce(op, f.Cast(v, ir.Uint32)), ir.Bool)
	}
	for bytes := f.target.Bytes / 2; bytes >= f.width; bytes /= 2 {
		v = f.Apply(op, v, V{f.opImm(opSwap, bytes, v.id), v.dtype})
	}
	return v
}

// Permute returns the vector whose lane i is lane from[i] of v.
func (f *Func) Permute(v V, from []int) V {
	if len(from) != f.Lanes() || slices.Min(from) < 0 || slices.Max(from) >= f.Lanes() {
		misuse("Permute of %d lanes by %v", f.Lanes(), from)
	}
	if v.dtype == ir.Bool {
		return f.Cast(f.Permute(f.Cast(v, ir.Uint32), from), ir.Bool)
	}
	return V{f.permute(v.id, f.width, from), v.dtype}
}

// permute moves x's runs of size bytes, 4 or 8.
func (f *Func) permute(x id, size int, from []int) id {
	in := instr{op: opPermute, size: uint8(size), arg: [4]id{x}}
	for i, run := range from {
		in.imm |= int64(run) << (4 * i)
	}
	return f.emit(vectors, in)
}

// origin returns the part of its operand from which an opPermute fills part i of its result, for parts of the given bytes.
func (in *instr) origin(i, bytes int) int {
	n := int(in.size) / bytes
	return int(in.imm>>(4*(i/n))&15)*n + i%n
}

// Transpose returns the columns of the square matrix that has the given rows.
func (f *Func) Transpose(rows []V) []V {
	if len(rows) != f.Lanes() {
		misuse("Transpose of %d rows of %d lanes", len(rows), f.Lanes())
	}
	sameDType("Transpose", rows...)
	out := slices.Clone(rows)
	if rows[0].dtype == ir.Bool {
		for i, row := range rows {
			out[i] = f.Cast(row, ir.Uint32)
		}
		out = f.Transpose(out)
		for i, column := range out {
			out[i] = f.Cast(column, ir.Bool)
		}
		return out
	}
	// First transpose within each block, then transpose the matrices of blocks.
	side := blockBytes / f.width
	for r := range slices.Chunk(out, side) {
		r[0], r[1] = f.zip(f.width, r[0], r[1])
		if side == 4 {
			lo, hi := f.zip(4, r[2], r[3])
			r[2], r[3] = f.zip(8, r[1], hi)
			r[0], r[1] = f.zip(8, r[0], lo)
		}
	}
	blocks := f.target.Bytes / blockBytes
	for j := range side {
		for round := 1; round < blocks; round *= 2 {
			in := slices.Clone(out)
			for i := range blocks / 2 {
				out[i*side+j], out[(i+blocks/2)*side+j] = f.zip(blockBytes, in[2*i*side+j], in[(2*i+1)*side+j])
			}
		}
	}
	return out
}

// zip interleaves runs of 4 or 8 bytes from the low halves of a's and b's blocks, and from the high
// halves. For whole blocks it returns the even ones of a and then b, and the odd ones.
func (f *Func) zip(bytes int, a, b V) (lo, hi V) {
	return V{f.opImm(opZipLo, bytes, a.id, b.id), a.dtype}, V{f.opImm(opZipHi, bytes, a.id, b.id), a.dtype}
}
