package nn_test

import (
	"math"
	"testing"

	"github.com/slope/slope/internal/expect"
	"github.com/slope/slope/nn"
	"github.com/slope/slope/tensor"
)

type decoding struct {
	X       *tensor.Tensor
	Context nn.Context
}

// newDecoder returns a small language model's step, and counts the calls of its Go function.
func newDecoder(m mode, calls *int) (*nn.TransformerStack, *tensor.Func[decoding, *tensor.Tensor]) {
	model := nn.NewEncoder(nn.Seed(1), 2, 8, 4, 4, nn.Causal(), nn.PreNorm(), nn.KVHeads(2), nn.RotaryBase(100))
	return model, runner(m, func(p *tensor.Pass, in decoding) *tensor.Tensor {
		*calls++
		return model.Apply(p, in.X, nn.Memory{}, in.Context)
	}, tensor.NoGrad)
}

func TestCachedDecodingEqualsAWholePass(t *testing.T) {
	inBothModes(func(t *testing.T, m mode) {
		const prompt, total = 60, 68
		var calls int
		model, step := newDecoder(m, &calls)
		x := random(1, 2, total, 8)
		// The second sequence starts with three places of padding.
		padding := x.Positions(1).Lt(x.Positions(0).Mul(3)).Squeeze(2)
		want := must(step.Run(t.Context(), decoding{x, nn.Context{Padding: padding}}))

		for range 2 {
			cache := model.NewCache(2)
			parts := []*tensor.Tensor{must(step.Run(t.Context(), decoding{x.Slice(1, 0, prompt), nn.Context{Padding: padding.Slice(1, 0, prompt), Cache: cache}}))}
			for i := prompt; i < total; i++ {
				expect.NoError(t, cache.Reserve(i+1))
				parts = append(parts, must(step.Run(t.Context(), decoding{x.Slice(1, i, i+1), nn.Context{Cache: cache}})))
			}
			wantClose(t, "the decoded output", tensor.Concat(1, parts...), want)
			if cache.Len() != total || cache.Cap() != 128 {
				t.Errorf("the cache holds %d of %d", cache.Len(), cache.Cap())
			}
		}
		if m.compiled && calls != 4 {
			t.Errorf("traced %d times, want once each for the whole pass, the prompt and the two capacities", calls)
		}
	})(t)
}

func TestCacheOverflowForkAndTruncate(t *testing.T) {
	inBothModes(func(t *testing.T, m mode) {
		model, step := newDecoder(m, new(int))
		feed := func(c nn.Cache, x *tensor.Tensor) (*tensor.Tensor, error) {
			return step.Run(t.Context(), decoding{x, nn.Context{Cache: c}})
		}
		cache, x := model.NewCache(1), random(1, 1, 2, 8)
		must(feed(cache, x))
		fork := must(nn.Clone(cache))
		_, err := feed(cache, random(2, 1, 63, 8))
		expect.Error(t, err, "the Cache is full at 64 places")
		_, err = feed(cache, random(2, 2, 1, 8))
		expect.Error(t, err, "the Cache")
		must(feed(cache, tensor.Full(tensor.Float32, math.NaN(), 1, 3, 8)))
		expect.Error(t, cache.Truncate(6), "5 places")
		expect.NoError(t, cache.Truncate(2))
		wantClose(t, "the output after truncating", must(feed(cache, x)), must(feed(fork, x)))
	})(t)
}

func TestMasksCombine(t *testing.T) {
	// With equal scores, each query averages the values that it sees.
	zeros, v := tensor.Zeros(tensor.Float32, 1, 3, 1), tensor.From([][][]float32{{{1}, {2}, {6}}})
	padding := tensor.From([][]bool{{false, true, false}})
	for name, c := range map[string]struct {
		causal bool
		nn.Context
		want []float32
	}{
		"causal":  {true, nn.Context{}, []float32{1, 1.5, 3}},
		"padded":  {true, nn.Context{Padding: padding}, []float32{1, 1, 3.5}},
		"bools":   {false, nn.Context{Padding: padding, Mask: tensor.From([]bool{false, true, true})}, []float32{6, 6, 6}},
		"floats":  {false, nn.Context{Padding: padding, Mask: tensor.From([]float32{float32(math.Log(4)), 9, 0})}, []float32{2, 2, 2}},
		"a cache": {false, nn.Context{Cache: nn.NewCache(1, 1, 1, 1, tensor.Float32, tensor.CPU)}, []float32{3, 3, 3}},
	} {
		expect.NoError(t, tensor.Do(t.Context(), func(p *tensor.Pass) {
			wantClose(t, name, nn.Attention{Heads: 1, Causal: c.causal}.Apply(p, zeros, zeros, v, c.Context).Reshape(3), c.want)
		}))
	}
}

func TestRotaryLayouts(t *testing.T) {
	// Each position turns the first pair by a quarter and the second by a half. The fifth feature has no pair.
	r := nn.Rotary{Frequencies: []float64{math.Pi / 2, math.Pi}}
	x, positions := tensor.From([]float32{1, 2, 3, 4, 5}).Broadcast(2, 1, 1, 5), tensor.From([][]int{{1}, {2}})
	wantClose(t, "halves", r.Apply(x, positions).Reshape(2, 5), [][]float32{{-3, -2, 1, -4, 5}, {-1, 2, -3, 4, 5}})
	r.Interleaved = true
	wantClose(t, "neighbours", r.Apply(x, positions).Reshape(2, 5), [][]float32{{-2, 1, -3, -4, 5}, {-1, -2, 3, 4, 5}})
}

func TestCacheGrowsInSmallSteps(t *testing.T) {
	for total, want := range map[int]int{1: 64, 65: 128, 129: 192, 256: 256, 257: 384, 385: 512, 600: 768} {
		cache := nn.NewCache(2, 1, 1, 1, tensor.Float32, tensor.CPU)
		expect.NoError(t, cache.Reserve(total))
		if got := cache[1].Keys.Shape()[2]; got != want || cache.Cap() != want {
			t.Errorf("room for %d: got %d keys and a capacity of %d, want %d", total, got, cache.Cap(), want)
		}
	}
}

func TestLayersShareALengthAndAreUpdatedInPlace(t *testing.T) {
	a := nn.Attention{Heads: 2, Causal: true, Rotary: nn.NewRotary(4, 100)}
	step := tensor.Compile(func(p *tensor.Pass, in decoding) *tensor.Tensor {
		for i := range 3 {
			in.X = a.Apply(p, in.X, in.X, in.X, nn.Context{Padding: in.Context.Padding, Cache: in.Context.Cache.Layer(i)})
		}
		return in.X
	})
	x, padding := random(1, 1, 5, 8), tensor.From([][]bool{{false, true, false, false, false}})
	cache := must(nn.Clone(nn.NewCache(3, 1, 2, 4, tensor.Float32, tensor.CPU)))
	start := must(step.Run(t.Context(), decoding{x.Slice(1, 0, 3), nn.Context{Cache: cache, Padding: padding.Slice(1, 0, 3)}}))
	rest := decoding{x.Slice(1, 3, 5), nn.Context{Cache: cache}}
	wantClose(t, "the decoded output", tensor.Concat(1, start, must(step.Run(t.Context(), rest))),
		must(step.Run(t.Context(), decoding{x, nn.Context{Padding: padding}})))

	const keysAndValues = 3 * 2 * 2 * 64 * 4 * 4
	if held := must(step.Profile(t.Context(), rest, 0)).Held; held > keysAndValues*7/6 {
		t.Errorf("a step holds %d bytes, want one copy of the cache's %d", held, keysAndValues)
	}
}

func TestLayersThatShareALengthRunInOrder(t *testing.T) {
	inBothModes(func(t *testing.T, m mode) {
		a, x := nn.Attention{Heads: 1, Causal: true}, random(1, 1, 2, 4)
		feed := func(cache nn.Cache, layers ...int) error {
			_, err := runner(m, func(p *tensor.Pass, cache nn.Cache) (y *tensor.Tensor) {
				for _, i := range layers {
					y = a.Apply(p, x, x, x, nn.Context{Cache: cache.Layer(i)})
				}
				return y
			}).Run(t.Context(), cache)
			return err
		}
		cache := nn.NewCache(3, 1, 1, 4, tensor.Float32, tensor.CPU)
		expect.Error(t, feed(cache, 1), "in order")
		expect.NoError(t, feed(cache, 0, 1, 2))
		for _, layers := range [][]int{{1}, {2, 1, 0}, {0, 1, 1}} {
			expect.Error(t, feed(cache, layers...), "in order")
		}
		expect.NoError(t, tensor.Do(t.Context(), func(p *tensor.Pass) {
			wantClose(t, "a later layer's next places", cache.Layer(1).Positions(p, x, 1), []int32{2, 3})
		}))
		// A layer may be left out, or wait for another run.
		expect.NoError(t, feed(cache, 0))
		expect.NoError(t, feed(cache, 2))
		expect.NoError(t, feed(cache, 0))
		expect.NoError(t, cache.Truncate(1))
		expect.Error(t, feed(cache, 1), "in order")
	})(t)
}

func TestReserveForOneLayerAtATime(t *testing.T) {
	cache := nn.NewCache(2, 1, 1, 1, tensor.Float32, tensor.CPU)
	for i := range cache {
		expect.NoError(t, cache.Layer(i).Reserve(100))
		if got := cache[i].Keys.Shape()[2]; got != 128 {
			t.Errorf("layer %d has room for %d keys, want 128", i, got)
		}
	}
}
