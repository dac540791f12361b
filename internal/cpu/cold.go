package cpu

import (
	"slices"
	"time"
	"unsafe"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
)

// A program whose inputs outgrow the caches, as a language model's weights do, runs as fast as its threads can
// read memory. A core can read only so fast, so any time in which it does not is lost for good. This file fills those gaps.
//
// It uses loads and not prefetches, which a processor may drop when they come in bulk or their page is not in its TLB.

// isCold reports whether v is likely to be in none of the caches.
func (b *builder) isCold(v compile.View) bool {
	if v.Touched() >= 8*cacheBytes {
		return true
	}
	return v.Slot.Kind == compile.Input && v.Touched() >= 64<<10 && b.inputBytes >= minColdInputs*cacheBytes
}

// minColdInputs is how many second-level caches the inputs of a program fill, if each run finds them gone from the third.
const minColdInputs = 32

// A coldPhase is what a phase that reads main memory has besides.
type coldPhase struct {
	steps []*compile.Step
	spans []span
	// upcoming is the Go objects that the phases after it start with, as far as the next cold one, whose own are first.
	upcoming []unsafe.Pointer
	ofNext   int
}

// A span is adjacent memory that a phase's tasks from first to end go through in order.
type span struct {
	address
	perTask    int // bytes
	first, end int
}

// pushCold adds a phase that reads the given spans. If it follows another such and
// does not depend on it, the two become one, which spares the threads a meeting.
func (b *builder) pushCold(ph phase, spans []span) {
	if spans != nil {
		ph.cold = &coldPhase{steps: []*compile.Step{b.step}, spans: spans}
	}
	b.push(ph)
	n := len(b.phases)
	if n < 2 || spans == nil || b.phases[n-2].cold == nil {
		return
	}
	last, conflicts := &b.phases[n-2], func(s *compile.Step) bool { return disturbs(s, b.step) || disturbs(b.step, s) }
	if len(last.cold.steps) < maxJoined && !slices.ContainsFunc(last.cold.steps, conflicts) {
		last.join(&b.phases[n-1])
		b.phases = b.phases[:n-1]
	}
}

// maxJoined bounds the calls that it takes to find a task's step.
const maxJoined = 8

// disturbs reports whether s may write memory that other uses.
func disturbs(s, other *compile.Step) bool {
	return slices.ContainsFunc(s.Out, func(out compile.View) bool {
		return out.Slot.Kind != compile.Temp || slices.ContainsFunc(slices.Concat(other.In, other.Out), func(v compile.View) bool {
			a, b := out.Slot, v.Slot
			return b.Kind == compile.Temp && a.Offset < b.Offset+b.Bytes && b.Offset < a.Offset+a.Bytes
		})
	})
}

// join puts the tasks of next after those of ph.
func (ph *phase) join(next *phase) {
	own, runOwn, runNext := ph.tasks, ph.run, next.run
	ph.run = func(w *worker, task int) {
		if task < own {
			runOwn(w, task)
		} else {
			runNext(w, task-own)
		}
	}
	ph.tasks, ph.cost, ph.scratch = own+next.tasks, ph.cost+next.cost, max(ph.scratch, next.scratch)
	ph.objects = slices.Concat(ph.objects, next.objects, ph.objectsOn(nil))
	ph.cold.steps = append(ph.cold.steps, next.cold.steps...)
	for _, s := range next.cold.spans {
		ph.cold.spans = append(ph.cold.spans, span{s.address, s.perTask, own + s.first, own + s.end})
	}
}

// report tells timer what ph took. Steps that were joined share it by their bytes.
func (ph *phase) report(timer compile.Timer, took time.Duration) {
	if ph.cold == nil {
		timer(ph.step, took)
		return
	}
	bytes := 0
	for _, s := range ph.cold.steps {
		bytes += s.Bytes()
	}
	for _, s := range ph.cold.steps {
		timer(s, time.Duration(float64(took)*float64(s.Bytes())/float64(bytes)))
	}
}

// objectsOn returns the Go objects that a task of ph goes through to find its operands on g, which may be nil.
func (ph *phase) objectsOn(g *grid) (objects []unsafe.Pointer) {
	if ph.run != nil {
		objects = append(objects, *(*unsafe.Pointer)(unsafe.Pointer(&ph.run))) // its closure
	}
	if g != nil {
		objects = append(objects, unsafe.Pointer(g), unsafe.Pointer(&g.origin[0]))
		for i := range g.axes {
			objects = append(objects, unsafe.Pointer(&g.axes[i]), unsafe.Pointer(&g.axes[i].steps[0]))
		}
	}
	return objects
}

const (
	// maxGap is the most nanoseconds of other work across which a cold phase is anticipated.
	maxGap = 50e3
	// Less work than this in a gap stays on one thread, since the others have better to do.
	minThreadedGap = 4000
	maxUpcoming    = 256
)

// linkColdPhases tells each phase what comes after it.
func (p *program) linkColdPhases() {
	var next *phase
	var upcoming []unsafe.Pointer
	ofNext, gap := 0, 0.0
	for i := len(p.phases) - 1; i >= 0; i-- {
		ph := &p.phases[i]
		if gap > maxGap {
			next = nil
		}
		ph.nextCold = next
		if ph.cold != nil && ph.worthThreads() {
			ph.cold.upcoming, ph.cold.ofNext = upcoming, ofNext
			next, upcoming, ofNext, gap = ph, ph.objects, len(ph.objects), 0
		} else if gap += ph.cost; len(upcoming) < maxUpcoming {
			upcoming = append(upcoming, ph.objects...)
		}
		ph.objects = nil
	}
}

// A lookahead is the start of a thread's share of the next cold phase, which it reads into its cache while it has to wait.
type lookahead struct {
	of        *phase
	hiring    uint64 // of the team, which must not have ended when the memory is read
	starts    []unsafe.Pointer
	done, end int  // bytes after each start
	sum       byte // of all that was read, so that the loads are not dropped
}

// fetchStep is the bytes that a thread reads ahead before it looks for work again.
const fetchStep = 2 << 10

// anticipate readies member index of a job's team for what follows the job's phase.
func (w *worker) anticipate(j *job, index int) {
	a, next, hiring := &w.ahead, j.phase.nextCold, team.hiring.Load()
	if cold := j.phase.cold; cold != nil {
		// The weights have pushed these out of every cache. Here they are
		// fetched all at once; when they are needed, each would wait for the last.
		objects := cold.upcoming
		if index > 0 {
			objects = objects[:cold.ofNext]
		}
		for _, object := range objects {
			a.read(object, 1)
		}
	}
	if a.of == next && a.hiring == hiring {
		return
	}
	a.forget()
	if a.of, a.hiring = next, hiring; next == nil {
		return
	}
	first, end := next.tasks*index/j.members, next.tasks*(index+1)/j.members
	for _, s := range next.cold.spans {
		if s.first <= first && first < s.end {
			if bytes := s.perTask * (min(end, s.end) - first); len(a.starts) == 0 || bytes < a.end {
				a.end = bytes
			}
			a.starts = append(a.starts, unsafe.Add(w.pointer(s.address), s.perTask*(first-s.first)))
		}
	}
	a.end = min(a.end, cacheBytes/2/max(len(a.starts), 1))
}

func (a *lookahead) forget() { *a = lookahead{starts: ir.Emptied(a.starts)} }

func (a *lookahead) pending() bool { return a.done < a.end }

// fetch reads a little more.
func (a *lookahead) fetch() {
	bytes := min(roundUp(fetchStep/len(a.starts), cacheLine), a.end-a.done)
	for _, start := range a.starts {
		a.read(unsafe.Add(start, a.done), bytes)
	}
	a.done += bytes
}

// read loads a byte of each cache line. Its value does not matter, so neither does a race.
//
//go:norace
func (a *lookahead) read(start unsafe.Pointer, bytes int) {
	sum := a.sum
	for at := 0; at < bytes; at += cacheLine {
		sum += *(*byte)(unsafe.Add(start, at))
	}
	a.sum = sum
}
