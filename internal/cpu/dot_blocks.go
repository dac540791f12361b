package cpu

import (
	"slices"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
)

const (
	// dotTaskWork is the vector multiply-adds in one task.
	dotTaskWork = 24000
	nsPerMulAdd = 0.15
)

// blocks cuts a Dot into tasks. It returns their shape and order, and how many panels a thread keeps at hand.
func (p *dotPlan) blocks(s *compile.Step, lanes int) (block, order []int, panels int) {
	l := s.Loop
	size, vectors := l.Code[p.instr].DType.Size(), ceilDiv(p.width, lanes)
	uses := p.uses(l)
	cut := newBlocking(l.Dims)
	cut.block[p.vector] = p.width

	cut.grow(p.inner, p.depth(s, vectors*lanes*size))
	depth := ir.Size(ir.Permute(cut.block, p.inner))

	// Threads share out the rows, as the steps around this one do, unless all reading b is the greater cost.
	outer := slices.DeleteFunc(ir.AllAxes(len(l.Dims)).List(), func(d int) bool { return d == p.vector || slices.Contains(p.rowDims, d) })
	order, panels = slices.Concat(outer, p.rowDims, []int{p.vector}), ceilDiv(l.Dims[p.vector], p.width)
	rows, panel := dotTaskWork/(depth*vectors), depth*vectors*lanes*size
	// Whichever operand is not shared out is read by every thread.
	heavy := 2*s.In[p.b].Touched() >= s.Bytes() ||
		panels >= 2*Threads() && uses < 2*minRowsPerPanel && s.In[p.b].Touched() >= 2*s.In[p.a].Touched()
	rowBytes := min(depth*size, s.In[p.a].Touched()/uses+1)
	switch {
	case p.prepared > 0 && (s.In[p.b].Touched() > cacheBytes/4 || len(p.batchDims(l)) > 0):
		// The panels go by in the order of memory. If there are rows enough, each thread keeps to its own, and reads every panel.
		all := slices.Concat(p.batchDims(l), []int{p.vector}, p.inner)
		if order, panels = slices.Concat(all, p.rowDims), 1; uses >= minRowsPerPanel/3*Threads() {
			order, rows = slices.Concat(p.rowDims, all), min(max(minRowsPerPanel/4, cacheBytes/2/rowBytes), ceilDiv(uses, Threads()))
		}
	case p.prepared > 0, panels*panel <= cacheBytes/2 && (!heavy || p.kept):
	case heavy || uses < 2*minRowsPerPanel:
		outer = slices.DeleteFunc(outer, l.Reduced.Has)
		order, panels = slices.Concat(outer, []int{p.vector}, p.inner, p.rowDims), 1
		if s.In[p.a].Touched() > s.In[p.b].Touched()/4 {
			order = slices.Concat(outer, p.inner, []int{p.vector}, p.rowDims)
		}
	default:
		// Each panel is fetched again for each block of rows, and those stay in cache meanwhile.
		rows, panels = min(max(2*minRowsPerPanel, cacheBytes/2/rowBytes), uses/2), 1
		if s.In[p.b].Strides[p.vector] == 1 {
			rows = min(rows, max(uses/Threads(), minRowsPerPanel/6)) // a plain copy is cheap
		} else {
			rows = max(rows, min(uses/(4*Threads()), 20*minRowsPerPanel)) // transposing costs more than a's leaving the cache
		}
	}
	cut.block[p.row], cut.unit[p.row] = p.rows, p.rows
	cut.grow(append(slices.DeleteFunc(slices.Clone(p.rowDims), func(d int) bool { return d == p.row }), p.row), rows)
	if !p.kept && !p.flipped && len(p.rowDims) == 1 && len(p.batchDims(l)) == 0 {
		cut.block[p.row] = p.evenRows(l.Dims[p.row], cut.block[p.row], vectors)
	}
	if work := uses * depth * vectors; !p.pack && work < dotTaskWork/8 {
		cut.grow(p.batchDims(l), dotTaskWork/8/work)
	}
	return cut.block, order, panels
}

// evenRows returns a block of rows, from about half to twice the given one, that leaves the least work to the busiest thread.
// Taking over another thread's tasks also evens them out, but finds their operands in the wrong cache.
func (p *dotPlan) evenRows(n, block, vectors int) int {
	threads, count := Threads(), ceilDiv(n, block)
	if count > 8*threads || count == 1 {
		return block
	}
	least := 0.0
	for each := ceilDiv(count, threads); each >= max(count/threads/2, 1); each-- {
		for _, rows := range []int{roundUp(ceilDiv(n, each*threads), p.rows), ceilDiv(n, each*threads)} {
			if cost := float64(each) * tilingCost(rows, p.rows, vectors, vectors); least == 0 || cost < 0.99*least {
				least, block = cost, min(rows, n)
			}
		}
	}
	return block
}

// depth returns how much of the contraction one task does, given a panel's bytes for each step of it.
// It is cut, if the partial results are few beside the operands, to stay in cache or to make enough tasks.
func (p *dotPlan) depth(s *compile.Step, panelStep int) int {
	l, a := s.Loop, s.In[p.a]
	whole, results := rowSize(l), ir.Size(ir.Reduced(l.Dims, l.Reduced))
	// Steps of a that are a power of two apart can use only some of the cache's sets.
	step := abs(a.Strides[p.inner[len(p.inner)-1]]) * a.DType.Size()
	fitting, fewer := cacheBytes/2/panelStep, 8
	if results*a.DType.Size() <= cacheBytes/3 {
		fitting, fewer = min(fitting, cacheBytes/max(step&-step, cacheLine)), 3
	}
	operands, depth := (a.Touched()+s.In[p.b].Touched())/l.Code[p.instr].DType.Size(), whole
	switch {
	case l.Ordered:
	case p.prepared > 0:
		if whole*panelStep > cacheBytes/2 {
			depth = cacheBytes / 4 / panelStep
		}
	case whole > fitting || results <= 1<<15 && whole > 4*results/p.width+512:
		depth = max(min(cacheBytes/8/panelStep, fitting*3/4, whole/4), fewer*results*whole/operands, 128)
	case results <= 1<<14 && operands >= 4*Threads()*results && step > abs(a.Strides[p.row])*a.DType.Size() && whole >= 32*Threads():
		// A weight's gradient runs down the batch. Each thread takes the samples that it has just made, and only the sums change cores.
		depth = ceilDiv(whole, Threads())
	}
	return depth
}

// minRowsPerPanel is enough rows to make up for copying a panel.
const minRowsPerPanel = 192

// streamed returns the input that is worth fetching ahead, and its bytes for each of the next tile or panel. It
// sets fetchAhead. That input is read once, so each task would otherwise wait for memory and then compute.
func (p *dotPlan) streamed(s *compile.Step, block []int, panels, shares int) (input, bytes int) {
	l := s.Loop
	if p.prepared > 0 && panels == 1 {
		depth := ir.Size(ir.Permute(block, p.inner))
		bytes = depth * p.prepared * s.In[p.b].DType.Size()
		p.fetchAhead = ceilDiv(bytes, shares*ceilDiv(ir.Size(ir.Permute(block, p.rowDims)), p.rows)*depth)
		return p.b, bytes
	}
	input, dim, n, steps := p.b, p.vector, p.width, ceilDiv(p.uses(l), p.rows)*rowSize(l)
	if p.flipped {
		input, dim, n, steps = p.a, p.row, p.rows, rowSize(l)
	} else if !p.pack || p.kept || panels > 1 || p.uses(l) > 2*minRowsPerPanel {
		return input, 0
	}
	v, span := s.In[input], 1
	for _, d := range p.inner {
		span += (v.Shape[d] - 1) * v.Strides[d]
	}
	if v.Strides[dim] != rowSize(l) || span != rowSize(l) {
		return input, 0
	}
	bytes = n * rowSize(l) * v.DType.Size()
	p.fetchAhead = ceilDiv(bytes, steps)
	return input, bytes
}
