package tensor_test

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/slope/slope/tensor"
)

// addAndSwap takes (a, b) to (b + step, a), so one result is an operand as it is.
var addAndSwap = tensor.FuseUpdate("addAndSwap", func(v []*tensor.Tensor, step *tensor.Tensor) []*tensor.Tensor {
	return []*tensor.Tensor{v[1].Add(step), v[0]}
})

func pairOfVars() []*tensor.Var {
	return []*tensor.Var{tensor.NewState(tensor.Zeros(tensor.Float32, 2000)), tensor.NewState(tensor.Zeros(tensor.Float32, 2000))}
}

func wantAll(t *testing.T, what string, x *tensor.Tensor, want int) {
	t.Helper()
	if got := tensor.Values[int](x); slices.Min(got) != want || slices.Max(got) != want {
		t.Errorf("%s: got %d to %d, want %d", what, slices.Min(got), slices.Max(got), want)
	}
}

func TestAnUpdateLeavesWhatWasReadAlone(t *testing.T) {
	one := tensor.Ones(tensor.Float32)
	for name, start := range map[string]func(func(*tensor.Pass, int) *tensor.Tensor, ...tensor.Option) *tensor.Func[int, *tensor.Tensor]{
		"eager": tensor.Eager[int, *tensor.Tensor], "compiled": tensor.Compile[int, *tensor.Tensor],
	} {
		vars := pairOfVars()
		// It reads the first Var after so many of its two updates, or not at all.
		step := start(func(p *tensor.Pass, readAt int) (read *tensor.Tensor) {
			for i := range 3 {
				if i == readAt {
					read = p.Get(vars[0])
				}
				if i < 2 {
					addAndSwap(p, vars, one)
				}
			}
			return read
		})
		seen := map[*tensor.Tensor]int{}
		for i := range 60 {
			readAt := i % 7
			read, err := step.Run(t.Context(), readAt)
			if err != nil {
				t.Fatal(err)
			}
			if read != nil {
				seen[read] = i + min(readAt, 1)
			} else if i%3 == 0 {
				seen[vars[1].Value()] = i + 1
			}
		}
		for x, want := range seen {
			wantAll(t, name, x, want)
		}
	}
}

func TestAFailedRunUndoesItsUpdate(t *testing.T) {
	vars := pairOfVars()
	for i := range 6 {
		err := tensor.Do(t.Context(), func(p *tensor.Pass) {
			addAndSwap(p, vars, tensor.Ones(tensor.Float32))
			if i >= 4 {
				addAndSwap(p, vars, tensor.Ones(tensor.Float64, 1))
			}
		})
		if failed := err != nil && strings.Contains(err.Error(), "float64[2000] for Var 0"); failed != (i >= 4) {
			t.Errorf("run %d gave the error %v", i, err)
		}
	}
	wantAll(t, "the first", vars[0].Value(), 2)
	wantAll(t, "the second", vars[1].Value(), 2)
}

func TestConcurrentUpdatesAllCount(t *testing.T) {
	vars := pairOfVars()
	var all sync.WaitGroup
	for i := range 4 {
		start := tensor.Eager[*tensor.Tensor, struct{}]
		if i == 0 {
			start = tensor.Compile[*tensor.Tensor, struct{}]
		}
		step := start(func(p *tensor.Pass, by *tensor.Tensor) (none struct{}) {
			addAndSwap(p, vars, by)
			return none
		})
		all.Go(func() {
			for range 100 {
				if _, err := step.Run(t.Context(), tensor.Ones(tensor.Float32)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	wantAll(t, "the first", vars[0].Value(), 200)
	wantAll(t, "the second", vars[1].Value(), 200)
}
