package recycle

import (
	"math/rand/v2"
	"slices"
	"sync"
	"weak"

	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/internal/pool"
)

// A shard holds the leases of one thread, for the most part, so that its blocks stay in one core's cache.
type shard struct {
	sync.Mutex
	clock  int64    // the bytes of all its results so far that could have been leased
	recent []*lease // those that have a block, oldest first
	bytes  int      // in recent
	// Those that have lost their block since the last collection, and before it.
	evicted, suspects []weak.Pointer[lease]
	watching          bool

	_ [128]byte // keeps the next off its cache lines
}

const (
	numShards = 32
	// A shard keeps its oldest leases for good when it has more than these.
	maxRecent      = 64
	maxRecentBytes = 64 << 20
)

// lockShard returns c's shard, locked. A thread that finds it taken moves to another, so threads soon have one each.
func (r *Recycler) lockShard(c *call) *shard {
	if !r.shards[c.shard].TryLock() {
		c.shard = rand.IntN(numShards)
		r.shards[c.shard].Lock()
	}
	return &r.shards[c.shard]
}

// allocate returns the buffer for a result of c to refer to, and its memory.
func (r *Recycler) allocate(c *call, of *result, load burden) (buffer, memory *ir.Buffer, err error) {
	if err := r.Check(of.bytes); err != nil {
		return nil, nil, err
	}
	s := r.lockShard(c)
	defer s.Unlock()
	h, now := of.habitIn(c.shard), s.clock
	s.clock += int64(of.bytes)
	h.earn()
	if load.ops++; !load.suits(of.bytes) || h.lifetime(now) > maxRecentBytes {
		memory, err = r.Device.Alloc(of.bytes)
		return memory, memory, err
	}
	l := &lease{shard: s, block: s.evict(of.bytes, now), recipe: recipe{habit: h, load: load, born: s.clock}}
	if l.block == nil {
		if l.block, err = r.Pool.Get(of.bytes); err != nil {
			return nil, nil, err
		}
	}
	l.Device, l.Owner, l.in = r.Device, l, append(l.room[:0], c.in...)
	l.pins.Add(1)
	c.pinned = append(c.pinned, l)
	r.shrink(s, maxRecent-1)
	s.recent, s.bytes = append(s.recent, l), s.bytes+of.bytes
	r.watch(s)
	return &l.Buffer, &l.block.Buffer, nil
}

// evict takes a block of the given size from the youngest lease that is past its time. It returns nil if there is none.
func (s *shard) evict(bytes int, now int64) *pool.Block {
	for i, l := range slices.Backward(s.recent) {
		if l.block.Suits(bytes) && l.pins.Load() == 0 && now-l.born >= l.lifetime(now) {
			if l.worthWatching() {
				s.evicted = append(s.evicted, weak.Make(l))
			}
			return s.remove(i)
		}
	}
	return nil
}

// worthWatching reports whether to find out if l outlives its block. That takes a lock of the runtime's and
// longer than a small op, so of those that are small and hold little only a sample is watched, to learn from.
func (l *lease) worthWatching() bool {
	return l.bytes > 64<<10 || max(l.load.bytes, l.load.largest) > maxRatio*int64(l.bytes) || rand.IntN(16) == 0
}

// remove takes the block from recent[i].
func (s *shard) remove(i int) *pool.Block {
	l := s.recent[i]
	block := l.block
	s.recent, s.bytes, l.block = slices.Delete(s.recent, i, i+1), s.bytes-l.bytes, nil
	return block
}

// shrink keeps the oldest leases of s until it has at most n, and not too many bytes. The caller holds the lock.
func (r *Recycler) shrink(s *shard, n int) {
	for len(s.recent) > n || s.bytes > maxRecentBytes {
		r.keep(s.recent[0])
	}
}

// watch stops leases from keeping their operands reachable for more than a few collections. The caller holds the lock.
func (r *Recycler) watch(s *shard) {
	if s.watching || len(s.recent)+len(s.evicted)+len(s.suspects) == 0 {
		return
	}
	s.watching = true
	pool.AfterCollection(func() {
		s.Lock()
		r.shrink(s, 0)
		suspects := s.suspects
		s.evicted, s.suspects, s.watching = nil, s.evicted, false
		r.watch(s)
		s.Unlock()
		// The youngest come first, since the older ones may be reachable only as their operands.
		for _, suspect := range slices.Backward(suspects) {
			if l := suspect.Value(); l != nil {
				_, _ = r.Keep(ir.Ref{Buffer: &l.Buffer}) // its next reader will meet the error
			}
		}
	})
}
