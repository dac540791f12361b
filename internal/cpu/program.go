package cpu

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/internal/vec"
)

// A program is a plan with its kernels.
type program struct {
	plan   *compile.Plan
	phases []phase
	forms  []ir.Form
	commit int // the first phase that may overwrite an input
	arena  int // bytes, with room for the kernels' own temporaries
	// threaded says that there is enough work to be worth moving data between cores.
	threaded bool
	seated   bool // a run waits for one of the seats
	// costToRepeat is a run's estimated nanoseconds on one thread, or infinite if it runs a user's kernel.
	costToRepeat float64
}

// A phase is work whose tasks can run in any order, on any thread. A step has one or more.
type phase struct {
	step    *compile.Step // nil for a section
	tasks   int
	cost    float64 // estimated nanoseconds on one thread
	scratch int     // bytes for each thread
	panels  panelRoom
	run     func(w *worker, task int)
	// fallible stands in for run in a phase that can fail, which has one task.
	fallible func(w *worker) error
	// needless, unless it is nil, reports whether the phase would change nothing in this run.
	needless func(w *worker) bool

	cold     *coldPhase
	nextCold *phase
	objects  []unsafe.Pointer // for linkColdPhases
}

// An address is a place in one of a run's buffers.
type address struct{ base, offset int }

// The first bases of a run. The inputs follow, then the outputs, and then the forms.
const (
	arenaBase = iota
	localBase
	zeroBase // for numbers that move like addresses
	inputBase
)

// Phases and programs that are estimated to take less than this many nanoseconds stay on one thread.
const (
	minThreadedPhase   = 1500
	minThreadedProgram = 8000
)

func (d *device) Compile(g *ir.Graph, spec *ir.Spec) (ir.Program, error) {
	return Compile(g, spec, vec.Best())
}

// Compile is the CPU's Compile for a given instruction set.
func Compile(g *ir.Graph, spec *ir.Spec, isa *vec.Target) (ir.Program, error) {
	target := target
	target.Threads, target.Cache = Threads(), cacheBytes
	b := &builder{program: new(program), spec: spec, isa: isa, fallback: vec.Portable}
	if !spec.Exact {
		b.filters, target.Keeps, target.Variant = map[int]bool{}, isRecurrence, b.variant
	}
	b.plan = compile.Compile(g, spec, &target)
	for _, call := range b.plan.Forms {
		input := call.In[0].Axis
		b.addForm(input, spec.Inputs[input], call.Func.Body, string(call.Func.Attr.(compile.Prepared)))
	}
	if spec.Exact {
		if b.fallback = vec.PortableExact; isa == vec.Portable {
			b.isa = vec.PortableExact
		}
	}
	for _, in := range spec.Inputs {
		b.inputBytes += compile.View{Layout: in}.Touched()
	}
	b.arena = b.plan.Arena
	sections := b.plan.Sections
	for i := 0; i < len(b.plan.Steps); {
		b.step = b.plan.Steps[i]
		b.temps = region{compile.Temp, b.plan.Arena, &b.arena}
		var err error
		if len(sections) > 0 && sections[0].First == i {
			err = b.addSection(&sections[0])
			i, sections = sections[0].End, sections[1:]
		} else {
			err = b.add(b.step)
			i++
		}
		if err != nil {
			return nil, fmt.Errorf("generating code for %v: %w", b.step, err)
		}
		if i <= b.plan.Commit {
			b.commit = len(b.phases)
		}
	}
	b.linkColdPhases()
	var cost, parallel float64
	for _, ph := range b.phases {
		if cost += ph.cost; ph.worthThreads() {
			parallel += ph.cost
		}
	}
	blocks := slices.ContainsFunc(b.plan.Steps, func(s *compile.Step) bool { return s.Node.Op == ir.Custom })
	b.seated = cost > 200e3 && cost < 200e6 && !blocks
	if b.costToRepeat = cost; blocks {
		b.costToRepeat = math.Inf(1)
	}
	b.threaded = parallel > minThreadedProgram && parallel > cost/2 || parallel > 10*minThreadedProgram
	return b.program, nil
}

func (ph *phase) isNeedless(w *worker) bool { return ph.needless != nil && ph.needless(w) }

func (ph *phase) worthThreads() bool {
	if ph.cold == nil && ph.nextCold != nil {
		return ph.tasks > 1 && ph.cost > minThreadedGap
	}
	return ph.tasks > 1 && ph.cost > minThreadedPhase
}

var target = compile.Target{
	Dot:         func(ir.DType) bool { return true },
	Epilogue:    func(*ir.Node, int) bool { return true },
	MixedDot:    true,
	SplitWidths: true,
	Interrupts:  true,
	// A row is one task, so it must be small, and lie together.
	Rows: func(dims []int, reduced ir.Axes) bool {
		trailing := reduced+reduced&-reduced == 1<<len(dims)
		return ir.Size(dims) <= 4096 || trailing && ir.Size(ir.Reduced(dims, ^reduced)) <= 1<<16
	},
}

// A builder gives a plan's steps their kernels.
type builder struct {
	*program
	spec       *ir.Spec
	filters    map[int]bool // the inputs that are steady weights of convolutions
	isa        *vec.Target
	fallback   *vec.Target // for a kernel that isa cannot encode
	step       *compile.Step
	temps      region
	grid       *grid // the latest
	inputBytes int
	// section is set while the steps of one are added.
	section *sectionBuilder
}

// A region is where the step that is being added gets its own temporaries.
type region struct {
	kind compile.SlotKind
	end  int
	size *int
}

func (b *builder) add(s *compile.Step) error {
	if s.Loop != nil {
		return b.addLoop(s)
	}
	switch s.Node.Op {
	case ir.Gather:
		return b.addGather(s)
	case ir.Scatter, ir.ScatterAdd:
		return b.addScatter(s)
	case ir.CumSum, ir.CumProd:
		return b.addCumulative(s, s.Node.Op, s.Node.Axis)
	case ir.Call:
		return b.addCumulative(s, ir.CumSum, s.Node.Func.Attr.(ir.Recurrence).Axis)
	case ir.ArgSort:
		return b.addSort(s)
	case ir.Check:
		return b.addCheck(s)
	case ir.Custom:
		b.addCustom(s)
	default:
		return fmt.Errorf("no kernel for %s", s.Node.Name())
	}
	return nil
}

// describe names the step's first generated kernel, which does most of its work.
func (b *builder) describe(format string, args ...any) {
	if b.step.Kernel == "" {
		b.step.Kernel = b.isa.Name + " " + fmt.Sprintf(format, args...)
	}
}

func (b *builder) push(ph phase) {
	ph.step = b.step
	if b.inputBytes >= minColdInputs*cacheBytes {
		ph.objects = ph.objectsOn(b.grid)
	}
	b.phases = append(b.phases, ph)
}

// temp returns memory that lasts for the phases of one step.
func (b *builder) temp(layout *ir.Layout) compile.View {
	r := &b.temps
	slot := &compile.Slot{Kind: r.kind, Offset: r.end, Bytes: layout.Bytes()}
	r.end += roundUp(slot.Bytes, compile.Alignment)
	*r.size = max(*r.size, r.end)
	return compile.View{Layout: layout, Slot: slot}
}

func (b *builder) address(v compile.View) address {
	a := address{arenaBase, v.Slot.Offset + v.Offset*v.DType.Size()}
	switch v.Slot.Kind {
	case compile.Local:
		a.base = localBase
	case compile.Input:
		if a.base = inputBase + v.Slot.Index; v.Slot.Form > 0 {
			a.base = b.formBase(v.Slot.Form)
		}
	case compile.Output:
		a.base = inputBase + len(b.plan.Graph.Inputs) + v.Slot.Index
	}
	return a
}

func (p *program) Outputs() []ir.Output { return p.plan.Outputs }

func (p *program) CostToRepeat() float64 { return p.costToRepeat }

func (p *program) Reads() []bool { return p.plan.Reads() }

func (p *program) Plan() *compile.Plan { return p.plan }

// seats keeps more runs than there are cores from each being half done, with an arena in use that falls out of cache.
// Short runs are seldom preempted, and long ones would hold up the rest, so neither takes a seat.
var seats = make(chan struct{}, runtime.NumCPU())

// maxOwnArena is the largest arena that a caller keeps for itself, to spare small programs the pool's lock.
const maxOwnArena = 64 << 10

var callers = sync.Pool{New: func() any { return new(worker) }}

// Run is p.Run for a program of the Host. Unlike a call through the interface, it lets in and out stay on the stack.
func Run(ctx context.Context, p ir.Program, in, out []ir.Ref) error {
	return p.(*program).Run(ctx, in, out)
}

func (p *program) Run(ctx context.Context, in, out []ir.Ref) error {
	w := callers.Get().(*worker)
	w.bases = append(w.bases[:0], nil, nil, nil)
	inputs := len(in) - len(p.forms)
	w.bases = appendPointers(appendPointers(appendPointers(w.bases, in[:inputs]), out), in[inputs:])
	err := p.run(ctx, w)
	// Pooled memory is reused once its Buffer is unreachable, so the Refs must outlive the kernels.
	runtime.KeepAlive(in)
	runtime.KeepAlive(out)
	clear(w.bases)
	w.timer = nil
	callers.Put(w)
	return err
}

func appendPointers(list []unsafe.Pointer, refs []ir.Ref) []unsafe.Pointer {
	for _, r := range refs {
		list = append(list, r.Pointer())
	}
	return list
}

// run runs the phases on w's bases.
func (p *program) run(ctx context.Context, w *worker) error {
	if p.seated {
		select {
		case seats <- struct{}{}:
			defer func() { <-seats }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if p.arena > maxOwnArena {
		if err := checkLimit(p.arena); err != nil {
			return err
		}
		block, err := memory.Get(p.arena)
		if err != nil {
			return err
		}
		defer memory.Put(block)
		w.bases[arenaBase] = block.Host
	} else if p.arena > 0 {
		w.bases[arenaBase] = w.arena.atLeast(p.arena)
	}
	if p.threaded {
		team.enter()
		defer team.leave(w)
	}
	cancelled := ctx.Done()
	w.timer = compile.TimerOf(ctx)
	for i := range p.phases {
		ph := &p.phases[i]
		var start time.Time
		if w.timer != nil {
			start = time.Now()
		}
		if cancelled != nil && i <= p.commit {
			select {
			case <-cancelled:
				return ctx.Err()
			default:
			}
		}
		switch {
		case ph.fallible != nil:
			if err := ph.fallible(w); err != nil {
				return err
			}
		case ph.cost > maxUnwatched && cancelled != nil && i < p.commit:
			if err := p.runInSlices(ctx, w, ph); err != nil {
				return err
			}
		default:
			p.runPhase(w, ph)
		}
		if w.timer != nil && ph.step != nil {
			ph.report(w.timer, time.Since(start))
		}
	}
	return nil
}

func (p *program) runPhase(w *worker, ph *phase) {
	if p.threaded && ph.worthThreads() && !ph.isNeedless(w) && team.hire(w) {
		team.share(w, ph)
	} else {
		w.runAll(ph)
	}
}

// maxUnwatched is how many nanoseconds of work a thread may be given before the run looks at its context again.
const maxUnwatched = 50e6

// runInSlices runs a long phase some tasks at a time, until ctx ends.
func (p *program) runInSlices(ctx context.Context, w *worker, ph *phase) error {
	// Threads finish a slice together only if each has several tasks.
	size := Threads() * max(int(float64(ph.tasks)*maxUnwatched/ph.cost), 8)
	for first := 0; first < ph.tasks; first += size {
		if err := ctx.Err(); err != nil {
			return err
		}
		slice := *ph
		slice.tasks = min(size, ph.tasks-first)
		slice.run = func(w *worker, task int) { ph.run(w, first+task) }
		p.runPhase(w, &slice)
	}
	return nil
}
