package nn

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/slope/slope/tensor"
)

// Recurrent is a stack of LSTM, GRU or plain recurrent layers over (batch, time, features), as with PyTorch's batch_first.
type Recurrent struct {
	// Weights has PyTorch's names, such as weight_ih_l0 and bias_hh_l1_reverse.
	Weights map[string]*tensor.Var `nn:",inline"`
	// Dropout applies between layers.
	Dropout Dropout
	// Activation is that of a plain recurrent layer.
	Activation Layer

	kind                           cellKind
	in, hidden, layers, directions int
	precision
}

// A cellKind's value is how many gates it has.
type cellKind int

const (
	plainCell cellKind = 1
	gruCell   cellKind = 3
	lstmCell  cellKind = 4
)

// A RecurrentState is what a [Recurrent] carries from one step to the next. Each
// tensor is (layers*directions, batch, hidden), or nil for zeros. Only an LSTM has C.
type RecurrentState struct{ H, C *tensor.Tensor }

// NewLSTM returns a long short-term memory. It takes [Layers], [Bidirectional], [DropoutRate] and [NoBias].
func NewLSTM(rng *rand.Rand, in, hidden int, opts ...Option) *Recurrent {
	return newRecurrent(rng, lstmCell, in, hidden, opts)
}

// NewGRU returns a gated recurrent unit. It takes the options of [NewLSTM].
func NewGRU(rng *rand.Rand, in, hidden int, opts ...Option) *Recurrent {
	return newRecurrent(rng, gruCell, in, hidden, opts)
}

// NewRNN returns an Elman network. It takes [Activation] and the options of [NewLSTM].
func NewRNN(rng *rand.Rand, in, hidden int, opts ...Option) *Recurrent {
	return newRecurrent(rng, plainCell, in, hidden, append([]Option{Activation(Tanh)}, opts...), "Activation")
}

func newRecurrent(rng *rand.Rand, kind cellKind, in, hidden int, opts []Option, takes ...string) *Recurrent {
	c := configure(config{layers: 1}, opts, append(takes, "Layers", "Bidirectional", "DropoutRate", "NoBias")...)
	r := &Recurrent{
		Weights: map[string]*tensor.Var{}, Dropout: Dropout(c.dropout), Activation: c.activation,
		kind: kind, in: in, hidden: atLeast(1, "the hidden width", hidden), layers: c.layers, directions: 1,
	}
	if c.bidirectional {
		r.directions = 2
	}
	gates := int(kind) * hidden
	for i := range r.layers * r.directions {
		if i == r.directions {
			in = r.directions * hidden
		}
		names := r.names(i)
		r.Weights[names[0]], r.Weights[names[1]] = newParam(gates, in), newParam(gates, hidden)
		if !c.noBias {
			r.Weights[names[2]], r.Weights[names[3]] = newParam(gates), newParam(gates)
		}
	}
	r.Reset(rng)
	return r
}

// names returns those of the weights of row i of the state.
func (r *Recurrent) names(i int) []string {
	suffix := fmt.Sprint("_l", i/r.directions)
	if i%r.directions == 1 {
		suffix += "_reverse"
	}
	return []string{"weight_ih" + suffix, "weight_hh" + suffix, "bias_ih" + suffix, "bias_hh" + suffix}
}

// Reset draws new weights.
func (r *Recurrent) Reset(rng *rand.Rand) {
	for i := range r.layers * r.directions {
		for _, name := range r.names(i) {
			withinRoot(r.hidden).Fill(rng, r.Weights[name])
		}
	}
}

// Forward returns the last layer's output at each step, (batch, time, directions*hidden), starting from zeros.
func (r *Recurrent) Forward(p *tensor.Pass, x *tensor.Tensor) *tensor.Tensor {
	y, _ := r.Apply(p, x, RecurrentState{}, nil)
	return y
}

// Apply is Forward from a given state, and also returns the last one. If lengths is not nil it holds
// the number of steps of each sequence. Any later steps are padding: they give zeros and leave the state alone.
func (r *Recurrent) Apply(p *tensor.Pass, x *tensor.Tensor, from RecurrentState, lengths *tensor.Tensor) (*tensor.Tensor, RecurrentState) {
	needLayer(r)
	if x.Rank() != 3 || x.Dim(1) == 0 || x.Dim(2) != r.in {
		fail("the input has shape %v, want (batch, time, %d) with at least one step", x.Shape(), r.in)
	}
	x = x.Transpose(0, 1)
	var live *tensor.Tensor
	if lengths != nil {
		wantShape("lengths", lengths, x.Dim(1))
		live = x.Positions(0).Lt(lengths.Unsqueeze(1))
		x = tensor.Where(live, x, 0)
	}
	hs, cs := r.rows("H", from.H, x), r.rows("C", from.C, x)
	for layer := range r.layers {
		if layer > 0 {
			x = r.Dropout.Forward(p, x)
		}
		var outputs []*tensor.Tensor
		for i := layer * r.directions; i < (layer+1)*r.directions; i++ {
			y, last := r.sweep(p, i, x, RecurrentState{hs[i], cs[i]}, live)
			outputs, hs[i], cs[i] = append(outputs, y), last.H, last.C
		}
		if x = outputs[0]; r.directions > 1 {
			x = tensor.Concat(2, outputs...)
		}
		if live != nil {
			x = tensor.Where(live, x, 0)
		}
	}
	last := RecurrentState{H: tensor.Stack(0, hs...)}
	if r.kind == lstmCell {
		last.C = tensor.Stack(0, cs...)
	}
	return x.Transpose(0, 1), last
}

// rows takes a part of the state apart by layer and direction.
func (r *Recurrent) rows(name string, state, x *tensor.Tensor) []*tensor.Tensor {
	n := r.layers * r.directions
	if state == nil {
		return slices.Repeat([]*tensor.Tensor{tensor.Zeros(x.DType(), x.Dim(1), r.hidden)}, n)
	}
	wantShape("the state's "+name, state, n, x.Dim(1), r.hidden)
	return state.Unbind(0)
}

func wantShape(what string, t *tensor.Tensor, shape ...int) {
	if !slices.Equal(t.Shape(), shape) {
		fail("%s has shape %v, want %v", what, t.Shape(), shape)
	}
}

// sweep runs one layer in one direction over the time-major x.
func (r *Recurrent) sweep(p *tensor.Pass, i int, x *tensor.Tensor, s RecurrentState, live *tensor.Tensor) (*tensor.Tensor, RecurrentState) {
	var w [4]*tensor.Tensor
	for j, name := range r.names(i) {
		w[j] = r.get(p, r.Weights[name])
	}
	inWeight, weight, inBias, bias := w[0], w[1], w[2], w[3]
	if r.kind != gruCell && bias != nil {
		inBias = inBias.Add(bias)
	}
	// One large product serves all the steps.
	inputs := tensor.Linear(r.cast(x), inWeight, inBias).Split(0, stretchSteps)
	outputs := make([]*tensor.Tensor, len(inputs))
	in := stretch{kind: r.kind, reversed: i%r.directions == 1, precision: r.precision, weight: weight, bias: bias, state: s}
	for t, input := range inOrder(inputs, in.reversed) {
		if in.inputs = input; live != nil {
			in.live = live.Narrow(0, t*stretchSteps, input.Dim(0))
		}
		var out stretched
		if r.kind == plainCell {
			out = in.run(func(x *tensor.Tensor) *tensor.Tensor { return r.Activation.Forward(p, x) })
		} else {
			out = runStretch(in)
		}
		outputs[t], in.state = out.outputs, out.state
	}
	return tensor.Concat(0, outputs...), in.state
}
