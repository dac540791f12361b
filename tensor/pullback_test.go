package tensor

import (
	"testing"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
)

func TestAGradientDoesNotRepeatAKnownProduct(t *testing.T) {
	x := Arange(Float32, 0, 16).Reshape(4, 4)
	layer := traceClosure(ir.Func{Name: "layer"}, rules{}, []*Tensor{x, x}, func(in []*Tensor) []*Tensor {
		y := in[0].MatMul(in[1])
		return []*Tensor{y.Sin(), y}
	})
	// The operands, the results and their gradients.
	operands := []*Tensor{x, x, x, x, x, x}
	grad := define(pullback{layer.fn, flagsOf([]bool{true, false}), flagsOf([]bool{true, false})}, operands)
	products := 0
	for _, s := range planPrim(*funcPrim(grad.fn), operands).Program.(interface{ Plan() *compile.Plan }).Plan().Steps {
		if s.Node.Op == ir.Dot {
			products++
		}
	}
	if products != 1 {
		t.Errorf("the gradient of one operand takes %d products, want 1", products)
	}
}
