package cpu

import (
	"slices"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/internal/vec"
)

// An emitter writes the code of a Loop, for one shape of block, in the vector IR.
type emitter struct {
	*vec.Func
	*compile.Loop
	shape  []int
	vector int // the dim that the lanes lie along

	cursors []*cursor // all that loops move
	sources []*cursor // by Instr: where its value is read, if it is
	outs    []*cursor

	scratchArg, scratchBytes int
}

// A cursor follows an operand, or the value of an Iota, through the loops.
type cursor struct {
	dtype   ir.DType
	strides []int
	ptr     vec.Ptr
	count   vec.V
	streams bool // its stores go past the caches
}

// A point is a vector's worth of a block, at an offset from where the cursors are.
type point struct {
	at, lanes  int // along the vector dim
	dim, shift int // along one other
	values     []vec.V
	row        *point // holds the values that are the same all along the row
}

func newEmitter(isa *vec.Target, s *compile.Step, shape []int) *emitter {
	e := &emitter{Func: vec.NewFunc(isa, laneWidth(s)), Loop: s.Loop, shape: shape, sources: make([]*cursor, len(s.Loop.Code))}
	for i, v := range slices.Concat(s.In, s.Out) {
		e.cursors = append(e.cursors, &cursor{dtype: v.DType, strides: v.Strides, ptr: e.Arg(i)})
	}
	e.outs = e.cursors[len(s.In):]
	for i, in := range e.Code {
		switch in.Op {
		case ir.Input:
			e.sources[i] = e.cursors[in.Operand]
		case ir.Iota:
			e.sources[i] = &cursor{dtype: counterType(in.DType, laneWidth(s)), strides: in.Strides}
			e.sources[i].count = e.Var(e.ArgInt(len(e.cursors), e.sources[i].dtype))
			e.cursors = append(e.cursors, e.sources[i])
		}
	}
	e.scratchArg = len(e.cursors)
	return e
}

// counterType returns the integers in which an Iota of d counts.
func counterType(d ir.DType, width int) ir.DType {
	switch {
	case d.IsInt():
		return d
	case width == 8:
		return ir.Int64
	}
	return ir.Uint32
}

// scratch returns a cursor on fresh scratch memory for the given number of elements.
func (e *emitter) scratch(d ir.DType, strides []int, size int) *cursor {
	c := &cursor{dtype: d, strides: strides, ptr: e.Arg(e.scratchArg)}
	e.Advance(c.ptr, e.scratchBytes)
	e.scratchBytes += roundUp(size*d.Size(), cacheLine)
	return c
}

func (e *emitter) newPoint(at, lanes int, row *point) *point {
	return &point{at: at, lanes: lanes, row: row, values: make([]vec.V, len(e.Code))}
}

// points covers n places of the vector dim, from start.
func (e *emitter) points(start, n int) []*point {
	var points []*point
	for at := 0; at < n; at += e.Lanes() {
		points = append(points, e.newPoint(start+at, min(n-at, e.Lanes()), nil))
	}
	return points
}

func (e *emitter) offset(c *cursor, p *point) int {
	return p.at*c.strides[e.vector] + p.shift*c.strides[p.dim]
}

// run returns n of c's elements, stride apart, from the given one.
func (c *cursor) run(first, stride, n int) vec.Mem {
	return vec.Mem{DType: c.dtype, Ptr: c.ptr, Offset: first * c.dtype.Size(), Stride: stride, N: n}
}

func (e *emitter) mem(c *cursor, p *point) vec.Mem {
	m := c.run(e.offset(c, p), c.strides[e.vector], p.lanes)
	if p.lanes == 1 {
		m.Stride = 0
	}
	return m
}

func (e *emitter) store(c *cursor, p *point, v vec.V) {
	m := e.mem(c, p)
	if m.Stride == 0 {
		m.Stride, m.N = 1, 1
	}
	if c.streams {
		e.Stream(m, v)
	} else {
		e.Store(m, v)
	}
}

func (e *emitter) integer(d ir.DType, n int) vec.V { return e.Const(ir.IntScalar(d, int64(n))) }

// value returns instruction i at p.
func (e *emitter) value(p *point, i int) vec.V {
	if e.Code[i].Row && p.row != nil {
		p = p.row
	}
	if p.values[i] == (vec.V{}) {
		p.values[i] = e.compute(p, i)
	}
	return p.values[i]
}

func (e *emitter) compute(p *point, i int) vec.V {
	in := &e.Code[i]
	switch c := e.sources[i]; {
	case in.Op == ir.Const:
		return e.Const(ir.Scalar{DType: in.DType, Bits: in.Bits})
	case in.Op == ir.Iota:
		count := e.Apply(ir.Add, c.count, e.integer(c.dtype, e.offset(c, p)))
		if stride := c.strides[e.vector]; stride != 0 && p.lanes > 1 {
			count = e.Apply(ir.Add, count, e.Iota(c.dtype))
		}
		return e.Cast(count, in.DType)
	case c != nil:
		return e.Load(e.mem(c, p))
	case in.Op == ir.Cast:
		return e.Cast(e.value(p, in.Args[0]), in.DType)
	case in.Op == ir.Bitcast:
		return e.Bitcast(e.value(p, in.Args[0]), in.DType)
	}
	args := make([]vec.V, len(in.Args))
	for k, arg := range in.Args {
		args[k] = e.value(p, arg)
	}
	return e.Apply(in.Op, args...)
}

// storeAt stores the given outputs at each point. It computes a point's values first, since an output may be an input.
func (e *emitter) storeAt(points []*point, outputs []int) {
	e.Interleave(len(points), func(k int) {
		for _, out := range outputs {
			e.value(points[k], e.Results[out])
		}
	})
	for _, p := range points {
		for _, out := range outputs {
			e.store(e.outs[out], p, e.value(p, e.Results[out]))
		}
	}
}

// move moves the cursors along dim.
func (e *emitter) move(cursors []*cursor, dim, by int) {
	for _, c := range cursors {
		switch delta := by * c.strides[dim]; {
		case delta == 0:
		case c.count != vec.V{}:
			e.Set(c.count, e.Apply(ir.Add, c.count, e.integer(c.dtype, delta)))
		default:
			e.Advance(c.ptr, delta*c.dtype.Size())
		}
	}
}

// travel runs body n times, and moves the cursors step further along dim after each.
func (e *emitter) travel(n, dim, step int, cursors []*cursor, body func()) {
	e.Func.Loop(n, func() {
		body()
		e.move(cursors, dim, step)
	})
}

// repeat is travel that leaves the cursors where they were.
func (e *emitter) repeat(n, dim, step int, cursors []*cursor, body func()) {
	if n == 1 {
		body()
		return
	}
	e.travel(n, dim, step, cursors, body)
	e.move(cursors, dim, -n*step)
}

// nest runs body at each place of the given dims, outermost first.
func (e *emitter) nest(dims []int, cursors []*cursor, body func()) {
	if len(dims) == 0 {
		body()
		return
	}
	e.repeat(e.shape[dims[0]], dims[0], 1, cursors, func() { e.nest(dims[1:], cursors, body) })
}

// strips covers dim with runs of the given length, and then a shorter one. body gets the start and length of each.
func (e *emitter) strips(dim, length int, cursors []*cursor, body func(start, n int)) {
	whole := e.shape[dim] / length
	e.repeat(whole, dim, length, cursors, func() { body(0, length) })
	if rest := e.shape[dim] % length; rest > 0 {
		body(whole*length, rest)
	}
}

// dimsExcept lists the dims in the set, less some.
func dimsExcept(set ir.Axes, less ...int) []int {
	for _, d := range less {
		set &^= 1 << d
	}
	return set.List()
}

func (e *emitter) kept() ir.Axes { return ir.AllAxes(len(e.Dims)) &^ e.Reduced }

// cost estimates the work at one point, in simple vector instructions.
func cost(l *compile.Loop) (ops int) {
	for i := range l.Code {
		if in := &l.Code[i]; in.Op != ir.Const && (l.Reduced == 0 || !in.Row || in.Reduces()) {
			ops += in.Cost()
		}
	}
	return ops + len(l.Results)
}

// A tile is values that are already in registers, for some rows along one dim and some places on the vector dim.
type tile struct {
	dim, first, rows int
	start, width     int
	given            map[int][][]vec.V // by Instr, row and vector
}

// loadTile transposes the inputs that are dense along dim, although they are not along the vector dim.
func (e *emitter) loadTile(dim, first, rows, start, width int) tile {
	t := tile{dim: dim, first: first, rows: rows, start: start, width: width, given: map[int][][]vec.V{}}
	for i, c := range e.sources {
		if e.Code[i].Op != ir.Input || abs(c.strides[dim]) != 1 || abs(c.strides[e.vector]) <= 1 {
			continue
		}
		columns := make([]vec.V, e.Lanes())
		for k := range columns {
			if columns[k] = columns[0]; k < width {
				columns[k] = e.Load(c.run(first*c.strides[dim]+(start+k)*c.strides[e.vector], c.strides[dim], rows))
			}
		}
		for _, v := range e.Transpose(columns)[:rows] {
			t.given[i] = append(t.given[i], []vec.V{v})
		}
	}
	return t
}

// tilePoints returns the points of one of t's rows, with their given values.
func (e *emitter) tilePoints(t tile, row int) []*point {
	points := e.points(t.start, t.width)
	for k, p := range points {
		p.dim, p.shift = t.dim, t.first+row
		for i, values := range t.given {
			p.values[i] = values[row][k]
		}
	}
	return points
}

// maxUnrolled is the most instructions that are written out for a whole tile.
const maxUnrolled = 200

// finishTile computes and stores the outputs on t. Long code goes through memory, to be a loop over the rows.
func (e *emitter) finishTile(t tile) {
	all := ir.AllAxes(len(e.Results)).List()
	work := len(e.Results)
	for i := range e.Code {
		if in := &e.Code[i]; in.Row && in.Op != ir.Const && t.given[i] == nil {
			work += in.Cost()
		}
	}
	if t.rows == 1 || work*t.rows*ceilDiv(t.width, e.Lanes()) <= maxUnrolled {
		for row := range t.rows {
			for _, p := range e.tilePoints(t, row) {
				e.storeAt([]*point{p}, all)
			}
		}
		return
	}
	sources, cursors := slices.Clone(e.sources), slices.Clone(e.cursors)
	for i := range e.Code {
		if t.given[i] == nil {
			continue
		}
		strides := make([]int, len(e.Dims))
		strides[e.vector], strides[t.dim] = 1, roundUp(t.width, e.Lanes())
		c := e.scratch(e.Code[i].DType, strides, t.rows*strides[t.dim])
		e.Advance(c.ptr, -e.offset(c, e.tilePoints(t, 0)[0])*c.dtype.Size())
		for row := range t.rows {
			for _, p := range e.tilePoints(t, row) {
				e.store(c, p, p.values[i])
			}
		}
		cursors = append(slices.DeleteFunc(cursors, func(old *cursor) bool { return old == e.sources[i] }), c)
		e.sources[i] = c
	}
	t.given = nil
	e.repeat(t.rows, t.dim, 1, cursors, func() {
		for _, p := range e.tilePoints(t, 0) {
			e.storeAt([]*point{p}, all)
		}
	})
	e.sources = sources
}
