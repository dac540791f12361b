package nn_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"runtime"
	"testing"
	"unsafe"

	"github.com/slope/slope/format/safetensors"
	"github.com/slope/slope/internal/expect"
	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/nn"
	"github.com/slope/slope/optim"
	"github.com/slope/slope/tensor"
)

// TestNewcomersMistakes wants each message to name the op, what it got, what it wanted, and the user's line.
func TestNewcomersMistakes(t *testing.T) {
	type (
		P = *tensor.Pass
		T = *tensor.Tensor
	)
	rng := nn.Seed(1)
	net := nn.Sequential{nn.NewLinear(rng, 3, 8), nn.ReLU, nn.NewLinear(rng, 6, 2)}
	deep := net[0]
	for range 20 {
		deep = nn.Sequential{deep}
	}
	conv, table, lstm := nn.NewConv2d(rng, 3, 4, 3), nn.NewEmbedding(rng, 4, 2), nn.NewLSTM(rng, 5, 2)
	opt := optim.NewSGD(must(nn.Params(net)), 0.1)
	w := tensor.NewVar(tensor.Ones(tensor.Float32, 3))
	x, labels := tensor.Arange(tensor.Float32, 12).Reshape(4, 3), tensor.From([]int{1, 2, 3, 4})
	var kept T
	must(tensor.Compile(func(_ P, x T) T { kept = x.Exp(); return x }).Run(t.Context(), x))

	for _, c := range []struct {
		mistake      func(p P, x T) T // on one line
		op, cause    string
		compiledOnly bool
	}{
		{mistake: func(_ P, x T) T { return x.Add(labels) },
			op: "Add", cause: "shapes [4 3] and [4] do not broadcast"},
		{mistake: func(_ P, x T) T { return x.MatMul(x) },
			op: "MatMul", cause: "shapes [4 3] and [4 3] do not multiply: the inner lengths are 3 and 4, want the same"},
		{mistake: func(_ P, x T) T { return x.Sum(2) },
			op: "Sum", cause: "axis 2 is out of range for shape [4 3], which has 2 axes"},
		{mistake: func(_ P, x T) T { return x.Reshape(5, 2) },
			op: "Reshape", cause: "shape [4 3] has 12 elements, and [5 2] has 10"},
		{mistake: func(_ P, x T) T { return tensor.Stack(0, x, x.T()) },
			op: "Stack", cause: "tensor 0 has shape [4 3] and tensor 1 has [3 4], want the same"},
		{mistake: func(_ P, x T) T { return x.At(0, 0, 0) },
			op: "At", cause: "too many indices: they take 3 axes, and shape [4 3] has 2"},
		{mistake: func(_ P, x T) T { return x.Mul(w) },
			op: "Mul", cause: "got *tensor.Var, want a *Tensor or a number: read it with the Pass's Get"},
		{mistake: func(_ P, x T) T { return x.To(&gpu{tensor.CPU}).Add(x) },
			op: "Add", cause: "operands are on gpu and cpu: move one with To"},
		{mistake: func(p P, x T) T { return net.Forward(p, x) },
			op: "Linear.Forward", cause: "the input has shape [4 8], want (..., 6) for the weight of shape [2 6]"},
		{mistake: func(p P, x T) T { return deep.Forward(p, x.T()) },
			op: "Linear.Forward", cause: "the input has shape [3 4], want (..., 3) for the weight of shape [8 3]"},
		{mistake: func(_ P, x T) T { return net.Forward(nil, x) },
			op: "Linear.Forward", cause: "the Pass is nil: get one from Eager, Compile or Do"},
		{mistake: func(p P, x T) T { return conv.Forward(p, x.Broadcast(2, 4, 4, 3)) },
			op: "Conv.Forward", cause: "the input of shape [2 4 4 3] has 4 channels on axis 1, want 3 for the weight of shape [4 3 3 3]"},
		{mistake: func(p P, x T) T { return lstm.Forward(p, x.Unsqueeze(0)) },
			op: "Recurrent.Forward", cause: "the input has shape [1 4 3], want (batch, time, 5) with at least one step"},
		{mistake: func(p P, _ T) T { return table.Forward(p, labels) },
			op: "Embedding.Forward", cause: "id 4 is out of range for a table of 4 rows"},
		{mistake: func(_ P, x T) T { return nn.CrossEntropy(x, labels.Cast(tensor.Float32)) },
			op: "CrossEntropy", cause: "the targets are float32[4] for logits of shape [4 3]: cast labels to Int64, or give probabilities of the logits' shape"},
		{mistake: func(_ P, x T) T { return nn.CrossEntropy(x, labels.Clamp(1, 3)) },
			op: "CrossEntropy", cause: "label 3 is out of range for 3 classes"},
		{mistake: func(_ P, x T) T { return nn.MSE(x.Slice(1, 0, 1), labels) },
			op: "MSE", cause: "the input has shape [4 1] and the target [4], want the same"},
		{mistake: func(p P, x T) T { return x.Mul(p.Get(w)).Sum().Backward().Of(x) },
			op: "Of", cause: "this float32[4 3] tensor is not tracked: compute with the result of its Track"},
		{mistake: func(p P, x T) T { opt.Step(p, x.Mul(p.Get(w)).Backward()); return x },
			op: "Backward", cause: "shape [4 3] is not a single value: reduce it, or pass a seed"},
		{mistake: func(p P, x T) T { opt.Step(p, p.Get(w).Sum().Backward()); return x },
			op: "Step", cause: "none of the optimizer's 4 parameters has a gradient: they are frozen, or belong to another model"},
		{mistake: func(_ P, x T) T { return x.Add(kept) },
			op: "Add", cause: "a traced tensor was kept after its function returned: return it as a result instead"},
		{mistake: func(_ P, x T) T { return x.Div(tensor.Item[float32](x.Sum())) }, compiledOnly: true,
			op: "Item", cause: "the value of a traced float32[] tensor is not known yet: return it, or choose with Where"},
		{mistake: func(_ P, x T) T { return x.Mul(w.Value()) }, compiledOnly: true,
			op: "Value", cause: "a Var is read without its Pass in a traced function, which would happen only once: use the Pass's Get"},
	} {
		pc := reflect.ValueOf(c.mistake).Pointer()
		file, line := runtime.FuncForPC(pc).FileLine(pc)
		want := fmt.Sprintf("%s: %s (at %s:%d)", c.op, c.cause, file, line)
		modes := map[string]*tensor.Func[T, T]{"compiled": tensor.Compile(c.mistake)}
		if !c.compiledOnly {
			modes["eager"] = tensor.Eager(c.mistake)
		}
		for mode, f := range modes {
			_, err := f.Run(t.Context(), x)
			if _, ok := errors.AsType[*tensor.Error](err); !ok || err.Error() != want {
				t.Errorf("%s:\n got %v\nwant %s", mode, err, want)
			}
		}
	}
}

func TestANilLayerIsAnError(t *testing.T) {
	var linear *nn.Linear
	without := func(cut func(*nn.TransformerLayer)) nn.Layer {
		l := nn.NewEncoderLayer(nil, 2, 1, 2)
		cut(l)
		return l
	}
	cases := map[string]nn.Layer{
		"Sequential.Forward: layer 1 of 2 is nil": nn.Sequential{nn.ReLU, nil},
		"layer 0 of 1 is nil":                     nn.Sequential{linear},
		"layer 2 of 3 is nil":                     nn.Sequential{nn.ReLU, nn.ReLU, (*nn.Residual)(nil)},
		"branch 1 of 2 is nil":                    nn.Split{nn.ReLU, nil}.Add(),
		"Join is nil":                             nn.Merge{Split: nn.Split{nn.ReLU}},
		"Main is nil":                             nn.Residual{},
		"the Func is nil":                         nn.Func(nil),
		"Activation is nil":                       without(func(l *nn.TransformerLayer) { l.Activation = nil }),
		"MultiheadAttention is nil":               without(func(l *nn.TransformerLayer) { l.SelfAttn = nil }),
	}
	for _, l := range []nn.Layer{
		linear, (*nn.Bias)(nil), (*nn.Embedding)(nil), (*nn.Conv)(nil), (*nn.PReLU)(nil), (*nn.Recurrent)(nil),
		(*nn.LayerNorm)(nil), (*nn.RMSNorm)(nil), (*nn.GroupNorm)(nil), (*nn.BatchNorm)(nil),
		(*nn.MultiheadAttention)(nil), (*nn.TransformerLayer)(nil), (*nn.TransformerStack)(nil),
	} {
		cases[fmt.Sprintf("the %T is nil", l)] = l
	}
	for want, l := range cases {
		_, err := tensor.Eager(l.Forward).Run(t.Context(), tensor.Ones(tensor.Float32, 1, 1, 2))
		expect.Error(t, err, want)
	}
}

func TestWrongCheckpointListsWhatDiffers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model.safetensors")
	expect.NoError(t, safetensors.SaveModel(path, nn.NewMLP(nil, nn.ReLU, 3, 2)))
	expect.Error(t, safetensors.LoadModel(path, nn.NewMLP(nil, nn.ReLU, 4, 2, 1)),
		path+": the file does not fit the model: missing 2.weight, 2.bias; misshapen 0.weight (F32[2 3], want F32[2 4])")
}

// A gpu is a second device, which computes on the CPU.
type gpu struct{ tensor.Device }

func (*gpu) String() string { return "gpu" }

func (d *gpu) Alloc(bytes int) (*ir.Buffer, error) {
	return &ir.Buffer{Device: d, Host: unsafe.Pointer(&make([]uint64, bytes/8+1)[0])}, nil
}
