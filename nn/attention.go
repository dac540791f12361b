package nn

import (
	"cmp"
	"math"
	"math/rand/v2"

	"github.com/slope/slope/tensor"
)

// Attention is the part of multi-head attention that has no weights, for a model that has projections of its own.
type Attention struct {
	Heads   int
	KVHeads int     // the heads of keys and values, which divide Heads; 0 for as many
	Causal  bool    // each place sees only itself and those before it
	Rotary  *Rotary // turns queries and keys by their positions, unless it is nil
	Dropout float64 // the chance of dropping an attention weight in training
	Scale   float64 // multiplies the scores; 0 for one over the root of a head's width
}

// A Context is what one call of attention needs besides its input. Each field may be nil.
type Context struct {
	// Padding is a (batch, keys) Bool that is true at the keys to ignore. A Cache remembers it.
	Padding *tensor.Tensor
	// Mask broadcasts to (batch, heads, queries, keys), where a Cache's keys are its capacity. As in
	// [tensor.Attention], a Bool one is true where a query may see a key, and a float one is added to the scores.
	Mask *tensor.Tensor
	// Positions, (time) or (batch, time), are those that Rotary turns by. By default they count on from the Cache's length.
	Positions *tensor.Tensor
	// Cache has the keys and values of earlier calls, and takes in this call's.
	Cache Cache
}

// Apply attends from q, which is (batch, queries, Heads*width), to k and v, which
// are (batch, keys, KVHeads*width). The result has q's shape.
func (a Attention) Apply(p *tensor.Pass, q, k, v *tensor.Tensor, c Context) *tensor.Tensor {
	kvHeads := cmp.Or(a.KVHeads, a.Heads)
	q, k, v = splitHeads(q, a.Heads), splitHeads(k, kvHeads), splitHeads(v, kvHeads)
	if c.Padding != nil {
		wantShape("the padding", c.Padding, k.Dim(0), k.Dim(2))
		if c.Padding.DType() != tensor.Bool {
			fail("the padding is %v, want bools that are true at the keys to ignore", c.Padding.DType())
		}
	}
	if a.Rotary != nil {
		positions := func(x *tensor.Tensor) *tensor.Tensor {
			if c.Positions != nil {
				return c.Positions
			}
			return c.Cache.Positions(p, x, 2)
		}
		q, k = a.Rotary.Apply(q, positions(q)), a.Rotary.Apply(k, positions(k))
	}
	o := tensor.AttentionOptions{Mask: c.Mask, Causal: a.Causal, Scale: a.Scale}
	if c.Cache != nil {
		if len(c.Cache) != 1 || q.Dim(2) != k.Dim(2) {
			fail("got a Cache of %d layers, %d queries and %d keys: pass one Layer of it to self-attention", len(c.Cache), q.Dim(2), k.Dim(2))
		}
		var visible *tensor.Tensor
		k, v, visible = c.Cache.extend(p, k, v, c.Padding, a.Causal)
		o.Mask, o.Causal = restrict(o.Mask, visible), false
	} else if c.Padding != nil {
		o.Mask = restrict(o.Mask, c.Padding.Not().Unsqueeze(1).Unsqueeze(1))
	}
	if a.Dropout != 0 && p.Training() {
		o.Dropout, o.Key = a.Dropout, p.Key()
	}
	return tensor.Attention(q, k, v, o).Transpose(1, 2).Flatten(2, 3)
}

// splitHeads turns (batch, time, heads*width) into (batch, heads, time, width).
func splitHeads(x *tensor.Tensor, heads int) *tensor.Tensor {
	if x.Rank() != 3 || heads < 1 || x.Dim(2)%heads != 0 {
		fail("attention got shape %v, want (batch, time, a multiple of %d heads)", x.Shape(), heads)
	}
	return x.Unflatten(2, heads, x.Dim(2)/heads).Transpose(1, 2)
}

// restrict returns mask, which may be nil, with all but the visible keys hidden too.
func restrict(mask, visible *tensor.Tensor) *tensor.Tensor {
	switch {
	case mask == nil:
		return visible
	case mask.DType().IsFloat():
		return tensor.Where(visible, mask, math.Inf(-1))
	}
	return mask.And(visible)
}

// MultiheadAttention is [Attention] between projections, laid out as in PyTorch.
type MultiheadAttention struct {
	InProjWeight *tensor.Var // the rows for queries, then keys, then values
	InProjBias   *tensor.Var // or nil
	OutProj      *Linear
	Attention
	precision
}

var attentionOptions = []string{"KVHeads", "Causal", "RotaryBase", "DropoutRate", "NoBias"}

// NewMultiheadAttention returns attention over vectors of the given width.
// It takes [KVHeads], [Causal], [RotaryBase], [DropoutRate] and [NoBias].
func NewMultiheadAttention(rng *rand.Rand, width, heads int, opts ...Option) *MultiheadAttention {
	return configure(config{}, opts, attentionOptions...).attention(rng, width, heads)
}

func (c config) attention(rng *rand.Rand, width, heads int) *MultiheadAttention {
	kvHeads := cmp.Or(c.kvHeads, heads)
	if heads < 1 || width%heads != 0 || heads%kvHeads != 0 {
		fail("got a width of %d, %d heads and %d of keys, want each to be a multiple of the next", width, heads, kvHeads)
	}
	rows := width + 2*kvHeads*(width/heads)
	m := &MultiheadAttention{
		InProjWeight: newParam(rows, width), InProjBias: c.bias(rows), OutProj: c.linear(rng, width, width),
		Attention: Attention{Heads: heads, KVHeads: kvHeads, Causal: c.causal, Dropout: c.dropout},
	}
	if c.rotaryBase != nil {
		m.Rotary = NewRotary(width/heads, *c.rotaryBase)
	}
	m.Reset(rng)
	return m
}

// Reset draws a new input projection and zeroes both biases. The function [Reset] draws OutProj too.
func (m *MultiheadAttention) Reset(rng *rand.Rand) {
	XavierUniform(1).Fill(rng, m.InProjWeight)
	Constant(0).Fill(m.InProjBias, m.OutProj.Bias)
}

// Forward is self-attention over (batch, time, width).
func (m *MultiheadAttention) Forward(p *tensor.Pass, x *tensor.Tensor) *tensor.Tensor {
	return m.Attend(p, x, x, Context{})
}

// Attend takes its queries from x, and its keys and values from source. Both are (batch, time, width).
func (m *MultiheadAttention) Attend(p *tensor.Pass, x, source *tensor.Tensor, c Context) *tensor.Tensor {
	needLayer(m)
	weight, bias := m.get(p, m.InProjWeight), m.get(p, m.InProjBias)
	rows, width := weight.Dim(0), weight.Dim(1)
	var parts []*tensor.Tensor
	if kv := (rows - width) / 2; x == source {
		parts = tensor.Linear(m.cast(x), weight, bias).Split(-1, width, kv, kv)
	} else {
		weights, biases := weight.Split(0, width, 2*kv), make([]*tensor.Tensor, 2)
		if bias != nil {
			biases = bias.Split(0, width, 2*kv)
		}
		parts = append(parts, tensor.Linear(m.cast(x), weights[0], biases[0]))
		parts = append(parts, tensor.Linear(m.cast(source), weights[1], biases[1]).Split(-1, kv, kv)...)
	}
	return m.OutProj.Forward(p, m.Apply(p, parts[0], parts[1], parts[2], c))
}

// NewCache returns an empty cache for m over so many sequences.
func (m *MultiheadAttention) NewCache(batch int) Cache {
	needLayer(m)
	dtype := m.InProjWeight.DType()
	if m.compute.IsHalf() {
		dtype = m.compute
	}
	return NewCache(1, batch, cmp.Or(m.KVHeads, m.Heads), m.InProjWeight.Shape()[1]/m.Heads, dtype, m.InProjWeight.Device())
}
