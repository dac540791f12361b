package optim

import (
	"slices"

	"github.com/slope/slope/tensor"
)

// Step updates each parameter that has a gradient in grads. It is an error if none has.
func (o *Optimizer) Step(p *tensor.Pass, grads *tensor.Grads) { o.StepIf(p, grads, nil) }

// StepIf is Step where the single Bool ok is true or nil. Otherwise it changes nothing.
func (o *Optimizer) StepIf(p *tensor.Pass, grads *tensor.Grads, ok *tensor.Tensor) {
	in := update{ok: ok, rate: p.Get(o.rate), grads: make([]*tensor.Tensor, len(o.params))}
	vars := append(make([]*tensor.Var, 0, 2+3*len(o.params)), o.step, o.steps)
	for i, param := range o.params {
		if g, has := grads.Var(param.Var); has {
			in.grads[i], vars = g.Detach(), append(vars, param.Var)
			for _, name := range param.slots {
				vars = append(vars, param.slot(name))
			}
		}
	}
	if len(vars) == 2 {
		fail("none of the optimizer's %d parameters has a gradient: they are frozen, or belong to another model", len(o.params))
	}
	if o.accumulator != nil {
		in.idle = drain(p, o.accumulator.idle)
	}
	for _, v := range vars {
		if d := v.Device(); d != in.rate.Device() {
			fail("a parameter is on %v and the optimizer on %v: move its State along with the model", d, in.rate.Device())
		}
	}
	o.update(p, vars, in)
}

// An update is what a step needs besides the Vars that it changes.
type update struct {
	grads    []*tensor.Tensor // nil for a parameter with none
	rate, ok *tensor.Tensor
	idle     *tensor.Tensor // an Accumulator's, or nil
}

// apply is the body of the fused step. What is not element-wise is computed once for all parameters,
// so that each update is a chain that can join the kernel that makes its gradient.
// values has step and steps, and then the weight and state of each parameter that has a gradient.
func (o *Optimizer) apply(values []*tensor.Tensor, in update) []*tensor.Tensor {
	out := slices.Clone(values)
	skipped := in.skipped()
	if out[0], out[1] = out[0].Add(1), out[1].Add(taken(in.grads)); skipped != nil {
		out[1] = tensor.Where(skipped, values[1], out[1])
	}
	updaters := map[*settings]updater{}
	rest := out[2:]
	for i, g := range in.grads {
		if g == nil {
			continue
		}
		s := o.params[i].settings
		if updaters[s] == nil {
			rate := s.rateAt(in.rate, values[0])
			updaters[s] = s.withDecay(rate, o.rule.prepare(s, rate, out[1].Cast(rate.DType())))
		}
		w, n := rest[0], 1+len(o.params[i].slots)
		if !slices.Equal(g.Shape(), w.Shape()) {
			fail("parameter %d has shape %v, and its gradient %v", i, w.Shape(), g.Shape())
		}
		d := wide(w.DType())
		rest[0] = updaters[s](i, w.Cast(d), g.Cast(d), rest[1:n])
		if skipped != nil {
			for j, old := range values[len(out)-len(rest):][:n] {
				rest[j] = tensor.Where(skipped.Select(0, i), old, rest[j])
			}
		}
		rest = rest[n:]
	}
	for i, old := range values {
		if out[i] = out[i].Cast(old.DType()); in.ok != nil {
			out[i] = tensor.Where(in.ok.Reshape(), out[i], old)
		}
	}
	return out
}

// skipped says which parameters have only an Accumulator's zeros for a gradient. It is nil if there is no Accumulator.
func (in update) skipped() *tensor.Tensor {
	if in.idle == nil {
		return nil
	}
	skipped := in.idle.Unbind(0)
	for i, g := range in.grads {
		if g != nil { // since Take it may have gained a penalty's gradient, or another rank's
			skipped[i] = skipped[i].And(g.Eq(0).All())
		}
	}
	return tensor.Stack(0, skipped...)
}

// taken returns 1 for each parameter that has a gradient, and 0 for the others.
func taken(grads []*tensor.Tensor) any {
	if !slices.Contains(grads, nil) {
		return 1
	}
	ones := make([]int32, len(grads))
	for i, g := range grads {
		if g != nil {
			ones[i] = 1
		}
	}
	return tensor.FromSlice(ones)
}
