package tensor

import (
	"math"
	"slices"

	"github.com/slope/slope/internal/ir"
)

// InterpolateOptions are the settings of [Interpolate]. One of Size and Scale is required.
// Each list has one value for all spatial axes, or one for each.
type InterpolateOptions struct {
	Size  []int     // the result's lengths
	Scale []float64 // what to multiply the lengths by, rounding down
	// Linear blends the two nearest elements on each axis, which on images is bilinear. The default is PyTorch's "nearest".
	Linear bool
	// Cubic blends the four nearest elements on each axis, as PyTorch's "bicubic" does. It can overshoot them.
	Cubic bool
	// AlignCorners, with Linear or Cubic, lines up the centres of the corner elements, and not their outer edges.
	AlignCorners bool
	// Centered, with neither, takes the element under each result's centre and not under its
	// leading edge, as image libraries do. It is PyTorch's "nearest-exact".
	Centered bool
}

// Interpolate resizes the 1 to 3 spatial axes of x, which is (batch, channels, spatial...).
func Interpolate(x *Tensor, o InterpolateOptions) *Tensor {
	rank, blends := x.Rank()-2, o.Linear || o.Cubic
	switch {
	case rank < 1 || rank > ir.MaxSpatial || slices.Contains(x.shape()[2:], 0):
		fail("the input has shape %v, want (batch, channels) and 1 to %d spatial axes that are not empty", x.shape(), ir.MaxSpatial)
	case (len(o.Size) == 0) == (len(o.Scale) == 0):
		fail("got Size %v and Scale %v, want one of them", o.Size, o.Scale)
	case len(o.Scale) > 1 && len(o.Scale) != rank:
		fail("the scale %v has %d values, want 1 or %d for shape %v", o.Scale, len(o.Scale), rank, x.shape())
	case o.Linear && o.Cubic:
		fail("got both Linear and Cubic, want at most one")
	case o.AlignCorners && !blends, o.Centered && blends:
		fail("AlignCorners goes only with Linear or Cubic, and Centered only with neither")
	}
	c := resizing{shape: perAxis("size", o.Size, rank, 1), blends: blends, cubic: o.Cubic, aligned: o.AlignCorners, centred: o.Centered}
	for i, n := range x.shape()[2:] {
		c.step[i] = float64(n) / float64(c.shape[i])
		if len(o.Scale) > 0 {
			scale := o.Scale[i%len(o.Scale)]
			length := float64(n) * scale
			if fits := length >= 1 && length <= maxWindowSetting; !fits {
				fail("the scale %v gives an axis of shape %v the length %v, want 1 to %d", scale, x.shape(), length, maxWindowSetting)
			}
			c.shape[i], c.step[i] = int(length), 1/scale
		}
	}
	return call(c, x)
}

type resizing struct {
	shape                           [ir.MaxSpatial]int
	step                            [ir.MaxSpatial]float64 // how far apart the result's elements are in x
	blends, cubic, aligned, centred bool
}

func (c resizing) define(in []*Tensor) []*Tensor {
	x, resize := in[0], c.nearest
	if c.blends {
		x, resize = x.widened(), c.blended
	}
	// The last axis is gathered an element at a time, so its turn comes when there are fewest.
	var shrinking, growing []int
	for axis := 2; axis < x.Rank(); axis++ {
		if c.shape[axis-2] < x.Dim(axis) {
			shrinking = append(shrinking, axis)
		} else {
			growing = slices.Insert(growing, 0, axis)
		}
	}
	for _, axis := range slices.Concat(shrinking, growing) {
		x = resize(x, axis, c.shape[axis-2], c.step[axis-2])
	}
	if c.blends {
		return narrowed(x, in[0])
	}
	return one(x)
}

func (c resizing) nearest(x *Tensor, axis, length int, step float64) *Tensor {
	n := x.Dim(axis)
	// PyTorch's "nearest" disregards the scale if the length stays or doubles.
	if length%n == 0 && (step == float64(n)/float64(length) || !c.centred && length <= 2*n) {
		x = x.Unsqueeze(axis + 1)
		return x.Broadcast(ir.WithLen(x.shape(), axis+1, length/n)...).mergedWithNext(axis)
	}
	// It also counts in Float32, whose rounding decides the places that fall on a boundary.
	d := Float32
	if max(n, length) > 1<<23 {
		d = Float64
	}
	at := x.countingAlong(axis, length, d)
	if c.centred {
		at = at.Add(0.5)
	}
	return x.gatherAlong(axis, Minimum(at.Mul(step).Cast(Int64), n-1))
}

func (c resizing) blended(x *Tensor, axis, length int, step float64) *Tensor {
	n := x.Dim(axis)
	if n == length && (!c.cubic || step == 1) {
		return x
	}
	if factor := length / n; !c.cubic && !c.aligned && length%n == 0 && step == 1/float64(factor) && factor <= maxStretch {
		return stretched(x, axis, factor)
	}
	at := x.countingAlong(axis, length, Float64)
	if c.aligned {
		at = at.Mul(float64(n-1) / float64(max(length-1, 1)))
	} else {
		at = at.Add(0.5).Mul(step).Sub(0.5)
	}
	if c.cubic {
		return cubicAt(x, axis, at)
	}
	at = Maximum(at, 0)
	left := Minimum(at.Cast(Int32), n-1)
	share := at.Sub(left).Cast(x.DType())
	// With one gather for both neighbours, the gradient is one scatter.
	pairs := x.gatherAlong(axis, Concat(axis, left, Minimum(left.Add(1), n-1))).Unflatten(axis, 2, length)
	return pairs.Mul(Stack(axis, Sub(1, share), share)).Sum(axis)
}

// maxStretch bounds the size of the graph that stretched makes.
const maxStretch = 16

// stretched is blended for a whole factor, where the elements' neighbours are slices, and need no gather.
func stretched(x *Tensor, axis, factor int) *Tensor {
	n := x.Dim(axis)
	padded := Concat(axis, x.slice(axis, 0, 1, 1), x, x.slice(axis, n-1, 1, 1))
	parts := make([]*Tensor, factor)
	for i := range parts {
		offset, start := (float64(i)+0.5)/float64(factor)-0.5, 2
		if offset < 0 {
			start = 0
		}
		share := math.Abs(offset)
		parts[i] = x.Mul(1 - share).Add(padded.slice(axis, start, n, 1).Mul(share))
	}
	return Stack(axis+1, parts...).mergedWithNext(axis)
}

// cubicAt reads axis at fractional places by Keys's cubic convolution. Past an end, the last element repeats.
func cubicAt(x *Tensor, axis int, at *Tensor) *Tensor {
	const a = -0.75
	sum := Zeros(x.DType())
	for tap := -1; tap <= 2; tap++ {
		place := at.Floor().Add(tap)
		d := place.Sub(at).Abs()
		weight := d.Mul(a + 2).Sub(a + 3).Mul(d.Square()).Add(1)
		if tap == -1 || tap == 2 {
			weight = d.Sub(1).Mul(d.Sub(2).Square()).Mul(a)
		}
		sum = sum.Add(x.gatherAlong(axis, place.Cast(Int32).Clamp(0, x.Dim(axis)-1)).Mul(weight.Cast(x.DType())))
	}
	return sum
}
