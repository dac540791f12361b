package tensor

import (
	"hash/maphash"
	"reflect"
	"slices"

	"github.com/slope/slope/internal/cache"
	"github.com/slope/slope/internal/ir"
)

// A composite is an op defined by other ops. Its value holds its parameters. It is traced once
// for each set of operand types, runs as one fused plan even in eager mode, and is one node in a graph.
type composite interface {
	comparable
	define(x []*Tensor) []*Tensor
}

// A gradRule gives the gradient of each operand that is needed, from those of the results.
// A nil gradient is zero. A composite with no grad method gets the derivative of its definition.
type gradRule func(in, out, g []*Tensor, need []bool) []*Tensor

// The methods that a composite may also have.
type (
	hasGrad interface {
		grad(in, out, g []*Tensor, need []bool) []*Tensor
	}
	// attr describes the op to devices that have a tuned kernel for it.
	hasAttr interface{ attr() any }
	hasName interface{ name() string }
)

// rules is what the front end keeps on an ir.Func.
type rules struct {
	grad gradRule
	// batch computes a Custom op over a leading axis that every operand has.
	batch func(in []*Tensor) []*Tensor
	// opaque says that a rule, here or in the body, is a user's closure, whose trace must not be cached.
	opaque bool
	// recompute says that the backward pass shares no value with the forward one.
	recompute bool
	// rowMajor says that an eager call writes every result, in row-major order.
	rowMajor bool
	// runsAs, if set, is a longer-lived Func with the same body, whose plans this one uses.
	runsAs *ir.Func
	plans  *cache.Table[eagerPlan]
}

func rulesOf(f *ir.Func) *rules { return f.Rules.(*rules) }

func newFunc(f ir.Func, r rules) *ir.Func {
	r.plans = cache.New[eagerPlan](8)
	f.Rules = &r
	if f.Body != nil {
		f.Results = ir.Types(f.Body.Outputs)
		for _, n := range f.Body.Nodes {
			if n.Func != nil {
				f.Ordered = f.Ordered || n.Func.Ordered
				r.opaque = r.opaque || rulesOf(n.Func).opaque
			}
		}
	}
	return ir.NewFunc(f)
}

// A closure is a traced function with the tensors that it captured, which are its last operands.
type closure struct {
	fn       *ir.Func
	captured []*Tensor
}

// traceClosure traces body on operands of the types of in. The result can run on any device.
func traceClosure(f ir.Func, r rules, in []*Tensor, body func(x []*Tensor) []*Tensor) closure {
	tr := newTrace()
	tr.cached = true
	defer tr.close()
	for _, t := range in {
		tr.input(t.layout, CPU)
	}
	var captured []*Tensor
	f.Body, captured = tr.graph(body(slices.Clone(tr.inputs)))
	return closure{newFunc(f, r), captured}
}

func (c closure) operands(in []*Tensor) []*Tensor {
	if len(c.captured) == 0 {
		return in
	}
	d := deviceOf(in)
	all := slices.Clone(in)
	for _, t := range c.captured {
		all = append(all, t.To(d))
	}
	return all
}

func (c closure) call(in []*Tensor) []*Tensor { return applyFunc(c.fn, nil, c.operands(in)) }

// accepts reports whether c was traced for the types of in.
func (c closure) accepts(in []*Tensor) bool {
	inputs := c.fn.Body.Inputs
	return slices.EqualFunc(inputs[:len(inputs)-len(c.captured)], in, func(n *ir.Node, t *Tensor) bool {
		return n.Type.Equal(t.layout.Type)
	})
}

func hashTypes(h uint64, tensors []*Tensor) uint64 {
	for i, t := range tensors {
		if t == nil {
			fail("operand %d is a nil tensor", i)
		}
		h = ir.Mix(h, t.given().layout.TypeHash())
	}
	return h
}

// A definition is a composite traced for some operand types.
type definition struct {
	key any
	closure
}

var (
	definitions = cache.New[definition](4096)
	hashSeed    = maphash.MakeSeed()
)

// call applies a composite that has one result.
func call[C composite](c C, x ...*Tensor) *Tensor {
	d := define(c, x)
	return apply(&ir.Prim{Op: ir.Call, Func: d.fn}, d.operands(x)...)
}

// callAll applies a composite that has any number of results.
func callAll[C composite](c C, x ...*Tensor) []*Tensor { return define(c, x).call(x) }

func define[C composite](c C, x []*Tensor) closure {
	// A type's address is quicker to hash than its descriptor.
	kind := uint64(reflect.ValueOf(reflect.TypeFor[C]()).Pointer())
	hash := hashTypes(kind+maphash.Comparable(hashSeed, c), x)
	d := definitions.Find(hash, func(d *definition) bool {
		key, ok := d.key.(C)
		return ok && key == c && d.accepts(x)
	})
	if d == nil {
		d = definitions.Add(hash, definition{c, traceComposite(c, c.define, x)})
	}
	return d.closure
}

func traceComposite(c any, body func([]*Tensor) []*Tensor, x []*Tensor) closure {
	f, r := ir.Func{Name: reflect.TypeOf(c).Name()}, rules{}
	if c, ok := c.(hasGrad); ok {
		r.grad = c.grad
	}
	if c, ok := c.(hasAttr); ok {
		f.Attr = c.attr()
	}
	if c, ok := c.(hasName); ok {
		f.Name = c.name()
	}
	return traceClosure(f, r, x, body)
}

// one is the result list of a composite or a rule that has a single result.
func one(t *Tensor) []*Tensor { return []*Tensor{t} }
