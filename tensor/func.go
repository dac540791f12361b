package tensor

import (
	"context"
	"slices"
	"sync"

	"github.com/slope/slope/internal/cache"
)

// An Option changes how a function runs. It is a [Mode] or a [*Stream].
type Option interface{ configure(*options) }

type options struct {
	training, noGrad, findNaN, exact bool
	stream                           *Stream
}

// A Mode is an [Option] that is on or off.
type Mode uint8

const (
	// Training makes [Pass.Training] true. It has no bearing on which gradients are tracked.
	Training Mode = iota + 1
	// NoGrad reads Vars untracked, so that an eager run keeps no history. Compiled runs keep none anyway.
	NoGrad
	// FindNaN fails a run at the first op, forward or backward, that makes a NaN from operands
	// that have none, with the line that applied it. A compiled function then runs op by op.
	FindNaN
	// Exact makes a compiled function's results the same, bit for bit, on every processor
	// and at any number of threads. It is slower, and only for the CPU.
	Exact
)

func (m Mode) configure(o *options) {
	o.training = o.training || m == Training
	o.noGrad = o.noGrad || m == NoGrad
	o.exact = o.exact || m == Exact
	o.findNaN = o.findNaN || m == FindNaN
}

// A Func is a function of tensors that can be run. It is safe for concurrent use.
//
// In and Out are a *Tensor, or structs, slices, maps or pointers that hold tensors. In may hold Vars too.
//
// Each run is a transaction. It sees one generation of the Vars that it reads, and publishes
// its writes together, or not at all if it fails. Runs that write the same Var take turns.
type Func[In, Out any] struct {
	f func(*Pass, In) Out
	options

	trainer chan struct{}           // full during an eager training run
	turn    sync.Mutex              // held while tracing
	steps   *cache.Table[step[Out]] // nil if the Func is eager
	frames  sync.Pool
}

// Eager returns f as a Func that runs op by op, so that f can read values and branch on them.
// If another Func changes a Var that a run of f has read and then writes, f is called again.
func Eager[In, Out any](f func(*Pass, In) Out, opts ...Option) *Func[In, Out] {
	fn := &Func[In, Out]{options: options{stream: &defaultStream}, trainer: make(chan struct{}, 1)}
	for _, opt := range opts {
		opt.configure(&fn.options)
	}
	fn.f = func(p *Pass, in In) (out Out) {
		if fn.findNaN {
			out = findNaNIn(f, p, in)
		} else {
			out = f(p, in)
		}
		if inGradient.isOpen() {
			refuseLostResult(p.run, out)
		}
		return out
	}
	return fn
}

func findNaNIn[In, Out any](f func(*Pass, In) Out, p *Pass, in In) (out Out) {
	inFindNaN.enter(func() { out = f(p, in) })
	return out
}

// Do runs f op by op, as one transaction. As with [Eager], a race with another writer calls f again.
func Do(ctx context.Context, f func(*Pass), opts ...Option) error {
	_, err := Eager(func(p *Pass, _ struct{}) struct{} {
		f(p)
		return struct{}{}
	}, opts...).Run(ctx, struct{}{})
	return err
}

// Run calls the function. Its results carry no history. An [*Error] in
// the function, or the end of ctx, is returned as an error, and no Var changes.
func (fn *Func[In, Out]) Run(ctx context.Context, in In) (out Out, err error) {
	defer catch(&err)
	if inCachedTrace.depth() > 0 {
		fail("a Func is run inside a traced function, which would happen only once: call its Go function with the Pass")
	}
	if inGradient.isOpen() {
		refuseLostInput(in)
	}
	if err := ctx.Err(); err != nil {
		return out, err
	}
	switch {
	case fn.steps != nil && !fn.findNaN:
		return fn.runCompiled(ctx, in)
	case fn.exact:
		fail("Exact needs Compile, and does not go with FindNaN")
	}
	return fn.runEager(ctx, in)
}

func (fn *Func[In, Out]) runEager(ctx context.Context, in In) (Out, error) {
	if fn.training {
		// Training runs would only lose races with each other.
		select {
		case fn.trainer <- struct{}{}:
			defer func() { <-fn.trainer }()
		case <-ctx.Done():
			return *new(Out), ctx.Err()
		}
	}
	in = withoutHistory(in)
	var claims []*Var
	for {
		out, conflicts, err := fn.attempt(ctx, in, claims)
		if conflicts == nil {
			return out, err
		}
		// Now that the Vars are known, take the turn first.
		claims = conflicts
	}
}

// attempt runs the function once. If its writes lost a race, it returns the Vars that it wrote.
func (fn *Func[In, Out]) attempt(ctx context.Context, in In, claims []*Var) (out Out, conflicts []*Var, err error) {
	tx, err := beginEager(ctx, claims)
	if err != nil {
		return out, nil, err
	}
	defer tx.endEager()
	p := newPass(&run{options: fn.options, ctx: ctx, tx: tx})
	defer func() { p.ended = true }()
	var result Out
	inEagerRun.enter(func() { result = fn.f(p, in) })
	result = withoutHistory(result)

	var written, updated []*Var
	var values []*version
	for _, s := range p.order {
		if s.written {
			if s.own == nil {
				s.own = newVersion(s.value)
			}
			written, values = append(written, s.v), append(values, s.own)
			if s.initial != nil {
				updated = append(updated, s.v)
			}
		}
	}
	if err := ctx.Err(); err != nil {
		return out, nil, err
	}
	switch ok, err := tx.commit(ctx, written, values, updated); {
	case err != nil:
		return out, nil, err
	case !ok:
		return out, written, nil
	}
	return result, nil, nil
}

func withoutHistory[T any](tree T) T {
	tensors := flatten(&tree).tensors
	if !slices.ContainsFunc(tensors, func(t *Tensor) bool { return t.Tracked() || t.trace != nil }) {
		return tree
	}
	for i, t := range tensors {
		if t.trace != nil {
			t.concrete()
		}
		tensors[i] = t.Detach()
	}
	return withTensors(tree, tensors)
}
