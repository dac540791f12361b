package cpu

import (
	"slices"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
)

// The operands of an indexing op's planes.
const (
	indexed = iota // with no stride on the axis
	indices
	picked
)

// An indexing is a Gather, a Scatter or a ScatterAdd.
type indexing struct {
	op         ir.Op
	last, step int // the greatest index, and the bytes between places of the axis
	// streams says that a Gather writes its rows past the caches.
	streams bool
}

func (b *builder) addGather(s *compile.Step) error {
	table, index, axis := s.In[0], s.In[1], s.Node.Axis
	// Indices that each name another row of a large table are taken a strip of columns at a time.
	last := len(index.Shape) - 1
	inStrips := axis < last && index.Strides[last] != 0 && table.Shape[last] > cacheLine &&
		ir.Size(table.Shape[axis:])*table.DType.Size() > cacheBytes
	return b.addIndexing(s.Node, []compile.View{table, index, s.Out[0]}, inStrips)
}

// addScatter keeps the axis in one task, so that repeated indices apply in order.
func (b *builder) addScatter(s *compile.Step) error {
	return b.addIndexing(s.Node, []compile.View{s.Out[0], s.In[0], s.In[1]}, true)
}

func (b *builder) addIndexing(n *ir.Node, views []compile.View, wholeAxis bool) error {
	table, axis := &views[indexed], n.Axis
	x := indexing{op: n.Op, last: table.Shape[axis] - 1, step: table.Strides[axis] * table.DType.Size()}
	table.Layout = ir.NewLayout(table.Type, ir.WithLen(table.Strides, axis, 0))
	if !wholeAxis {
		axis = -1
	}
	p := b.newPlanes(views, views[picked].Shape, axis, 1)
	if lanes := b.isa.Bytes / max(table.DType.Size(), 4); !wholeAxis && b.canStream(views[picked], views[:picked]) && inLongRows(p, lanes) {
		p, x.streams = b.newPlanes(views, views[picked].Shape, axis, lanes), true
	}
	s := &compile.Step{Loop: &compile.Loop{Dims: p.shapes[0], Code: []compile.Instr{{Op: ir.Input, DType: table.DType}}}}
	for i, v := range views {
		s.In = append(s.In, compile.View{Layout: ir.NewLayout(ir.Type{DType: v.DType, Shape: p.shapes[0]}, slices.Clone(p.strides[i]))})
	}
	params := []int{int(x.op), x.last, x.step}
	if x.streams {
		params = append(params, p.strides[picked]...)
	}
	variants, _, err := b.variants(s, p.shapes, params, x.emit)
	cost := 0.5
	if x.op == ir.Gather && abs(x.last*x.step) <= cacheBytes {
		cost = 0.3
	}
	if byRuns(p.strides[indexed], p.strides[indices]) {
		cost = 3 * nsPerByte * float64(table.DType.Size())
	}
	b.describe("indexing")
	b.push(phase{tasks: p.tasks, cost: cost * float64(views[picked].Size()), run: func(w *worker, task int) {
		w.call(variants[p.locate(w, task)], w.args[:len(views)+1])
	}})
	return err
}

// byRuns reports whether, with these strides, one index serves for a run of different elements.
func byRuns(table, index []int) bool { return index[len(index)-1] == 0 && table[len(table)-1] != 0 }

// inLongRows reports whether a Gather copies long rows, to a result whose planes all start in line.
func inLongRows(p *planes, lanes int) bool {
	out := p.strides[picked]
	last := len(out) - 1
	return byRuns(p.strides[indexed], p.strides[indices]) && out[last] == 1 && p.shapes[0][last] >= minSkewedRow*lanes &&
		!slices.ContainsFunc(out[:last-1], func(stride int) bool { return stride%lanes != 0 })
}

func (x indexing) emit(e *emitter) {
	table, index, values := e.cursors[indexed], e.cursors[indices], e.cursors[picked]
	e.vector = len(e.shape) - 1
	locate := func(p *point) *cursor {
		return &cursor{dtype: table.dtype, strides: table.strides, ptr: e.Indexed(table.ptr, e.mem(index, p), x.last, x.step)}
	}
	move := func(at *cursor, p *point) {
		switch x.op {
		case ir.Gather:
			e.store(values, p, e.Load(e.mem(at, p)))
		case ir.Scatter:
			e.store(at, p, e.Load(e.mem(values, p)))
		default:
			e.store(at, p, e.Apply(ir.Add, e.Load(e.mem(at, p)), e.Load(e.mem(values, p))))
		}
	}
	if values.streams = x.streams; x.streams {
		e.skewed(values.strides[e.vector-1]%e.Lanes(), 4, func(shift int) ([]*cursor, func([]*point)) {
			at := locate(&point{dim: e.vector - 1, shift: shift})
			return []*cursor{at, values}, func(points []*point) {
				for _, p := range points {
					move(at, p)
				}
			}
		})
		return
	}
	e.nest(ir.AllAxes(e.vector).List(), e.cursors, func() {
		if e.shape[e.vector] > 1 && byRuns(table.strides, index.strides) {
			at := locate(new(point))
			e.strips(e.vector, 4*e.Lanes(), []*cursor{at, values}, func(start, n int) {
				for _, p := range e.points(start, n) {
					move(at, p)
				}
			})
			return
		}
		prefetch := x.prefetcher(e)
		e.strips(e.vector, indexUnroll, e.cursors, func(start, n int) {
			prefetch()
			for i := range n {
				p := &point{at: start + i, lanes: 1}
				move(locate(p), p)
			}
		})
	})
}

// indexUnroll is the elements that one trip of a loop moves.
const indexUnroll = 8

// prefetcher returns a function that asks for a little more of the table's next row, if most of
// each row is used. The processor cannot guess it, since the row is read in no order.
func (x indexing) prefetcher(e *emitter) func() {
	table, row := e.cursors[indexed], e.vector-1
	if x.step != table.dtype.Size() || x.last > e.shape[e.vector] || e.shape[row] == 1 || table.strides[row] == 0 {
		return func() {}
	}
	next := e.Copy(table.ptr)
	return func() {
		e.Prefetch(next, table.strides[row]*x.step)
		e.Advance(next, indexUnroll*x.step)
	}
}

// A probe of fewer elements than this is not worth a generated kernel.
const minVectorCheck = 4

// addCheck has a loop find how far the probe strays from Start, and looks for the element at fault only if there is one.
func (b *builder) addCheck(s *compile.Step) error {
	probe, n := s.In[0], s.Node
	p := b.newPlanes(s.In, probe.Shape, -1, 1)
	start, length := int64(n.Start), uint64(n.Len)
	passes := func(*worker) bool { return false }
	if probe.Size() >= minVectorCheck {
		code := []compile.Instr{
			{Op: ir.Input, DType: probe.DType},
			{Op: ir.Cast, DType: ir.Uint64, Args: []int{0}},
			{Op: ir.Const, DType: ir.Uint64, Bits: uint64(start)},
			{Op: ir.Sub, DType: ir.Uint64, Args: []int{1, 2}},
			{Op: ir.ReduceMax, DType: ir.Uint64, Args: []int{3}},
		}
		farthest := b.temp(ir.Dense(ir.Type{DType: ir.Uint64}, nil))
		farthest.Layout = farthest.Stretched(probe.Shape)
		l := compile.Loop{Dims: probe.Shape, Reduced: ir.AllAxes(len(probe.Shape)), Code: code, Results: []int{4}}
		if err := b.addLoop(compile.NewLoop(l, probe.Order(), s.In[:1], []compile.View{farthest})); err != nil {
			return err
		}
		at := b.address(farthest)
		passes = func(w *worker) bool { return *(*uint64)(w.pointer(at)) < length }
	}
	b.push(phase{fallible: func(w *worker) error {
		if passes(w) {
			return nil
		}
		for task := range p.tasks {
			pl := p.plane(w, task)
			for row := range pl.rows {
				for i := range pl.n {
					if value := ir.Load(probe.DType, pl.ops[0].at(row, i)).Int(); uint64(value-start) >= length {
						return &ir.CheckError{Node: n, Value: value}
					}
				}
			}
		}
		return nil
	}})
	return nil
}
