package nn

import (
	"math/rand/v2"

	"github.com/slope/slope/tensor"
)

// A TransformerLayer is self-attention and then a feed-forward network, each with a skip
// connection and a norm. A decoder's layer also attends to a memory between the two.
type TransformerLayer struct {
	SelfAttn            *MultiheadAttention
	MultiheadAttn       *MultiheadAttention // to the memory; nil in an encoder
	Linear1, Linear2    *Linear
	Norm1, Norm2, Norm3 *LayerNorm // the third is nil in an encoder
	Activation          Layer
	Dropout             Dropout
	PreNorm             bool
}

// A Memory is what a decoder attends to.
type Memory struct {
	Values  *tensor.Tensor // (batch, time, width)
	Padding *tensor.Tensor // (batch, time): true at places to ignore; or nil
}

func transformerConfig(opts []Option) config {
	defaults := config{dropout: 0.1, eps: defaultEps, activation: ReLU}
	return configure(defaults, opts, append([]string{"PreNorm", "Activation", "Eps"}, attentionOptions...)...)
}

// NewEncoderLayer returns a layer whose feed-forward network has hidden units. By default it is post-norm, with ReLU
// and a [DropoutRate] of 0.1. It takes [PreNorm], [Activation], [Eps] and the options of [NewMultiheadAttention].
func NewEncoderLayer(rng *rand.Rand, width, heads, hidden int, opts ...Option) *TransformerLayer {
	c := transformerConfig(opts)
	return &TransformerLayer{
		SelfAttn: c.attention(rng, width, heads),
		Linear1:  c.linear(rng, width, hidden), Linear2: c.linear(rng, hidden, width),
		Norm1: c.layerNorm(width), Norm2: c.layerNorm(width),
		Activation: c.activation, Dropout: Dropout(c.dropout), PreNorm: c.preNorm,
	}
}

// NewDecoderLayer is [NewEncoderLayer] with attention to a [Memory]. Its self-attention is causal.
func NewDecoderLayer(rng *rand.Rand, width, heads, hidden int, opts ...Option) *TransformerLayer {
	l, c := NewEncoderLayer(rng, width, heads, hidden, opts...), transformerConfig(opts)
	c.causal, c.rotaryBase = false, nil
	l.SelfAttn.Causal, l.MultiheadAttn, l.Norm3 = true, c.attention(rng, width, heads), c.layerNorm(width)
	return l
}

// Forward maps (batch, time, width) to the same shape in an encoder.
func (l *TransformerLayer) Forward(p *tensor.Pass, x *tensor.Tensor) *tensor.Tensor {
	return l.Apply(p, x, Memory{}, Context{})
}

// Apply is Forward with a context for the self-attention, and a memory, which is empty in an encoder.
func (l *TransformerLayer) Apply(p *tensor.Pass, x *tensor.Tensor, memory Memory, c Context) *tensor.Tensor {
	needLayer(l)
	if (memory.Values == nil) != (l.MultiheadAttn == nil) {
		fail("a decoder needs a Memory, and an encoder takes none")
	}
	branch := func(norm *LayerNorm, f Func) {
		if l.PreNorm {
			x = x.Add(l.Dropout.Forward(p, f(norm.Forward(p, x))))
		} else {
			x = norm.Forward(p, x.Add(l.Dropout.Forward(p, f(x))))
		}
	}
	branch(l.Norm1, func(x *tensor.Tensor) *tensor.Tensor { return l.SelfAttn.Attend(p, x, x, c) })
	last := l.Norm2
	if l.MultiheadAttn != nil {
		branch(l.Norm2, func(x *tensor.Tensor) *tensor.Tensor {
			return l.MultiheadAttn.Attend(p, x, memory.Values, Context{Padding: memory.Padding})
		})
		last = l.Norm3
	}
	branch(last, func(x *tensor.Tensor) *tensor.Tensor {
		if isNil(l.Activation) {
			fail("a TransformerLayer's Activation is nil: for none, use Identity")
		}
		return l.Linear2.Forward(p, l.Dropout.Forward(p, l.Activation.Forward(p, l.Linear1.Forward(p, x))))
	})
	return x
}

// A TransformerStack is PyTorch's TransformerEncoder or TransformerDecoder.
type TransformerStack struct {
	Layers []*TransformerLayer
	Norm   *LayerNorm // after the last layer, or nil
}

// NewEncoder returns depth layers from [NewEncoderLayer]. With [PreNorm] it ends in a
// norm. With [Causal] it is the decoder-only stack of a language model.
func NewEncoder(rng *rand.Rand, depth, width, heads, hidden int, opts ...Option) *TransformerStack {
	return newStack(depth, width, opts, func() *TransformerLayer { return NewEncoderLayer(rng, width, heads, hidden, opts...) })
}

// NewDecoder is [NewEncoder] with layers from [NewDecoderLayer].
func NewDecoder(rng *rand.Rand, depth, width, heads, hidden int, opts ...Option) *TransformerStack {
	return newStack(depth, width, opts, func() *TransformerLayer { return NewDecoderLayer(rng, width, heads, hidden, opts...) })
}

func newStack(depth, width int, opts []Option, layer func() *TransformerLayer) *TransformerStack {
	s := new(TransformerStack)
	for range atLeast(1, "the depth", depth) {
		s.Layers = append(s.Layers, layer())
	}
	if c := transformerConfig(opts); c.preNorm {
		s.Norm = c.layerNorm(width)
	}
	return s
}

// Forward maps (batch, time, width) to the same shape in an encoder.
func (s *TransformerStack) Forward(p *tensor.Pass, x *tensor.Tensor) *tensor.Tensor {
	return s.Apply(p, x, Memory{}, Context{})
}

// Apply is [TransformerLayer.Apply] for each layer in turn.
func (s *TransformerStack) Apply(p *tensor.Pass, x *tensor.Tensor, memory Memory, c Context) *tensor.Tensor {
	needLayer(s)
	cache := c.Cache
	for i, layer := range s.Layers {
		c.Cache = cache.Layer(i)
		x = layer.Apply(p, x, memory, c)
	}
	if s.Norm != nil {
		x = s.Norm.Forward(p, x)
	}
	return x
}

// NewCache returns an empty cache for the self-attention of s over so many sequences.
func (s *TransformerStack) NewCache(batch int) (c Cache) {
	needLayer(s)
	for _, layer := range s.Layers {
		c = append(c, layer.SelfAttn.NewCache(batch)...)
	}
	return c
}
