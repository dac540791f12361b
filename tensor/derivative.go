package tensor

import (
	"math"
	"slices"

	"github.com/slope/slope/internal/ir"
)

// derivative returns the gradient of operand i of the primitive p, or nil for zero, given the operands,
// the result y and its gradient g. The caller sums it over any axes on which the operand was broadcast.
// Rules are written in tensor ops, so they can be differentiated, batched and compiled in turn.
func derivative(p *ir.Prim, i int, in []*Tensor, y, g *Tensor) *Tensor {
	x := in[i]
	switch {
	case p.Op.IsElementwise() && len(in) == 1:
		return unaryDerivative(p.Op, x, y, g)
	case p.Op.IsElementwise() && len(in) == 2:
		return binaryDerivative(p.Op, i == 0, in[0], in[1], y, g)
	}
	switch p.Op {
	case ir.Where:
		if i == 1 {
			return Where(in[0], g, 0)
		}
		return Where(in[0], 0, g)

	case ir.ReduceSum:
		return g.Broadcast(x.shape()...)
	case ir.ReduceMax, ir.ReduceMin:
		ties := x.Eq(y).Cast(working(x.DType())) // a half type cannot count them
		return g.Div(ties.reduce(ir.ReduceSum, p.Axes)).Mul(ties).Cast(x.DType())
	case ir.ReduceProd:
		return productDerivative(x, g, p.Axes.List())
	case ir.Dot:
		other := in[1-i]
		return dot(g, other, stretchedAxes(x.shape(), other.shape()), -1)

	case ir.Identity:
		return g.To(x.Device())
	case ir.Barrier, ir.Broadcast, ir.Check:
		return g
	case ir.Reshape:
		return g.Reshape(x.shape()...)
	case ir.Transpose:
		return g.Permute(ir.Inverse(p.Dims)...)
	case ir.Slice:
		return apply(retarget(p, ir.SetSlice), zeros(x), g)
	case ir.SetSlice:
		if i == 0 {
			return apply(p, g, zeros(in[1]))
		}
		return apply(retarget(p, ir.Slice), g)
	case ir.Window:
		return apply(&ir.Prim{Op: ir.Fold, Axis: p.Axis, Len: x.shape()[p.Axis], Step: p.Step}, g)
	case ir.Fold:
		return apply(&ir.Prim{Op: ir.Window, Axis: p.Axis, Len: x.Dim(-1), Step: p.Step}, g)

	case ir.Gather:
		base := Zeros(x.DType(), ir.WithLen(g.shape(), p.Axis, x.shape()[p.Axis])...)
		return apply(retarget(p, ir.ScatterAdd), base, in[1], g)
	case ir.ScatterAdd:
		if i == 0 {
			return g
		}
		return apply(retarget(p, ir.Gather), g, in[1])
	case ir.Scatter:
		return scatterDerivative(p, i == 0, in[1], in[2], g)

	case ir.CumSum:
		return apply(p, g.reversed(p.Axis)).reversed(p.Axis)
	case ir.CumProd:
		return cumProdDerivative(p.Axis, x, y, g)
	}
	return nil
}

func unaryDerivative(op ir.Op, x, y, g *Tensor) *Tensor {
	switch op {
	case ir.Neg:
		return g.Neg()
	case ir.Abs:
		return g.Mul(signum{}.at(one(x)))
	case ir.Sqrt:
		return g.Div(y.Mul(2))
	case ir.Exp:
		return g.Mul(y)
	case ir.Expm1:
		return g.Mul(y.Add(1))
	case ir.Log:
		return g.Div(x)
	case ir.Log1p:
		return g.Div(x.Add(1))
	case ir.Tanh:
		return g.Mul(Sub(1, y.Mul(y)))
	case ir.Erf:
		return g.Mul(x.Mul(x).Neg().Exp().Mul(2 / math.SqrtPi))
	case ir.Sin:
		return g.Mul(x.Cos())
	case ir.Cos:
		return g.Mul(x.Sin().Neg())
	case ir.Cast:
		return g.Cast(x.DType())
	}
	return nil
}

func binaryDerivative(op ir.Op, first bool, a, b, y, g *Tensor) *Tensor {
	x, other := a, b
	if !first {
		x, other = b, a
	}
	switch {
	case op == ir.Add, first && (op == ir.Sub || op == ir.Rem):
		return g
	case op == ir.Sub:
		return g.Neg()
	case op == ir.Mul:
		return g.Mul(other)
	case op == ir.Div && first:
		return g.Div(b)
	case op == ir.Div:
		return g.Mul(y.Div(b)).Neg()
	case op == ir.Rem:
		return g.Mul(a.Div(b).Trunc()).Neg()
	case op == ir.Pow && first:
		// Moving the exponent off zero keeps 0*Inf out of this derivative and the next.
		return g.Mul(b.Mul(a.Pow(Where(b.Eq(0).And(a.Eq(0).Or(a.Ne(a))), 0, b.Sub(1)))))
	case op == ir.Pow:
		return g.Mul(y.Mul(Where(a.Eq(0).And(b.Ge(0)), 1, a).Log()))
	case op == ir.Atan2:
		if !first {
			other = other.Neg()
		}
		radius := a.Mul(a).Add(b.Mul(b))
		return g.Mul(other.Div(Where(radius.Eq(0), 1, radius)))
	case op == ir.Max:
		return Where(x.Lt(other), 0, Where(x.Eq(other), g.Mul(0.5), g))
	case op == ir.Min:
		return Where(x.Gt(other), 0, Where(x.Eq(other), g.Mul(0.5), g))
	}
	return nil
}

func scatterDerivative(p *ir.Prim, ofBase bool, index, values, g *Tensor) *Tensor {
	if ofBase {
		return apply(p, g, index, zeros(values))
	}
	// A value that a later one overwrites gets no gradient.
	gather := retarget(p, ir.Gather)
	place := index.Positions(p.Axis).Broadcast(index.shape()...)
	winners := apply(p, Zeros(Int64, ir.WithLen(index.shape(), p.Axis, g.shape()[p.Axis])...), index, place)
	return Where(apply(gather, winners, index).Eq(place), apply(gather, g, index), 0)
}

// productDerivative returns, for each element, g times the product of the others on axes.
// It does not divide, so it is right at zeros.
func productDerivative(x, g *Tensor, axes []int) *Tensor {
	if len(axes) == 0 || x.Size() == 0 {
		return g.Broadcast(x.shape()...)
	}
	axis, n := axes[0], x.shape()[axes[0]]
	if g = productDerivative(x.reduce(ir.ReduceProd, 1<<axis), g, axes[1:]); n == 1 {
		return g
	}
	running := &ir.Prim{Op: ir.CumProd, Axis: axis}
	upTo, from := apply(running, x), apply(running, x.reversed(axis)).reversed(axis)
	between := upTo.slice(axis, 0, n-2, 1).Mul(from.slice(axis, 2, n-2, 1))
	return Concat(axis, from.slice(axis, 1, 1, 1).Mul(g), between.Mul(g), upTo.slice(axis, n-2, 1, 1).Mul(g))
}

// cumProdDerivative solves r[i] = g[i] + x[i+1]*r[i+1]. It does not divide, so it is right at zeros.
func cumProdDerivative(axis int, x, y, g *Tensor) *Tensor {
	r := call(recurrence{Axis: axis}, g.reversed(axis), x.reversed(axis).shifted(axis, 1, 0))
	return r.reversed(axis).Mul(y.shifted(axis, 1, 1))
}

// recurrence is defined by doubling, which takes a few wide steps on any device.
type recurrence ir.Recurrence

func (c recurrence) attr() any { return ir.Recurrence(c) }

func (c recurrence) define(in []*Tensor) []*Tensor {
	r, factor := in[0], in[1]
	for reach := 1; reach < r.shape()[c.Axis]; reach *= 2 {
		r = r.Add(factor.Mul(r.shifted(c.Axis, reach, 0)))
		factor = factor.Mul(factor.shifted(c.Axis, reach, 0))
	}
	return one(r)
}

// shifted moves t's elements by places along axis, and fills the gap.
func (t *Tensor) shifted(axis, places int, fill float64) *Tensor {
	n := t.shape()[axis]
	gap := Full(t.DType(), fill, ir.WithLen(t.shape(), axis, min(n, max(places, -places)))...)
	kept := n - gap.shape()[axis]
	if places > 0 {
		return Concat(axis, gap, t.slice(axis, 0, kept, 1))
	}
	return Concat(axis, t.slice(axis, n-kept, kept, 1), gap)
}

// sumTo undoes a broadcast from shape.
func (t *Tensor) sumTo(shape []int) *Tensor {
	if slices.Equal(t.shape(), shape) {
		return t
	}
	return t.reduce(ir.ReduceSum, stretchedAxes(shape, t.shape())).Reshape(shape...)
}

// stretchedAxes returns the axes of to on which from has one element or none, and to does not.
func stretchedAxes(from, to []int) (axes ir.Axes) {
	for i, n := range to {
		if j := i - len(to) + len(from); n != 1 && (j < 0 || from[j] == 1) {
			axes |= 1 << i
		}
	}
	return axes
}

// retarget returns another op with p's parameters.
func retarget(p *ir.Prim, op ir.Op) *ir.Prim {
	q := *p
	q.Op = op
	return &q
}
