package cpu_test

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/tensor"
)

// A formDevice lists the keys of the forms that its programs ask for.
type formDevice struct {
	modelDevice
	keys []string
}

func (d *formDevice) Alloc(bytes int) (*ir.Buffer, error) {
	b, err := d.modelDevice.Alloc(bytes)
	b.Device = d
	return b, err
}

func (d *formDevice) Compile(g *ir.Graph, spec *ir.Spec) (ir.Program, error) {
	p, err := d.Device.Compile(g, spec)
	if err == nil {
		for _, f := range p.(ir.Preparer).Forms() {
			d.keys = append(d.keys, f.Key)
		}
	}
	return p, err
}

// A convCase is a convolution of x, which is (batch, in, height, width), with square kernels.
type convCase struct {
	x                          [4]int
	out, size, stride, padding int
	form                       string // how the key starts, on AVX-512 and the others alike
}

// want computes c by its definition.
func (c convCase) want(x, w []float64) (y []float64) {
	in, height, width := c.x[1], c.x[2], c.x[3]
	for image := range slices.Chunk(x, in*height*width) {
		for filter := range slices.Chunk(w, in*c.size*c.size) {
			for top := -c.padding; top+c.size <= height+c.padding; top += c.stride {
				for left := -c.padding; left+c.size <= width+c.padding; left += c.stride {
					sum := 0.0
					for i := max(top, 0); i < min(top+c.size, height); i++ {
						for j := max(left, 0); j < min(left+c.size, width); j++ {
							for k := range in {
								sum += image[(k*height+i)*width+j] * filter[(k*c.size+i-top)*c.size+j-left]
							}
						}
					}
					y = append(y, max(sum, -1))
				}
			}
		}
	}
	return y
}

func TestConvolutionsWithSteadyWeights(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	for _, c := range []convCase{
		{[4]int{1, 3, 19, 17}, 5, 7, 2, 3, "panels"},
		{[4]int{1, 70, 5, 3}, 130, 1, 1, 0, "panels"},
		{[4]int{1, 530, 13, 11}, 260, 1, 1, 0, "panels"},
		{[4]int{1, 1000, 5, 5}, 70, 3, 2, 1, "panels"},
		{[4]int{1, 260, 7, 9}, 150, 3, 1, 1, "winograd"},
		{[4]int{1, 260, 4, 34}, 128, 3, 1, 0, "winograd2"},
		{[4]int{3, 33, 14, 19}, 70, 3, 1, 2, "winograd4"},
		{[4]int{1, 32, 32, 24}, 32, 3, 1, 1, "winograd4"},
	} {
		x := tensor.Normal(tensor.NewKey(1), tensor.Float32, c.x[:]...)
		w := tensor.Normal(tensor.NewKey(2), tensor.Float32, c.out, c.x[1], c.size, c.size).Div(float64(c.size) * math.Sqrt(float64(c.x[1])))
		want := c.want(tensor.Values[float64](x), tensor.Values[float64](w))
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			eachISA(t, func(t *testing.T, isa ir.Device) {
				d := &formDevice{modelDevice: modelDevice{Device: isa}}
				w := w.To(d)
				y, err := tensor.Compile(func(_ *tensor.Pass, x *tensor.Tensor) *tensor.Tensor {
					return tensor.Maximum(tensor.Conv(x, w, nil, tensor.ConvOptions{Stride: []int{c.stride}, Padding: []int{c.padding}}), -1)
				}).Run(t.Context(), x.To(d))
				if err != nil {
					t.Fatal(err)
				}
				if len(d.keys) != 1 || !strings.HasPrefix(d.keys[0], c.form) {
					t.Errorf("the forms are %q, want one of %s", d.keys, c.form)
				}
				// The results have a variance of 1.
				if got := tensor.Values[float64](y); !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 3e-5 }) {
					t.Error("the result is wrong")
				}
			})
		})
	}
}
