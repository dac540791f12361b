package models

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"math"
	"slices"
	"strings"

	"github.com/slope/slope/tensor"
)

// A Preprocessor scales, crops and normalises images as a model's preprocessor_config.json says.
// It gives the same pixels as ConvNextImageProcessor, which is what transformers uses for ResNets, does with Pillow.
type Preprocessor struct {
	size      int
	cropShare float64
	filter    filter
	scale     float64
	mean, std [3]float32
}

const (
	// warpSize is the size from which images are stretched to a square, and not cropped.
	warpSize = 384
	maxSize  = 4096
)

func (c *checkpoint) preprocessor() (*Preprocessor, error) {
	const file = "preprocessor_config.json"
	cfg := struct {
		Type       string       `json:"image_processor_type"`
		OldType    string       `json:"feature_extractor_type"`
		Resize     bool         `json:"do_resize"`
		Size       shortestEdge `json:"size"`
		CropShare  float64      `json:"crop_pct"`
		CenterCrop bool         `json:"do_center_crop"`
		Resample   int          `json:"resample"`
		Rescale    bool         `json:"do_rescale"`
		Scale      float64      `json:"rescale_factor"`
		Normalize  bool         `json:"do_normalize"`
		Mean       [3]float32   `json:"image_mean"`
		Std        [3]float32   `json:"image_std"`
	}{
		Resize: true, Size: warpSize, CropShare: 0.875, Resample: 3, Rescale: true, Scale: 1.0 / 255,
		Normalize: true, Mean: [3]float32{0.5, 0.5, 0.5}, Std: [3]float32{0.5, 0.5, 0.5},
	}
	if err := c.decode(file, &cfg); err != nil {
		return nil, err
	}
	p := &Preprocessor{int(cfg.Size), cfg.CropShare, filters[cfg.Resample], cfg.Scale, cfg.Mean, cfg.Std}
	if !cfg.Rescale {
		p.scale = 1
	}
	if !cfg.Normalize {
		p.mean, p.std = [3]float32{}, [3]float32{1, 1, 1}
	}
	kind := cmp.Or(cfg.Type, cfg.OldType, "ConvNext")
	err := errors.Join(
		refuse(!strings.HasPrefix(kind, "ConvNext"), "image_processor_type", kind),
		refuse(!cfg.Resize, "do_resize", false), refuse(cfg.CenterCrop, "do_center_crop", true),
		refuse(p.size < 1 || p.size > maxSize, "a size whose shortest_edge is", p.size),
		refuse(p.cropShare < 0.01 || p.cropShare > 1, "crop_pct", p.cropShare),
		refuse(p.filter.at == nil, "resample", cfg.Resample), refuse(p.std[0]*p.std[1]*p.std[2] == 0, "image_std", p.std),
	)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return p, nil
}

// A shortestEdge is written as a number, or in newer files as an object.
type shortestEdge int

func (s *shortestEdge) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*int)(s))
	}
	var sizes map[string]int
	err := json.Unmarshal(data, &sizes)
	*s = shortestEdge(sizes["shortest_edge"])
	return err
}

// Tensor returns img as Float32 (3, size, size). Transparency is ignored.
func (p *Preprocessor) Tensor(img image.Image) (*tensor.Tensor, error) {
	if img == nil || img.Bounds().Empty() {
		return nil, errors.New("the image is empty")
	}
	img = opaque(img)
	size := img.Bounds().Size()
	width, height := p.size, p.size
	if p.size < warpSize {
		edge, shortest := math.Floor(float64(p.size)/p.cropShare), float64(min(size.X, size.Y))
		width, height = int(edge*float64(size.X)/shortest), int(edge*float64(size.Y)/shortest)
	}
	columns, rows := p.filter.windows(size.X, width, p.size), p.filter.windows(size.Y, height, p.size)

	// Each row that the crop needs is scaled across and rounded to bytes, and then the columns are.
	top, bottom := rows[0].first, rows[p.size-1].end()
	line := image.NewNRGBA(image.Rect(columns[0].first, 0, columns[p.size-1].end(), 1))
	across := make([]uint8, 0, (bottom-top)*p.size*3)
	for y := top; y < bottom; y++ {
		draw.Draw(line, line.Rect, img, img.Bounds().Min.Add(image.Pt(line.Rect.Min.X, y)), draw.Src)
		for _, w := range columns {
			pixels := line.Pix[line.PixOffset(w.first, 0):]
			across = append(across, w.apply(pixels, 4), w.apply(pixels[1:], 4), w.apply(pixels[2:], 4))
		}
	}
	values := make([]float32, 0, 3*p.size*p.size)
	for c := range 3 {
		for _, w := range rows {
			for x := range p.size {
				level := w.apply(across[((w.first-top)*p.size+x)*3+c:], 3*p.size)
				values = append(values, (float32(float64(level)*p.scale)-p.mean[c])/p.std[c])
			}
		}
	}
	return tensor.Adopt(values, 3, p.size, p.size), nil
}

// opaque drops the transparency of the kinds of image whose colours package draw would lose under it.
func opaque(img image.Image) image.Image {
	switch img := img.(type) {
	case *image.NYCbCrA:
		return &img.YCbCr
	case *image.Paletted:
		solid := *img
		solid.Palette = slices.Clone(img.Palette)
		for i, c := range solid.Palette {
			if c, ok := c.(color.NRGBA); ok {
				solid.Palette[i] = color.RGBA{c.R, c.G, c.B, math.MaxUint8}
			}
		}
		return &solid
	}
	return img
}

// A filter weighs pixels by their distance, out to its radius.
//
// Package x/image/draw has the same filters and rounds otherwise, which moves a classifier's logits in their third digit.
type filter struct {
	radius float64
	at     func(distance float64) float64
}

// filters has the bilinear and the bicubic one, by Pillow's numbers.
var filters = map[int]filter{
	2: {1, func(x float64) float64 { return max(1-x, 0) }},
	3: {2, func(x float64) float64 {
		if x = min(x, 2); x < 1 {
			return (1.5*x-2.5)*x*x + 1
		}
		return ((2.5-0.5*x)*x-4)*x + 2
	}},
}

// A window is the weights that make one pixel from a run of others, in fixed point.
type window struct {
	first   int
	weights []int32
}

const fractionBits = 22

// windows scales an axis of one length to another, and returns the n windows about its centre.
func (f filter) windows(from, to, n int) []window {
	step := float64(from) / float64(to)
	stretch := max(step, 1)
	windows := make([]window, n)
	for i := range windows {
		centre := (float64(i+(to-n)/2) + 0.5) * step
		first, end := max(int(centre-f.radius*stretch+0.5), 0), min(int(centre+f.radius*stretch+0.5), from)
		weight := func(j int) float64 { return f.at(math.Abs(float64(j)+0.5-centre) / stretch) }
		sum := 0.0
		for j := first; j < end; j++ {
			sum += weight(j)
		}
		windows[i].first = first
		for j := first; j < end; j++ {
			windows[i].weights = append(windows[i].weights, int32(math.Round(weight(j)/sum*(1<<fractionBits))))
		}
	}
	return windows
}

func (w window) end() int { return w.first + len(w.weights) }

// apply weighs the levels that start levels and lie stride apart.
func (w window) apply(levels []uint8, stride int) uint8 {
	sum := int32(1) << (fractionBits - 1)
	for i, weight := range w.weights {
		sum += weight * int32(levels[i*stride])
	}
	return uint8(min(max(sum>>fractionBits, 0), 255))
}
