package ir

// This file holds the types of [Func.Attr]. With the types of a Call's operands, each describes the op fully.

// MaxSpatial is the most axes that windows slide along.
const MaxSpatial = 3

// A Slide is how windows move along one axis. Place k of window o is
// o*Stride + k*Dilation - Before on that axis, and is padding if outside [0, Input).
type Slide struct {
	Input, Output                  int // the axis's length, and the number of windows
	Size, Stride, Dilation, Before int
}

// Span returns the distance from a window's first place to just past its last.
func (s Slide) Span() int { return (s.Size-1)*s.Dilation + 1 }

// Reach returns the distance from the first window's first place to just past the last window's last.
func (s Slide) Reach() int { return (s.Output-1)*s.Stride + s.Span() }

// After returns how far the last window reaches past the axis. It is negative if it stops short.
func (s Slide) After() int { return s.Reach() - s.Before - s.Input }

// A Grid is the windows on the last Rank axes of a tensor.
type Grid struct {
	Rank   int
	Slides [MaxSpatial]Slide
}

// Axes returns the Slide of each axis.
func (g Grid) Axes() []Slide { return g.Slides[:g.Rank] }

// A ConvKind says which of a convolution's three tensors is computed from the other two.
type ConvKind uint8

// The kinds of convolution, with their operands and results.
const (
	ConvForward    ConvKind = iota // (x, w) gives y
	ConvInputGrad                  // (y, w) gives x
	ConvWeightGrad                 // (x, y) gives w
)

// Conv is a cross-correlation with zero padding and no bias, or one of its two gradients. Its tensors have one dtype:
// x is (batch, in, Input...), w is (out, in/Groups, Size...) and y is (batch, out, Output...).
type Conv struct {
	Kind ConvKind
	Grid
	Groups int
}

// Attention takes (q, k, v [, mask]) and gives (out, lse), where out is softmax(Scale*q*kᵀ + mask)*v.
//
// q is (batch, heads, queries, width), k is (batch, groups, keys, width) and v is (batch, groups, keys, valueWidth),
// all of one dtype. Head h uses group h/(heads/groups). The mask has four axes and broadcasts to
// (batch, heads, queries, keys). A Bool one keeps the scores where it is true, and any other is added to them.
//
// lse is (batch, heads, queries), in Float32 or wider: the natural log-sum-exp of each row of masked scores.
// A row with every key masked has out and lse 0.
type Attention struct {
	Scale  float64
	Causal bool // query i sees keys 0 to i, whatever the number of keys
}

// AttentionGrad takes (q, k, v, out, lse, the gradient of out [, mask]) of an [Attention], and gives the gradients of (q, k, v).
type AttentionGrad Attention

// Recurrence takes (b, a), of one type, and gives r[i] = b[i] + a[i]*r[i-1] along Axis. r[0] is b[0], and a[0] must be finite.
type Recurrence struct{ Axis int }
