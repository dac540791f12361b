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

// minSkewedRow is the vectors in a row that make up for those at its ends, which are not streamed.
const minSkewedRow = 16

// canStream reports whether out, which is computed from in, is large, starts in line, and is not read as it is written.
func (b *builder) canStream(out compile.View, in []compile.View) bool {
	inPlace := out.Slot.Kind == compile.Output && b.plan.Outputs[out.Slot.Index].InPlace ||
		slices.ContainsFunc(in, func(v compile.View) bool { return b.address(v) == b.address(out) })
	return b.section == nil && !inPlace && out.Touched() >= minStreamed && b.address(out).offset%cacheLine == 0
}

func (b *builder) planStreaming(s *compile.Step, p loopPlan, lanes int) (plan streaming) {
	for i, v := range s.Out {
		ok, skew := b.canStream(v, s.In), 0
		for d, stride := range v.Strides {
			if d == p.vector-1 && isElementwise(s.Loop) && p.cross < 0 && s.Loop.Dims[p.vector] >= minSkewedRow*lanes && stride > 0 {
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

// skewed writes a kernel in which each row starts with as many places as bring its stores into line.
// onRow gets each row's distance from the cursors, and returns those that move along it and the work at some points.
func (e *emitter) skewed(skew, unroll int, onRow func(shift int) ([]*cursor, func([]*point))) {
	row, lanes := e.vector-1, e.Lanes()
	e.nest(dimsExcept(e.kept(), e.vector, row), e.cursors, func() {
		e.strips(row, lanes, e.cursors, func(first, rows int) {
			for k := range rows {
				lead := min((lanes-k*skew%lanes)%lanes, e.shape[e.vector])
				cursors, visit := onRow(first + k)
				store := func(start, n int) {
					points := e.points(start, n)
					for _, p := range points {
						p.dim, p.shift = row, first+k
					}
					visit(points)
				}
				store(0, lead)
				rest := *e
				rest.shape = ir.WithLen(e.shape, e.vector, e.shape[e.vector]-lead)
				rest.strips(e.vector, unroll*lanes, cursors, func(start, n int) { store(lead+start, n) })
			}
		})
	})
}
