package nn

import (
	"math/rand/v2"

	"github.com/slope/slope/tensor"
)

// The activations as layers. Each applies the Tensor method of its name.
var (
	ReLU       Func = (*tensor.Tensor).ReLU
	Tanh       Func = (*tensor.Tensor).Tanh
	Sigmoid    Func = (*tensor.Tensor).Sigmoid
	LogSigmoid Func = (*tensor.Tensor).LogSigmoid
	SiLU       Func = (*tensor.Tensor).SiLU
	GELU       Func = (*tensor.Tensor).GELU
	GELUTanh   Func = (*tensor.Tensor).GELUTanh
)

// LeakyReLU returns [tensor.Tensor.LeakyReLU] as a layer.
func LeakyReLU(slope float64) Func {
	return func(x *tensor.Tensor) *tensor.Tensor { return x.LeakyReLU(slope) }
}

// ELU returns [tensor.Tensor.ELU] as a layer.
func ELU(alpha float64) Func { return func(x *tensor.Tensor) *tensor.Tensor { return x.ELU(alpha) } }

// Softplus returns [tensor.Tensor.Softplus] as a layer, with a threshold of 20.
func Softplus(beta float64) Func {
	return func(x *tensor.Tensor) *tensor.Tensor { return x.Softplus(beta, 20) }
}

// Softmax returns [tensor.Tensor.Softmax] as a layer.
func Softmax(axis int) Func { return func(x *tensor.Tensor) *tensor.Tensor { return x.Softmax(axis) } }

// LogSoftmax returns [tensor.Tensor.LogSoftmax] as a layer.
func LogSoftmax(axis int) Func {
	return func(x *tensor.Tensor) *tensor.Tensor { return x.LogSoftmax(axis) }
}

// PReLU is a leaky ReLU that learns its slopes.
type PReLU struct{ Weight *tensor.Var }

// NewPReLU returns a PReLU with one slope, or one for each of the channels on axis 1.
func NewPReLU(channels int) *PReLU {
	l := &PReLU{newParam(channels)}
	l.Reset(nil)
	return l
}

// Reset sets the slopes to 0.25.
func (l *PReLU) Reset(*rand.Rand) { Constant(0.25).Fill(l.Weight) }

// Forward returns x, times its slope where it is negative.
func (l *PReLU) Forward(p *tensor.Pass, x *tensor.Tensor) *tensor.Tensor {
	needLayer(l)
	return x.PReLU(p.Get(l.Weight))
}

// Dropout zeroes each element with this chance in training, and scales up the rest: nn.Dropout(0.1).
type Dropout float64

// Forward returns x itself outside training.
func (d Dropout) Forward(p *tensor.Pass, x *tensor.Tensor) *tensor.Tensor {
	if fraction("the dropout rate", float64(d)) == 0 || !p.Training() {
		return x
	}
	return tensor.Dropout(p.Key(), x, float64(d))
}
