// Package compile turns a graph into a plan: a list of steps over planned memory, for a
// back end to give kernels to. Its passes are simplify, fuse, lower (which chooses
// layouts), schedule (which arranges updates in place), cutSections and allocate.
package compile

import (
	"slices"

	"github.com/slope/slope/internal/ir"
)

// A Target tells the passes what a back end can do. Each function may be nil.
type Target struct {
	// Keeps reports whether there is a tuned kernel for a Call. Other Calls are inlined.
	Keeps func(*ir.Func) bool
	// Variant may return another body for a Call that has an Attr, given its simplified operands.
	Variant func(f *ir.Func, in []*ir.Node) *ir.Graph
	// Dot reports whether there is a kernel for a Dot of this dtype. Other Dots become Mul and ReduceSum.
	Dot func(ir.DType) bool
	// Epilogue reports whether element-wise work of the given number of ops can join a Dot's step.
	Epilogue func(dot *ir.Node, ops int) bool
	// Rows reports whether a Loop over dims may use the results of its own reductions at full size.
	Rows func(dims []int, reduced ir.Axes) bool
	// Demands returns what a Dot or a kept Call needs of the layouts of its operands, which
	// are now in, and, for a Call, of its results. Missing entries accept any layout.
	Demands func(n *ir.Node, in []*ir.Layout) (operands, results []Demand)

	// MixedDot says that a Float32 Dot can read half-precision operands.
	MixedDot bool
	// InlineScalars recomputes single values in each Loop that uses them, to save steps.
	InlineScalars bool
	// SplitWidths keeps work on 8-byte values out of Loops on narrower ones.
	SplitWidths bool
	// Interrupts says that a run can be cancelled in the middle of a step.
	Interrupts bool
	// Threads, unless 0, asks for Sections that so many threads can share, each with a cache of Cache bytes.
	Threads, Cache int
}

// A Demand is a layout that a kernel needs. The zero Demand accepts any.
type Demand struct {
	Order []int // of the axes, outermost first
	Dense bool  // exactly that order, with no gaps; otherwise only its last axis must have stride 1
}

// A Plan is a graph ready for kernels.
type Plan struct {
	Graph    *ir.Graph // simplified
	Steps    []*Step
	Sections []Section
	Outputs  []ir.Output
	Forms    []*ir.Node // the Prepared Calls
	Arena    int        // the bytes that the temporaries take
	// Commit is the first step that may overwrite an input. No step from it on can fail.
	Commit int
}

// Reads reports, for each input, whether a step looks at it.
func (p *Plan) Reads() []bool {
	reads := make([]bool, len(p.Graph.Inputs))
	for v := range viewsOf(p.Steps) {
		if v.Slot.Kind == Input {
			reads[v.Slot.Index] = true
		}
	}
	return reads
}

// A SlotKind says who owns a Slot.
type SlotKind uint8

// The kinds of slot.
const (
	Temp SlotKind = iota
	Input
	Output
	Local // a temporary of one task of a Section
)

// A Slot is a piece of memory.
type Slot struct {
	Kind   SlotKind
	Index  int // of an input or output
	Offset int // of a temporary in the arena, or in a task's own memory, in bytes
	Bytes  int
	// Form, unless 0, says that the slot is not the input itself but one of the plan's Forms of it, counting from 1.
	Form int
}

// A View is a tensor in a Slot.
type View struct {
	*ir.Layout
	Slot   *Slot
	Offset int // in elements
}

// Same reports whether v and w have the same elements in the same places.
func (v View) Same(w View) bool { return v.Slot == w.Slot && v.Offset == w.Offset && v.Equal(w.Layout) }

// A Step is the work of one kernel.
//
// If Loop is not nil, that is the work, and every view has the Loop's Dims as its shape.
// Otherwise it is Node, which is one of:
//   - Gather, ArgSort, CumSum, CumProd: In is the operands, and Out is row-major.
//   - Scatter, ScatterAdd: In is the index and the values, and the row-major Out already holds the base.
//   - Check: In is the probe.
//   - Custom: In and Out are row-major.
//   - Call: In and Out are as the Target demanded.
type Step struct {
	Loop    *Loop
	Node    *ir.Node   // for a Loop, its Dot, or else the last value that it computes
	Fused   []*ir.Node // all that it computes
	In, Out []View
	Kernel  string // how the back end does it, for people to read
	// InTurn, which a back end may set before Allocate, says that its kernel ends each pass over a point before it starts the next.
	InTurn bool
}

// IsCopy reports whether s only moves elements. If its two views then
// turn out to be the same memory, which is an update in place, it can be skipped.
func (s *Step) IsCopy() bool {
	return s.Loop != nil && len(s.Loop.Code) == 1 && s.Loop.Code[0].Op == ir.Input && len(s.Out) == 1
}

// CanFail reports whether s may return an error.
func (s *Step) CanFail() bool {
	return s.Loop == nil && (s.Node.Op == ir.Check || s.Node.Op == ir.Custom)
}

// Compile runs the passes on g.
func Compile(g *ir.Graph, spec *ir.Spec, target *Target) *Plan {
	if spec.Outputs == nil {
		filled := *spec
		filled.Outputs, spec = make([]ir.OutputSpec, len(g.Outputs)), &filled
	}
	simple := simplify(g, target, spec.Exact)
	if !spec.Exact && joinDots(simple) {
		simple = simplify(simple, target, false)
	}
	plan := lower(fuse(simple, spec, target), spec)
	plan.schedule(spec, target)
	if target.Threads > 0 {
		plan.cutSections(spec, target)
	}
	if plan.Commit = slices.IndexFunc(plan.Steps, plan.overwrites); plan.Commit < 0 {
		plan.Commit = len(plan.Steps)
	}
	plan.allocate()
	return plan
}
