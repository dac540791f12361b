package compile

import (
	"slices"

	"github.com/slope/slope/internal/ir"
)

// A simplifier builds a graph in which each node is rewritten, and then shared with any equal one, as it is added.
type simplifier struct {
	target *Target
	exact  bool
	graph  *ir.Graph
	known  map[uint64][]*ir.Node
	source *ir.Source
}

// simplify inlines the Calls of g and rewrites its nodes. In the result no node is dead, no
// node but an Input or a Broadcast of a Const is empty, and a Check has only its probe and no users.
func simplify(g *ir.Graph, target *Target, exact bool) *ir.Graph {
	s := &simplifier{target: target, exact: exact, graph: new(ir.Graph), known: map[uint64][]*ir.Node{}}
	for _, n := range g.Inputs {
		s.graph.Input(n.Type)
	}
	outputs := s.inline(g, s.graph.Inputs)
	s.graph.Outputs = slices.Concat(outputs, s.graph.Inputs)
	live := s.graph.Live()
	s.graph.Nodes = slices.DeleteFunc(s.graph.Nodes, func(n *ir.Node) bool { return !live[n.ID] })
	for id, n := range s.graph.Nodes {
		n.ID = id
	}
	s.graph.Outputs = outputs
	return s.graph
}

func (s *simplifier) inline(g *ir.Graph, args []*ir.Node) []*ir.Node {
	values, live := make([]*ir.Node, len(g.Nodes)), g.Live()
	inlined := map[*ir.Node][]*ir.Node{}
	mapped := func(nodes []*ir.Node) []*ir.Node {
		list := make([]*ir.Node, len(nodes))
		for i, n := range nodes {
			list[i] = values[n.ID]
		}
		return list
	}
	outer := s.source
	for _, n := range g.Nodes {
		if !live[n.ID] {
			continue
		}
		if s.source = outer; n.Source != nil {
			s.source = n.Source
		}
		var body *ir.Graph
		if n.Op == ir.Call {
			body = s.bodyOf(n.Func, mapped(n.In))
		}
		switch {
		case n.Op == ir.Input && n.Type.Size() > 0:
			values[n.ID] = args[n.Axis]
		case n.Op == ir.Check && len(n.In) == 1:
			s.share(&n.Prim, n.Type, mapped(n.In))
		case body != nil:
			inlined[n] = s.inline(body, mapped(n.In))
		case n.Op == ir.Result && inlined[n.In[0]] != nil:
			values[n.ID] = inlined[n.In[0]][n.Axis]
		default:
			values[n.ID] = s.typed(&n.Prim, n.Type, mapped(n.In))
		}
	}
	s.source = outer
	return mapped(g.Outputs)
}

// add adds p of in, or something simpler that is equal to it.
func (s *simplifier) add(p *ir.Prim, in ...*ir.Node) *ir.Node {
	t, err := ir.Infer(p, ir.Types(in)...)
	if err != nil {
		panic("compile: " + p.Op.String() + ": " + err.Error())
	}
	return s.typed(p, t, in)
}

func (s *simplifier) typed(p *ir.Prim, t ir.Type, in []*ir.Node) *ir.Node {
	if p.Func == nil && t.Size() == 0 {
		return s.uniform(ir.Scalar{DType: t.DType}, t.Shape)
	}
	if n := s.rewrite(p, t, in); n != nil {
		return n
	}
	if s.exact {
		if n := s.rewriteExact(p, t, in); n != nil {
			return n
		}
	}
	return s.share(p, t, in)
}

// share adds p of in as it is, unless the graph has that node already.
func (s *simplifier) share(p *ir.Prim, t ir.Type, in []*ir.Node) *ir.Node {
	hash := p.Hash()
	for _, x := range in {
		hash = ir.Mix(hash, uint64(x.ID))
	}
	if p.Op != ir.Custom {
		for _, n := range s.known[hash] {
			if n.Equal(p) && slices.Equal(n.In, in) {
				return n
			}
		}
	}
	n := s.graph.Append(p, t, in)
	n.Source = s.source
	if p.Op != ir.Custom {
		s.known[hash] = append(s.known[hash], n)
	}
	return n
}

// uniform returns a tensor in which each element is value.
func (s *simplifier) uniform(value ir.Scalar, shape []int) *ir.Node {
	n := s.share(&ir.Prim{Op: ir.Const, Scalar: value}, ir.Type{DType: value.DType}, nil)
	if len(shape) == 0 {
		return n
	}
	return s.share(&ir.Prim{Op: ir.Broadcast, Dims: shape}, ir.Type{DType: value.DType, Shape: shape}, []*ir.Node{n})
}

// uniformValue undoes uniform.
func uniformValue(n *ir.Node) (ir.Scalar, bool) {
	if n.Op == ir.Broadcast {
		n = n.In[0]
	}
	return n.Scalar, n.Op == ir.Const
}

func (s *simplifier) cast(n *ir.Node, d ir.DType) *ir.Node {
	return s.add(&ir.Prim{Op: ir.Cast, DType: d}, n)
}

func (s *simplifier) broadcast(n *ir.Node, shape []int) *ir.Node {
	return s.add(&ir.Prim{Op: ir.Broadcast, Dims: shape}, n)
}

func (s *simplifier) reshape(n *ir.Node, shape []int) *ir.Node {
	return s.add(&ir.Prim{Op: ir.Reshape, Dims: shape}, n)
}
