package meter

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limits on the form of a chat template. The last two bound the interpreter's stack.
const (
	maxTemplateSize = 256 << 10
	maxTags         = 8192
	maxTagTokens    = 1024
	maxDepth        = 64 // of blocks, of calls, and of a value, which may hold itself
)

const (
	quotedText = `"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'`
	codeText   = `(?:` + quotedText + `|[^'"])*?`
)

var (
	// The last choice is a tag that is never closed.
	templateTag = regexp.MustCompile(`(?s)\{#.*?#\}|\{\{` + codeText + `\}\}|\{%` + codeText + `%\}|\{[{%#]`)
	tagParts    = regexp.MustCompile(`(?s)^..([-+]?)(.*?)([-+]?)..$`)
	newlines    = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	escapes     = strings.NewReplacer(`\`, `\\`, `'`, `\'`)
)

// A tag is a statement, an expression or a comment, with the text before it.
type tag struct {
	text string
	kind byte // the second byte of the opening bracket, or 0 for the end of the template
	code string
	line int
}

// scan cuts source into tags, and trims the text between them as Jinja does with the trim_blocks
// and lstrip_blocks of transformers. The interpreter's own trimming reaches past neighbouring tags.
func scan(source string) (tags []tag, err error) {
	if len(source) > maxTemplateSize {
		return nil, fmt.Errorf("it is larger than the limit of %d KiB", maxTemplateSize>>10)
	}
	source = strings.TrimSuffix(newlines.Replace(source), "\n")
	for rest := source; len(tags) <= maxTags; {
		at := templateTag.FindStringIndex(rest)
		if at == nil {
			return append(tags, tag{text: rest}), nil
		}
		before := source[:len(source)-len(rest)+at[0]]
		t := tag{text: rest[:at[0]], kind: rest[at[0]+1], line: 1 + strings.Count(before, "\n")}
		parts := tagParts.FindStringSubmatch(rest[at[0]:at[1]])
		if parts == nil {
			return nil, t.failed(errors.New("a tag is not closed"))
		}
		t.code, rest = parts[2], rest[at[1]:]
		indent := before[strings.LastIndexByte(before, '\n')+1:]
		if parts[1] == "-" {
			t.text = strings.TrimRightFunc(t.text, unicode.IsSpace)
		} else if parts[1] == "" && t.kind != '{' && strings.TrimSpace(indent) == "" {
			t.text = strings.TrimSuffix(t.text, indent)
		}
		if parts[3] == "-" {
			rest = strings.TrimLeftFunc(rest, unicode.IsSpace)
		} else if parts[3] == "" && t.kind != '{' {
			rest = strings.TrimPrefix(rest, "\n")
		}
		tags = append(tags, t)
	}
	return nil, fmt.Errorf("it has more than %d tags", maxTags)
}

func (t tag) failed(err error) error { return fmt.Errorf("line %d: %w", t.line, err) }

// quote returns a literal that the interpreter reads as s.
func quote(s string) string { return "'" + escapes.Replace(s) + "'" }

// unquote returns the value of one of Jinja's literals, which has more escapes than the interpreter knows.
func unquote(literal string) string {
	var value []byte
	for s := literal[1 : len(literal)-1]; s != ""; {
		if len(s) > 1 && s[0] == '\\' && (s[1] == '\'' || s[1] == '"') {
			value, s = append(value, s[1]), s[2:]
		} else if c, _, rest, err := strconv.UnquoteChar(s, 0); err == nil {
			value, s = utf8.AppendRune(value, c), rest
		} else {
			value, s = append(value, s[0]), s[1:]
		}
	}
	return string(value)
}
