package compile

import (
	"slices"
	"testing"

	"github.com/slope/slope/internal/ir"
)

// These tests are about the plan's form. That plans compute the right values is tested through the back ends.

type sketch struct {
	ir.Graph
	spec ir.Spec
}

func (s *sketch) input(d ir.DType, shape ...int) *ir.Node {
	n := s.Input(ir.Type{DType: d, Shape: shape})
	s.spec.Inputs = append(s.spec.Inputs, ir.Dense(n.Type, nil))
	return n
}

func (s *sketch) floats(shape ...int) *ir.Node         { return s.input(ir.Float32, shape...) }
func (s *sketch) op(op ir.Op, in ...*ir.Node) *ir.Node { return s.Add(&ir.Prim{Op: op}, in...) }

func (s *sketch) over(op ir.Op, axis int, in ...*ir.Node) *ir.Node {
	return s.Add(&ir.Prim{Op: op, Axes: 1 << axis, Axis: -1}, in...)
}

func (s *sketch) reshape(x *ir.Node, shape ...int) *ir.Node {
	return s.Add(&ir.Prim{Op: ir.Reshape, Dims: shape}, x)
}

func (s *sketch) matMul(a, b *ir.Node) *ir.Node {
	m, k, n := a.Type.Shape[0], a.Type.Shape[1], b.Type.Shape[1]
	return s.reshape(s.over(ir.Dot, 1, s.reshape(a, m, k, 1), s.reshape(b, 1, k, n)), m, n)
}

// returns adds an output that replaces the given input, which may be nil.
func (s *sketch) returns(n, replaces *ir.Node) {
	s.Outputs = append(s.Outputs, n)
	s.spec.Outputs = append(s.spec.Outputs, ir.OutputSpec{RowMajor: replaces != nil, Replaces: replaces})
}

func (s *sketch) compile(threads int) *Plan {
	return Compile(&s.Graph, &s.spec, &Target{
		Dot:      func(ir.DType) bool { return true },
		Epilogue: func(*ir.Node, int) bool { return true },
		Rows:     func([]int, ir.Axes) bool { return true },
		Threads:  threads, Cache: 1 << 20,
	})
}

func wantSteps(t *testing.T, p *Plan, want ...string) {
	t.Helper()
	var got []string
	for _, s := range p.Steps {
		got = append(got, s.String())
	}
	if !slices.Equal(got, want) {
		t.Errorf("got steps %q, want %q", got, want)
	}
}

func TestSoftmaxIsOneStep(t *testing.T) {
	var s sketch
	x := s.floats(8, 100)
	e := s.op(ir.Exp, s.op(ir.Sub, x, s.over(ir.ReduceMax, 1, x)))
	s.returns(s.op(ir.Div, e, s.over(ir.ReduceSum, 1, e)), nil)
	p := s.compile(0)
	wantSteps(t, p, "ReduceMax+Sub+Exp+ReduceSum+Div 8x(100)")
	if p.Arena != 0 || p.Steps[0].Loop.Passes() != 3 {
		t.Errorf("got %d bytes of temporaries and %d passes, want 0 and 3", p.Arena, p.Steps[0].Loop.Passes())
	}
}

func TestAnUpdateFusesIntoItsGradientAndWaitsForReadersAndChecks(t *testing.T) {
	var s sketch
	w, x, g, labels := s.floats(4, 5), s.floats(4, 6), s.floats(6, 5), s.input(ir.Int64, 3)
	s.returns(s.op(ir.Sub, w, s.matMul(x, g)), w)
	s.returns(s.op(ir.Exp, s.Add(&ir.Prim{Op: ir.Transpose, Dims: []int{1, 0}}, w)), nil)
	s.returns(s.Add(&ir.Prim{Op: ir.Check, Len: 10}, labels, labels), nil)
	p := s.compile(0)
	wantSteps(t, p, "Exp 20", "Check [3]", "Dot+Sub 4x5x(6)", "Copy 3")
	if !p.Outputs[0].InPlace || p.Commit != 2 {
		t.Errorf("in place: %v, from step %d; want true, from 2", p.Outputs[0].InPlace, p.Commit)
	}
}

func TestOnlyOneSideOfASwapIsInPlace(t *testing.T) {
	var s sketch
	a, b := s.floats(9), s.floats(9)
	s.returns(b, a)
	s.returns(a, b)
	if out := s.compile(0).Outputs; out[0].InPlace == out[1].InPlace {
		t.Errorf("got %+v", out)
	}
}

func TestProducersWriteIntoAConcat(t *testing.T) {
	var s sketch
	a, b := s.op(ir.Exp, s.floats(30, 20)), s.op(ir.Log, s.floats(30, 50))
	s.returns(s.Add(&ir.Prim{Op: ir.Concat, Axis: 1}, a, b), nil)
	wantSteps(t, s.compile(0), "Exp 30x20", "Log 30x50")
}

func TestASumOfDotsIsOneDot(t *testing.T) {
	var s sketch
	term := func() *ir.Node { return s.matMul(s.op(ir.Exp, s.floats(5, 3)), s.op(ir.Log, s.floats(3, 7))) }
	sum := term()
	for range 5 {
		sum = s.op(ir.Add, sum, term())
	}
	s.returns(sum, nil)
	p := s.compile(0)
	if last := p.Steps[len(p.Steps)-1].String(); len(p.Steps) != 13 || last != "Dot 5x7x(6)x(3)" {
		t.Errorf("got %d steps that end with %s", len(p.Steps), last)
	}
}

func TestAChainReusesItsMemory(t *testing.T) {
	layers := func(threads int) *Plan {
		var s sketch
		x, w := s.floats(4096, 64), s.floats(64, 64)
		for range 20 {
			x = s.op(ir.Tanh, s.matMul(x, w))
		}
		s.returns(x, nil)
		return s.compile(threads)
	}
	const layer = 4096 * 64 * 4
	if p := layers(0); len(p.Steps) != 20 || p.Arena > 2*padded(layer) {
		t.Errorf("got %d steps and %d bytes, want 20 and room for two layers", len(p.Steps), p.Arena)
	}
	// In a section, the layers take room only for the samples that a thread is working on.
	if p := layers(2); len(p.Sections) != 1 || p.Sections[0].End != 20 || p.Arena != 0 || p.Sections[0].Local > layer/2 {
		t.Errorf("got %d bytes and the sections %+v", p.Arena, p.Sections)
	}
}

func TestASectionEndsWhereSamplesMeet(t *testing.T) {
	var s sketch
	x := s.op(ir.Tanh, s.matMul(s.floats(64, 64), s.floats(64, 64)))
	mixed := s.matMul(s.Add(&ir.Prim{Op: ir.Transpose, Dims: []int{1, 0}}, x), s.floats(64, 64))
	s.returns(mixed, nil)
	if p := s.compile(2); len(p.Sections) != 0 {
		t.Errorf("got the sections %+v", p.Sections)
	}
}

func TestAWriteThatACheckNeedsLeavesTheOthersInPlace(t *testing.T) {
	var s sketch
	table, count := s.floats(99), s.input(ir.Int32, 3)
	s.returns(s.op(ir.Neg, table), table)
	next := s.op(ir.Neg, count)
	s.returns(s.Add(&ir.Prim{Op: ir.Check, Len: 10}, next, next), count)
	if out := s.compile(0).Outputs; !out[0].InPlace || out[1].InPlace {
		t.Errorf("got %+v, want only the first in place", out)
	}
}
