package tensor

import (
	"errors"
	"fmt"
	"slices"

	"github.com/slope/slope/internal/ir"
)

// findingNaN reports whether the caller is inside a run with the [FindNaN] option.
func findingNaN() bool { return inFindNaN.isOpen() && inFindNaN.depth() > 0 }

// A nanError is the first NaN of a run.
type nanError struct {
	operands []Type
	backward bool
	placed   bool // its line is that of the op at fault
}

func (e *nanError) Error() string {
	if e.backward {
		return "its gradient made a NaN"
	}
	return fmt.Sprintf("made a NaN from operands %v that have none", e.operands)
}

// refuseNaN fails if p has computed a NaN from operands that have none.
func refuseNaN(p *ir.Prim, in, out []*Tensor) {
	if !slices.ContainsFunc(out, hasNaN) || slices.ContainsFunc(in, hasNaN) {
		return
	}
	// A transform's op knows the lines of its parts, so run those until one fails.
	if f := p.Func; f != nil && f.Body != nil && rulesOf(f).opaque && !f.Ordered {
		replay(f.Body, slices.Clone(in), evaluate)
	}
	must(&nanError{operands: typesOf(in)})
}

// hasNaN computes only Bools, and so does not come back to refuseNaN.
func hasNaN(t *Tensor) bool {
	if !t.DType().IsFloat() || t.Size() == 0 {
		return false
	}
	t = t.plain()
	return Item[bool](t.Ne(t).reduce(ir.ReduceMax, ir.AllAxes(t.Rank())))
}

// onBehalfOf runs f, which stands for the op at source or for its gradient, and gives that line to its ops and to a NaN.
func onBehalfOf(source *ir.Source, backward bool, f func() []*Tensor) (results []*Tensor) {
	if source == nil {
		return f()
	}
	start := serials.Add(1)
	err := Try(func() { results = f() })
	if nan, ok := errors.AsType[*nanError](err); ok && !nan.placed {
		nan.backward, nan.placed = backward, true
		err = errorAt(source, nan)
	}
	if err != nil {
		panic(err)
	}
	placeAt(source, start, results)
	return results
}

// placeAt gives source to the ops since start that led to tensors. One with a line of its own further in keeps that.
func placeAt(source *ir.Source, start uint64, tensors []*Tensor) {
	for _, t := range tensors {
		if t != nil && t.origin != nil && t.origin.serial > start && !t.origin.placed {
			t.origin.source, t.origin.placed = source, true
			placeAt(source, start, t.origin.in)
		}
	}
}
