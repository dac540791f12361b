package tensor

import (
	"cmp"
	"context"
	"slices"

	"github.com/slope/slope/internal/ir"
)

// A binding ties the program of a trace to the arguments, Vars and random stream of each run.
type binding struct {
	program
	graph *ir.Graph

	key      string
	args     []placement // the first inputs of the program
	argVars  []argVar
	vars     []boundVar
	keyInput int       // the first of two, or -1
	captured []*Tensor // the last inputs
	results  []Device  // where each result is wanted
	forms    []boundForm
	stamp    uint64 // the latest of what it captured
}

// An argVar is what a trace assumed of a Var in its input.
type argVar struct {
	varType
	first int  // the first place in the input that holds the same Var
	only  *Var // set if the function also captured it, so that no other will do
}

// A boundVar is a Var that a program reads or writes.
type boundVar struct {
	varType
	v             *Var // nil for a Var of the input
	arg           int
	input, output int // or -1
}

// bind compiles the trace that p has made.
func bind(p *Pass, args *leaves, results []*Tensor) binding {
	tr := p.trace
	b := binding{key: string(args.key), keyInput: slices.Index(tr.inputs, p.key.a)}
	for _, t := range args.tensors {
		b.args = append(b.args, t.placement())
	}
	places := map[*Var]int{} // the first of each, plus one
	for i, v := range args.vars {
		places[v] = cmp.Or(places[v], i+1)
		a := argVar{varType: v.describe(), first: places[v] - 1}
		if s := p.slots[v]; s != nil && s.captured {
			a.only = v
		}
		b.argVars = append(b.argVars, a)
	}
	for _, t := range results {
		b.results = append(b.results, t.Device())
	}
	inputs := make(map[*Tensor]int, len(tr.inputs))
	for i, t := range tr.inputs {
		inputs[t] = i + 1
	}
	outputs := results
	for _, s := range p.order {
		v := boundVar{varType: s.varType, arg: places[s.v] - 1, input: inputs[s.initial] - 1, output: -1}
		if v.arg < 0 {
			v.v = s.v
		}
		if s.written {
			v.output, outputs = len(outputs), append(outputs, s.value)
		}
		b.vars = append(b.vars, v)
	}
	b.compile(tr, outputs, p.exact)
	return b
}

func (b *binding) compile(tr *trace, outputs []*Tensor, exact bool) {
	b.graph, b.captured = tr.graph(outputs)
	b.stamp = tr.stamp
	// One device runs it all. Operands on the CPU are copied there.
	d := CPU
	for _, t := range slices.Concat(tr.inputs, b.captured, outputs) {
		if d != CPU && t.Device() != CPU && t.Device() != d {
			fail("the function uses both %v and %v, and a compiled one runs on a single device", d, t.Device())
		} else if t.Device() != CPU {
			d = t.Device()
		}
	}
	var operands []*Tensor
	for _, t := range tr.inputs {
		if t.Device() != d && !t.isHostValue() {
			t = tr.value(ir.Dense(t.layout.Type, nil), d)
		}
		operands = append(operands, t)
	}
	for i, t := range b.captured {
		b.captured[i] = forDevice(t.concrete(), d)
	}
	if exact && d != CPU {
		fail("Exact is only for the CPU, and the function runs on %v", d)
	}
	spec := &ir.Spec{Step: true, Exact: exact, Outputs: make([]ir.OutputSpec, len(outputs))}
	spec.Steady = append(make([]bool, len(operands)), slices.Repeat([]bool{true}, len(b.captured))...)
	for _, v := range b.vars {
		if v.output >= 0 {
			spec.Outputs[v.output].RowMajor = true
			if v.input >= 0 && v.device == d {
				spec.Outputs[v.output].Replaces = b.graph.Inputs[v.input]
			}
		} else if v.input >= 0 {
			spec.Steady[v.input] = true
		}
	}
	b.program = newProgram(b.graph, d, append(operands, b.captured...), spec)
	b.bindForms()
}

// forDevice returns a concrete tensor in the form that a program on d takes it in.
func forDevice(t *Tensor, d Device) *Tensor {
	if t.ref.Device == d || t.isHostValue() {
		return t.kept()
	}
	return transfer(t.rowMajor(), d)
}

func (v *boundVar) resolve(args *leaves) *Var {
	if v.v != nil {
		return v.v
	}
	return args.vars[v.arg]
}

// accepts reports whether b was traced for such arguments. The caller holds the lock.
func (b *binding) accepts(args *leaves) bool {
	if b.key != string(args.key) || !placed(b.args, args.tensors) {
		return false
	}
	for i, v := range slices.Backward(args.vars) {
		v.place = i + 1
	}
	defer func() {
		for _, v := range args.vars {
			v.place = 0
		}
	}()
	for i, a := range b.argVars {
		if v := args.vars[i]; !v.has(a.varType) || v.place != a.first+1 || a.only != nil && a.only != v {
			return false
		}
	}
	for _, bound := range b.vars {
		if v := bound.v; v != nil && (!v.has(bound.varType) || v.place != 0) {
			return false
		}
	}
	return true
}

// An execution is the state of one compiled run.
type execution struct {
	tx      transaction
	written []*Var
	pinned  []*version // for each bound Var
	next    []*version // for each bound Var that is written
	refs    []ir.Ref
	results []*Tensor
	key     Key // its memory is reused, since only the program sees it
}

func (e *execution) reset() {
	e.written, e.pinned, e.next = ir.Emptied(e.written), ir.Emptied(e.pinned), ir.Emptied(e.next)
	e.refs, e.results = ir.Emptied(e.refs), ir.Emptied(e.results)
}

// begin waits for its turn and pins one generation of the Vars. It
// returns false if that is not of the types that b was traced for.
func (b *binding) begin(ctx context.Context, e *execution, args *leaves) (bool, error) {
	e.reset()
	for i := range b.vars {
		if b.vars[i].output >= 0 {
			e.written = append(e.written, b.vars[i].resolve(args))
		}
	}
	store.Lock()
	defer store.Unlock()
	err := await(ctx, func() *transaction {
		if tx := b.overwriter(args); tx != nil {
			return tx
		}
		return e.tx.otherWriter(e.written)
	})
	if err != nil || !b.accepts(args) {
		return false, err
	}
	e.tx.claim(e.written)
	overwrites := false
	for i := range b.vars {
		bound := &b.vars[i]
		current := bound.resolve(args).current
		var next *version
		if bound.output >= 0 && b.outputs[bound.output].InPlace && !current.shared && current.pins == 0 && len(store.eager) == 0 {
			next, overwrites = current, true
		}
		current.pins++
		e.pinned, e.next = append(e.pinned, current), append(e.next, next)
	}
	for _, v := range e.written {
		v.overwriting = overwrites
	}
	return true, nil
}

// overwriter returns a run that is writing over one of b's Vars in place, or nil. The caller holds the lock.
func (b *binding) overwriter(args *leaves) *transaction {
	for i := range b.vars {
		if v := b.vars[i].resolve(args); v.overwriting {
			return v.writer
		}
	}
	return nil
}

// run runs the program after begin, and publishes its writes if it succeeds.
func (b *binding) run(ctx context.Context, e *execution, args *leaves, stream *Stream) error {
	succeeded := false
	defer func() { b.end(e, args, succeeded) }()

	n := len(b.operands)
	inputs := n + len(b.forms)
	e.refs = slices.Grow(e.refs, inputs+len(b.outputs))[:inputs+len(b.outputs)]
	in, out := e.refs[:inputs], e.refs[inputs:]
	for i, t := range args.tensors {
		in[i] = forDevice(t, b.device).ref
	}
	for i, t := range b.captured {
		in[n-len(b.captured)+i] = t.ref
	}
	if b.keyInput >= 0 {
		e.key = stream.next(e.key)
		in[b.keyInput], in[b.keyInput+1] = e.key.a.ref, e.key.b.ref
	}
	for i := range b.results {
		e.results = append(e.results, allocate(b.outputs[i].Layout, b.device))
		out[i] = e.results[i].ref
	}
	for i := range b.vars {
		bound := &b.vars[i]
		if bound.input >= 0 {
			in[bound.input] = forDevice(e.pinned[i].tensor, b.device).ref
		}
		if bound.output >= 0 {
			if e.next[i] == nil {
				e.next[i] = bound.resolve(args).writable(bound.layout, b.device)
			}
			out[bound.output] = e.next[i].tensor.ref
		}
	}
	err := b.prepare(ctx, e, in)
	if err == nil {
		err = b.Run(ctx, in, out)
	}
	if err != nil {
		if err == ctx.Err() { //nolint:errorlint // only the context's own error is passed on bare
			return err
		}
		must(err)
	}
	for i, d := range b.results {
		e.results[i] = e.results[i].To(d)
	}
	for i, next := range e.next {
		if next != nil && b.vars[i].device != b.device {
			next.tensor = transfer(next.tensor, b.vars[i].device)
		}
	}
	if inCachedTrace.isOpen() {
		b.stampResults(args.tensors, e.results)
	}
	succeeded = true
	return nil
}

func (b *binding) end(e *execution, args *leaves, succeeded bool) {
	store.Lock()
	defer store.Unlock()
	for i, pinned := range e.pinned {
		pinned.pins--
		if succeeded && e.next[i] != nil {
			b.vars[i].resolve(args).publish(e.next[i], &e.tx)
		}
	}
	e.tx.release()
}
