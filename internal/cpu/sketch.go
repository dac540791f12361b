package cpu

import (
	"slices"

	"github.com/slope/slope/internal/ir"
)

// A sketch is a graph that the back end writes for itself.
type sketch struct{ *ir.Graph }

func (g sketch) number(d ir.DType, x float64) *ir.Node {
	return g.Add(&ir.Prim{Op: ir.Const, Scalar: ir.FloatScalar(d, x)})
}

func (g sketch) reshape(x *ir.Node, shape ...int) *ir.Node {
	return g.Add(&ir.Prim{Op: ir.Reshape, Dims: shape}, x)
}

func (g sketch) transpose(x *ir.Node, axes ...int) *ir.Node {
	return g.Add(&ir.Prim{Op: ir.Transpose, Dims: axes}, x)
}

func (g sketch) slice(x *ir.Node, axis, start, n, step int) *ir.Node {
	return g.Add(&ir.Prim{Op: ir.Slice, Axis: axis, Start: start, Len: n, Step: step}, x)
}

// pad lengthens an axis to n with zeros, so many of which go before x.
func (g sketch) pad(x *ir.Node, axis, before, n int) *ir.Node {
	zeros := func(n int) *ir.Node {
		return g.Add(&ir.Prim{Op: ir.Broadcast, Dims: ir.WithLen(x.Type.Shape, axis, n)}, g.number(x.Type.DType, 0))
	}
	return g.Add(&ir.Prim{Op: ir.Concat, Axis: axis}, zeros(before), x, zeros(n-before-x.Type.Shape[axis]))
}

// panels splits an axis into whole panels of the given width.
func (g sketch) panels(x *ir.Node, axis, width int) *ir.Node {
	count := ceilDiv(x.Type.Shape[axis], width)
	return g.reshape(g.pad(x, axis, 0, count*width), slices.Replace(slices.Clone(x.Type.Shape), axis, axis+1, count, width)...)
}
