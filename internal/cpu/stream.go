package cpu

import (
	"slices"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
)

// minStreamed is the bytes of a result that would leave the caches before it is read.
const minStreamed = 32 << 20

// streaming says which outputs are written past the caches, which saves reading them in first.
// Such stores must be aligned. Slots of this size start on a cache line.
type streaming struct {
	streamed ir.Axes // by output
	// skew is the lanes by which each step along the dim outside the vector dim takes those outputs out of line.
	skew int
}

func (b *builder) planStreaming(s *compile.Step, p loopPlan, lanes int) (plan streaming) {
	if b.section != nil {
		return plan
	}
	for i, v := range s.Out {
		inPlace := v.Slot.Kind == compile.Output && b.plan.Outputs[v.Slot.Index].InPlace ||
			slices.ContainsFunc(s.In, func(in compile.View) bool { return b.address(in) == b.address(v) })
		ok, skew := !inPlace && v.Touched() >= minStreamed && b.address(v).offset%cacheLine == 0, 0
		for d, stride := range v.Strides {
			// Rows must be long, since the vectors at their ends are not streamed.
			if d == p.vector-1 && isElementwise(s.Loop) && p.cross < 0 && s.Loop.Dims[p.vector] >= 16*lanes && stride > 0 {
				skew = stride % lanes
			} else if d != p.vector && (d != p.vector-1 || !p.packed) {
				ok = ok && stride%lanes == 0
			}
		}
		if ok && (plan.streamed == 0 || skew == plan.skew) {
			plan = streaming{plan.streamed | 1<<i, skew}
		}
	}
	return plan
}

// skewed writes an element-wise kernel in which each row starts with as many places as bring its stores into line.
func (e *emitter) skewed(skew, unroll int) {
	row, lanes, all := e.vector-1, e.Lanes(), ir.AllAxes(len(e.Results)).List()
	e.nest(dimsExcept(e.kept(), e.vector, row), e.cursors, func() {
		e.strips(row, lanes, e.cursors, func(first, rows int) {
			for k := range rows {
				lead := min((lanes-k*skew%lanes)%lanes, e.shape[e.vector])
				store := func(start, n int) {
					points := e.points(start, n)
					for _, p := range points {
						p.dim, p.shift = row, first+k
					}
					e.storeAt(points, all)
				}
				store(0, lead)
				rest := *e
				rest.shape = ir.WithLen(e.shape, e.vector, e.shape[e.vector]-lead)
				rest.strips(e.vector, unroll*lanes, e.cursors, func(start, n int) { store(lead+start, n) })
			}
		})
	})
}
