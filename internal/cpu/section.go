package cpu

import (
	"time"
	"unsafe"

	"github.com/slope/slope/internal/compile"
)

// A sectionBuilder makes one phase of a section's steps. Their kernels are those for the
// first samples. A task runs them on further bases, which it moves on to its own samples.
type sectionBuilder struct {
	moving map[movingBase]*compile.Slot
	bases  []movingBase
	kept   map[keptPanels]panelPlace
	room   panelRoom
	// firstBase is the input that the first moving base is numbered as.
	firstBase int
}

type movingBase struct {
	address
	stride int
}

type keptPanels struct {
	slot   *compile.Slot
	offset int
	panelRoom
}

// isShared reports whether v is the same for every task, and so is not written in the section.
func (s *sectionBuilder) isShared(v compile.View) bool {
	return v.Slot.Kind != compile.Local && (v.Slot.Kind != compile.Input || v.Slot.Index < s.firstBase)
}

// keep returns a place for the panels of v that lasts for the whole section.
func (s *sectionBuilder) keep(v compile.View, room panelRoom) panelPlace {
	key := keptPanels{v.Slot, v.Offset, room}
	if _, ok := s.kept[key]; !ok {
		s.kept[key] = panelPlace{room, true, s.room}
		s.room = panelRoom{s.room.slots + room.slots, s.room.bytes + room.slots*room.bytes}
	}
	return s.kept[key]
}

func (b *builder) addSection(section *compile.Section) error {
	s := &sectionBuilder{
		moving: map[movingBase]*compile.Slot{}, kept: map[keptPanels]panelPlace{},
		firstBase: len(b.plan.Graph.Inputs) + len(b.plan.Outputs) + len(b.plan.Forms),
	}
	outer, local := b.phases, section.Local
	b.section = s
	var variants [][]phase
	for _, samples := range []int{section.PerTask, section.Samples % section.PerTask} {
		if samples == 0 {
			break
		}
		b.phases = nil
		for i := range section.Batch {
			b.step, b.temps = b.plan.Steps[section.First+i], region{compile.Local, section.Local, &local}
			part := b.plan.Part(section, i, samples)
			b.move(section, i, part.In, b.step.In)
			b.move(section, i, part.Out, b.step.Out)
			if err := b.addLoop(part); err != nil {
				return err
			}
		}
		variants = append(variants, b.phases)
	}

	ph := phase{tasks: ceilDiv(section.Samples, section.PerTask), panels: s.room}
	for _, inner := range variants[0] {
		ph.cost += inner.cost * float64(ph.tasks)
	}
	fixed, moving, last := inputBase+s.firstBase, s.bases, ph.tasks-1
	ph.run = func(w *worker, task int) {
		bases := w.bases
		w.taskBases = append(w.taskBases[:0], bases[:fixed]...)
		w.taskBases[localBase] = w.local.atLeast(local)
		for _, base := range moving {
			w.taskBases = append(w.taskBases, unsafe.Add(bases[base.base], base.offset+task*section.PerTask*base.stride))
		}
		w.bases = w.taskBases
		if task == last {
			w.runInner(variants[len(variants)-1])
		} else {
			w.runInner(variants[0])
		}
		w.bases = bases
		clear(w.taskBases)
	}
	b.phases, b.section = append(outer, ph), nil
	return nil
}

// move gives the views of step i that differ from task to task their moving bases.
func (b *builder) move(section *compile.Section, i int, part, whole []compile.View) {
	s := b.section
	for k, v := range whole {
		key := movingBase{b.address(v), section.Stride(i, v)}
		if key.stride == 0 {
			continue
		}
		if s.moving[key] == nil {
			s.moving[key] = &compile.Slot{Kind: compile.Input, Index: s.firstBase + len(s.bases)}
			s.bases = append(s.bases, key)
		}
		part[k].Slot, part[k].Offset = s.moving[key], 0
	}
}

func (w *worker) runInner(phases []phase) {
	for i := range phases {
		if w.timer == nil {
			w.runAll(&phases[i])
			continue
		}
		start := time.Now()
		w.runAll(&phases[i])
		w.timer(phases[i].step, time.Since(start))
	}
}
