package recycle_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"
	"weak"

	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/internal/pool"
	"github.com/slope/slope/internal/recycle"
)

const length = 256

var layout = ir.Dense(ir.Type{DType: ir.Uint64, Shape: []int{length}}, nil)

// A bench is a device with one op, whose results are the sum and the difference of its operands.
type bench struct {
	ir.Device
	recycle.Recycler
	t       *testing.T
	op      *recycle.Op
	results int
	cost    float64
	runs    atomic.Int64
	failure error
}

func newBench(t *testing.T, results int, cost float64) *bench {
	b := &bench{t: t, results: results, cost: cost}
	b.Recycler.Device, b.Check = b, func(int) error { return nil }
	b.Pool = &pool.Pool{MinBudget: 1 << 30, MaxBudget: 1 << 30, New: func(bytes int) (ir.Buffer, error) {
		return ir.Buffer{Device: b, Host: unsafe.Pointer(&make([]uint64, bytes/8)[0])}, nil
	}}
	b.op = recycle.NewOp(program{b})
	return b
}

func (b *bench) Alloc(bytes int) (*ir.Buffer, error) { return b.Pool.Lend(bytes) }

type program struct{ *bench }

func (p program) Reads() []bool         { return []bool{true, true, false} }
func (p program) CostToRepeat() float64 { return p.cost }
func (p program) Outputs() []ir.Output {
	return []ir.Output{{Layout: layout}, {Layout: layout}}[:p.results]
}

func (p program) Run(_ context.Context, in, out []ir.Ref) error {
	p.runs.Add(1)
	x, y := elements(in[0]), elements(in[1])
	for k, ref := range out {
		to := elements(ref)
		for i := range to {
			to[i] = x[i] + y[i] - 2*uint64(k)*y[i]
		}
	}
	runtime.KeepAlive(in)
	return p.failure
}

func elements(ref ir.Ref) []uint64 { return unsafe.Slice((*uint64)(ref.Pointer()), length) }

func (b *bench) full(value uint64) ir.Ref {
	ref := ir.Ref{Buffer: &ir.Buffer{Device: b, Host: unsafe.Pointer(new([length]uint64))}}
	for i := range length {
		elements(ref)[i] = value
	}
	return ref
}

func (b *bench) apply(x, y ir.Ref) []ir.Ref {
	out := make([]ir.Ref, b.results)
	if err := b.Run(b.op, []ir.Ref{x, y}, out); err != nil {
		b.t.Error(err)
	}
	return out
}

func (b *bench) add(x, y ir.Ref) ir.Ref { return b.apply(x, y)[0] }

// churn makes results that nobody reads, until they are taken to be such.
func (b *bench) churn() {
	for one, i := b.full(1), 0; i < 200; i++ {
		b.add(one, one)
	}
}

func (b *bench) want(ref ir.Ref, value uint64) {
	b.t.Helper()
	kept, err := b.Keep(ref)
	if err != nil {
		b.t.Error(err)
	} else if got := elements(kept); got[0] != value || got[length-1] != value {
		b.t.Errorf("got %d to %d, want %d", got[0], got[length-1], value)
	}
	runtime.KeepAlive(kept)
}

func TestChainsReuseAFewBlocks(t *testing.T) {
	b := newBench(t, 1, 0)
	one := b.full(1)
	for range 1000 {
		b.add(b.add(b.add(one, one), one), one)
	}
	// Each collection that happens to run leaves a few blocks to the next.
	if blocks := b.Pool.Stats().Peak / layout.Bytes(); blocks > 30 || b.runs.Load() != 3000 {
		t.Errorf("3000 ops took %d blocks and %d runs", blocks, b.runs.Load())
	}
}

func TestALateReadComputesTheValueAgain(t *testing.T) {
	b := newBench(t, 2, 0)
	b.churn()
	first := b.apply(b.full(7), b.full(3))
	second := b.apply(first[0], first[1])
	b.churn()
	before := b.runs.Load()
	b.want(second[1], 6)
	b.want(second[0], 14)
	b.want(first[1], 4)
	if b.runs.Load() == before {
		t.Error("nothing was evicted")
	}
}

func TestFewResultsAreComputedTwice(t *testing.T) {
	for _, held := range []int{1, 5, 60, 500} {
		b := newBench(t, 1, 0)
		one, rounds := b.full(1), 20000/held
		for range rounds {
			list := make([]ir.Ref, held)
			for i := range list {
				list[i] = b.add(one, one)
			}
			for _, x := range list {
				b.want(x, 2)
			}
		}
		if again := int(b.runs.Load()) - rounds*held; again > rounds*held/8 {
			t.Errorf("in lists of %d, %d of %d results were computed twice", held, again, rounds*held)
		}
	}
}

func TestARareLateReadDoesNotEndTheReuse(t *testing.T) {
	b := newBench(t, 1, 0)
	one := b.full(1)
	for range 50 {
		held := b.add(one, one)
		b.churn()
		b.want(held, 2)
	}
	// Each late read, and each collection that happens to run, leaves a few blocks to the next collection.
	if blocks := b.Pool.Stats().Peak / layout.Bytes(); blocks > 500 {
		t.Errorf("10,000 ops took %d blocks", blocks)
	}
}

func TestAnIgnoredOperandIsNotComputedAgain(t *testing.T) {
	b := newBench(t, 1, 0)
	b.churn()
	one := b.full(1)
	ignored := b.add(one, one)
	b.churn()
	before, out := b.runs.Load(), make([]ir.Ref, 1)
	if err := b.Run(b.op, []ir.Ref{one, one, ignored}, out); err != nil || b.runs.Load() != before+1 {
		t.Errorf("got the error %v after %d runs, want one", err, b.runs.Load()-before)
	}
	b.want(out[0], 2)
}

func TestAUsersSliceIsNotReadAgain(t *testing.T) {
	b := newBench(t, 1, 0)
	b.churn()
	x := b.full(5)
	x.Owner = ir.User
	sum := b.add(x, x)
	clear(elements(x))
	b.churn()
	b.want(sum, 10)
}

func TestCostlyOpsAreNotLeased(t *testing.T) {
	if newBench(t, 1, 1e6).op.Leases(0) || !newBench(t, 1, 100).op.Leases(0) {
		t.Error("only the cheap op should be leased")
	}
}

func TestOperandsAreLetGo(t *testing.T) {
	for _, evicted := range []bool{false, true} {
		b := newBench(t, 1, 0)
		b.churn()
		large, err := b.Pool.Lend(16 * layout.Bytes())
		if err != nil {
			t.Fatal(err)
		}
		x := ir.Ref{Buffer: large}
		copy(elements(x), elements(b.full(4)))
		sum, operand := b.add(x, x), weak.Make(x.Buffer)
		if evicted {
			b.churn()
		}
		awaitCollection(t, operand)
		b.want(sum, 8)
	}
}

// awaitCollection fails unless the buffer becomes unreachable.
func awaitCollection(t *testing.T, buffer weak.Pointer[ir.Buffer]) {
	t.Helper()
	for i := 0; buffer.Value() != nil; i++ {
		if i == 1000 {
			t.Fatal("the operand stays reachable")
		}
		runtime.GC()
		time.Sleep(time.Millisecond)
	}
}

// A wide program's result is much larger than its operands, as a broadcast's is.
type wide struct{ program }

func (wide) Outputs() []ir.Output {
	return []ir.Output{{Layout: ir.Dense(ir.Type{DType: ir.Uint64, Shape: []int{16 * length}}, nil)}}
}

func TestALargeLeasedOperandIsLetGo(t *testing.T) {
	b := newBench(t, 1, 0)
	b.churn()
	large := make([]ir.Ref, 1)
	if err := b.Run(recycle.NewOp(wide{program{b}}), []ir.Ref{b.full(1), b.full(3)}, large); err != nil {
		t.Fatal(err)
	}
	sum, operand := b.add(large[0], large[0]), weak.Make(large[0].Buffer)
	clear(large)
	b.churn()
	awaitCollection(t, operand)
	b.want(sum, 8)
}

func TestAFailedOpGivesItsBlocksBack(t *testing.T) {
	b := newBench(t, 2, 0)
	b.failure = errors.New("out of range")
	err := b.Run(b.op, []ir.Ref{b.full(1), b.full(1)}, make([]ir.Ref, 2))
	b.Flush()
	b.Pool.Trim()
	if inUse := b.Pool.Stats().InUse; !errors.Is(err, b.failure) || inUse != 0 {
		t.Errorf("got the error %v, with %d bytes in use", err, inUse)
	}
}

func TestGoroutinesShareResults(t *testing.T) {
	b := newBench(t, 2, 0)
	type known struct {
		ir.Ref
		value uint64
	}
	var shared [32]atomic.Pointer[known]
	for i := range shared {
		shared[i].Store(&known{b.full(uint64(i)), uint64(i)})
	}
	var all sync.WaitGroup
	for seed := range uint64(4) {
		all.Go(func() {
			rng := rand.New(rand.NewPCG(seed, 0))
			for range 40 {
				x, y := shared[rng.IntN(len(shared))].Load(), shared[rng.IntN(len(shared))].Load()
				out := b.apply(x.Ref, y.Ref)
				shared[rng.IntN(len(shared))].Store(&known{out[0], x.value + y.value})
				shared[rng.IntN(len(shared))].Store(&known{out[1], x.value - y.value})
				if b.churn(); rng.IntN(4) == 0 {
					b.want(x.Ref, x.value)
				}
			}
		})
	}
	all.Wait()
	for i := range shared {
		b.want(shared[i].Load().Ref, shared[i].Load().value)
	}
}

func TestASliceOfALargeBufferIsNotHeld(t *testing.T) {
	b := newBench(t, 1, 0)
	for bytes, want := range map[int]bool{1 << 20: true, 32 << 20: false} {
		whole, err := b.Alloc(bytes)
		if err != nil {
			t.Fatal(err)
		}
		x := ir.Ref{Buffer: whole}
		if got := recycle.Leased(b.add(x, x)); got != want {
			t.Errorf("for a slice of %d bytes, leased is %v", bytes, got)
		}
	}
}

func TestAKeptResultLetsGoOfItsProgram(t *testing.T) {
	b := newBench(t, 1, 0)
	sum, op := b.add(b.full(1), b.full(2)), weak.Make(b.op)
	b.want(sum, 3)
	b.op = nil
	if runtime.GC(); op.Value() != nil {
		t.Error("the op stays reachable")
	}
	b.want(sum, 3)
}
