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
	bound    int      // which of the binding's vars it is of, or -1
	captured *formSet // if it is of a captured tensor
}

// A captureKey names a place by its Buffer. An address would not do, since a user may change a slice and adopt it again.
type captureKey struct {
	buffer weak.Pointer[ir.Buffer]
	offset int
}

// captures holds the forms of captured tensors, for as long as some binding has them.
var captures = struct {
	sync.Mutex
	at map[captureKey]weak.Pointer[formSet]
}{at: map[captureKey]weak.Pointer[formSet]{}}

// formsAt returns the forms that all bindings of the captured tensor at ref share.
func formsAt(ref ir.Ref) *formSet {
	captures.Lock()
	defer captures.Unlock()
	key := captureKey{weak.Make(ref.Buffer), ref.Offset}
	set := captures.at[key].Value()
	if set == nil {
		maps.DeleteFunc(captures.at, func(_ captureKey, s weak.Pointer[formSet]) bool { return s.Value() == nil })
		set = new(formSet)
		captures.at[key] = weak.Make(set)
	}
	return set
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
			form.captured = formsAt(b.captured[f.Input-len(b.operands)+len(b.captured)].ref)
		}
		b.forms = append(b.forms, form)
	}
}

// prepare puts the forms after the program's inputs, which in already holds.
func (b *binding) prepare(ctx context.Context, e *execution, in []ir.Ref) (err error) {
	for i := range b.forms {
		f := &b.forms[i]
		set := f.captured
		if set == nil {
			set = &e.pinned[f.bound].forms
		}
		if in[len(b.operands)+i], err = set.get(ctx, &f.Form, in[f.Input]); err != nil {
			return err
		}
	}
	return nil
}
