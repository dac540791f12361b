package cpu

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/slope/slope/internal/compile"
	"github.com/slope/slope/internal/ir"
)

// An item is half of an element's key above its place. No two are equal, so any sort of them is stable.
type item = uint64

const placeBits = 32

func placeOf(it item) int { return int(uint32(it)) }

// An ordering maps the bits of elements, at the top of a word, to keys whose unsigned order is the wanted one.
type ordering struct {
	sign   uint64 // of a float: its magnitude is negated
	offset uint64 // which takes the least value to 0, and so a negative NaN to the top
	nan    uint64 // the greatest key
	flip   uint64
}

func newOrdering(d ir.DType, descending bool) ordering {
	shift := 64 - 8*d.Size()
	o := ordering{offset: ir.Lowest(d).Bits << shift, nan: math.MaxUint64}
	if d.IsFloat() {
		infinity := ir.Highest(d).Bits << shift
		o = ordering{sign: 1 << 63, offset: infinity, nan: 2*infinity + 1<<shift}
	}
	if descending {
		o.flip = math.MaxUint64
	}
	return o
}

func (o *ordering) key(bits uint64) uint64 {
	negative := uint64(int64(bits&o.sign) >> 63)
	return min((bits^negative>>1)-negative+o.offset, o.nan) ^ o.flip
}

// unsigned is the Go types that hold the bits of an element.
type unsigned interface {
	uint8 | uint16 | uint32 | uint64
}

// A sorter sorts a line of elements, each of which has the bits of a T.
type sorter[T unsigned] struct {
	ordering
	start  unsafe.Pointer
	stride int
}

func (s *sorter[T]) keyAt(place int) uint64 {
	x := *(*T)(unsafe.Add(s.start, place*s.stride))
	return s.key(uint64(x) << (64 - 8*unsafe.Sizeof(x)))
}

func (s *sorter[T]) itemAt(place int) item { return s.keyAt(place)>>placeBits<<placeBits | item(place) }

func (b *builder) addSort(s *compile.Step) error {
	x, k := s.In[0], s.Node.Len
	p, n := b.newPlanes([]compile.View{x, s.Out[0]}, x.Shape, s.Node.Axis, 1), x.Shape[s.Node.Axis]
	if uint64(n) >= 1<<placeBits {
		return fmt.Errorf("cannot sort an axis of length %d: the limit is %d", n, uint32(math.MaxUint32))
	}
	sort := [...]func(plane, ordering, int, []item, []item){
		1: sortPlane[uint8], 2: sortPlane[uint16], 4: sortPlane[uint32], 8: sortPlane[uint64],
	}[x.DType.Size()]
	order, room := newOrdering(x.DType, s.Node.Step < 0), min(n, 2*k+2)
	items := ir.Dense(ir.Type{DType: ir.Uint64, Shape: []int{2, room}}, nil)
	// A thread keeps its scratch memory for good, so one long line is sorted in the arena.
	scratch, memory := items.Bytes(), func(w *worker) unsafe.Pointer { return w.scratch.start }
	if p.tasks == 1 {
		at := b.address(b.temp(items))
		scratch, memory = 0, func(w *worker) unsafe.Pointer { return w.pointer(at) }
	}
	cost := float64(x.Size()) * (0.5 + 6*float64(room)/float64(n))
	b.push(phase{tasks: p.tasks, cost: cost, scratch: scratch, run: func(w *worker, task int) {
		pl, items := p.plane(w, task), unsafe.Slice((*item)(memory(w)), 2*room)
		if p.down {
			pl = pl.transposed()
		}
		sort(pl, order, k, items[:room], items[room:])
	}})
	return nil
}

// sortPlane writes the places of the first k elements of each row.
func sortPlane[T unsigned](pl plane, order ordering, k int, items, spare []item) {
	for row := range pl.rows {
		s := sorter[T]{order, pl.ops[0].at(row, 0), pl.ops[0].stride}
		for i, it := range s.first(k, pl.n, items, spare) {
			*(*int64)(pl.ops[1].at(row, i)) = int64(placeOf(it))
		}
	}
}

// first returns the first k of n elements, in order. Each time that items fills up it
// is cut back to k, and from then on only elements that beat the last of those get in.
func (s *sorter[T]) first(k, n int, items, spare []item) []item {
	for i := range items {
		items[i] = s.itemAt(i)
	}
	s.sort(items, spare)
	for next := len(items); next < n; s.sort(items, spare) {
		last := placeOf(items[k-1])
		for items = items[:k]; len(items) < len(spare); next++ {
			if next = s.nextBelow(last, next, n); next == n {
				break
			}
			items = append(items, s.itemAt(next))
		}
	}
	return items[:k]
}

// nextBelow returns the first place from i whose key is less than that of the place last, or n.
// Inlined, its loop would run out of registers.
//
//go:noinline
func (s *sorter[T]) nextBelow(last, i, n int) int {
	limit, size := s.keyAt(last), unsafe.Sizeof(T(0))
	if s.sign != 0 && size == 4 {
		i = skipFloats[float32](s.start, s.stride, s.flip != 0, last, i, n)
	} else if s.sign != 0 && size == 8 {
		i = skipFloats[float64](s.start, s.stride, s.flip != 0, last, i, n)
	}
	for i < n && s.keyAt(i) >= limit {
		i++
	}
	return i
}

// skipFloats does most of nextBelow's work without making keys. It stops at a NaN.
func skipFloats[F float32 | float64](start unsafe.Pointer, stride int, descending bool, last, i, n int) int {
	limit, at := *(*F)(unsafe.Add(start, last*stride)), i*stride
	for ; descending && i < n && *(*F)(unsafe.Add(start, at)) <= limit; i++ {
		at += stride
	}
	for ; !descending && i < n && *(*F)(unsafe.Add(start, at)) >= limit; i++ {
		at += stride
	}
	return i
}

// sort sorts items by the high halves of their keys, and those that tie by the low halves.
func (s *sorter[T]) sort(items, spare []item) {
	if sortItems(items, spare); unsafe.Sizeof(T(0)) < 8 {
		return
	}
	for start, end := 0, 1; end <= len(items); end++ {
		high := items[start] >> placeBits
		if end < len(items) && items[end]>>placeBits == high {
			continue
		}
		if ties := items[start:end]; len(ties) > 1 {
			for i, it := range ties {
				ties[i] = s.keyAt(placeOf(it))<<placeBits | item(placeOf(it))
			}
			sortItems(ties, spare)
			for i, it := range ties {
				ties[i] = high<<placeBits | item(placeOf(it))
			}
		}
		start = end
	}
}

// Fewer items than this are sorted by insertion.
const minRadixSorted = 48

// sortItems sorts items, of which any with equal keys are in order already, a byte of the key at a time.
func sortItems(items, spare []item) {
	if len(items) < minRadixSorted {
		insertionSort(items)
		return
	}
	var counts [4][256]uint32
	for _, it := range items {
		counts[0][byte(it>>32)]++
		counts[1][byte(it>>40)]++
		counts[2][byte(it>>48)]++
		counts[3][byte(it>>56)]++
	}
	from, to := items, spare[:len(items)]
	for i := range counts {
		starts, shift := &counts[i], uint(placeBits+8*i)%64
		if int(starts[byte(from[0]>>shift)]) == len(from) {
			continue
		}
		var total uint32
		for digit, count := range starts {
			starts[digit], total = total, total+count
		}
		for _, it := range from {
			start := &starts[byte(it>>shift)]
			to[*start] = it
			*start++
		}
		from, to = to, from
	}
	copy(items, from)
}

// insertionSort has no branch that depends on the items, which the processor would guess wrong.
func insertionSort(items []item) {
	for end, it := range items {
		for i, before := range items[:end] {
			items[i], it = min(before, it), max(before, it)
		}
		items[end] = it
	}
}
