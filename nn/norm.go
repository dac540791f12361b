package nn

import (
	"math/rand/v2"

	"github.com/slope/slope/tensor"
)

// Affine is what the norms share: a learned scale and shift, either of which may be nil.
type Affine struct {
	Weight, Bias *tensor.Var
	Eps          float64 // added to the variance
}

const defaultEps = 1e-5

func normConfig(opts []Option, takes ...string) config {
	return configure(config{eps: defaultEps, momentum: 0.1}, opts, append(takes, "Eps", "NoAffine", "NoBias")...)
}

func (c config) affine(n int) Affine {
	a := Affine{Eps: c.eps}
	if !c.noAffine {
		a.Weight, a.Bias = newParam(n), c.bias(n)
		Constant(1).Fill(a.Weight)
	}
	return a
}

// Reset sets the scale to 1 and the shift to 0.
func (a Affine) Reset(*rand.Rand) {
	Constant(1).Fill(a.Weight)
	Constant(0).Fill(a.Bias)
}

// LayerNorm standardises each vector along the last axis.
type LayerNorm struct {
	Affine
	Width int
}

// NewLayerNorm returns a norm of vectors of the given width. It takes [Eps], [NoAffine] and [NoBias], as do the other norms.
func NewLayerNorm(width int, opts ...Option) *LayerNorm { return normConfig(opts).layerNorm(width) }

func (c config) layerNorm(width int) *LayerNorm { return &LayerNorm{c.affine(width), width} }

// Forward normalises (..., width).
func (l *LayerNorm) Forward(p *tensor.Pass, x *tensor.Tensor) *tensor.Tensor {
	needLayer(l)
	return tensor.LayerNorm(x, []int{l.Width}, get(p, l.Weight), get(p, l.Bias), l.Eps)
}

// RMSNorm divides each vector along the last axis by its root mean square. It has no bias.
type RMSNorm LayerNorm

// NewRMSNorm returns a norm of vectors of the given width. Its default [Eps] is float32's, 2⁻²³.
func NewRMSNorm(width int, opts ...Option) *RMSNorm {
	return (*RMSNorm)(NewLayerNorm(width, append([]Option{Eps(0x1p-23), NoBias()}, opts...)...))
}

// Forward normalises (..., width).
func (l *RMSNorm) Forward(p *tensor.Pass, x *tensor.Tensor) *tensor.Tensor {
	needLayer(l)
	return tensor.RMSNorm(x, []int{l.Width}, get(p, l.Weight), l.Eps)
}

// GroupNorm standardises each run of channels of each sample.
type GroupNorm struct {
	Affine
	Groups int
}

// NewGroupNorm returns a norm that cuts channels into groups.
func NewGroupNorm(groups, channels int, opts ...Option) *GroupNorm {
	if groups < 1 || channels%groups != 0 {
		fail("%d groups do not divide %d channels", groups, channels)
	}
	return &GroupNorm{normConfig(opts).affine(channels), groups}
}

// Forward normalises (batch, channels, ...).
func (l *GroupNorm) Forward(p *tensor.Pass, x *tensor.Tensor) *tensor.Tensor {
	needLayer(l)
	return tensor.GroupNorm(x, l.Groups, get(p, l.Weight), get(p, l.Bias), l.Eps)
}

// BatchNorm standardises each channel: in training over the batch, and otherwise by running statistics.
// It is PyTorch's BatchNorm1d, BatchNorm2d and BatchNorm3d.
type BatchNorm struct {
	Affine
	RunningMean, RunningVar, NumBatchesTracked *tensor.Var

	Momentum float64
	// FixedStatistics uses the running statistics in training too, and leaves them as they are.
	FixedStatistics bool
}

// NewBatchNorm returns a norm of so many channels. It also takes [Momentum].
func NewBatchNorm(channels int, opts ...Option) *BatchNorm {
	c := normConfig(opts, "Momentum")
	return &BatchNorm{
		Affine: c.affine(channels), Momentum: c.momentum,
		RunningMean:       tensor.NewState(tensor.Zeros(tensor.Float32, channels)),
		RunningVar:        tensor.NewState(tensor.Ones(tensor.Float32, channels)),
		NumBatchesTracked: tensor.NewState(tensor.Zeros(tensor.Int64)),
	}
}

// Reset forgets the running statistics too.
func (l *BatchNorm) Reset(rng *rand.Rand) {
	l.Affine.Reset(rng)
	Constant(0).Fill(l.RunningMean, l.NumBatchesTracked)
	Constant(1).Fill(l.RunningVar)
}

// Forward normalises (batch, channels, ...).
func (l *BatchNorm) Forward(p *tensor.Pass, x *tensor.Tensor) *tensor.Tensor {
	needLayer(l)
	weight, bias := get(p, l.Weight), get(p, l.Bias)
	old := statistics{p.Get(l.RunningMean), p.Get(l.RunningVar)}
	if !p.Training() || l.FixedStatistics {
		return tensor.BatchNormWith(x, old.mean, old.variance, weight, bias, l.Eps)
	}
	y, mean, variance := tensor.BatchNorm(x, weight, bias, l.Eps)
	if x.Size() > 0 { // an empty batch has no statistics
		next := observe(observation{old, statistics{mean.Detach(), variance.Detach()}, x.Size() / x.Dim(1), l.Momentum})
		p.Set(l.RunningMean, next.mean)
		p.Set(l.RunningVar, next.variance)
	}
	p.Set(l.NumBatchesTracked, p.Get(l.NumBatchesTracked).Add(1))
	return y
}

type statistics struct{ mean, variance *tensor.Tensor }

type observation struct {
	running, batch statistics
	count          int
	momentum       float64
}

var observe = tensor.Fuse("runningStatistics", func(o observation) statistics {
	unbiased := o.batch.variance.Mul(float64(o.count) / float64(o.count-1))
	toward := func(old, x *tensor.Tensor) *tensor.Tensor {
		return old.Cast(x.DType()).Lerp(x, o.momentum).Cast(old.DType())
	}
	return statistics{toward(o.running.mean, o.batch.mean), toward(o.running.variance, unbiased)}
})
