package vec

import (
	"testing"

	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/internal/reference"
)

func TestReduce(t *testing.T) {
	onMachines(t, Available(), func(t *testing.T, m machine) {
		eachOp(m, func(op ir.Op, d ir.DType) {
			if op != ir.Add && op != ir.Mul && op != ir.Max && op != ir.Min {
				return
			}
			in := randomColumn(newRand(1), d, 50*m.lanes())
			out, _ := mapColumns(t, m, func(f *Func, vs []V) V { return f.Reduce(op, vs[0]) }, in)
			var tree func(first, stride int) ir.Scalar
			tree = func(first, stride int) ir.Scalar {
				if stride == m.lanes() {
					return in.at(first)
				}
				return reference.Elementwise(op, d, tree(first, 2*stride), tree(first+stride, 2*stride))
			}
			for i := range in.n {
				if want := tree(i-i%m.lanes(), 1); !agrees(op, out.at(i), want) {
					t.Fatalf("%v: element %d is%s, want%s", op, i, show(out.at(i)), show(want))
				}
			}
		})
	})
}

func transposeFunc(m machine, d ir.DType) *Func {
	f := m.newFunc()
	from, to := dense(f, d, f.Arg(0)), dense(f, d, f.Arg(1))
	rows := make([]V, m.lanes())
	for i := range rows {
		from.Offset = i * len(rows) * d.Size()
		rows[i] = f.Load(from)
	}
	for i, v := range f.Transpose(rows) {
		to.Offset = i * len(rows) * d.Size()
		f.Store(to, v)
	}
	return f
}

func TestTranspose(t *testing.T) {
	onMachines(t, Available(), func(t *testing.T, m machine) {
		n := m.lanes()
		for _, d := range m.dtypes() {
			in, out := randomColumn(newRand(1), d, n*n), newColumn(d, n*n)
			call(compile(t, transposeFunc(m, d)), in, out)
			for i := range n * n {
				if want := in.at(i%n*n + i/n); !same(out.at(i), want) {
					t.Fatalf("element %d is%s, want%s", i, show(out.at(i)), show(want))
				}
			}
		}
	})
}

func TestPermute(t *testing.T) {
	onMachines(t, Available(), func(t *testing.T, m machine) {
		r, n := newRand(1), m.lanes()
		for _, d := range m.dtypes() {
			in, from := randomColumn(r, d, 3*n), make([]int, n)
			for i := range from {
				from[i] = r.IntN(n)
			}
			out, _ := mapColumns(t, m, func(f *Func, vs []V) V { return f.Permute(vs[0], from) }, in)
			for i := range in.n {
				if want := in.at(i - i%n + from[i%n]); !same(out.at(i), want) {
					t.Fatalf("by %v, element %d is%s, want%s", from, i, show(out.at(i)), show(want))
				}
			}
		}
	})
}

// The kernel adds argument 1 to the lanes' numbers three times.
func TestIotaAndArguments(t *testing.T) {
	onMachines(t, Available(), func(t *testing.T, m machine) {
		for _, d := range m.dtypes()[1:] {
			f, out := m.newFunc(), newColumn(d, m.lanes())
			const far = -1 << 45
			p, sum := f.Arg(0), f.Var(f.Iota(d))
			f.Loop(0, func() { t.Error("the body of an empty loop was called") })
			f.Loop(3, func() {
				f.Set(sum, f.Apply(ir.Add, sum, f.Cast(f.ArgInt(1, ir.Int8), d)))
				f.Advance(p, far)
			})
			f.Advance(p, -3*far)
			f.Store(dense(f, d, p), sum)
			args := []uint64{out.address(), 0x12345678_9abcdefe}
			compile(t, f).Call(&args[0])
			for i := range out.n {
				if want := ir.IntScalar(d, int64(i)-6); out.at(i) != want {
					t.Fatalf("lane %d is%s, want%s", i, show(out.at(i)), show(want))
				}
			}
		}
	})
}

// Each body is a sine, which has a branch and a loop in it, of its own column or of the body before.
func TestInterleaveKeepsResults(t *testing.T) {
	onMachines(t, Available(), func(t *testing.T, m machine) {
		r := newRand(1)
		in := []column{randomColumn(r, m.float(), 256), randomColumn(r, m.float(), 256), randomColumn(r, m.float(), 256)}
		inTurn := func(_ *Func, n int, body func(int)) {
			for i := range n {
				body(i)
			}
		}
		for _, chained := range []bool{false, true} {
			run := func(each func(*Func, int, func(int))) column {
				out, _ := mapColumns(t, m, func(f *Func, x []V) V {
					each(f, len(x), func(i int) {
						if chained && i > 0 {
							x[i] = f.Apply(ir.Add, x[i], x[i-1])
						}
						x[i] = f.Apply(ir.Sin, x[i])
					})
					return f.MulAdd(x[0], x[1], x[2])
				}, in...)
				return out
			}
			got, want := run((*Func).Interleave), run(inTurn)
			for i := range want.n {
				if !same(got.at(i), want.at(i)) {
					t.Fatalf("element %d is%s, want%s", i, show(got.at(i)), show(want.at(i)))
				}
			}
		}
	})
}
