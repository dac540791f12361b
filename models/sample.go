package models

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/slope/slope/tensor"
)

// Sampling says how each token is chosen. The three limits apply in the order of their fields, as in transformers.
type Sampling struct {
	// Temperature divides the logits. If it is 0, the likeliest token is always chosen.
	Temperature float64
	// TopK, unless it is 0, keeps only so many of the likeliest tokens.
	TopK int
	// TopP, unless it is 0, keeps only the fewest likeliest tokens whose probabilities add up to it.
	// So 0 keeps all, as 1 does, whereas in transformers it keeps the likeliest alone.
	TopP float64
	// Rand is the source of the draws, for one request at a time. If it is nil, each request draws differently.
	Rand *rand.Rand
}

type sampler struct {
	Sampling
	weights    []float64
	candidates []candidate
}

type candidate struct {
	id     int
	weight float64
}

func (s Sampling) sampler() (*sampler, error) {
	switch {
	case !(s.Temperature >= 0) || math.IsInf(s.Temperature, 1):
		return nil, fmt.Errorf("the temperature is %v, want 0 or a positive number", s.Temperature)
	case s.TopK < 0:
		return nil, fmt.Errorf("top-k is %d, want 0 or more", s.TopK)
	case !(s.TopP >= 0 && s.TopP <= 1):
		return nil, fmt.Errorf("top-p is %v, want it from 0 to 1", s.TopP)
	case s.Rand == nil:
		s.Rand = rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))
	}
	return &sampler{Sampling: s}, nil
}

// weigh turns logits, their greatest and a temperature into weights of at most 1.
var weigh = tensor.Fuse("Weigh", func(in [3]*tensor.Tensor) *tensor.Tensor {
	return in[0].Sub(in[1]).Cast(tensor.Float64).Div(in[2]).Exp()
})

// A prediction is what a model makes of the next token.
type prediction struct {
	Likeliest, Greatest *tensor.Tensor // the token and its logit
	Logits              *tensor.Tensor // nil in greedy decoding, which then takes no new memory
}

func predict(logits *tensor.Tensor, greedy bool) prediction {
	logits = widen(logits).Reshape(-1)
	p := prediction{Likeliest: logits.ArgMax(), Greatest: logits.Max()}
	if !greedy {
		p.Logits = logits
	}
	return p
}

func (s *sampler) choose(p prediction) (int, error) {
	switch top := tensor.Item[float64](p.Greatest); {
	case math.IsNaN(top):
		return 0, errors.New("the model gave a logit that is NaN")
	case s.Temperature == 0 || math.IsInf(top, 0):
		return tensor.Item[int](p.Likeliest), nil
	}
	s.weights = slices.Grow(s.weights[:0], p.Logits.Size())[:p.Logits.Size()]
	tensor.CopyTo(s.weights, weigh([3]*tensor.Tensor{p.Logits, p.Greatest, tensor.Full(tensor.Float64, s.Temperature)}))
	kept := slices.Grow(s.candidates[:0], len(s.weights))
	for id, weight := range s.weights {
		kept = append(kept, candidate{id, weight})
	}
	s.candidates = kept
	if s.TopK > 0 && s.TopK < len(kept) {
		kept = likeliest(kept, func(some []candidate) bool { return len(some) >= s.TopK })[:s.TopK]
	}
	if s.TopP > 0 && s.TopP < 1 {
		enough := s.TopP * totalWeight(kept)
		kept = likeliest(kept, func(some []candidate) bool { return totalWeight(some) >= enough })
		kept = kept[:reach(kept, enough)+1]
	}
	return kept[reach(kept, (1-s.Rand.Float64())*totalWeight(kept))].id, nil
}

// likeliest returns the first of all in order of weight, and enough of them. It lowers a
// bar until enough pass it, since sorting a whole vocabulary can take longer than the model's step.
func likeliest(all []candidate, enough func([]candidate) bool) []candidate {
	n := 0
	for bar := 1.0 / 16; n < len(all) && !enough(all[:n]); bar /= 16 {
		if bar < 1e-12 {
			bar = 0
		}
		for i := n; i < len(all); i++ {
			if all[i].weight >= bar {
				all[i], all[n] = all[n], all[i]
				n++
			}
		}
	}
	slices.SortFunc(all[:n], func(a, b candidate) int { return cmp.Or(cmp.Compare(b.weight, a.weight), a.id-b.id) })
	return all[:n]
}

func totalWeight(list []candidate) (total float64) {
	for _, c := range list {
		total += c.weight
	}
	return total
}

// reach returns the place at which the weights of list first add up to goal.
func reach(list []candidate, goal float64) int {
	sum := 0.0
	for i, c := range list {
		if sum += c.weight; sum >= goal {
			return i
		}
	}
	return len(list) - 1
}
