package cpu

import (
	"slices"

	"github.com/slope/slope/internal/ir"
)

// A band is the outputs along one axis whose windows have the same taps inside the input.
type band struct{ outputs, tap, taps, start int }

// bandsOf returns the bands of an axis of stride and dilation 1.
func bandsOf(s ir.Slide) (bands []band) {
	for at := range s.Output {
		tap := max(s.Before-at, 0)
		taps := min(s.Size, s.Input+s.Before-at) - tap
		if last := len(bands) - 1; last >= 0 && bands[last].tap == tap && bands[last].taps == taps {
			bands[last].outputs++
		} else {
			bands = append(bands, band{1, tap, taps, at + tap - s.Before})
		}
	}
	return bands
}

// inBands returns a convolution, or its input's gradient, as one Dot for each combination of
// bands, so that it multiplies no padding. It returns nil unless that saves much of the work.
func inBands(c ir.Conv, xType, wType ir.Type) *ir.Graph {
	const minDepth, rowsPerBand = 1024, 64 // enough to hide a further pass over the result, and what a further Dot costs
	in, out := 1, 0
	if c.Kind == ir.ConvInputGrad {
		in, out = 0, 1
	}
	if wType.Size() < minDepth*max(wType.Shape[out], 32) {
		return nil
	}
	var bands [][]band
	count, all, inside := 1, float64(xType.Shape[0]), float64(xType.Shape[0])
	for _, s := range c.Axes() {
		if c.Kind == ir.ConvInputGrad {
			s.Input, s.Output, s.Before = s.Output, s.Input, s.Size-1-s.Before
		}
		if s.Stride != 1 || s.Dilation != 1 || s.Input == 0 || max(s.Before, s.After()) >= s.Size {
			return nil
		}
		axis, taps := bandsOf(s), 0
		for _, b := range axis {
			taps += b.outputs * b.taps
		}
		bands, count = append(bands, axis), count*len(axis)
		all, inside = all*float64(s.Output), inside*float64(taps)/float64(s.Size)
	}
	if all-inside < max(all/8, float64(count*rowsPerBand)) {
		return nil
	}

	g, spatial := sketch{new(ir.Graph)}, (ir.AllAxes(c.Rank) << 2).List()
	x := g.transpose(g.Input(xType), slices.Concat([]int{0}, spatial, []int{1})...)
	w := g.transpose(g.Input(wType), slices.Concat([]int{in}, spatial, []int{out})...)
	if c.Kind == ir.ConvInputGrad {
		for i, s := range c.Axes() {
			w = g.slice(w, 1+i, s.Size-1, s.Size, -1)
		}
	}
	g.Outputs = []*ir.Node{g.transpose(g.joinBands(x, w, bands, 1), slices.Concat([]int{0, c.Rank + 1}, (ir.AllAxes(c.Rank)<<1).List())...)}
	return g.Graph
}

// joinBands convolves x with w, which is (in, taps..., out), in each band of the given axis and of those after it.
// The channels of x and of the result follow the spatial axes. Each earlier axis has added its taps to the end of x.
func (g sketch) joinBands(x, w *ir.Node, bands [][]band, axis int) *ir.Node {
	if axis > len(bands) {
		places, depth := x.Type.Shape[:axis], x.Type.Shape[axis:]
		x = g.reshape(x, slices.Concat(places, depth, []int{1})...)
		w = g.reshape(w, slices.Concat(slices.Repeat([]int{1}, axis), w.Type.Shape)...)
		y := g.Add(&ir.Prim{Op: ir.Dot, Axes: ir.AllAxes(axis) << axis, Axis: 2 * axis}, x, w)
		return g.reshape(y, slices.Concat(places, w.Type.Shape[2*axis:])...)
	}
	var parts []*ir.Node
	for _, b := range bands[axis-1] {
		windows := g.Add(&ir.Prim{Op: ir.Window, Axis: axis, Len: b.taps, Step: 1}, g.slice(x, axis, b.start, b.outputs+b.taps-1, 1))
		parts = append(parts, g.joinBands(windows, g.slice(w, axis, b.tap, b.taps, 1), bands, axis+1))
	}
	return g.Add(&ir.Prim{Op: ir.Concat, Axis: axis}, parts...)
}
