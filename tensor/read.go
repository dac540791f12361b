package tensor

import (
	"io"
	"runtime"
	"unsafe"

	"github.com/slope/slope/internal/ir"
)

// Item returns the only element of t, converted to E as by Cast.
func Item[E Element](t *Tensor) E {
	if t.Size() != 1 {
		fail("shape %v has %d elements, want 1", t.shape(), t.Size())
	}
	var item E
	t.onHost().scalar().Convert(DTypeOf[E]()).Store(unsafe.Pointer(&item))
	return item
}

// Values returns a copy of t's elements in row-major order, converted to E as by Cast.
func Values[E Element](t *Tensor) []E {
	t = t.concrete().Cast(DTypeOf[E]()).rowMajor()
	values := make([]E, t.Size())
	CopyTo(values, t)
	return values
}

// CopyTo is [Values] into dst, which must have one element for each of t's.
func CopyTo[E Element](dst []E, t *Tensor) {
	if len(dst) != t.Size() {
		fail("the slice has length %d, and shape %v has %d elements", len(dst), t.shape(), t.Size())
	}
	if t = t.concrete().Cast(DTypeOf[E]()).rowMajor(); len(dst) > 0 {
		must(t.Device().Read(unsafe.Slice((*byte)(unsafe.Pointer(&dst[0])), t.layout.Bytes()), t.place()))
	}
}

// WriteTo writes t's elements to w, row-major and little-endian.
func (t *Tensor) WriteTo(w io.Writer) (n int64, err error) {
	defer catch(&err)
	t = t.concrete().rowMajor().onHost()
	defer keepAlive(t)
	written, err := w.Write(t.memory())
	return int64(written), err
}

// concrete returns t's value with no history, and refuses a traced tensor.
func (t *Tensor) concrete() *Tensor {
	if t.given().trace != nil {
		t.trace.check()
		fail("the value of a traced %v tensor is not known yet: return it, or choose with Where", t.layout.Type)
	}
	return t.plain()
}

func (t *Tensor) onHost() *Tensor { return t.concrete().To(CPU) }

// scalar returns the first element of a CPU tensor.
func (t *Tensor) scalar() ir.Scalar {
	defer keepAlive(t)
	return ir.Load(t.DType(), t.place().Pointer())
}

// memory returns the bytes of a dense CPU tensor. They are valid only while t is
// reachable, since the pool then reuses them: call keepAlive after the last use.
func (t *Tensor) memory() []byte { return elements[byte](t.place(), t.layout.Bytes()) }

func elements[E any](r ir.Ref, n int) []E {
	if n == 0 {
		return nil
	}
	return unsafe.Slice((*E)(r.Pointer()), n)
}

func keepAlive(t *Tensor) { runtime.KeepAlive(t) }
