package tensor_test

import (
	"testing"

	"github.com/slope/slope/tensor"
)

func TestATraceRefusesWhatAnotherGoroutineReadsForIt(t *testing.T) {
	type (
		P = *tensor.Pass
		T = *tensor.Tensor
	)
	w, single := tensor.NewVar(doubles(2, 3)), tensor.NewState(tensor.From(2.0))
	get := func(p P, _ struct{}) T { return p.Get(w) }
	for name, read := range map[string]func() T{
		"Value":          w.Value,
		"a single value": single.Value,
		"derived":        func() T { return w.Value().Exp().Reshape(2, 1).T().Softmax(1).ArgMax(1).Detach() },
		"tracked":        func() T { return w.Value().Track().Square().Detach() },
		"mapped":         func() T { s := single.Value(); return tensor.Vmap(func(y T) T { return y.Mul(s) })(doubles(1, 2)) },
		"grandchild":     func() T { return elsewhere(w.Value) },
		"eager run":      func() T { y, _ := tensor.Eager(get).Run(t.Context(), struct{}{}); return y },
		"compiled run":   func() T { y, _ := tensor.Compile(get).Run(t.Context(), struct{}{}); return y },
		"Do":             func() (y T) { _ = tensor.Do(t.Context(), func(p P) { y = p.Get(w) }); return y },
	} {
		t.Run(name, func(t *testing.T) {
			const want = "another goroutine took from a Var"
			f := func(x T) T { return x.Mul(elsewhere(read)) }
			for _, traced := range []tensorFunc{f, tensor.Checkpoint(f), func(T) T { return elsewhere(read) }} {
				_, err := tensor.Compile(withoutPass(traced)).Run(t.Context(), doubles(1, 2))
				wantMisuse(t, err, want)
			}
			wantMisuse(t, tensor.Try(func() { tensor.Fuse("f", f)(doubles(1, 2)) }), want)
			wantMisuse(t, tensor.Try(func() {
				tensor.Scan(nil, func(_ P, carry, x T) (T, T) { return f(carry), x }, doubles(1, 2), doubles(1))
			}), want)
		})
	}
}

func TestReadsBesideATraceAreAllowed(t *testing.T) {
	type T = *tensor.Tensor
	w := tensor.NewVar(doubles(2, 3))
	before := w.Value()
	fn := tensor.Compile(withoutPass(func(x T) T {
		elsewhere(w.Value) // not for this trace
		return x.Mul(before)
	}))
	wantSame(t, "an earlier snapshot", runOK(t, fn, doubles(1, 2)), []float64{2, 6})

	meanwhile(func(hold func()) { tensor.Fuse("f", func(x T) T { hold(); return x })(doubles(1)) }, func() {
		w.Set(w.Value().Add(1))
		snapshot := w.Value().Neg()
		if snapshot.Tracked() {
			t.Error("a snapshot is tracked")
		}
		wantInBothModes(t, func(x T) T { return x.Mul(snapshot) }, doubles(1, 2), []float64{-3, -8})
		mapped := tensor.Vmap(func(x T) T { return x.Mul(w.Value()).Sum() })
		wantSame(t, "Vmap", mapped(doubles(1, 2)), []float64{7, 14})
	})
}
