package tensor_test

import (
	"slices"
	"testing"

	"github.com/slope/slope/tensor"
)

// A result whose memory has gone to later ones must still be right, whichever way it is read.
func TestOldResultsKeepTheirValues(t *testing.T) {
	const n = 1 << 12
	ones := tensor.FromSlice(slices.Repeat([]float32{1}, n))
	churn := func() {
		for range 300 {
			ones.Mul(-1).Add(ones)
		}
	}
	double := tensor.Compile(func(_ *tensor.Pass, x *tensor.Tensor) *tensor.Tensor { return x.Add(x) })
	run := func(f *tensor.Func[*tensor.Tensor, *tensor.Tensor], x *tensor.Tensor) *tensor.Tensor {
		y, err := f.Run(t.Context(), x)
		if err != nil {
			t.Fatal(err)
		}
		return y
	}
	for name, read := range map[string]func(x *tensor.Tensor) *tensor.Tensor{
		"itself":   func(x *tensor.Tensor) *tensor.Tensor { return x },
		"a view":   func(x *tensor.Tensor) *tensor.Tensor { return x.Select(0, n-1).Broadcast(n) },
		"an item":  func(x *tensor.Tensor) *tensor.Tensor { return ones.Mul(tensor.Item[float32](x.Select(0, 5))) },
		"an op":    func(x *tensor.Tensor) *tensor.Tensor { return x.Abs() },
		"a Var":    func(x *tensor.Tensor) *tensor.Tensor { return tensor.NewVar(x).Value() },
		"compiled": func(x *tensor.Tensor) *tensor.Tensor { return run(double, x).Div(2) },
		"captured": func(x *tensor.Tensor) *tensor.Tensor {
			return run(tensor.Compile(func(_ *tensor.Pass, y *tensor.Tensor) *tensor.Tensor { return y.Mul(x) }), ones)
		},
		"a gradient": func(x *tensor.Tensor) *tensor.Tensor {
			leaf := ones.Track()
			product := leaf.Mul(x)
			churn()
			return product.Sum().Backward().Of(leaf)
		},
	} {
		churn()
		x := ones.Mul(6).Add(ones)
		churn()
		if got := tensor.Values[float32](read(x)); slices.Min(got) != 7 || slices.Max(got) != 7 {
			t.Errorf("%s: got %v to %v, want 7", name, slices.Min(got), slices.Max(got))
		}
	}
}

func TestAnAdoptedSliceMayChangeAfterItsLastUse(t *testing.T) {
	data := make([]float32, 1<<12)
	var doubles []*tensor.Tensor
	for i := range 300 {
		data[0] = float32(i)
		doubles = append(doubles, tensor.Adopt(data).Mul(2))
	}
	for i, x := range doubles {
		if got := tensor.Item[int](x.Sum()); got != 2*i {
			t.Fatalf("got %d, want %d", got, 2*i)
		}
	}
}

func TestALateReadIsNotHeldToTheMemoryLimit(t *testing.T) {
	const n = 1 << 12
	ones := tensor.FromSlice(slices.Repeat([]float32{1}, n))
	// The second result is a view, which takes no memory however large it is.
	f := tensor.Fuse("f", func(x [2]*tensor.Tensor) [2]*tensor.Tensor { return [2]*tensor.Tensor{x[0].Mul(7), x[1]} })
	in := [2]*tensor.Tensor{ones, ones.Broadcast(1<<18, n)}
	var results []*tensor.Tensor
	for range 100 {
		results = append(results, f(in)[0])
	}
	defer tensor.SetMemoryLimit(tensor.SetMemoryLimit(n))
	for _, x := range results {
		wantAll(t, "a result", x.Slice(0, 0, 8), 7)
	}
}
