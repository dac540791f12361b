package models

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/slope/slope/models/hub"
	"github.com/slope/slope/models/tokenizer"
	"github.com/slope/slope/nn"
	"github.com/slope/slope/tensor"
)

// A Generator writes text with a language model. Set its fields before the first use.
type Generator struct {
	Model     LanguageModel
	Tokenizer *tokenizer.Tokenizer
	// Stop has the ids that end a text. They are not part of it.
	Stop []int

	start []int // stands in for an empty prompt
	chat  chatTemplate
	step  *tensor.Func[decoding, prediction]
}

// GenerateOptions are the settings of one request. The zero value decodes greedily until the model stops.
type GenerateOptions struct {
	// Tokens is the most to generate. If it is 0, a full context is the limit.
	Tokens int
	// Truncate drops the start of a prompt that leaves no room for Tokens. Without it, a prompt that does
	// not fit the context is an [ErrTooLong], and so is reaching the context's end short of Tokens.
	Truncate bool
	Sampling
}

// NewGenerator returns a Generator for a model of your own. The tokenizer may be nil if only [Generator.IDs] is called.
func NewGenerator(model LanguageModel, t *tokenizer.Tokenizer) *Generator {
	g := &Generator{Model: model, Tokenizer: t}
	g.step = tensor.Compile(g.next)
	return g
}

// LoadGenerator loads a GPT-2 or a Llama, with its tokenizer, its stop tokens and any chat template.
func LoadGenerator(ctx context.Context, name string, opts ...hub.Option) (*Generator, error) {
	return load(ctx, name, opts, func(c *checkpoint) (g *Generator, err error) {
		loadModel := languageModels[c.ModelType]
		if loadModel == nil {
			return nil, c.wrongType("gpt2 or llama")
		}
		g = NewGenerator(nil, nil)
		if g.Tokenizer, err = c.tokenizer(); err != nil {
			return nil, err
		}
		if g.Model, err = loadModel(c); err != nil {
			return nil, err
		}
		if g.chat, err = c.chatTemplate(); err != nil {
			return nil, err
		}
		var special struct {
			Start idList `json:"bos_token_id"`
			Stop  idList `json:"eos_token_id"`
		}
		err = errors.Join(c.decode(configFile, &special), optional(c.decode("generation_config.json", &special)))
		g.start, g.Stop = special.Start, special.Stop
		return g, err
	})
}

// An idList is written as one id, or a list of them.
type idList []int

func (l *idList) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && string(data) != "null" {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	return json.Unmarshal(data, (*[]int)(l))
}

// Generate continues prompt as it stands, with no chat template. It yields each piece
// of new text as it is made, and stops after the first error, such as the end of ctx.
func (g *Generator) Generate(ctx context.Context, prompt string, o GenerateOptions) iter.Seq2[string, error] {
	e, err := g.Tokenizer.Encode(prompt)
	if len(e.IDs) == 0 {
		e.IDs = g.start
	}
	return g.text(ctx, e.IDs, err, o, true)
}

// Chat is Generate for the model's reply to a conversation, which it lays out with [Generator.ChatIDs].
// It ignores o.Truncate, which would cut into the layout: drop old messages instead.
func (g *Generator) Chat(ctx context.Context, messages []Message, o GenerateOptions) iter.Seq2[string, error] {
	ids, err := g.ChatIDs(messages)
	o.Truncate = false
	return g.text(ctx, ids, err, o, false)
}

// text decodes what follows prompt, unless making that failed. A text that continues it may start with a space.
func (g *Generator) text(ctx context.Context, prompt []int, failure error, o GenerateOptions, continues bool) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if failure != nil {
			yield("", failure)
			return
		}
		stream := g.Tokenizer.NewStream()
		if continues {
			stream.Add(prompt...)
		}
		for id, err := range g.IDs(ctx, prompt, o) {
			if err != nil {
				yield("", err)
				return
			}
			if piece := stream.Add(id); piece != "" && !yield(piece, nil) {
				return
			}
		}
		if rest := stream.Flush(); rest != "" {
			yield(rest, nil)
		}
	}
}

// IDs is Generate for token ids.
func (g *Generator) IDs(ctx context.Context, prompt []int, o GenerateOptions) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		if err := g.generate(ctx, prompt, o, func(id int) bool { return yield(id, nil) }); err != nil {
			yield(0, err)
		}
	}
}

func (g *Generator) generate(ctx context.Context, unread []int, o GenerateOptions, emit func(int) bool) error {
	limit := g.Model.MaxTokens()
	if room := limit - max(o.Tokens, 1) + 1; o.Truncate && room > 0 {
		unread = unread[max(len(unread)-room, 0):]
	}
	switch {
	case o.Tokens < 0:
		return fmt.Errorf("cannot generate %d tokens", o.Tokens)
	case len(unread) == 0:
		return errors.New("the prompt is empty")
	case len(unread) > limit:
		return fmt.Errorf("a prompt of %d tokens is %w, which takes %d", len(unread), ErrTooLong, limit)
	}
	sampler, err := o.sampler()
	if err != nil {
		return err
	}
	cache := g.Model.NewCache(1)
	for made, seen := 0, 0; o.Tokens == 0 || made < o.Tokens; made++ {
		if seen == limit && o.Tokens == 0 {
			break
		} else if seen == limit {
			return fmt.Errorf("after %d new tokens the text is %w, which takes %d", made, ErrTooLong, limit)
		}
		next, err := g.read(ctx, cache, seen, unread, o.Temperature == 0)
		if err != nil {
			return err
		}
		id, err := sampler.choose(next)
		if err != nil || slices.Contains(g.Stop, id) || !emit(id) {
			return err
		}
		seen, unread = seen+len(unread), []int{id}
	}
	return nil
}

// chunkTokens is the most of a prompt that is read at once. It bounds the memory that attention takes.
const chunkTokens = 256

// read adds ids to a cache that holds seen tokens, and predicts the next.
func (g *Generator) read(ctx context.Context, cache nn.Cache, seen int, ids []int, greedy bool) (next prediction, err error) {
	if err := cache.Reserve(seen + len(ids)); err != nil {
		return next, err
	}
	room := min(cache.Cap(), g.Model.MaxTokens()) - seen
	for chunk := range slices.Chunk(ids, chunkTokens) {
		padded := make([]int, len(chunk), bucket(len(chunk)))
		if copy(padded, chunk); len(chunk) > 1 {
			padded = padded[:min(cap(padded), room)]
		}
		in := decoding{tensor.Adopt(padded, 1, len(padded)), tensor.FromSlice([]int32{int32(len(chunk))}), cache, greedy}
		if next, err = g.step.Run(ctx, in); err != nil {
			return next, err
		}
		room -= len(chunk)
	}
	return next, nil
}

// A decoding is the input of one step. Only the first Count of its IDs are real, so that prompts of like length share a plan.
type decoding struct {
	IDs, Count *tensor.Tensor
	Cache      nn.Cache
	Greedy     bool
}

func (g *Generator) next(p *tensor.Pass, in decoding) prediction {
	hidden := g.Model.Hidden(p, in.IDs, nn.Context{Cache: in.Cache})
	if n := in.IDs.Dim(1); n > 1 {
		// Causal attention hides the padding from the real tokens, and later ones overwrite it.
		for _, layer := range in.Cache {
			if layer.Index == 0 {
				p.Set(layer.Length, p.Get(layer.Length).Add(in.Count.Reshape().Sub(n)))
			}
		}
		hidden = hidden.IndexSelect(1, in.Count.Sub(1))
	}
	return predict(g.Model.Logits(p, hidden), in.Greedy)
}
