package tensor

import (
	"slices"

	"github.com/slope/slope/internal/ir"
)

// A Tensor is an immutable array with any number of axes. It is safe for concurrent use.
type Tensor struct {
	layout *ir.Layout
	ref    ir.Ref

	// trace is set if the tensor stands for a value that is not known yet.
	// Then only the type in its layout and the device in its ref have meaning.
	trace *trace
	// since is the serial number of the oldest tracked leaf that it depends on, or 0.
	since uint64
	// origin is how it was computed. It is kept only for traced and tracked tensors, and to hold a stamp.
	origin *origin
}

// DType returns the type of t's elements.
func (t *Tensor) DType() DType { return t.given().layout.DType }

// Shape returns the length of each axis.
func (t *Tensor) Shape() []int { return slices.Clone(t.shape()) }

// Rank returns the number of axes.
func (t *Tensor) Rank() int { return len(t.given().layout.Shape) }

// Dim returns the length of an axis. Negative axes count from the last.
func (t *Tensor) Dim(axis int) int { return t.shape()[t.axis(axis)] }

// Size returns the number of elements.
func (t *Tensor) Size() int { return t.given().layout.Size() }

// shape is Shape without the copy.
func (t *Tensor) shape() []int { return t.given().layout.Shape }

// given returns t, and refuses nil and the zero Tensor. The failure is out of line, so that the accessors are inlined.
func (t *Tensor) given() *Tensor {
	if t == nil || t.layout == nil {
		refuseNil(t)
	}
	return t
}

//go:noinline
func refuseNil(t *Tensor) {
	if t == nil {
		fail("got a nil tensor")
	}
	fail("got a zero Tensor, which has no value: make one with From, Zeros or the like")
}

// axis resolves a negative axis and checks the range.
func (t *Tensor) axis(axis int) int { return t.axisOf(axis, t.Rank()) }

// axisOf is axis for an op that numbers rank axes, such as one that adds an axis to t.
func (t *Tensor) axisOf(axis, rank int) int {
	if axis < -rank || axis >= rank {
		fail("axis %d is out of range for shape %v, which has %d axes", axis, t.shape(), t.Rank())
	}
	if axis < 0 {
		return axis + rank
	}
	return axis
}

// plain returns t's value with no history.
func (t *Tensor) plain() *Tensor {
	if t.origin == nil {
		return t
	}
	return &Tensor{layout: t.layout, ref: t.ref}
}
