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
	// fetchRows says that each tile asks for the next one's rows of a, which follow its own.
	fetchRows bool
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
	// A shallow product mostly writes, and a panel's rows would fall on a few cache sets. A plain Loop writes in order.
	if row := l.Dims[p.vector] * s.Out[0].DType.Size(); rowSize(l) <= 8 && row%2048 == 0 && p.uses(l)*row > cacheBytes && s.In[p.b].Strides[p.vector] == 1 {
		return nil
	}
	if s.In[p.b].Slot.Form > 0 {
		p.prepared = l.Dims[p.vector]
	} else if b.canPrepare(s, p) {
		p.prepared = b.panelWidth(l.Dims[p.vector], s.In[p.b].Touched(), lanes)
	}
	if p.prepared > 0 {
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
