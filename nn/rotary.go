package nn

import (
	"math"

	"github.com/slope/slope/tensor"
)

// Rotary encodes positions by turning pairs of features through an angle that grows with the position.
type Rotary struct {
	// Frequencies has each pair's angle per position. Features past the last pair stay as they are.
	Frequencies []float64
	// Interleaved pairs neighbouring features, as GPT-J does. The default pairs the two halves, as Llama does.
	Interleaved bool
}

// NewRotary returns rotary positions for the first width features of a head, with frequencies from 1 down towards 1/base.
func NewRotary(width int, base float64) *Rotary {
	if width < 2 || width%2 != 0 || !(base > 0) {
		fail("got a rotary width of %d and a base of %v, want an even width and both positive", width, base)
	}
	r := new(Rotary)
	for i := 0; i < width; i += 2 {
		r.Frequencies = append(r.Frequencies, math.Pow(base, -float64(i)/float64(width)))
	}
	return r
}

// Apply turns x, which is (batch, heads, time, width), by positions, which is (time) or (batch, time).
func (r *Rotary) Apply(x, positions *tensor.Tensor) *tensor.Tensor {
	needLayer(r)
	if x.Rank() != 4 || x.Dim(3) < 2*len(r.Frequencies) || positions.Rank() < 1 || positions.Rank() > 2 || positions.Dim(-1) != x.Dim(2) {
		fail("got shape %v and positions %v, want (batch, heads, time, at least %d) and (time) or (batch, time)",
			x.Shape(), positions.Shape(), 2*len(r.Frequencies))
	}
	return rotate(rotation{r, x, positions})
}

type rotation struct {
	*Rotary
	x, positions *tensor.Tensor
}

var rotate = tensor.Fuse("Rotary", func(r rotation) *tensor.Tensor {
	n, dtype := len(r.Frequencies), r.x.DType()
	if dtype != tensor.Float64 {
		dtype = tensor.Float32
	}
	frequencies := make([]float32, n)
	for i, f := range r.Frequencies {
		frequencies[i] = float32(f)
	}
	angles := r.positions.Cast(dtype).Unsqueeze(-1).Unsqueeze(-3).Mul(tensor.FromSlice(frequencies))
	cos, sin := angles.Cos(), angles.Sin()

	pairAxis, shape := 3, []int{2, n}
	if r.Interleaved {
		pairAxis, shape = 4, []int{n, 2}
	}
	pair := r.x.Slice(3, 0, 2*n).Unflatten(3, shape...).Unbind(pairAxis)
	a, b := pair[0].Mul(cos).Sub(pair[1].Mul(sin)), pair[1].Mul(cos).Add(pair[0].Mul(sin))
	turned := tensor.Stack(pairAxis, a.Cast(r.x.DType()), b.Cast(r.x.DType())).Flatten(3, 4)
	if width := r.x.Dim(3); width > 2*n {
		return tensor.Concat(3, turned, r.x.Slice(3, 2*n, width))
	}
	return turned
})
