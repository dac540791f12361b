package tensor_test

import (
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/slope/slope/tensor"
)

// A filters is the weights of two convolutions whose compiled steps read prepared forms: one in panels, and one transformed.
type filters [2]*tensor.Var

const filterChannels = 32

func filterOf(value float32, size int) *tensor.Tensor {
	return tensor.Ones(tensor.Float32, filterChannels, filterChannels, size, size).Mul(value)
}

func newFilters(value float32) filters {
	return filters{tensor.NewVar(filterOf(value, 1)), tensor.NewVar(filterOf(value, 3))}
}

// means gives the mean weight of each filter, as a convolution of ones finds it.
func (f filters) means(p *tensor.Pass, ones *tensor.Tensor) *tensor.Tensor {
	var means []*tensor.Tensor
	for _, v := range f {
		w := p.Get(v)
		means = append(means, tensor.Conv(ones, w, nil, tensor.ConvOptions{}).Mean().Div(w.Size()/filterChannels))
	}
	return tensor.Stack(0, means...).Round()
}

func (f filters) advance(p *tensor.Pass, _ struct{}) struct{} {
	for _, v := range f {
		p.Set(v, p.Get(v).Add(1))
	}
	return struct{}{}
}

func imageOfOnes(side int) *tensor.Tensor {
	return tensor.Ones(tensor.Float32, 1, filterChannels, side, side).Add(0)
}

func TestPreparedWeightsFollowTheirVars(t *testing.T) {
	f, image := newFilters(1), imageOfOnes(34)
	means, value := tensor.Compile(f.means), float32(1)
	if plan, err := means.Plan(image); err != nil || !strings.Contains(plan.Simplified.String(), "winogradWeights") {
		t.Fatalf("the plan has no transformed weight (error %v)", err)
	}
	inPlace, eager := tensor.Compile(f.advance), tensor.Eager(f.advance)
	// This cannot be done in place, so it writes each Var's two buffers in turn.
	mirrored := tensor.Compile(func(p *tensor.Pass, _ struct{}) struct{} {
		for _, v := range f {
			p.Set(v, p.Get(v).Flip(0).Add(1))
		}
		return struct{}{}
	})
	for _, update := range []struct {
		name string
		do   func()
	}{
		{"Set", func() { f[0].Set(filterOf(value, 1)); f[1].Set(filterOf(value, 3)) }},
		{"an update in place", func() { runOK(t, inPlace, struct{}{}) }},
		{"an update of the spare", func() { runOK(t, mirrored, struct{}{}) }},
		{"an eager update", func() { runOK(t, eager, struct{}{}) }},
	} {
		for range 4 {
			value++
			update.do()
			wantSame(t, "the means after "+update.name, runOK(t, means, image), []float32{value, value})
		}
	}
}

func TestPreparedWeightsUnderConcurrentRuns(t *testing.T) {
	f := newFilters(1)
	means, advance := tensor.Compile(f.means), tensor.Compile(f.advance)
	for value := float32(1); value < 4; value++ {
		var runs sync.WaitGroup
		for _, side := range []int{34, 34, 10, 6} {
			runs.Go(func() {
				y, err := means.Run(t.Context(), imageOfOnes(side))
				if err != nil {
					t.Error(err)
				} else if got := tensor.Values[float32](y); got[0] != got[1] || got[0] != value && got[0] != value+1 {
					t.Errorf("the means are %v, want both %v or one more", got, value)
				}
			})
		}
		runOK(t, advance, struct{}{})
		runs.Wait()
	}
}

func TestPreparedWeightsOfVarsInTheInput(t *testing.T) {
	means := tensor.Compile(func(p *tensor.Pass, f filters) *tensor.Tensor { return f.means(p, imageOfOnes(34)) })
	for _, value := range []float32{2, 3} {
		wantSame(t, "the means", runOK(t, means, newFilters(value)), []float32{value, value})
	}
}

// Views of one captured tensor start at one address, and there are more of them than forms are kept.
func TestPreparedViewsOfACapturedTensor(t *testing.T) {
	weights := tensor.Arange(tensor.Float32, 36).Reshape(6, 6, 1, 1)
	views := []*tensor.Tensor{weights, weights.Permute(1, 0, 2, 3)}
	for _, out := range []int{2, 3, 4, 9, 12} {
		views = append(views, weights.Reshape(out, -1, 1, 1))
	}
	var checks []func()
	for _, w := range views {
		x := tensor.Arange(tensor.Float32, 4*w.Dim(1)).Reshape(1, -1, 2, 2)
		conv := tensor.Compile(func(_ *tensor.Pass, x *tensor.Tensor) *tensor.Tensor {
			return tensor.Conv(x, w, nil, tensor.ConvOptions{})
		})
		want := tensor.Values[float32](tensor.Conv(x, w, nil, tensor.ConvOptions{}))
		checks = append(checks, func() {
			if got := tensor.Values[float32](runOK(t, conv, x)); !slices.Equal(got, want) {
				t.Errorf("with a weight of shape %v got %v, want %v", w.Shape(), got, want)
			}
		})
	}
	for _, check := range slices.Concat(checks, checks) {
		check()
	}
}

func TestExactConvolutionsKeepAnInfinityToItsWindows(t *testing.T) {
	pixels := tensor.Values[float32](imageOfOnes(34))
	pixels[0] /= pixels[1] - 1
	w := filterOf(1, 3)
	conv := tensor.Compile(func(_ *tensor.Pass, x *tensor.Tensor) *tensor.Tensor {
		return tensor.Conv(x, w, nil, tensor.ConvOptions{}).Ne(9 * filterChannels).Sum()
	}, tensor.Exact)
	wantSame(t, "the results that are not finite", runOK(t, conv, tensor.From(pixels).Reshape(1, -1, 34, 34)), filterChannels)
}

func TestPreparedWeightsOfASliceThatIsAdoptedAgain(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection would free the first function's forms
	data, x := make([]float32, 4), tensor.Ones(tensor.Float32, 1, 2, 2, 2).Add(0)
	for _, value := range []float32{1, 2} {
		copy(data, []float32{value, value, value, value})
		w := tensor.Adopt(data, 2, 2, 1, 1)
		conv := tensor.Compile(func(_ *tensor.Pass, x *tensor.Tensor) *tensor.Tensor {
			return tensor.Conv(x, w, nil, tensor.ConvOptions{})
		})
		wantSame(t, "the least result", runOK(t, conv, x).Min(), 2*value)
	}
}
