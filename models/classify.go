package models

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"math"
	"slices"

	"github.com/slope/slope/models/hub"
	"github.com/slope/slope/models/tokenizer"
	"github.com/slope/slope/tensor"
)

// A Class is one label that a classifier weighed.
type Class struct {
	Label string
	Index int
	Logit float32
	// Score is a probability: among the classes, or for this one alone if the model has
	// only one or is multi-label. For a regression it is the Logit.
	Score float32
}

// A scoring turns logits into classes, as the pipelines of transformers do.
type scoring struct {
	Problem string `json:"problem_type"`
}

// classes returns them with the likeliest first.
func (s scoring) classes(logits []float32, labels Labels) ([]Class, error) {
	names := labels.list()
	if len(names) != len(logits) {
		return nil, fmt.Errorf("the model has %d classes, and its Config.Labels names %d", len(logits), len(names))
	}
	top, sum := slices.Max(logits), 0.0
	for _, x := range logits {
		sum += math.Exp(float64(x - top))
	}
	classes := make([]Class, len(logits))
	for i, label := range names {
		score := float64(logits[i])
		switch {
		case s.Problem == "regression":
		case s.Problem == "multi_label_classification" || len(logits) == 1:
			score = 1 / (1 + math.Exp(-score))
		default:
			score = math.Exp(score-float64(top)) / sum
		}
		classes[i] = Class{label, i, logits[i], float32(score)}
	}
	slices.SortStableFunc(classes, func(a, b Class) int { return cmp.Compare(b.Logit, a.Logit) })
	return classes, nil
}

// A TextClassifier labels texts, or scores pairs of them as a reranker does.
type TextClassifier struct {
	TextEncoder
	Model *BERTClassifier

	scoring  scoring
	compiled *tensor.Func[Tokens, *tensor.Tensor]
}

// LoadTextClassifier loads a BERT that was trained to classify sequences.
func LoadTextClassifier(ctx context.Context, name string, opts ...hub.Option) (*TextClassifier, error) {
	return load(ctx, name, opts, func(c *checkpoint) (t *TextClassifier, err error) {
		t = new(TextClassifier)
		if t.TextEncoder, err = c.textEncoder(classifierHead); err != nil {
			return nil, err
		}
		if t.Model, err = c.bertClassifier(); err != nil {
			return nil, err
		}
		t.compiled = tensor.Compile(t.Model.Forward)
		return t, c.decode(configFile, &t.scoring)
	})
}

// Classify returns all the classes for each text, with the likeliest first.
func (t *TextClassifier) Classify(ctx context.Context, texts ...string) ([][]Class, error) {
	return t.classify(ctx, len(texts), func(i int, opts ...tokenizer.Option) (tokenizer.Encoding, error) {
		return t.Tokenizer.Encode(texts[i], opts...)
	})
}

// ClassifyPairs is Classify for pairs of texts, such as a question and a passage.
func (t *TextClassifier) ClassifyPairs(ctx context.Context, pairs ...[2]string) ([][]Class, error) {
	return t.classify(ctx, len(pairs), func(i int, opts ...tokenizer.Option) (tokenizer.Encoding, error) {
		return t.Tokenizer.EncodePair(pairs[i][0], pairs[i][1], opts...)
	})
}

func (t *TextClassifier) classify(ctx context.Context, n int, encode func(int, ...tokenizer.Option) (tokenizer.Encoding, error)) ([][]Class, error) {
	encodings, err := t.encodeAll(ctx, n, encode)
	if err != nil {
		return nil, err
	}
	rows, err := t.run(ctx, t.compiled, encodings)
	if err != nil {
		return nil, err
	}
	classes := make([][]Class, n)
	for i, logits := range rows {
		if classes[i], err = t.scoring.classes(logits, t.Model.BERT.Config.Labels); err != nil {
			return nil, err
		}
	}
	return classes, nil
}

// An ImageClassifier labels images.
type ImageClassifier struct {
	Preprocessor *Preprocessor
	Model        *ResNet

	scoring  scoring
	compiled *tensor.Func[*tensor.Tensor, *tensor.Tensor]
}

// LoadImageClassifier loads a ResNet with its preprocessor_config.json.
func LoadImageClassifier(ctx context.Context, name string, opts ...hub.Option) (*ImageClassifier, error) {
	return load(ctx, name, opts, func(c *checkpoint) (m *ImageClassifier, err error) {
		m = new(ImageClassifier)
		if m.Model, err = c.resNet(); err != nil {
			return nil, err
		}
		if m.Preprocessor, err = c.preprocessor(); err != nil {
			return nil, err
		}
		m.compiled = tensor.Compile(m.Model.Forward)
		return m, cmp.Or(c.decode(configFile, &m.scoring), refuse(m.Model.Config.Channels != 3, "num_channels", m.Model.Config.Channels))
	})
}

// Classify returns all the classes, with the likeliest first.
func (m *ImageClassifier) Classify(ctx context.Context, img image.Image) ([]Class, error) {
	x, err := m.Preprocessor.Tensor(img)
	if err != nil {
		return nil, err
	}
	logits, err := m.compiled.Run(ctx, x.Unsqueeze(0))
	if err != nil {
		return nil, err
	}
	return m.scoring.classes(tensor.Values[float32](logits), m.Model.Config.Labels)
}
