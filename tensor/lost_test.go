package tensor_test

import (
	"sync"
	"testing"

	"github.com/slope/slope/tensor"
)

// elsewhere returns what f gives on another goroutine.
func elsewhere[T any](f func() T) (result T) {
	var wg sync.WaitGroup
	wg.Go(func() { result = f() })
	wg.Wait()
	return result
}

// meanwhile calls f while another goroutine is held in the function that it gives to enter.
func meanwhile(enter func(hold func()), f func()) {
	entered, done := make(chan struct{}), make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() { enter(func() { close(entered); <-done }) })
	defer wg.Wait()
	defer close(done)
	<-entered
	f()
}

func TestARunDoesNotSwallowACapturedGradient(t *testing.T) {
	type (
		P = *tensor.Pass
		T = *tensor.Tensor
	)
	w := tensor.NewVar(doubles(2))
	var x T
	transforms := map[string]func(f tensorFunc){
		"Grad":    func(f tensorFunc) { tensor.Grad(f)(doubles(3)) },
		"JVP":     func(f tensorFunc) { tensor.JVP(f, doubles(3), doubles(1)) },
		"Hessian": func(f tensorFunc) { tensor.Hessian(f)(doubles(3)) },
	}
	for _, c := range []struct {
		want string
		f    func(P, T) T
	}{
		{"returns", func(P, T) T { return x }},
		{"returns", func(p P, in T) T { return x.Sin().Mul(in).Mul(p.Get(w)) }},
		{"returns", func(_ P, in T) T { return tensor.Grad(func(y T) T { return y.Mul(x) })(in) }},
		{"returns", func(_ P, in T) T { return tensor.Vmap(func(y T) T { return y.Mul(x) })(in) }},
		{"writes to a Var", func(p P, in T) T { p.Set(w, x.Mul(in)); return in }},
		{"writes to a Var", func(p P, in T) T {
			tensor.Checkpoint(func(y T) T { p.Set(w, y.Neg()); return y })(x)
			return in
		}},
		{"writes to a Var", func(p P, in T) T {
			tensor.Scan(p, func(p P, carry, y T) (T, T) { p.Set(w, x.Mul(y)); return carry, y }, in, in)
			return in
		}},
	} {
		inBothModes(t, func(t *testing.T, m execMode) {
			fn := funcIn(m, c.f)
			run := func() error { _, err := fn.Run(t.Context(), doubles(5)); return err }
			for _, transform := range transforms {
				transform(func(tracked T) T {
					x = tracked
					wantMisuse(t, run(), c.want, "captured tensor that is being differentiated")
					wantMisuse(t, elsewhere(run), c.want, "captured tensor that is being differentiated")
					return x
				})
			}
			wantSame(t, "the Var", w.Value(), []float64{2})
		})
	}
	tensor.Grad(func(x T) T {
		wantMisuse(t, tensor.Do(t.Context(), func(p P) { p.Set(w, x) }), "writes to a Var")
		wantMisuse(t, tensor.Try(func() { w.Set(x.Neg()) }), "no gradient flows through a Var")
		wantMisuse(t, tensor.Try(func() { tensor.NewVar(x) }), "no gradient flows through a Var")
		return x
	})(doubles(3))
}

func TestRunsThatLoseNoGradientAreAllowed(t *testing.T) {
	type (
		P = *tensor.Pass
		T = *tensor.Tensor
	)
	w, log := tensor.NewVar(doubles(2)), tensor.NewState(doubles(0))
	// It differentiates on its own, and writes what depends on its own leaf.
	own := func(p P, in T) T {
		return tensor.Grad(func(y T) T { p.Set(log, y.Neg()); return y.Square().Mul(p.Get(w)) })(in)
	}
	inBothModes(t, func(t *testing.T, m execMode) {
		wantSame(t, "inside Grad", tensor.Grad(func(x T) T {
			constant := funcIn(m, func(p P, in T) T { return own(p, in).Mul(x.Detach()).Mul(x.Gt(0)) })
			return x.Mul(runOK(t, constant, doubles(1)))
		})(doubles(3)), []float64{12})

		meanwhile(func(hold func()) { tensor.Grad(func(x T) T { hold(); return x })(doubles(1)) }, func() {
			tracked := doubles(3).Track()
			fn := funcIn(m, func(p P, in T) T { return own(p, in).Mul(tracked) })
			wantSame(t, "beside Grad", runOK(t, fn, doubles(1).Track()), []float64{12})
		})
	})
	wantSame(t, "a value that keeps its history", tensor.Grad(func(x T) (y T) {
		if err := tensor.Do(t.Context(), func(p P) { y = x.Mul(p.Get(w)) }); err != nil {
			t.Fatal(err)
		}
		return y
	})(doubles(3)), []float64{2})
}
