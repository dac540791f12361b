package cpu

import (
	"slices"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
)

// A loopPlan says how a Loop is vectorised.
type loopPlan struct {
	vector int
	// cross, unless negative, is a dim along which some inputs are dense
	// although they are not along vector. They are transposed in registers.
	cross  int
	packed bool    // see packsRows
	cost   float64 // of one point, in simple instructions
	streaming
}

// planLoop returns the cheapest way to vectorise s.
func planLoop(s *compile.Step, lanes int) loopPlan {
	l := s.Loop
	best := loopPlan{cost: -1}
	for vector, n := range slices.Backward(l.Dims) {
		if best.cost >= 0 && n == 1 || l.Ordered && l.Reduced.Has(vector) {
			continue
		}
		p := loopPlan{vector: vector, cross: -1}
		ops := float64(cost(l))
		for _, v := range s.In {
			if stride := v.Strides[vector]; stride == 0 || stride == 1 {
				continue
			}
			dense := slices.Index(v.Strides, 1)
			if isElementwise(l) && dense >= 0 && min(n, l.Dims[dense]) >= 4 && (p.cross < 0 || p.cross == dense) {
				p.cross = dense
				ops += 4 * float64(lanes) / float64(min(l.Dims[dense], lanes))
			} else {
				ops += 2 * float64(min(n, lanes))
			}
		}
		for _, v := range s.Out {
			if stride := v.Strides[vector]; stride != 0 && stride != 1 {
				ops += 4 * float64(min(n, lanes))
			}
		}
		if cumulatesInTiles(s, vector, lanes) {
			p.cross, ops = l.Reduced.List()[0], float64(cost(l)+4*(len(s.In)+1))
		}
		p.cost = ops * float64(ceilDiv(n, lanes)) / float64(n)
		if p.packed = vector == len(l.Dims)-1 && packsRows(s, lanes); p.packed {
			p.cross, p.cost = -1, float64(cost(l)+1)/float64(lanes)
		}
		if l.Reduced.Has(vector) {
			p.cost += float64(12*l.Passes()) / float64(rowSize(l))
		}
		if best.cost < 0 || p.cost < 0.8*best.cost {
			best = p
		}
	}
	return best
}

// isElementwise reports whether no point of l depends on another. A cumulative op is Ordered even on an axis of length 1.
func isElementwise(l *compile.Loop) bool { return l.Reduced == 0 && !l.Ordered }

func rowSize(l *compile.Loop) int { return ir.Size(ir.Reduced(l.Dims, ^l.Reduced)) }

const (
	// taskWork is the instructions in one task: enough to hide its start, and few enough to share out.
	taskWork = 12000
	// nsPerOp is about how long one such instruction takes, with its share of cache misses.
	nsPerOp = 0.2
	// nsPerByte is about how long a byte takes to come from a shared cache.
	nsPerByte = 0.016
	// maxChain is the most values that one accumulator takes in, which bounds the rounding error of a long sum.
	maxChain = 2048
)

func (b *builder) addLoop(s *compile.Step) error {
	if d := b.planDot(s); d != nil {
		return b.addDot(s, d)
	}
	l, lanes := s.Loop, b.isa.Bytes/laneWidth(s)
	plan := planLoop(s, lanes)
	if b.isSweep(s, plan) {
		return b.addSweep(s, lanes)
	}
	b.describe("loop, %d lanes", lanes)
	all, reduced := ir.AllAxes(len(l.Dims)).List(), l.Reduced.List()

	cut := newBlocking(l.Dims)
	cut.unit[plan.vector] = 4 * lanes
	cut.grow([]int{plan.vector}, 4*lanes)
	if plan.cross >= 0 {
		cut.unit[plan.cross] = lanes
		cut.grow([]int{plan.cross}, 4*lanes)
	}
	if plan.streaming = b.planStreaming(s, plan, lanes); plan.skew != 0 || plan.packed {
		cut.unit[plan.vector-1] = lanes
		cut.grow([]int{plan.vector - 1}, lanes)
	}
	// Even small work is shared, so that each core goes on with the data that it has.
	size := max(int(taskWork/plan.cost), 1)
	if b.section == nil && s.Bytes() >= 32<<10 {
		size = min(size, max(ir.Size(l.Dims)/2, 1))
	}
	if l.Passes() > 1 || l.Ordered || rowSize(l) <= 128 {
		cut.grow(reduced, rowSize(l))
	} else {
		cut.grow(reduced, 16)
		if !l.Reduced.Has(plan.vector) && rowSize(l) > maxChain {
			size = min(size, maxChain*ir.Size(ir.Reduced(l.Dims, l.Reduced)))
		}
	}
	cut.grow(all, size)

	cost := max(nsPerOp*plan.cost*float64(ir.Size(l.Dims)), nsPerByte*float64(s.Bytes()))
	return b.inParts(s, cut.block, nil, func(s *compile.Step, g *grid) error {
		if s.Loop != l {
			plan.streaming = streaming{} // these are the outputs of partial results
		}
		variants, scratch, err := b.variants(s, g.shapes, plan.params(), plan.emit)
		run := func(w *worker, task int) {
			variant := g.locate(w, task)
			w.call(variants[variant], w.args[:len(g.origin)+1])
		}
		ph := phase{tasks: g.tasks, cost: cost, scratch: scratch, run: run}
		if s.IsCopy() && s.In[0].Equal(s.Out[0].Layout) {
			from, to := g.origin[0], g.origin[1]
			ph.needless = func(w *worker) bool { return w.pointer(from) == w.pointer(to) } // in an update in place
		}
		b.push(ph)
		return err
	})
}

func (p loopPlan) params() []int {
	params := []int{p.vector, p.cross, int(p.streamed), p.skew, 0}
	if p.packed {
		params[4] = 1
	}
	return params
}

// variants generates a kernel for each shape, and returns the most scratch memory that one needs.
func (b *builder) variants(s *compile.Step, shapes [][]int, params []int, emit func(*emitter)) (list []kernel, scratch int, err error) {
	for _, shape := range shapes {
		k, err := b.generate(s, shape, params, emit)
		if err != nil {
			return nil, 0, err
		}
		list, scratch = append(list, k), max(scratch, k.scratch)
	}
	return list, scratch, nil
}

// inParts calls add with a grid over s. If the blocks cut its rows, add gets
// a step that stores each block's partial results, and a further loop combines those.
func (b *builder) inParts(s *compile.Step, block, order []int, add func(*compile.Step, *grid) error) error {
	l := s.Loop
	g := newGrid(l.Dims, block, order)
	parts := slices.Clone(l.Dims)
	for _, d := range l.Reduced.List() {
		parts[d] = ceilDiv(l.Dims[d], block[d])
	}
	if ir.Size(ir.Permute(parts, l.Reduced.List())) == 1 {
		b.addOperands(g, s)
		return add(s, g)
	}
	first, partials, second := b.split(s, parts)
	b.addOperands(g, first)
	for i, partial := range partials {
		for _, axis := range g.axes {
			if l.Reduced.Has(axis.dim) {
				axis.steps[len(first.In)+i] = partial.Strides[axis.dim] * partial.DType.Size()
			}
		}
	}
	if err := add(first, g); err != nil {
		return err
	}
	return b.addLoop(second)
}

// addOperands adds the arguments of s's kernel to g, all but the scratch memory.
func (b *builder) addOperands(g *grid, s *compile.Step) {
	b.addViews(g, s.In...)
	b.addViews(g, s.Out...)
	for _, in := range s.Loop.Code {
		if in.Op == ir.Iota {
			g.add(address{base: zeroBase}, 1, in.Strides)
		}
	}
}

// split turns a Loop of one pass into two. The first outputs of the first are the partial
// results, of shape parts. The second reduces those and does the work that is left on each row.
func (b *builder) split(s *compile.Step, parts []int) (first *compile.Step, partials []compile.View, second *compile.Step) {
	l := s.Loop
	first = &compile.Step{In: s.In, Loop: &compile.Loop{Dims: l.Dims, Reduced: l.Reduced, Code: l.Code}}
	order := append(l.Reduced.List(), dimsExcept(ir.AllAxes(len(parts))&^l.Reduced)...)
	withLayout := func(v compile.View, shape, strides []int) compile.View {
		v.Layout = ir.NewLayout(ir.Type{DType: v.DType, Shape: shape}, slices.Clone(strides))
		return v
	}
	rest := compile.Loop{Dims: parts, Reduced: l.Reduced}
	var in, out []compile.View
	load := func(v compile.View) compile.Instr {
		in = append(in, v)
		return compile.Instr{Op: ir.Input, DType: v.DType, Operand: len(in) - 1}
	}
	moved := make([]int, len(l.Code))
	for i, instr := range l.Code {
		switch {
		case !instr.Row:
			continue
		case instr.Reduces():
			partial := b.temp(ir.Dense(ir.Type{DType: instr.DType, Shape: parts}, order))
			kept := ir.Dense(ir.Type{Shape: ir.Reduced(parts, l.Reduced)}, order)
			partials, first.Out = append(partials, partial), append(first.Out, withLayout(partial, l.Dims, kept.Strides))
			first.Loop.Results = append(first.Loop.Results, i)
			rest.Code = append(rest.Code, load(partial))
			if instr.Args = []int{len(rest.Code) - 1}; instr.Op == ir.Dot {
				instr.Op = ir.ReduceSum
			}
		case instr.Op == ir.Input:
			instr = load(withLayout(s.In[instr.Operand], parts, s.In[instr.Operand].Strides))
		default:
			instr.Args = ir.Permute(moved, instr.Args)
		}
		moved[i], rest.Code = len(rest.Code), append(rest.Code, instr)
	}
	for i, result := range l.Results {
		if l.Code[result].Row {
			rest.Results, out = append(rest.Results, moved[result]), append(out, withLayout(s.Out[i], parts, s.Out[i].Strides))
		} else {
			first.Loop.Results, first.Out = append(first.Loop.Results, result), append(first.Out, s.Out[i])
		}
	}
	return first, partials, compile.NewLoop(rest, order, in, out)
}
