package tensor

import (
	"slices"

	"github.com/slope/slope/internal/ir"
)

// A trace turns a Go function into a graph, by calling it on tensors that have no values.
// Traces nest. An op goes to the youngest trace among its operands', which captures the others.
type trace struct {
	serial  uint64
	sources bool // record the user's line for each op
	// sub marks the trace of a subgraph. It captures even numbers, so that
	// the graph is the same from call to call when they are not.
	sub bool
	// cached says that the graph is used again without calling the function.
	cached  bool
	closed  bool
	stamp   uint64 // the latest of what it captures
	inputs  []*Tensor
	outside map[*Tensor]*Tensor // what each input of a transform stands for
	effects []*origin
	writes  []pendingWrite
	buffers map[Device]*ir.Buffer
}

func newTrace() *trace { return &trace{serial: serials.Add(1), buffers: map[Device]*ir.Buffer{}} }

func (tr *trace) close() { tr.closed, tr.outside = true, nil }

func (tr *trace) check() {
	if tr.closed {
		fail("a traced tensor was kept after its function returned: return it as a result instead")
	}
}

func (tr *trace) value(l *ir.Layout, d Device) *Tensor {
	if tr.buffers[d] == nil {
		tr.buffers[d] = &ir.Buffer{Device: d}
	}
	return &Tensor{layout: l, ref: ir.Ref{Buffer: tr.buffers[d]}, trace: tr}
}

// input adds an argument.
func (tr *trace) input(l *ir.Layout, d Device) *Tensor {
	t := tr.value(l, d)
	tr.inputs = append(tr.inputs, t)
	return t
}

// inputsLike adds an argument like each of tensors.
func (tr *trace) inputsLike(tensors []*Tensor) []*Tensor {
	inputs := make([]*Tensor, len(tensors))
	for i, t := range tensors {
		if inputs[i] = tr.input(t.layout, t.Device()); tr.sub {
			tr.standFor(inputs[i], t)
		}
	}
	return inputs
}

// sample adds an argument like one place of t's first axis.
func (tr *trace) sample(t *Tensor) *Tensor {
	return tr.standFor(tr.input(dense(t.DType(), t.shape()[1:]), t.Device()), t)
}

func (tr *trace) standFor(input, t *Tensor) *Tensor {
	if tr.outside == nil {
		tr.outside = map[*Tensor]*Tensor{}
	}
	tr.outside[input] = t
	return input
}

// stage makes the traced results of p.
func (tr *trace) stage(p *ir.Prim, in, out []*Tensor) {
	uniform := p.Op.IsElementwise() || p.Op.IsView()
	for _, t := range in {
		if t.trace != nil {
			t.trace.check()
		}
		uniform = uniform && t.layout.IsUniform()
	}
	d := deviceOf(in)
	if p.Func != nil {
		for i, t := range p.Func.Results {
			out[i] = tr.value(ir.Dense(t, nil), d)
		}
		return
	}
	// Layouts are the compiler's to choose, but a single value stays one, to go with any device.
	if t := resultType(p, in); uniform {
		out[0] = tr.value(scalarLayouts[t.DType].Stretched(t.Shape), d)
	} else {
		out[0] = tr.value(ir.Dense(t, nil), d)
	}
}

// graph returns the graph from tr's inputs to outputs. Tensors from outside
// the trace become further inputs, and are returned in that order.
func (tr *trace) graph(outputs []*Tensor) (g *ir.Graph, captured []*Tensor) {
	g = new(ir.Graph)
	nodes := map[*Tensor]*ir.Node{}
	for _, t := range tr.inputs {
		nodes[t] = g.Input(t.layout.Type)
	}
	nodesOf := func(tensors []*Tensor) []*ir.Node {
		list := make([]*ir.Node, len(tensors))
		for i, t := range tensors {
			tr.refuseStale(t)
			switch {
			case nodes[t] != nil:
			case t.trace == nil && !t.Tracked() && t.isHostValue() && !tr.sub && (tr.cached || t.stamp() == 0):
				nodes[t] = appendConstant(g, t)
			default:
				if t.trace != nil {
					t.trace.check()
				}
				nodes[t], captured = g.Input(t.layout.Type), append(captured, t)
			}
			list[i] = nodes[t]
		}
		return list
	}
	roots := slices.Clone(outputs)
	for _, o := range tr.effects {
		roots = append(roots, &Tensor{trace: tr, origin: o})
	}
	for _, o := range history(roots, func(t *Tensor) bool { return t.trace == tr }) {
		in := nodesOf(o.in)
		first := len(g.Nodes)
		if o.prim.Func == nil {
			nodes[o.out[0]] = g.Append(&o.prim, o.out[0].layout.Type, in)
		} else {
			for i, n := range appendFunc(g, &o.prim, in) {
				nodes[o.out[i]] = n
			}
		}
		g.Nodes[first].Source = o.source
	}
	g.Outputs = nodesOf(outputs)
	return g, captured
}

func appendConstant(g *ir.Graph, t *Tensor) *ir.Node {
	value := ir.Scalar{DType: t.DType()}
	if t.Size() > 0 {
		value = t.scalar()
	}
	n := g.Add(&ir.Prim{Op: ir.Const, Scalar: value})
	if t.Rank() > 0 {
		n = g.Add(&ir.Prim{Op: ir.Broadcast, Dims: t.shape()}, n)
	}
	return n
}

// replay evaluates g on args with tensor ops, and returns each node's results by ID.
// visit stands in for evaluate on the nodes that compute something.
func replay(g *ir.Graph, args []*Tensor, visit func(n *ir.Node, in []*Tensor) []*Tensor) [][]*Tensor {
	values, lead := make([][]*Tensor, len(g.Nodes)), leader(args)
	for _, n := range g.Nodes {
		switch n.Op {
		case ir.Input:
			values[n.ID] = args[n.Axis:][:1]
		case ir.Const:
			values[n.ID] = []*Tensor{constant(n.Scalar)}
		case ir.Iota:
			values[n.ID] = []*Tensor{apply(&n.Prim, lead)}
		case ir.Result:
			values[n.ID] = values[n.In[0].ID][n.Axis:][:1]
		default:
			in := following(lead, n, valuesOf(values, n.In))
			values[n.ID] = onBehalfOf(n.Source, false, func() []*Tensor { return visit(n, in) })
		}
	}
	return values
}

// following moves the operands of n so that its results can meet lead. A graph has no
// devices, and a node of single values alone would leave a whole tensor on the CPU.
func following(lead *Tensor, n *ir.Node, in []*Tensor) []*Tensor {
	if lead.Device() == CPU {
		return in
	}
	for i, t := range in {
		if !t.isHostValue() {
			in[i] = t.beside(lead)
		}
	}
	if len(in) > 0 && deviceOf(in) == CPU && !n.Op.IsView() && (n.Func != nil || n.Type.Size() > 1) {
		in[0] = in[0].beside(lead)
	}
	return in
}

// beside returns t on the device of other. In a trace, a single value stays a constant of the graph.
func (t *Tensor) beside(other *Tensor) *Tensor {
	if t.trace == nil && other.trace != nil && other.Device() != CPU && t.isHostValue() {
		return other.trace.value(t.layout, other.Device()).sameAs(t, t.since)
	}
	return t.To(other.Device())
}

func valuesOf(values [][]*Tensor, nodes []*ir.Node) []*Tensor {
	list := make([]*Tensor, len(nodes))
	for i, n := range nodes {
		list[i] = values[n.ID][0]
	}
	return list
}

// evaluate applies n's primitive to in.
func evaluate(n *ir.Node, in []*Tensor) []*Tensor {
	if n.Func != nil {
		return applyFunc(n.Func, nil, in)
	}
	return []*Tensor{apply(&n.Prim, in...)}
}

// leader returns the one of args that best tells where their results belong.
func leader(args []*Tensor) *Tensor {
	best := Zeros(Bool)
	for _, t := range args {
		if t.Device() != CPU || best.Device() == CPU && best.trace == nil {
			best = t
		}
	}
	return best
}
