// Package pool reuses large buffers that nobody frees.
//
// A lent buffer comes back when the garbage collector finds it unreachable. The collector
// would run too seldom by itself, since a large live heap delays it and device memory is
// invisible to it, so the pool starts collections at a pace set by the bytes that it lends.
package pool

import (
	"math/bits"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/slope/slope/internal/ir"
)

const (
	// A collection waits for this many times the duration of the last one, so
	// that collecting takes a bounded share of the time.
	patience = 6
	// Free blocks go back to the system after this long.
	maxIdle = 5 * time.Second
)

// A Pool hands out blocks of memory. Set its exported fields before the first use.
type Pool struct {
	// New gets memory from the system, and Free, which may be nil, gives it back.
	New  func(bytes int) (ir.Buffer, error)
	Free func(b ir.Buffer, bytes int)
	// The pool lends at least MinBudget bytes between collections. It collects whatever the cost once it
	// has lent MaxBudget, or as much as is in use or as a collection has to scan, if that is more.
	MinBudget, MaxBudget int

	mu       sync.Mutex
	free     map[int][]*Block // by size, the most recently used last
	loans    []loan
	stats    Stats
	lent     int           // bytes since its last collection, less those that others have brought back
	took     time.Duration // by the last collection
	due      time.Time     // when a collection is next affordable
	scanned  int           // the bytes of Go heap that the last one went through
	watching bool
}

// A Block is memory that belongs to a pool.
type Block struct {
	ir.Buffer
	size int
	idle time.Time // when a sweep first found it free
}

// Size returns b's bytes.
func (b *Block) Size() int { return b.size }

// Suits reports whether Get might return b for so many bytes.
func (b *Block) Suits(bytes int) bool { return b.size == sizeClass(bytes) }

type loan struct {
	handle weak.Pointer[ir.Buffer]
	block  *Block
}

// A spacedBuffer shares its page with few others. To make a weak pointer, the runtime walks a list of all those on the page.
type spacedBuffer struct {
	ir.Buffer
	_ [208]byte
}

// Stats counts a pool's bytes.
type Stats struct {
	Reserved int // held from the system
	InUse    int // handed out, including garbage that is not yet collected
	Peak     int // the most ever reserved
}

// Stats returns the pool's current figures.
func (p *Pool) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stats
}

// Get returns a block that the caller gives back with Put.
func (p *Pool) Get(bytes int) (*Block, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.get(sizeClass(bytes))
}

// Put takes back a block from Get.
func (p *Pool) Put(b *Block) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.put(b)
}

// Lend returns a buffer that comes back by itself once it is unreachable. Its Owner is its Block.
func (p *Pool) Lend(bytes int) (*ir.Buffer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b, err := p.get(sizeClass(bytes))
	if err != nil {
		return nil, err
	}
	return p.lend(b), nil
}

// LendBlock turns a block from Get into a buffer from Lend.
func (p *Pool) LendBlock(b *Block) *ir.Buffer {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lend(b)
}

func (p *Pool) lend(b *Block) *ir.Buffer {
	handle := &(&spacedBuffer{Buffer: b.Buffer}).Buffer
	handle.Owner = b
	p.loans = append(p.loans, loan{weak.Make(handle), b})
	p.lent += b.size
	return handle
}

// Trim collects garbage and gives every free block back to the system.
func (p *Pool) Trim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.collect()
	p.release(0)
}

// sizeClass rounds up to one of eight sizes per doubling, and by less than 16 MiB.
func sizeClass(bytes int) int {
	unit := 1 << min(max(bits.Len(uint(bytes))-4, 8), 24)
	return max(unit, (bytes+unit-1)&^(unit-1))
}

func (p *Pool) get(size int) (*Block, error) {
	if len(p.free[size]) == 0 && p.shouldCollect() {
		p.collect()
	}
	if list := p.free[size]; len(list) > 0 {
		b := list[len(list)-1]
		p.free[size] = slices.Delete(list, len(list)-1, len(list))
		p.stats.InUse += size
		return b, nil
	}
	// Free blocks of other sizes must not pile up when shapes keep changing.
	if p.stats.Reserved-p.stats.InUse > 2*max(p.MaxBudget, p.stats.InUse, p.scanned) {
		p.release(0)
	}
	buffer, err := p.New(size)
	if err != nil {
		p.collect()
		p.release(0)
		if buffer, err = p.New(size); err != nil {
			return nil, err
		}
	}
	p.stats.InUse += size
	p.stats.Reserved += size
	p.stats.Peak = max(p.stats.Peak, p.stats.Reserved)
	p.watch()
	return &Block{Buffer: buffer, size: size}, nil
}

func (p *Pool) put(b *Block) {
	if p.free == nil {
		p.free = map[int][]*Block{}
	}
	b.idle = time.Time{}
	p.free[b.size] = append(p.free[b.size], b)
	p.stats.InUse -= b.size
}

func (p *Pool) shouldCollect() bool {
	kept := p.stats.InUse - p.lent
	return p.lent >= max(p.MaxBudget, kept, p.scanned) || p.lent >= max(p.MinBudget, kept/4) && time.Now().After(p.due)
}

func (p *Pool) collect() {
	start := time.Now()
	runtime.GC()
	// One slow collection may only have lost its core for a while.
	took := time.Since(start)
	p.took, p.due = took, time.Now().Add(patience*min(took, p.took))
	scanned := []metrics.Sample{{Name: "/gc/scan/heap:bytes"}}
	metrics.Read(scanned)
	p.scanned = int(scanned[0].Value.Uint64())
	p.sweep()
	p.lent = 0
}

// sweep takes back the loans that the last collection found unreachable.
func (p *Pool) sweep() {
	p.loans = slices.DeleteFunc(p.loans, func(l loan) bool {
		dead := l.handle.Value() == nil
		if dead {
			p.put(l.block)
			p.lent = max(p.lent-l.block.size, 0)
		}
		return dead
	})
}

// release gives back the blocks that have been free for the given time.
func (p *Pool) release(after time.Duration) {
	now := time.Now()
	for size, list := range p.free {
		p.free[size] = slices.DeleteFunc(list, func(b *Block) bool {
			if b.idle.IsZero() {
				b.idle = now
			}
			if now.Sub(b.idle) < after {
				return false
			}
			if p.Free != nil {
				p.Free(b.Buffer, size)
			}
			p.stats.Reserved -= size
			return true
		})
	}
}

// watch tidies up after each collection, whoever starts it, for as long as the pool holds memory.
func (p *Pool) watch() {
	if p.watching || p.stats.Reserved == 0 {
		return
	}
	p.watching = true
	AfterCollection(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.sweep()
		p.release(maxIdle)
		p.watching = false
		p.watch()
	})
}

// AfterCollection calls f on another goroutine, after the next garbage collection.
func AfterCollection(f func()) { runtime.AddCleanup(new(*byte), func(f func()) { f() }, f) }
