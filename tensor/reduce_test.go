package tensor_test

import (
	"math"
	"testing"

	"github.com/slope/slope/tensor"
)

func TestArgMaxOverLargeAxesFindsTheFirst(t *testing.T) {
	const rows, columns = 70, 301
	for _, c := range []struct {
		marks map[int]float64 // by place in one sample
		want  int64
	}{
		{nil, 0},
		{map[int]float64{rows*columns - 1: 1}, rows*columns - 1},
		{map[int]float64{400: 1, 5000: 2, 5003: 2, 9030: 2}, 5000},
		{map[int]float64{7: math.Inf(1), 9001: math.NaN(), 9030: math.NaN()}, 9001},
	} {
		values := make([]float64, rows*columns)
		for place, v := range c.marks {
			values[place] = v
		}
		x := tensor.FromSlice(values).Reshape(rows, 1, columns)
		both := tensor.Concat(1, tensor.Zeros(x.DType(), x.Shape()...), x)
		wantSame(t, "ArgMax", x.ArgMax().Reshape(1), []int64{c.want})
		wantSame(t, "ArgMin around a kept axis", both.Neg().ArgMin(0, 2), []int64{0, c.want})
	}
}
