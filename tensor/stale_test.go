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
	draw := func(p P, _ struct{}) T { return tensor.Uniform(p.Key(), tensor.Float64, 2) }
	square := withoutPass(T.Square)
	for name, read := range map[string]func() T{
		"eager draw":     func() T { y, _ := tensor.Eager(draw).Run(t.Context(), struct{}{}); return y },
		"compiled draw":  func() T { y, _ := tensor.Compile(draw).Run(t.Context(), struct{}{}); return y },
		"eager input":    func() T { y, _ := tensor.Eager(square).Run(t.Context(), w.Value().Track()); return y },
		"compiled input": func() T { y, _ := tensor.Compile(square).Run(t.Context(), w.Value()); return y },
		"compiled capture": func() T {
			s := single.Value()
			y, _ := tensor.Compile(withoutPass(func(x T) T { return x.Mul(s) })).Run(t.Context(), doubles(1, 2))
			return y
		},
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

// Whether another goroutine happens to be tracing must not change what a run does with its input and result.
func TestARunBesideATraceIsAsItIsAlone(t *testing.T) {
	type state struct {
		x     *tensor.Tensor
		steps int
	}
	w := tensor.NewState(doubles(2, 3))
	step := tensor.Eager(func(p *tensor.Pass, s *state) *state {
		s.x, s.steps = s.x.Add(p.Get(w)), s.steps+1
		return s
	})
	meanwhile(func(hold func()) {
		tensor.Fuse("f", func(x *tensor.Tensor) *tensor.Tensor { hold(); return x })(doubles(1))
	}, func() {
		s := &state{x: w.Value()}
		for range 3 {
			if runOK(t, step, s) != s {
				t.Error("the result is a copy")
			}
		}
		if wantSame(t, "the sum", s.x, []float64{8, 12}); s.steps != 3 {
			t.Errorf("got %d steps, want 3", s.steps)
		}
	})
}

func TestWorkersMayPrepareConstantsForATrace(t *testing.T) {
	type T = *tensor.Tensor
	inBothModes(t, func(t *testing.T, m execMode) {
		square := funcIn(m, withoutPass(T.Square))
		wantInBothModes(t, func(x T) T {
			return x.Mul(elsewhere(func() T { y, _ := square.Run(t.Context(), doubles(2, 3)); return y }))
		}, doubles(1, 2), []float64{4, 18})
	})
}
