package tensor

import (
	"context"
	"slices"

	"github.com/slope/slope/internal/ir"
)

// A Var holds a tensor that changes over time: a weight, an optimizer's state, a cache.
// Inside a run, read and write it through the [Pass]. It is safe for concurrent use.
type Var struct {
	born  uint64
	state bool
	// standsFor is set on the stand-in that a trace is given for a Var in its input.
	standsFor *Var

	// The rest is guarded by store.
	current     *version
	spare       *version // a former value whose memory nobody else can reach
	frozen      bool
	writer      *transaction
	overwriting bool
	place       int // while an input is being matched to a trace, its first place there, plus one
}

// A version is one value of a Var.
type version struct {
	tensor *Tensor // row-major, with no history
	pins   int     // runs that are reading it, and will not let it out
	shared bool    // it has been outside as a Tensor, and so must never change
	forms  formSet // only a run that pins the version uses them
}

// NewVar returns a parameter: a Var that gets gradients if it holds floats and is not frozen.
func NewVar(value *Tensor) *Var {
	return &Var{born: serials.Add(1), current: newVersion(value)}
}

// NewState returns a Var that never gets gradients, such as a running mean or a step count.
func NewState(value *Tensor) *Var {
	v := NewVar(value)
	v.state = true
	return v
}

// newVersion holds value. If that takes a copy, as for zeros, nobody else has it, and it can be updated in place.
func newVersion(value *Tensor) *version {
	refuseLostValue(value)
	value = value.concrete()
	own := value.rowMajor()
	return &version{tensor: own.kept(), shared: own.ref.Buffer == value.ref.Buffer}
}

func (v *Var) resolve() *Var {
	if v == nil {
		fail("the Var is nil")
	}
	if v.standsFor != nil {
		return v.standsFor
	}
	if v.born == 0 {
		fail("the Var has no value: make it with NewVar or NewState")
	}
	return v
}

// Value returns v's latest value, which later writes leave as it is. Inside a run, use [Pass.Get].
func (v *Var) Value() *Tensor {
	refuseInTrace("read", "Get")
	v = v.resolve()
	store.Lock()
	defer store.Unlock()
	return v.share().stamped()
}

// share hands out v's current value. The caller holds the lock.
func (v *Var) share() *Tensor {
	for v.overwriting {
		sleep()
	}
	v.current.shared = true
	return v.current.tensor
}

// Set replaces v's value, by one of any shape, dtype or device. Inside a run, use [Pass.Set].
func (v *Var) Set(value *Tensor) {
	refuseInTrace("written", "Set")
	v = v.resolve()
	next := newVersion(value)
	store.Lock()
	defer store.Unlock()
	must(await(context.Background(), func() *transaction { return v.writer }))
	v.publish(next, nil)
}

func refuseInTrace(verb, method string) {
	if inCachedTrace.depth() > 0 {
		fail("a Var is %s without its Pass in a traced function, which would happen only once: use the Pass's %s", verb, method)
	}
}

// Clone returns a new Var with v's value. They share its memory until one is written.
func (v *Var) Clone() *Var {
	clone := NewVar(v.Value())
	clone.state, clone.frozen = v.IsState(), v.Frozen()
	return clone
}

// IsState reports whether v was made by [NewState].
func (v *Var) IsState() bool { return v.resolve().state }

// SetFrozen stops or restarts v's gradients.
func (v *Var) SetFrozen(frozen bool) {
	v = v.resolve()
	store.Lock()
	defer store.Unlock()
	v.frozen = frozen
}

// Frozen reports whether v's gradients are stopped.
func (v *Var) Frozen() bool { return v.describe().frozen }

// Trainable reports whether v gets gradients.
func (v *Var) Trainable() bool { return v.describe().trainable() }

// DType returns the dtype of v's value.
func (v *Var) DType() DType { return v.describe().layout.DType }

// Shape returns the shape of v's value.
func (v *Var) Shape() []int { return slices.Clone(v.describe().layout.Shape) }

// Size returns the number of elements in v's value.
func (v *Var) Size() int { return v.describe().layout.Size() }

// Device returns the device of v's value.
func (v *Var) Device() Device { return v.describe().device }

// A varType is all that a trace knows about a Var.
type varType struct {
	placement
	state, frozen bool
}

func (t varType) trainable() bool { return !t.state && !t.frozen && t.layout.DType.IsFloat() }

func (v *Var) describe() varType {
	v = v.resolve()
	store.Lock()
	defer store.Unlock()
	return v.typeOf(v.current.tensor)
}

// typeOf returns v's type when it holds value. The caller holds the lock.
func (v *Var) typeOf(value *Tensor) varType { return varType{value.placement(), v.state, v.frozen} }

// has reports whether v is of the type t. The caller holds the lock.
func (v *Var) has(t varType) bool {
	return t.holds(v.current.tensor) && v.state == t.state && v.frozen == t.frozen
}

// writable returns a version of the given layout that a run may write, other than the current one.
func (v *Var) writable(l *ir.Layout, d Device) *version {
	store.Lock()
	spare := v.spare
	v.spare = nil
	store.Unlock()
	if spare != nil && (placement{l, d}).holds(spare.tensor) {
		return spare
	}
	return &version{tensor: allocate(l, d)}
}
