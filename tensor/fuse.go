package tensor

import (
	"reflect"

	"github.com/slope/slope/internal/cache"
	"github.com/slope/slope/internal/ir"
)

// Fuse returns f as a single op, which runs as fused kernels even in eager mode and has f's derivatives.
// Like [Compile], it traces f once for each kind of input. f must get all that changes
// from its input, and cannot use a Pass. Keep the result: it holds the traces.
func Fuse[In, Out any](name string, f func(In) Out) func(In) Out {
	find := fuser(name, rules{}, f)
	return func(in In) Out {
		found, args := find(in)
		return unshared(found.out, found.call(args))
	}
}

// A fusion is a function traced for one kind of input.
type fusion[Out any] struct {
	key string
	closure
	out Out // without its tensors
}

// fuser returns a function that gives the trace of f for an input, and the input's tensors.
func fuser[In, Out any](name string, r rules, f func(In) Out) func(In) (*fusion[Out], []*Tensor) {
	traces := cache.New[fusion[Out]](maxSteps)
	return func(in In) (*fusion[Out], []*Tensor) {
		args := leaves{keyed: true}
		args.walk(reflect.ValueOf(&in).Elem(), 0)
		if len(args.vars)+len(args.passes) > 0 {
			fail("the input of the fused function %q holds a Var or a Pass, want tensors", name)
		}
		hash := hashTypes(args.hash(), args.tensors)
		found := traces.Find(hash, func(t *fusion[Out]) bool { return t.key == string(args.key) && t.accepts(args.tensors) })
		if found == nil {
			t := fusion[Out]{key: string(args.key)}
			t.closure = traceClosure(ir.Func{Name: name}, r, args.tensors, func(x []*Tensor) (results []*Tensor) {
				inCachedTrace.enter(func() { t.out, results = skeleton(f(withTensors(in, x))) })
				return results
			})
			for _, captured := range t.captured {
				if captured.trace != nil || captured.Tracked() {
					fail("the fused function %q captures a traced or tracked %v tensor: pass it in", name, captured.layout.Type)
				}
			}
			found = traces.Add(hash, t)
		}
		return found, args.tensors
	}
}
