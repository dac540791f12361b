package cpu

import (
	"slices"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
)

// slabDepth returns how much of the contraction to do at a time so that a panel stays in cache, or 0 for all of it.
// That is for results that are too many to keep a partial one for each part, and are work enough for all threads.
func (p *dotPlan) slabDepth(s *compile.Step) int {
	l := s.Loop
	size := l.Code[p.instr].DType.Size()
	depth := cacheBytes / 4 / (p.width * size)
	if l.Ordered || p.prepared > 0 || p.flipped || p.uses(l) < minRowsPerPanel || rowSize(l) <= 2*depth ||
		ir.Size(ir.Reduced(l.Dims, l.Reduced))*size <= cacheBytes/3 {
		return 0
	}
	return depth
}

// addSlabs does the Dot of s as several, one after another, over parts of its outermost contracted
// dim. Each adds its result to those before it, and the last does the rest of the Loop's work.
func (b *builder) addSlabs(s *compile.Step, p *dotPlan, depth int) error {
	l, dim, dtype := s.Loop, p.inner[0], s.Loop.Code[p.instr].DType
	length := ceilDiv(l.Dims[dim], ceilDiv(rowSize(l), depth))
	sum := b.temp(ir.Dense(ir.Type{DType: dtype, Shape: ir.Reduced(l.Dims, l.Reduced)}, nil))
	for start := 0; start < l.Dims[dim]; start += length {
		slab, in, out := *l, slices.Clone(s.In), s.Out
		slab.Dims = ir.WithLen(l.Dims, dim, min(length, l.Dims[dim]-start))
		if start+length < l.Dims[dim] {
			slab.Code, slab.Results, in, out = l.Code[:p.instr+1], []int{p.instr}, in[:max(p.a, p.b)+1], []compile.View{sum}
		}
		for i, v := range in {
			in[i].Offset += start * v.Strides[dim]
		}
		if start > 0 {
			slab, in = withAddend(slab, p.instr, len(in)), append(in, sum)
		}
		if err := b.addLoop(compile.NewLoop(slab, nil, in, out)); err != nil {
			return err
		}
	}
	return nil
}

// withAddend returns l with the given input added to the value of an instruction.
func withAddend(l compile.Loop, instr, input int) compile.Loop {
	moved := make([]int, len(l.Code))
	for i := range moved {
		if moved[i] = i; i >= instr {
			moved[i] += 2
		}
	}
	dtype := l.Code[instr].DType
	code := append(slices.Clone(l.Code[:instr+1]),
		compile.Instr{Op: ir.Input, DType: dtype, Operand: input}, compile.Instr{Op: ir.Add, DType: dtype, Args: []int{instr, instr + 1}})
	for _, in := range l.Code[instr+1:] {
		in.Args = ir.Permute(moved, in.Args)
		code = append(code, in)
	}
	l.Code, l.Results = code, ir.Permute(moved, l.Results)
	return l
}
