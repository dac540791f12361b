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
	"slices"
	"sync"
	"weak"

	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/internal/pool"
)

const (
	// The oldest leases are kept for good when there are more than these.
	maxRecent      = 64
	maxRecentBytes = 64 << 20
	// A result that is read so often is no temporary.
	maxReads = 8
	// maxBurden limits the bytes that one lease may keep reachable or have to compute again.
	// Each op counts for at least minBurden, so x = x.Add(y) in a loop makes short chains.
	maxBurden = 256 << 20
	minBurden = 4 << 20
	// A lease holds no buffer over maxLeased that is more than so many times its own size, as that of a slice may be.
	maxRatio = 8
)

// A Recycler runs ops whose operands and results may be leased. It is safe for concurrent use.
type Recycler struct {
	Device ir.Device
	Pool   *pool.Pool // Device's
	// Check refuses the sizes that Device would.
	Check func(bytes int) error

	mu     sync.Mutex
	clock  int64    // the bytes of all results so far that could have been leased
	recent []*lease // those that have a block, oldest first
	bytes  int      // in recent
	// Those that have lost their block since the last collection, and before it.
	evicted, suspects []weak.Pointer[lease]
	watching          bool
}

// A lease is a result that is recent (it has a block), kept, or evicted (it has neither).
type lease struct {
	ir.Buffer // what tensors refer to. It has no address, so a use behind the Recycler's back faults.
	*result   // nil once it is kept, as is in
	in        []ir.Ref
	burden    int
	born      int64

	block       *pool.Block
	kept        *ir.Buffer
	pins, reads int

	room [3]ir.Ref
}

func leaseOf(ref ir.Ref) *lease {
	l, _ := ref.Owner.(*lease)
	return l
}

// Leased reports whether ref has no address of its own, and so must go through Run or Keep.
func Leased(ref ir.Ref) bool { return leaseOf(ref) != nil }

// Run runs op. It allocates each of out that has no Buffer, for which op.Leases must be true.
func (r *Recycler) Run(op *Op, in, out []ir.Ref) (err error) {
	c := calls.Get().(*call)
	c.in, c.memory = append(c.in, in...), append(append(c.memory, in...), out...)
	succeeded := false
	defer func() {
		r.finish(c, succeeded)
		clear(c.in)
		clear(c.memory)
		clear(c.pinned)
		clear(c.made)
		*c = call{c.in[:0], c.memory[:0], c.pinned[:0], c.made[:0]}
		calls.Put(c)
	}()
	if err = r.start(op, c, out); err == nil {
		err = op.Run(context.Background(), c.memory[:len(in)], c.memory[len(in):])
	}
	succeeded = err == nil
	return err
}

// A call is the state of one Run.
type call struct {
	in           []ir.Ref
	memory       []ir.Ref // the operands and then the results, with addresses
	pinned, made []*lease
}

var calls = sync.Pool{New: func() any { return new(call) }}

// nowhere stands in for memory that is not used.
var nowhere = ir.Ref{Buffer: new(ir.Buffer)}

// start pins the operands and leases the results.
func (r *Recycler) start(op *Op, c *call, out []ir.Ref) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	burden, largest := 0, 0
	for i, ref := range c.in {
		if op.ignores(i) {
			c.in[i], c.memory[i] = nowhere, nowhere
			continue
		}
		if l := leaseOf(ref); l != nil {
			if err := r.read(l); err != nil {
				return err
			}
			l.pins++
			c.pinned, c.memory[i].Buffer = append(c.pinned, l), l.memory()
			burden += l.burden
		} else if ref.Owner == ir.User {
			burden = maxBurden // it may change once the op is over
		}
		if block, ok := c.memory[i].Owner.(*pool.Block); ok {
			burden, largest = burden+block.Size(), max(largest, block.Size())
		}
		burden = min(burden, maxBurden) // or many operands would overflow a 32-bit int
	}
	for i := range out {
		if out[i].Buffer != nil {
			if leaseOf(out[i]) != nil { // a view of an operand, which is not written
				c.memory[len(c.in)+i] = nowhere
			}
			continue
		}
		var err error
		if out[i].Buffer, c.memory[len(c.in)+i].Buffer, err = r.allocate(&op.results[i], c.in, burden, largest); err != nil {
			return err
		} else if l := leaseOf(out[i]); l != nil {
			c.made = append(c.made, l)
		}
	}
	return nil
}

// allocate returns the buffer for a tensor to refer to, and its memory. in has the given burden and largest buffer.
func (r *Recycler) allocate(of *result, in []ir.Ref, burden, largest int) (buffer, memory *ir.Buffer, err error) {
	if err := r.Check(of.bytes); err != nil {
		return nil, nil, err
	}
	now := r.clock
	r.clock += int64(of.bytes)
	burden += max(of.bytes, minBurden)
	if burden > maxBurden || largest > max(maxLeased, maxRatio*of.bytes) || of.lifetimeAt(now) > maxRecentBytes {
		memory, err = r.Device.Alloc(of.bytes)
		return memory, memory, err
	}
	l := &lease{result: of, burden: burden, born: r.clock}
	if l.block = r.evict(of.bytes, now); l.block == nil {
		if l.block, err = r.Pool.Get(of.bytes); err != nil {
			return nil, nil, err
		}
	}
	l.Device, l.Owner, l.in = r.Device, l, append(l.room[:0], in...)
	return &l.Buffer, l.memory(), nil
}

// evict takes a block of the given size from the youngest lease that is past its time. It returns nil if there is none.
func (r *Recycler) evict(bytes int, now int64) *pool.Block {
	for i, l := range slices.Backward(r.recent) {
		// Half as long again allows for loops whose rounds differ a little.
		if lifetime := l.lifetimeAt(now); l.block.Suits(bytes) && l.pins == 0 && now-l.born >= lifetime+lifetime/2 {
			r.evicted = append(r.evicted, weak.Make(l))
			return r.remove(i)
		}
	}
	return nil
}

// remove takes the block from recent[i].
func (r *Recycler) remove(i int) *pool.Block {
	l := r.recent[i]
	block := l.block
	r.recent, r.bytes, l.block = slices.Delete(r.recent, i, i+1), r.bytes-l.bytes, nil
	return block
}

// finish unpins the operands, and lets the results be evicted.
func (r *Recycler) finish(c *call, succeeded bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, l := range c.pinned {
		l.pins--
	}
	for _, l := range c.made {
		if succeeded {
			r.recent, r.bytes = append(r.recent, l), r.bytes+l.bytes
		} else {
			r.Pool.Put(l.block)
		}
	}
	for len(r.recent) > maxRecent || r.bytes > maxRecentBytes {
		r.keep(r.recent[0])
	}
	r.watch()
}

func (l *lease) memory() *ir.Buffer {
	if l.block != nil {
		return &l.block.Buffer
	}
	return l.kept
}
