package cpu

import (
	"fmt"
	"math"
	"slices"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
)

// A winograd computes a 3x3 convolution in square tiles, with fewer products than there are taps. It evaluates
// the input and the weight as polynomials at a few points, multiplies the values, and interpolates.
type winograd struct {
	tile int // outputs on each side, from two more inputs
	// Each matrix transforms one axis, and is applied to both.
	input, weight, output [][]float64
}

// The larger tile's points are exact in binary, and balanced so as to give less error than 1 and 2 do.
var winograds = []winograd{newWinograd(0, 1, -1), newWinograd(0, 0.625, -0.625, 1.5, -1.5)}

// newWinograd returns the method that uses the given points and infinity.
func newWinograd(points ...float64) winograd {
	n := len(points) + 1
	withRoots := func(roots []float64) []float64 {
		coefficients := make([]float64, n)
		coefficients[0] = 1
		for _, root := range roots {
			lower := 0.0
			for i, c := range coefficients {
				coefficients[i], lower = lower-root*c, c
			}
		}
		return coefficients
	}
	w := winograd{tile: n - 2, output: make([][]float64, n-2)}
	for i, p := range points {
		others, scale := slices.Delete(slices.Clone(points), i, i+1), 1.0
		for _, q := range others {
			scale *= p - q
		}
		w.input, w.weight = append(w.input, withRoots(others)), append(w.weight, []float64{1 / scale, p / scale, p * p / scale})
		for power := range w.output {
			w.output[power] = append(w.output[power], math.Pow(p, float64(power)))
		}
	}
	// At infinity a polynomial is its leading coefficient.
	w.input, w.weight = append(w.input, withRoots(points)), append(w.weight, []float64{0, 0, 1})
	for power := range w.output {
		w.output[power] = append(w.output[power], 0)
	}
	w.output[w.tile-1][n-1] = 1
	return w
}

// points returns how many products a tile takes for each pair of channels.
func (m *winograd) points() int { return len(m.input) * len(m.input) }

// Rough costs, in cycles of one core.
const (
	cyclesPerMemoryByte = 0.125
	cyclesPerTransform  = 0.6  // of one element, along both axes
	cyclesPerWinograd   = 40e3 // for its further steps
)

// chooseWinograd returns the method that is clearly the fastest for c, or nil if none beats a plain Dot.
func chooseWinograd(c ir.Conv, x, w ir.Type, lanes int) (best *winograd) {
	batch, in, out := float64(x.Shape[0]), float64(w.Shape[1]), float64(w.Shape[0])
	if x.DType != ir.Float32 || c.Rank != 2 || min(in, out) < 16 ||
		slices.ContainsFunc(c.Axes(), func(s ir.Slide) bool { return s.Size != 3 || s.Stride != 1 || s.Dilation != 1 }) {
		return nil
	}
	tiles := func(side int) float64 {
		return batch * float64(ceilDiv(c.Slides[0].Output, side)*ceilDiv(c.Slides[1].Output, side))
	}
	// The weights come from main memory while they are multiplied.
	product := func(rows, taps float64) float64 {
		return taps * in * out * max(rows/float64(2*lanes), float64(x.DType.Size())*cyclesPerMemoryByte)
	}
	least := 0.85 * product(tiles(1), 9)
	for i := range winograds {
		rows, taps := tiles(winograds[i].tile), float64(winograds[i].points())
		if cost := product(rows, taps) + rows*taps*(in+out)*cyclesPerTransform + cyclesPerWinograd; cost < least {
			best, least = &winograds[i], cost
		}
	}
	return best
}

// body returns the convolution c as one batched Dot between two transforms. Its weight is prepared in panels of the given width.
func (m *winograd) body(c ir.Conv, xType, wType ir.Type, width int) *ir.Graph {
	g := sketch{new(ir.Graph)}
	x, w := g.Input(xType), g.Input(wType)
	batch, in, out, n := xType.Shape[0], wType.Shape[1], wType.Shape[0], m.tile+2
	down, across, panels := ceilDiv(c.Slides[0].Output, m.tile), ceilDiv(c.Slides[1].Output, m.tile), ceilDiv(out, width)
	height, length := down*m.tile+2, across*m.tile+2

	// A Reshape that merges axes also has them laid out in that order, so the channels are innermost throughout.
	x = g.pad(g.pad(g.transpose(x, 0, 2, 3, 1), 2, c.Slides[1].Before, length), 1, c.Slides[0].Before, height)
	x = g.transform(m.input, g.reshape(x, batch, height, length*in), 1, m.tile)
	x = g.transform(m.input, g.reshape(x, batch, down, n, length, in), 3, m.tile)
	x = g.reshape(g.transpose(x, 0, 1, 3, 2, 4, 5), batch*down*across, n*n, 1, in, 1)

	prepare := m.weights(wType, width)
	f := ir.NewFunc(ir.Func{Name: "winogradWeights", Body: prepare, Results: ir.Types(prepare.Outputs), Attr: compile.Prepared(fmt.Sprint("winograd", m.tile, width))})
	w = g.Append(&ir.Prim{Op: ir.Result}, f.Results[0], []*ir.Node{g.Append(&ir.Prim{Op: ir.Call, Func: f}, ir.Type{}, []*ir.Node{w})})
	y := g.Add(&ir.Prim{Op: ir.Dot, Axes: 1 << 3, Axis: 4}, x, g.reshape(w, 1, n*n, panels, in, width))

	y = g.transform(m.output, g.reshape(y, batch, down, across, n, n*panels*width), 3, n)
	y = g.transform(m.output, g.reshape(y, batch, down, across, m.tile, n, panels*width), 4, n)
	y = g.reshape(y, batch, down, across, m.tile, m.tile, panels*width)
	y = g.reshape(g.transpose(y, 0, 1, 3, 2, 4, 5), batch, down*m.tile, across*m.tile, panels*width)
	for axis, size := range []int{batch, c.Slides[0].Output, c.Slides[1].Output, out} {
		y = g.slice(y, axis, 0, size, 1)
	}
	g.Outputs = []*ir.Node{g.transpose(y, 0, 3, 1, 2)}
	return g.Graph
}

// weights returns the graph that transforms a weight, to (point, point, panel, in, width).
func (m *winograd) weights(t ir.Type, width int) *ir.Graph {
	g := sketch{new(ir.Graph)}
	w := g.transpose(g.panels(g.Input(t), 0, width), 3, 4, 0, 2, 1)
	size := w.Type.Size() / 9
	w = g.transform(m.weight, g.reshape(w, 3, 3*size), 0, 3)
	g.Outputs = []*ir.Node{g.transform(m.weight, g.reshape(w, len(m.weight), 3, size), 1, 3)}
	return g.Graph
}

// transform multiplies each window of an axis of x by a matrix. The windows are step apart,
// and a new axis after theirs runs over the matrix's rows. It fuses into one Loop.
func (g sketch) transform(matrix [][]float64, x *ir.Node, axis, step int) *ir.Node {
	var places, rows []*ir.Node
	for i := range matrix[0] {
		places = append(places, g.slice(x, axis, i, (x.Type.Shape[axis]-len(matrix[0]))/step+1, step))
	}
	for _, row := range matrix {
		sum := g.number(x.Type.DType, 0)
		for i, factor := range row {
			if factor == 0 {
				continue
			}
			op := ir.Add
			if factor < 0 {
				op = ir.Sub
			}
			sum = g.Add(&ir.Prim{Op: op}, sum, g.Add(&ir.Prim{Op: ir.Mul}, places[i], g.number(x.Type.DType, math.Abs(factor))))
		}
		rows = append(rows, g.reshape(sum, slices.Insert(slices.Clone(sum.Type.Shape), axis+1, 1)...))
	}
	return g.Add(&ir.Prim{Op: ir.Concat, Axis: axis + 1}, rows...)
}
