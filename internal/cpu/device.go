// Package cpu runs graphs on the host, with kernels that it generates at run time.
package cpu

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/internal/pool"
	"github.com/slope/slope/internal/recycle"
)

// Host is the processor that the program runs on.
var Host ir.Device = &device{}

type device struct{ _ byte }

func (*device) String() string { return "cpu" }
func (*device) Kind() string   { return "cpu" }

const (
	cacheLine = 64
	pageSize  = 4 << 10
	// Smaller buffers are cheaper to take from the Go heap than to track.
	minPooled = 2 << 10
)

var memory = pool.Pool{MinBudget: 16 << 20, MaxBudget: 256 << 20, Free: release, New: func(bytes int) (ir.Buffer, error) {
	start, err := reserve(bytes)
	return ir.Buffer{Device: Host, Host: start}, err
}}

// Recycler runs eager ops.
var Recycler = &recycle.Recycler{Device: Host, Pool: &memory, Check: checkLimit}

// Trim gives the blocks that are waiting for reuse, and the headroom, back to the system.
func Trim() {
	Recycler.Flush()
	headroom.Trim()
	memory.Trim()
}

func allocate(bytes int) unsafe.Pointer {
	// Go aligns an object whose size is a multiple of the cache line to one.
	words := make([]uint64, (bytes+cacheLine-1)/cacheLine*cacheLine/8)
	return unsafe.Pointer(unsafe.SliceData(words))
}

// Limit is the most bytes that one allocation may take. Go cannot recover from
// an allocation that the system refuses, so it starts at all that the process may have.
var Limit atomic.Int64

func init() { Limit.Store(usableMemory()) }

func checkLimit(bytes int) error {
	if limit := Limit.Load(); int64(bytes) > limit {
		return fmt.Errorf("cannot allocate %d bytes: the limit is %d", bytes, limit)
	}
	return nil
}

func (*device) Alloc(bytes int) (*ir.Buffer, error) {
	if bytes < minPooled {
		return small(bytes), nil
	}
	if err := checkLimit(bytes); err != nil {
		return nil, err
	}
	return memory.Lend(bytes)
}

var headroom pool.Headroom

// small returns a buffer from the Go heap. The sizes that it makes in one piece fill the heap's classes.
func small(bytes int) *ir.Buffer {
	switch {
	case bytes <= 16:
		return inline[[2]uint64]()
	case bytes <= 80:
		return inline[[10]uint64]()
	}
	switch headroom.Count(bytes); {
	case bytes <= 208:
		return inline[[26]uint64]()
	case bytes <= 464:
		return inline[[58]uint64]()
	}
	return &ir.Buffer{Device: Host, Host: allocate(bytes)}
}

// inline allocates a buffer and its few elements together.
func inline[Data any]() *ir.Buffer {
	b := new(struct {
		ir.Buffer
		data Data
	})
	b.Device, b.Host = Host, unsafe.Pointer(&b.data)
	return &b.Buffer
}

func (*device) Write(dst ir.Ref, src []byte) error {
	copy(unsafe.Slice((*byte)(dst.Pointer()), len(src)), src)
	runtime.KeepAlive(dst.Buffer)
	return nil
}

func (*device) Read(dst []byte, src ir.Ref) error {
	copy(dst, unsafe.Slice((*byte)(src.Pointer()), len(dst)))
	runtime.KeepAlive(src.Buffer)
	return nil
}

// These stand in where the system is not asked.
const (
	assumedMemory = 64 << 30
	assumedCache  = 512 << 10
)

// cacheBytes is the size of a core's own second-level cache.
var cacheBytes = min(secondLevelCache(), 2<<20)
