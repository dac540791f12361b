package nn

import (
	"math/rand/v2"
	"slices"

	"github.com/slope/slope/tensor"
)

// Conv is a convolution, or a transposed one, of (batch, channels, spatial...) input.
type Conv struct {
	Weight *tensor.Var // (out, in/groups, kernel...), or (in, out/groups, kernel...) if Transposed
	Bias   *tensor.Var // (out), or nil
	tensor.ConvOptions
	Transposed bool
	precision
}

// NewConv1d returns a convolution along one axis. It takes the options of [NewConv2d].
func NewConv1d(rng *rand.Rand, in, out, kernel int, opts ...Option) *Conv {
	return newConv(rng, in, out, []int{kernel}, false, opts)
}

// NewConv2d returns a convolution of images with a square kernel.
// It takes [Stride], [Padding], [SamePadding], [Dilation], [Groups], [Kernel] and [NoBias].
func NewConv2d(rng *rand.Rand, in, out, kernel int, opts ...Option) *Conv {
	return newConv(rng, in, out, []int{kernel, kernel}, false, opts)
}

// NewConv3d returns a convolution of volumes. It takes the options of [NewConv2d].
func NewConv3d(rng *rand.Rand, in, out, kernel int, opts ...Option) *Conv {
	return newConv(rng, in, out, []int{kernel, kernel, kernel}, false, opts)
}

// NewConvTranspose1d is [NewConvTranspose2d] along one axis.
func NewConvTranspose1d(rng *rand.Rand, in, out, kernel int, opts ...Option) *Conv {
	return newConv(rng, in, out, []int{kernel}, true, opts)
}

// NewConvTranspose2d returns a transposed convolution of images.
// It takes the options of [NewConv2d], with [OutputPadding] in place of SamePadding.
func NewConvTranspose2d(rng *rand.Rand, in, out, kernel int, opts ...Option) *Conv {
	return newConv(rng, in, out, []int{kernel, kernel}, true, opts)
}

func newConv(rng *rand.Rand, in, out int, kernel []int, transposed bool, opts []Option) *Conv {
	first, second, padding := out, in, "SamePadding"
	if transposed {
		first, second, padding = in, out, "OutputPadding"
	}
	c := windowed(kernel, opts, padding, "Dilation", "Groups", "NoBias")
	groups := max(c.window.Groups, 1)
	if in%groups != 0 || out%groups != 0 {
		fail("%d groups do not divide both %d and %d channels", groups, in, out)
	}
	l := &Conv{
		Weight: newParam(slices.Concat([]int{first, second / groups}, c.kernel)...), Bias: c.bias(out),
		ConvOptions: c.window, Transposed: transposed,
	}
	l.Reset(rng)
	return l
}

// windowed configures a layer that slides a window.
func windowed(kernel []int, opts []Option, takes ...string) config {
	c := configure(config{kernel: kernel}, opts, append(takes, "Stride", "Padding", "Kernel")...)
	if len(c.kernel) != len(kernel) || slices.Min(c.kernel) < 1 {
		fail("the kernel is %v, want %d positive lengths", c.kernel, len(kernel))
	}
	return c
}

// Reset draws new weights.
func (l *Conv) Reset(rng *rand.Rand) {
	withinRoot(size(l.Weight.Shape()[1:])).Fill(rng, l.Weight, l.Bias)
}

// Forward convolves x.
func (l *Conv) Forward(p *tensor.Pass, x *tensor.Tensor) *tensor.Tensor {
	needLayer(l)
	conv := tensor.Conv
	if l.Transposed {
		conv = tensor.ConvTranspose
	}
	return conv(l.cast(x), l.get(p, l.Weight), l.get(p, l.Bias), l.ConvOptions)
}
