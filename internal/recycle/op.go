package recycle

import "github.com/slope/slope/internal/ir"

const (
	// Smaller results come from the Go heap, and larger ones do not stay in cache anyway.
	minLeased = 2 << 10
	maxLeased = 16 << 20
	// An op is cheap if it takes at most so many nanoseconds for each byte of its results, which
	// is a few times as long as writing them to main memory. Repeating another would cost too much.
	maxCost = 0.2
	// One result is computed again by computing them all.
	maxResults = 4
)

// An Op is a program with what has been learnt about its results.
type Op struct {
	ir.Program
	// reads is nil unless the program is repeatable. A backward pass is given every value of the forward one, and ignores many.
	reads   []bool
	results []result // nil if none is leased
}

func (op *Op) ignores(i int) bool { return op.reads != nil && !op.reads[i] }

// A result is one of an Op's.
type result struct {
	op     *Op
	index  int
	bytes  int // 0 if it is not leased
	habits *[numShards]*habit
}

// A repeatable program has no effects, and always gives the same results.
type repeatable interface {
	// CostToRepeat estimates a run's nanoseconds on one thread. It is infinite if the program must not be repeated.
	CostToRepeat() float64
	// Reads reports, for each operand, whether a run looks at it.
	Reads() []bool
}

// NewOp returns p as an Op.
func NewOp(p ir.Program) *Op {
	op := &Op{Program: p}
	again, ok := p.(repeatable)
	if !ok {
		return op
	}
	op.reads = again.Reads()
	var results []result
	total, count := 0, 0
	for i, o := range p.Outputs() {
		r := result{op: op, index: i}
		if bytes := o.Layout.Bytes(); o.View == nil && bytes >= minLeased && bytes <= maxLeased {
			r.bytes, r.habits = bytes, new([numShards]*habit)
			total, count = total+bytes, count+1
		}
		results = append(results, r)
	}
	if count > 0 && count <= maxResults && again.CostToRepeat() <= maxCost*float64(total) {
		op.results = results
	}
	return op
}

// Leases reports whether the Recycler can allocate result i.
func (op *Op) Leases(i int) bool { return op.results != nil && op.results[i].bytes > 0 }
