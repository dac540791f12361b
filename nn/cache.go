package nn

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/slope/slope/tensor"
)

// A Cache holds the keys and values that each attention layer has seen, so that decoding computes only the new ones.
//
// It belongs to one request, not to the model: pass it in the input of a compiled function. Its length is a run-time
// value, so only a change of capacity causes a new trace. [Clone] forks it. Call Len, Reserve and Truncate between runs.
type Cache []KV

// KV is one layer of a [Cache].
type KV struct {
	Keys, Values *tensor.Var // (batch, heads, capacity, width)
	Padding      *tensor.Var // (batch, capacity): true at keys to ignore
	Length       *tensor.Var // how many places are in use
	// Index counts, from 0, the layers that share Padding and Length. The first of them updates both.
	Index int
	// Turn, which they also share, is the least Index that may yet take in the latest places. It is nil for a lone layer.
	Turn *tensor.Var
}

const minCapacity = 64

// noTurn is the Turn of a cache that has no new places.
func noTurn() *tensor.Tensor { return tensor.Full(tensor.Int32, math.MaxInt32) }

// isDue reports whether an earlier layer has added places that this one has yet to take in.
// In a compiled pass over the layers it is a constant, and so costs nothing.
func (kv KV) isDue(p *tensor.Pass) *tensor.Tensor { return p.Get(kv.Turn).Le(kv.Index) }

// NewCache returns an empty cache for attention with so many heads of keys, each of the given width. It has room for 64 places.
func NewCache(layers, batch, heads, width int, dtype tensor.DType, device tensor.Device) Cache {
	zeros := func(d tensor.DType, shape ...int) *tensor.Var {
		return tensor.NewState(tensor.Zeros(d, shape...).To(device))
	}
	c := make(Cache, atLeast(1, "the number of layers", layers))
	padding, length := zeros(tensor.Bool, batch, minCapacity), zeros(tensor.Int32)
	var turn *tensor.Var
	if layers > 1 {
		turn = tensor.NewState(noTurn().To(device))
	}
	for i := range c {
		c[i] = KV{
			Keys: zeros(dtype, batch, heads, minCapacity, width), Values: zeros(dtype, batch, heads, minCapacity, width),
			Padding: padding, Length: length, Index: i, Turn: turn,
		}
	}
	return c
}

// Layer returns the part of c for one attention layer, or nil if c is nil. New places must go through the layers in order, from the first.
func (c Cache) Layer(i int) Cache {
	if c == nil {
		return nil
	}
	if i < 0 || i >= len(c) {
		fail("the Cache has %d layers, and none at index %d", len(c), i)
	}
	return c[i : i+1]
}

// Len returns how many places are in use.
func (c Cache) Len() int { return tensor.Item[int](c[0].Length.Value()) }

// Cap returns how many places there is room for. A run that needs more fails, and changes nothing.
func (c Cache) Cap() int { return c[0].Keys.Shape()[2] }

// Reserve makes room for total places, those in use included. Attention reads the whole
// capacity, so it grows in small steps: 64, 128, 192, 256, 384, 512, 768 and so on.
func (c Cache) Reserve(total int) error {
	if total <= c.Cap() {
		return nil
	}
	if total > 1<<30 {
		return fmt.Errorf("nn: a Cache cannot hold %d places", total)
	}
	step := max(1<<bits.Len(uint(total-1))/4, minCapacity)
	capacity := (total + step - 1) / step * step
	return convert(c, func(t *tensor.Tensor) *tensor.Tensor {
		if t.Rank() == 0 {
			return t
		}
		axis := t.Rank() / 2 // 2 for keys and values, 1 for padding
		return t.Pad(axis, 0, max(capacity-t.Dim(axis), 0), 0)
	})
}

// Truncate forgets all but the first n places, so that c can serve another request or take back some tokens.
func (c Cache) Truncate(n int) error {
	if n < 0 || n > c.Len() {
		return fmt.Errorf("nn: a Cache of %d places cannot be truncated to %d", c.Len(), n)
	}
	// What is forgotten is zeroed: a masked NaN would still reach the result.
	err := convert(c, func(t *tensor.Tensor) *tensor.Tensor {
		if t.Rank() == 0 {
			return tensor.FullLike(t, n)
		}
		return tensor.Where(t.Positions(t.Rank()/2).Lt(n), t, tensor.ZerosLike(t))
	})
	for _, kv := range c {
		if err == nil && kv.Turn != nil {
			kv.Turn.Set(noTurn().To(kv.Turn.Device()))
		}
	}
	return err
}

// Positions returns, as an Int32 vector, the places that the elements of x along axis are about to take.
// They start at 0 if c is nil. Call it before c's first layer takes them in.
func (c Cache) Positions(p *tensor.Pass, x *tensor.Tensor, axis int) *tensor.Tensor {
	positions := x.Positions(axis).Reshape(x.Dim(axis)).Cast(tensor.Int32)
	if c == nil {
		return positions
	}
	start := p.Get(c[0].Length)
	if c[0].Index > 0 {
		start = tensor.Where(c[0].isDue(p), start.Sub(x.Dim(axis)), start)
	}
	return positions.Add(start)
}

// extend writes k and v into c's only layer. It returns all the keys and values, and which of them each new place may see.
func (c Cache) extend(p *tensor.Pass, k, v, padding *tensor.Tensor, causal bool) (keys, values, visible *tensor.Tensor) {
	kv, places := c[0], c.Positions(p, k, 2)
	if kv.Index > 0 {
		places = tensor.Require(places, kv.isDue(p), "new places must go through the layers of a Cache in order, from the first")
	}
	if kv.Turn != nil {
		p.Set(kv.Turn, tensor.FullLike(p.Get(kv.Turn), kv.Index+1))
	}
	places = tensor.Require(places, places.Lt(c.Cap()), fmt.Sprintf("the Cache is full at %d places: call Reserve before the run", c.Cap()))
	write := func(into *tensor.Var, axis int, x, places *tensor.Tensor) *tensor.Tensor {
		old := p.Get(into)
		shape := old.Shape()
		shape[axis] = places.Dim(0)
		wantShape("what goes into the Cache", x, shape...)
		all := old.Scatter(axis, places.Broadcast(shape...), x)
		p.Set(into, all)
		return all
	}
	keys, values = write(kv.Keys, 2, k, places.Unsqueeze(1)), write(kv.Values, 2, v, places.Unsqueeze(1))
	if kv.Index == 0 {
		if padding != nil {
			write(kv.Padding, 1, padding, places)
		}
		p.Set(kv.Length, p.Get(kv.Length).Add(k.Dim(2)))
	}

	padding = p.Get(kv.Padding).Unsqueeze(1).Unsqueeze(1)
	held := padding.Positions(3).Cast(tensor.Int32)
	if visible = held.Lt(p.Get(kv.Length)); causal {
		visible = held.Le(places.Unsqueeze(1))
	}
	return keys, values, visible.And(padding.Not())
}
