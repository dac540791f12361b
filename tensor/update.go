package tensor

import "slices"

// FuseUpdate is [Fuse] for a function that gives the next values of some Vars from their present ones, which are
// not tracked. The result does what reading each Var, calling f and setting each Var would. Since the
// caller never sees the values, an eager run can reuse their memory, as an optimizer needs for its state.
func FuseUpdate[In any](name string, f func(values []*Tensor, in In) []*Tensor) func(p *Pass, vars []*Var, in In) {
	type input struct {
		values []*Tensor
		rest   In
	}
	find := fuser(name, rules{rowMajor: true}, func(in input) []*Tensor {
		old := typesOf(in.values)
		next := f(in.values, in.rest)
		if len(next) != len(old) {
			fail("%q gives %d values for %d Vars", name, len(next), len(old))
		}
		for i, t := range next {
			if !t.given().layout.Type.Equal(old[i]) {
				fail("%q gives %v for Var %d, which holds %v", name, t.layout.Type, i, old[i])
			}
		}
		return next
	})
	return func(p *Pass, vars []*Var, in In) {
		r, values := p.usable(), make([]*Tensor, len(vars))
		for i, v := range vars {
			values[i] = r.peek(r.slot(v))
		}
		found, args := find(input{values, in})
		operands := found.operands(args)
		if r.trace == nil && canUpdate(values, operands) {
			r.update(found.closure, operands, vars)
			return
		}
		// The values become part of a history or a trace, which may outlive the run.
		for _, v := range vars {
			p.Get(v)
		}
		for i, next := range found.call(args) {
			p.Set(vars[i], next)
		}
	}
}

// canUpdate reports whether an op on operands runs at once, leaves no history, and gives results on the device of values.
func canUpdate(values, operands []*Tensor) bool {
	d := deviceOf(operands)
	return !slices.ContainsFunc(operands, func(t *Tensor) bool { return t.trace != nil || t.Tracked() }) &&
		!slices.ContainsFunc(values, func(t *Tensor) bool { return t.Device() != d })
}

// peek returns the value of s, which an eager run must not let out.
func (r *run) peek(s *slot) *Tensor {
	switch {
	case s.value != nil:
		return s.value
	case r.trace != nil:
		r.read(s)
	default:
		s.initial, s.varType = r.tx.borrow(s.v)
	}
	return s.initial
}

// update writes the results of c to spare versions of vars.
func (r *run) update(c closure, operands []*Tensor, vars []*Var) {
	next, out := make([]*version, len(vars)), make([]*Tensor, len(vars))
	for i, v := range vars {
		s := r.slot(v)
		next[i] = s.v.writable(s.layout, s.device)
		out[i] = new(*next[i].tensor)
	}
	dispatch(funcPrim(c.fn), nil, operands, out)
	for i, v := range vars {
		s := r.slot(v)
		s.value, s.own, s.leaf, s.written = out[i], next[i], nil, true
	}
}
