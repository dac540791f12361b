package tensor

import "context"

// A Pass is the handle for one run of a function. Through it the function reads and writes Vars
// and draws random numbers. It belongs to the goroutine of the run, and ends with the run.
type Pass struct {
	*run
	// The random stream: the key that draws derive from, and how many have been made.
	key   Key
	draws uint32
	// vmaps is how many calls of Vmap the Pass was made inside.
	vmaps int
}

// run is what a Pass shares with those that transforms derive from it.
type run struct {
	options
	ctx   context.Context
	tx    *transaction // for an eager run
	trace *trace       // for one that is being compiled
	born  uint64
	ended bool
	// traces is how many cached traces the run was started inside, its own included.
	traces int

	slots map[*Var]*slot
	order []*slot
}

// A slot is a run's view of one Var.
type slot struct {
	v *Var
	varType
	initial *Tensor // the value that it was read with, if it was
	value   *Tensor
	leaf    *Tensor  // value, tracked
	own     *version // holds value, if the run wrote that and has not let it out
	written bool
	// captured says that a traced function reached the Var by itself, and not through its input.
	captured bool
}

func newPass(r *run) *Pass {
	r.slots, r.traces, r.born = map[*Var]*slot{}, inCachedTrace.depth(), serials.Add(1)
	return &Pass{run: r, vmaps: inVmap.depth()}
}

// Training reports whether the run has the [Training] option, which turns on dropout and batch statistics.
func (p *Pass) Training() bool { return p.live().training }

func (p *Pass) live() *run {
	switch {
	case p == nil || p.run == nil:
		fail("the Pass is nil: get one from Eager, Compile or Do")
	case p.ended:
		fail("a Pass was kept after its run ended")
	}
	return p.run
}

// usable is live for a call whose result must not be frozen into a cached trace.
func (p *Pass) usable() *run {
	r := p.live()
	if inCachedTrace.depth() > r.traces {
		fail("a Pass is used inside a function that is traced only once: use the Pass that it is given, or pass the value in")
	}
	if r.ctx != nil {
		must(r.ctx.Err())
	}
	return r
}

func (r *run) slot(v *Var) *slot {
	actual := v.resolve()
	s := r.slots[actual]
	if s == nil {
		s = &slot{v: actual}
		r.slots[actual], r.order = s, append(r.order, s)
	}
	s.captured = s.captured || actual == v
	return s
}

// handle returns s's Var as the function reached it: by itself, or else through a stand-in.
func (s *slot) handle() *Var {
	if s.captured {
		return s.v
	}
	return &Var{standsFor: s.v}
}

// Get returns v's value in this run, which includes the run's own writes. It is tracked if v is trainable.
func (p *Pass) Get(v *Var) *Tensor {
	r := p.usable()
	s := r.slot(v)
	if s.value == nil {
		r.read(s)
	} else if s.own != nil {
		s.value, s.own = s.value.stamped(), nil
	}
	if r.noGrad || !s.trainable() {
		return s.value
	}
	if s.leaf == nil {
		if tr := s.value.trace; s.written && (tr != nil && tr.sub || r.trace != nil && r.trace.sub) {
			fail("a trainable Var is written and then read inside a transform, where it would get no gradient: use the written value")
		}
		// A Var is older than any transform that it is read in, so it gets the first serial number.
		s.leaf = s.value.alias(1)
		s.leaf.origin.leaf, s.leaf.origin.from = true, s.v
	}
	return s.leaf
}

func (r *run) read(s *slot) {
	if r.trace != nil {
		s.varType = s.v.describe()
		s.initial = r.trace.input(s.layout, s.device)
	} else {
		s.initial, s.varType = r.tx.read(s.v)
		s.initial = s.initial.stamped()
	}
	s.value = s.initial
}

// Set gives v a value of the same dtype and shape, without its history.
// Others see all of a run's writes at once when it ends, and none if it fails.
func (p *Pass) Set(v *Var, value *Tensor) {
	r := p.usable()
	s := r.slot(v)
	if s.layout == nil {
		s.varType = v.describe()
	}
	switch {
	case !value.given().layout.Type.Equal(s.layout.Type):
		fail("the value is %v, and the Var holds %v", value.layout.Type, s.layout.Type)
	case value.Device() != s.device && !value.isHostValue():
		fail("the value is on %v, and the Var is on %v", value.Device(), s.device)
	}
	r.refuseLost(value, "writes to a Var")
	s.value, s.own, s.leaf, s.written = value.Detach().To(s.device), nil, nil, true
	if tr := s.value.trace; tr != nil && tr != r.trace {
		tr.writes = append(tr.writes, pendingWrite{p, s})
	}
}

// A pendingWrite is a write of a value that belongs to a transform's trace.
// The transform carries the value out as a further result, and writes it again.
type pendingWrite struct {
	pass *Pass
	slot *slot
}

// withWrites returns outputs and then the values that were written to Vars inside tr.
func (tr *trace) withWrites(outputs []*Tensor) []*Tensor {
	for _, w := range tr.writes {
		outputs = append(outputs, w.slot.value)
	}
	return outputs
}

// rewrite takes the computed values of withWrites, repeats the writes, and returns the outputs.
func (tr *trace) rewrite(values []*Tensor) []*Tensor {
	n := len(values) - len(tr.writes)
	for i, w := range tr.writes {
		w.pass.Set(w.slot.handle(), values[n+i])
	}
	return values[:n]
}

// Key returns a key for one random draw. Each call gives another, and so does each run.
func (p *Pass) Key() Key {
	r := p.usable()
	if inVmap.depth() > p.vmaps {
		fail("a Pass from outside Vmap would draw the same numbers for every sample: put the Pass in Vmap's input")
	}
	if p.key.a == nil {
		if r.trace != nil {
			p.key = Key{r.trace.input(scalarLayouts[Uint32], CPU), r.trace.input(scalarLayouts[Uint32], CPU)}
		} else {
			key := r.stream.next(Key{})
			p.key = Key{key.a.stamped(), key.b.stamped()}
		}
	}
	p.draws++
	return p.key.offset(p.draws)
}
