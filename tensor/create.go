package tensor

import (
	"reflect"
	"slices"
	"unsafe"

	"github.com/slope/slope/internal/ir"
)

// From copies a Go number or bool, or slices or arrays of them nested to any depth, into a tensor.
func From(data any) *Tensor {
	v := reflect.ValueOf(data)
	if !v.IsValid() {
		fail("got nil, want a number or nested slices of numbers")
	}
	var shape []int
	elem := v.Type()
	for first := v; elem.Kind() == reflect.Slice || elem.Kind() == reflect.Array; elem = elem.Elem() {
		if first.IsValid() && first.Len() > 0 {
			shape, first = append(shape, first.Len()), first.Index(0)
		} else if elem.Kind() == reflect.Array {
			shape, first = append(shape, elem.Len()), reflect.Value{}
		} else {
			shape, first = append(shape, 0), reflect.Value{}
		}
		must(ir.CheckShape(shape))
	}
	d, ok := dtypeOf(elem)
	if !ok {
		fail("got %T, want a number or nested slices of numbers", data)
	}
	t := allocate(dense(d, shape), CPU)
	copyNested(t.memory(), v, shape)
	return t
}

func copyNested(dst []byte, v reflect.Value, shape []int) {
	switch {
	case len(shape) == 0:
		reflect.NewAt(v.Type(), unsafe.Pointer(&dst[0])).Elem().Set(v)
	case v.Len() != shape[0]:
		fail("the rows are ragged: one has length %d and another %d", shape[0], v.Len())
	case len(shape) == 1 && v.Kind() == reflect.Slice:
		copy(dst, unsafe.Slice((*byte)(v.UnsafePointer()), len(dst)))
	default:
		for i := range shape[0] {
			row := len(dst) / shape[0]
			copyNested(dst[i*row:][:row], v.Index(i), shape[1:])
		}
	}
}

// FromSlice copies row-major data into a tensor. With no shape it has one axis.
func FromSlice[E Element](data []E, shape ...int) *Tensor {
	t := allocate(layoutFor[E](len(data), shape), CPU)
	copy(elements[E](t.ref, len(data)), data)
	return t
}

// Adopt is FromSlice without the copy. The tensor takes data over, and the
// caller must not change it for as long as the tensor, or any view of it, is in use.
func Adopt[E Element](data []E, shape ...int) *Tensor {
	buffer := &ir.Buffer{Device: CPU, Host: unsafe.Pointer(unsafe.SliceData(data)), Owner: ir.User}
	return &Tensor{layout: layoutFor[E](len(data), shape), ref: ir.Ref{Buffer: buffer}}
}

// FromBytes returns a tensor whose row-major, little-endian bytes fill writes, and
// fill's error. The slice is uninitialised, and must not be kept. Any non-zero byte is a true Bool.
func FromBytes(d DType, shape []int, fill func(data []byte) error) (t *Tensor, err error) {
	defer catch(&err)
	t = allocate(dense(d, shape), CPU)
	data := t.memory()
	if err := fill(data); err != nil {
		return nil, err
	}
	if d == Bool {
		for i, b := range data {
			data[i] = min(b, 1)
		}
	}
	return t, nil
}

func layoutFor[E Element](n int, shape []int) *ir.Layout {
	if len(shape) == 0 {
		shape = []int{n}
	}
	l := dense(DTypeOf[E](), shape)
	if l.Size() != n {
		fail("got %d elements, and shape %v has %d", n, l.Shape, l.Size())
	}
	return l
}

// dense checks a user's dtype and shape and returns their row-major layout.
func dense(d DType, shape []int) *ir.Layout {
	own := slices.Clone(shape)
	must(ir.CheckShape(own))
	return ir.Dense(ir.Type{DType: checkDType(d), Shape: own}, nil)
}

// Full returns a tensor in which every element is value. It takes the memory of one element.
func Full[E Element](d DType, value E, shape ...int) *Tensor {
	return constant(fitted(number(value), checkDType(d))).Broadcast(shape...)
}

// Zeros returns a tensor of zeros.
func Zeros(d DType, shape ...int) *Tensor { return Full(d, 0, shape...) }

// Ones returns a tensor of ones.
func Ones(d DType, shape ...int) *Tensor { return Full(d, 1, shape...) }

// ZerosLike returns zeros with t's dtype, shape and device.
func ZerosLike(t *Tensor) *Tensor { return FullLike(t, 0) }

// OnesLike returns ones with t's dtype, shape and device.
func OnesLike(t *Tensor) *Tensor { return FullLike(t, 1) }

// FullLike returns a tensor with t's dtype, shape and device in which every element is value.
func FullLike[E Element](t *Tensor, value E) *Tensor {
	return Full(t.DType(), value).To(t.Device()).Broadcast(t.shape()...)
}

// zeros is ZerosLike for rules, whose results only meet other operands and so need no device.
func zeros(t *Tensor) *Tensor { return Zeros(t.DType(), t.shape()...) }

var scalarLayouts = func() (layouts [Float64 + 1]*ir.Layout) {
	for d := range layouts {
		layouts[d] = ir.Dense(ir.Type{DType: DType(d)}, nil)
	}
	return layouts
}()

func constant(s ir.Scalar) *Tensor {
	t := allocate(scalarLayouts[s.DType], CPU)
	s.Store(t.ref.Pointer())
	return t
}

// counting returns a tensor that counts along axis. It is made on the device
// of beside, and in its trace, where it fuses and takes no memory.
func counting(beside *Tensor, d DType, shape []int, axis int) *Tensor {
	return apply(&ir.Prim{Op: ir.Iota, DType: d, Dims: shape, Axis: axis}, beside)
}

// Positions returns the place of each element of t on axis, as an Int64 tensor
// that has length 1 on the other axes and so broadcasts against t.
func (t *Tensor) Positions(axis int) *Tensor { return t.positions(t.axis(axis), Int64) }

func (t *Tensor) positions(axis int, d DType) *Tensor {
	return counting(t, d, ir.Reduced(t.shape(), ^(1<<axis)), axis)
}
