package cpu_test

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/slope/slope/internal/cpu"
	"github.com/slope/slope/internal/ir"
	"github.com/slope/slope/internal/vec"
)

// Random graphs are too small for the paths that these tests reach.

// An array is row-major elements with their type.
type array struct {
	ir.Type
	ir.Ref
}

func arrayOf[T any](d ir.DType, values []T, shape ...int) array {
	return array{ir.Type{DType: d, Shape: shape}, ir.Ref{Buffer: &ir.Buffer{Device: cpu.Host, Host: unsafe.Pointer(&values[0])}}}
}

// apply returns the elements of p's result.
func apply[T any](t *testing.T, d ir.Device, p ir.Prim, in ...array) ([]T, error) {
	t.Helper()
	var g ir.Graph
	var refs []ir.Ref
	spec := &ir.Spec{Outputs: []ir.OutputSpec{{RowMajor: true}}}
	for _, x := range in {
		g.Input(x.Type)
		spec.Inputs, refs = append(spec.Inputs, ir.Dense(x.Type, nil)), append(refs, x.Ref)
	}
	g.Outputs = []*ir.Node{g.Add(&p, g.Inputs...)}
	if p.Op == ir.Call {
		g.Outputs[0] = g.Add(&ir.Prim{Op: ir.Result}, g.Outputs[0])
	}
	program, err := d.Compile(&g, spec)
	if err != nil {
		t.Fatal(err)
	}
	result := g.Outputs[0].Type
	out, err := d.Alloc(result.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	err = program.Run(t.Context(), refs, []ir.Ref{{Buffer: out}})
	values := make([]T, result.Size())
	return values, errors.Join(err, d.Read(unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), result.Bytes()), ir.Ref{Buffer: out}))
}

func expect[T comparable](t *testing.T, d ir.Device, want []T, p ir.Prim, in ...array) {
	t.Helper()
	if got, err := apply[T](t, d, p, in...); err != nil || !slices.Equal(got, want) {
		t.Errorf("%v (length %d, step %d) of %v is wrong (error %v)", p.Op, p.Len, p.Step, in[0].Type, err)
	}
}

func filled[T any](n int, value func(i int) T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = value(i)
	}
	return values
}

func testSort[T cmp.Ordered](t *testing.T, d ir.DType, value func(i int) T) {
	isNaN := func(x T) bool { return x != x } //nolint:staticcheck // T may be a float
	for _, n := range []int{47, 48, 3000} {
		x := filled(n, value)
		for _, step := range []int{1, -1} {
			want := filled(n, func(i int) int64 { return int64(i) })
			slices.SortStableFunc(want, func(i, j int64) int {
				if isNaN(x[i]) != isNaN(x[j]) {
					i, j = j, i // Go puts a NaN first
				}
				return step * cmp.Compare(x[i], x[j])
			})
			for _, k := range []int{1, 5, n / 3, n} {
				expect(t, cpu.Host, want[:k], ir.Prim{Op: ir.ArgSort, Len: k, Step: step}, arrayOf(d, x, n))
			}
		}
	}
}

func TestLongSorts(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	edges := []float64{0, math.Copysign(0, -1), math.Inf(1), math.Inf(-1), math.NaN(), math.Copysign(math.NaN(), -1)}
	float := func(int) float64 {
		// Many values are equal, and many differ only in their last bits.
		return []float64{edges[rng.IntN(len(edges))], rng.NormFloat64(), -1 - float64(rng.IntN(500))*0x1p-52}[rng.IntN(3)]
	}
	testSort(t, ir.Float64, float)
	testSort(t, ir.Float32, func(i int) float32 { return float32(float(i)) })
	testSort(t, ir.Int64, func(int) int64 { return int64(rng.Uint64()) >> rng.IntN(64) })
	testSort(t, ir.Uint64, func(int) uint64 { return rng.Uint64() >> rng.IntN(64) })
	testSort(t, ir.Int8, func(int) int8 { return int8(rng.Uint32()) })
	testSort(t, ir.Int32, func(i int) int32 { return int32(i) })
}

func TestIndexingDownTallTables(t *testing.T) {
	const rows, columns = 3001, 203
	rng := rand.New(rand.NewPCG(1, 2))
	x := filled(rows*columns, func(int) float32 { return float32(rng.IntN(100)) })
	index := filled(len(x), func(int) int32 { return rng.Int32N(rows+4) - 2 })
	gathered, added, sums := make([]float32, len(x)), slices.Clone(x), slices.Clone(x)
	for i, row := range index {
		at := int(min(max(row, 0), rows-1))*columns + i%columns
		gathered[i], added[at] = x[at], added[at]+x[i]
		if i >= columns {
			sums[i] += sums[i-columns]
		}
	}
	table, places := arrayOf(ir.Float32, x, rows, columns), arrayOf(ir.Int32, index, rows, columns)
	eachISA(t, func(t *testing.T, d ir.Device) {
		expect(t, d, gathered, ir.Prim{Op: ir.Gather}, table, places)
		expect(t, d, added, ir.Prim{Op: ir.ScatterAdd}, table, places, table)
		expect(t, d, sums, ir.Prim{Op: ir.CumSum}, table)
	})
}

func TestCumSumOfATransposeAlongOnePlace(t *testing.T) {
	const side = 20
	var g ir.Graph
	x := g.Input(ir.Type{DType: ir.Float32, Shape: []int{side, side, 1}})
	g.Outputs = []*ir.Node{g.Add(&ir.Prim{Op: ir.CumSum, Axis: 2}, x)}
	program, err := cpu.Host.Compile(&g, &ir.Spec{Inputs: []*ir.Layout{ir.Dense(x.Type, []int{1, 0, 2})}})
	if err != nil {
		t.Fatal(err)
	}
	in, got := filled(side*side, func(i int) float32 { return float32(i%side*side + i/side) }), make([]float32, side*side)
	err = program.Run(t.Context(), []ir.Ref{arrayOf(ir.Float32, in).Ref}, []ir.Ref{arrayOf(ir.Float32, got).Ref})
	if want := filled(side*side, func(i int) float32 { return float32(i) }); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v (error %v), want %v", got, err, want)
	}
}

func TestCheckFindsOneBadElementAmongMany(t *testing.T) {
	const n = 50001
	eachISA(t, func(t *testing.T, d ir.Device) {
		for _, bad := range []int64{-4, 7, math.MinInt64, 1 << 32} {
			for _, at := range []int{0, n / 2, n - 1} {
				probe := filled(n, func(i int) int64 { return int64(i%10 - 3) })
				probe[at] = bad
				x := arrayOf(ir.Int64, probe, n)
				_, err := apply[int64](t, d, ir.Prim{Op: ir.Check, Start: -3, Len: 10, Text: "%d"}, x, x)
				if err == nil || err.Error() != fmt.Sprint(bad) {
					t.Errorf("with %d at %d, got the error %v", bad, at, err)
				}
			}
		}
	})
}

// A streaming store faults unless it is aligned, which only some of these rows are.
func TestResultsThatOutgrowTheCache(t *testing.T) {
	for _, columns := range []int{5, 4096, 4099, 300001} {
		rows := 4<<20/columns + 3
		column, row := filled(rows, func(i int) int64 { return int64(i * columns) }), filled(columns, func(i int) int64 { return int64(i) })
		want := filled(rows*columns, func(i int) int64 { return int64(i) })
		for _, isa := range vec.Available() {
			if isa != vec.Portable {
				expect(t, onISA{cpu.Host, isa}, want, ir.Prim{Op: ir.Add}, arrayOf(ir.Int64, column, rows, 1), arrayOf(ir.Int64, row, columns))
			}
		}
	}
}

func testGatheredRows[T int16 | float32 | float64](t *testing.T, dtype ir.DType, planes, columns int) {
	const places = 7
	rows := 32<<20/dtype.Size()/columns/planes + 3
	table, index := filled(planes*places*columns, func(i int) T { return T(i % 30011) }), filled(rows, func(i int) int64 { return int64(i * i % places) })
	want := filled(planes*rows*columns, func(i int) T {
		return table[(i/columns/rows*places+int(index[i/columns%rows]))*columns+i%columns]
	})
	for _, isa := range vec.Available() {
		if isa != vec.Portable {
			expect(t, onISA{cpu.Host, isa}, want, ir.Prim{Op: ir.Gather, Axis: 1}, arrayOf(dtype, table, planes, places, columns), arrayOf(ir.Int64, index, 1, rows, 1))
		}
	}
}

func TestGatheredRowsThatOutgrowTheCache(t *testing.T) {
	testGatheredRows[int16](t, ir.Int16, 1, 777)
	testGatheredRows[float32](t, ir.Float32, 1, 3163)
	testGatheredRows[float32](t, ir.Float32, 3, 512)
	testGatheredRows[float32](t, ir.Float32, 3, 515)
	testGatheredRows[float64](t, ir.Float64, 1, 20001)
	testGatheredRows[float64](t, ir.Float64, 1, 1<<21+1)
}

func TestNarrowResultsThatOutgrowTheCache(t *testing.T) {
	const rows, columns = 8200, 4099
	count := filled(rows, func(i int) int32 { return int32(i) })
	want := filled(rows*columns, func(i int) bool { return i/columns < i%columns })
	if isa := vec.Best(); isa != vec.Portable {
		expect(t, cpu.Host, want, ir.Prim{Op: ir.Lt}, arrayOf(ir.Int32, count, rows, 1), arrayOf(ir.Int32, count, columns))
	}
}

func testNarrowRows[T int16 | float32 | float64](t *testing.T, d ir.Device, dtype ir.DType) {
	const planes, rows = 2, 37
	for _, n := range []int{2, 3, 5, 9, 12, 19, 35} {
		x := filled(planes*rows*n, func(i int) T { return T(i % 1000) })
		whole, row, column := arrayOf(dtype, x, planes, rows, n), arrayOf(dtype, x[1:], planes, 1, n), arrayOf(dtype, x[2:], rows, 1)
		ofRow := func(i int) T { return x[1+i/(rows*n)*n+i%n] }
		ofColumn := func(i int) T { return x[2+i/n%rows] }
		expect(t, d, filled(len(x), func(i int) T { return x[i] - ofRow(i) }), ir.Prim{Op: ir.Sub}, whole, row)
		expect(t, d, filled(len(x), func(i int) T { return ofColumn(i) - x[i] }), ir.Prim{Op: ir.Sub}, column, whole)
		chosen := filled(rows, func(i int) bool { return i%3 == 0 })
		want := filled(len(x), func(i int) T { return map[bool]T{true: ofRow(i), false: ofColumn(i)}[chosen[i/n%rows]] })
		expect(t, d, want, ir.Prim{Op: ir.Where}, arrayOf(ir.Bool, chosen, rows, 1), row, column)
	}
}

func TestBroadcastsAlongNarrowRows(t *testing.T) {
	eachISA(t, func(t *testing.T, d ir.Device) {
		testNarrowRows[int16](t, d, ir.Int16)
		testNarrowRows[float32](t, d, ir.Float32)
		testNarrowRows[float64](t, d, ir.Float64)
	})
}

func TestCumulativeOpsAlongDenseRows(t *testing.T) {
	const rows, n = 43, 29
	rng := rand.New(rand.NewPCG(1, 2))
	x := filled(rows*n, func(int) float32 { return []float32{-2, -1, 0.5, 1}[rng.IntN(4)] })
	factors := filled(rows*n, func(int) float32 { return float32(rng.IntN(3) - 1) })
	sums, products, recurring := slices.Clone(x), slices.Clone(x), slices.Clone(x)
	for i := range x {
		if i%n > 0 {
			sums[i], products[i], recurring[i] = sums[i-1]+x[i], products[i-1]*x[i], x[i]+factors[i]*recurring[i-1]
		}
	}
	in := arrayOf(ir.Float32, x, rows, n)
	recurrence := ir.NewFunc(ir.Func{Attr: ir.Recurrence{Axis: 1}, Results: []ir.Type{in.Type}})
	eachISA(t, func(t *testing.T, d ir.Device) {
		expect(t, d, sums, ir.Prim{Op: ir.CumSum, Axis: 1}, in)
		expect(t, d, products, ir.Prim{Op: ir.CumProd, Axis: 1}, in)
		expect(t, d, recurring, ir.Prim{Op: ir.Call, Func: recurrence}, in, arrayOf(ir.Float32, factors, rows, n))
	})
}
