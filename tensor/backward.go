package tensor

import (
	"slices"

	"github.com/slope/slope/internal/cache"
	"github.com/slope/slope/internal/ir"
)

// Track returns t as a leaf, at which [Tensor.Backward] reports a gradient.
// Gradients also flow on into t's own history: Detach first to drop that.
func (t *Tensor) Track() *Tensor {
	if !t.DType().IsFloat() {
		fail("only floats have gradients, and this is %v", t.layout.Type)
	}
	leaf := t.alias(oldest(t.since, serials.Add(1)))
	leaf.origin.leaf = true
	return leaf
}

// alias returns a new tensor with t's value, tracked since the given serial number.
func (t *Tensor) alias(since uint64) *Tensor {
	return (&Tensor{layout: t.layout, ref: t.ref, trace: t.trace}).sameAs(t, since)
}

// Tracked reports whether t depends on a leaf, and so has gradients.
func (t *Tensor) Tracked() bool { return t.given().since != 0 }

// Detach returns t's value as a constant, through which no gradient flows.
func (t *Tensor) Detach() *Tensor {
	if t.given().trace == nil && t.stamp() != 0 {
		return t.alias(0)
	}
	if t.trace == nil {
		return t.plain()
	}
	return apply(&ir.Prim{Op: ir.Detach}, t)
}

// Backward returns the gradients of t at the leaves and Vars that it depends on. If t has more than
// one element it needs a seed of its shape, and the gradients are those of the sum of t times seed.
// They are tracked in turn, so they can be differentiated again. Backward changes nothing, and can be repeated.
func (t *Tensor) Backward(seed ...*Tensor) *Grads {
	switch {
	case !t.Tracked():
		fail("this %v tensor depends on no tracked tensor or trainable Var: call Track on an input, or read a Var through the Pass; "+
			"NoGrad, ArgMax and the end of a run each cut the history", t.layout.Type)
	case len(seed) > 1:
		fail("got %d seeds, want at most one", len(seed))
	case len(seed) == 0 && t.Size() != 1:
		fail("shape %v is not a single value: reduce it, or pass a seed", t.shape())
	case len(seed) == 0:
		seed = one(Ones(t.DType(), t.shape()...))
	}
	leaves, grads := gradients(one(t), seed, nil)
	result := &Grads{hidden: hiddenLeaves(t)}
	for i, leaf := range leaves {
		result.add(leafKey(leaf), grads[i].To(leaf.Device()))
	}
	return result
}

// hiddenLeaves returns the keys of the leaves that t depends on through the input of
// a transform that it is inside. A backward pass stops at that input, and misses their share.
func hiddenLeaves(t *Tensor) []any {
	if t.trace == nil || t.trace.outside == nil {
		return nil
	}
	var keys []any
	flows := func(x *Tensor) bool { return x.DType().IsFloat() && x.origin.prim.Op != ir.Detach }
	for roots, outside := one(t), false; len(roots) > 0; outside = true {
		reached := roots
		for _, o := range history(roots, flows) {
			if reached = append(reached, o.in...); o.leaf && outside {
				keys = append(keys, leafKey(o.out[0]))
			}
		}
		roots = nil
		for _, x := range reached {
			if x.trace != nil && x.trace.outside[x] != nil {
				roots = append(roots, x.trace.outside[x])
			}
		}
	}
	return keys
}

// gradients differentiates roots at the given leaves, or, if wrt is nil, at all that they depend on.
// It returns the leaves that it reached.
func gradients(roots, seeds, wrt []*Tensor) (leaves, grads []*Tensor) {
	var first uint64
	asked := make(map[*origin]bool, len(wrt))
	for _, leaf := range wrt {
		first, asked[leaf.origin] = oldest(first, leaf.origin.serial), true
	}
	origins := history(roots, func(t *Tensor) bool { return t.Tracked() && t.origin.serial >= first })

	t, cacheable := new(tape), len(origins) <= maxFusedSteps && !findingNaN()
	var values []*Tensor
	slots := make(map[*Tensor]int, 2*len(origins))
	slotsOf := func(tensors []*Tensor) []int {
		list := make([]int, len(tensors))
		for i, x := range tensors {
			slot, ok := slots[x]
			if !ok {
				slot, slots[x] = len(values), len(values)
				values, t.active = append(values, x), append(t.active, false)
			}
			list[i] = slot
		}
		return list
	}
	for _, o := range origins {
		wanted := o.leaf && (wrt == nil || asked[o])
		step := tapeStep{prim: &o.prim, source: o.source}
		if slices.ContainsFunc(o.in, func(x *Tensor) bool { slot, ok := slots[x]; return ok && t.active[slot] }) {
			step.in, step.out = slotsOf(o.in), slotsOf(o.out)
			t.steps = append(t.steps, step)
			cacheable = cacheable && (o.prim.Func == nil || !rulesOf(o.prim.Func).opaque)
		} else if wanted {
			step.out = slotsOf(o.out)
		}
		for i, slot := range step.out {
			t.active[slot] = o.out[i].Tracked()
		}
		if wanted {
			leaves, t.wanted = append(leaves, o.out[0]), append(t.wanted, step.out[0])
		}
	}
	t.roots = slotsOf(roots)
	seeds = slices.Clone(seeds)
	for i, root := range roots {
		if !slices.Equal(seeds[i].shape(), root.shape()) {
			fail("the seed has shape %v, want %v", seeds[i].shape(), root.shape())
		}
		seeds[i] = seeds[i].Cast(root.DType())
	}

	if operands := slices.Concat(values, seeds); cacheable && len(leaves) > 0 && runsAsOne(operands) {
		return leaves, t.fused(operands)
	}
	for i, root := range roots {
		if seeds[i].isHostValue() {
			seeds[i] = seeds[i].beside(root)
		}
	}
	return leaves, t.backwardOrZero(values, seeds)
}

func (t *tape) backwardOrZero(values, seeds []*Tensor) []*Tensor {
	grads := t.backward(values, seeds)
	for i, g := range grads {
		if g == nil {
			grads[i] = zeros(values[t.wanted[i]])
		}
	}
	return grads
}

// runsAsOne reports whether operands are concrete and can be given to one program.
func runsAsOne(operands []*Tensor) bool {
	d := leader(operands).Device()
	return !slices.ContainsFunc(operands, func(t *Tensor) bool {
		return t.trace != nil || t.Device() != d && !t.isHostValue()
	})
}

// An eager backward pass of up to this many steps is compiled as a whole. Loops meet the same
// one again and again, and its temporaries, which no user can reach, then fuse and share memory.
const maxFusedSteps = 4096

// A sweep is a whole backward pass as one op.
type sweep struct {
	tape tape
	closure
}

var sweeps = cache.New[sweep](64)

// fused is backward as one cached op, whose operands are the values and then the seeds.
func (t *tape) fused(operands []*Tensor) []*Tensor {
	hash := hashTypes(0, operands)
	for _, s := range t.steps {
		hash = ir.Mix(hash+uint64(s.in[0]), s.prim.Hash())
	}
	s := sweeps.Find(hash, func(s *sweep) bool { return s.tape.equal(t) && s.accepts(operands) })
	if s == nil {
		// A step's prim is part of an origin, which the cache must not keep alive.
		for i, step := range t.steps {
			t.steps[i].prim = new(*step.prim)
		}
		n := len(t.active)
		s = sweeps.Add(hash, sweep{*t, traceClosure(ir.Func{Name: "backward"}, rules{}, operands, func(x []*Tensor) []*Tensor {
			return t.backwardOrZero(x[:n], x[n:])
		})})
	}
	return s.call(operands)
}

func (t *tape) equal(u *tape) bool {
	return slices.Equal(t.active, u.active) && slices.Equal(t.roots, u.roots) && slices.Equal(t.wanted, u.wanted) &&
		slices.EqualFunc(t.steps, u.steps, func(a, b tapeStep) bool {
			return a.prim.Equal(b.prim) && slices.Equal(a.in, b.in) && slices.Equal(a.out, b.out)
		})
}
