// Package workload has the training steps on which Slope's speed is judged, written on the public API.
// The scripts in bench/peers build the same models from the same table, sizes.json.
package workload

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/slope/slope/nn"
	"github.com/slope/slope/optim"
	"github.com/slope/slope/tensor"
)

// A Workload is a model with its loss and the shape of its batches. It trains with AdamW at a rate of 1e-3.
type Workload struct {
	Name   string
	Model  string // policy, mlp, cnn, resnet, gpt, lstm, embed or pinn
	Input  []int  // the shape of a batch
	Widths []int  // of the layers, the output's last
	Vocab  int    // if not 0, the input is ids below this
	Heads  int
	Depth  int  // blocks, in all for gpt and at each width for resnet
	Mixed  bool // computes in bfloat16

	// Parallel, if not nil, returns a data-parallel update to use in place of opt's.
	Parallel func(model nn.Layer, opt *optim.Optimizer) (Update, error) `json:"-"`
}

// An Update changes a model's weights by their gradients.
type Update func(*tensor.Pass, *tensor.Grads)

//go:embed sizes.json
var sizes []byte

// Select returns the named workloads of a size (standard, odd, large or tiny), or all of them if none is named.
func Select(size string, names ...string) ([]Workload, error) {
	var table map[string][]Workload
	if err := json.Unmarshal(sizes, &table); err != nil {
		return nil, err
	}
	all, ok := table[size]
	if !ok {
		return nil, fmt.Errorf("no size is named %q: choose from %v", size, slices.Sorted(maps.Keys(table)))
	}
	var known []string
	for i, w := range all {
		all[i].Model, known = cmp.Or(w.Model, w.Name), append(known, w.Name)
	}
	if len(names) == 0 {
		return all, nil
	}
	var chosen []Workload
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("no %s workload is named %q: choose from %v", size, name, known)
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

// A Batch is the inputs and targets of one step.
type Batch struct{ X, Y *tensor.Tensor }

// Batch draws a random batch.
func (w Workload) Batch(rng *rand.Rand) Batch {
	outputs := w.Widths[len(w.Widths)-1]
	x := draw(rng, w.Vocab, w.Input...)
	switch w.Model {
	case "policy", "pinn":
		return Batch{x, draw(rng, 0, w.Input[0], outputs)}
	case "gpt":
		return Batch{x, draw(rng, outputs, x.Size())}
	}
	return Batch{x, draw(rng, outputs, w.Input[0])}
}

// draw returns integers below a bound, or normal floats if that is 0.
func draw(rng *rand.Rand, below int, shape ...int) *tensor.Tensor {
	if below == 0 {
		return nn.Normal(0, 1)(rng, shape...)
	}
	return tensor.RandInt(tensor.NewKey(rng.Uint64()), tensor.Int64, 0, int64(below), shape...)
}

// A Mode is a way to run a step.
type Mode string

// The modes.
const (
	Compiled Mode = "compiled"
	Eager    Mode = "eager"
	Exact    Mode = "exact" // compiled, with exact arithmetic
)

// A Trainer is a workload's model and its training step, which returns the loss.
type Trainer struct {
	Model nn.Layer
	Step  *tensor.Func[Batch, *tensor.Tensor]
}

// Trainer builds the workload on a device.
func (w Workload) Trainer(rng *rand.Rand, mode Mode, device tensor.Device) (*Trainer, error) {
	build, known := models[w.Model]
	if !known {
		return nil, fmt.Errorf("no model is named %q", w.Model)
	}
	model := build(rng, w)
	err := nn.To(model, device)
	if err == nil && w.Mixed {
		model, err = nn.Mixed(model, tensor.BFloat16)
	}
	if err != nil {
		return nil, err
	}
	params, err := nn.Params(model)
	if err != nil {
		return nil, err
	}
	opt := optim.NewAdamW(params, 1e-3)
	update := Update(opt.Step)
	if w.Parallel != nil {
		if update, err = w.Parallel(model, opt); err != nil {
			return nil, err
		}
	}
	step := func(p *tensor.Pass, b Batch) *tensor.Tensor {
		loss := w.loss(p, model, b)
		update(p, loss.Backward())
		return loss
	}
	switch mode {
	case Compiled:
		return &Trainer{model, tensor.Compile(step, tensor.Training)}, nil
	case Exact:
		return &Trainer{model, tensor.Compile(step, tensor.Training, tensor.Exact)}, nil
	case Eager:
		return &Trainer{model, tensor.Eager(step, tensor.Training)}, nil
	}
	return nil, fmt.Errorf("no mode is named %q: choose %s, %s or %s", mode, Compiled, Eager, Exact)
}

func (w Workload) loss(p *tensor.Pass, model nn.Layer, b Batch) *tensor.Tensor {
	switch w.Model {
	case "policy":
		return nn.Huber(model.Forward(p, b.X), b.Y)
	case "pinn":
		// The residual of u'' = y. Rows are independent, so the gradient of a sum is each row's derivative.
		slope := tensor.Grad(func(x *tensor.Tensor) *tensor.Tensor { return model.Forward(p, x).Sum() })
		curvature := tensor.Grad(func(x *tensor.Tensor) *tensor.Tensor { return slope(x).Sum() })
		return nn.MSE(curvature(b.X), b.Y)
	}
	return nn.CrossEntropy(model.Forward(p, b.X).Cast(tensor.Float32), b.Y)
}
