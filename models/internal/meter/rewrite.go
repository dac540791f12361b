package meter

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// reserved starts the name of each of a [meter]'s functions.
const reserved = "_slope_"

var (
	codeToken  = regexp.MustCompile(`(?s)` + quotedText + `|\d+(?:\.\d+(?:[eE][-+]?\d+)?)?|\w+|\*\*|//|[=!<>]=|\S`)
	identifier = regexp.MustCompile(`^\w+$`)
)

// metered returns a template that gives the same text as source, and asks a [meter] before each statement and
// each operation that can make a value. The interpreter has no limits and no hooks, and a goroutine cannot be stopped from outside.
func metered(source string) (string, error) {
	if strings.Contains(source, reserved) {
		return "", fmt.Errorf("%w: a name with %s", errors.ErrUnsupported, reserved)
	}
	tags, err := scan(source)
	if err != nil {
		return "", err
	}
	// Text becomes literals, so the interpreter has only the space after each tag to trim.
	var out strings.Builder
	depth := 0
	for _, t := range tags {
		if t.text != "" {
			fmt.Fprintf(&out, "{{ %s -}} ", ask("keep", quote(t.text)))
		}
		if t.kind != '{' && t.kind != '%' {
			continue
		}
		r := newRewriter(t.code)
		if t.kind == '{' {
			fmt.Fprintf(&out, "{{ %s -}} ", ask("keep", r.paid()))
		} else {
			code, opens := r.statement()
			fmt.Fprintf(&out, "{%% %s -%%} {%% set _spent = %s -%%} ", code, r.spend())
			if depth += opens; depth > maxDepth {
				r.fail("blocks are nested more than %d deep", maxDepth)
			}
		}
		if len(r.tokens) > 0 {
			r.fail("unexpected %.40q", r.tokens[0])
		}
		if r.err != nil {
			return "", t.failed(r.err)
		}
	}
	return out.String(), nil
}

// ask returns a call of one of a meter's functions.
func ask(function string, args ...string) string {
	return reserved + function + "(" + strings.Join(args, ", ") + ")"
}

// A rewriter parses the code of one tag. Each method takes a part of Jinja's grammar, and returns it metered.
type rewriter struct {
	tokens []string // those that are left
	size   int      // of the code
	err    error
}

func newRewriter(code string) *rewriter {
	r := &rewriter{tokens: codeToken.FindAllString(code, maxTagTokens+1), size: len(code)}
	if len(r.tokens) > maxTagTokens {
		r.fail("a tag has more than %d tokens", maxTagTokens)
	}
	return r
}

// spend returns a call that pays for running over the tag.
func (r *rewriter) spend() string { return ask("spend", fmt.Sprint(r.size+len("{{}}"))) }

// fail keeps the first error, and drops the tokens so that every loop ends.
func (r *rewriter) fail(format string, args ...any) {
	if r.tokens = nil; r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
}

// at reports whether the next token is one of choices.
func (r *rewriter) at(choices ...string) bool {
	return len(r.tokens) > 0 && slices.Contains(choices, r.tokens[0])
}

func (r *rewriter) next() (token string) {
	if len(r.tokens) == 0 {
		r.fail("a tag ends too soon")
		return ""
	}
	token, r.tokens = r.tokens[0], r.tokens[1:]
	return token
}

// take is next if the token is one of choices, and otherwise returns "".
func (r *rewriter) take(choices ...string) string {
	if r.at(choices...) {
		return r.next()
	}
	return ""
}

func (r *rewriter) need(want string) string {
	if got := r.next(); got != want {
		r.fail("got %.40q, want %q", got, want)
	}
	return want
}

func (r *rewriter) name() string {
	name := r.next()
	if !identifier.MatchString(name) {
		r.fail("got %.40q, want a name", name)
	}
	return name
}

// list takes items as far as the token end, and returns them with it.
func (r *rewriter) list(item func() string, end string) string {
	var code string
	for len(r.tokens) > 0 && !r.at(end) {
		if code += item(); !r.at(end) {
			code += r.need(",")
		}
	}
	return code + " " + r.need(end)
}

// statement also returns 1 if it opens a block, and -1 if it ends one.
func (r *rewriter) statement() (code string, opens int) {
	switch keyword := r.name(); keyword {
	case "if":
		return "if " + r.paid(), 1
	case "elif":
		return "elif " + r.paid(), 0
	case "for":
		code = "for " + r.list(r.name, "in") + " " + ask("each", r.logic("or", "and"))
		if r.take("if") != "" {
			code += " if " + r.paid()
		}
		return code, 1
	case "set":
		for code = "set " + r.name(); r.at(".", ","); {
			code += r.next() + r.name()
		}
		if r.take("=") == "" {
			return code, 1
		}
		return code + " = " + r.expression(), 0
	case "macro":
		return "macro " + r.name() + r.need("(") + r.list(r.parameter, ")"), 1
	case "call":
		if code = "call "; r.at("(") {
			code += r.next() + r.list(r.name, ")")
		}
		name := r.name()
		return code + r.call(name, name), 1
	case "filter":
		// No meter can stand between a block and its filter, so these are the ones that add next to nothing.
		if !r.at("trim", "upper", "lower", "title", "capitalize") {
			r.fail("%w: a block with the filter %.40q", errors.ErrUnsupported, r.next())
		}
		return "filter " + r.next(), 1
	case "generation":
		return keyword, 1
	case "endif", "endfor", "endset", "endmacro", "endcall", "endfilter", "endgeneration":
		return keyword, -1
	case "else", "break", "continue":
		return keyword, 0
	default:
		r.fail("%w: the statement %.40q", errors.ErrUnsupported, keyword)
		return "", 0
	}
}

// paid is an expression that first pays for its tag.
func (r *rewriter) paid() string { return r.spend() + " or (" + r.expression() + ")" }

func (r *rewriter) parameter() string {
	code := r.name()
	if r.at("=") {
		code += r.next() + r.expression()
	}
	// The interpreter cuts a macro's parameters at every comma.
	if strings.Contains(code, ",") {
		r.fail("a macro's default value is not a plain one")
	}
	return code
}

func (r *rewriter) expression() string { return r.logic("if", "else", "or", "and") }

// logic takes comparisons that are joined by keywords, which make no new value.
func (r *rewriter) logic(keywords ...string) string {
	code := r.comparison()
	for r.at(keywords...) {
		code += " " + r.next() + " " + r.comparison()
	}
	return code
}

// comparison meters each right side, which bounds the work of comparing.
func (r *rewriter) comparison() string {
	if r.at("not") {
		return r.next() + " " + r.comparison()
	}
	for code := r.arithmetic(0); ; {
		switch {
		case r.at("==", "!=", "<", ">", "<=", ">=", "in"):
			code += " " + r.next() + " " + ask("keep", r.arithmetic(0))
		case r.at("not"):
			code += " " + r.next() + " " + r.need("in") + " " + ask("keep", r.arithmetic(0))
		case r.at("is"):
			if code += " " + r.next() + " " + r.take("not") + " " + r.name(); r.at("(") {
				code += r.next() + r.list(func() string { return ask("keep", r.expression()) }, ")")
			}
		default:
			return code
		}
	}
}

// operators go from the loosest to the tightest, as the interpreter has them.
var operators = [][]string{{"~"}, {"+", "-"}, {"*", "/", "//", "%"}, {"**"}}

func (r *rewriter) arithmetic(level int) string {
	if level == len(operators) {
		return r.term()
	}
	code := r.arithmetic(level + 1)
	for r.at(operators[level]...) {
		code = ask("operate", "'"+r.next()+"'", code, r.arithmetic(level+1))
	}
	return code
}

// term takes an atom with its signs, attributes, subscripts, calls and filters.
func (r *rewriter) term() string {
	if r.at("-", "+") {
		return r.next() + " " + r.term()
	}
	code := r.atom()
	for name := "a value"; ; {
		if identifier.MatchString(code) {
			name = code
		}
		switch {
		case r.take(".") != "":
			if name = r.name(); r.at("(") || growth["str."+name] != nil {
				code = ask("method", code, "'"+name+"'")
			} else {
				code += " . " + name
			}
		case r.take("[") != "":
			code = r.subscript(code)
		case r.at("("):
			code = r.call(code, name)
		case r.take("|") != "":
			if code = filter(r.name()) + code; r.take("(") != "" {
				code += ", " + r.list(r.argument, ")")
			} else {
				code += ")"
			}
		default:
			return code
		}
	}
}

// filter returns a call of one, as far as its first argument. The interpreter keeps filters under such names.
func filter(name string) string {
	return ask("call", "__filter_"+name, "'the filter "+name+"'") + "("
}

func (r *rewriter) call(function, name string) string {
	return ask("call", function, "'"+name+"'") + r.need("(") + r.list(r.argument, ")")
}

func (r *rewriter) argument() string {
	if len(r.tokens) > 1 && r.tokens[1] == "=" {
		return r.name() + r.next() + r.expression()
	}
	return r.expression()
}

func (r *rewriter) subscript(of string) string {
	var parts []string
	for len(parts) == 0 || r.take(":") != "" {
		if parts = append(parts, ""); !r.at(":", "]") {
			parts[len(parts)-1] = r.expression()
		}
	}
	r.need("]")
	if len(parts) == 1 {
		return ask("index", of) + "[" + ask("keep", parts[0]) + "]"
	}
	// With a step, the interpreter goes over the whole range, however short the sequence.
	for i, part := range parts {
		if len(parts) > 2 && part != "" {
			parts[i] = ask("bound", part)
		}
	}
	return ask("copy", of) + "[" + strings.Join(parts, ":") + "]"
}

func (r *rewriter) atText() bool {
	return len(r.tokens) > 0 && strings.ContainsAny(r.tokens[0][:1], `'"`) && len(r.tokens[0]) > 1
}

func (r *rewriter) atom() string {
	if r.atText() {
		var text string
		for r.atText() {
			text += unquote(r.next())
		}
		return quote(text)
	}
	switch token := r.next(); {
	case token == "(":
		return token + r.list(r.expression, ")")
	case token == "[":
		return token + r.list(r.expression, "]")
	case token == "{":
		return token + r.list(func() string { return filter("string") + r.expression() + ")" + r.need(":") + r.expression() }, "}")
	case token != "" && identifier.MatchString(token[:1]): // a name or a number
		return token
	default:
		r.fail("unexpected %.40q", token)
		return ""
	}
}
