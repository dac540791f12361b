//go:build linux || darwin

package vec

import (
	"bytes"
	"os"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/slope/slope/internal/ir"
)

// guarded returns n pages, the given bytes apart, with no access allowed between or around them.
func guarded(t *testing.T, n, apart int) (pages [][]byte) {
	size := os.Getpagesize()
	all, err := unix.Mmap(-1, 0, (n-1)*apart+3*size, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(all) })
	for i := range n {
		pages = append(pages, all[size+i*apart:][:size])
		if err := unix.Mprotect(pages[i], unix.PROT_READ|unix.PROT_WRITE); err != nil {
			t.Fatal(err)
		}
	}
	return pages
}

// checkAccess stores to and loads from m, whose lane i is at element(i), and checks that no other
// byte of pages changes. A fault ends the test binary.
func checkAccess(t *testing.T, on machine, m Mem, pages [][]byte, element func(lane int) []byte) {
	t.Helper()
	d, f := m.DType, on.newFunc()
	in, out, twice := randomColumn(newRand(uint64(m.N)), d, f.Lanes()), newColumn(d, f.Lanes()), newColumn(d, f.Lanes())
	m.Ptr = f.Arg(0)
	f.Store(m, f.Load(dense(f, d, f.Arg(1))))
	f.Prefetch(m.Ptr, m.Offset+4096)
	f.PrefetchOnce(m.Ptr, m.Offset+8192)
	f.PrefetchWrite(m.Ptr, m.Offset-4096)
	f.Store(dense(f, d, f.Arg(2)), f.Load(m))
	zero := f.Const(ir.Scalar{DType: d})
	f.Store(dense(f, d, f.Arg(3)), f.Apply(ir.Where, f.Const(ir.BoolScalar(true)), f.Load(m), zero)) // may fold

	blank := bytes.Repeat([]byte{0xa5}, len(pages[0]))
	for _, page := range pages {
		copy(page, blank)
	}
	first := uint64(uintptr(unsafe.Pointer(&element(0)[0])))
	args := []uint64{first - uint64(m.Offset), in.address(), out.address(), twice.address()}
	compile(t, f).Call(&args[0])

	for i := range f.Lanes() {
		want := ir.Scalar{DType: d}
		if m.Stride == 0 {
			want = in.at(m.N - 1)
		} else if i < m.N {
			want = in.at(i)
		}
		if out.at(i) != want || !same(twice.at(i), want) {
			t.Fatalf("%+v: lane %d loads as%s, want%s", m, i, show(out.at(i), twice.at(i)), show(want))
		}
		if i < m.N && ir.Load(d, unsafe.Pointer(&element(i)[0])) != want {
			t.Fatalf("%+v: lane %d is stored as %x, want%s", m, i, element(i)[:d.Size()], show(want))
		}
	}
	for i := range m.N {
		copy(element(i), blank[:d.Size()])
	}
	if slices.ContainsFunc(pages, func(page []byte) bool { return !bytes.Equal(page, blank) }) {
		t.Fatalf("%+v: a store wrote outside its elements", m)
	}
}

func TestAccessesStayInBounds(t *testing.T) {
	pages := guarded(t, 1, 0)
	page := pages[0]
	onMachines(t, Available(), func(t *testing.T, m machine) {
		r := newRand(1)
		for _, d := range m.dtypes() {
			for n := 1; n <= m.lanes(); n++ {
				for _, stride := range []int{1, 0, 2, 3, 5, -1, -7} {
					span := (n - 1) * stride * d.Size()
					for _, first := range []int{max(0, -span), len(page) - d.Size() - max(0, span)} {
						offset := pick(r, 0, 1, -3, 64, -256, 4096, 8128, 8192, 1<<20+8, 1<<31-8, -1<<31, 1<<40)
						checkAccess(t, m, Mem{DType: d, Offset: offset, Stride: stride, N: n}, pages, func(lane int) []byte {
							return page[first+lane*stride*d.Size():]
						})
					}
				}
			}
		}
	})
}

func TestStreamsOfEachWidth(t *testing.T) {
	page := guarded(t, 1, 0)[0]
	onMachines(t, Available(), func(t *testing.T, m machine) {
		for _, d := range m.dtypes() {
			f := m.newFunc()
			f.Stream(dense(f, d, f.Arg(0)), f.Load(dense(f, d, f.Arg(1))))
			in, last := randomColumn(newRand(1), d, f.Lanes()), page[len(page)-f.Lanes()*d.Size():]
			args := []uint64{uint64(uintptr(unsafe.Pointer(&last[0]))), in.address()}
			compile(t, f).Call(&args[0])
			for i := range f.Lanes() {
				if got := ir.Load(d, unsafe.Pointer(&last[i*d.Size()])); got != in.at(i) {
					t.Errorf("%v: lane %d is stored as%s, want%s", d, i, show(got), show(in.at(i)))
				}
			}
		}
	})
}

func TestHugeStrides(t *testing.T) {
	const apart = 1 << 30
	pages := guarded(t, 4, apart)
	onMachines(t, Available(), func(t *testing.T, m machine) {
		n := min(len(pages), m.lanes())
		for _, d := range m.dtypes() {
			checkAccess(t, m, Mem{DType: d, Stride: apart / d.Size(), N: n}, pages, func(i int) []byte { return pages[i] })
			checkAccess(t, m, Mem{DType: d, Stride: -apart / d.Size(), N: n}, pages, func(i int) []byte { return pages[3-i] })
		}
	})
}
