package nn

import (
	"math/rand/v2"
	"reflect"
	"slices"

	"github.com/slope/slope/tensor"
)

// A Layer maps one tensor to another.
type Layer interface {
	Forward(p *tensor.Pass, x *tensor.Tensor) *tensor.Tensor
}

// needLayer refuses a nil layer, such as a field of a model that was never set.
func needLayer[L any](l *L) {
	if l == nil {
		fail("the %T is nil: make it with its constructor", l)
	}
}

func isNil(l Layer) bool {
	v := reflect.ValueOf(l)
	return l == nil || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()
}

// A Func is a layer with no state, such as nn.Func((*tensor.Tensor).Sin).
type Func func(*tensor.Tensor) *tensor.Tensor

// Forward returns f(x).
func (f Func) Forward(_ *tensor.Pass, x *tensor.Tensor) *tensor.Tensor {
	if f == nil {
		fail("the Func is nil: for none, use Identity")
	}
	return f(x)
}

// Sequential runs its layers in order. They are named 0, 1 and so on.
type Sequential []Layer

// Forward gives each layer the result of the one before.
func (s Sequential) Forward(p *tensor.Pass, x *tensor.Tensor) *tensor.Tensor {
	for i, layer := range s {
		if isNil(layer) {
			fail("layer %d of %d is nil: for none, use Identity", i, len(s))
		}
		x = layer.Forward(p, x)
	}
	return x
}

// NewMLP returns Linear layers from each width to the next, with activation between them.
// An activation that has parameters shares them among its places.
func NewMLP(rng *rand.Rand, activation Layer, widths ...int) Sequential {
	if len(widths) < 2 {
		fail("got the widths %v, want at least those of the input and the output", widths)
	}
	if isNil(activation) {
		fail("the activation is nil: for none, pass Identity")
	}
	var s Sequential
	for i, out := range widths[1:] {
		s = append(s, NewLinear(rng, widths[i], out), activation)
	}
	return slices.Clip(s[:len(s)-1])
}

// Repeated returns a sequence of n layers, each from its own call of build.
func Repeated[L Layer](n int, build func() L) Sequential {
	var s Sequential
	for range n {
		s = append(s, build())
	}
	return s
}

// Residual adds a skip connection around Main.
type Residual struct {
	Main Layer
	Skip Layer // projects the input to Main's shape; nil for the identity
}

// Forward returns Main(x) + Skip(x), which must have one shape.
func (r Residual) Forward(p *tensor.Pass, x *tensor.Tensor) *tensor.Tensor {
	if isNil(r.Main) {
		fail("a Residual's Main is nil")
	}
	y := r.Main.Forward(p, x)
	if r.Skip != nil {
		x = r.Skip.Forward(p, x)
	}
	if !slices.Equal(x.Shape(), y.Shape()) {
		fail("a Residual's Main gives shape %v and its Skip %v: project the skip to match", y.Shape(), x.Shape())
	}
	return y.Add(x)
}

// Split gives its input to each of several layers. They are named 0, 1 and so on.
type Split []Layer

// Forward returns the result of each layer.
func (s Split) Forward(p *tensor.Pass, x *tensor.Tensor) []*tensor.Tensor {
	results := make([]*tensor.Tensor, len(s))
	for i, layer := range s {
		if isNil(layer) {
			fail("branch %d of %d is nil: for none, use Identity", i, len(s))
		}
		results[i] = layer.Forward(p, x)
	}
	return results
}

// Merge is a layer that joins the results of a [Split].
type Merge struct {
	Split
	Join func([]*tensor.Tensor) *tensor.Tensor
}

// Forward returns the joined results of the branches.
func (m Merge) Forward(p *tensor.Pass, x *tensor.Tensor) *tensor.Tensor {
	if len(m.Split) == 0 {
		fail("a Merge has no branches")
	}
	if m.Join == nil {
		fail("a Merge's Join is nil: make the Merge with a Split's Add, Mul or Concat")
	}
	return m.Join(m.Split.Forward(p, x))
}

// Add returns a layer that adds the results of the branches.
func (s Split) Add() Merge { return s.folded(tensor.Add) }

// Mul returns a layer that multiplies the results of the branches, as a gate does.
func (s Split) Mul() Merge { return s.folded(tensor.Mul) }

// Concat returns a layer that joins the results of the branches along axis.
func (s Split) Concat(axis int) Merge {
	return Merge{s, func(parts []*tensor.Tensor) *tensor.Tensor { return tensor.Concat(axis, parts...) }}
}

func (s Split) folded(op func(a, b *tensor.Tensor) *tensor.Tensor) Merge {
	return Merge{s, func(parts []*tensor.Tensor) *tensor.Tensor {
		result := parts[0]
		for _, part := range parts[1:] {
			result = op(result, part)
		}
		return result
	}}
}

// Layers that only pass on or reshape their input.
var (
	// Identity returns its input.
	Identity Func = func(x *tensor.Tensor) *tensor.Tensor { return x }
	// Flatten joins all axes but the first.
	Flatten Func = func(x *tensor.Tensor) *tensor.Tensor { return x.Reshape(x.Dim(0), size(x.Shape()[1:])) }
)
