// Package recycle writes the results of cheap eager ops to memory that is still in cache.
//
// Only the garbage collector knows that a result is no longer used, and by the time that it
// does, the memory has left the caches. So a result gets a lease on its memory. Once it is older
// than any that its op's results have lately been read at, a new result takes the memory over.
// Tensors are immutable and ops deterministic, so a wrong guess costs only time: the lease holds
// the op and its operands, and computes the value again if it turns out to be wanted.
package recycle

import (
	"context"
	"sync"

	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/internal/pool"
)

// A Recycler runs ops whose operands and results may be leased. It is safe for concurrent use.
type Recycler struct {
	Device ir.Device
	Pool   *pool.Pool // Device's
	// Check refuses the sizes that Device would.
	Check func(bytes int) error

	shards [numShards]shard
}

// Leased reports whether ref has no address of its own, and so must go through Run or Keep.
func Leased(ref ir.Ref) bool { return leaseOf(ref) != nil }

// Keep returns ref with an address, which is valid for as long as ref or the result is reachable.
func (r *Recycler) Keep(ref ir.Ref) (ir.Ref, error) {
	l := leaseOf(ref)
	if l == nil {
		return ref, nil
	}
	if _, _, err := r.pin(l, true); err != nil {
		return ref, err
	}
	defer l.unpin()
	l.shard.Lock()
	defer l.shard.Unlock()
	r.keep(l)
	return ir.Ref{Buffer: l.kept, Offset: ref.Offset}, nil
}

// Flush keeps every recent lease, so that the next collection frees all that is not in use.
func (r *Recycler) Flush() {
	for i := range r.shards {
		s := &r.shards[i]
		s.Lock()
		r.shrink(s, 0)
		s.Unlock()
	}
}

// A call is the state of one Run. Each processor tends to get the same one again.
type call struct {
	shard  int
	in     []ir.Ref
	memory []ir.Ref // the operands and then the results, with addresses
	pinned []*lease
}

var calls = sync.Pool{New: func() any { return new(call) }}

func (c *call) end() {
	for _, l := range c.pinned {
		l.unpin()
	}
	c.in, c.memory, c.pinned = ir.Emptied(c.in), ir.Emptied(c.memory), ir.Emptied(c.pinned)
	calls.Put(c)
}

// nowhere stands in for memory that is not used.
var nowhere = ir.Ref{Buffer: new(ir.Buffer)}

// Run runs op. It allocates each of out that has no Buffer, for which op.Leases must be true.
func (r *Recycler) Run(op *Op, in, out []ir.Ref) error {
	c := calls.Get().(*call)
	defer c.end()
	load, err := r.pinOperands(c, op, in, true)
	if err != nil {
		return err
	}
	for i, ref := range out {
		switch {
		case ref.Buffer == nil:
			if out[i].Buffer, ref.Buffer, err = r.allocate(c, &op.results[i], load); err != nil {
				return err
			}
		case Leased(ref): // a view of an operand, which is not written
			ref = nowhere
		}
		c.memory = append(c.memory, ref)
	}
	return c.run(op)
}

func (c *call) run(op *Op) error {
	return op.Run(context.Background(), c.memory[:len(c.in)], c.memory[len(c.in):])
}

// pinOperands gives c the operands that op reads, and returns what a lease on a result would take on.
func (r *Recycler) pinOperands(c *call, op *Op, in []ir.Ref, wanted bool) (load burden, err error) {
	for i, ref := range in {
		if op.ignores(i) {
			ref = nowhere
		}
		c.in = append(c.in, ref)
		if l := leaseOf(ref); l != nil {
			var inherited burden
			if ref.Buffer, inherited, err = r.pin(l, wanted); err != nil {
				return load, err
			}
			c.pinned, load = append(c.pinned, l), load.plus(inherited)
		}
		c.memory, load = append(c.memory, ref), load.plus(burdenOf(ref))
	}
	return load, nil
}
