package cpu

import (
	"slices"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/internal/vec"
)

// packsRows reports whether s is element-wise work on rows that would leave many lanes empty, and its vectors can run on
// from one row to the next. For that, each operand is dense, or else an input that repeats along or across the rows.
func packsRows(s *compile.Step, lanes int) bool {
	l := s.Loop
	last := len(l.Dims) - 1
	n := l.Dims[last]
	if !isElementwise(l) || last == 0 || l.Dims[last-1] < lanes || 4*roundUp(n, lanes) <= 5*n || n*cost(l) > 2*maxUnrolled {
		return false
	}
	scattered := func(v compile.View) bool { return v.Strides[last] != 1 || v.Strides[last-1] != n }
	return !slices.ContainsFunc(s.Out, scattered) &&
		!slices.ContainsFunc(s.In, func(v compile.View) bool { return scattered(v) && v.Strides[last] != 0 && v.Strides[last-1] != 0 }) &&
		!slices.ContainsFunc(l.Code, func(in compile.Instr) bool { return in.Op == ir.Iota })
}

// packingRows writes the kernel for a Loop of which packsRows holds. It takes as many rows at a time as there are lanes.
func (e *emitter) packingRows(unroll int) {
	row, n, lanes, all := e.vector-1, e.shape[e.vector], e.Lanes(), ir.AllAxes(len(e.Results)).List()
	spread := func(v vec.V, from func(lane int) int) vec.V {
		order := make([]int, lanes)
		for lane := range order {
			order[lane] = from(lane)
		}
		return e.Permute(v, order)
	}
	e.nest(dimsExcept(e.kept(), e.vector, row), e.cursors, func() {
		repeated := make([][]vec.V, len(e.Code))
		for i, c := range e.sources {
			if c == nil || c.strides[row] != 0 || c.strides[e.vector] == 0 {
				continue
			}
			from := func(at int) vec.V { return e.Load(e.mem(c, &point{at: at, lanes: min(n-at, lanes)})) }
			start := from(0)
			for at := 0; at < n*lanes; at += lanes {
				wrapped := spread(start, func(lane int) int { return (at + lane) % n % lanes })
				if n > lanes {
					wrapped = e.Keep(from(at%n), n-at%n, wrapped)
				}
				repeated[i] = append(repeated[i], wrapped)
			}
		}
		e.strips(row, lanes, e.cursors, func(first, rows int) {
			columns := make([]vec.V, len(e.Code))
			for i, c := range e.sources {
				if c != nil && c.strides[row] != 0 && c.strides[e.vector] == 0 {
					columns[i] = e.Load(c.run(first*c.strides[row], c.strides[row], rows))
				}
			}
			for points := range slices.Chunk(e.points(0, rows*n), unroll) {
				for _, p := range points {
					p.dim, p.shift = row, first
					for i := range e.Code {
						if repeated[i] != nil {
							p.values[i] = repeated[i][p.at/lanes]
						} else if columns[i] != (vec.V{}) {
							p.values[i] = spread(columns[i], func(lane int) int { return (p.at + lane) / n })
						}
					}
				}
				e.storeAt(points, all)
			}
		})
	})
}
