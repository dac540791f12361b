package cpu

import (
	"slices"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
)

func (b *builder) addDot(s *compile.Step, p *dotPlan) error {
	l, lanes := s.Loop, b.isa.Bytes/laneWidth(s)
	b.describe("matrix tiles of %dx%d", p.rows, p.width)
	if depth := p.slabDepth(s); depth > 0 {
		return b.addSlabs(s, p, depth)
	}
	block, order, panels := p.blocks(s, lanes)
	// With few rows, much of the work is the first panel's, which finds a in another core's cache or in none.
	a, depth := s.In[p.a], ir.Size(ir.Permute(block, p.inner))
	p.fetchRows = !p.flipped && p.prepared == 0 && p.uses(l) < 2*minRowsPerPanel && depth >= 128 &&
		a.Strides[p.row] == depth && len(p.inner) == 1 && a.Strides[p.inner[0]] == 1
	width := roundUp(p.width, lanes)
	room := panelRoom{slots: panels, bytes: depth * width * l.Code[p.instr].DType.Size()}
	cost := nsPerMulAdd * float64(ir.Size(l.Dims)/l.Dims[p.vector]) * float64(ceilDiv(l.Dims[p.vector], lanes))
	return b.inParts(s, block, order, func(s *compile.Step, g *grid) (err error) {
		ph := phase{tasks: g.tasks, cost: cost}
		var packs, variants []kernel
		var place panelPlace
		shares := g.sharing(p.b)
		if p.flipped {
			shares = 1
		}
		streamed, next := p.streamed(s, block, panels, shares)
		if p.prepared > 0 && s.In[p.b].Slot.Form == 0 {
			s = b.prepare(s, p, g)
		} else if p.pack {
			if place = (panelPlace{panelRoom: room}); p.kept {
				place = b.section.keep(s.In[p.b], room)
			} else {
				ph.panels = panelRoom{room.slots, room.slots * room.bytes}
			}
			if s, packs, err = b.packing(s, p, g.shapes, width); err != nil {
				return err
			}
		}
		params := slices.Concat([]int{p.a, p.b, p.vector, p.row, p.rows, p.fetchAhead}, p.rowDims, []int{-1}, p.inner)
		if p.flipped {
			params = append(params, -1)
		} else if p.fetchRows {
			params = append(params, -2)
		}
		variants, ph.scratch, err = b.variants(s, g.shapes, params, p.emit)
		for _, k := range packs {
			ph.scratch = max(ph.scratch, k.scratch)
		}
		ph.run = func(w *worker, task int) {
			variant := g.locate(w, task)
			// The tasks of one panel each fetch their share of the next.
			w.args[len(g.origin)+1] = w.args[streamed] + uint64(next+task%shares*(next/shares))
			if packs != nil {
				w.args[p.b] = w.panel(&place, task, w.args[p.b], packs[variant])
			}
			w.call(variants[variant], w.args[:len(g.origin)+1])
		}
		b.push(ph)
		return err
	})
}

// onPanel returns s with a dense panel for its b, of the given width and as deep as a block of the given shape.
func (p *dotPlan) onPanel(s *compile.Step, shape []int, width int) *compile.Step {
	strides, stride := ir.WithLen(make([]int, len(shape)), p.vector, 1), width
	for _, d := range slices.Backward(p.inner) {
		strides[d], stride = stride, stride*shape[d]
	}
	packed := *s
	packed.In = slices.Clone(s.In)
	packed.In[p.b].Layout = ir.NewLayout(ir.Type{DType: s.Loop.Code[p.instr].DType, Shape: s.Loop.Dims}, strides)
	return &packed
}

// packing returns s as it reads a dense copy of each panel, and the kernel that makes the copy for each shape of block.
func (b *builder) packing(s *compile.Step, p *dotPlan, shapes [][]int, width int) (*compile.Step, []kernel, error) {
	src, packed := s.In[p.b], p.onPanel(s, shapes[0], width)
	dims, dtype, strides := append(slices.Clone(p.inner), p.vector), packed.In[p.b].DType, packed.In[p.b].Strides

	var packs []kernel
	for _, shape := range shapes {
		view := func(d ir.DType, strides []int) []compile.View {
			return []compile.View{{Layout: ir.NewLayout(ir.Type{DType: d, Shape: ir.Permute(shape, dims)}, ir.Permute(strides, dims))}}
		}
		code := []compile.Instr{{Op: ir.Input, DType: src.DType}, {Op: ir.Cast, DType: dtype, Args: []int{0}}}
		copying := compile.NewLoop(compile.Loop{Dims: ir.Permute(shape, dims), Code: code, Results: []int{1}}, nil, view(src.DType, src.Strides), view(dtype, strides))
		k, err := b.whole(copying)
		if err != nil {
			return nil, nil, err
		}
		packs = append(packs, k)
	}
	return packed, packs, nil
}

// whole returns the kernel that does all of a Loop in one call.
func (b *builder) whole(s *compile.Step) (kernel, error) {
	plan := planLoop(s, b.isa.Bytes/laneWidth(s))
	return b.generate(s, s.Loop.Dims, plan.params(), plan.emit)
}
