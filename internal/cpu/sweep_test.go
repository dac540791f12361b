package cpu_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/slope/slope/internal/cpu"
	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/tensor"
)

// smallIntegers have sums that are exact in any order.
func smallIntegers(rng *rand.Rand, shape ...int) *tensor.Tensor {
	return tensor.FromSlice(filled(ir.Size(shape), func(int) float32 { return float32(rng.IntN(7) - 3) }), shape...)
}

// fold combines the elements of a rank-3 tensor along axis, in Go.
func fold(x *tensor.Tensor, axis int, f func(so, next float32, place int) float32) []float32 {
	n, inner := x.Dim(axis), ir.Size(x.Shape()[axis+1:])
	result := make([]float32, x.Size()/n)
	for i, value := range tensor.Values[float32](x) {
		at := i/inner/n*inner + i%inner
		result[at] = f(result[at], value, i/inner%n)
	}
	return result
}

// runCold runs f on d beside an input so large that all the others count as cold, and returns how many steps were sweeps.
func runCold(t *testing.T, d ir.Device, in []*tensor.Tensor, f func([]*tensor.Tensor) []*tensor.Tensor) (out []*tensor.Tensor, sweeps int) {
	t.Helper()
	in = append(slices.Clone(in), tensor.Adopt(make([]uint8, 64<<20), 64<<20))
	for i := range in {
		in[i] = in[i].To(d)
	}
	fn := tensor.Compile(func(_ *tensor.Pass, in []*tensor.Tensor) []*tensor.Tensor { return f(in) })
	out, err := fn.Run(t.Context(), in)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := fn.Profile(t.Context(), in, 1)
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range plan.Steps {
		if strings.Contains(s.Kernel, "sweep") {
			sweeps++
		}
	}
	return out, sweeps
}

func TestSweeps(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var in []*tensor.Tensor
	var axes []int
	var want [][]float32
	// These leave over lines, lanes and parts of lines, and one has several matrices.
	for _, shape := range [][]int{{1, 128, 256}, {1, 331, 263}, {1, 33, 6301}, {3, 97, 300}, {1, 5, 50021}} {
		for axis := 1; axis <= 2; axis++ {
			if shape[axis] < 32 {
				continue
			}
			x, v := smallIntegers(rng, shape...), smallIntegers(rng, ir.WithLen([]int{1, 1, 1}, axis, shape[axis])...)
			weights := tensor.Values[float32](v)
			in, axes = append(in, x.Cast(tensor.BFloat16), v, x.Neg().Cast(tensor.Int64)), append(axes, axis)
			want = append(want,
				fold(x, axis, func(so, next float32, k int) float32 { return so + 2*next*weights[k] }),
				fold(x, axis, func(so, next float32, k int) float32 { return max(so, float32(k)-100*next) }))
		}
	}
	eachISA(t, func(t *testing.T, d ir.Device) {
		out, sweeps := runCold(t, &modelDevice{Device: d}, in, func(in []*tensor.Tensor) (out []*tensor.Tensor) {
			for i, axis := range axes {
				x, v, n := in[3*i].Cast(tensor.Float32), in[3*i+1], in[3*i+2]
				out = append(out, x.Mul(v).Sum(axis).Mul(2), n.Mul(100).Add(n.Positions(axis)).Max(axis))
			}
			return out
		})
		if sweeps != len(want) {
			t.Errorf("got %d sweeps, want %d", sweeps, len(want))
		}
		for i := range want {
			if !slices.Equal(tensor.Values[float32](out[i].To(cpu.Host)), want[i]) {
				t.Errorf("result %d, of %v over axis %d, is wrong", i%2, in[i/2*3].Shape(), axes[i/2])
			}
		}
	})
}

// Products of one vector run as one phase, unlike those of one another's results. Threads read ahead between them.
func TestChainsOfColdProducts(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	in := []*tensor.Tensor{smallIntegers(rng, 300)}
	for range 3 {
		in = append(in, smallIntegers(rng, 300, 300), smallIntegers(rng, 140, 300), smallIntegers(rng, 160, 300))
	}
	layers := func(in []*tensor.Tensor) []*tensor.Tensor {
		x := in[0]
		for w := range slices.Chunk(in[1:10], 3) {
			x = w[0].MatMul(x).Clamp(-9, 9)
			a, b := w[1].MatMul(x), w[2].MatMul(x)
			x = tensor.Concat(0, a.CumSum(0), b.CumSum(0)).Clamp(-9, 9)
		}
		return []*tensor.Tensor{x.Neg()}
	}
	want := tensor.Values[float32](layers(in)[0]) // op by op, nothing is cold
	eachISA(t, func(t *testing.T, d ir.Device) {
		out, sweeps := runCold(t, &modelDevice{Device: d}, in, layers)
		if got := tensor.Values[float32](out[0].To(cpu.Host)); sweeps != 9 || !slices.Equal(got, want) {
			t.Errorf("got %v from %d sweeps, want %v from 9", got, sweeps, want)
		}
	})
}

func TestABatchOfThinProducts(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	queries, keys := smallIntegers(rng, 2, 3, 1, 67), smallIntegers(rng, 2, 1, 37, 67)
	want := fold(queries.Mul(keys).Reshape(6, 37, 67), 2, func(so, next float32, _ int) float32 { return so + next })
	eachISA(t, func(t *testing.T, d ir.Device) {
		on := &modelDevice{Device: d}
		got := queries.Squeeze(2).To(on).MatMul(keys.Squeeze(1).To(on).Transpose(1, 2))
		if !slices.Equal(tensor.Values[float32](got.To(cpu.Host)), want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

// The last task of each has one line, so their kernels differ only in how far off that is.
func TestSweepsThatDifferOnlyInTheStrideOfTheirLines(t *testing.T) {
	const lines, length = 161, 1784
	rng := rand.New(rand.NewPCG(1, 2))
	in := []*tensor.Tensor{smallIntegers(rng, 1, lines, length), smallIntegers(rng, 1, lines, length+8).Slice(2, 0, length)}
	for _, x := range in {
		out, sweeps := runCold(t, cpu.Host, []*tensor.Tensor{x}, func(in []*tensor.Tensor) []*tensor.Tensor { return []*tensor.Tensor{in[0].Sum(2)} })
		want := fold(x, 2, func(so, next float32, _ int) float32 { return so + next })
		if got := tensor.Values[float32](out[0]); sweeps != 1 || !slices.Equal(got, want) {
			t.Errorf("got %v from %d sweeps, want %v from 1", got, sweeps, want)
		}
	}
}
