package tensor

import (
	"context"
	"reflect"
	"slices"

	"github.com/slope/slope/internal/cache"
	"github.com/slope/slope/internal/ir"
)

// maxSteps is how many traces a compiled Func keeps.
const maxSteps = 256

// Compile returns f as a Func that runs as fused native code. It calls f, on tensors that
// have no values, once for each new set of input shapes and keeps up to 256 such traces.
//
// Parts of the input that are not tensors, and the types of the Vars that f uses, also choose the
// trace. Any other Go value or tensor that f captures is a constant: keep what changes in a [Var].
func Compile[In, Out any](f func(*Pass, In) Out, opts ...Option) *Func[In, Out] {
	fn := Eager(f, opts...)
	fn.steps = cache.New[step[Out]](maxSteps)
	fn.frames.New = func() any { return &frame[In]{leaves: leaves{keyed: true}} }
	return fn
}

// A step is a function traced and compiled for one kind of input.
// Its program's outputs are the result's tensors, and then the values of the Vars that it writes.
type step[Out any] struct {
	binding
	out Out // without its tensors
}

func (fn *Func[In, Out]) runCompiled(ctx context.Context, in In) (out Out, err error) {
	fr := fn.frames.Get().(*frame[In])
	defer fn.frames.Put(fr)
	defer fr.clear()
	for {
		s := fn.stepFor(fr, in)
		// A Var can change its type between the search and the start.
		if started, err := s.begin(ctx, &fr.execution, &fr.leaves); err != nil {
			return out, err
		} else if started {
			if err := s.run(ctx, &fr.execution, &fr.leaves, fn.stream); err != nil {
				return out, err
			}
			return unshared(s.out, fr.results), nil
		}
	}
}

// A frame is the memory of one call, reused so that a warm call allocates only its results.
type frame[In any] struct {
	in In
	leaves
	execution
}

func (fr *frame[In]) clear() {
	fr.in = *new(In)
	fr.leaves.reset()
	fr.execution.reset()
}

// stepFor takes in apart into fr, and returns its step.
func (fn *Func[In, Out]) stepFor(fr *frame[In], in In) *step[Out] {
	fr.in = in
	fr.leaves.reset()
	fr.walk(reflect.ValueOf(&fr.in).Elem(), 0)
	hash := hashLayouts(fr.hash(), fr.tensors)
	for i, v := range fr.vars {
		fr.vars[i] = v.resolve()
	}
	for _, t := range fr.tensors {
		if t.trace != nil {
			t.concrete()
		}
	}
	find := func() *step[Out] {
		store.Lock()
		defer store.Unlock()
		hash := fr.withVarTypes(hash)
		return fn.steps.Find(hash, func(s *step[Out]) bool { return s.accepts(&fr.leaves) })
	}
	if s := find(); s != nil {
		return s
	}
	fn.turn.Lock()
	defer fn.turn.Unlock()
	if s := find(); s != nil {
		return s
	}
	s := fn.traceStep(in, &fr.leaves)
	store.Lock()
	defer store.Unlock()
	return fn.steps.Add(fr.withVarTypes(hash), s)
}

// withVarTypes adds the types of l's Vars to hash. The caller holds the lock.
func (l *leaves) withVarTypes(hash uint64) uint64 {
	for _, v := range l.vars {
		hash = ir.Mix(hash, v.current.tensor.layout.Hash())
	}
	return hash
}

func (fn *Func[In, Out]) traceStep(in In, args *leaves) step[Out] {
	if len(args.passes) > 0 {
		fail("the input holds a Pass: the function is given one of its own")
	}
	tr := newTrace()
	tr.sources, tr.cached = true, true
	defer tr.close()
	traced := leaves{tensors: tr.inputsLike(args.tensors)}
	// Stand-ins tell the Vars of the input, which differ from call to call, from those that f captures.
	for _, v := range args.vars {
		traced.vars = append(traced.vars, &Var{standsFor: v})
	}
	var p *Pass
	var s step[Out]
	var results []*Tensor
	inCachedTrace.enter(func() {
		p = newPass(&run{options: fn.options, trace: tr})
		defer func() { p.ended = true }()
		out := fn.f(p, rebuild(in, traced))
		if len(flatten(&out).vars) > 0 {
			fail("the result holds a Var: return its value from the Pass's Get")
		}
		s.out, results = skeleton(out)
	})
	s.binding = bind(p, args, slices.Clip(results))
	return s
}
