package cpu

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
)

// Only the weights of convolutions are prepared. They are small beside the work that
// they do, whereas a second copy of a language model's matrices would double its memory.

func (p *program) Forms() []ir.Form { return p.forms }

// variant returns a faster body for a convolution, if there is one, and notes a steady weight.
func (b *builder) variant(f *ir.Func, in []*ir.Node) *ir.Graph {
	c, ok := f.Attr.(ir.Conv)
	if !ok || c.Kind == ir.ConvWeightGrad || c.Groups > 1 {
		return nil
	}
	x, w := in[0], in[1]
	if c.Kind == ir.ConvForward && w.Op == ir.Input && b.spec.Steady != nil && b.spec.Steady[w.Axis] {
		lanes := b.isa.Bytes / w.Type.DType.Size()
		if m := chooseWinograd(c, x.Type, w.Type, lanes); m != nil {
			return m.body(c, x.Type, w.Type, b.panelWidth(w.Type.Shape[0], w.Type.Bytes()/9*m.points(), lanes))
		}
		b.filters[w.Axis] = true
	}
	return inBands(c, x.Type, w.Type)
}

// panelWidth returns the width of the panels of a form of the given size. It depends on no number of rows, so that all plans share them.
func (b *builder) panelWidth(columns, bytes, lanes int) int {
	vectors, most := ceilDiv(columns, lanes), b.isa.Regs/8
	if bytes >= 4*cacheBytes {
		most = 2 // such a weight has few rows, and taller tiles go over each panel fewer times
	}
	return lanes * ceilDiv(vectors, ceilDiv(vectors, most))
}

// addForm asks for the row-major result of g, whose operand is an input read in the given layout, and returns its base.
func (b *builder) addForm(input int, layout *ir.Layout, g *ir.Graph, key string) int {
	isa := b.isa
	compiled := sync.OnceValues(func() (ir.Program, error) {
		return Compile(g, &ir.Spec{Inputs: []*ir.Layout{layout}, Outputs: []ir.OutputSpec{{RowMajor: true}}}, isa)
	})
	b.forms = append(b.forms, ir.Form{
		Input: input, Key: fmt.Sprint(key, layout.Type, layout.Strides), Bytes: g.Outputs[0].Type.Bytes(),
		Fill: func(ctx context.Context, form, input ir.Ref) error {
			p, err := compiled()
			if err != nil {
				return err
			}
			return p.Run(ctx, []ir.Ref{input}, []ir.Ref{form})
		},
	})
	return b.formBase(len(b.forms))
}

// formBase returns the base of the nth form, counting from 1.
func (b *builder) formBase(n int) int {
	return inputBase + len(b.plan.Graph.Inputs) + len(b.plan.Outputs) + n - 1
}

// canPrepare reports whether the Dot's b is all of a convolution's steady weight.
// A section packs its small weights once anyway.
func (b *builder) canPrepare(s *compile.Step, p *dotPlan) bool {
	v := s.In[p.b]
	return b.section == nil && v.Slot.Kind == compile.Input && b.filters[v.Slot.Index] && v.Offset == 0 &&
		v.DType == s.Loop.Code[p.instr].DType && v.Touched() == b.spec.Inputs[v.Slot.Index].Bytes() && len(p.batchDims(s.Loop)) == 0
}

// prepare has the grid's tasks read b from a form that holds all its panels in a row, and returns s as it reads one of them.
func (b *builder) prepare(s *compile.Step, p *dotPlan, g *grid) *compile.Step {
	v, dims := s.In[p.b], append(slices.Clone(p.inner), p.vector)
	source := ir.NewLayout(ir.Type{DType: v.DType, Shape: ir.Permute(s.Loop.Dims, dims)}, ir.Permute(v.Strides, dims))
	packing, last := sketch{new(ir.Graph)}, len(p.inner)
	packing.Outputs = []*ir.Node{
		packing.transpose(packing.panels(packing.Input(source.Type), last, p.prepared), slices.Concat([]int{last}, ir.AllAxes(last).List(), []int{last + 1})...),
	}
	base := b.addForm(v.Slot.Index, source, packing.Graph, fmt.Sprint("panels", p.prepared))

	s = p.onPanel(s, s.Loop.Dims, p.prepared)
	g.set(p.b, address{base: base}, v.DType.Size(), ir.WithLen(s.In[p.b].Strides, p.vector, rowSize(s.Loop)))
	return s
}
