package tensor_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/slope/slope/tensor"
)

// A networkOp is a neural-network operator with the shapes of its float operands.
type networkOp struct {
	name   string
	shapes [][]int
	f      func(x []*tensor.Tensor) *tensor.Tensor
}

func networkOps() []networkOp {
	type (
		T    = *tensor.Tensor
		ints = []int
	)
	unary := func(name string, f func(T) T, shape ...int) networkOp {
		return networkOp{name, []ints{shape}, func(x []T) T { return f(x[0]) }}
	}
	conv := func(name string, f func(x, w, b T, o tensor.ConvOptions) T, o tensor.ConvOptions, shapes ...ints) networkOp {
		return networkOp{name, shapes, func(x []T) T { return f(x[0], x[1], x[2], o) }}
	}
	pool := func(name string, f func(T, tensor.PoolOptions) T, o tensor.PoolOptions) networkOp {
		return unary(name, func(x T) T { return f(x, o) }, 2, 5, 4)
	}
	attention := func(name string, o tensor.AttentionOptions) networkOp {
		return networkOp{name, []ints{{4, 2, 3}, {2, 3, 3}, {2, 3, 2}}, func(x []T) T { return tensor.Attention(x[0], x[1], x[2], o) }}
	}
	strided, ids := tensor.ConvOptions{Stride: ints{2, 1}, Padding: ints{1}}, tensor.From([][]int{{2, 0}, {2, 1}})
	return []networkOp{
		unary("Sigmoid", T.Sigmoid, 6), unary("LogSigmoid", T.LogSigmoid, 6), unary("SiLU", T.SiLU, 6),
		unary("GELU", T.GELU, 6), unary("GELUTanh", T.GELUTanh, 6),
		unary("ELU", func(x T) T { return x.ELU(0.7) }, 6),
		unary("Softplus", func(x T) T { return x.Softplus(2, 1) }, 6),
		{"PReLU", []ints{{2, 3, 2}, {3}}, func(x []T) T { return x[0].PReLU(x[1]) }},
		unary("CrossEntropy", func(x T) T { return tensor.CrossEntropy(x, ids) }, 2, 2, 3),
		unary("Embedding", func(x T) T { return tensor.Embedding(x, ids) }, 4, 2),
		unary("Dropout", func(x T) T { return tensor.Dropout(tensor.NewKey(1), x, 0.25) }, 3, 4),
		unary("Normalize", func(x T) T { return x.Normalize(2, 1, 1e-12) }, 2, 3),
		{"CosineSimilarity", []ints{{2, 3}, {3}}, func(x []T) T { return tensor.CosineSimilarity(x[0], x[1], -1, 1e-8) }},

		conv("Conv", tensor.Conv, strided, ints{2, 2, 4, 3}, ints{2, 2, 3, 2}, ints{2}),
		conv("Conv/grouped", tensor.Conv, tensor.ConvOptions{Stride: ints{4}, Dilation: ints{2}, Groups: 2, Same: true}, ints{4, 9}, ints{2, 2, 3}, ints{2}),
		conv("Conv/3d", tensor.Conv, tensor.ConvOptions{}, ints{1, 2, 3, 2}, ints{2, 1, 2, 2, 1}, ints{2}),
		conv("ConvTranspose", tensor.ConvTranspose, strided, ints{2, 2, 3}, ints{2, 1, 3, 2}, ints{1}),
		conv("Conv/skipping", tensor.Conv, tensor.ConvOptions{Stride: ints{2}}, ints{2, 3, 4}, ints{2, 2, 1, 1}, ints{2}),
		unary("MaxPool/after ReLU", func(x T) T { return tensor.MaxPool(x.ReLU(), tensor.PoolOptions{Size: ints{2}}) }, 3, 6),
		unary("Im2Col", func(x T) T { return tensor.Im2Col(x, ints{3, 2}, strided) }, 2, 4, 3),
		pool("MaxPool/tiling", tensor.MaxPool, tensor.PoolOptions{Size: ints{2, 2}}),
		pool("MinPool/overlapping", tensor.MinPool, tensor.PoolOptions{Size: ints{3, 2}, Stride: ints{2, 1}, Padding: ints{1}, Dilation: ints{1, 2}}),
		pool("AvgPool", tensor.AvgPool, tensor.PoolOptions{Size: ints{2, 3}, Stride: ints{3, 2}, Padding: ints{1}, Ceil: true, ExcludePadding: true}),
		unary("AdaptiveAvgPool", func(x T) T { return tensor.AdaptiveAvgPool(x, 3, 2) }, 1, 5, 4),
		unary("AdaptiveMaxPool", func(x T) T { return tensor.AdaptiveMaxPool(x, 3) }, 2, 5),
		unary("Interpolate/nearest", func(x T) T { return tensor.Interpolate(x, tensor.InterpolateOptions{Size: ints{4, 5}}) }, 1, 1, 2, 3),
		unary("Interpolate/linear", func(x T) T {
			return tensor.Interpolate(x, tensor.InterpolateOptions{Scale: []float64{1.5}, Linear: true})
		}, 1, 1, 2, 3),
		unary("Interpolate/whole factors", func(x T) T {
			return tensor.Interpolate(x, tensor.InterpolateOptions{Size: ints{6, 6}, Linear: true})
		}, 1, 1, 2, 3),

		{"LayerNorm", []ints{{2, 4}, {4}, {4}}, func(x []T) T { return tensor.LayerNorm(x[0], ints{4}, x[1], x[2], 0.1) }},
		{"RMSNorm", []ints{{2, 4}, {4}}, func(x []T) T { return tensor.RMSNorm(x[0], ints{4}, x[1], 0.1) }},
		{"GroupNorm", []ints{{2, 4, 2}, {4}, {4}}, func(x []T) T { return tensor.GroupNorm(x[0], 2, x[1], x[2], 0.1) }},
		{"BatchNorm", []ints{{3, 2, 2}, {2}, {2}}, func(x []T) T {
			y, mean, variance := tensor.BatchNorm(x[0], x[1], x[2], 0.1)
			return y.Add(mean.Mul(variance))
		}},
		{"BatchNormWith", []ints{{3, 2}, {2}, {2}}, func(x []T) T { return tensor.BatchNormWith(x[0], x[1], x[2].Exp(), x[1], nil, 0.1) }},

		attention("Attention/causal", tensor.AttentionOptions{Causal: true}),
		attention("Attention/masked row", tensor.AttentionOptions{Mask: tensor.From([][]bool{{true, false, true}, {false, false, false}})}),
		attention("Attention/dropout", tensor.AttentionOptions{Dropout: 0.25, Key: tensor.NewKey(1)}),
		{"Attention/bias", []ints{{2, 2, 3}, {3, 3}, {3, 2}, {2, 1, 3}}, func(x []T) T {
			return tensor.Attention(x[0], x[1], x[2], tensor.AttentionOptions{Mask: x[3], Scale: 0.9})
		}},
	}
}

// operands draws a Float64 value for each operand, with lead in front of its shape.
func (op networkOp) operands(seed uint64, lead ...int) []*tensor.Tensor {
	x := make([]*tensor.Tensor, len(op.shapes))
	for i, shape := range op.shapes {
		x[i] = tensor.Normal(tensor.NewKey(seed<<8+uint64(i)), tensor.Float64, slices.Concat(lead, shape)...)
	}
	return x
}

// energy is a single value that is not linear in the result.
func (op networkOp) energy(x []*tensor.Tensor) *tensor.Tensor { return op.f(x).Sin().Sum() }

func wantNetworkValue(t *testing.T, what string, got, want *tensor.Tensor, tolerance float64) {
	t.Helper()
	if !slices.Equal(got.Shape(), want.Shape()) || !got.Cast(tensor.Float64).AllClose(want.Cast(tensor.Float64), tolerance, tolerance) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestNetworkDerivatives(t *testing.T) {
	for _, op := range networkOps() {
		t.Run(op.name, func(t *testing.T) {
			f, x := op.energy, op.operands(0)
			for order, name := range []string{"the first derivative", "the second", "the third"} {
				const step = 1e-6
				direction, grad := op.operands(uint64(order+1)), tensor.Grad(f)
				moved := func(by float64) *tensor.Tensor {
					y := slices.Clone(x)
					for i := range y {
						y[i] = y[i].Add(direction[i].Mul(by))
					}
					return f(y)
				}
				want := moved(step).Sub(moved(-step)).Div(2 * step)
				f = func(x []*tensor.Tensor) *tensor.Tensor {
					slope := tensor.Zeros(tensor.Float64)
					for i, g := range grad(x) {
						slope = slope.Add(g.Mul(direction[i]).Sum())
					}
					return slope
				}
				wantNetworkValue(t, name, f(x), want, 1e-6)
			}
		})
	}
}

func TestNetworkPerSampleGradients(t *testing.T) {
	for _, op := range networkOps() {
		t.Run(op.name, func(t *testing.T) {
			grad, batch := tensor.Grad(op.energy), op.operands(0, 2)
			got, err := tensor.Compile(func(_ *tensor.Pass, x []*tensor.Tensor) []*tensor.Tensor {
				return tensor.Vmap(grad)(x)
			}).Run(t.Context(), batch)
			if err != nil {
				t.Fatal(err)
			}
			sample := make([]*tensor.Tensor, len(batch))
			for i := range sample {
				sample[i] = batch[i].Select(0, 1)
			}
			for i, want := range grad(sample) {
				wantNetworkValue(t, "a sample's gradient", got[i].Select(0, 1), want, 1e-12)
			}
		})
	}
}

func TestNetworkHalfPrecision(t *testing.T) {
	for _, op := range networkOps() {
		t.Run(op.name, func(t *testing.T) {
			half, wide := op.operands(0), op.operands(0)
			for i := range half {
				half[i] = half[i].Cast(tensor.Float16)
				wide[i] = half[i].Cast(tensor.Float64)
			}
			got, pull := tensor.VJP(op.f, half)
			want, pullWide := tensor.VJP(op.f, wide)
			wantNetworkValue(t, "the value", got, want, 2e-3)
			if got.DType() != tensor.Float16 && op.name != "BatchNorm" { // that case adds Float32 statistics
				t.Errorf("the value is %v, want float16", got.DType())
			}
			grads := pull(got)
			for i, grad := range pullWide(got) {
				wantNetworkValue(t, "a gradient", grads[i], grad, 1e-2)
			}
		})
	}
}

func TestNetworkExtremes(t *testing.T) {
	type T = *tensor.Tensor
	inf := float32(math.Inf(1))
	slope := func(f func(T) T) func(T) T { return tensor.Grad(func(x T) T { return f(x).Sum() }) }
	entropy := func(x T) T { return tensor.CrossEntropy(x, tensor.From(0)) }
	maxPool := func(x T) T { return tensor.MaxPool(x, tensor.PoolOptions{Size: []int{2}, Padding: []int{1}}) }
	layerNorm := func(x T) T { return tensor.LayerNorm(x, x.Shape(), nil, nil, 0) }
	// The mask swallows the scores, and so spreads the weights evenly.
	swamped := func(v T) T {
		zeros := tensor.Zeros(tensor.Float32, 2, 1)
		return tensor.Attention(zeros, zeros, v, tensor.AttentionOptions{Mask: tensor.Full(tensor.Float32, -1e30, 2)})
	}
	type extreme struct {
		name      string
		got, want T
	}
	cases := []extreme{
		{"the cross-entropy of huge logits", entropy(tensor.From([]float32{1e10, 1e10, -inf})), tensor.From(math.Ln2)},
		{"its gradient", slope(entropy)(tensor.From([]float32{1e10, 1e10, -inf})), tensor.From([]float32{-0.5, 0.5, 0})},
		{"the gradient of ties", slope(maxPool)(tensor.From([][]float32{{-inf, 3, 3, 1}})), tensor.From([][]float32{{1, 1, 0, 1}})},
		{"adaptive windows of which a late one is longest", tensor.AdaptiveAvgPool(tensor.From([][]float32{{1, 3}}), 5), tensor.From([][]float32{{1, 1, 2, 3, 3}})},
		{"a line stretched threefold", tensor.Interpolate(tensor.From([][][]float32{{{0, 3}}}), tensor.InterpolateOptions{Size: []int{6}, Linear: true}),
			tensor.From([][][]float32{{{0, 0, 1, 2, 3, 3}}})},
		{"a norm far from 0", layerNorm(tensor.From([]float32{1e6 - 1, 1e6 + 1})), tensor.From([]float32{-1, 1})},
		{"a norm whose squares overflow float16", layerNorm(tensor.From([]float32{-6e4, 6e4}).Cast(tensor.Float16)), tensor.From([]float32{-1, 1})},
		{"the gradient under a huge mask", slope(swamped)(tensor.Ones(tensor.Float32, 2, 1)), tensor.Ones(tensor.Float32, 2, 1)},
		{"the float16 gradient of a common id", slope(func(x T) T {
			return tensor.Embedding(x, tensor.Zeros(tensor.Int32, 4096))
		})(tensor.Ones(tensor.Float16, 1, 1)), tensor.From([][]float32{{4096}})},
		{"the gradient of dropping all", slope(func(x T) T {
			return tensor.Dropout(tensor.NewKey(0), x, 1)
		})(tensor.Ones(tensor.Float32, 3)), tensor.Zeros(tensor.Float32, 3)},
	}
	for _, op := range networkOps()[:7] {
		f := func(x T) T { return op.f([]T{x}) }
		cases = append(cases, extreme{op.name + "'s curvature far out", slope(slope(f))(tensor.From([]float32{-1000, 1000})), tensor.Zeros(tensor.Float32, 2)})
	}
	for _, c := range cases {
		wantNetworkValue(t, c.name, c.got, c.want, 1e-6)
	}
}

func TestMaxPoolAfterReLU(t *testing.T) {
	// Only the real ReLU may move past the pooling.
	impostor := tensor.Fuse("relu", (*tensor.Tensor).Abs)
	x, window := tensor.From([][]float32{{-3, -1, -5, 2, 4, 4}}).Track(), tensor.PoolOptions{Size: []int{2}}
	wantNetworkValue(t, "the pooled magnitude", tensor.MaxPool(impostor(x), window), tensor.From([][]float32{{3, 5, 4}}), 0)
	y := tensor.MaxPool(x.ReLU(), window)
	wantNetworkValue(t, "the value", y, tensor.From([][]float32{{0, 2, 4}}), 0)
	wantNetworkValue(t, "the gradient", y.Sum().Backward().Of(x), tensor.From([][]float32{{0, 0, 0, 1, 1, 0}}), 0)
}

func TestDropoutMask(t *testing.T) {
	x := tensor.Ones(tensor.Float32, 64, 64).Track()
	y := tensor.Dropout(tensor.NewKey(7), x, 0.2)
	wantNetworkValue(t, "the gradient", y.Sum().Backward().Of(x), y, 0)
	wantNetworkValue(t, "the greatest element", y.Max(), tensor.From(1.25), 0)
	wantNetworkValue(t, "the mean", y.Mean(), tensor.From(1.0), 0.015) // four standard deviations
	if other := tensor.Dropout(tensor.NewKey(8), x, 0.2); other.AllClose(y, 0, 0) {
		t.Error("two keys drop the same elements")
	}
}

func TestNetworkErrors(t *testing.T) {
	ones := func(shape ...int) *tensor.Tensor { return tensor.Ones(tensor.Float32, shape...) }
	image, kernel := ones(1, 3, 4, 4), ones(2, 3, 3, 3)
	for want, f := range map[string]func(){
		"shape [1 2 4 4] has 2 channels":   func() { tensor.Conv(ones(1, 2, 4, 4), kernel, nil, tensor.ConvOptions{}) },
		"does not fit an axis of length 4": func() { tensor.Conv(image, kernel, nil, tensor.ConvOptions{Dilation: []int{2}}) },
		"the stride is 0":                  func() { tensor.Conv(image, kernel, nil, tensor.ConvOptions{Stride: []int{0}}) },
		"the bias has shape [3]":           func() { tensor.Conv(image, kernel, ones(3), tensor.ConvOptions{}) },
		"the output padding is 1":          func() { tensor.ConvTranspose(ones(2, 4, 4), kernel, nil, tensor.ConvOptions{OutputPadding: []int{1}}) },
		"and then 1 spatial axes":          func() { tensor.MaxPool(image, tensor.PoolOptions{Size: []int{2}}) },
		"could hold no element":            func() { tensor.AvgPool(image, tensor.PoolOptions{Size: []int{2, 2}, Padding: []int{2}}) },
		"the columns have shape [4 8]":     func() { tensor.Col2Im(ones(4, 8), []int{4, 4}, []int{2, 2}, tensor.ConvOptions{}) },
		"the scale NaN":                    func() { tensor.Interpolate(image, tensor.InterpolateOptions{Scale: []float64{math.NaN()}}) },
		"has shape [3], want [4]":          func() { tensor.LayerNorm(image, []int{4}, ones(3), nil, 0) },
		"do not divide into 2 groups":      func() { tensor.GroupNorm(image, 2, nil, nil, 0) },
		"one value in each channel":        func() { tensor.BatchNorm(ones(1, 3), nil, nil, 0) },
		"where groups divides heads":       func() { tensor.Attention(image, ones(2, 4, 4), ones(2, 4, 4), tensor.AttentionOptions{}) },
		"the mask is float32[3]":           func() { tensor.Attention(image, image, image, tensor.AttentionOptions{Mask: ones(3)}) },
		"label 4294967296 is out of range": func() { tensor.CrossEntropy(ones(2, 3), tensor.From([]int64{0, 1 << 32})) },
		"id -1 is out of range":            func() { tensor.Embedding(ones(2, 3), tensor.From([]int{-1})) },
		"probability is 1.5":               func() { tensor.Dropout(tensor.NewKey(0), image, 1.5) },
	} {
		if err := tensor.Try(f); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}

// Values are few, so that many tie, with one another and with the padding.
func TestOverlappingMaxPoolPicksTheFirstGreatest(t *testing.T) {
	const height, width = 11, 38
	x := make([]float64, height*width)
	for i := range x {
		x[i] = []float64{math.Inf(-1), math.Inf(-1), math.Inf(-1), 0, 1}[i*i%23%5]
	}
	for _, c := range []struct{ size, stride, padding, dilation int }{{3, 2, 1, 1}, {3, 1, 1, 1}, {3, 2, 0, 1}, {5, 3, 2, 1}, {4, 3, 1, 1}, {3, 1, 1, 2}} {
		image := tensor.FromSlice(x).Reshape(1, height, width).Track()
		y, indices := tensor.MaxPoolIndices(image, tensor.PoolOptions{
			Size: []int{c.size, c.size}, Stride: []int{c.stride}, Padding: []int{c.padding}, Dilation: []int{c.dilation}, Ceil: c.size == 4,
		})
		winners, slope := make([]int64, y.Size()), make([]float64, len(x))
		for o := range winners {
			best := -1
			for tap := range c.size * c.size {
				i, j := o/y.Dim(2)*c.stride+tap/c.size*c.dilation-c.padding, o%y.Dim(2)*c.stride+tap%c.size*c.dilation-c.padding
				if i >= 0 && i < height && j >= 0 && j < width && (best < 0 || x[i*width+j] > x[best]) {
					best = i*width + j
				}
			}
			winners[o], slope[best] = int64(best), slope[best]+float64(o)
		}
		wantSame(t, fmt.Sprint("the winners of ", c), indices.Reshape(-1), winners)
		seed := tensor.Arange(tensor.Float64, 0, y.Size()).Reshape(y.Shape()...)
		wantSame(t, fmt.Sprint("the gradient of ", c), y.Backward(seed).Of(image).Reshape(-1), slope)
	}
}
