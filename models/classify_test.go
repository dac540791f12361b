package models_test

import (
	"image"
	"image/color"
	"slices"
	"testing"

	"github.com/slope/slope/internal/expect"
	"github.com/slope/slope/models"
	"github.com/slope/slope/nn"
	"github.com/slope/slope/tensor"
)

func TestTransparencyIsIgnored(t *testing.T) {
	p, bounds := must(models.LoadImageClassifier(t.Context(), "testdata/resnet")).Preprocessor, image.Rect(0, 0, 4, 4)
	// A lossy WebP, with no opacity anywhere, and a PNG with a palette.
	webp := image.NewNYCbCrA(bounds, image.YCbCrSubsampleRatio444)
	for solid, invisible := range map[image.Image]image.Image{
		&webp.YCbCr: webp,
		image.NewPaletted(bounds, color.Palette{color.NRGBA{200, 100, 50, 255}}): image.NewPaletted(bounds, color.Palette{color.NRGBA{200, 100, 50, 0}}),
	} {
		if !slices.Equal(tensor.Values[float32](must(p.Tensor(invisible))), tensor.Values[float32](must(p.Tensor(solid)))) {
			t.Errorf("a transparent %T lost its colours", invisible)
		}
	}
}

func TestANewHeadHasItsOwnLabels(t *testing.T) {
	c := must(models.LoadTextClassifier(t.Context(), "testdata/bert-classifier"))
	c.Model.Classifier = nn.NewLinear(nil, c.Model.Classifier.Weight.Shape()[1], 2)
	_, err := c.Classify(t.Context(), "a")
	expect.Error(t, err, "2 classes, and its Config.Labels names 3")
	c.Model.BERT.Config.Labels = models.Labels{0: "no", 1: "yes"}
	want := []models.Class{{Label: "no", Score: 0.5}, {Label: "yes", Index: 1, Score: 0.5}}
	if got := must(c.Classify(t.Context(), "a"))[0]; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
