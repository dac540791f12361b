package recycle

import (
	"context"
	"slices"

	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/internal/pool"
)

// Keep returns ref with an address, which is valid for as long as ref or the result is reachable.
func (r *Recycler) Keep(ref ir.Ref) (ir.Ref, error) {
	l := leaseOf(ref)
	if l == nil {
		return ref, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.read(l); err != nil {
		return ref, err
	}
	r.keep(l)
	return ir.Ref{Buffer: l.kept, Offset: ref.Offset}, nil
}

// Flush keeps every recent lease, so that the next collection frees all that is not in use.
func (r *Recycler) Flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.flush()
}

func (r *Recycler) flush() {
	for len(r.recent) > 0 {
		r.keep(r.recent[0])
	}
}

// read notes that l is wanted, and sees that it has memory.
func (r *Recycler) read(l *lease) error {
	if l.kept != nil {
		return nil
	}
	l.observe(r.clock-l.born, r.clock)
	if l.reads++; l.reads > maxReads {
		r.keep(l)
	}
	return r.restore(l)
}

// keep leaves the memory of l, if it is recent, to the garbage collector.
func (r *Recycler) keep(l *lease) {
	if l.block != nil {
		l.settle(r.Pool.LendBlock(r.remove(slices.Index(r.recent, l))))
	}
}

// settle gives l its memory for good, and lets go of all that computed it.
func (l *lease) settle(memory *ir.Buffer) {
	l.kept, l.result, l.in, l.room, l.burden = memory, nil, nil, [3]ir.Ref{}, 0
}

// restore computes l again if it was evicted, and keeps it, so that no op runs more than twice for one result.
func (r *Recycler) restore(l *lease) (err error) {
	if l.memory() != nil {
		return nil
	}
	in := slices.Clone(l.in)
	for i, ref := range in {
		if operand := leaseOf(ref); operand != nil {
			if err := r.restore(operand); err != nil {
				return err
			}
			in[i].Buffer = operand.memory()
		}
	}
	var own *ir.Buffer
	out := make([]ir.Ref, len(l.op.results))
	for i, o := range l.op.Outputs() {
		if o.View != nil {
			out[i] = nowhere
			continue
		}
		// Not from the Device, whose limit may have been lowered since.
		if out[i].Buffer, err = r.Pool.Lend(o.Layout.Bytes()); err != nil {
			return err
		}
		if l.result == &l.op.results[i] {
			own = out[i].Buffer
		}
	}
	if err := l.op.Run(context.Background(), in, out); err != nil {
		return err
	}
	l.settle(own)
	return nil
}

// watch stops leases from keeping their operands reachable for more than a few collections.
func (r *Recycler) watch() {
	if r.watching || len(r.recent)+len(r.evicted)+len(r.suspects) == 0 {
		return
	}
	r.watching = true
	pool.AfterCollection(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.flush()
		// The youngest come first, since the older ones may be reachable only as their operands.
		for _, suspect := range slices.Backward(r.suspects) {
			if l := suspect.Value(); l != nil {
				_ = r.read(l) // its next reader will meet the error
			}
		}
		clear(r.suspects)
		r.evicted, r.suspects, r.watching = r.suspects[:0], r.evicted, false
		r.watch()
	})
}
