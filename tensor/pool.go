package tensor

import (
	"math"
	"slices"

	"github.com/slope/slope/internal/ir"
)

// PoolOptions are the settings of a pooling, whose input is (batch, channels, spatial...) or (channels, spatial...).
// Only Size is required. The other lists have one value for all spatial axes, or one for each.
type PoolOptions struct {
	Size     []int // a window's length on each of the 1 to 3 spatial axes
	Stride   []int // the distance between windows; by default Size
	Padding  []int // the places added on each side, at most half a window; by default 0
	Dilation []int // the distance between a window's places, except for AvgPool; by default 1
	Ceil     bool  // keep a last window that runs over the edge

	ExcludePadding bool // AvgPool does not count the padding
	Divisor        int  // if not 0, AvgPool divides each window's sum by it
}

func (o *PoolOptions) dilated() bool {
	return slices.ContainsFunc(o.Dilation, func(d int) bool { return d != 1 })
}

func (o *PoolOptions) grid(x *Tensor) ir.Grid {
	rank := len(o.Size)
	shape, size := spatialShape(x, rank), perAxis("window size", o.Size, rank, 1)
	stride, padding, dilation := size, perAxis("padding", o.Padding, rank, 0), perAxis("dilation", o.Dilation, rank, 1)
	if len(o.Stride) > 0 {
		stride = perAxis("stride", o.Stride, rank, 1)
	}
	g := ir.Grid{Rank: rank}
	for i, n := range shape {
		s := ir.Slide{Input: n, Size: size[i], Stride: stride[i], Dilation: dilation[i], Before: padding[i]}
		if 2*s.Before > s.Span() || n == 0 {
			fail("a window of size %d with padding %d could hold no element of shape %v", s.Size, s.Before, x.shape())
		}
		slack := 0
		if o.Ceil {
			slack = s.Stride - 1
		}
		if countWindows(&s, 2*s.Before, slack, x.shape()); (s.Output-1)*s.Stride >= n+s.Before {
			s.Output-- // the last window would start in the padding
		}
		g.Slides[i] = s
	}
	return g
}

// MaxPool returns the greatest element of each window. A NaN wins. Of equal elements, the first gets the gradient.
func MaxPool(x *Tensor, o PoolOptions) *Tensor {
	c := o.extreme(x, ir.ReduceMax)
	// ReLU commutes with the maximum of a window that has an element, gradient and all.
	// Done second it works on fewer elements, which spares the backward pass a sweep over x.
	if before := x.beforeReLU(); before != nil && !o.dilated() {
		return callAll(c, before)[0].ReLU()
	}
	return callAll(c, x)[0]
}

// MinPool is [MaxPool] for the least element.
func MinPool(x *Tensor, o PoolOptions) *Tensor { return callAll(o.extreme(x, ir.ReduceMin), x)[0] }

// MaxPoolIndices is [MaxPool] that also returns where each maximum is: an Int64 index into the flattened spatial axes.
func MaxPoolIndices(x *Tensor, o PoolOptions) (values, indices *Tensor) {
	c := o.extreme(x, ir.ReduceMax)
	out := callAll(c, x)
	return out[0], call(poolIndices{c.Grid}, out[1])
}

func (o *PoolOptions) extreme(x *Tensor, op ir.Op) extremePool {
	if o.ExcludePadding || o.Divisor != 0 {
		fail("only AvgPool takes ExcludePadding and Divisor")
	}
	return extremePool{op, o.grid(x)}
}

// extremePool also gives the winner's row-major place in each window, so that its gradient need not read x.
type extremePool struct {
	op ir.Op
	ir.Grid
}

func (c extremePool) define(in []*Tensor) []*Tensor {
	_, loser := c.op.Combiner(in[0].DType())
	x := slid(c.Grid, paddedFor(c.Grid, in[0], constant(loser)))
	first, taps := in[0].Rank()-c.Rank, x.lastAxes(c.Rank)
	y := x.reduce(c.op, taps)

	place := windowPlaces(x, taps)
	// As in PyTorch, the last NaN wins. The complement of its place ranks below all others.
	winner := Where(x.Ne(x), place.Not(), Where(x.Eq(y), place, math.MaxInt32)).reduce(ir.ReduceMin, taps)
	winner = Maximum(winner, winner.Not())

	// Padding wins only where all places tie, and then the first place past it should.
	if slices.ContainsFunc(c.Axes(), func(s ir.Slide) bool { return s.Before > 0 }) {
		inside := Zeros(Int32)
		for i, s := range c.Axes() {
			skipped := Maximum(Sub(s.Before, x.positions(first+i, Int32).Mul(s.Stride)), 0)
			if s.Dilation > 1 {
				skipped = skipped.Add(s.Dilation - 1).quotient(s.Dilation)
			}
			inside = inside.Mul(s.Size).Add(skipped)
		}
		winner = Maximum(winner, inside)
	}
	shape := x.shape()[:first+c.Rank]
	return []*Tensor{y.Reshape(shape...), winner.Reshape(shape...)}
}

func (c extremePool) grad(_, out, g []*Tensor, _ []bool) []*Tensor {
	if slices.ContainsFunc(c.Axes(), func(s ir.Slide) bool { return s.Span() > s.Stride && s.Output > 1 }) &&
		!slices.ContainsFunc(c.Axes(), func(s ir.Slide) bool { return s.Span() > s.Size }) {
		return one(c.collected(g[0], out[1]))
	}
	shape := paired(g[0].shape(), c.Grid, slideOne)
	var taps ir.Axes
	for i := range c.Rank {
		taps |= 1 << (len(shape) - 1 - 2*i)
	}
	spread := g[0].Reshape(shape...)
	place := windowPlaces(spread.Broadcast(paired(g[0].shape(), c.Grid, slideSize)...), taps)
	return one(unslid(c.Grid, Where(place.Eq(out[1].Reshape(shape...)), spread, 0)))
}

// collected is the gradient for windows that overlap and are not dilated. Each run of Stride elements
// looks at the few windows that reach it, which takes one pass and not one for each place.
func (c extremePool) collected(g, winner *Tensor) *Tensor {
	first, near := g.Rank()-c.Rank, ir.Grid{Rank: c.Rank}
	for i, s := range c.Axes() {
		before, after := (s.Size-1-s.Before)/s.Stride, (s.Stride-1+s.Before)/s.Stride
		runs := (s.Input + s.Stride - 1) / s.Stride
		near.Slides[i] = ir.Slide{Input: s.Output, Output: runs, Size: before + 1 + after, Stride: 1, Dilation: 1, Before: before}
	}
	// The axes are a pair (run, element of the run) for each of the image's, and then the windows.
	windows := func(x *Tensor) *Tensor {
		x = slid(near, paddedFor(near, x, Zeros(x.DType())))
		for i := range c.Rank {
			x = x.Unsqueeze(first + 2*i + 1)
		}
		return x
	}
	g, winner = windows(g), windows(winner)
	place, inside := Zeros(Int32), Ones(Bool)
	for i, s := range c.Axes() {
		back := Sub(near.Slides[i].Before, g.positions(first+2*c.Rank+i, Int32))
		at := g.countingAlong(first+2*i+1, s.Stride, Int32).Add(back.Mul(s.Stride)).Add(s.Before)
		place, inside = place.Mul(s.Size).Add(at), inside.And(at.Ge(0)).And(at.Lt(s.Size))
	}
	shares := Where(winner.Eq(Where(inside, place, -1)), g, 0)
	taps := extent{axes: shares.lastAxes(c.Rank)}
	dx := taps.finish(shares.reduce(ir.ReduceSum, taps.axes))
	for i, s := range c.Axes() {
		dx = dx.mergedWithNext(first+i).slice(first+i, 0, s.Input, 1)
	}
	return dx
}

// windowPlaces numbers the places on the given axes of x in row-major order.
func windowPlaces(x *Tensor, axes ir.Axes) *Tensor {
	list := axes.List()
	place := x.positions(list[0], Int32)
	for _, axis := range list[1:] {
		place = place.Mul(x.Dim(axis)).Add(x.positions(axis, Int32))
	}
	return place
}

// poolIndices turns places in windows into places in the image.
type poolIndices struct{ ir.Grid }

func (c poolIndices) define(in []*Tensor) []*Tensor {
	place, index, stride := in[0].Cast(Int64), Zeros(Int64), 1
	for i, s := range slices.Backward(c.Axes()) {
		rest := place.quotient(s.Size)
		at := place.Positions(i - c.Rank).Mul(s.Stride).Add(place.Sub(rest.Mul(s.Size)).Mul(s.Dilation)).Sub(s.Before)
		place, index, stride = rest, index.Add(at.Mul(stride)), stride*s.Input
	}
	return one(index)
}

// quotient divides integers, and truncates.
func (t *Tensor) quotient(n int) *Tensor { return apply(&ir.Prim{Op: ir.Div}, t, Full(t.DType(), n)) }

// AvgPool returns the mean of each window. Padding counts as zeros, unless it is excluded.
func AvgPool(x *Tensor, o PoolOptions) *Tensor {
	if o.dilated() {
		fail("the dilation is %v, and an average has none", o.Dilation)
	}
	return call(avgPool{o.grid(x), o.ExcludePadding, o.Divisor}, x)
}

type avgPool struct {
	ir.Grid
	excludePadding bool
	divisor        int
}

func (c avgPool) define(in []*Tensor) []*Tensor {
	x := slid(c.Grid, paddedFor(c.Grid, in[0], Zeros(in[0].DType()))).widened()
	sum := extent{axes: x.lastAxes(c.Rank)}.finish(x.reduce(ir.ReduceSum, x.lastAxes(c.Rank)))
	return narrowed(c.divided(sum), in[0])
}

func (c avgPool) grad(in, _, g []*Tensor, _ []bool) []*Tensor {
	share := c.divided(g[0].widened()).Reshape(paired(g[0].shape(), c.Grid, slideOne)...)
	return narrowed(unslid(c.Grid, share.Broadcast(paired(g[0].shape(), c.Grid, slideSize)...)), in[0])
}

// divided divides a value for each window by the number of places that count in it.
func (c avgPool) divided(y *Tensor) *Tensor {
	if c.divisor != 0 {
		return y.Div(c.divisor)
	}
	count := Ones(Int32)
	for i, s := range c.Axes() {
		// The places that count, numbered from the start of the padding.
		from, to := 0, s.Input+2*s.Before
		if c.excludePadding {
			from, to = s.Before, to-s.Before
		}
		if from == 0 && s.Reach() <= to {
			count = count.Mul(s.Size)
			continue
		}
		start := y.positions(y.Rank()-c.Rank+i, Int32).Mul(s.Stride)
		count = count.Mul(Minimum(start.Add(s.Size), to).Sub(Maximum(start, from)))
	}
	return y.Div(count)
}
