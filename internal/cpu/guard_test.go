//go:build linux || darwin

package cpu

import (
	"context"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/slope/slope/internal/ir"
)

// Guard returns p with a check before each run. It runs on copies of the operands, with each of them, the arena and each
// phase's scratch memory and panels right after a page that cannot be touched, and then right before one. A fault ends the tests.
func Guard(p ir.Program, spec *ir.Spec) ir.Program { return guardedProgram{p.(*program), spec.Inputs} }

type guardedProgram struct {
	*program
	inputs []*ir.Layout
}

func (p guardedProgram) Run(ctx context.Context, in, out []ir.Ref) error {
	// The first trial finds out how much memory of its own each phase takes.
	workers := make([]worker, len(p.phases))
	for _, atEnd := range []bool{false, false, true} {
		p.try(&fences{atEnd: atEnd}, workers, in, out)
	}
	return p.program.Run(ctx, in, out)
}

func (p guardedProgram) try(f *fences, workers []worker, in, out []ir.Ref) {
	defer f.free()
	bases := []unsafe.Pointer{arenaBase: f.allocate(roundUp(p.arena, cacheLine)), zeroBase: nil}
	for i, l := range p.inputs {
		bases = append(bases, f.copyOf(l, in[i]))
	}
	for i, o := range p.Outputs() {
		bytes := o.Layout.Bytes()
		if bytes >= minStreamed {
			bytes = roundUp(bytes, cacheLine) // streaming stores count on the alignment that Alloc gives
		}
		if same := slices.Index(in, out[i]); same >= 0 {
			bases = append(bases, bases[inputBase+same])
		} else {
			bases = append(bases, f.allocate(bytes))
		}
	}
	for i, form := range p.forms {
		bytes := ir.Dense(ir.Type{DType: ir.Uint8, Shape: []int{form.Bytes}}, nil)
		bases = append(bases, f.copyOf(bytes, in[len(p.inputs)+i]))
	}
	for i := range p.phases {
		w := &workers[i]
		w.bases = bases
		for _, own := range []*growing{&w.scratch, &w.local, &w.panels.memory, &w.keptPanels.memory} {
			if own.bytes > 0 {
				own.start = f.allocate(roundUp(own.bytes, cacheLine))
			}
		}
		if ph := &p.phases[i]; ph.fallible == nil {
			w.runAll(ph)
		} else if ph.fallible(w) != nil {
			return
		}
	}
}

// fences is memory between pages that cannot be touched.
type fences struct {
	atEnd    bool
	mappings [][]byte
}

func (f *fences) allocate(bytes int) unsafe.Pointer {
	const fence = 64 << 10 // a multiple of any page
	room := roundUp(bytes, os.Getpagesize())
	all, err := unix.Mmap(-1, 0, room+2*fence, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err == nil && room > 0 {
		err = unix.Mprotect(all[fence:][:room], unix.PROT_READ|unix.PROT_WRITE)
	}
	if err != nil {
		panic(err)
	}
	if f.mappings = append(f.mappings, all); f.atEnd {
		return unsafe.Pointer(&all[fence+room-bytes])
	}
	return unsafe.Pointer(&all[fence])
}

// copyOf copies the bytes from an operand's lowest element to its highest, and returns the address of its first.
func (f *fences) copyOf(l *ir.Layout, r ir.Ref) unsafe.Pointer {
	if l.Size() == 0 {
		return f.allocate(0)
	}
	before, bytes := 0, l.DType.Size()
	for axis, stride := range l.Strides {
		reach := (l.Shape[axis] - 1) * stride * l.DType.Size()
		before, bytes = before+max(-reach, 0), bytes+abs(reach)
	}
	start := f.allocate(bytes)
	copy(unsafe.Slice((*byte)(start), bytes), unsafe.Slice((*byte)(unsafe.Add(r.Pointer(), -before)), bytes))
	return unsafe.Add(start, before)
}

func (f *fences) free() {
	for _, m := range f.mappings {
		_ = unix.Munmap(m)
	}
}
