package compile

import (
	"slices"

	"github.com/slope/slope/internal/ir"
)

// Fusion ignores axes of length 1. A loop runs over the other axes of some shape, its dims,
// and each node in it has a mask: the dims that its own long axes stand for, in order.

// squeeze returns shape without its axes of length 1.
func squeeze(shape []int) []int { return ir.Permute(shape, longAxes(shape).List()) }

// operandMask returns the mask of an operand that broadcasts to a node of the given shape and mask.
func operandMask(operand, shape []int, mask ir.Axes) (sub ir.Axes) {
	for i, n := range shape {
		if n == 1 {
			continue
		}
		if j := i - len(shape) + len(operand); j >= 0 && operand[j] != 1 {
			sub |= mask & -mask
		}
		mask &= mask - 1
	}
	return sub
}

// maskOf returns the dims, in a loop over all of shape, that axes stand for.
func maskOf(axes ir.Axes, shape []int) ir.Axes {
	return operandMask(ir.Reduced(shape, ^axes), shape, ir.AllAxes(len(shape)))
}

// isTransparent reports whether n is a view that a loop sees through.
func isTransparent(n *ir.Node) bool {
	return n.Op == ir.Broadcast || n.Op == ir.Reshape && slices.Equal(squeeze(n.Type.Shape), squeeze(n.In[0].Type.Shape))
}

// through returns the operand of a transparent view, and its mask.
func through(n *ir.Node, mask ir.Axes) (*ir.Node, ir.Axes) {
	if n.Op == ir.Broadcast {
		mask = operandMask(n.In[0].Type.Shape, n.Type.Shape, mask)
	}
	return n.In[0], mask
}

func isGenerated(n *ir.Node) bool { return n.Op == ir.Const || n.Op == ir.Iota }

// base returns the node whose memory n is a view of.
func base(n *ir.Node) *ir.Node {
	for n.Op.IsView() {
		n = n.In[0]
	}
	return n
}

// Limits on what is fused, which keep kernels small and their operands few.
const (
	maxOps        = 400
	maxOperands   = 28
	maxRecomputed = 8 // ops that are repeated for each user rather than stored
)

// findRoots marks the nodes that are computed once. Each other element-wise
// node is computed again inside the expression of each root that uses it.
func findRoots(g *ir.Graph, target *Target, exact bool) []bool {
	root := make([]bool, len(g.Nodes))
	for _, n := range g.Outputs {
		if _, ok := uniformValue(n); !ok {
			root[base(n).ID] = true
		}
	}
	for _, n := range g.Nodes {
		fusible := n.Op.IsElementwise() || n.Op.IsReduction()
		if !n.Op.IsView() && !isGenerated(n) && !n.Op.IsElementwise() && n.Op != ir.Input {
			root[n.ID] = true
		}
		if n.Op.IsView() {
			continue
		}
		for i, x := range n.In {
			for fusible && isTransparent(x) {
				x = x.In[0]
			}
			switch _, uniform := uniformValue(x); {
			case fusible && isGenerated(x), uniform && copies(n, i):
			case fusible && target.InlineScalars && x.Op.IsElementwise() && x.Type.Size() == 1:
			case exact && isWide(x) != isWide(n): // a wide loop would compute x more precisely
				fallthrough
			case !fusible || x.Op.IsView() || x.Type.Size() < spaceOf(n).Size():
				root[base(x).ID] = true
			}
		}
	}
	markShared(g, root, target)
	limitExpressions(g, root)
	for _, n := range g.Inputs {
		root[n.ID] = false
	}
	return root
}

// copies reports whether n only copies its operand i into its result.
func copies(n *ir.Node, i int) bool {
	return n.Op == ir.Concat || n.Op == ir.SetSlice || i == 0 && (n.Op == ir.Scatter || n.Op == ir.ScatterAdd)
}

// spaceOf returns the type over whose elements n does its work.
func spaceOf(n *ir.Node) ir.Type {
	if n.Op.IsReduction() {
		return n.In[0].Type
	}
	return n.Type
}

// inlined returns the element-wise node that x stands for in its user's expression, or nil if x is read from memory.
func inlined(x *ir.Node, root []bool) *ir.Node {
	for isTransparent(x) {
		x = x.In[0]
	}
	if !x.Op.IsElementwise() || root[x.ID] {
		return nil
	}
	return x
}

// markShared makes roots of the nodes that several roots use, unless they are cheaper to compute again than to store.
func markShared(g *ir.Graph, root []bool, target *Target) {
	// A node is cheap if a few simple ops make it from at most one full-size array, or
	// two if it would not stay in cache, since main memory is slower to write than to read.
	type recipe struct {
		ops     int
		sources []*ir.Node
	}
	recipes := make([]recipe, len(g.Nodes))
	cheap := func(n *ir.Node) bool { return recipes[n.ID].ops <= maxRecomputed }
	for _, n := range g.Nodes {
		if !n.Op.IsElementwise() {
			continue
		}
		r := recipe{ops: cost(n.Op)}
		for _, x := range n.In {
			for isTransparent(x) {
				x = x.In[0]
			}
			if x.Type.Size() < n.Type.Size() || isGenerated(x) {
				continue
			}
			sources := []*ir.Node{x}
			if x.Op.IsElementwise() && !root[x.ID] && cheap(x) {
				r.ops, sources = r.ops+recipes[x.ID].ops, recipes[x.ID].sources
			}
			for _, source := range sources {
				if !slices.Contains(r.sources, source) {
					r.sources = append(r.sources, source)
				}
			}
		}
		if cold := target.Cache > 0 && n.Type.Bytes() > 8*target.Cache; len(r.sources) > 2 || len(r.sources) == 2 && !cold {
			r.ops = maxOps
		}
		recipes[n.ID] = r
	}

	several := new(ir.Node)
	owner := make([]*ir.Node, len(g.Nodes))
	for _, n := range slices.Backward(g.Nodes) {
		if repeated := cheap(n) || target.InlineScalars && n.Type.Size() == 1; owner[n.ID] == several && !repeated {
			root[n.ID] = true
		}
		if root[n.ID] {
			owner[n.ID] = n
		}
		if n.Op.IsView() {
			continue
		}
		for _, x := range n.In {
			if x = inlined(x, root); x == nil {
				continue
			} else if owner[x.ID] == nil {
				owner[x.ID] = owner[n.ID]
			} else if owner[x.ID] != owner[n.ID] {
				owner[x.ID] = several
			}
		}
	}
}

// cost estimates an element-wise op's work, in additions.
func cost(op ir.Op) int {
	switch op {
	case ir.Div, ir.Sqrt:
		return 6
	case ir.Exp, ir.Expm1, ir.Log, ir.Log1p, ir.Tanh, ir.Erf, ir.Sin, ir.Cos:
		return 16
	case ir.Pow, ir.Atan2, ir.Rem:
		return 40
	}
	return 1
}

// Cost estimates the work of in at one point, in additions.
func (in *Instr) Cost() int { return cost(in.Op) }

// limitExpressions cuts expressions that have too many ops or operands.
func limitExpressions(g *ir.Graph, root []bool) {
	seen := make([]int, len(g.Nodes)) // the last root, plus one, whose expression met the node
	var queue []*ir.Node
	for _, n := range slices.Backward(g.Nodes) {
		if !root[n.ID] || !n.Op.IsElementwise() && !n.Op.IsReduction() {
			continue
		}
		// Going breadth first, all that is still queued can become an operand.
		operands := 0
		queue = append(queue[:0], n)
		for i := 0; i < len(queue); i++ {
			if i >= maxOps/2 || operands+len(queue)-i > maxOperands/2 {
				for _, x := range queue[i:] {
					root[x.ID] = true
				}
				break
			}
			for _, x := range queue[i].In {
				inner := inlined(x, root)
				if inner != nil {
					x = inner
				}
				if seen[x.ID] == n.ID+1 || x.Op == ir.Const {
					continue
				}
				if seen[x.ID] = n.ID + 1; inner != nil {
					queue = append(queue, x)
				} else {
					operands++
				}
			}
		}
	}
}
