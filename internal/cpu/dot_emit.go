package cpu

import (
	"slices"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/internal/vec"
)

// emit writes the kernel that multiplies some rows of a by one panel of b.
func (p *dotPlan) emit(e *emitter) {
	e.vector = p.vector
	outer := slices.Concat(p.batchDims(e.Loop), slices.DeleteFunc(slices.Clone(p.rowDims), func(d int) bool { return d == p.row }))
	next := e.Arg(e.scratchArg + 1)
	e.nest(outer, e.cursors, func() {
		if !p.flipped && e.shape[p.row] >= 2*p.rows && p.hasLongEpilogue(e.Loop) {
			p.overlapped(e, next)
		} else {
			e.strips(p.row, p.rows, e.cursors, func(first, rows int) { p.doTile(e, first, rows, next) })
		}
	})
}

func (p *dotPlan) doTile(e *emitter, first, rows int, next vec.Ptr) {
	t := tile{dim: p.row, first: first, rows: rows, width: e.shape[p.vector]}
	sums := p.multiply(e, t, next, p.prefetcher(e, t))
	if p.flipped {
		p.finishFlipped(e, t, sums)
		return
	}
	t.given = map[int][][]vec.V{p.instr: sums}
	e.finishTile(t)
}

// hasLongEpilogue reports whether l's results take work, such as an optimizer's update, that would leave the multipliers idle.
func (p *dotPlan) hasLongEpilogue(l *compile.Loop) bool {
	ops := 0
	for i := p.instr; i <= slices.Max(l.Results); i++ {
		if in := &l.Code[i]; in.Op != ir.Const {
			ops += in.Cost()
		}
	}
	return ops >= 18
}

// overlapped does the tiles along the row dim. Each waits in memory, and is finished a row at a time while the next is multiplied.
func (p *dotPlan) overlapped(e *emitter, next vec.Ptr) {
	t, whole := tile{dim: p.row, rows: p.rows, width: e.shape[p.vector]}, e.shape[p.row]/p.rows
	strides := make([]int, len(e.Dims))
	strides[p.vector], strides[p.row] = 1, roundUp(t.width, e.Lanes())
	waiting := e.scratch(e.Code[p.instr].DType, strides, t.rows*strides[p.row])
	a := []*cursor{e.cursors[p.a]}
	behind := append(slices.DeleteFunc(slices.Clone(e.cursors), func(c *cursor) bool { return c == a[0] }), waiting)
	multiply := func(meanwhile func(), finished int) {
		sums := p.multiply(e, t, next, meanwhile)
		e.move([]*cursor{waiting}, p.row, -finished)
		for row := range sums {
			for i, at := range e.points(0, t.width) {
				at.dim, at.shift = p.row, row
				e.store(waiting, at, sums[row][i])
			}
		}
		e.move(a, p.row, t.rows)
	}
	finishRow := func() {
		e.sources[p.instr] = waiting
		e.finishTile(tile{dim: p.row, rows: 1, width: t.width})
		e.sources[p.instr] = nil
		e.move(behind, p.row, 1)
	}
	multiply(p.prefetcher(e, t), 0)
	e.Func.Loop(whole-1, func() {
		multiply(func() {
			p.prefetchRow(e, e.cursors, t.rows, t.width)
			finishRow()
		}, t.rows)
	})
	e.Func.Loop(t.rows, finishRow)
	if rest := e.shape[p.row] % p.rows; rest > 0 {
		p.doTile(e, 0, rest, next)
	}
	e.move(e.cursors, p.row, -whole*p.rows)
}

// finishFlipped finishes each square of t with its lanes along the rows.
func (p *dotPlan) finishFlipped(e *emitter, t tile, sums [][]vec.V) {
	for i, column := range e.points(0, t.width) {
		square := make([]vec.V, e.Lanes())
		for row := range square {
			square[row] = sums[row%t.rows][i]
		}
		var rows [][]vec.V
		for _, v := range e.Transpose(square)[:column.lanes] {
			rows = append(rows, []vec.V{v})
		}
		e.vector = p.row
		e.finishTile(tile{dim: p.vector, first: column.at, rows: column.lanes, start: t.first, width: t.rows, given: map[int][][]vec.V{p.instr: rows}})
		e.vector = p.vector
	}
}

// prefetcher returns a function that asks for one more row of the memory that the tile's
// epilogue uses, to arrive while the tile is multiplied. It may be called in a loop.
func (p *dotPlan) prefetcher(e *emitter, t tile) func() {
	ahead := make([]*cursor, len(e.cursors))
	for i, c := range e.cursors {
		if ahead[i] = (&cursor{strides: make([]int, len(e.Dims))}); p.worthFetching(i, c) {
			ahead[i] = &cursor{dtype: c.dtype, strides: c.strides, ptr: e.Copy(c.ptr)}
		}
	}
	return func() {
		p.prefetchRow(e, ahead, t.first, t.width)
		e.move(ahead, p.row, 1)
	}
}

// worthFetching reports whether operand i, at c, has a dense row for each of the tile's.
func (p *dotPlan) worthFetching(i int, c *cursor) bool {
	return i != p.a && i != p.b && c.count == (vec.V{}) && c.strides[p.vector] == 1 && c.strides[p.row] != 0
}

// prefetchRow starts with the outputs, since an input may be the same memory, and a line that comes for reading must be asked for again.
func (p *dotPlan) prefetchRow(e *emitter, cursors []*cursor, row, width int) {
	for i, c := range slices.Backward(cursors) {
		if !p.worthFetching(i, c) {
			continue
		}
		fetch, size := e.Prefetch, c.dtype.Size()
		if slices.Contains(e.outs, e.cursors[i]) {
			fetch = e.PrefetchWrite
		}
		stride := c.strides[p.row] * size
		for at := 0; at < width*size; at += cacheLine {
			fetch(c.ptr, row*stride+at)
		}
		if stride%cacheLine != 0 {
			fetch(c.ptr, row*stride+(width-1)*size) // the row may straddle one more line
		}
	}
}

// fetchOn asks for so many bytes from ptr, and moves it past them.
func (e *emitter) fetchOn(ptr vec.Ptr, bytes int) {
	for at := 0; at < bytes; at += cacheLine {
		e.Prefetch(ptr, at)
	}
	e.Advance(ptr, bytes)
}

// stepsAhead is how far ahead the contraction asks for operands whose steps are too far apart for the processor to guess.
const stepsAhead = 12

// multiply returns the tile's sums, by row and vector. It runs meanwhile once for each row.
func (p *dotPlan) multiply(e *emitter, t tile, next vec.Ptr, meanwhile func()) [][]vec.V {
	dtype := e.Code[p.instr].DType
	columns := e.points(0, t.width)
	sums := make([][]vec.V, t.rows)
	for row := range sums {
		for range columns {
			sums[row] = append(sums[row], e.Var(e.integer(dtype, 0)))
		}
	}
	a, b := e.cursors[p.a], e.cursors[p.b]
	dims, _, strides := compile.Coalesce(e.shape, 0, p.inner, [][]int{a.strides, b.strides})
	last := len(dims) - 1
	// The contraction has loops of its own, over pointers of its own, so that those stay in registers.
	k := *e
	k.shape = dims
	walkers := []*cursor{{dtype: a.dtype, strides: strides[0], ptr: e.Copy(a.ptr)}, {dtype: b.dtype, strides: strides[1], ptr: e.Copy(b.ptr)}}
	load := func(w *cursor, step, offset, stride, lanes int) vec.V {
		offset += step * w.strides[last]
		return e.Cast(e.Load(vec.Mem{DType: w.dtype, Ptr: w.ptr, Offset: offset * w.dtype.Size(), Stride: stride, N: lanes}), dtype)
	}
	var nextRows vec.Ptr
	if p.fetchRows {
		nextRows = e.Copy(a.ptr)
		e.Advance(nextRows, (t.first+t.rows)*a.strides[p.row]*a.dtype.Size())
	}
	steps := func(start, n int) {
		if p.fetchRows {
			e.fetchOn(nextRows, n*t.rows*a.dtype.Size())
		}
		if p.fetchAhead > 0 {
			e.fetchOn(next, n*p.fetchAhead)
		}
		for step := start; step < start+n; step++ {
			if stride := walkers[0].strides[last] * a.dtype.Size(); abs(stride) >= 4*cacheLine && dims[last] > 2*stepsAhead {
				e.Prefetch(walkers[0].ptr, (step+stepsAhead)*stride+(t.first+t.rows-1)*a.strides[p.row]*a.dtype.Size())
			}
			panel := make([]vec.V, len(columns))
			for i, column := range columns {
				panel[i] = load(walkers[1], step, column.at*b.strides[p.vector], b.strides[p.vector], column.lanes)
			}
			for row, sums := range sums {
				x := load(walkers[0], step, (t.first+row)*a.strides[p.row], 0, e.Lanes())
				for i, sum := range sums {
					e.Set(sum, e.MulAdd(panel[i], x, sum))
				}
			}
		}
	}
	// Requests that come all at once stall the processor, so a long contraction spreads them out.
	const unroll = 2
	stretch := dims[last] / t.rows / unroll * unroll
	if last > 0 || stretch < 4*unroll {
		e.Func.Loop(t.rows, meanwhile)
		length := unroll + dims[last]%unroll
		if dims[last] <= 5 {
			length = dims[last]
		}
		k.nest(ir.AllAxes(last).List(), walkers, func() { k.strips(last, length, walkers, steps) })
		return sums
	}
	e.Func.Loop(t.rows, func() {
		meanwhile()
		k.travel(stretch/unroll, last, unroll, walkers, func() { steps(0, unroll) })
	})
	k.travel(dims[last]-t.rows*stretch, last, 1, walkers, func() { steps(0, 1) })
	return sums
}
