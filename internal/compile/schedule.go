package compile

import (
	"container/heap"
	"slices"

	"github.com/slope/slope/internal/ir"
)

// A run that may be cancelled only until its first overwrite should have little
// work left after it. Past this many operations, a plan's overwrites all come last.
const maxCommittedWork = 2e10

// schedule orders the steps so that outputs can overwrite the inputs that they replace: such a write
// comes after every read of the old value, and after every step that can fail. An output for which
// there is no such order gets memory of its own.
func (p *Plan) schedule(spec *ir.Spec, target *Target) {
	if !slices.ContainsFunc(spec.Outputs, func(o ir.OutputSpec) bool { return o.Replaces != nil }) {
		return
	}
	s := newScheduler(p.Steps)
	var work float64
	lastFallible := -1
	readers, writers := map[int][]int{}, map[int][]int{}
	for i, step := range p.Steps {
		work += step.FLOPs()
		if step.CanFail() {
			s.follow(i, lastFallible, -1)
			lastFallible = i
		}
		note(readers, step.In, Input, i)
		note(writers, step.Out, Output, i)
	}
	early := s.leadingTo(lastFallible)
	for out, o := range spec.Outputs {
		if o.Replaces == nil {
			continue
		}
		in := o.Replaces.Axis
		p.Outputs[out].InPlace = spec.Inputs[in].Equal(p.Outputs[out].Layout) && !slices.ContainsFunc(writers[out], func(w int) bool {
			return early[w] || target.Interrupts && p.Steps[w].isLongForItsSize() ||
				!p.Steps[w].canOverwrite(Slot{Kind: Input, Index: in}, Slot{Kind: Output, Index: out})
		})
		if !p.Outputs[out].InPlace {
			continue
		}
		for _, w := range writers[out] {
			s.late[w] = work > maxCommittedWork
			s.follow(w, lastFallible, out)
			for _, r := range readers[in] {
				if r != w {
					s.follow(w, r, out)
				}
			}
		}
	}
	steps := make([]*Step, len(p.Steps))
	for at, i := range s.order(p.Outputs) {
		steps[at] = p.Steps[i]
	}
	p.Steps = steps
}

// isLongForItsSize reports whether the chance to cancel s is worth a second buffer for its results.
// At this much work for each byte, those are small beside its operands.
func (s *Step) isLongForItsSize() bool {
	bytes := 0
	for _, v := range s.Out {
		bytes += v.Touched()
	}
	return s.FLOPs() > max(maxCommittedWork, 2048*float64(bytes))
}

// overwrites reports whether s may write over an input.
func (p *Plan) overwrites(s *Step) bool {
	return slices.ContainsFunc(s.Out, func(v View) bool { return v.Slot.Kind == Output && p.Outputs[v.Slot.Index].InPlace })
}

func note(steps map[int][]int, views []View, kind SlotKind, step int) {
	for _, v := range views {
		if v.Slot.Kind == kind && !slices.Contains(steps[v.Slot.Index][max(len(steps[v.Slot.Index])-1, 0):], step) {
			steps[v.Slot.Index] = append(steps[v.Slot.Index], step)
		}
	}
}

// canOverwrite reports whether s still works if the slots in and out are the same memory.
func (s *Step) canOverwrite(in, out Slot) bool {
	is := func(v View, slot Slot) bool { return v.Slot.Kind == slot.Kind && v.Slot.Index == slot.Index }
	for _, w := range s.Out {
		for i, r := range s.In {
			if is(w, out) && is(r, in) && !s.canShare(i, w) {
				return false
			}
		}
	}
	return true
}

// canShare reports whether s reads each element of its input i only where, and before, it writes that element of out.
func (s *Step) canShare(i int, out View) bool {
	l, in := s.Loop, s.In[i]
	if l == nil || in.Offset != out.Offset || !slices.Equal(in.Strides, out.Strides) || in.DType.Size() != out.DType.Size() {
		return false
	}
	if last := l.Passes() - 1; last > 0 && (!s.InTurn || l.Code[l.Results[slices.IndexFunc(s.Out, out.Same)]].Stage < last) {
		return false
	}
	if !slices.ContainsFunc(l.Reduced.List(), func(d int) bool { return out.Strides[d] == 0 }) {
		return true
	}
	// A value of the row may be overwritten only if the points of the row do not use it.
	uses := make([]bool, len(l.Code))
	for k, instr := range l.Code {
		uses[k] = instr.Op == ir.Input && instr.Operand == i || slices.ContainsFunc(instr.Args, func(arg int) bool { return uses[arg] })
		if uses[k] && (!instr.Row || instr.Reduces()) {
			return false
		}
	}
	return true
}

// A scheduler orders steps, by their numbers where their dependencies allow.
type scheduler struct {
	waits   []int // how many edges lead to each step
	edges   [][]*edge
	late    []bool
	ready   []int
	byWrite map[int][]*edge
}

// An edge makes a step follow another. If output is not -1, that is only so that the output can be in place.
type edge struct {
	to, output int
	gone       bool
}

func newScheduler(steps []*Step) *scheduler {
	n := len(steps)
	s := &scheduler{waits: make([]int, n), edges: make([][]*edge, n), late: make([]bool, n), byWrite: map[int][]*edge{}}
	writer, readers := map[*Slot]int{}, map[*Slot][]int{}
	for i, step := range steps {
		for _, v := range slices.Concat(step.In, step.Out) {
			s.follow(i, writer[v.Slot]-1, -1)
		}
		for _, v := range step.Out {
			for _, r := range readers[v.Slot] {
				s.follow(i, r, -1)
			}
			writer[v.Slot], readers[v.Slot] = i+1, nil
		}
		for _, v := range step.In {
			if writer[v.Slot] != i+1 {
				readers[v.Slot] = append(readers[v.Slot], i)
			}
		}
	}
	return s
}

func (s *scheduler) follow(step, after, output int) {
	if after < 0 {
		return
	}
	e := &edge{to: step, output: output}
	s.edges[after] = append(s.edges[after], e)
	s.waits[step]++
	if output >= 0 {
		s.byWrite[output] = append(s.byWrite[output], e)
	}
}

// leadingTo reports, for each step, whether last must follow it. All edges must still point forward.
func (s *scheduler) leadingTo(last int) []bool {
	leads := make([]bool, len(s.edges))
	for i := last; i >= 0; i-- {
		leads[i] = i == last || slices.ContainsFunc(s.edges[i], func(e *edge) bool { return leads[e.to] })
	}
	return leads
}

func (s *scheduler) remove(edges []*edge) {
	for _, e := range edges {
		if !e.gone {
			e.gone = true
			if s.waits[e.to]--; s.waits[e.to] == 0 {
				heap.Push(s, e.to)
			}
		}
	}
}

// order returns the steps in order, and clears InPlace on the outputs that stood in the way.
func (s *scheduler) order(outputs []ir.Output) []int {
	for i, waits := range s.waits {
		if waits == 0 {
			heap.Push(s, i)
		}
	}
	var order []int
	for len(order) < len(s.waits) {
		if len(s.ready) == 0 {
			out := s.blocker(outputs)
			outputs[out].InPlace = false
			s.remove(s.byWrite[out])
			continue
		}
		i := heap.Pop(s).(int)
		order = append(order, i)
		s.remove(s.edges[i])
	}
	return order
}

// blocker returns an output whose being in place holds up the earliest waiting step.
func (s *scheduler) blocker(outputs []ir.Output) int {
	first := &edge{to: len(s.waits)}
	for out := range outputs {
		for _, e := range s.byWrite[out] {
			if !e.gone && e.to < first.to {
				first = e
			}
		}
	}
	return first.output
}

func (s *scheduler) Len() int      { return len(s.ready) }
func (s *scheduler) Swap(i, j int) { s.ready[i], s.ready[j] = s.ready[j], s.ready[i] }
func (s *scheduler) Push(x any)    { s.ready = append(s.ready, x.(int)) }

func (s *scheduler) Less(i, j int) bool {
	a, b := s.ready[i], s.ready[j]
	if s.late[a] != s.late[b] {
		return s.late[b]
	}
	return a < b
}

func (s *scheduler) Pop() any {
	last := s.ready[len(s.ready)-1]
	s.ready = s.ready[:len(s.ready)-1]
	return last
}
