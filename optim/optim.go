// Package optim has optimizers, learning-rate schedules and tools for gradients, with PyTorch's rules and defaults.
//
//	opt := optim.NewAdamW(params, 1e-3, optim.WeightDecay(0.1))
//	step := tensor.Compile(func(p *tensor.Pass, b Batch) *tensor.Tensor {
//		loss := nn.CrossEntropy(net.Forward(p, b.X), b.Y)
//		opt.Step(p, loss.Backward())
//		return loss
//	}, tensor.Training)
//
// All that changes from step to step is in Vars, so a compiled step never goes stale
// and a failed one changes nothing. A wrong setting panics with a [*tensor.Error].
package optim

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/slope/slope/tensor"
)

// An Optimizer updates parameters from their gradients. It is safe for concurrent use.
//
// Its state is Float32, or Float64 for Float64 parameters, and lives on the parameters' device.
// If they move later, move [Optimizer.State] too.
type Optimizer struct {
	rule   rule
	params []*param
	rate   *tensor.Var
	step   *tensor.Var // calls of Step
	steps  *tensor.Var // for each parameter, those in which it had a gradient
	update func(*tensor.Pass, []*tensor.Var, update)

	accumulator *Accumulator // nil until it is asked for
}

type param struct {
	*tensor.Var
	settings *settings
	slots    []string

	mu    sync.Mutex
	state map[string]*tensor.Var // by slot
}

// A rule is one kind of optimizer.
type rule struct {
	// slots names the state that each parameter has.
	slots func(*settings) []string
	// prepare computes what a group's parameters share, from its rate and from how many
	// steps each parameter has taken, this one included. It returns the update of parameter i.
	prepare func(s *settings, rate, steps *tensor.Tensor) updater
}

// An updater returns the weight w less its step, and replaces the elements of state.
type updater func(i int, w, g *tensor.Tensor, state []*tensor.Tensor) *tensor.Tensor

func newOptimizer(name string, r rule, params []*tensor.Var, rate float64, defaults settings, opts []Option, takes ...string) *Optimizer {
	params = distinct(params)
	dtype, device := tensor.Float32, params[0].Device()
	o := &Optimizer{rule: r}
	for i, s := range configure(name, params, defaults, opts, takes) {
		o.params = append(o.params, &param{Var: params[i], settings: s, slots: r.slots(s), state: map[string]*tensor.Var{}})
		if params[i].DType() == tensor.Float64 {
			dtype = tensor.Float64
		}
	}
	o.rate = tensor.NewState(tensor.Zeros(dtype).To(device))
	o.step = tensor.NewState(tensor.Zeros(tensor.Int32).To(device))
	o.steps = tensor.NewState(tensor.Zeros(tensor.Int32, len(params)).To(device))
	o.update = tensor.FuseUpdate(name, o.apply)
	o.SetRate(rate)
	return o
}

// slot returns a part of the parameter's state. It is made on first use, so that a frozen parameter takes no memory.
func (p *param) slot(name string) *tensor.Var {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state[name] == nil {
		p.state[name] = tensor.NewState(tensor.Zeros(wide(p.DType())).To(p.Device()).Broadcast(p.Shape()...))
	}
	return p.state[name]
}

func (p *param) hasState() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.state) > 0 || p.Trainable()
}

// distinct returns params without repeats, so that a tied weight is stepped once.
func distinct(params []*tensor.Var) []*tensor.Var {
	if len(params) == 0 {
		fail("there are no parameters")
	}
	seen := map[*tensor.Var]bool{}
	return slices.DeleteFunc(slices.Clone(params), func(v *tensor.Var) bool {
		tied := seen[v]
		seen[v] = true
		return tied
	})
}

// wide returns the dtype in which values of d are updated.
func wide(d tensor.DType) tensor.DType {
	if d == tensor.Float64 {
		return d
	}
	return tensor.Float32
}

// SetRate sets the learning rate, which a [Schedule] then multiplies. Call it between runs.
func (o *Optimizer) SetRate(rate float64) {
	within("the learning rate", rate, 0, math.Inf(1))
	o.rate.Set(tensor.Full(o.rate.DType(), rate).To(o.rate.Device()))
}

// Rate returns the learning rate that the next step gives the first parameter. Call it between runs.
func (o *Optimizer) Rate() float64 {
	return tensor.Item[float64](o.params[0].settings.rateAt(o.rate.Value(), o.step.Value()))
}

// Steps returns how many steps have been taken. Call it between runs.
func (o *Optimizer) Steps() int { return tensor.Item[int](o.step.Value()) }

// State returns the optimizer's Vars for a checkpoint: "rate", "step", "steps", and such
// names as "3.exp_avg" for the fourth parameter. One that has always been frozen has none.
func (o *Optimizer) State() map[string]*tensor.Var {
	state := map[string]*tensor.Var{"rate": o.rate, "step": o.step, "steps": o.steps}
	var more []string
	if a := o.accumulator; a != nil {
		state["count"], state["added"], state["idle"], more = a.count, a.added, a.idle, []string{sumSlot}
	}
	for i, param := range o.params {
		if param.hasState() {
			for _, name := range slices.Concat(param.slots, more) {
				state[fmt.Sprintf("%d.%s", i, name)] = param.slot(name)
			}
		}
	}
	return state
}

// Missing returns the trainable parameters that have no gradient in grads, and that Step would leave as they are.
func (o *Optimizer) Missing(grads *tensor.Grads) []*tensor.Var {
	var missing []*tensor.Var
	for _, param := range o.params {
		if _, ok := grads.Var(param.Var); !ok && param.Trainable() {
			missing = append(missing, param.Var)
		}
	}
	return missing
}

func fail(format string, args ...any) { panic(tensor.Errorf(format, args...)) }

// within checks that low <= x < high.
func within(what string, x, low, high float64) {
	if !(x >= low && x < high) {
		fail("%s is %v, want it in [%v, %v)", what, x, low, high)
	}
}
