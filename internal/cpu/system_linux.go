package cpu

import (
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/slope/slope/internal/ir"
)

func secondLevelCache() int {
	text, _ := os.ReadFile("/sys/devices/system/cpu/cpu0/cache/index2/size")
	var kib int
	if _, err := fmt.Sscanf(string(text), "%dK", &kib); err != nil || kib < 128 {
		return assumedCache
	}
	return kib << 10
}

const (
	hugePage = 2 << 20
	// Blocks of this size get huge pages, which take fewer faults and TLB entries than the Go heap's.
	minMapped = 128 << 10
	// regionBytes is the address space that blocks are cut from, so that they can share huge pages.
	regionBytes = 64 << 20
)

// uncut is what is left of the latest region. The pool's lock guards it.
var uncut struct {
	start unsafe.Pointer
	bytes int
}

// reserve returns memory for the pool.
func reserve(bytes int) (start unsafe.Pointer, err error) {
	if bytes < minMapped {
		return allocate(bytes), nil
	}
	if bytes = roundUp(bytes, os.Getpagesize()); bytes > regionBytes/4 {
		return mapRegion(bytes)
	}
	if bytes >= uncut.bytes {
		if start, err = mapRegion(regionBytes); err != nil {
			return nil, err
		}
		unmap(uncut.start, uncut.bytes)
		uncut.start, uncut.bytes = start, regionBytes
	}
	start = uncut.start
	uncut.start, uncut.bytes = unsafe.Add(start, bytes), uncut.bytes-bytes
	return start, nil
}

func release(b ir.Buffer, bytes int) {
	if bytes >= minMapped {
		unmap(b.Host, roundUp(bytes, os.Getpagesize()))
	}
}

// mapRegion returns whole pages that start on a huge one.
func mapRegion(bytes int) (unsafe.Pointer, error) {
	region, err := unix.MmapPtr(-1, 0, nil, uintptr(bytes+hugePage), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("cannot allocate %d bytes: %w", bytes, err)
	}
	before := int(-uintptr(region) % hugePage)
	start := unsafe.Add(region, before)
	unmap(region, before)
	unmap(unsafe.Add(start, bytes), hugePage-before)
	_ = unix.Madvise(unsafe.Slice((*byte)(start), bytes), unix.MADV_HUGEPAGE) // without huge pages it is only slower
	return start, nil
}

func unmap(start unsafe.Pointer, bytes int) {
	if bytes > 0 {
		_ = unix.MunmapPtr(start, uintptr(bytes)) // the memory then stays, unused
	}
}

// whereabouts returns the core and, in the upper half, the thread that the caller is on. It returns 0 if it cannot tell.
func whereabouts() uint64 {
	var core uint32
	if _, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&core)), 0, 0); errno != 0 {
		return 0
	}
	return uint64(core) | uint64(unix.Gettid())<<32
}

// giveWay moves the thread off the core of another that had the given whereabouts, and leaves it free to run anywhere again.
// On a busy machine Linux wakes a thread beside its waker, and can take a tenth of a second to part them.
func giveWay(other uint64) {
	// If the thread is that very one, Go has swapped the two goroutines, and a move would bring them together.
	own, core := whereabouts(), int(uint32(other))
	if other == 0 || own == other || uint32(own) != uint32(other) {
		return
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return
	}
	others := allowed
	if others.Clear(core); unix.SchedSetaffinity(0, &others) == nil {
		_ = unix.SchedSetaffinity(0, &allowed) // it was just allowed
	}
}
