//go:build unix

package main

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/slope/slope/tensor"
)

// A layout is how a matrix lies in memory.
type layout string

const (
	dense      layout = "dense"
	transposed layout = "transposed"
	stepped    layout = "stepped"   // every other element
	broadcast  layout = "broadcast" // one row, repeated
	narrow     layout = "narrow"    // dense, with rows of narrowRow

	narrowRow = 5
)

// An operand is a tensor of scattered values from Low to High.
type operand struct {
	Shape     []int
	Low, High float64
	DType     string // if not the case's
	Layout    layout
}

// A benchCase is one thing to time. Its exported fields go to the peers.
type benchCase struct {
	Op       string
	Operands []operand
	DType    string
	Backward bool // the gradients are computed too

	size, label string
	op          op
}

func (c *benchCase) String() string {
	direction := "forward"
	if c.Backward {
		direction = "backward"
	}
	return fmt.Sprintf("%s/%s/%s/%s/%s", c.size, c.Op, c.label, c.DType, direction)
}

var dtypes = map[string]tensor.DType{"float32": tensor.Float32, "float64": tensor.Float64, "int64": tensor.Int64, "bool": tensor.Bool}

// hashed turns counts into values in [0, 1), as the peers' script does.
var hashed = tensor.Fuse("hashed", func(x *tensor.Tensor) *tensor.Tensor {
	for range 2 {
		x = x.Mul(0x45d9f3b)
		x = x.Xor(x.Shr(16))
	}
	return x.Cast(tensor.Float64).Div(1 << 32)
})

// scattered returns the values that follow the given place in one fixed sequence.
func scattered(start int, shape ...int) *tensor.Tensor {
	end := start + tensor.Zeros(tensor.Bool, shape...).Size()
	return hashed(tensor.Arange(tensor.Uint32, start, end)).Reshape(shape...)
}

// build returns operand number i of a case.
func (o operand) build(i int, dtype string) *tensor.Tensor {
	stored := func(shape ...int) *tensor.Tensor {
		x := scattered(1009*i, shape...).Mul(o.High - o.Low).Add(o.Low)
		if o.DType != "" {
			return x.Cast(tensor.Int64).Cast(dtypes[o.DType])
		}
		return x.Cast(dtypes[dtype])
	}
	switch o.Layout {
	case transposed:
		return stored(o.Shape[1], o.Shape[0]).T()
	case stepped:
		return stored(o.Shape[0], o.Shape[1], 2).Select(2, 0)
	case broadcast:
		return stored(o.Shape[1]).Broadcast(o.Shape...)
	}
	return stored(o.Shape...)
}

// prepare returns the function to time. That returns the result, or else the first operand's gradient.
func (c *benchCase) prepare() func() *tensor.Tensor {
	x := make(tensors, len(c.Operands))
	for i, o := range c.Operands {
		if x[i] = o.build(i, c.DType); c.Backward && o.DType == "" {
			x[i] = x[i].Track()
		}
	}
	if !c.Backward {
		return func() *tensor.Tensor { return c.op(x) }
	}
	seed := operand{Shape: c.op(x).Shape(), Low: 0.5, High: 1.5}.build(len(x), c.DType)
	return func() *tensor.Tensor { return c.op(x).Backward(seed).Of(x[0]) }
}

// A timing is what one library made of a case.
type timing struct {
	Library string
	Seconds float64
	// Sum is a weighted sum of some of the result's elements, and Scale that of their magnitudes.
	Sum, Scale float64
}

// agrees reports whether t and u had the same result, but for rounding.
func (t timing) agrees(u timing) bool { return math.Abs(t.Sum-u.Sum) <= 1e-4*u.Scale }

func (c *benchCase) measure(budget time.Duration) timing {
	run := c.prepare()
	y := run().Detach().Reshape(-1)
	sample := y.Unfold(0, 1, y.Size()/4096|1).Reshape(-1).Cast(tensor.Float64)
	sample = sample.Mul(scattered(1, sample.Size()))
	t := timing{Library: "slope", Sum: tensor.Item[float64](sample.Sum()), Scale: tensor.Item[float64](sample.Abs().Sum())}
	t.Seconds = secondsPerCall(func() { run() }, budget)
	return t
}

const maxSettling = 3 * time.Second

// secondsPerCall warms f up, and takes the fastest of five groups of calls, or of as few as two if they are slow.
func secondsPerCall(f func(), budget time.Duration) float64 {
	group := func(calls int) float64 {
		start := time.Now()
		for range calls {
			f()
		}
		return time.Since(start).Seconds()
	}
	calls := 1
	// The pool of buffers takes some collections to reach its size, and a call that faults pages in says little about the next.
	for start, faults := time.Now(), int64(0); pageFaults() > faults+2 && time.Since(start) < maxSettling; group(2 * calls) {
		faults = pageFaults()
		for group(calls) < budget.Seconds()/5 {
			calls *= 2
		}
	}
	var groups []float64
	for start := time.Now(); len(groups) < 2 || len(groups) < 5 && time.Since(start) < 10*budget; {
		groups = append(groups, group(calls)/float64(calls))
	}
	return slices.Min(groups)
}
