package cpu

import (
	"cmp"
	"slices"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
)

// A dotPlan says how a Dot is tiled. One kernel serves matrix products and convolutions alike.
//
// A tile of the result stays in registers while the contracted dims go by. Its lanes lie along the
// result's innermost dim. The operand that has that dim, b, is read a vector at a time, and the
// other, a, an element at a time, so a may have any strides. A tile's width of b is a panel.
// If b is not dense along the lanes, each thread copies the panels that it needs.
type dotPlan struct {
	instr   int
	a, b    int // inputs
	vector  int
	row     int   // the dim of a that a tile's rows lie along
	rowDims []int // all that a has and b lacks
	inner   []int // the contracted dims, outermost first

	rows, width int // of a tile
	pack        bool
	kept        bool // the panels last for a whole section
	// prepared, unless 0, is the width of the panels of a form that b is read from. They lie in the order of their use.
	prepared int
	// flipped says that the lanes lie along the other dim of the result, so each tile is transposed at the end.
	flipped bool
	// fetchAhead is the bytes that each step asks for, from the address in the argument after the scratch memory.
	fetchAhead int
}

// planDot returns the tiling of s's Dot, or nil if it has none or is better done as a plain reduction.
func (b *builder) planDot(s *compile.Step) *dotPlan {
	l, isa := s.Loop, b.isa
	p := &dotPlan{instr: l.Dot(), inner: l.Reduced.List()}
	kept := dimsExcept(ir.AllAxes(len(l.Dims)) &^ l.Reduced)
	if p.instr < 0 || len(kept) < 2 || len(p.inner) == 0 {
		return nil
	}
	args := l.Code[p.instr].Args
	p.a, p.b, p.vector = l.Code[args[0]].Operand, l.Code[args[1]].Operand, kept[len(kept)-1]
	if s.In[p.a].Strides[p.vector] != 0 {
		p.a, p.b = p.b, p.a
	}
	lanes := isa.Bytes / laneWidth(s)
	if !p.findRows(s) {
		return nil
	}
	if inForm := s.In[p.b].Slot.Form > 0 && b.section == nil; inForm || b.canPrepare(s, p) {
		p.prepared = b.panelWidth(l.Dims[p.vector], lanes)
		p.follow(s.In[p.a])
		p.chooseTile(s, lanes, isa.Regs)
		return p
	}
	if p.isThinBatch(s, lanes) {
		return nil
	}
	// Transposing a large b for a few rows of a takes longer than the product, unless a section does it only once.
	p.kept = b.section != nil && b.section.isShared(s.In[p.b])
	if few, across := p.uses(l), p.vector; !p.kept && len(kept) == 2 && s.In[p.b].Strides[across] != 1 && l.Dims[across] >= 8*few &&
		few <= 2*lanes && 8*few >= 5*roundUp(few, lanes) && s.In[p.b].DType == l.Code[p.instr].DType {
		p.a, p.b, p.vector, p.flipped = p.b, p.a, p.rowDims[0], true
		p.findRows(s)
	}
	p.choosePacking(s)
	p.chooseTile(s, lanes, isa.Regs)
	p.pack = p.pack || p.worthPacking(s)
	return p
}

// isThinBatch reports whether s is a batch of products that each use their b too few times
// to pay for transposing it, as when the heads of a group score one token against their keys.
func (p *dotPlan) isThinBatch(s *compile.Step, lanes int) bool {
	l, b, last := s.Loop, s.In[p.b], p.inner[len(p.inner)-1]
	return !l.Ordered && p.uses(l) <= 4 && len(p.batchDims(l)) > 0 && l.Dims[last] >= 4*lanes &&
		s.In[p.a].Strides[last] == 1 && b.Strides[last] == 1 && l.Dims[p.vector]*rowSize(l)*b.DType.Size() <= cacheBytes/2
}

// choosePacking sets pack if b cannot be read as it is, and orders the contraction.
func (p *dotPlan) choosePacking(s *compile.Step) {
	l, a, b := s.Loop, s.In[p.a], s.In[p.b]
	p.pack = b.Strides[p.vector] != 1 || b.DType != l.Code[p.instr].DType && p.uses(l) > 8
	// In a large batch of tiny products, a call for each panel would take longer than gathering its lanes.
	p.pack = p.pack && (p.uses(l) > 16 || rowSize(l) > 16 || ir.Size(ir.Permute(l.Dims, p.batchDims(l))) < 64)
	if !l.Ordered {
		// The contraction follows the memory of the operand that is the slower to read.
		leader := b
		if p.pack && a.Touched() > b.Touched() {
			leader = a
		}
		p.follow(leader)
	}
}

// follow puts the contraction in the order of v's memory.
func (p *dotPlan) follow(v compile.View) {
	slices.SortStableFunc(p.inner, func(i, j int) int { return cmp.Compare(abs(v.Strides[j]), abs(v.Strides[i])) })
}

// findRows sets rowDims, and reports whether the operands have the roles of a matrix product's.
func (p *dotPlan) findRows(s *compile.Step) bool {
	p.rowDims = slices.DeleteFunc(dimsExcept(ir.AllAxes(len(s.Loop.Dims))&^s.Loop.Reduced, p.vector), func(d int) bool {
		return s.In[p.b].Strides[d] != 0
	})
	return s.In[p.a].Strides[p.vector] == 0 && s.In[p.b].Strides[p.vector] != 0 && len(p.rowDims) > 0
}

// uses returns how many times each element of b is used.
func (p *dotPlan) uses(l *compile.Loop) int { return ir.Size(ir.Permute(l.Dims, p.rowDims)) }

// batchDims returns the dims along which each place is a product of its own.
func (p *dotPlan) batchDims(l *compile.Loop) []int {
	return dimsExcept(ir.AllAxes(len(l.Dims))&^l.Reduced, append(slices.Clone(p.rowDims), p.vector)...)
}

func (p *dotPlan) chooseTile(s *compile.Step, lanes, registers int) {
	dims, a, best := s.Loop.Dims, s.In[p.a], 0.0
	all := ceilDiv(dims[p.vector], lanes)
	// Each step of the contraction also needs the panel's vectors and one element of a. AVX2 needs a mask.
	mostRows := func(vectors int) int { return (registers - vectors - 2) / vectors }
	if p.flipped {
		p.row, p.rows, p.width = p.rowDims[0], min(lanes, mostRows(all)), dims[p.vector]
		return
	}
	for _, row := range slices.Backward(p.rowDims) {
		for vectors := 1; vectors <= min(6, all); vectors++ {
			if p.prepared > 0 && vectors*lanes != p.prepared {
				continue
			}
			rows := ceilDiv(dims[row], ceilDiv(dims[row], mostRows(vectors)))
			cost := tilingCost(dims[row], rows, all, vectors) / float64(dims[row])
			if abs(a.Strides[row]) > 1 && a.Strides[row]*a.DType.Size()%1024 == 0 && rows > 8 {
				cost *= 1.1 // so many rows fall on the same cache sets
			}
			if slices.ContainsFunc(p.rowDims, func(d int) bool { return dims[d] > 2*rows && abs(a.Strides[d]) < abs(a.Strides[row]) }) {
				cost *= 1.04 // near rows share cache lines, and a convolution's share elements
			}
			if best == 0 || cost < 0.995*best {
				best, p.row, p.rows, p.width = cost, row, rows, min(vectors*lanes, dims[p.vector])
			}
		}
	}
}

// worthPacking reports whether a copy of b's panels pays even though b is dense along the lanes.
// Steps that are far apart fall on few cache sets and many pages, and odd ones straddle cache lines.
func (p *dotPlan) worthPacking(s *compile.Step) bool {
	b := s.In[p.b]
	step, uses := abs(b.Strides[p.inner[len(p.inner)-1]])*b.DType.Size(), p.uses(s.Loop)
	if p.kept {
		return step != p.width*b.DType.Size() || step%cacheLine != 0
	}
	return rowSize(s.Loop) >= 32 && uses >= 64 && (step >= 1024 || step%cacheLine != 0 && p.width*b.DType.Size() > cacheLine)
}

// tilingCost returns the cycles that one step of the contraction takes, for m rows by n vectors in tiles of the given size.
func tilingCost(m, rows, n, vectors int) float64 {
	// A core does two multiply-adds and two loads a cycle, and a multiply-add takes four cycles.
	// Loads of b count extra, since they may come from the second-level cache.
	tile := func(rows, vectors int) float64 {
		if rows == 0 || vectors == 0 {
			return 0
		}
		return max(float64(rows*vectors)/2, float64(rows+vectors)/2, 4) + 0.08*float64(rows) + 0.12*float64(vectors)
	}
	strip := func(vectors int) float64 { return float64(m/rows)*tile(rows, vectors) + tile(m%rows, vectors) }
	return float64(n/vectors)*strip(vectors) + strip(n%vectors)
}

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
	rowBytes := min(depth*size, s.In[p.a].Touched()/uses+1)
	switch {
	case p.prepared > 0 && (s.In[p.b].Touched() > cacheBytes/4 || len(p.batchDims(l)) > 0):
		// The panels go by in the order of memory. If there are rows enough, each thread keeps to its own, and reads every panel.
		all := slices.Concat(p.batchDims(l), []int{p.vector}, p.inner)
		if order, panels = slices.Concat(all, p.rowDims), 1; uses >= minRowsPerPanel/3*Threads() {
			order, rows = slices.Concat(p.rowDims, all), min(max(minRowsPerPanel/4, cacheBytes/2/rowBytes), ceilDiv(uses, Threads()))
		}
	case p.prepared > 0, panels*panel <= cacheBytes/2 && (2*s.In[p.b].Touched() < s.Bytes() || p.kept):
	case 2*s.In[p.b].Touched() >= s.Bytes() || uses < 2*minRowsPerPanel:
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
		}
	}
	cut.block[p.row], cut.unit[p.row] = p.rows, p.rows
	cut.grow(append(slices.DeleteFunc(slices.Clone(p.rowDims), func(d int) bool { return d == p.row }), p.row), rows)
	if work := uses * depth * vectors; !p.pack && work < dotTaskWork/8 {
		cut.grow(p.batchDims(l), dotTaskWork/8/work)
	}
	return cut.block, order, panels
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
