package main

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/slope/slope/data"
	"github.com/slope/slope/models"
)

const imageFormats = "PNG, JPEG, GIF, BMP, TIFF or WebP"

type classifyFlags struct {
	model          modelFlags
	top            int
	text, truncate bool
}

func classifyCommand() *cobra.Command {
	var f classifyFlags
	cmd := &cobra.Command{
		Use:   "classify IMAGE",
		Short: "Label an image or a text with a pretrained model",
		Long:  "Print the likeliest labels of a " + imageFormats + " image, each after its probability.",
		Args:  oneArgument("IMAGE, or one text in quotes"),
		RunE:  func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	f.model.register(cmd, "microsoft/resnet-50")
	cmd.Flags().IntVar(&f.top, "top", 5, "how many labels to print")
	cmd.Flags().BoolVar(&f.text, "text", false, "the argument is a text, and --model a BERT classifier")
	cmd.Flags().BoolVar(&f.truncate, "truncate", false, "cut the end off a text that is too long for the model")
	return cmd
}

func (f classifyFlags) run(cmd *cobra.Command, input string) error {
	if f.top < 1 {
		return fmt.Errorf("--top is %d, want at least 1", f.top)
	}
	classify := f.classifyImage
	if f.text {
		classify = f.classifyText
	}
	classes, err := classify(cmd, input)
	for _, c := range classes[:min(f.top, len(classes))] {
		fmt.Fprintf(cmd.OutOrStdout(), "%.4f  %s\n", c.Score, printable(c.Label))
	}
	return err
}

func (f classifyFlags) classifyImage(cmd *cobra.Command, path string) ([]models.Class, error) {
	img, err := readImage(path)
	if err != nil {
		return nil, err
	}
	c, err := loadModel(cmd, f.model, models.LoadImageClassifier)
	if err != nil {
		return nil, err
	}
	return c.Classify(cmd.Context(), img)
}

func readImage(path string) (image.Image, error) {
	const maxPiped = 256 << 20
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var source io.ReaderAt = file
	// A pipe can be read only once.
	if info, err := file.Stat(); err == nil && !info.Mode().IsRegular() {
		piped, err := io.ReadAll(io.LimitReader(file, maxPiped+1))
		if err != nil {
			return nil, err
		} else if len(piped) > maxPiped {
			return nil, fmt.Errorf("%s: more than the limit of %d MiB for a pipe", path, maxPiped>>20)
		}
		source = bytes.NewReader(piped)
	}
	img, err := data.DecodeImage(source)
	if errors.Is(err, image.ErrFormat) {
		return nil, fmt.Errorf("%s: %w, want %s", path, err, imageFormats)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return img, nil
}

func (f classifyFlags) classifyText(cmd *cobra.Command, text string) ([]models.Class, error) {
	if !cmd.Flags().Changed("model") {
		return nil, errors.New("--text needs a --model that classifies text")
	}
	c, err := loadModel(cmd, f.model, models.LoadTextClassifier)
	if err != nil {
		return nil, err
	}
	c.Truncate = f.truncate
	classes, err := c.Classify(cmd.Context(), text)
	if err != nil {
		return nil, suggestTruncate(err)
	}
	return classes[0], nil
}
