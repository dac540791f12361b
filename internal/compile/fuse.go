package compile

import (
	"cmp"
	"slices"

	"github.com/slope/slope/internal/ir"
)

// A group is the roots that one step computes.
type group struct {
	roots []*ir.Node
	loop  bool     // otherwise it has one root, with a kernel of its own
	dot   *ir.Node // dims are then those of its result

	dims    []int
	reduced ir.Axes
	reads   []read
	ops     int
	wide    bool // it works on 8-byte values
	fixed   bool // a root's layout is not the compiler's to choose

	deps, users []*group // may be stale: see find
	merged      *group
	depth       int // greater than that of each of deps
	visit       int
}

// A read is a use of a value that is not part of the reader's expression.
type read struct {
	node *ir.Node // as the reader sees it: a root, an input, or a view of one
	mask ir.Axes
	// opaque is set if the reader needs the value in memory, and not only at the point where it is.
	opaque bool
	row    bool // the reader works once for each row
}

// find returns the group that g is now part of.
func (g *group) find() *group {
	for g.merged != nil {
		if g.merged.merged != nil {
			g.merged = g.merged.merged
		}
		g = g.merged
	}
	return g
}

func (g *group) full() ir.Axes { return ir.AllAxes(len(g.dims)) }

// fusion is a graph cut into groups.
type fusion struct {
	*ir.Graph
	target *Target
	exact  bool
	root   []bool
	groups []*group  // by the ID of a root
	masks  []ir.Axes // by the ID of a root, in its group's dims
	visits int
}

func (f *fusion) groupOf(n *ir.Node) *group {
	if g := f.groups[base(n).ID]; g != nil {
		return g.find()
	}
	return nil
}

// fuse gives each root a group, and merges it with those that make or share its operands.
func fuse(g *ir.Graph, spec *ir.Spec, target *Target) *fusion {
	f := &fusion{Graph: g, target: target, exact: spec.Exact, root: findRoots(g, target, spec.Exact)}
	f.groups, f.masks = make([]*group, len(g.Nodes)), make([]ir.Axes, len(g.Nodes))
	fixed := make([]bool, len(g.Nodes))
	for i, n := range g.Outputs {
		fixed[base(n).ID] = fixed[base(n).ID] || spec.Outputs[i].RowMajor
	}
	lastReader := map[*ir.Node]*group{}
	var lastEffect *group
	for _, n := range g.Nodes {
		if n.Op == ir.Result {
			f.groups[n.ID] = f.groups[n.In[0].ID]
		}
		if !f.root[n.ID] || n.Op == ir.Result {
			continue
		}
		own := f.newGroup(n)
		own.fixed = fixed[n.ID]
		if n.Op == ir.Check || n.Func != nil && n.Func.Ordered {
			link(lastEffect, own)
			lastEffect = own
		}
		reads := slices.Clone(own.reads)
		// The newest producer first: merging with an older one could wrap around it.
		slices.SortStableFunc(reads, func(a, b read) int { return cmp.Compare(b.node.ID, a.node.ID) })
		for _, r := range reads {
			if !r.opaque && !r.node.Op.IsView() {
				f.tryMerge(own.find(), f.groupOf(r.node))
			}
		}
		for _, r := range reads {
			if !r.opaque && r.node.Type.Size() == spaceOf(n).Size() {
				if sibling := lastReader[r.node]; sibling != nil {
					f.tryMerge(own.find(), sibling.find())
				}
				lastReader[r.node] = own
			}
		}
	}
	return f
}

func (f *fusion) newGroup(n *ir.Node) *group {
	g := &group{roots: []*ir.Node{n}, dims: squeeze(spaceOf(n).Shape), wide: n.Type.DType.Size() == 8}
	g.loop = n.Op.IsElementwise() || n.Op.IsReduction() || isGenerated(n) || n.Op == ir.Dot
	f.groups[n.ID], f.masks[n.ID] = g, g.full()
	switch {
	case n.Op.IsReduction():
		g.reduced = maskOf(n.Axes, n.In[0].Type.Shape)
		f.masks[n.ID] &^= g.reduced
		fallthrough
	case g.loop && n.Op != ir.Dot:
		f.collect(g, n, g.full(), map[use]bool{})
	default:
		if n.Op == ir.Dot {
			g.dot = n
		}
		for _, x := range n.In {
			g.reads = append(g.reads, read{node: x, opaque: true})
		}
	}
	for _, r := range g.reads {
		link(f.groupOf(r.node), g)
	}
	return g
}

// A use is a node in a loop.
type use struct {
	node *ir.Node
	mask ir.Axes
}

// operandUse returns operand x of n in a loop, past any transparent views.
func operandUse(n, x *ir.Node, mask ir.Axes) use {
	mask = operandMask(x.Type.Shape, spaceOf(n).Shape, mask)
	for isTransparent(x) {
		x, mask = through(x, mask)
	}
	return use{x, mask}
}

// isComputed reports whether a loop that uses n computes it on the spot.
func (f *fusion) isComputed(n *ir.Node) bool {
	return isGenerated(n) || n.Op.IsElementwise() && !f.root[n.ID]
}

// collect adds what n's expression reads to g.
func (f *fusion) collect(g *group, n *ir.Node, mask ir.Axes, seen map[use]bool) {
	g.ops++
	for _, x := range n.In {
		u := operandUse(n, x, mask)
		if seen[u] {
			continue
		}
		seen[u], g.wide = true, g.wide || x.Type.DType.Size() == 8
		if !f.isComputed(u.node) || u.node.Op == ir.Iota {
			g.reads = append(g.reads, read{node: u.node, mask: u.mask})
		} else if u.node.Op != ir.Const {
			f.collect(g, u.node, u.mask, seen)
		}
	}
}

func link(from, to *group) {
	if from != nil {
		from.users, to.deps = append(from.users, to), append(to.deps, from)
		to.depth = max(to.depth, from.depth+1)
	}
}

// tryMerge makes a and b one group, if one loop can do the work of both.
func (f *fusion) tryMerge(a, b *group) {
	if b == nil || a == b || !a.loop || !b.loop {
		return
	}
	// The space of the result is a's.
	if b.dot != nil || b.reduced != 0 {
		a, b = b, a
	}
	row := a.full() &^ a.reduced
	mask := a.full()
	switch {
	case b.dot != nil, a.dot != nil && b.reduced != 0:
		return
	case slices.Equal(a.dims, b.dims) && (b.reduced == 0 || b.reduced == a.reduced):
	case b.reduced == 0 && slices.Equal(ir.Permute(a.dims, row.List()), b.dims):
		mask = row
	default:
		return
	}
	if !f.affordable(a, b) {
		return
	}
	reads := slices.Clone(a.reads)
	for _, r := range b.reads {
		r.mask, r.row = deposit(r.mask, mask), r.row || mask != a.full()
		if !slices.Contains(reads, r) {
			reads = append(reads, r)
		}
	}
	if !f.fits(a, b, reads, mask) || f.hasDetour(a, b) {
		return
	}

	for _, n := range b.roots {
		f.masks[n.ID] = deposit(f.masks[n.ID], mask)
	}
	b.merged = a
	a.roots, a.reads, a.ops = append(a.roots, b.roots...), reads, a.ops+b.ops
	a.wide, a.fixed = a.wide || b.wide, a.fixed || b.fixed
	a.deps, a.users = append(a.deps, b.deps...), append(a.users, b.users...)
	a.depth = 0
	for _, dep := range a.deps {
		if dep = dep.find(); dep != a {
			a.depth = max(a.depth, dep.depth+1)
		}
	}
	a.deepenUsers()
}

func (f *fusion) affordable(a, b *group) bool {
	if a.ops+b.ops > maxOps {
		return false
	}
	if f.target.SplitWidths && a.wide != b.wide && (a.dot != nil || f.exact || ir.Size(a.dims) > 256) {
		return false
	}
	if a.dot == nil {
		return true
	}
	// An epilogue is written in the Dot's own order, which for a fixed layout must be row-major.
	order := dotOrder(a.dot)
	return f.target.Epilogue != nil && f.target.Epilogue(a.dot, a.ops+b.ops) && (!b.fixed || slices.IsSorted(order))
}

// fits reports whether a loop with these reads, in which b's dims are the given mask of a's,
// needs each of its own values only where and when it computes it.
func (f *fusion) fits(a, b *group, reads []read, mask ir.Axes) bool {
	operands := len(a.roots) + len(b.roots)
	for _, r := range reads {
		from := f.groupOf(r.node)
		if from != a && from != b || r.node.Op == ir.Iota && !r.opaque {
			operands++
			continue
		}
		made := f.masks[r.node.ID]
		if from == b {
			made = deposit(made, mask)
		}
		if r.opaque || r.node.Op.IsView() || r.mask != made {
			return false
		}
		if made != a.full() && !r.row && (f.target.Rows == nil || !f.target.Rows(a.dims, a.reduced)) {
			return false
		}
	}
	return operands <= maxOperands
}

// deposit spreads the low bits of bits over the set bits of mask.
func deposit(bits, mask ir.Axes) (spread ir.Axes) {
	for ; bits != 0; bits, mask = bits>>1, mask&(mask-1) {
		if bits&1 != 0 {
			spread |= mask & -mask
		}
	}
	return spread
}

// hasDetour reports whether one group may lead to the other by way of a third, which merging would
// make a cycle. It gives up, and says yes, on a long search: such groups are far apart anyway.
func (f *fusion) hasDetour(a, b *group) bool {
	if a.depth > b.depth {
		a, b = b, a
	}
	if len(a.users) <= maxOperands && !slices.ContainsFunc(a.users, func(g *group) bool { return g.find() != a && g.find() != b }) {
		return false
	}
	f.visits++
	stack := []*group{b}
	for budget := 64; len(stack) > 0; budget-- {
		g := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		for _, dep := range g.deps {
			switch dep = dep.find(); {
			case dep == a && g != b, budget == 0:
				return true
			case dep != b && dep.depth > a.depth && dep.visit != f.visits:
				dep.visit, stack = f.visits, append(stack, dep)
			}
		}
	}
	return false
}

func (g *group) deepenUsers() {
	for stack := []*group{g}; len(stack) > 0; {
		g, stack = stack[len(stack)-1], stack[:len(stack)-1]
		for _, user := range g.users {
			if user = user.find(); user != g && user.depth <= g.depth {
				user.depth, stack = g.depth+1, append(stack, user)
			}
		}
	}
}

func (g *group) start() int {
	if g.dot != nil {
		return g.dot.ID
	}
	return g.roots[0].ID
}

func (g *group) hasEffect() bool { return g.roots[0].Func != nil && g.roots[0].Func.Ordered }

// readyAt returns the start of the last group that g needs, other than
// effects, element-wise loops and Concats, which move with it.
func (g *group) readyAt(known map[*group]int) int {
	if light := g.loop && g.dot == nil && g.reduced == 0 || g.roots[0].Op == ir.Concat; !light && !g.hasEffect() {
		return g.start()
	}
	at, ok := known[g]
	if !ok {
		for _, dep := range g.deps {
			if dep = dep.find(); dep != g {
				at = max(at, dep.readyAt(known))
			}
		}
		known[g] = at
	}
	return at
}

// ordered returns the groups, each after those that it needs. They keep the order in which the
// program began them, so that a gradient's update runs while the gradient's operands are in cache.
func (f *fusion) ordered() []*group {
	var groups []*group
	for _, n := range f.Nodes {
		if g := f.groups[n.ID]; g != nil && g.merged == nil && n.Op != ir.Result && g.visit >= 0 {
			g.visit = -1
			slices.SortFunc(g.roots, func(a, b *ir.Node) int { return a.ID - b.ID })
			groups = append(groups, g)
		}
	}
	// An effect goes as early as it can, since it may begin a transfer that later work then hides.
	ready := map[*group]int{}
	place := func(g *group) int {
		if g.hasEffect() {
			return 2*g.readyAt(ready) + 1
		}
		return 2 * g.start()
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return place(a) - place(b) })

	const opened, done = -2, -3
	var order, stack []*group
	for _, g := range groups {
		for stack = append(stack, g); len(stack) > 0; {
			switch top := stack[len(stack)-1]; top.visit {
			case opened:
				top.visit, order = done, append(order, top)
				fallthrough
			case done:
				stack = stack[:len(stack)-1]
			default:
				top.visit = opened
				for _, dep := range slices.Backward(top.deps) {
					if dep = dep.find(); dep.visit > opened {
						stack = append(stack, dep)
					}
				}
			}
		}
	}
	return order
}
