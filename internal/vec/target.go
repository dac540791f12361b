package vec

import (
	"fmt"
	"os"
	"slices"
	"sync"
)

// A Target is an instruction set.
type Target struct {
	Name  string
	Bytes int // in a vector
	Regs  int // vector registers

	maskRegs       bool // has mask registers, masked accesses and broadcast operands
	memoryOperands bool
	laneFactors    bool            // a fused multiply-add can take one factor from a single lane
	nanMax         bool            // opFMin and opFMax return a NaN from either side
	leftShifts     bool            // shifts take a small count, which is negative for right shifts
	free           [classes]regSet // the registers that values may take
	has            func(op opcode, width int) bool
	newEncoder     func(*Func) encoder
}

// The targets. Portable is an interpreter in plain Go, which runs everywhere and has every op.
var (
	AVX512 = &Target{
		Name: "avx512", Bytes: 64, Regs: 32, maskRegs: true, memoryOperands: true,
		free: [classes]regSet{vectors: 0xffffffff, masks: 0xfe, words: x86Words},
		has:  avx512Has, newEncoder: newX86,
	}
	AVX2 = &Target{
		Name: "avx2", Bytes: 32, Regs: 16, memoryOperands: true,
		free: [classes]regSet{vectors: 0xffff, words: x86Words},
		has:  avx2Has, newEncoder: newX86,
	}
	NEON = &Target{
		Name: "neon", Bytes: 16, Regs: 32, laneFactors: true, nanMax: true, leftShifts: true,
		free: [classes]regSet{vectors: 1<<neonScratch - 1, words: armWords},
		has:  neonHas, newEncoder: newNEON,
	}
	Portable = &Target{
		Name: "go", Bytes: portableBytes, Regs: 32, nanMax: true,
		has: func(opcode, int) bool { return true },
	}
	// PortableExact is a slower Portable that rounds just as the processors do.
	PortableExact = &Target{
		Name: "go-exact", Bytes: portableBytes, Regs: 32, nanMax: true,
		has: func(op opcode, _ int) bool { return op != opFScale },
	}
)

func (t *Target) String() string { return t.Name }

// readsMemory reports whether vector operand i of op may be in memory.
func (t *Target) readsMemory(op opcode, i int) bool {
	switch {
	case op.fused():
		return t.memoryOperands || i == 2 // NEON loads the addend straight into the result
	case !t.memoryOperands:
		return false
	case op == opLt:
		return i == 1 && t.maskRegs // AVX2 swaps the operands
	case op == opFSqrt, op == opFRound, op >= opToInt && op <= opSignExtend, op == opWiden:
		return i == 0
	}
	return i == 1 && op >= opFAdd && op <= opSelect
}

// Best returns the fastest target that can run here, or a slower one that the environment variable
// SLOPE_ISA names.
func Best() *Target { return thisHost().best }

// Available returns the targets that can run here, fastest first, whatever SLOPE_ISA says.
func Available() []*Target { return slices.Clone(thisHost().targets) }

// Reason says what kept [Best] from the processor's fastest instruction set, or from the one that
// SLOPE_ISA names. It is empty if nothing did.
func Reason() string { return thisHost().reason }

type host struct {
	targets []*Target
	best    *Target
	reason  string
}

var thisHost = sync.OnceValue(func() host {
	native, err := nativeTargets()
	return chooseTarget(native, err, os.Getenv("SLOPE_ISA"))
})

func chooseTarget(native []*Target, noNative error, forced string) host {
	h := host{targets: append(native, Portable)}
	i := slices.IndexFunc(h.targets, func(t *Target) bool { return t.Name == forced })
	h.best = h.targets[max(i, 0)]
	switch {
	case noNative != nil:
		h.reason = noNative.Error()
	case i > 0:
		h.reason = "SLOPE_ISA=" + forced
	case i < 0 && forced != "":
		h.reason = fmt.Sprintf("SLOPE_ISA=%q is ignored: the choices here are %v", forced, h.targets)
	}
	return h
}
