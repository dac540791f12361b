package tensor

import (
	"slices"
	"sync/atomic"

	"github.com/slope/slope/internal/ir"
)

// No gradient flows through a run or a Var. This file refuses a value that would lose one there.

// A derivation is one call of VJP's function. The origins that depend on its leaves point to it.
type derivation struct {
	start uint64
	ended atomic.Bool
}

// derivation returns the oldest one under way that t depends on, or nil.
func (t *Tensor) derivation() *derivation {
	switch {
	case !t.DType().IsFloat():
	case t.origin != nil:
		if d := t.origin.under; d != nil && !d.ended.Load() {
			return d
		}
	case t.trace != nil && t.trace.outside[t] != nil:
		return t.trace.outside[t].derivation()
	}
	return nil
}

// oldestDerivation returns the derivation of what p makes from in.
func oldestDerivation(p *ir.Prim, in []*Tensor) (oldest *derivation) {
	if p.Op == ir.Detach || !inGradient.isOpen() {
		return nil
	}
	for _, t := range in {
		if d := t.derivation(); d != nil && (oldest == nil || d.start < oldest.start) {
			oldest = d
		}
	}
	return oldest
}

// refuseLostInput fails if in, the input of a run, is being differentiated.
func refuseLostInput[In any](in In) {
	tensors := flatten(&in).tensors
	if slices.ContainsFunc(tensors, func(t *Tensor) bool { return t.derivation() != nil }) ||
		slices.ContainsFunc(tensors, (*Tensor).Tracked) && inGradient.depth() > 0 {
		fail("a Func is run on a tensor that is being differentiated, and no gradient flows through a run: call its Go function, or Detach the input")
	}
}

// refuseLostResult is refuseLost for each tensor of a run's result.
func refuseLostResult[Out any](r *run, out Out) {
	for _, t := range flatten(&out).tensors {
		r.refuseLost(t, "returns")
	}
}

// refuseLost fails if t, which leaves r, is being differentiated by a transform around r.
func (r *run) refuseLost(t *Tensor, verb string) {
	if d := t.derivation(); d != nil && d.start < r.born {
		fail("a run %s a value made from a captured tensor that is being differentiated, and no gradient flows through a run: "+
			"call its Go function, or Detach the tensor", verb)
	}
}

// refuseLostValue fails if t, which a Var is given outside a run, is being differentiated.
func refuseLostValue(t *Tensor) {
	if t.derivation() != nil {
		fail("a Var is given a tensor that is being differentiated, and no gradient flows through a Var: use the tensor itself, or Detach it")
	}
}
