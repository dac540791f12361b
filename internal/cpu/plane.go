package cpu

import (
	"slices"
	"unsafe"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
)

// A plane is the task of a kernel that is written in Go: two dims of one or two operands.
type plane struct {
	rows, n int
	ops     [2]strided
}

// A strided is an operand of a plane. Its strides are in bytes.
type strided struct {
	start       unsafe.Pointer
	row, stride int
}

func (s *strided) at(row, i int) unsafe.Pointer { return unsafe.Add(s.start, row*s.row+i*s.stride) }

// planes cuts work on some views, which have one shape but for the length of axis, into planes.
type planes struct {
	*grid
	views   []compile.View
	strides [][]int
	// down says that axis runs down the rows of each plane, and not along them.
	down bool
}

// newPlanes never cuts axis, unless it is negative. Then it cuts a plane's rows only at multiples of rows.
func (b *builder) newPlanes(views []compile.View, shape []int, axis, rows int) *planes {
	p := &planes{views: views}
	// A further dim of length 1 stands in for axis if there is none, so that there are always two.
	dims, order, whole := append(slices.Clone(shape), 1), ir.AllAxes(len(shape)).List(), ir.Axes(0)
	var strides [][]int
	for _, v := range views {
		strides = append(strides, append(slices.Clone(v.Strides), 0))
	}
	if axis >= 0 {
		whole, order = 1<<axis, slices.Delete(order, axis, axis+1)
		p.down = ir.Size(shape[axis+1:]) > 1
	}
	merged, _, mergedStrides := compile.Coalesce(dims, whole, order, strides)
	at, extra := 0, len(shape)
	if axis >= 0 {
		if at, extra = len(merged), axis; p.down {
			at--
		}
	}
	merged = slices.Insert(merged, at, dims[extra])
	for i := range strides {
		p.strides = append(p.strides, slices.Insert(mergedStrides[i], at, strides[i][extra]))
	}

	last := len(merged) - 1
	cut := newBlocking(merged)
	cut.unit[last] = cacheLine
	if axis >= 0 {
		cut.block[at] = merged[at]
	}
	if p.down {
		// The first view's part of a plane should stay in cache.
		fitting := cacheBytes / 2 / views[0].DType.Size() / views[0].Shape[axis]
		cut.grow([]int{last}, max(min(merged[last]/8, 1024, fitting), cacheLine, 8192/merged[at]))
	} else {
		cut.unit[last-1] = rows
		cut.grow([]int{last - 1}, rows)
		cut.grow([]int{last - 1, last}, 8192*rows)
	}
	p.grid = newGrid(merged, cut.block, nil)
	b.grid = p.grid
	for i, v := range views {
		p.add(b.address(v), v.DType.Size(), p.strides[i])
	}
	return p
}

func (p *planes) plane(w *worker, task int) (pl plane) {
	var offsets [2]uint64
	shape := p.shapes[p.advance(offsets[:len(p.origin)], task)]
	last := len(shape) - 1
	pl.rows, pl.n = shape[last-1], shape[last]
	for i, origin := range p.origin {
		size := p.views[i].DType.Size()
		origin.offset += int(offsets[i])
		pl.ops[i] = strided{w.pointer(origin), p.strides[i][last-1] * size, p.strides[i][last] * size}
	}
	return pl
}

// transposed returns pl with its rows as columns.
func (pl plane) transposed() plane {
	pl.rows, pl.n = pl.n, pl.rows
	for i, op := range pl.ops {
		pl.ops[i].row, pl.ops[i].stride = op.stride, op.row
	}
	return pl
}
