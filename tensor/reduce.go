package tensor

import (
	"math"

	"github.com/slope/slope/internal/ir"
)

// KeepDims among the axes of a reduction leaves those axes in the result with length 1:
//
//	x.Sub(x.Mean(-1, tensor.KeepDims))
const KeepDims = math.MinInt32

// Sum adds up the elements along axes, or all of them if none is given. Integers and Bools sum to Int64.
func (t *Tensor) Sum(axes ...int) *Tensor { return call(reduction{ir.ReduceSum, t.over(axes)}, t) }

// Mean averages the elements along axes, or all of them if none is given. The mean of integers is a Float32.
func (t *Tensor) Mean(axes ...int) *Tensor { return call(mean{t.over(axes)}, t) }

// Max returns the greatest element along axes, or of all if none is given.
// A NaN wins, and ties share the gradient.
func (t *Tensor) Max(axes ...int) *Tensor { return call(reduction{ir.ReduceMax, t.over(axes)}, t) }

// Min is [Tensor.Max] for the least element.
func (t *Tensor) Min(axes ...int) *Tensor { return call(reduction{ir.ReduceMin, t.over(axes)}, t) }

// Prod multiplies the elements along axes, or all of them if none is given. Integers and Bools give Int64.
func (t *Tensor) Prod(axes ...int) *Tensor { return call(reduction{ir.ReduceProd, t.over(axes)}, t) }

// All reports whether every element along axes, or of t if none is given, is true or non-zero.
func (t *Tensor) All(axes ...int) *Tensor { return call(truth{ir.ReduceMin, t.over(axes)}, t) }

// Any reports whether some element along axes, or of t if none is given, is true or non-zero.
func (t *Tensor) Any(axes ...int) *Tensor { return call(truth{ir.ReduceMax, t.over(axes)}, t) }

// ArgMax returns the Int64 place of the first greatest element along an axis. A NaN is greatest.
// Over several axes, or all if none is given, places count in row-major order.
func (t *Tensor) ArgMax(axes ...int) *Tensor { return call(argExtreme{ir.ReduceMax, t.over(axes)}, t) }

// ArgMin is [Tensor.ArgMax] for the least element. A NaN is least.
func (t *Tensor) ArgMin(axes ...int) *Tensor { return call(argExtreme{ir.ReduceMin, t.over(axes)}, t) }

// An extent is the axes that a reduction runs over.
type extent struct {
	axes ir.Axes
	keep bool
}

// over reads the axes that a user gave to a reduction.
func (t *Tensor) over(axes []int) (e extent) {
	all := true
	for _, axis := range axes {
		if axis == KeepDims {
			e.keep = true
			continue
		}
		axis, all = t.lineAxis(axis), false
		if e.axes.Has(axis) {
			fail("axis %d is given twice", axis)
		}
		e.axes |= 1 << axis
	}
	if all || t.Rank() == 0 {
		e.axes = ir.AllAxes(t.Rank())
	}
	return e
}

// count returns how many elements of t go into each result.
func (e extent) count(t *Tensor) int { return ir.Size(ir.Reduced(t.shape(), ^e.axes)) }

// finish drops the reduced axes of t, unless they are kept.
func (e extent) finish(t *Tensor) *Tensor {
	if e.keep {
		return t
	}
	return t.Reshape(ir.Permute(t.shape(), (ir.AllAxes(t.Rank()) &^ e.axes).List())...)
}

// reduce applies a reduction primitive, which keeps its axes.
func (t *Tensor) reduce(op ir.Op, axes ir.Axes) *Tensor {
	if axes == 0 {
		return t
	}
	return apply(&ir.Prim{Op: op, Axes: axes}, t)
}

type reduction struct {
	op ir.Op
	extent
}

func (c reduction) name() string { return c.op.String() }

func (c reduction) define(in []*Tensor) []*Tensor {
	x := in[0]
	switch extreme := c.op == ir.ReduceMax || c.op == ir.ReduceMin; {
	case extreme && c.count(x) == 0:
		fail("axes %v of shape %v have no elements", c.axes.List(), x.shape())
	case !extreme && x.DType() < Int64 && x.DType() != Uint64:
		x = x.Cast(Int64)
	}
	return one(c.finish(x.reduce(c.op, c.axes)))
}

type mean struct{ extent }

func (c mean) define(in []*Tensor) []*Tensor {
	x := in[0]
	return one(c.finish(x.widened().reduce(ir.ReduceSum, c.axes).Div(c.count(x))).Cast(floating(x.DType())))
}

type truth reduction

func (c truth) define(x []*Tensor) []*Tensor {
	return one(c.finish(x[0].Cast(Bool).reduce(c.op, c.axes)))
}

type argExtreme reduction

func (c argExtreme) define(in []*Tensor) []*Tensor {
	x := in[0].Detach()
	if axes := c.axes.List(); len(axes) > 1 && c.count(x) >= minSlabbed && x.Dim(axes[0]) >= 8 && c.count(x) >= 64*x.Dim(axes[0]) {
		return one(c.bySlabs(x, axes[0]))
	}
	hit := x.Eq(call(reduction{c.op, extent{c.axes, true}}, x))
	if x.DType().IsFloat() {
		hit = hit.Or(x.IsNaN())
	}
	n := c.count(x)
	place := Zeros(indexDType(n))
	for i, axis := range c.axes.List() {
		if along := x.positions(axis, place.DType()); i == 0 {
			place = along
		} else {
			place = place.Mul(x.Dim(axis)).Add(along)
		}
	}
	return one(c.finish(Where(hit, place, n).reduce(ir.ReduceMin, c.axes)).Cast(Int64))
}

// minSlabbed is the elements from which one pass over them saves more than some short steps cost.
const minSlabbed = 1 << 14

// bySlabs finds the place on the first axis, and then goes over only that slab again.
func (c argExtreme) bySlabs(x *Tensor, first int) *Tensor {
	rest := extent{c.axes &^ (1 << first), true}
	slab := call(argExtreme{c.op, extent{1 << first, true}}, x.reduce(c.op, rest.axes))
	within := call(argExtreme{c.op, rest}, x.gatherAlong(first, slab))
	return c.finish(slab.Mul(rest.count(x)).Add(within))
}

// indexDType returns the narrowest index dtype that holds n. Narrow lanes make faster kernels.
func indexDType(n int) DType {
	if n <= math.MaxInt32 {
		return Int32
	}
	return Int64
}
