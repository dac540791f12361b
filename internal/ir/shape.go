package ir

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// MaxRank is the most axes that a tensor can have.
const MaxRank = 32

// Axes is a set of axes.
type Axes uint32

// AllAxes returns the axes below rank.
func AllAxes(rank int) Axes { return Axes(uint64(1)<<rank - 1) }

// Has reports whether axis is in a.
func (a Axes) Has(axis int) bool { return a>>axis&1 != 0 }

// Count returns the number of axes in a.
func (a Axes) Count() int { return bits.OnesCount32(uint32(a)) }

// List returns the axes in order.
func (a Axes) List() []int {
	list := make([]int, 0, a.Count())
	for ; a != 0; a &= a - 1 {
		list = append(list, bits.TrailingZeros32(uint32(a)))
	}
	return list
}

// A Type is a tensor's dtype and shape. Shapes are shared and never modified.
type Type struct {
	DType DType
	Shape []int
}

func (t Type) String() string { return fmt.Sprintf("%v%v", t.DType, t.Shape) }

// Size returns the number of elements.
func (t Type) Size() int { return Size(t.Shape) }

// Bytes returns the memory that the elements take when stored densely.
func (t Type) Bytes() int { return t.Size() * t.DType.Size() }

// Equal reports whether t and u have the same dtype and shape.
func (t Type) Equal(u Type) bool { return t.DType == u.DType && slices.Equal(t.Shape, u.Shape) }

// Size returns the number of elements in shape.
func Size(shape []int) int {
	size := 1
	for _, n := range shape {
		size *= n
	}
	return size
}

// CheckShape refuses a shape with a negative length, too many axes, or more bytes than an int counts.
func CheckShape(shape []int) error {
	if len(shape) > MaxRank {
		return fmt.Errorf("shape has %d axes, and the most is %d", len(shape), MaxRank)
	}
	size := 1
	for _, n := range shape {
		if n < 0 {
			return fmt.Errorf("shape %v has a negative length", shape)
		}
		if n > math.MaxInt/8/size {
			return fmt.Errorf("shape %v has too many elements to count", shape)
		}
		size *= max(n, 1)
	}
	return nil
}

// BroadcastShapes returns the shape that a and b both stretch to, by NumPy's rule.
func BroadcastShapes(a, b []int) ([]int, bool) {
	if len(a) < len(b) {
		a, b = b, a
	}
	shape := a
	for i, n := range b {
		switch i += len(a) - len(b); {
		case n == 1 || n == a[i]:
		case a[i] == 1:
			shape = WithLen(shape, i, n)
		default:
			return nil, false
		}
	}
	return shape, true
}

// WithLen returns a copy of shape in which axis has length n.
func WithLen(shape []int, axis, n int) []int {
	shape = slices.Clone(shape)
	shape[axis] = n
	return shape
}

// Reduced returns a copy of shape in which each of axes has length 1.
func Reduced(shape []int, axes Axes) []int {
	shape = slices.Clone(shape)
	for i := range shape {
		if axes.Has(i) {
			shape[i] = 1
		}
	}
	return shape
}

// Permute returns the elements of s in the given order.
func Permute(s, order []int) []int {
	out := make([]int, len(order))
	for i, from := range order {
		out[i] = s[from]
	}
	return out
}

// Inverse returns the order that undoes a [Permute] by order.
func Inverse(order []int) []int {
	back := make([]int, len(order))
	for i, axis := range order {
		back[axis] = i
	}
	return back
}

// GCD returns the greatest common divisor of two lengths.
func GCD(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// Emptied returns s with no elements, for reuse. What it held is no longer reachable through it.
func Emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}
