package models

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/slope/slope/models/internal/meter"
	"github.com/slope/slope/models/tokenizer"
)

// A Message is one turn of a conversation.
type Message struct {
	Role    string // "system", "user" or "assistant"
	Content string
}

// A chatTemplate is the Jinja program that lays out a model's conversations.
type chatTemplate struct {
	source string
	tokens map[string]string // such as bos_token
}

func (c *checkpoint) chatTemplate() (chatTemplate, error) {
	var fields map[string]any
	if err := optional(c.decode("tokenizer_config.json", &fields)); err != nil {
		return chatTemplate{}, err
	}
	t := chatTemplate{tokens: map[string]string{}}
	for key, value := range fields {
		if object, ok := value.(map[string]any); ok {
			value = object["content"]
		}
		if text, ok := value.(string); ok && strings.HasSuffix(key, "_token") {
			t.tokens[key] = text
		}
	}
	t.source, _ = fields["chat_template"].(string)
	named, _ := fields["chat_template"].([]any)
	for _, entry := range named {
		if object, _ := entry.(map[string]any); object["name"] == "default" {
			t.source, _ = object["template"].(string)
		}
	}
	source, err := c.read("chat_template.jinja")
	if err == nil {
		t.source = string(source)
	}
	return t, optional(err)
}

// render lays out messages, which hold so many bytes.
func (t chatTemplate) render(messages []any, bytes int) (string, error) {
	values := map[string]any{"add_generation_prompt": true, "tools": nil, "documents": nil}
	for name, token := range t.tokens {
		values[name] = token
	}
	return meter.Render(t.source, messages, bytes, values)
}

// CanChat reports whether the model has a chat template.
func (g *Generator) CanChat() bool { return g.chat.source != "" }

// ChatIDs lays out messages with the model's chat template, up to the start of its reply.
// Special tokens that a message spells out stay ordinary text, so that it cannot forge a turn.
func (g *Generator) ChatIDs(messages []Message) ([]int, error) {
	switch {
	case !g.CanChat():
		return nil, errors.New("the model has no chat template")
	case len(messages) == 0:
		return nil, errors.New("there are no messages")
	}
	// A message that spells out a special token is tokenized alone, and the template
	// gets its number between two marks. Others are tokenized with their surroundings, as in training.
	mark := rand.Text()
	literal := map[string][]int{}
	var list []any
	bytes := 0
	for i, m := range messages {
		if !slices.Contains([]string{"system", "user", "assistant"}, m.Role) {
			return nil, fmt.Errorf("message %d has the role %q, want system, user or assistant", i+1, m.Role)
		}
		plain, err := g.Tokenizer.Encode(m.Content, tokenizer.Bare(), tokenizer.Literal())
		if err != nil {
			return nil, fmt.Errorf("message %d: %w", i+1, err)
		}
		if usual, _ := g.Tokenizer.Encode(m.Content, tokenizer.Bare()); !slices.Equal(usual.IDs, plain.IDs) {
			literal[strconv.Itoa(i)], m.Content = plain.IDs, mark+strconv.Itoa(i)+mark
		}
		list, bytes = append(list, map[string]any{"role": m.Role, "content": m.Content}), bytes+len(m.Content)
	}
	text, err := g.chat.render(list, bytes)
	if err != nil {
		return nil, fmt.Errorf("the model's chat template: %w", err)
	}
	var ids []int
	for i, part := range strings.Split(text, mark) {
		if i%2 == 1 {
			ids = append(ids, literal[part]...)
			continue
		}
		e, err := g.Tokenizer.Encode(part, tokenizer.Bare())
		if err != nil {
			return nil, fmt.Errorf("the model's chat template: %w", err)
		}
		ids = append(ids, e.IDs...)
	}
	return ids, nil
}
