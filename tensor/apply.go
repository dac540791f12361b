package tensor

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/slope/slope/internal/cache"
	"github.com/slope/slope/internal/ir"
)

// An origin is one application of a primitive. The origins that a tensor
// leads back to are both the tape of a backward pass and the graph of a trace.
type origin struct {
	prim   ir.Prim
	in     []*Tensor
	out    []*Tensor
	serial uint64
	source *ir.Source
	placed bool // source is that of the op that this one stands for
	leaf   bool // gradients are reported here
	from   *Var // the Var that a leaf was read from

	under *derivation // the oldest one under way that it depends on
	stamp uint64      // see [Tensor.stamp]

	room [3]*Tensor // for in and out, which saves most ops an allocation
}

// serials orders origins, traces and transactions by age.
var serials atomic.Uint64

// apply runs a primitive that has one result.
func apply(p *ir.Prim, in ...*Tensor) *Tensor {
	var out [1]*Tensor
	dispatch(p, nil, in, out[:])
	return out[0]
}

// applyFunc runs a Call or a Custom op. It is staged in tr, if that is not nil, even if no operand is traced.
func applyFunc(f *ir.Func, tr *trace, in []*Tensor) []*Tensor {
	if f.Ordered && tr == nil && inCachedTrace.depth() > 0 && !slices.ContainsFunc(in, func(t *Tensor) bool { return t.trace != nil }) {
		fail("a transform applies %q to constants, so its effects would happen only once: apply it outside the transform", f.Name)
	}
	out := make([]*Tensor, len(f.Results))
	dispatch(funcPrim(f), tr, in, out)
	return out
}

func funcPrim(f *ir.Func) *ir.Prim {
	if f.Body == nil {
		return &ir.Prim{Op: ir.Custom, Func: f}
	}
	return &ir.Prim{Op: ir.Call, Func: f}
}

// dispatch stages p in the innermost trace of its operands, or else computes it now.
func dispatch(p *ir.Prim, tr *trace, in, out []*Tensor) {
	var since uint64
	for i, t := range in {
		if t == nil {
			fail("operand %d is a nil tensor", i)
		}
		if t.given().trace != nil && (tr == nil || t.trace.serial > tr.serial) {
			tr = t.trace
		}
		since = oldest(since, t.since)
	}
	switch {
	case tr != nil:
		tr.stage(p, in, out)
	case p.Op.IsView():
		out[0] = view(p, in[0])
	default:
		execute(runnable(p), in, out)
		if findingNaN() {
			refuseNaN(p, in, out)
		}
	}
	if p.Op == ir.Detach || p.Op == ir.Iota {
		since = 0
	}
	if tr != nil || since != 0 {
		record(p, tr, operandsOf(p, in), out, since)
	} else if inCachedTrace.isOpen() {
		passStamp(operandsOf(p, in), out)
	}
}

// runnable returns the primitive whose plans compute p.
func runnable(p *ir.Prim) *ir.Prim {
	if p.Func != nil && rulesOf(p.Func).runsAs != nil {
		return funcPrim(rulesOf(p.Func).runsAs)
	}
	return p
}

// operandsOf drops the tensor that tells an Iota where to be made.
func operandsOf(p *ir.Prim, in []*Tensor) []*Tensor {
	if p.Op == ir.Iota {
		return nil
	}
	return in
}

func oldest(a, b uint64) uint64 {
	// Zero means none, and wraps around to the greatest.
	return min(a-1, b-1) + 1
}

// record gives the new tensors in out their origin, if they are traced or come to be tracked.
func record(p *ir.Prim, tr *trace, in, out []*Tensor, since uint64) {
	o := &origin{prim: *p, serial: serials.Add(1), under: oldestDerivation(p, in)}
	both := append(append(o.room[:0], in...), out...)
	o.in, o.out = both[:len(in):len(in)], both[len(in):]
	for _, t := range out {
		if t.DType().IsFloat() {
			t.since = since
		}
		if tr != nil || t.since != 0 {
			t.origin = o
		}
	}
	if tr == nil && inCachedTrace.isOpen() {
		passStamp(in, out)
	}
	if tr != nil && tr.sources || tr == nil && findingNaN() {
		o.source = ir.Here()
	}
	if tr != nil && p.Func != nil && p.Func.Ordered {
		tr.effects = append(tr.effects, o)
	}
}

// sameAs records that the new tensor t has the value of x, and is tracked since the given serial number.
func (t *Tensor) sameAs(x *Tensor, since uint64) *Tensor {
	record(&ir.Prim{Op: ir.Identity}, t.trace, []*Tensor{x}, []*Tensor{t}, since)
	return t
}

// resultType applies p's shape rule.
func resultType(p *ir.Prim, in []*Tensor) ir.Type {
	var room [3]ir.Type
	types := room[:0]
	for _, t := range operandsOf(p, in) {
		types = append(types, t.layout.Type)
	}
	t, err := ir.Infer(p, types...)
	must(err)
	return t
}

func typesOf(tensors []*Tensor) []ir.Type {
	types := make([]ir.Type, len(tensors))
	for i, t := range tensors {
		types[i] = t.layout.Type
	}
	return types
}

// view computes a view of a concrete tensor.
func view(p *ir.Prim, t *Tensor) *Tensor {
	layout, offset := viewLayout(p, t)
	if layout == nil {
		return view(p, t.rowMajor())
	}
	return &Tensor{layout: layout, ref: ir.Ref{Buffer: t.ref.Buffer, Offset: t.ref.Offset + offset*layout.DType.Size()}}
}

// A knownView is a layout that a view has made of another. Finding one is cheaper than allocating it again.
type knownView struct {
	prim     ir.Prim
	from, to *ir.Layout
}

var knownViews = cache.New[knownView](1024)

// viewLayout is [ir.Layout.View] for t.
func viewLayout(p *ir.Prim, t *Tensor) (*ir.Layout, int) {
	if p.Op == ir.Slice { // loops would fill the table with these
		return t.layout.View(p, resultType(p, one(t)))
	}
	hash := ir.Mix(p.Hash(), t.layout.Hash())
	known := knownViews.Find(hash, func(v *knownView) bool { return v.prim.Equal(p) && v.from.Equal(t.layout) })
	if known == nil {
		to, _ := t.layout.View(p, resultType(p, one(t)))
		known = knownViews.Add(hash, knownView{*p, t.layout, to})
	}
	return known.to, 0
}

// history returns, oldest first, the origins that roots lead back to through tensors that follow accepts.
func history(roots []*Tensor, follow func(*Tensor) bool) []*origin {
	var found []*origin
	seen := map[*origin]bool{}
	visit := func(tensors []*Tensor) {
		for _, t := range tensors {
			if t.origin != nil && follow(t) && !seen[t.origin] {
				seen[t.origin] = true
				found = append(found, t.origin)
			}
		}
	}
	visit(roots)
	for i := 0; i < len(found); i++ {
		visit(found[i].in)
	}
	slices.SortFunc(found, func(a, b *origin) int { return cmp.Compare(a.serial, b.serial) })
	return found
}
