package tensor

import (
	"bytes"
	"slices"
)

// Scan runs a recurrence along the first axis of every tensor in xs. Each step takes a carry and
// one place of xs, and gives the next carry and an output. Scan returns the last carry and the outputs, stacked.
//
// f is traced once, so it cannot read values, and the carry keeps its form, dtypes and shapes.
// f is given a Pass of its own, through which each step sees the writes of those before it and
// draws other random numbers. p may be nil if f needs no Pass.
func Scan[Carry, X, Y any](p *Pass, f func(p *Pass, carry Carry, x X) (Carry, Y), init Carry, xs X) (Carry, Y) {
	carry, sequences := flatten(&init).tensors, flatten(&xs).tensors
	n := batchSize(sequences)
	var y Y
	var outputs []*Tensor
	body := traceLoop(p, carry, sequences, func(p *Pass, carry, x []*Tensor) []*Tensor {
		own := unshared(init, carry)
		before := flattenKeyed(&own) // first, since f may change the carry in place
		after, out := f(p, own, withTensors(xs, x))
		y, outputs = skeleton(out)
		return append(sameForm(before, flattenKeyed(&after)), outputs...)
	})

	steps := make([][]*Tensor, len(outputs))
	for i := range n {
		results := body.step(slices.Concat(carry, placesAt(sequences, i)))
		carry = results[:len(carry)]
		for k := range steps {
			steps[k] = append(steps[k], results[len(carry)+k])
		}
	}
	for k, t := range outputs {
		outputs[k] = stacked(t.layout.Type, steps[k])
	}
	return withTensors(init, carry), withTensors(y, outputs)
}

// sameForm returns the tensors of the carry b, which must differ from a only in their values.
func sameForm(a, b *leaves) []*Tensor {
	if from, to := typesOf(a.tensors), typesOf(b.tensors); !slices.EqualFunc(from, to, Type.Equal) {
		fail("a step turns a carry of %v into %v, want the same dtypes and shapes", from, to)
	}
	if !bytes.Equal(a.key, b.key) || !slices.Equal(a.vars, b.vars) {
		fail("a step changes a part of the carry that is not a tensor, which would happen only once")
	}
	return b.tensors
}

// placesAt returns place i of the first axis of each tensor.
func placesAt(tensors []*Tensor, i int) []*Tensor {
	places := make([]*Tensor, len(tensors))
	for k, t := range tensors {
		places[k] = t.slice(0, i, 1, 1).Reshape(t.shape()[1:]...)
	}
	return places
}

// stacked stacks any number of tensors of the type t along a new first axis.
func stacked(t Type, rows []*Tensor) *Tensor {
	if len(rows) == 0 {
		return Zeros(t.DType, append([]int{0}, t.Shape...)...)
	}
	return Stack(0, rows...)
}

// A loopBody is the body of a Scan. It is traced as a run of its own, so its Vars and its
// key are among its operands, and its writes are its last results.
type loopBody struct {
	closure
	outer, inner *Pass           // or nil
	inputs       map[*Tensor]int // the place of each of the trace's inputs
	written      []*slot
}

func traceLoop(p *Pass, carry, sequences []*Tensor, f func(p *Pass, carry, x []*Tensor) []*Tensor) *loopBody {
	b, tr := &loopBody{outer: p, inputs: map[*Tensor]int{}}, newSubtrace()
	tr.cached = true
	defer tr.close()
	carry, x := tr.inputsLike(carry), make([]*Tensor, len(sequences))
	for i, t := range sequences {
		x[i] = tr.sample(t)
	}
	var results []*Tensor
	if p != nil {
		p.usable()
	}
	inCachedTrace.enter(func() {
		if p != nil {
			b.inner = newPass(&run{options: p.options, trace: tr})
			b.inner.born = p.born
			defer func() { b.inner.ended = true }()
		}
		results = f(b.inner, carry, x)
	})
	if p != nil {
		for _, s := range b.inner.order {
			if s.written {
				b.written, results = append(b.written, s), append(results, s.value)
			}
		}
	}
	for i, t := range tr.inputs {
		b.inputs[t] = i
	}
	b.closure = tr.closure("Scan", rules{}, results)
	return b
}

// step applies the body to a carry and one place of each sequence.
func (b *loopBody) step(args []*Tensor) []*Tensor {
	operands := append(make([]*Tensor, len(b.inputs)), b.captured...)
	copy(operands, args)
	if b.outer == nil {
		return applyFunc(b.fn, nil, operands)
	}
	for _, s := range b.inner.order {
		if s.initial == nil {
			continue
		}
		value := b.outer.Get(s.handle())
		if !value.layout.Type.Equal(s.layout.Type) {
			fail("a Var was changed from %v to %v during the run", value.layout.Type, s.layout.Type)
		}
		operands[b.inputs[s.initial]] = value
	}
	if words := b.inner.key; words.a != nil {
		key := b.outer.Key().Split(1)[0]
		operands[b.inputs[words.a]], operands[b.inputs[words.b]] = key.a, key.b
	}
	results := applyFunc(b.fn, b.outer.usable().trace, operands)
	for i, s := range b.written {
		b.outer.Set(s.handle(), results[len(results)-len(b.written)+i])
	}
	return results
}
