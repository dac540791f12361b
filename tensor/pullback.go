package tensor

import (
	"cmp"
	"slices"

	"github.com/slope/slope/internal/ir"
)

// pullBack returns the gradients of the operands of one step, from those of its results.
func pullBack(p *ir.Prim, in, out, g []*Tensor, need []bool) []*Tensor {
	if p.Func != nil {
		return pullBackFunc(p.Func, in, out, g, need)
	}
	if p.Op == ir.Concat {
		return splitLike(g[0], p.Axis, in)
	}
	grads := make([]*Tensor, len(in))
	for i, x := range in {
		if need[i] {
			if grad := derivative(p, i, in, out[0], g[0]); grad != nil {
				grads[i] = grad.sumTo(x.shape())
			}
		}
	}
	return grads
}

func pullBackFunc(f *ir.Func, in, out, g []*Tensor, need []bool) []*Tensor {
	g = slices.Clone(g)
	present := make([]bool, len(g))
	for i := range g {
		if present[i] = g[i] != nil; !present[i] {
			g[i] = zeros(out[i])
		}
	}
	c := pullback{f, flagsOf(need), flagsOf(present)}
	all := slices.Concat(in, out, g)
	if rulesOf(f).opaque {
		return spread(c.define(all), need)
	}
	return spread(callAll(c, all...), need)
}

// spread puts the needed gradients in their operands' places.
func spread(needed []*Tensor, need []bool) []*Tensor {
	grads := make([]*Tensor, len(need))
	for i := range grads {
		if need[i] {
			grads[i], needed = needed[0], needed[1:]
		}
	}
	return grads
}

// flags is a list of bools that can be part of a composite.
type flags string

func flagsOf(list []bool) flags {
	bytes := make([]byte, len(list))
	for i, set := range list {
		if set {
			bytes[i] = 1
		}
	}
	return flags(bytes)
}

func (f flags) list() []bool {
	list := make([]bool, len(f))
	for i := range list {
		list[i] = f[i] == 1
	}
	return list
}

// pullback is the derivative of a Func. It takes the operands, the
// results and their gradients, and gives the gradients that are needed.
type pullback struct {
	fn            *ir.Func
	need, present flags
}

func (c pullback) name() string { return c.fn.Name + ".grad" }

func (c pullback) define(x []*Tensor) []*Tensor {
	n, m := len(c.need), len(c.present)
	in, out, g, need := x[:n], x[n:n+m], slices.Clone(x[n+m:]), c.need.list()
	var grads []*Tensor
	switch rule := rulesOf(c.fn).grad; {
	case rule != nil:
		grads = rule(in, out, g, need)
	case c.fn.Body == nil:
		fail("the op %q has no gradient", c.fn.Name)
	default:
		for i, present := range c.present.list() {
			if !present {
				g[i] = nil
			}
		}
		if rulesOf(c.fn).recompute {
			in, out = behindBarriers(in), nil
		}
		grads = pullBackGraph(c.fn.Body, in, out, g, need)
	}
	if len(grads) != n {
		fail("the gradient of %q has %d results, want one for each of %d operands", c.fn.Name, len(grads), n)
	}
	var needed []*Tensor
	for i, grad := range grads {
		switch {
		case !need[i]:
		case grad == nil:
			needed = append(needed, zeros(in[i]))
		case !grad.layout.Type.Equal(in[i].layout.Type):
			fail("the gradient of operand %d of %q is %v, want %v", i, c.fn.Name, grad.layout.Type, in[i].layout.Type)
		default:
			needed = append(needed, grad)
		}
	}
	return needed
}

// pullBackGraph differentiates g at in. It recomputes g's inner values,
// and leaves it to the compiler to drop those that are unused or already at hand.
func pullBackGraph(g *ir.Graph, in, out, seeds []*Tensor, need []bool) []*Tensor {
	type result struct {
		of    *ir.Node
		index int
	}
	known := map[result]*Tensor{}
	for i, n := range g.Outputs[:len(out)] {
		if n.Op == ir.Result {
			known[result{n.In[0], n.Axis}] = out[i]
		} else {
			known[result{n, 0}] = out[i]
		}
	}
	results := replay(g, in, func(n *ir.Node, in []*Tensor) []*Tensor {
		if t := known[result{n, 0}]; t != nil && n.Func == nil {
			return one(t)
		}
		if n.Func != nil && n.Func.Ordered {
			fail("the op %q has effects, which the backward pass of the function around it would repeat", n.Func.Name)
		}
		values := evaluate(n, in)
		for i := range values {
			values[i] = cmp.Or(known[result{n, i}], values[i])
		}
		return values
	})
	var t tape
	var values []*Tensor
	slots := make([][]int, len(g.Nodes))
	for _, n := range g.Nodes {
		if n.Op == ir.Result {
			slots[n.ID] = slots[n.In[0].ID][n.Axis:][:1]
			continue
		}
		step, active := tapeStep{prim: &n.Prim, source: n.Source}, n.Op == ir.Input && need[n.Axis]
		for _, x := range n.In {
			step.in = append(step.in, slots[x.ID][0])
			active = active || t.active[slots[x.ID][0]] && n.Op != ir.Detach
		}
		for _, value := range results[n.ID] {
			step.out = append(step.out, len(values))
			values, t.active = append(values, value), append(t.active, active && value.DType().IsFloat())
		}
		if slots[n.ID] = step.out; active && n.Op != ir.Input {
			t.steps = append(t.steps, step)
		}
	}
	for _, n := range g.Outputs {
		t.roots = append(t.roots, slots[n.ID][0])
	}
	for _, n := range g.Inputs {
		t.wanted = append(t.wanted, slots[n.ID][0])
	}
	return t.backward(values, seeds)
}
