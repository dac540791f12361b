package nn

import (
	"math/rand/v2"

	"github.com/slope/slope/tensor"
)

// Linear multiplies the last axis of its input by a matrix, and adds a bias.
type Linear struct {
	Weight *tensor.Var // (out, in)
	Bias   *tensor.Var // (out), or nil
	precision
}

// NewLinear returns a layer from in to out features. It takes [NoBias].
func NewLinear(rng *rand.Rand, in, out int, opts ...Option) *Linear {
	return configure(config{}, opts, "NoBias").linear(rng, in, out)
}

func (c config) linear(rng *rand.Rand, in, out int) *Linear {
	l := &Linear{Weight: newParam(out, in), Bias: c.bias(out)}
	l.Reset(rng)
	return l
}

func (c config) bias(n int) *tensor.Var {
	if c.noBias {
		return nil
	}
	return newParam(n)
}

// Reset draws new weights.
func (l *Linear) Reset(rng *rand.Rand) { withinRoot(l.Weight.Shape()[1]).Fill(rng, l.Weight, l.Bias) }

// Forward maps (..., in) to (..., out).
func (l *Linear) Forward(p *tensor.Pass, x *tensor.Tensor) *tensor.Tensor {
	needLayer(l)
	return tensor.Linear(l.cast(x), l.get(p, l.Weight), l.get(p, l.Bias))
}

// Bias adds a learned vector along the last axis.
type Bias struct{ Bias *tensor.Var }

// NewBias returns a layer that adds n numbers, at first zeros.
func NewBias(n int) *Bias { return &Bias{newParam(n)} }

// Reset sets the bias to zero.
func (b *Bias) Reset(*rand.Rand) { Constant(0).Fill(b.Bias) }

// Forward returns x plus the bias.
func (b *Bias) Forward(p *tensor.Pass, x *tensor.Tensor) *tensor.Tensor {
	needLayer(b)
	return x.Add(p.Get(b.Bias))
}

// Embedding looks up a learned vector for each id.
type Embedding struct {
	Weight *tensor.Var // (rows, width)

	padding *int
}

// NewEmbedding returns a table of normal draws. It takes [PaddingIndex].
func NewEmbedding(rng *rand.Rand, rows, width int, opts ...Option) *Embedding {
	e := &Embedding{newParam(rows, width), configure(config{}, opts, "PaddingIndex").paddingIndex}
	if e.padding != nil && (*e.padding < 0 || *e.padding >= rows) {
		fail("the padding index %d is out of range for %d rows", *e.padding, rows)
	}
	e.Reset(rng)
	return e
}

// Reset draws a new table.
func (e *Embedding) Reset(rng *rand.Rand) {
	Normal(0, 1).Fill(rng, e.Weight)
	if rng != nil && e.padding != nil {
		table := e.Weight.Value()
		e.Weight.Set(tensor.Where(table.Positions(0).Eq(*e.padding), 0, table))
	}
}

// Forward maps integers of any shape to (..., width).
func (e *Embedding) Forward(p *tensor.Pass, ids *tensor.Tensor) *tensor.Tensor {
	needLayer(e)
	y := tensor.Embedding(p.Get(e.Weight), ids)
	if e.padding != nil {
		y = tensor.Where(ids.Eq(*e.padding).Unsqueeze(-1), y.Detach(), y)
	}
	return y
}
