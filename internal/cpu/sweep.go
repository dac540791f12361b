package cpu

import (
	"slices"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/internal/vec"
)

// A sweep is a reduction over either dim of a matrix that comes from main memory, such as its product with a vector.
//
// The matrix's lines are cut into streams, which are read side by side and in order, since a core then has more
// requests under way. Each task takes up every stream where the task before it stopped. The lines that
// are left over at the end of the matrix are a short block, with streams of its own.
type sweep struct {
	streams int
	lines   int // that a task takes from each stream
	length  int // of a stream, in lines
	// bypass, unless it is 0, is how many bytes ahead the streams are fetched past the third-level cache.
	bypass int
}

const (
	sweepStreams = 2 // of all the matrices together; more are no faster
	sweepUnroll  = 4

	minSweepLine = 512 // bytes
	maxSweepOps  = 64  // more work than this on each element hides the wait for it

	// A task that goes along its lines is small, so that the threads finish together.
	alongTaskBytes = 64 << 10
	// One that goes down them leaves a line of partial results, so it is large.
	minDownLines     = 32
	maxDownTaskBytes = 2 << 20
	maxDownSumBytes  = 16 << 10 // which stay in the first-level cache
)

// A model's weights would push all else out of the third-level cache, and never be found there themselves.
// Fetching them past it is up to a tenth faster on Zen 5. Intel's processors would skip the second level too, so they are left alone.
const bypassBytes = 3 << 10

// matrices returns the inputs of s that have an element for each point, and are dense along the last dim.
func matrices(s *compile.Step) []compile.View {
	return slices.DeleteFunc(slices.Clone(s.In), func(v compile.View) bool {
		return v.Strides[len(v.Strides)-1] != 1 || slices.Contains(v.Strides, 0)
	})
}

func (b *builder) isSweep(s *compile.Step, p loopPlan) bool {
	l := s.Loop
	last := len(l.Dims) - 1
	if last < 1 || p.vector != last || l.Ordered || l.Passes() != 1 || cost(l) > maxSweepOps {
		return false
	}
	along, down := l.Reduced == 1<<last, l.Reduced == 1<<(last-1) && l.Dims[last-1] >= minDownLines
	return (along && l.Dims[last-1] >= 2*sweepStreams || down) &&
		!slices.ContainsFunc(l.Results, func(i int) bool { return !l.Code[i].Row }) &&
		slices.ContainsFunc(matrices(s), func(v compile.View) bool { return l.Dims[last]*v.DType.Size() >= minSweepLine && b.isCold(v) })
}

// planSweep returns how s is read, and the shape of a task.
func planSweep(s *compile.Step, lanes int) (sweep, []int) {
	l, read := s.Loop, matrices(s)
	line, vector, pointBytes := len(l.Dims)-2, len(l.Dims)-1, 0
	for _, v := range read {
		pointBytes += v.DType.Size()
	}
	p := sweep{streams: max(sweepStreams/len(read), 1)}
	cut := newBlocking(l.Dims)
	cut.unit[line], cut.unit[vector] = p.streams, lanes
	if l.Reduced.Has(line) {
		cut.grow([]int{vector}, maxDownSumBytes/laneWidth(s))
		points := min(ir.Size(l.Dims)/(2*Threads()), maxDownTaskBytes/pointBytes)
		cut.grow([]int{line}, min(max(points/cut.block[vector], minDownLines), maxChain/2))
	} else {
		cut.grow([]int{vector}, maxChain*lanes)
		cut.grow([]int{line}, p.streams)
	}
	cut.grow(ir.AllAxes(vector).List(), alongTaskBytes/pointBytes/cut.block[vector])
	p.lines = cut.block[line] / p.streams
	p.length = l.Dims[line] / cut.block[line] * p.lines
	return p, cut.block
}

func (b *builder) addSweep(s *compile.Step, lanes int) error {
	b.describe("sweep, %d lanes", lanes)
	p, block := planSweep(s, lanes)
	if isAMD && b.inputBytes >= 4*minColdInputs*cacheBytes {
		p.bypass = bypassBytes
	}
	return b.inParts(s, block, nil, func(s *compile.Step, g *grid) error {
		p.narrow(s, g)
		variants, scratch, err := b.variants(s, g.shapes, p.params(s), p.emit)
		ph := phase{tasks: g.tasks, cost: nsPerByte * float64(s.Bytes()), scratch: scratch, run: func(w *worker, task int) {
			w.call(variants[g.locate(w, task)], w.args[:len(g.origin)+1])
		}}
		b.pushCold(ph, p.spans(b, s, g.tasks))
		return err
	})
}

// params returns what the kernels of s depend on, besides their blocks. Even a block of one line needs the strides between lines, to find it.
func (p sweep) params(s *compile.Step) []int {
	line, params := len(s.Loop.Dims)-2, []int{p.streams, p.lines, p.length, p.bypass}
	for _, v := range slices.Concat(s.In, s.Out) {
		params = append(params, v.Strides[line])
	}
	for _, in := range s.Loop.Code {
		if in.Op == ir.Iota {
			params = append(params, in.Strides[line])
		}
	}
	return params
}

// narrow makes g go from task to task by the lines of one stream. Partial results still have a line for each task.
func (p sweep) narrow(s *compile.Step, g *grid) {
	line := len(s.Loop.Dims) - 2
	for _, axis := range g.axes {
		for k := range axis.steps {
			if isOutput := k >= len(s.In) && k < len(s.In)+len(s.Out); axis.dim == line && (!isOutput || !s.Loop.Reduced.Has(line)) {
				axis.steps[k] /= p.streams
			}
		}
	}
}

// spans returns the streams of s, if they are all adjacent memory that is there before the run.
func (p sweep) spans(b *builder, s *compile.Step, tasks int) (spans []span) {
	for _, v := range matrices(s) {
		if b.section != nil || v.Slot.Kind != compile.Input || len(v.Shape) != 2 || !v.IsRowMajor() {
			return nil
		}
		at, bytes := b.address(v), p.length*v.Shape[1]*v.DType.Size()
		for k := range p.streams {
			spans = append(spans, span{address: address{at.base, at.offset + k*bytes}, perTask: bytes / tasks, end: tasks})
		}
	}
	return spans
}

func (p sweep) emit(e *emitter) {
	e.vector = len(e.shape) - 1
	only := e.planPasses()[0]
	e.nest(ir.AllAxes(e.vector-1).List(), e.cursors, func() {
		if e.Reduced.Has(e.vector) {
			p.along(e, only)
		} else {
			p.down(e, only)
		}
	})
}

// eachGroup runs body on a line of each stream at a time, and then on any lines that are left. It gets how far each is from the cursors.
func (p sweep) eachGroup(e *emitter, body func(shifts []int)) {
	line := e.vector - 1
	first, lines, apart := 0, e.shape[line]/p.streams, p.length
	if lines < p.lines {
		first, apart = (p.streams-1)*p.length, lines
	}
	if lines > 0 {
		shifts := make([]int, p.streams)
		for k := range shifts {
			shifts[k] = first + k*apart
		}
		e.repeat(lines, line, 1, e.cursors, func() { body(shifts) })
	}
	for at := p.streams * lines; at < e.shape[line]; at++ {
		body([]int{first + at})
	}
}

// onLine returns a point on the line that is shift further on than the cursors.
func (e *emitter) onLine(shift, at, lanes int, row *point) *point {
	p := e.newPoint(at, lanes, row)
	p.dim, p.shift = e.vector-1, shift
	return p
}

// fetchPast asks for what is further on in the streams than n places from start on each of the given lines.
func (p sweep) fetchPast(e *emitter, shifts []int, start, n int) {
	for _, c := range e.cursors {
		if p.bypass == 0 || c.count != (vec.V{}) || c.strides[e.vector] != 1 || c.strides[e.vector-1] == 0 {
			continue
		}
		for _, shift := range shifts {
			for at := 0; at < n*c.dtype.Size(); at += cacheLine {
				e.PrefetchOnce(c.ptr, (start+shift*c.strides[e.vector-1])*c.dtype.Size()+at+p.bypass)
			}
		}
	}
}

// along reduces each line to one value.
func (p sweep) along(e *emitter, only pass) {
	p.eachGroup(e, func(shifts []int) {
		var rows []*point
		for _, shift := range shifts {
			rows = append(rows, e.onLine(shift, 0, 1, nil))
		}
		cursors, sums := e.startPass(only, rows), e.accumulators(only, sweepUnroll*len(rows))
		e.strips(e.vector, sweepUnroll*e.Lanes(), cursors, func(start, n int) {
			var points []*point
			for _, at := range e.points(start, n) {
				for _, row := range rows {
					points = append(points, e.onLine(row.shift, at.at, at.lanes, row))
				}
			}
			e.visit(only, points, sums)
			p.fetchPast(e, shifts, start, n)
		})
		for k, row := range rows {
			for r, i := range only.reductions {
				op, _ := e.Code[i].Op.Combiner(e.Code[i].DType)
				sum := sums[r][k]
				for next := k + len(rows); next < len(sums[r]); next += len(rows) {
					sum = e.Apply(op, sum, sums[r][next])
				}
				row.values[i] = e.Reduce(op, sum)
			}
		}
		e.storeAt(rows, ir.AllAxes(len(e.Results)).List())
	})
}

// down reduces the lines to one, which is in scratch memory meanwhile.
func (p sweep) down(e *emitter, only pass) {
	var sums []*cursor
	for _, i := range only.reductions {
		sums = append(sums, e.scratch(e.Code[i].DType, ir.WithLen(make([]int, len(e.shape)), e.vector, 1), e.shape[e.vector]))
	}
	// across sets each sum, all along the line, to what next returns for that reduction.
	across := func(next func(row *point, i int, sum vec.V) vec.V) {
		e.strips(e.vector, e.Lanes(), slices.Concat(e.cursors, sums), func(start, n int) {
			row := e.newPoint(start, n, nil)
			for r, i := range only.reductions {
				e.store(sums[r], row, next(row, i, e.Load(e.mem(sums[r], row))))
			}
		})
	}
	across(func(_ *point, i int, _ vec.V) vec.V {
		_, identity := e.Code[i].Op.Combiner(e.Code[i].DType)
		return e.Const(identity)
	})
	p.eachGroup(e, func(shifts []int) {
		across(func(row *point, i int, sum vec.V) vec.V {
			if i == only.reductions[0] {
				p.fetchPast(e, shifts, row.at, row.lanes)
			}
			for _, shift := range shifts {
				sum = e.accumulate(e.onLine(shift, row.at, row.lanes, row), i, sum)
			}
			return sum
		})
	})
	e.strips(e.vector, e.Lanes(), slices.Concat(e.cursors, sums), func(start, n int) {
		row := e.newPoint(start, n, nil)
		for r, i := range only.reductions {
			row.values[i] = e.Load(e.mem(sums[r], row))
		}
		e.storeAt([]*point{row}, ir.AllAxes(len(e.Results)).List())
	})
}
