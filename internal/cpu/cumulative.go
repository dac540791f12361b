package cpu

import (
	"slices"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/internal/vec"
)

// addCumulative runs a cumulative op as a reduction that stores its total at each step.
// A CumSum with a second operand is an [ir.Recurrence].
func (b *builder) addCumulative(s *compile.Step, op ir.Op, axis int) error {
	out := s.Out[0]
	dtype, total := out.DType, out.DType
	if dtype.IsFloat() {
		total = ir.Float64 // or a long sum would stall
	}
	var code []compile.Instr
	running := compile.Instr{Op: op, DType: total}
	for i := range s.In {
		code = append(code, compile.Instr{Op: ir.Input, DType: dtype, Operand: i}, compile.Instr{Op: ir.Cast, DType: total, Args: []int{2 * i}})
		running.Args = append(running.Args, 2*i+1)
	}
	code = append(code, running, compile.Instr{Op: ir.Cast, DType: dtype, Args: []int{len(code)}})
	l := compile.Loop{Dims: out.Shape, Reduced: 1 << axis, Ordered: true, Code: code, Results: []int{len(code) - 1}}
	return b.addLoop(compile.NewLoop(l, nil, s.In, s.Out))
}

// isRecurrence reports whether f is a Call that addCumulative can run.
func isRecurrence(f *ir.Func) bool {
	_, ok := f.Attr.(ir.Recurrence)
	return ok && f.Results[0].Size() > 0
}

// cumulatesInTiles reports whether s is a cumulative op along rows that are dense in its result, and has enough of them on vector.
func cumulatesInTiles(s *compile.Step, vector, lanes int) bool {
	l := s.Loop
	if l.Reduced == 0 || !slices.ContainsFunc(l.Code, func(in compile.Instr) bool { return in.Cumulates() }) {
		return false
	}
	along := l.Reduced.List()[0]
	return s.Out[0].Strides[along] == 1 && min(l.Dims[along], l.Dims[vector]) >= min(4, lanes)
}

// cumulatingTiles writes the kernel for such an op. Each row has a lane, so square tiles are transposed on their way in and out.
func (e *emitter) cumulatingTiles(along int) {
	lanes, out := e.Lanes(), e.outs[0]
	running := pass{reductions: e.Code[e.Results[0]].Args}
	e.nest(dimsExcept(e.kept(), e.vector), e.cursors, func() {
		e.strips(e.vector, lanes, e.cursors, func(start, width int) {
			sums := e.accumulators(running, 1)
			e.strips(along, lanes, e.cursors, func(first, n int) {
				t := e.loadTile(along, first, n, start, width)
				totals := make([]vec.V, lanes)
				for k := range totals {
					if totals[k] = totals[0]; k < n {
						p := e.tilePoints(t, k)[0]
						e.visit(running, []*point{p}, sums)
						totals[k] = p.values[running.reductions[0]]
					}
				}
				for k, v := range e.Transpose(totals)[:width] {
					e.Store(out.run(first+(start+k)*out.strides[e.vector], 1, n), e.Cast(v, out.dtype))
				}
			})
		})
	})
}
