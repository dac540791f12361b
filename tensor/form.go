package tensor

import (
	"context"
	"maps"
	"slices"
	"sync"
	"weak"

	"github.com/slope/slope/internal/ir"
)

// maxForms is how many forms of one value are kept.
const maxForms = 4

// A formSet holds the forms that programs have asked for of one value, the last used first.
type formSet struct {
	mu   sync.Mutex
	held []heldForm
}

type heldForm struct {
	key string
	ref ir.Ref
}

// get returns a form of the value at source. Runs that want it while it is being filled wait.
func (s *formSet) get(ctx context.Context, f *ir.Form, source ir.Ref) (ir.Ref, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.held, func(h heldForm) bool { return h.key == f.Key })
	if i < 0 {
		buffer, err := source.Device.Alloc(f.Bytes)
		if err != nil {
			return ir.Ref{}, err
		}
		ref := ir.Ref{Buffer: buffer}
		if err := f.Fill(ctx, ref, source); err != nil {
			return ir.Ref{}, err
		}
		i = min(len(s.held), maxForms-1)
		s.held = append(s.held[:i], heldForm{f.Key, ref})
	}
	found := s.held[i]
	copy(s.held[1:], s.held[:i])
	s.held[0] = found
	return found.ref, nil
}

// drop forgets the forms of a value whose memory has been, or will be, written again. No run may be using s.
func (s *formSet) drop() { s.held = nil }

// A boundForm is a form that a program reads, of a Var or of a captured tensor.
type boundForm struct {
	ir.Form
	bound   int // which of the binding's vars, unless it is of a capture
	capture *capture
}

// A capture is the memory of a captured tensor, with the forms that all bindings of it share.
type capture struct {
	ref   ir.Ref // it keeps the address from being used again
	forms formSet
}

// captures holds each capture that some binding still has, by address.
var captures = struct {
	sync.Mutex
	at map[uintptr]weak.Pointer[capture]
}{at: map[uintptr]weak.Pointer[capture]{}}

func captureAt(ref ir.Ref) *capture {
	captures.Lock()
	defer captures.Unlock()
	address := uintptr(ref.Pointer())
	c := captures.at[address].Value()
	if c == nil {
		maps.DeleteFunc(captures.at, func(_ uintptr, c weak.Pointer[capture]) bool { return c.Value() == nil })
		c = &capture{ref: ref}
		captures.at[address] = weak.Make(c)
	}
	return c
}

// bindForms finds the owner of each form that b's program asks for.
func (b *binding) bindForms() {
	p, ok := b.Program.(ir.Preparer)
	if !ok {
		return
	}
	for _, f := range p.Forms() {
		form := boundForm{Form: f, bound: slices.IndexFunc(b.vars, func(v boundVar) bool { return v.input == f.Input })}
		if form.bound < 0 {
			form.capture = captureAt(b.captured[f.Input-len(b.operands)+len(b.captured)].ref)
		}
		b.forms = append(b.forms, form)
	}
}

// prepare puts the forms after the program's inputs, which in already holds.
func (b *binding) prepare(ctx context.Context, e *execution, in []ir.Ref) (err error) {
	for i := range b.forms {
		f := &b.forms[i]
		var set *formSet
		if f.capture != nil {
			set = &f.capture.forms
		} else {
			set = &e.pinned[f.bound].forms
		}
		if in[len(b.operands)+i], err = set.get(ctx, &f.Form, in[f.Input]); err != nil {
			return err
		}
	}
	return nil
}
