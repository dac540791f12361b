package tensor_test

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slope/slope/tensor"
)

// An inputKind says how the operands of an op are laid out. The test differentiates at a source
// tensor, and the op gets a view of that. Equal elements of a broadcast thus move together.
type inputKind struct {
	name   string
	rows   int                     // the length of the axes marked anyRows
	source func(shape []int) []int // nil for the shape itself
	view   func(x *tensor.Tensor, shape []int) *tensor.Tensor
}

var inputKinds = []inputKind{
	{name: "dense", rows: 2},
	{name: "strided", rows: 2,
		source: func(shape []int) []int {
			shape = slices.Clone(shape)
			slices.Reverse(shape)
			shape[len(shape)-1]++
			return shape
		},
		view: func(x *tensor.Tensor, shape []int) *tensor.Tensor {
			order := make([]int, len(shape))
			for i := range order {
				order[i] = -1 - i
			}
			return x.Permute(order...).Narrow(0, 1, shape[0]).Flip(-1)
		}},
	{name: "broadcast", rows: 2,
		source: func(shape []int) []int { return shape[1:] },
		view:   func(x *tensor.Tensor, shape []int) *tensor.Tensor { return x.Broadcast(shape...) }},
	{name: "empty"},
	{name: "rank 0"},
}

// at returns op as a function of sources of the given kind, and a way to draw those. It returns nils if op takes no such input.
func (op opCase) at(kind inputKind) (f func([]*tensor.Tensor) *tensor.Tensor, draw func(seed uint64) []*tensor.Tensor) {
	shapes := make([][]int, len(op.shapes))
	switch {
	case kind.name == "rank 0" && !op.scalars:
		return nil, nil
	case kind.name != "rank 0":
		for i, shape := range op.shapes {
			shapes[i] = slices.Clone(shape)
			if k := slices.Index(shape, anyRows); k >= 0 {
				shapes[i][k] = kind.rows
			}
		}
	}
	f = func(x []*tensor.Tensor) *tensor.Tensor {
		x = slices.Clone(x)
		for i, shape := range shapes {
			if kind.view != nil && len(shape) > 0 {
				x[i] = kind.view(x[i], shape)
			}
		}
		return op.f(x)
	}
	return f, func(seed uint64) (x []*tensor.Tensor) {
		for i, shape := range shapes {
			if kind.source != nil && len(shape) > 0 {
				shape = kind.source(shape)
			}
			x = append(x, op.domain.draw(seed<<8+uint64(i), shape))
		}
		return x
	}
}

func TestEveryOpDifferentiatesAndBatches(t *testing.T) {
	for _, op := range differentiableOps() {
		for _, kind := range inputKinds {
			if f, draw := op.at(kind); f != nil {
				t.Run(op.name+"/"+kind.name, func(t *testing.T) {
					var err error
					if misuse := tensor.Try(func() { err = checkDerivatives(f, draw(1), draw(2)) }); misuse != nil || err != nil {
						t.Error(errors.Join(misuse, err))
					}
				})
			}
		}
	}
}

// checkDerivatives checks f's gradient at x, and the derivative of that, by finite differences. Then
// it checks JVP along other against the gradient, and Vmap over x and other against a loop.
func checkDerivatives(f func([]*tensor.Tensor) *tensor.Tensor, x, other []*tensor.Tensor) error {
	// The square makes the second derivative depend on the incoming gradient too.
	energy := func(x []*tensor.Tensor) *tensor.Tensor { return f(x).Square().Sum() }
	grad := func(x []*tensor.Tensor) *tensor.Tensor { return joinedFlat(tensor.Grad(energy)(x)) }
	if err := tensor.GradCheck(f, x); err != nil {
		return fmt.Errorf("first derivative: %w", err)
	}
	if err := tensor.GradCheck(grad, x); err != nil {
		return fmt.Errorf("second derivative: %w", err)
	}
	y, change := tensor.JVP(f, x, other)
	if !slices.Equal(change.Shape(), y.Shape()) {
		return fmt.Errorf("JVP: got shape %v, want %v", change.Shape(), y.Shape())
	}
	if err := differenceOf(y.Mul(change).Sum().Mul(2), grad(x).MatMul(joinedFlat(other))); err != nil {
		return fmt.Errorf("JVP: %w", err)
	}
	batch := make([]*tensor.Tensor, len(x))
	for i := range batch {
		batch[i] = tensor.Stack(0, x[i], other[i])
	}
	if err := differenceOf(tensor.Vmap(f)(batch), tensor.Stack(0, f(x), f(other))); err != nil {
		return fmt.Errorf("Vmap: %w", err)
	}
	grads := tensor.Grad(func(x []*tensor.Tensor) *tensor.Tensor { return tensor.Vmap(f)(x).Square().Sum() })(batch)
	for i, g := range grads {
		grads[i] = g.Select(0, 0)
	}
	if err := differenceOf(joinedFlat(grads), grad(x)); err != nil {
		return fmt.Errorf("gradient of Vmap: %w", err)
	}
	return nil
}

func joinedFlat(tensors []*tensor.Tensor) *tensor.Tensor {
	flat := make([]*tensor.Tensor, len(tensors))
	for i, t := range tensors {
		flat[i] = t.Reshape(t.Size())
	}
	return tensor.Concat(0, flat...)
}

func TestTheTableHasEveryOp(t *testing.T) {
	listed := map[string]bool{}
	for _, op := range differentiableOps() {
		name, _, _ := strings.Cut(op.name, " ")
		listed[name] = true
	}
	for name := range strings.FieldsSeq(opsWithoutDerivatives) {
		listed[name] = true
	}
	files, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for _, decl := range file.Decls {
			if f, ok := decl.(*ast.FuncDecl); ok && file.Name.Name == "tensor" && isOp(f) && !listed[f.Name.Name] {
				t.Errorf("%s: add %s to differentiableOps or to opsWithoutDerivatives", name, f.Name.Name)
			}
		}
	}
}

// isOp reports whether f is an exported function, or method of Tensor, that returns tensors.
func isOp(f *ast.FuncDecl) bool {
	if !f.Name.IsExported() || f.Type.Results == nil || f.Recv != nil && types.ExprString(f.Recv.List[0].Type) != "*Tensor" {
		return false
	}
	return strings.TrimPrefix(types.ExprString(f.Type.Results.List[0].Type), "[]") == "*Tensor"
}

func TestCumProdGradientAtZerosAndUnderflow(t *testing.T) {
	grad := tensor.Grad(func(x *tensor.Tensor) *tensor.Tensor { return x.CumProd(0).Sum() })
	// The sum is a + ab + abc + abcd + abcde.
	wantSame(t, "at zeros", grad(doubles(2, 0, 3, 0, 5)), []float64{1, 8, 0, 0, 0})
	wantSame(t, "past an underflow", grad(doubles(0x1p-600, 0x1p-600, 3)).Select(0, 1).Mul(0x1p600).Reshape(1), []float64{4})
	second := tensor.Grad(func(x *tensor.Tensor) *tensor.Tensor { return grad(x).Select(0, 1) })
	wantSame(t, "of a + ac + acd + acde", second(doubles(2, 0, 3, 0, 5)), []float64{4, 0, 2, 36, 0})
}
