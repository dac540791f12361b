package cpu_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/slope/slope/internal/cpu"
	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/tensor"
)

// convAndGradients returns a convolution and its gradients for whole numbers, whose sums are the same in any order, and how many Dots its plan has.
func convAndGradients(t *testing.T, d ir.Device, x, w []int, o tensor.ConvOptions, opts ...tensor.Option) (values []float32, dots int) {
	draw := func(seed uint64, shape []int) *tensor.Tensor {
		return tensor.RandInt(tensor.NewKey(seed), tensor.Int32, -2, 3, shape...).Cast(tensor.Float32).To(d)
	}
	f := tensor.Compile(func(_ *tensor.Pass, in [2]*tensor.Tensor) [3]*tensor.Tensor {
		x, w := in[0].Track(), in[1].Track()
		y := tensor.Conv(x, w, nil, o)
		grads := y.Backward(y.Sign())
		return [3]*tensor.Tensor{y, grads.Of(x), grads.Of(w).Add(in[1])}
	}, opts...)
	in := [2]*tensor.Tensor{draw(1, x), draw(2, w)}
	out, err := f.Run(t.Context(), in)
	plan, planErr := f.Plan(in)
	if err = errors.Join(err, planErr); err != nil {
		t.Fatal(err)
	}
	for _, y := range out {
		values = append(values, tensor.Values[float32](y)...)
	}
	return values, strings.Count(plan.Simplified.String(), "= Dot")
}

// Exact mode has neither bands nor slabs. A small cache has small products cut into slabs.
func TestConvolutionsInBandsAndSlabs(t *testing.T) {
	defer cpu.SetCacheBytes(cpu.SetCacheBytes(32 << 10))
	for _, c := range []struct {
		x, w []int
		o    tensor.ConvOptions
		dots int
	}{
		{[]int{100, 32, 3}, []int{32, 32, 32}, tensor.ConvOptions{Same: true}, 3 + 3 + 1},
		{[]int{110, 36, 3, 4}, []int{33, 36, 4, 8}, tensor.ConvOptions{Padding: []int{1, 2}}, 2*1 + 3*4 + 1},
		{[]int{130, 16, 8, 2}, []int{260, 16, 4, 2}, tensor.ConvOptions{}, 1 + 7*2 + 1},
		{[]int{6, 70, 9, 9}, []int{70, 70, 3, 3}, tensor.ConvOptions{}, 1 + 1 + 1},
	} {
		want, _ := convAndGradients(t, cpu.Host, c.x, c.w, c.o, tensor.Exact)
		t.Run(fmt.Sprint(c.x, c.w), func(t *testing.T) {
			eachISA(t, func(t *testing.T, isa ir.Device) {
				got, dots := convAndGradients(t, &modelDevice{Device: isa}, c.x, c.w, c.o)
				if dots != c.dots {
					t.Errorf("the plan has %d Dots, want %d", dots, c.dots)
				}
				if !slices.Equal(got, want) {
					t.Error("the results differ from those of Exact")
				}
			})
		})
	}
}
