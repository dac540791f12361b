package cpu

import (
	"slices"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/internal/vec"
)

// longChain is the cost of an op whose instructions mostly wait for one another, as in a polynomial.
const longChain = 16

// emit writes the kernel of a Loop.
func (p loopPlan) emit(e *emitter) {
	e.vector = p.vector
	for _, out := range p.streamed.List() {
		e.outs[out].streams = true
	}
	if p.cross >= 0 && e.shape[p.cross] > 1 && e.shape[p.vector] > 1 {
		if e.Ordered {
			e.cumulatingTiles(p.cross)
		} else {
			e.transposing(p.cross)
		}
		return
	}
	// Several vectors at a time hide the latency of an accumulator, and the cost of the loop.
	unroll := max(1, min(4, e.Target().Regs*3/2/cost(e.Loop)))
	if isElementwise(e.Loop) && slices.ContainsFunc(e.Code, func(in compile.Instr) bool { return in.Cost() >= longChain }) {
		unroll = 1 << min(2, e.Target().Regs*2/cost(e.Loop))
	}
	if slices.ContainsFunc(e.cursors, func(c *cursor) bool { return abs(c.strides[e.vector])*c.dtype.Size() >= cacheLine }) {
		unroll = 1 // each lane is a stream of its own, and the processor follows only so many
	}
	switch {
	case p.packed:
		e.packingRows(unroll)
	case p.skew != 0:
		e.skewed(p.skew, unroll, func(int) ([]*cursor, func([]*point)) {
			return e.cursors, func(points []*point) { e.storeAt(points, ir.AllAxes(len(e.Results)).List()) }
		})
	default:
		e.inPasses(unroll)
	}
}

// inPasses writes the kernel that suits any Loop.
func (e *emitter) inPasses(unroll int) {
	passes := e.planPasses()
	var rowOutputs []int
	for out, result := range e.Results {
		if e.Code[result].Row {
			rowOutputs = append(rowOutputs, out)
		}
	}
	e.nest(dimsExcept(e.kept(), e.vector), e.cursors, func() {
		if e.Reduced.Has(e.vector) {
			row := []*point{e.newPoint(0, 1, nil)}
			for _, pass := range passes {
				e.passAlong(pass, row[0], unroll)
			}
			e.storeAt(row, rowOutputs)
			return
		}
		same := e.newPoint(0, 1, nil)
		for i, c := range e.sources {
			if e.Code[i].Op == ir.Input && e.Code[i].Row && c.strides[e.vector] == 0 {
				e.value(same, i)
			}
		}
		e.strips(e.vector, unroll*e.Lanes(), e.cursors, func(start, n int) {
			rows := e.points(start, n)
			for _, row := range rows {
				copy(row.values, same.values)
			}
			for _, pass := range passes {
				e.passAcross(pass, rows)
			}
			e.storeAt(rows, rowOutputs)
		})
	})
}

// A pass is one trip along a row.
type pass struct {
	reductions []int // Instrs
	outputs    []int
	needs      []bool // by Instr
	// saves holds the values that later passes read back rather than compute again, with where they go.
	saves []save
}

type save struct {
	instr  int
	to     *cursor
	stored bool // it is an output anyway
}

func (e *emitter) planPasses() []pass {
	passes := make([]pass, e.Passes())
	for i := range e.Code {
		if in := &e.Code[i]; in.Reduces() {
			passes[in.Stage-1].reductions = append(passes[in.Stage-1].reductions, i)
		} else if in.Cumulates() {
			passes[in.Stage].reductions = append(passes[in.Stage].reductions, i)
		}
	}
	for out, result := range e.Results {
		if in := &e.Code[result]; !in.Row {
			passes[in.Stage].outputs = append(passes[in.Stage].outputs, out)
		}
	}
	saved := make([]bool, len(e.Code))
	for k := range passes {
		p := &passes[k]
		p.needs = make([]bool, len(e.Code))
		for _, out := range p.outputs {
			p.needs[e.Results[out]] = true
		}
		for i, in := range slices.Backward(e.Code) {
			if p.needs[i] && !in.Row && !saved[i] && len(in.Args) > 0 && e.Reduced.Has(e.vector) {
				saved[i] = e.trySave(passes[:k], i)
			}
			if p.needs[i] && !in.Row && !saved[i] || slices.Contains(p.reductions, i) {
				for _, arg := range in.Args {
					p.needs[arg] = true
				}
			}
		}
	}
	return passes
}

// trySave has the first of earlier that computes instruction i keep it, if that is worth it.
func (e *emitter) trySave(earlier []pass, i int) bool {
	for k := range earlier {
		p := &earlier[k]
		if out := slices.IndexFunc(p.outputs, func(out int) bool { return e.Results[out] == i }); out >= 0 {
			p.saves = append(p.saves, save{i, e.outs[p.outputs[out]], true})
			e.outs[p.outputs[out]].streams = false
			return true
		}
		if p.needs[i] && e.Code[i].Cost() > 1 {
			order := append(dimsExcept(ir.AllAxes(len(e.shape)), e.vector), e.vector)
			row := ir.Dense(ir.Type{Shape: ir.Reduced(e.shape, ^e.Reduced)}, order)
			p.saves = append(p.saves, save{instr: i, to: e.scratch(e.Code[i].DType, row.Strides, row.Size())})
			return true
		}
	}
	return false
}

// startPass computes the row values that p needs, and returns the cursors that it moves.
func (e *emitter) startPass(p pass, rows []*point) (cursors []*cursor) {
	add := func(c *cursor) {
		if c != nil && !slices.Contains(cursors, c) {
			cursors = append(cursors, c)
		}
	}
	for i, needed := range p.needs {
		if needed && e.Code[i].Row {
			for _, row := range rows {
				e.value(row, i)
			}
		} else if needed {
			add(e.sources[i])
		}
	}
	for _, out := range p.outputs {
		add(e.outs[out])
	}
	for _, s := range p.saves {
		add(s.to)
	}
	return cursors
}

// accumulators returns n variables for each of p's reductions.
func (e *emitter) accumulators(p pass, n int) [][]vec.V {
	sums := make([][]vec.V, len(p.reductions))
	for r, i := range p.reductions {
		_, identity := e.Code[i].Op.Combiner(e.Code[i].DType)
		for range n {
			sums[r] = append(sums[r], e.Var(e.Const(identity)))
		}
	}
	return sums
}

// visit does p's work at each point. The kth goes to the kth accumulator of each reduction.
func (e *emitter) visit(p pass, points []*point, sums [][]vec.V) {
	for k, at := range points {
		for r, i := range p.reductions {
			next := e.accumulate(at, i, sums[r][k])
			if e.Reduced.Has(e.vector) && at.lanes < e.Lanes() {
				next = e.Keep(next, at.lanes, sums[r][k])
			}
			if e.Set(sums[r][k], next); e.Code[i].Cumulates() {
				at.values[i] = next
			}
		}
		for _, s := range p.saves {
			if !s.stored {
				e.store(s.to, at, e.value(at, s.instr))
			}
		}
	}
	e.storeAt(points, p.outputs)
}

func (e *emitter) accumulate(p *point, i int, sum vec.V) vec.V {
	in := &e.Code[i]
	factors := in.Args
	if in.Cumulates() && len(factors) == 2 {
		return e.MulAdd(e.value(p, in.Args[1]), sum, e.value(p, in.Args[0]))
	}
	if arg := in.Args[0]; in.Op == ir.ReduceSum && !e.Ordered && e.Code[arg].Op == ir.Mul && !e.Code[arg].Row && e.sources[arg] == nil {
		factors = e.Code[arg].Args
	}
	if len(factors) == 2 {
		return e.MulAdd(e.Cast(e.value(p, factors[0]), in.DType), e.Cast(e.value(p, factors[1]), in.DType), sum)
	}
	op, _ := in.Op.Combiner(in.DType)
	return e.Apply(op, sum, e.value(p, in.Args[0]))
}

// passAcross goes along several rows at once, one in each lane.
func (e *emitter) passAcross(p pass, rows []*point) {
	cursors, sums := e.startPass(p, rows), e.accumulators(p, len(rows))
	e.nest(e.Reduced.List(), cursors, func() {
		points := make([]*point, len(rows))
		for k, row := range rows {
			points[k] = e.newPoint(row.at, row.lanes, row)
		}
		e.visit(p, points, sums)
		e.prefetchDown(cursors, rows)
	})
	for r, i := range p.reductions {
		for k, row := range rows {
			row.values[i] = sums[r][k]
		}
	}
}

// prefetchDown asks for what is some steps further along the rows, if steps are too far apart for the processor to guess.
func (e *emitter) prefetchDown(cursors []*cursor, rows []*point) {
	dims := e.Reduced.List()
	for _, c := range cursors {
		if len(dims) == 0 || e.shape[dims[len(dims)-1]] <= 4*rowsAhead || c.count != (vec.V{}) || c.strides[e.vector] != 1 {
			continue
		}
		size := c.dtype.Size()
		if step := c.strides[dims[len(dims)-1]] * size; abs(step) >= pageSize {
			for at := 0; at < len(rows)*e.Lanes()*size; at += cacheLine {
				e.Prefetch(c.ptr, rows[0].at*size+at+rowsAhead*step)
			}
		}
	}
}

const rowsAhead = 8

// prefetchAlong asks for the next page of each matrix whose rows follow one another. A short
// kernel is over before the processor's own guesses are up to speed, and the next one starts there.
func (e *emitter) prefetchAlong(cursors []*cursor, start, n int) {
	for _, c := range cursors {
		if e.vector > 0 && e.Passes() == 1 && c.count == (vec.V{}) && c.strides[e.vector] == 1 &&
			c.strides[e.vector-1] == e.shape[e.vector] && e.shape[e.vector-1] > 1 && n*c.dtype.Size() >= cacheLine {
			for at := 0; at < n*c.dtype.Size(); at += cacheLine {
				e.Prefetch(c.ptr, start*c.dtype.Size()+at+pageSize)
			}
		}
	}
}

// passAlong goes along one row, a vector at a time.
func (e *emitter) passAlong(p pass, row *point, unroll int) {
	cursors := e.startPass(p, []*point{row})
	sums := e.accumulators(p, min(unroll, ceilDiv(e.shape[e.vector], e.Lanes())))
	e.nest(dimsExcept(e.Reduced, e.vector), cursors, func() {
		e.strips(e.vector, unroll*e.Lanes(), cursors, func(start, n int) {
			points := e.points(start, n)
			for _, at := range points {
				at.row = row
			}
			e.visit(p, points, sums)
			e.prefetchAlong(cursors, start, n)
		})
	})
	for r, i := range p.reductions {
		op, _ := e.Code[i].Op.Combiner(e.Code[i].DType)
		parts := sums[r]
		for len(parts) > 1 {
			parts = append(parts[2:], e.Apply(op, parts[0], parts[1]))
		}
		row.values[i] = e.Reduce(op, parts[0])
	}
	for _, s := range p.saves {
		e.sources[s.instr] = s.to
	}
}

// transposing writes an element-wise kernel that reads square tiles of the inputs that are dense along cross.
func (e *emitter) transposing(cross int) {
	lanes := e.Lanes()
	e.nest(dimsExcept(e.kept(), e.vector, cross), e.cursors, func() {
		e.strips(cross, lanes, e.cursors, func(first, rows int) {
			e.strips(e.vector, lanes, e.cursors, func(start, width int) {
				e.finishTile(e.loadTile(cross, first, rows, start, width))
			})
		})
	})
}
