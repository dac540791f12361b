package ir

import (
	"context"
	"strconv"
	"strings"
	"unsafe"
)

// A Device holds tensors and runs graphs. Its methods are safe for concurrent use.
type Device interface {
	// String names the device, as in "cuda:0", and Kind its family, as in "cuda".
	String() string
	Kind() string
	// Alloc returns uninitialised memory, which is reclaimed once the Buffer is unreachable.
	Alloc(bytes int) (*Buffer, error)
	// Write and Read copy from and to the host. Read waits for the work that fills src.
	Write(dst Ref, src []byte) error
	Read(dst []byte, src Ref) error
	Compile(g *Graph, spec *Spec) (Program, error)
}

// A Buffer is memory on a device. Whoever uses its address keeps the Buffer reachable meanwhile.
type Buffer struct {
	Device Device
	Host   unsafe.Pointer // the address, on the CPU
	Addr   uintptr        // the address, on any other device
	// Owner is nil, User, a pool's Block, or a lease of package recycle, which alone knows the address.
	Owner any
}

// User is the Owner of a user's slice, which may change once no tensor refers to it.
var User any = user{}

type user struct{}

// A Ref is the place of a tensor's first element.
type Ref struct {
	*Buffer
	Offset int // in bytes
}

// Pointer returns the address of a Ref on the CPU.
func (r Ref) Pointer() unsafe.Pointer { return unsafe.Add(r.Host, r.Offset) }

// An Array is a tensor's elements in memory.
type Array struct {
	*Layout
	Ref
}

// A Spec says how a graph will be run.
type Spec struct {
	Inputs []*Layout
	// OnHost marks the inputs that are one element in host memory, whatever the device. It may be nil.
	OnHost []bool
	// Steady marks the inputs that usually keep their value from run to run, and so may be asked for in other Forms. It may be nil.
	Steady []bool
	// Outputs is nil, or has an entry for each output.
	Outputs []OutputSpec
	// Step marks a whole compiled step, which is worth more preparation than one eager op.
	Step bool
	// Views lets an output that is only a view of an input stay one.
	Views bool
	// Exact asks for the arithmetic of reference.Exact, which only the CPU has.
	Exact bool
}

// An OutputSpec constrains one output.
type OutputSpec struct {
	RowMajor bool
	// Replaces is the input of the same layout that this output is the next value of, or nil.
	Replaces *Node
}

// A Program is a compiled graph. It is safe for concurrent use.
type Program interface {
	Outputs() []Output
	// Run fills out, which the caller allocates, and keeps neither slice.
	// If it fails, every input is as it was.
	Run(ctx context.Context, in, out []Ref) error
}

// A Preparer is a Program that reads some steady inputs in other forms. Its Run takes those, in order, after the inputs.
type Preparer interface {
	Forms() []Form
}

// A Form is memory that is computed from one input alone, such as a weight in the order that a kernel reads it in.
type Form struct {
	Input int
	Key   string // forms of one value that have the same key have the same contents
	Bytes int
	Fill  func(ctx context.Context, form, input Ref) error
}

// An Output describes one result of a Program.
type Output struct {
	Layout *Layout // dense, in an order of axes that the compiler chose, unless it is a View
	// View, if not nil, says that Run does not write the output, which is part of an input.
	View *InputView
	// InPlace says that Run may be given the same memory for it as for the input that it replaces.
	InPlace bool
}

// An InputView is where an output starts in an input.
type InputView struct {
	Input  int
	Offset int // in bytes
}

// A CheckError is the failure of a Check node.
type CheckError struct {
	Node  *Node
	Value int64
}

func (e *CheckError) Error() string {
	return strings.Replace(e.Node.Text, "%d", strconv.FormatInt(e.Value, 10), 1)
}
