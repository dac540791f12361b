package tensor

import (
	"math"
	"reflect"

	"github.com/slope/slope/internal/ir"
)

// An Operand is a tensor or a Go number. Numbers are weak: they take the dtype of
// the tensor that they meet, except that a float makes an integer tensor Float32.
// Methods take an operand as an any, and check it at run time.
type Operand interface{ *Tensor | Element }

// An operand is a tensor, or else a number.
type operand struct {
	tensor *Tensor
	number ir.Scalar
}

func operandOf(x any) operand {
	if t, ok := x.(*Tensor); ok {
		if t == nil {
			fail("an operand is a nil tensor")
		}
		return operand{tensor: t}
	}
	return operand{number: number(x)}
}

// number holds a Go number or bool in the widest dtype of its kind.
func number(x any) ir.Scalar {
	switch v := reflect.ValueOf(x); {
	case v.CanFloat():
		return ir.FloatScalar(Float64, v.Float())
	case v.CanInt():
		return ir.IntScalar(Int64, v.Int())
	case v.CanUint() && v.Uint() > math.MaxInt64:
		return ir.Scalar{DType: Uint64, Bits: v.Uint()}
	case v.CanUint():
		return ir.IntScalar(Int64, int64(v.Uint()))
	case v.Kind() == reflect.Bool:
		return ir.BoolScalar(v.Bool())
	}
	hint := ""
	if _, ok := x.(*Var); ok {
		hint = ": read it with the Pass's Get"
	} else if reflect.ValueOf(x).Kind() == reflect.Slice {
		hint = ": convert it with From"
	}
	fail("got %v, want a *Tensor or a number%s", reflect.TypeOf(x), hint)
	return ir.Scalar{}
}

// fits reports whether d holds the number s, if need be after rounding it.
func fits(s ir.Scalar, d DType) bool {
	if !d.IsInt() {
		return true
	}
	if s.DType.IsFloat() {
		x := math.Trunc(s.Float())
		return x >= ir.Lowest(d).Float() && x < ir.Highest(d).Float()+1
	}
	return s.Convert(d).Float() == s.Float()
}

func fitted(s ir.Scalar, d DType) ir.Scalar {
	if !fits(s, d) {
		fail("the number %v does not fit in %v", s.Float(), d)
	}
	return s.Convert(d)
}

func (o operand) in(d DType) *Tensor {
	if o.tensor != nil {
		return o.tensor.Cast(d)
	}
	return constant(fitted(o.number, d))
}

// strength ranks an operand's say in promotion: a number's is least, and then a rank-0 tensor's.
func (o operand) strength() (DType, int) {
	switch {
	case o.tensor != nil:
		return o.tensor.DType(), 1 + min(o.tensor.Rank(), 1)
	case o.number.DType.IsFloat():
		return Float32, 0
	}
	return o.number.DType, 0
}

// promote returns the dtype in which a and b combine. As in PyTorch, the
// weaker operand counts only if it is of a higher kind: bool, integer, float.
func promote(a, b operand) DType {
	x, i := a.strength()
	y, j := b.strength()
	return combine(x, i, y, j)
}

// combine is promote for dtypes of strengths i and j, in either order.
func combine(strong DType, i int, weak DType, j int) DType {
	if i < j {
		strong, weak = weak, strong
	}
	if i != j && (strong.IsFloat() || weak == Bool || strong.IsInt() && weak.IsInt()) {
		return strong
	}
	d, ok := ir.Promote(strong, weak)
	if !ok {
		fail("no dtype holds both %v and %v: cast one", strong, weak)
	}
	return d
}

// promoted returns the tensors cast to the one dtype that holds them all.
func promoted(tensors ...*Tensor) []*Tensor {
	var d DType
	for _, t := range tensors {
		var ok bool
		if d, ok = ir.Promote(d, operandOf(t).tensor.DType()); !ok {
			fail("no dtype holds both uint64 and a signed integer: cast one")
		}
	}
	cast := make([]*Tensor, len(tensors))
	for i, t := range tensors {
		cast[i] = t.Cast(d)
	}
	return cast
}

// binary applies an element-wise primitive to two operands.
func binary(op ir.Op, x, y any) *Tensor {
	// Promotion would be a fifth of the time of the commonest small ops.
	if a, ok := x.(*Tensor); ok {
		if b, ok := y.(*Tensor); ok && a != nil && b != nil && a.DType() == b.DType() && a.DType().IsFloat() {
			return apply(&ir.Prim{Op: op}, a, b)
		}
	}
	a, b := operandOf(x), operandOf(y)
	d := promote(a, b)
	switch {
	case op == ir.Div || op == ir.Atan2:
		d = floating(d)
	case d == Bool && op == ir.Add:
		op = ir.Or
	case d == Bool && op == ir.Mul:
		op = ir.And
	case op.IsComparison() && (!fits(a.number, d) || !fits(b.number, d)):
		d = Float64
	}
	if d.IsHalf() && !op.IsComparison() && (a.tensor == nil || b.tensor == nil || a.tensor.DType() != b.tensor.DType()) {
		return call(halfOp{op, d}, a.held(), b.held())
	}
	return apply(&ir.Prim{Op: op}, a.in(d), b.in(d))
}

// held returns the operand of a halfOp.
func (o operand) held() *Tensor {
	if o.tensor != nil {
		return o.tensor
	}
	return o.in(Float32)
}

// halfOp is an op between a half-precision tensor and a number, which it holds in Float32.
type halfOp struct {
	op     ir.Op
	result DType
}

func (c halfOp) define(x []*Tensor) []*Tensor {
	return one(apply(&ir.Prim{Op: c.op}, x[0].Cast(Float32), x[1].Cast(Float32)).Cast(c.result))
}

// unary applies an element-wise primitive. Float functions make integers Float32.
func (t *Tensor) unary(op ir.Op) *Tensor {
	if !op.Accepts(Int64) {
		t = t.Cast(floating(t.DType()))
	}
	return apply(&ir.Prim{Op: op}, t)
}
