package vec

import (
	"math"
	"testing"

	"github.com/slope/slope/internal/ir"
)

var (
	indexLasts = []int{0, 9, math.MaxInt32, 1 << 40}
	indexSteps = []int{0, 1, 2, 4, 8, 12, -4, 1 << 33}
)

// indexFunc copies the byte that an index picks from argument 0. It holds live pointers, to vary the registers.
func indexFunc(m machine, d ir.DType, last, step, live int) *Func {
	f := m.newFunc()
	outs := []Ptr{f.Arg(2)}
	for range live {
		outs = append(outs, f.Arg(2))
	}
	one := Mem{DType: ir.Uint8, Ptr: f.Indexed(f.Arg(0), Mem{DType: d, Ptr: f.Arg(1)}, last, step), Stride: 1, N: 1}
	v := f.Load(one)
	for _, one.Ptr = range outs {
		f.Store(one, v)
	}
	return f
}

// The table is placed so that only the right address holds the mark.
func TestIndexedClamps(t *testing.T) {
	onMachines(t, Available(), func(t *testing.T, m machine) {
		mark, live := columnOf([]ir.Scalar{ir.IntScalar(ir.Uint8, 0xa5)}), 0
		for _, d := range []ir.DType{ir.Int32, ir.Int64} {
			for _, last := range indexLasts {
				for _, step := range indexSteps {
					live = (live + 1) % 13
					k := compile(t, indexFunc(m, d, last, step, live))
					for _, index := range append(edges(d), ir.IntScalar(d, int64(last)), ir.IntScalar(d, int64(last)+1)) {
						in, out := columnOf([]ir.Scalar{index}), newColumn(ir.Uint8, 1)
						args := []uint64{mark.address() - uint64(int64(step)*min(max(index.Int(), 0), int64(last))), in.address(), out.address()}
						if k.Call(&args[0]); out.at(0) != mark.at(0) {
							t.Fatalf("index%s of [0, %d] with a step of %d is misplaced", show(in.at(0)), last, step)
						}
					}
				}
			}
		}
	})
}
