package cpu_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"github.com/slope/slope/internal/cpu"
	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/tensor"
)

// Random graphs are too small for most ways of blocking a Dot. These shapes
// reach them, with whole numbers, whose sums are the same in any order.
func TestLargeProducts(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	rng := rand.New(rand.NewPCG(1, 2))
	draw := func(n int) []float32 {
		values := make([]float32, n)
		for i := range values {
			values[i] = float32(rng.IntN(7) - 3)
		}
		return values
	}
	ref := func(values []float32) ir.Ref {
		return ir.Ref{Buffer: &ir.Buffer{Device: cpu.Host, Host: unsafe.Pointer(&values[0])}}
	}
	for _, size := range [][3]int{{9, 21, 9001}, {401, 1100, 131}, {13, 701, 403}, {5, 301, 203}, {27, 250, 99}, {500, 70, 150}, {70, 130, 2300}, {1030, 512, 3}} {
		m, n, k := size[0], size[1], size[2]
		for _, orders := range [][2][]int{{nil, nil}, {nil, {2, 0, 1}}, {{1, 0, 2}, nil}} {
			var g ir.Graph
			types := []ir.Type{{DType: ir.Float32, Shape: []int{m, k, 1}}, {DType: ir.Float32, Shape: []int{1, k, n}}}
			product := g.Add(&ir.Prim{Op: ir.Dot, Axes: 1 << 1, Axis: -1}, g.Input(types[0]), g.Input(types[1]))
			g.Outputs = []*ir.Node{g.Add(&ir.Prim{Op: ir.Abs}, product)}
			la, lb := ir.Dense(types[0], orders[0]), ir.Dense(types[1], orders[1])
			a, b, want := draw(m*k), draw(k*n), make([]float32, m*n)
			for at := range want {
				row, column := a[at/n*la.Strides[0]:], b[at%n*lb.Strides[2]:]
				var sum float32
				for i := range k {
					sum += row[i*la.Strides[1]] * column[i*lb.Strides[1]]
				}
				want[at] = max(sum, -sum)
			}
			t.Run(fmt.Sprint(size, orders), func(t *testing.T) {
				eachISA(t, func(t *testing.T, d ir.Device) {
					program, err := d.Compile(&g, &ir.Spec{Inputs: []*ir.Layout{la, lb}})
					if err != nil {
						t.Fatal(err)
					}
					got := draw(m * n)
					if err := program.Run(t.Context(), []ir.Ref{ref(a), ref(b)}, []ir.Ref{ref(got)}); err != nil || !slices.Equal(got, want) {
						t.Errorf("the product is wrong (error %v)", err)
					}
				})
			})
		}
	}
}

// A long epilogue is done while the next tile is multiplied.
func TestProductsWithLongEpilogues(t *testing.T) {
	for _, size := range [][4]int{{1, 131, 70, 90}, {3, 61, 9, 37}, {2, 64, 130, 128}} {
		batch, m, k, n := size[0], size[1], size[2], size[3]
		draw := func(seed uint64, shape ...int) *tensor.Tensor {
			return tensor.RandInt(tensor.NewKey(seed), tensor.Int32, 1, 5, shape...).Cast(tensor.Float32)
		}
		a, b, c := draw(1, batch, m+1, k), draw(2, k, n), draw(3, batch, m, n)
		as, bs, cs := tensor.Values[float32](a), tensor.Values[float32](b), tensor.Values[float32](c)
		want := make([]float32, len(cs))
		for at := range want {
			row := at/n + at/(m*n)
			var sum float32
			for i := range k {
				sum += as[row*k+i] * bs[i*n+at%n]
			}
			want[at] = float32(math.Sqrt(float64(sum))) / (sum/cs[at] + cs[at/n%m*n])
		}
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			eachISA(t, func(t *testing.T, isa ir.Device) {
				d := &modelDevice{Device: isa}
				got, err := tensor.Compile(func(_ *tensor.Pass, in [3]*tensor.Tensor) *tensor.Tensor {
					sum := in[0].Slice(1, 0, m).MatMul(in[1])
					return sum.Sqrt().Div(sum.Div(in[2]).Add(in[2].Select(0, 0).Narrow(1, 0, 1)))
				}).Run(t.Context(), [3]*tensor.Tensor{a.To(d), b.To(d), c.To(d)})
				if err != nil || !slices.Equal(tensor.Values[float32](got), want) {
					t.Errorf("the result is wrong (error %v)", err)
				}
			})
		})
	}
}
