package recycle

import (
	"slices"
	"sync/atomic"

	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/internal/pool"
)

// A lease is a result that is recent (it has a block), kept, or evicted (it has neither).
type lease struct {
	ir.Buffer // what tensors refer to. It has no address, so a use behind the Recycler's back faults.
	shard     *shard
	pins      atomic.Int32 // it rises only under the shard's lock, which guards the rest

	reads int32
	block *pool.Block
	kept  *ir.Buffer
	recipe
}

// A recipe is how a lease was made. A kept one has none.
type recipe struct {
	*habit
	in   []ir.Ref
	load burden
	born int64
	room [3]ir.Ref // for in
}

// A result that is read more often than this is no temporary.
const maxReads = 8

func leaseOf(ref ir.Ref) *lease {
	l, _ := ref.Owner.(*lease)
	return l
}

// A burden is what a lease may have to compute again, and the buffers that it keeps reachable for that.
type burden struct {
	ops            int
	bytes, largest int64
}

const (
	// Past these a result is not leased, so x = x.Add(y) in a loop makes short chains.
	maxOps  = 64
	maxHeld = 256 << 20
	// A lease holds no buffer over maxLeased that is more than so many times its own size, as that of a slice may be.
	maxRatio = 8
)

// burdenOf returns that of holding some memory.
func burdenOf(memory ir.Ref) burden {
	if memory.Owner == ir.User {
		return burden{ops: maxOps} // it may change once the op is over
	}
	if block, ok := memory.Owner.(*pool.Block); ok {
		return burden{bytes: int64(block.Size()), largest: int64(block.Size())}
	}
	return burden{}
}

func (b burden) plus(c burden) burden {
	return burden{b.ops + c.ops, b.bytes + c.bytes, max(b.largest, c.largest)}
}

// suits reports whether a result of so many bytes may take b on.
func (b burden) suits(bytes int) bool {
	return b.ops <= maxOps && b.bytes <= maxHeld && b.largest <= max(maxLeased, maxRatio*int64(bytes))
}

// pin returns the memory of l, which it has until unpin. wanted says that a tensor asks for it, and not another lease.
func (r *Recycler) pin(l *lease, wanted bool) (*ir.Buffer, burden, error) {
	s := l.shard
	s.Lock()
	if wanted && l.kept == nil {
		l.observe(s.clock-l.born, s.clock, l.load.ops)
		if l.reads++; l.reads > maxReads {
			r.keep(l)
		}
	}
	if l.block == nil && l.kept == nil {
		// It is kept from now on, so that no reader computes it a third time.
		result, in := l.result, slices.Clone(l.in)
		s.Unlock()
		memory, err := r.compute(result, in)
		if err != nil {
			return nil, burden{}, err
		}
		if s.Lock(); l.kept == nil {
			l.kept, l.recipe = memory, recipe{}
		}
	}
	defer s.Unlock()
	if l.pins.Add(1); l.block != nil {
		// It may come to be kept, and then whatever is made from it holds its memory.
		return &l.block.Buffer, l.load.plus(burden{largest: int64(l.bytes)}), nil
	}
	return l.kept, burden{}, nil
}

func (l *lease) unpin() { l.pins.Add(-1) }

// compute runs an op again, and returns one of its results.
func (r *Recycler) compute(wanted *result, in []ir.Ref) (*ir.Buffer, error) {
	c, op := calls.Get().(*call), wanted.op
	defer c.end()
	if _, err := r.pinOperands(c, op, in, false); err != nil {
		return nil, err
	}
	for _, o := range op.Outputs() {
		ref := nowhere
		if o.View == nil {
			var err error
			// Not from the Device, whose limit may have been lowered since.
			if ref.Buffer, err = r.Pool.Lend(o.Layout.Bytes()); err != nil {
				return nil, err
			}
		}
		c.memory = append(c.memory, ref)
	}
	return c.memory[len(in)+wanted.index].Buffer, c.run(op)
}

// keep leaves the memory of l, if it is recent, to the garbage collector. The caller holds the shard's lock.
func (r *Recycler) keep(l *lease) {
	if s := l.shard; l.block != nil {
		block := s.remove(slices.Index(s.recent, l))
		l.kept, l.recipe = r.Pool.LendBlock(block), recipe{}
	}
}
