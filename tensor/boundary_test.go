package tensor_test

import (
	"maps"
	"reflect"
	"strings"
	"testing"

	"github.com/slope/slope/tensor"
)

func TestBackwardInsideATransformIsWholeOrAnError(t *testing.T) {
	type T = *tensor.Tensor
	w := tensor.NewVar(tensor.From(2.0))
	transforms := map[string]func(tensorFunc) tensorFunc{
		"Vmap":       tensor.Vmap[T, T],
		"Checkpoint": tensor.Checkpoint[T, T],
		"both":       func(f tensorFunc) tensorFunc { return tensor.Checkpoint(tensor.Vmap(f)) },
	}
	reads := []func(*tensor.Pass, *tensor.Grads) T{
		func(p *tensor.Pass, g *tensor.Grads) T { return g.Of(p.Get(w)) },
		func(_ *tensor.Pass, g *tensor.Grads) T { grad, _ := g.Scale(0.5).Add(g.Scale(0.5)).Var(w); return grad },
		func(_ *tensor.Pass, g *tensor.Grads) T { return maps.Collect(g.Vars())[w] },
	}
	for name, transform := range transforms {
		for _, read := range reads {
			// The sum of the gradients of h*w at w, where h comes from x*w.
			through := func(cut tensorFunc) func(*tensor.Pass, T) T {
				return func(p *tensor.Pass, x T) T {
					return transform(func(h T) T { return read(p, h.Mul(p.Get(w)).Sum().Backward()) })(cut(x.Mul(p.Get(w)))).Sum()
				}
			}
			wantMisuseInBothModes(t, through(T.Abs), "inside a transform whose input also depends on this leaf")
			inBothModes(t, func(t *testing.T, m execMode) {
				wantSame(t, name, runOK(t, funcIn(m, through(T.Detach)), doubles(1, 2)), 6.0)
			})
		}
		// A leaf that is made inside has its whole gradient, whatever the input came from.
		wantInBothModes(t, func(x T) T {
			return transform(func(h T) T { h = h.Track(); return h.Square().Sum().Backward().Of(h) })(x.Track())
		}, doubles(1, 2), []float64{2, 4})
	}
}

func TestARunDoesNotSwallowAGradient(t *testing.T) {
	inBothModes(t, func(t *testing.T, m execMode) {
		square := funcIn(m, withoutPass((*tensor.Tensor).Square))
		grad := tensor.Grad(func(x *tensor.Tensor) *tensor.Tensor {
			_, err := square.Run(t.Context(), x)
			wantMisuse(t, err, "no gradient flows through a run")
			return x.Mul(runOK(t, square, x.Detach()))
		})
		wantSame(t, "detached", grad(tensor.From(3.0)), 9.0)
	})
}

func TestResultsShareNothingWithLaterOnes(t *testing.T) {
	type tree struct {
		X      *tensor.Tensor
		Counts []int
		Names  map[int]string
	}
	type input struct {
		X      *tensor.Tensor
		Counts []int
	}
	f := func(in input) tree { return tree{in.X.Neg(), in.Counts, map[int]string{1: "one"}} }
	fn := tensor.Compile(withoutPass(f))
	for _, run := range []func(input) tree{tensor.Fuse("f", f), func(in input) tree { return runOK(t, fn, in) }} {
		in := input{doubles(1), []int{1}}
		first := run(in)
		in.Counts[0], first.Counts[0], first.Names[1] = 2, 3, "changed"
		if got := run(input{doubles(1), []int{1}}); got.Counts[0] != 1 || got.Names[1] != "one" {
			t.Errorf("got %v and %v, want [1] and map[1:one]", got.Counts, got.Names)
		}
	}
}

func TestVJPIgnoresLaterChangesToItsInput(t *testing.T) {
	in := []*tensor.Tensor{tensor.From(2.0), tensor.From(3.0)}
	_, pull := tensor.VJP(func(x []*tensor.Tensor) *tensor.Tensor { return x[0].Mul(x[1]) }, in)
	in[0] = nil
	wantSame(t, "gradients", tensor.Stack(0, pull(tensor.From(1.0))...), []float64{3, 2})
}

func TestANilOrZeroTensorIsAnError(t *testing.T) {
	t.Run("nil", func(t *testing.T) { wantRefused(t, nil, "nil tensor") })
	t.Run("zero", func(t *testing.T) { wantRefused(t, new(tensor.Tensor), "zero Tensor") })
	inBothModes(t, func(t *testing.T, m execMode) {
		_, err := funcIn(m, withoutPass((*tensor.Tensor).Neg)).Run(t.Context(), new(tensor.Tensor))
		wantMisuse(t, err, "zero Tensor")
	})
	wantMisuseInBothModes(t, func(*tensor.Pass, *tensor.Tensor) *tensor.Tensor { return new(tensor.Tensor) }, "zero Tensor")
}

// wantRefused gives bad to each method of a tensor, in each place, and to some functions.
func wantRefused(t *testing.T, bad *tensor.Tensor, cause string) {
	x := reflect.ValueOf(tensor.Ones(tensor.Float32, 2, 2))
	for m := range x.Type().Methods() {
		if m.Name == "String" || m.Name == "Format" || m.Name == "WriteTo" {
			continue
		}
		var args []reflect.Value
		for in := range m.Type.Ins() {
			args = append(args, reflect.Zero(in))
		}
		if m.Type.IsVariadic() {
			args = args[:len(args)-1]
		}
		for i, arg := range args {
			if arg.Type() == x.Type() {
				args[i] = reflect.ValueOf(bad)
			}
		}
		// The receiver is bad, and then only the other tensors are.
		for i, arg := range args {
			if arg.Type() == x.Type() {
				t.Run(m.Name, func(t *testing.T) { wantMisuse(t, tensor.Try(func() { m.Func.Call(args) })) })
				args[i] = x
			}
		}
	}
	wantMisuse(t, tensor.Try(func() { tensor.Stack(0, doubles(1), bad) }), "Stack", cause)
	wantMisuse(t, tensor.Try(func() { tensor.Item[int](bad) }), "Item", cause)
	wantMisuse(t, tensor.Try(func() { doubles(1).Track().Backward(bad) }), "Backward", cause)
	good := tensor.Ones(tensor.Float32, 1, 1, 1)
	for _, f := range []func(){
		func() { good.Add(bad) },
		func() { tensor.Where(good.Gt(0), bad, 0) },
		func() { tensor.Concat(0, good, bad) },
		func() { tensor.Einsum("ijk,ijk", good, bad) },
		func() { tensor.Linear(good, bad, nil) },
		func() { tensor.Conv(good, bad, nil, tensor.ConvOptions{}) },
		func() { tensor.Attention(good, good, bad, tensor.AttentionOptions{}) },
		func() { tensor.ZerosLike(bad) },
		func() { tensor.NewVar(bad) },
	} {
		wantMisuse(t, tensor.Try(f))
	}
}

func TestHalfMaximaCountTheirTies(t *testing.T) {
	const n = 1 << 16 // more than a Float16 holds
	wantInBothModes(t, func(x *tensor.Tensor) *tensor.Tensor {
		return tensor.Grad(func(x *tensor.Tensor) *tensor.Tensor { return x.Max() })(x).Sum()
	}, tensor.Ones(tensor.Float16, n), 1.0)
}

func TestBackwardOpsHaveTheLineOfTheirForwardOp(t *testing.T) {
	var line string
	g, err := tensor.Compile(withoutPass(tensor.Grad(func(x *tensor.Tensor) *tensor.Tensor {
		y := markLine(&line, x.Sin())
		return y.Sum()
	}))).Graph(doubles(1, 2))
	if err != nil {
		t.Fatal(err)
	}
	for _, n := range g.Nodes {
		if n.Op == "Cos" && strings.HasSuffix(n.Line+")", line) {
			return
		}
	}
	t.Errorf("no Cos is at (%s:\n%v", line, g)
}
