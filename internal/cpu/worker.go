package cpu

import (
	"slices"
	"unsafe"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/internal/vec"
)

// A worker is what one thread needs to run tasks.
type worker struct {
	bases  []unsafe.Pointer
	args   [maxArgs]uint64
	timer  compile.Timer
	leads  bool             // it has hired the team
	shared []unsafe.Pointer // its bases, as the team sees them
	ahead  lookahead

	scratch, arena growing
	// A task of a section has bases and temporaries of its own.
	taskBases []unsafe.Pointer
	local     growing
	// Panels last for a phase, or for a whole section.
	panels, keptPanels panelStore
}

// maxArgs is above the most operands that the compiler gives a step.
const maxArgs = 128

// begin readies w for tasks of ph.
func (w *worker) begin(ph *phase) {
	w.scratch.atLeast(ph.scratch)
	switch {
	case ph.panels.slots == 0:
	case ph.step == nil:
		w.keptPanels.reset(ph.panels)
	default:
		w.panels.reset(ph.panels)
	}
}

func (w *worker) runAll(ph *phase) {
	if ph.isNeedless(w) {
		return
	}
	w.begin(ph)
	for task := range ph.tasks {
		ph.run(w, task)
	}
}

// call runs k on args, the last of which it sets to the scratch memory.
func (w *worker) call(k kernel, args []uint64) {
	args[len(args)-1] = uint64(uintptr(w.scratch.start))
	k.Call(&args[0])
}

func (w *worker) pointer(a address) unsafe.Pointer { return unsafe.Add(w.bases[a.base], a.offset) }

// A panelStore holds dense copies of parts of a Dot's operand.
type panelStore struct {
	memory growing
	tags   []panelTag
}

// A panelTag says what a panel is a copy of. Overlapping windows can start two panels of different shapes at one address.
type panelTag struct {
	from uint64
	by   *vec.Kernel
}

// A panelRoom is a number of panels and a size: of each in a panelPlace, and otherwise of them all.
type panelRoom struct{ slots, bytes int }

// A panelPlace is where one Dot's panels go.
type panelPlace struct {
	panelRoom
	kept  bool
	start panelRoom
}

func (s *panelStore) reset(room panelRoom) {
	s.memory.atLeast(room.bytes)
	s.tags = slices.Grow(ir.Emptied(s.tags), room.slots)[:room.slots]
}

// panel returns the address of a task's panel, which pack copies from the given address unless w has it already.
func (w *worker) panel(place *panelPlace, task int, from uint64, pack kernel) uint64 {
	store := &w.panels
	if place.kept {
		store = &w.keptPanels
	}
	slot := task % place.slots
	to := uint64(uintptr(store.memory.start)) + uint64(place.start.bytes+slot*place.bytes)
	if tag, have := (panelTag{from, pack.Kernel}), &store.tags[place.start.slots+slot]; *have != tag {
		args := w.args[maxArgs-3:]
		*have, args[0], args[1] = tag, from, to
		w.call(pack, args)
	}
	return to
}

// growing is memory that is replaced when more is needed.
type growing struct {
	start unsafe.Pointer
	bytes int
}

func (g *growing) atLeast(bytes int) unsafe.Pointer {
	if bytes > g.bytes {
		g.start, g.bytes = allocate(bytes), bytes
	}
	return g.start
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
func roundUp(a, b int) int { return ceilDiv(a, b) * b }
func abs(a int) int        { return max(a, -a) }
