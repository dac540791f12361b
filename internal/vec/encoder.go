package vec

import "math/bits"

// An encoder turns instructions, with their registers chosen, into machine code.
type encoder interface {
	// copy loads a register from anywhere, or a slot from a register.
	copy(c class, dst, src operand)
	// needsTemp reports whether in needs a vector register besides its operands and result.
	needsTemp(in *instr) bool
	op(s *step)
	// loop marks the head of a loop, and repeat closes it.
	loop(innermost bool) (label int)
	repeat(counter operand, label int)
	// ifAny branches to the matching endIf unless a lane of mask is set.
	ifAny(mask reg) (label int)
	endIf(label int)
	finish() []byte
}

// A reg numbers a register within its class, as the instruction set does.
type reg int8

const noReg reg = -1

// A regSet has a bit for each register of a class.
type regSet uint32

func (s regSet) has(r reg) bool { return r != noReg && s>>r&1 != 0 }
func (s regSet) first() reg     { return reg(bits.TrailingZeros32(uint32(s))) }
func (s regSet) len() int       { return bits.OnesCount32(uint32(s)) }

func (s regSet) all(yield func(reg) bool) {
	for ; s != 0 && yield(s.first()); s &= s - 1 {
	}
}

type storage uint8

const (
	inRegister storage = iota
	inSlot             // of the spill space, at byte at
	inPool             // the constant whose id is at
	inMemory           // at the instruction's base and offset
)

// An operand says where a value is.
type operand struct {
	storage storage
	reg     reg // noReg unless inRegister
	at      int32
}

func regOperand(r reg) operand { return operand{reg: r} }

// A step is an instruction with its values placed. The result may share a register with an
// operand, and temp shares with none.
type step struct {
	*instr
	class   class // of the result
	d, temp reg
	at      [4]operand
}

// A piece is part of an access that no one instruction covers.
type piece struct {
	offset    int64 // from the base
	at, bytes int   // in the register; at is a multiple of bytes, a power of two
}

// pieces yields the parts of an access, in order.
func (in *instr) pieces(yield func(piece) bool) {
	size, total := int(in.size), int(in.n)*int(in.size)
	for at := 0; at < total; {
		p := piece{in.offset + int64(at/size)*in.step, at, size}
		if in.dense() {
			p.bytes = min(1<<(bits.Len(uint(total-at))-1), blockBytes)
		}
		if !yield(p) {
			return
		}
		at += p.bytes
	}
}

// An assembly is machine code in the making, and the pool of constants that will follow it.
type assembly struct {
	f      *Func
	text   []byte
	pool   []byte
	pooled []int32        // by id, one more than a constant's place in the pool
	placed map[string]int // the places of other data
	fixups []fixup
}

// A fixup is a place in the text that refers to a place in the pool.
type fixup struct{ text, pool int }

func newAssembly(f *Func) assembly {
	return assembly{f: f, text: make([]byte, 0, 8*len(f.code)+256), pooled: make([]int32, len(f.values)), placed: map[string]int{}}
}

// intern returns the place of the constant x in the pool, where write appends it the first time.
func (a *assembly) intern(x id, size int, write func([]byte, *value) []byte) int {
	if a.pooled[x] == 0 {
		a.pool = pad(a.pool, size)
		a.pooled[x] = int32(len(a.pool) + 1)
		a.pool = write(a.pool, &a.f.values[x])
	}
	return int(a.pooled[x] - 1)
}

// table adds one of the Func's tables to the pool, and returns its place.
func (a *assembly) table(i int64) int { return a.data(a.f.tables[i]) }

// data returns the place of b in the pool, on a boundary that a vector of its size would have.
func (a *assembly) data(b []byte) int {
	at, ok := a.placed[string(b)]
	if !ok {
		a.pool = pad(a.pool, min(covering(len(b)), a.f.target.Bytes))
		at, a.pool = len(a.pool), append(a.pool, b...)
		a.placed[string(b)] = at
	}
	return at
}

// link joins the text and the pool. It gives patch each reference, and the distance to its target.
func (a *assembly) link(patch func(ref []byte, distance int)) []byte {
	a.text = pad(a.text, 64)
	for _, x := range a.fixups {
		patch(a.text[x.text:], len(a.text)+x.pool-x.text)
	}
	return append(a.text, a.pool...)
}

func pad(b []byte, align int) []byte { return append(b, make([]byte, -len(b)&(align-1))...) }

func log2[T int | int64 | uint8](x T) uint32 { return uint32(bits.TrailingZeros(uint(x))) }
