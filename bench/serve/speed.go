package main

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/slope/slope/models"
	"github.com/slope/slope/nn"
	"github.com/slope/slope/tensor"
)

const (
	miniLM = "sentence-transformers/all-MiniLM-L6-v2"
	resNet = "microsoft/resnet-50"
	gpt2   = "openai-community/gpt2"
	smolLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

	newTokens = 48
)

type serveCase struct {
	name, model string
	shape       []int // of the input
	measure     func(context.Context, serveCase) (timing, error)
}

var cases = []serveCase{
	{"minilm-1x16", miniLM, []int{1, 16}, timeEncoder},
	{"minilm-32x128", miniLM, []int{32, 128}, timeEncoder},
	{"resnet50", resNet, []int{1, 3, 224, 224}, timeResNet},
	{"gpt2", gpt2, []int{1, 16}, timeDecoding},
	{"smollm", smolLM, []int{1, 16}, timeDecoding},
}

type timing struct {
	ms          float64
	weightBytes int     // that decoding one token reads
	readable    float64 // the bytes that the threads could read meanwhile, at best
	plan        *tensor.Plan
}

const warmUps = 2

// median warms up, and returns the median milliseconds of the samples that sample gives in the set time.
func median(sample func() (time.Duration, error)) (float64, error) {
	const least = 5
	var samples []time.Duration
	for start := time.Now(); len(samples) < warmUps+least || time.Since(start) < *duration; {
		d, err := sample()
		if err != nil {
			return 0, err
		}
		samples = append(samples, d)
	}
	return middle(samples).Seconds() * 1e3, nil
}

// middle returns the median of the samples after the warm-up.
func middle[T cmp.Ordered](samples []T) T {
	sorted := slices.Sorted(slices.Values(samples[warmUps:]))
	return sorted[len(sorted)/2]
}

func timeForward[In any](ctx context.Context, forward func(*tensor.Pass, In) *tensor.Tensor, in In) (t timing, err error) {
	f := tensor.Compile(forward)
	t.ms, err = median(func() (time.Duration, error) {
		start := time.Now()
		_, err := f.Run(ctx, in)
		return time.Since(start), err
	})
	if err == nil && *kernels {
		t.plan, err = f.Profile(ctx, in, 5)
	}
	return t, err
}

func randomIDs(shape []int) *tensor.Tensor {
	return tensor.RandInt(tensor.NewKey(0), tensor.Int32, 1000, 20000, shape...)
}

// timeEncoder times what the peers run too: from ids, types and a mask to each token's vector.
func timeEncoder(ctx context.Context, c serveCase) (timing, error) {
	m, err := models.LoadBERT(ctx, c.model)
	if err != nil {
		return timing{}, err
	}
	ids := randomIDs(c.shape)
	return timeForward(ctx, m.Forward, models.Tokens{IDs: ids, Types: ids.Mul(0), Padding: ids.Eq(0)})
}

func timeResNet(ctx context.Context, c serveCase) (timing, error) {
	m, err := models.LoadResNet(ctx, c.model)
	if err != nil {
		return timing{}, err
	}
	return timeForward(ctx, m.Forward, tensor.Normal(tensor.NewKey(0), tensor.Float32, c.shape...))
}

// timeDecoding times greedy generation from the first new token to the last.
func timeDecoding(ctx context.Context, c serveCase) (t timing, err error) {
	g, err := models.LoadGenerator(ctx, c.model)
	if err != nil {
		return t, err
	}
	g.Stop = nil
	bandwidth := newMeter()
	before := bandwidth()
	prompt := tensor.Values[int](randomIDs(c.shape))
	// A shared host's memory changes speed from second to second, so each generation is set against its own readings.
	var readable []float64
	t.ms, err = median(func() (time.Duration, error) {
		var times []time.Time
		for _, err := range g.IDs(ctx, prompt, models.GenerateOptions{Tokens: newTokens}) {
			if err != nil {
				return 0, err
			}
			times = append(times, time.Now())
		}
		each, after := times[newTokens-1].Sub(times[0])/(newTokens-1), bandwidth()
		// The higher of the two, so that a disturbed one cannot flatter the result.
		readable, before = append(readable, max(before, after)*float64(each)), after
		return each, nil
	})
	if err != nil {
		return t, err
	}
	t.readable = middle(readable)
	if t.weightBytes, err = weightBytes(g.Model); err != nil {
		return t, err
	}
	// Both models' tables of words are read whole, as their heads. GPT-2 reads one row of its positions.
	if m, ok := g.Model.(*models.GPT2); ok {
		t.weightBytes -= bytesOf(m.Positions.Weight)
	}
	if *kernels {
		step := tensor.Compile(func(p *tensor.Pass, cache nn.Cache) *tensor.Tensor {
			return g.Model.Logits(p, g.Model.Hidden(p, tensor.From([][]int{prompt[:1]}), nn.Context{Cache: cache}))
		})
		t.plan, err = step.Profile(ctx, g.Model.NewCache(1), newTokens)
	}
	return t, err
}

func bytesOf(v *tensor.Var) int { return v.Size() * v.DType().Size() }

func weightBytes(model any) (total int, err error) {
	params, err := nn.Params(model)
	for _, v := range params {
		total += bytesOf(v)
	}
	return total, err
}

// newMeter returns a function that gives the GB/s at which Slope's threads can read memory: the best of six passes over more
// than any cache holds, by Go's own vector code and by sums. Each thread reads one stream in some passes, and several in others.
func newMeter() func() float64 {
	const size, piece = 1 << 30, 1 << 10
	data := bytes.Repeat([]byte{1}, size)
	floats := tensor.Arange(tensor.Float32, size/4).Reshape(-1, 1024)
	scan := func(streams int) {
		var wg sync.WaitGroup
		for part := range slices.Chunk(data, size/tensor.Threads()) {
			wg.Go(func() {
				stride := len(part) / streams
				for at := 0; at+piece <= stride; at += piece {
					for s := range streams {
						if bytes.IndexByte(part[s*stride+at:][:piece], 0) >= 0 {
							panic("the memory changed")
						}
					}
				}
			})
		}
		wg.Wait()
	}
	return func() (best float64) {
		for _, pass := range []func(){
			func() { scan(1) }, func() { scan(4) }, func() { scan(8) },
			func() { floats.Sum() }, func() { floats.Sum(0) }, func() { floats.Sum(1) },
		} {
			start := time.Now()
			pass()
			best = max(best, size/float64(time.Since(start)))
		}
		return best
	}
}
