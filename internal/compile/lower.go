package compile

import (
	"slices"

	"github.com/slope/slope/internal/ir"
)

// lowering turns groups into steps, and gives each stored value its memory.
type lowering struct {
	*fusion
	spec    *ir.Spec
	steps   []*Step
	sinks   []sink
	homes   []View // by ID: where the node would best be
	views   []View // by ID: where it is
	copies  map[*ir.Node][]View
	outputs []View
	stored  []bool
	forms   []*ir.Node
	results map[*ir.Node][]*ir.Node
}

func lower(f *fusion, spec *ir.Spec) *Plan {
	n := len(f.Nodes)
	l := &lowering{
		fusion: f, spec: spec, sinks: findSinks(f.Graph), outputs: make([]View, len(f.Outputs)),
		homes: make([]View, n), views: make([]View, n), stored: make([]bool, n),
		copies: map[*ir.Node][]View{}, results: map[*ir.Node][]*ir.Node{},
	}
	for i, x := range f.Inputs {
		l.views[x.ID] = View{Layout: spec.Inputs[i], Slot: &Slot{Kind: Input, Index: i}}
	}
	for _, x := range f.Nodes {
		if x.Op == ir.Result {
			l.results[x.In[0]] = append(l.results[x.In[0]], x)
		}
	}
	for _, x := range f.Outputs {
		l.stored[base(x).ID] = true
	}
	groups := f.ordered()
	for _, g := range groups {
		for _, r := range g.reads {
			if f.groupOf(r.node) != g {
				l.stored[base(r.node).ID] = true
			}
		}
	}
	for _, g := range groups {
		if g.loop {
			l.lowerLoop(g)
		} else {
			l.lowerOp(g.roots[0])
		}
	}

	plan := &Plan{Graph: f.Graph, Forms: l.forms}
	for i, x := range f.Outputs {
		if in := base(x); spec.Views && in.Op == ir.Input && (spec.OnHost == nil || !spec.OnHost[in.Axis]) && l.view(x).Slot.Kind == Input {
			v := l.view(x)
			plan.Outputs = append(plan.Outputs, ir.Output{Layout: v.Layout, View: &ir.InputView{Input: in.Axis, Offset: v.Offset * v.DType.Size()}})
			continue
		}
		out := l.output(i, l.orderOf(x))
		l.copyTo(out, x)
		plan.Outputs = append(plan.Outputs, ir.Output{Layout: out.Layout})
	}
	plan.Steps = l.steps
	return plan
}

func (l *lowering) emit(s *Step, n *ir.Node) {
	if s.Node = n; s.Fused == nil {
		s.Fused = []*ir.Node{n}
	}
	l.steps = append(l.steps, s)
}

// view returns n in memory.
func (l *lowering) view(n *ir.Node) View {
	if l.views[n.ID].Slot == nil {
		x := l.view(n.In[0])
		v := x.apply(&n.Prim, n.Type)
		if v.Layout == nil {
			dst := l.place(n, Demand{Dense: true})
			v, dst.Layout = dst, dst.Reshaped(x.Shape)
			l.emit(Copy(dst, x), n)
		}
		l.views[n.ID] = v
	}
	return l.views[n.ID]
}

// viewAs returns n in a layout that meets d. All who demand that layout share one copy.
func (l *lowering) viewAs(n *ir.Node, d Demand) View {
	for _, v := range append([]View{l.view(n)}, l.copies[n]...) {
		if d.Accepts(v.Layout) {
			return v
		}
	}
	v := temp(n.Type, d.Order)
	l.copyTo(v, n)
	l.copies[n] = append(l.copies[n], v)
	return v
}

// copyTo puts the value of n in dst, unless it is there already.
func (l *lowering) copyTo(dst View, n *ir.Node) {
	switch value, uniform := uniformValue(n); {
	case dst.Size() == 0:
	case uniform:
		l.emit(fill(dst, value), n)
	case !l.view(n).Same(dst):
		l.emit(Copy(dst, l.view(n)), n)
	}
}

// orderOf returns the order of n's axes in memory, or nil if it takes none.
func (l *lowering) orderOf(n *ir.Node) []int {
	if _, uniform := uniformValue(n); uniform {
		return nil
	}
	return l.view(n).Order()
}

// operands returns the operands of a Dot or a Call as the target demands them, and its demands on the results.
func (l *lowering) operands(n *ir.Node) (in []View, results []Demand) {
	var layouts []*ir.Layout
	for _, x := range n.In {
		in, layouts = append(in, l.view(x)), append(layouts, l.view(x).Layout)
	}
	var demands []Demand
	if l.target.Demands != nil {
		demands, results = l.target.Demands(n, layouts)
	}
	for i, d := range demands {
		in[i] = l.viewAs(n.In[i], d)
	}
	return in, results
}

// lowerOp lowers a node that is not part of a loop.
func (l *lowering) lowerOp(n *ir.Node) {
	rowMajor := Demand{Dense: true}
	s := new(Step)
	switch n.Op {
	case ir.Concat, ir.SetSlice, ir.Fold:
		l.lowerCopies(n)
		return
	case ir.Check:
		s.In = []View{l.view(n.In[0])}
	case ir.Scatter, ir.ScatterAdd:
		s.In, s.Out = []View{l.view(n.In[1]), l.view(n.In[2])}, []View{l.place(n, rowMajor)}
		l.copyTo(s.Out[0], n.In[0])
	case ir.Custom:
		for _, x := range n.In {
			s.In = append(s.In, l.viewAs(x, rowMajor))
		}
		s.Out = l.placeResults(n, slices.Repeat([]Demand{rowMajor}, len(n.Func.Results)))
	case ir.Call:
		if isPrepared(n.Func) {
			l.lowerPrepared(n)
			return
		}
		var demands []Demand
		s.In, demands = l.operands(n)
		s.Out = l.placeResults(n, append(demands, make([]Demand, len(n.Func.Results)-len(demands))...))
	default:
		for _, x := range n.In {
			s.In = append(s.In, l.view(x))
		}
		s.Out = []View{l.place(n, rowMajor)}
	}
	l.emit(s, n)
}

func (l *lowering) placeResults(n *ir.Node, demands []Demand) []View {
	out := make([]View, len(demands))
	for i, t := range n.Func.Results {
		out[i] = temp(t, demands[i].Order)
	}
	for _, result := range l.results[n] {
		out[result.Axis] = l.place(result, demands[result.Axis])
	}
	return out
}

// lowerCopies lowers the ops that only move elements.
func (l *lowering) lowerCopies(n *ir.Node) {
	if n.Op == ir.Concat && l.homes[n.ID].Slot == nil && l.joinInPlace(n) {
		return
	}
	largest := slices.MaxFunc(n.In, func(a, b *ir.Node) int {
		return len(l.orderOf(a))*a.Type.Size() - len(l.orderOf(b))*b.Type.Size()
	})
	order := slices.DeleteFunc(l.orderOf(largest), func(axis int) bool { return axis >= len(n.Type.Shape) })
	dst := l.home(n, order)
	l.views[n.ID] = dst
	switch n.Op {
	case ir.Concat:
		start := 0
		for _, x := range n.In {
			l.copyTo(dst.slice(n.Axis, start, x.Type.Shape[n.Axis], 1), x)
			start += x.Type.Shape[n.Axis]
		}
	case ir.SetSlice:
		l.copyTo(dst, n.In[0])
		l.copyTo(dst.slice(n.Axis, n.Start, n.Len, n.Step), n.In[1])
	case ir.Fold:
		l.emit(fill(dst, ir.Scalar{}), n)
		// The places in a window, or else the windows, are added in runs that cannot overlap.
		src := l.view(n.In[0])
		windows := dst.apply(&ir.Prim{Op: ir.Window, Axis: n.Axis, Step: n.Step}, src.Type)
		axis, run := len(src.Shape)-1, n.Step
		if src.Shape[n.Axis]*run < src.Shape[axis] && !l.exact {
			axis, run = n.Axis, 1
		}
		for start := 0; start < src.Shape[axis]; start += run {
			length := min(run, src.Shape[axis]-start)
			l.emit(accumulation(windows.slice(axis, start, length, 1), src.slice(axis, start, length, 1)), n)
		}
	}
}

// joinInPlace makes a Concat of parts of length 1 a view, if they lie evenly spaced in one slot.
func (l *lowering) joinInPlace(n *ir.Node) bool {
	if slices.ContainsFunc(n.In, func(x *ir.Node) bool { return x.Type.Shape[n.Axis] != 1 || l.orderOf(x) == nil }) {
		return false
	}
	v := l.view(n.In[0])
	stride := l.view(n.In[1]).Offset - v.Offset
	for i, x := range n.In {
		if !l.view(x).Same(View{v.Layout, v.Slot, v.Offset + i*stride}) {
			return false
		}
	}
	v.Layout = ir.NewLayout(n.Type, ir.WithLen(v.Strides, n.Axis, stride))
	l.views[n.ID] = v
	return true
}
