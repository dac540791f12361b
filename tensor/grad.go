package tensor

import (
	"cmp"
	"slices"
)

// Grad returns the gradient of f, whose result is a single value. In is a tensor, or a struct,
// slice or map of them, and the gradient has the same form. Tensors that are not floats get zeros.
func Grad[In any](f func(In) *Tensor) func(In) In {
	both := ValueAndGrad(f)
	return func(in In) In {
		_, grad := both(in)
		return grad
	}
}

// ValueAndGrad is [Grad] that also returns the value of f.
func ValueAndGrad[In any](f func(In) *Tensor) func(In) (*Tensor, In) {
	return func(in In) (*Tensor, In) {
		value, pull := VJP(f, in)
		if value == nil || value.Size() != 1 || !value.DType().IsFloat() {
			fail("the function returns %v, want a single float: reduce it, or use VJP or Jacobian", value.given().layout.Type)
		}
		return value, pull(Ones(value.DType(), value.shape()...))
	}
}

// VJP returns f(in), and a function that multiplies a gradient of that result by f's Jacobian
// to give the gradient of in. The function can be called any number of times.
func VJP[In, Out any](f func(In) Out, in In) (Out, func(Out) In) {
	start := serials.Add(1)
	args := flatten(&in).tensors
	wrt, d := []*Tensor{}, &derivation{start: start}
	defer d.ended.Store(true)
	for i, t := range args {
		if t.DType().IsFloat() {
			args[i] = t.Track()
			args[i].origin.under = cmp.Or(t.derivation(), d)
			wrt = append(wrt, args[i])
		}
	}
	var out Out
	inGradient.enter(func() { out = f(withTensors(in, args)) })
	in = withTensors(in, args) // the caller may change its own before the gradient is asked for
	results := flatten(&out).tensors

	return settled(out, start), func(seed Out) In {
		seeds := flatten(&seed).tensors
		if len(seeds) != len(results) {
			fail("the seed holds %d tensors, and the result %d", len(seeds), len(results))
		}
		leaves, found := gradients(results, seeds, wrt)
		grads := make([]*Tensor, len(args))
		for i, t := range args {
			if len(leaves) > 0 && leaves[0] == t {
				grads[i], leaves, found = found[0].To(t.Device()), leaves[1:], found[1:]
			} else {
				grads[i] = ZerosLike(t)
			}
		}
		// A seed may be tracked since any time.
		if slices.ContainsFunc(seeds, (*Tensor).Tracked) {
			return withTensors(in, grads)
		}
		return settled(withTensors(in, grads), start)
	}
}

// settled drops the history of the tensors in tree that depend on no leaf from before start.
func settled[T any](tree T, start uint64) T {
	tensors := flatten(&tree).tensors
	for i, t := range tensors {
		if t.since > start {
			tensors[i] = t.alias(0)
		}
	}
	return withTensors(tree, tensors)
}
