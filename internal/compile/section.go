package compile

import (
	"slices"

	"github.com/slope/slope/internal/ir"
)

// A Section is a run of Loops over one batch in which no sample depends on another. A thread can take a
// few samples through all of them, which keeps those in its cache and needs no meeting between the steps.
type Section struct {
	First, End int   // its steps
	Batch      []int // the dim of each that runs over the samples
	Samples    int   // which divides the length of each such dim
	PerTask    int   // samples
	Local      int   // the bytes that a task's Local slots take
}

// lookahead is how many steps in a row may fail to join a section before it ends.
const lookahead = 12

// minRun is the adjacent bytes that it takes to read memory at full speed.
const minRun = 1024

// cutSections finds the sections. Steps that cannot join one move before or after it.
func (p *Plan) cutSections(spec *ir.Spec, target *Target) {
	c := cutter{Plan: p, spec: spec, target: target, uses: map[*Slot]int{}}
	for v := range viewsOf(p.Steps) {
		c.uses[v.Slot]++
	}
	rest := p.Steps
	p.Steps = nil
	for len(rest) > 0 {
		var best *growth
		for _, dim := range c.batchDims(rest[0]) {
			// Filling a row of padding is no reason to cut the image's steps into columns.
			if len(rest[0].In) == 0 && len(rest[0].Loop.Dims) == 1 {
				break
			}
			if g := c.grow(rest, dim); best == nil || g.saved > best.saved {
				best = g
			}
		}
		if best == nil || best.saved == 0 {
			p.Steps, rest = append(p.Steps, rest[0]), rest[1:]
			continue
		}
		p.Steps = append(p.Steps, best.before...)
		c.finish(best)
		rest = rest[len(best.before)+len(best.steps):]
		copy(rest, best.after)
	}
}

type cutter struct {
	*Plan
	spec   *ir.Spec
	target *Target
	uses   map[*Slot]int
}

// batchDims returns the dims of s that could be a batch.
func (c *cutter) batchDims(s *Step) []int {
	if s.Loop == nil || c.overwrites(s) {
		return nil
	}
	kept := (ir.AllAxes(len(s.Loop.Dims)) &^ s.Loop.Reduced).List()
	if s.Loop.Dot() >= 0 {
		kept = kept[:max(len(kept)-1, 0)]
	}
	return slices.DeleteFunc(kept[:min(len(kept), 2)], func(d int) bool {
		// The few columns of a tall matrix that fit in cache are too short a run to fetch at full speed.
		tall := d == len(s.Loop.Dims)-1 && ir.Size(s.Loop.Dims[:d])*minRun > c.target.Cache
		return tall || !c.shares(s.Loop.Dims[d]) || slices.ContainsFunc(s.Loop.Code, func(in Instr) bool { return in.Op == ir.Iota && in.Strides[d] != 0 })
	})
}

// shares reports whether the threads can share so many samples evenly.
func (c *cutter) shares(samples int) bool {
	threads := c.target.Threads
	return samples > 1 && 8*((samples+threads-1)/threads)*threads <= 9*samples
}

// A growth is a section in the making.
type growth struct {
	before, steps, after []*Step
	batch                []int
	samples              int
	// periods holds, for each slot, the elements after which the samples start again. It is 0 if
	// they do not have parts of their own in the slot, which must then not be written.
	periods     map[*Slot]int
	written     map[*Slot]bool
	shared      map[View]bool // what every task reads, by slot and offset
	sharedBytes int
	saved       int // the bytes that a step gets from an earlier one
}

// grow returns the section that starts with the first of steps, along the given dim.
func (c *cutter) grow(steps []*Step, dim int) *growth {
	g := &growth{samples: steps[0].Loop.Dims[dim], periods: map[*Slot]int{}, written: map[*Slot]bool{}, shared: map[View]bool{}}
	if !c.join(g, steps[0], dim) {
		return g
	}
	inside, delayed := footprint{}, footprint{}
	c.touch(inside, steps[0])
	var before, after []*Step
	misses, delayedBytes := 0, 0
	for _, s := range steps[1:] {
		// Unrelated steps all join, and following them from each one would take quadratic time.
		if g.saved == 0 && len(g.steps) > lookahead {
			break
		}
		switch late := c.conflicts(delayed, s); {
		case !late && slices.ContainsFunc(c.batchDims(s), func(d int) bool { return c.join(g, s, d) }):
			c.touch(inside, s)
			g.before, g.after, misses = before, after, 0
			continue
		case !late && !c.conflicts(inside, s):
			before = append(before, s)
		default:
			c.touch(delayed, s)
			after, delayedBytes = append(after, s), delayedBytes+s.Bytes()
		}
		// A delayed step keeps its operands alive, and finds them cold.
		if misses++; misses > lookahead || delayedBytes > 2*c.target.Cache {
			break
		}
	}
	return g
}

// join adds s to g along dim, if each sample of s touches only what the same sample of the other steps does.
func (c *cutter) join(g *growth, s *Step, dim int) bool {
	samples := ir.GCD(g.samples, s.Loop.Dims[dim])
	if uses := weightUses(s, dim); !c.shares(samples) || uses > 0 && uses < minThreadUses*c.target.Threads {
		return false
	}
	// A form is read in its own order, and fetched ahead.
	if slices.ContainsFunc(s.In, func(v View) bool { return v.Slot.Form > 0 && v.Strides[dim] != 0 }) {
		return false
	}
	views := slices.Concat(s.In, s.Out)
	periods := map[*Slot]int{}
	sharedBytes, saved := g.sharedBytes, 0
	for i, v := range views {
		period := v.period(dim, samples)
		for _, known := range []map[*Slot]int{g.periods, periods} {
			if other, ok := known[v.Slot]; ok && other != period {
				period = 0
			}
		}
		if periods[v.Slot] = period; period == 0 && (g.written[v.Slot] || i >= len(s.In)) {
			return false
		}
		if v.Strides[dim] == 0 && !g.shared[View{Slot: v.Slot, Offset: v.Offset}] {
			sharedBytes += v.Touched()
		} else if g.written[v.Slot] && i < len(s.In) {
			saved += v.Touched()
		}
	}
	// Each thread would read all of a weight that is much of the step's data, where it could have read its share.
	if own := sharedBytes - g.sharedBytes; own > c.target.Cache/16 && 4*own > s.Bytes() &&
		!slices.ContainsFunc(s.In, func(v View) bool { return v.Strides[dim] == 0 && 2*v.Touched() > own && c.uses[v.Slot] > 4 }) {
		return false
	}
	// Getting a small table from the cache does not make up for fetching a large operand in short runs.
	if saved > 0 && 64*saved < s.Bytes() && slices.ContainsFunc(views, func(v View) bool {
		span := v.Strides[dim] * v.Shape[dim]
		return span > 0 && slices.Max(v.Strides) >= span && span/samples*v.DType.Size() < minRun && 4*v.Touched() > c.target.Cache
	}) {
		return false
	}
	// A step that has nothing to do with the others must not make the samples coarser.
	if sharedBytes > c.target.Cache*5/8 || saved == 0 && samples != g.samples && g.saved > 0 {
		return false
	}
	for i, v := range views {
		g.periods[v.Slot], g.written[v.Slot] = periods[v.Slot], g.written[v.Slot] || i >= len(s.In)
		if v.Strides[dim] == 0 {
			g.shared[View{Slot: v.Slot, Offset: v.Offset}] = true
		}
	}
	g.steps, g.batch = append(g.steps, s), append(g.batch, dim)
	g.samples, g.sharedBytes, g.saved = samples, sharedBytes, g.saved+saved
	return true
}

// period returns the elements that dim of v spans, if each sample along it stays within its own part of each such span. Otherwise it is 0.
func (v View) period(dim, samples int) int {
	period := v.Strides[dim] * v.Shape[dim]
	if period <= 0 || v.Offset < 0 {
		return 0
	}
	part := period / samples
	lo := v.Offset % period
	hi := lo + part - v.Strides[dim]
	for d, stride := range v.Strides {
		if reach := stride * (v.Shape[d] - 1); d != dim && stride%period != 0 {
			lo, hi = lo+min(reach, 0), hi+max(reach, 0)
		}
	}
	if lo < 0 || hi >= part {
		return 0
	}
	return period
}

// A task should use each element of a Dot's weight minUses times, since it must fetch
// it into its nearest cache. A thread that cannot use it minThreadUses times only waits for it.
const (
	minUses       = 48
	minThreadUses = 4
)

// weightUses returns how many times s uses each element of the operand of its Dot that all samples along dim share, or 0 if there is none.
func weightUses(s *Step, dim int) int {
	if s.Loop.Dot() >= 0 {
		for _, v := range s.In[:2] {
			if v.Strides[dim] == 0 {
				return ir.Size(s.Loop.Dims) / (v.Touched() / v.DType.Size())
			}
		}
	}
	return 0
}

// perTask returns the samples for one task: few enough to stay in cache, and enough to make good use of the weights.
func (c *cutter) perTask(g *growth) int {
	widest, least := 1, 1
	for i, s := range g.steps {
		bytes := 0
		for _, v := range slices.Concat(s.In, s.Out) {
			if v.Strides[g.batch[i]] != 0 {
				bytes += v.Touched()
			}
		}
		if uses := weightUses(s, g.batch[i]); uses > 0 {
			least = max(least, minUses*g.samples/uses)
		}
		widest = max(widest, bytes/g.samples)
	}
	threads := c.target.Threads
	rounds := min(g.samples*widest/(c.target.Cache/4)/threads+1, max(g.samples/least/threads, 1))
	return (g.samples + rounds*threads - 1) / (rounds * threads)
}

// finish adds g's steps to the plan as a section.
func (c *cutter) finish(g *growth) {
	perTask := c.perTask(g)
	inside, sizes := map[*Slot]int{}, map[*Slot]int{}
	for v := range viewsOf(g.steps) {
		inside[v.Slot]++
		sizes[v.Slot] = v.DType.Size()
	}
	for slot, n := range inside {
		if slot.Kind == Temp && n == c.uses[slot] && g.periods[slot]*sizes[slot] == slot.Bytes {
			slot.Kind, slot.Bytes = Local, slot.Bytes/g.samples*perTask
		}
	}
	first := len(c.Steps)
	c.Steps = append(c.Steps, g.steps...)
	c.Sections = append(c.Sections, Section{First: first, End: len(c.Steps), Batch: g.batch, Samples: g.samples, PerTask: perTask})
}

// A footprint is the memory that some steps touch, and whether they write it. The nil key stands for the run's failing.
type footprint map[any]bool

// accesses calls f with each key that s touches.
func (c *cutter) accesses(s *Step, f func(key any, writes bool)) {
	for i, v := range slices.Concat(s.In, s.Out) {
		switch slot := v.Slot; {
		case slot.Kind == Input:
			f(slot.Index, false)
		case slot.Kind == Output && c.Outputs[slot.Index].InPlace:
			f(c.spec.Outputs[slot.Index].Replaces.Axis, i >= len(s.In))
			f(nil, false)
		default:
			f(slot, i >= len(s.In))
		}
	}
	if s.CanFail() {
		f(nil, true)
	}
}

func (c *cutter) touch(f footprint, s *Step) {
	c.accesses(s, func(key any, writes bool) { f[key] = f[key] || writes })
}

func (c *cutter) conflicts(f footprint, s *Step) (found bool) {
	c.accesses(s, func(key any, writes bool) {
		written, touched := f[key]
		found = found || written || touched && writes
	})
	return found
}

// Part returns step i of the section for so many samples, starting with the first.
// Each further sample is Stride(i, v) bytes on in the view v of the whole step.
func (p *Plan) Part(section *Section, i, samples int) *Step {
	whole, dim := p.Steps[section.First+i], section.Batch[i]
	l := *whole.Loop
	l.Dims = ir.WithLen(l.Dims, dim, l.Dims[dim]/section.Samples*samples)
	return NewLoop(l, nil, whole.In, whole.Out)
}

// Stride returns the bytes from one sample to the next in a view of step i. A task's Local slots hold only its own.
func (s *Section) Stride(i int, v View) int {
	if v.Slot.Kind == Local {
		return 0
	}
	dim := s.Batch[i]
	return v.Strides[dim] * (v.Shape[dim] / s.Samples) * v.DType.Size()
}
