package cpu

import (
	"slices"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
)

// A grid cuts dims into blocks, each of which is a task. The last block
// along a dim may be short, so blocks come in a few shapes, its variants.
type grid struct {
	origin []address // of each operand, in the first block
	axes   []gridAxis
	shapes [][]int // by variant
	tasks  int
}

type gridAxis struct {
	dim   int
	count int
	short int   // the bit that the last block adds to its variant
	steps []int // for each operand, in bytes
}

// newGrid numbers the blocks with the dims nested in the given order, or as they are if that is nil.
func newGrid(dims, block, order []int) *grid {
	g := &grid{shapes: [][]int{block}, tasks: 1}
	if order == nil {
		order = ir.AllAxes(len(dims)).List()
	}
	for _, d := range slices.Backward(order) {
		axis := gridAxis{dim: d, count: ceilDiv(dims[d], block[d])}
		if rest := dims[d] % block[d]; rest != 0 {
			axis.short = len(g.shapes)
			for _, shape := range g.shapes[:axis.short] {
				g.shapes = append(g.shapes, ir.WithLen(shape, d, rest))
			}
		}
		if axis.count > 1 {
			g.axes, g.tasks = append(g.axes, axis), g.tasks*axis.count
		}
	}
	return g
}

// add adds an operand whose elements have the given size and strides.
func (g *grid) add(origin address, size int, strides []int) {
	g.origin = append(g.origin, address{})
	for i, axis := range g.axes {
		g.axes[i].steps = append(axis.steps, 0)
	}
	g.set(len(g.origin)-1, origin, size, strides)
}

// set replaces an operand.
func (g *grid) set(operand int, origin address, size int, strides []int) {
	g.origin[operand] = origin
	for _, axis := range g.axes {
		axis.steps[operand] = size * strides[axis.dim] * g.shapes[0][axis.dim]
	}
}

func (b *builder) addViews(g *grid, views ...compile.View) {
	b.grid = g
	for _, v := range views {
		g.add(b.address(v), v.DType.Size(), v.Strides)
	}
}

// sharing returns how many tasks in a row have the same block of an operand.
func (g *grid) sharing(operand int) int {
	tasks := 1
	for _, axis := range g.axes {
		if axis.steps[operand] != 0 {
			break
		}
		tasks *= axis.count
	}
	return tasks
}

// locate puts the address of each operand in the task's block in w.args, and returns its variant.
func (g *grid) locate(w *worker, task int) int {
	args := w.args[:len(g.origin)]
	for i, a := range g.origin {
		args[i] = uint64(uintptr(w.bases[a.base])) + uint64(a.offset)
	}
	return g.advance(args, task)
}

func (g *grid) advance(args []uint64, task int) (variant int) {
	for i := range g.axes {
		axis := &g.axes[i]
		at := int(uint32(task) % uint32(axis.count))
		task = int(uint32(task) / uint32(axis.count))
		if at == axis.count-1 {
			variant |= axis.short
		}
		for k, step := range axis.steps {
			args[k] += uint64(at * step)
		}
	}
	return variant
}

// A blocking chooses the shape of a grid's blocks.
type blocking struct{ dims, block, unit []int }

func newBlocking(dims []int) *blocking {
	ones := slices.Repeat([]int{1}, len(dims))
	return &blocking{dims, ones, slices.Clone(ones)}
}

// grow widens the block along the given dims, last first, until it holds about size of their points.
func (b *blocking) grow(dims []int, size int) {
	for _, d := range slices.Backward(dims) {
		others := ir.Size(ir.Permute(b.block, dims)) / b.block[d]
		if want := size / others; want > b.block[d] {
			b.block[d] = max(b.block[d], evenBlock(b.dims[d], want, b.unit[d]))
		}
		if b.block[d] < b.dims[d] {
			return
		}
	}
}

// evenBlock returns a multiple of unit near want, which divides n if one does, since that saves a kernel.
func evenBlock(n, want, unit int) int {
	if 2*n < 3*want || n <= unit {
		return n
	}
	want = roundUp(want, unit)
	for k := range min(want/unit/3+1, 32) {
		for _, block := range []int{want - k*unit, want + k*unit} {
			if n%block == 0 {
				return block
			}
		}
	}
	// A few blocks must be equal, to be shared evenly. Many are better the same for every n.
	if count := ceilDiv(n, want); count < 16 {
		return roundUp(ceilDiv(n, roundUp(count, 2)), unit)
	}
	return want
}
