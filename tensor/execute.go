package tensor

import (
	"context"
	"slices"

	"github.com/slope/slope/internal/cache"
	"github.com/slope/slope/internal/cpu"
	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/internal/recycle"
)

// A program is a graph compiled for the layouts and devices of some operands.
type program struct {
	ir.Program
	device   Device
	operands []placement
	outputs  []ir.Output
	op       *recycle.Op // for an eager run
}

// A placement is all that a program knows about an operand.
type placement struct {
	layout *ir.Layout
	device Device
}

func (t *Tensor) placement() placement { return placement{t.layout, t.ref.Device} }

func (p placement) holds(t *Tensor) bool { return p.device == t.ref.Device && p.layout.Equal(t.layout) }

func placed(places []placement, tensors []*Tensor) bool {
	if len(places) != len(tensors) {
		return false
	}
	for i, t := range tensors {
		if !places[i].holds(t) {
			return false
		}
	}
	return true
}

func hashLayouts(h uint64, tensors []*Tensor) uint64 {
	for _, t := range tensors {
		h = ir.Mix(h, t.layout.Hash())
	}
	return h
}

func newProgram(g *ir.Graph, d Device, in []*Tensor, spec *ir.Spec) program {
	p := program{device: d}
	for _, t := range in {
		p.operands = append(p.operands, t.placement())
		spec.Inputs = append(spec.Inputs, t.layout)
		spec.OnHost = append(spec.OnHost, t.Device() != d)
	}
	var err error
	p.Program, err = d.Compile(g, spec)
	must(err)
	p.outputs, p.op = p.Outputs(), &recycle.Op{Program: p.Program}
	if d == CPU && !spec.Step {
		p.op = recycle.NewOp(p.Program)
	}
	return p
}

// An eagerPlan is the program of one primitive.
type eagerPlan struct {
	prim ir.Prim
	program
}

var eagerPlans = cache.New[eagerPlan](4096)

// execute computes p on concrete operands.
func execute(p *ir.Prim, in, out []*Tensor) {
	plans := eagerPlans
	if p.Func != nil {
		plans = rulesOf(p.Func).plans
	}
	hash := hashLayouts(p.Hash(), in)
	plan := plans.Find(hash, func(e *eagerPlan) bool { return e.prim.Equal(p) && placed(e.operands, in) })
	if plan == nil {
		plan = plans.Add(hash, planPrim(*p, in))
	}
	plan.run(in, out)
}

func planPrim(p ir.Prim, in []*Tensor) eagerPlan {
	g := new(ir.Graph)
	for _, t := range in {
		g.Input(t.layout.Type)
	}
	spec := new(ir.Spec)
	switch p.Op {
	case ir.Call, ir.Custom:
		g.Outputs, spec.Views = appendFunc(g, &p, g.Inputs), true
		if rulesOf(p.Func).rowMajor {
			spec.Outputs, spec.Views = slices.Repeat([]ir.OutputSpec{{RowMajor: true}}, len(g.Outputs)), false
		}
	case ir.Identity: // the copy that rowMajor asks for
		g.Outputs, spec.Outputs = g.Inputs, []ir.OutputSpec{{RowMajor: true}}
	default:
		g.Outputs = []*ir.Node{g.Append(&p, resultType(&p, in), g.Inputs[:len(operandsOf(&p, in))])}
	}
	return eagerPlan{p, newProgram(g, deviceOf(in), in, spec)}
}

// appendFunc adds a Call or Custom node to g and returns its results.
func appendFunc(g *ir.Graph, p *ir.Prim, in []*ir.Node) []*ir.Node {
	n := g.Append(p, ir.Type{}, in)
	results := make([]*ir.Node, len(p.Func.Results))
	for i, t := range p.Func.Results {
		results[i] = g.Append(&ir.Prim{Op: ir.Result, Axis: i}, t, []*ir.Node{n})
	}
	return results
}

// run sets each of out that is nil to a new result, and writes over the others.
func (p *program) run(in, out []*Tensor) {
	refs, leases := make([]ir.Ref, 0, 8), false
	for _, t := range in {
		refs, leases = append(refs, t.ref), leases || recycle.Leased(t.ref)
	}
	for i, o := range p.outputs {
		switch {
		case out[i] != nil:
		case o.View != nil:
			out[i] = &Tensor{layout: o.Layout, ref: in[o.View.Input].ref}
			out[i].ref.Offset += o.View.Offset
		case p.op.Leases(i):
			out[i], leases = &Tensor{layout: o.Layout}, true
		default:
			out[i] = allocate(o.Layout, p.device)
		}
		refs = append(refs, out[i].ref)
	}
	operands, results := refs[:len(in)], refs[len(in):]
	switch {
	case leases:
		must(cpu.Recycler.Run(p.op, operands, results))
		for i, ref := range results {
			if out[i].ref.Buffer == nil {
				out[i].ref = ref
			}
		}
	case p.device == CPU:
		must(cpu.Run(context.Background(), p.Program, operands, results))
	default:
		refs := slices.Clone(refs) // a slice escapes through the interface
		must(p.Run(context.Background(), refs[:len(in)], refs[len(in):]))
	}
}

// place returns where a concrete tensor's elements are, for any use but as the operand of an eager op.
func (t *Tensor) place() ir.Ref {
	ref, err := cpu.Recycler.Keep(t.ref)
	must(err)
	return ref
}

// kept returns a concrete tensor as one whose ref is its place.
func (t *Tensor) kept() *Tensor {
	if ref := t.place(); ref != t.ref {
		return &Tensor{layout: t.layout, ref: ref}
	}
	return t
}

// rowMajor returns the value of a concrete tensor with its elements in order and no gaps.
func (t *Tensor) rowMajor() *Tensor {
	if t.layout.IsRowMajor() {
		return t.plain()
	}
	var out [1]*Tensor
	execute(&ir.Prim{Op: ir.Identity}, []*Tensor{t}, out[:])
	return out[0]
}
