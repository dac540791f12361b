package pool

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
)

// Headroom spaces out garbage collections while many small buffers come from the Go heap.
//
// With little else on the heap, Go collects after every few megabytes, and that takes a third of
// the time of small ops. Headroom then holds a block that is never touched, which counts as live
// and so lets as much garbage again pile up. It lets go after some collections that find little such use.
type Headroom struct {
	bytes    atomic.Int64 // since the last collection, estimated
	watching atomic.Bool
	held     atomic.Pointer[[headroomBytes]byte]
	mu       sync.Mutex // keeps a look that is under way from undoing Trim
}

const (
	headroomBytes = 16 << 20
	busyBytes     = 1 << 20
	maxQuiet      = 4
	// Only one buffer in so many is counted, so that threads seldom meet.
	sampling = 64
)

// Count notes a buffer from the Go heap.
func (h *Headroom) Count(bytes int) {
	if rand.Uint32()%sampling == 0 && h.bytes.Add(int64(sampling*bytes)) >= busyBytes && h.watching.CompareAndSwap(false, true) {
		h.watch(0)
	}
}

// Trim lets go of the block until small buffers are busy again.
func (h *Headroom) Trim() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.bytes.Store(0)
	h.held.Store(nil)
}

// watch looks at the next collection, which follows so many quiet ones.
func (h *Headroom) watch(quiet int) {
	AfterCollection(func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		switch {
		case h.bytes.Swap(0) >= busyBytes:
			if h.held.Load() == nil {
				h.held.Store(new([headroomBytes]byte))
			}
			h.watch(0)
		case quiet < maxQuiet:
			h.watch(quiet + 1)
		default:
			h.held.Store(nil)
			h.watching.Store(false)
		}
	})
}
