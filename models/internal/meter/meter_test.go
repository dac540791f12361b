package meter

import (
	"runtime"
	"strings"
	"testing"

	"github.com/ardanlabs/jinja"
)

func TestMeteringKeepsTheText(t *testing.T) {
	messages := []any{map[string]any{"role": "user", "content": " a "}, map[string]any{"role": "assistant", "content": "b"}}
	for _, source := range []string{
		"a {%- for m in messages -%}\n  {{- m.role }} {{ m['content'] | trim -}}\n {% else %}none{%- endfor %}\n  {% if false %}\nx\n{% elif true %}\n y\n  {% endif %}  \nz",
		`{# it's {{ a * b }} #}{{ '%} * }}' ~ "\"{{ $1" }}{% set s = '$2 = %}' %}{{ s }}{{ nothing }}{{ nothing is defined }}`,
		"{% set ns = namespace(n=0) %}{% for i in range(9, 0, -2) if i != 5 %}{% set ns.n = ns.n + i %}{% if i < 4 %}{% break %}{% endif %}{% endfor %}{{ ns.n }}",
		"{{ range(3) }}{{ range(2, 7, 2) }}{{ range(4, 1) }}{{ range(0) }}{{ range(1, 4, -1) }}{{ 1 if messages else 2 }}{{ {'a': [1, (2, 3)]} | tojson }}",
		"{% macro f(n, sep='-') %}\n{{ n }}{{ sep ~ f(n - 1) if n }}{% endmacro %}{% set all %}\n{{ f(3) }}{% endset %}{{ all | upper }}",
		"{{ 2 + 3 * 4 - 7 // 2 ~ '-' * 3 ~ -2 ** 2 }}{{ not 1 == 2 and 'a' not in 'bc' }}{{ 3 is not eq(4) }}{{ (1,) }}{{ (1) }}{{ 1.5e3 }}{{ messages.0 }}",
		"{{ 'a b'.replace('a', 'c').split(' ')[::-1] | join(', ') | indent(2, first=true) }}{{ 'abc'[1:] }}{{ 'abc'[-1] }}{{ '{}:{}'.format(1, 'b') }}",
		"{% for k, v in {'format': 1, 2: [3]}.items() %}{{ k }}={{ v }}{% endfor %}{{ {'format': 1}.format }}{{ messages | tojson(indent=2) }}",
		"{% macro box() %}[{{ caller(1) }}]{% endmacro %}{% call(n) box() %}{{ n }}{% endcall %}{% filter upper %}a{% endfilter %}",
	} {
		plain, err := jinja.Compile(source)
		if err != nil {
			t.Fatal(err)
		}
		want, wantErr := plain.Render(map[string]any{"messages": messages})
		if got, err := Render(source, messages, 4, nil); got != want || err != nil || wantErr != nil {
			t.Errorf("%s: got %q and %v, want %q and %v", source, got, err, want, wantErr)
		}
	}
}

// The texts are those that Jinja gives with the settings of transformers.
func TestTextIsAsInJinja(t *testing.T) {
	for source, want := range map[string]string{
		"{% for m in messages %}{{ m }}\n{% endfor %}":                                 "a\n b\n",
		"{% for m in messages %}User: {{ m }}{%- endfor %}":                            "User: aUser:  b",
		"{% if true -%}{{ 1 }} a{% endif %}":                                           "1 a",
		"a\n  {{ 1 }}{% if true %}b{% endif %}":                                        "a\n  1b",
		"{% if true %}\r\n  {% if true %}\r\nx\r\n  {% endif %}\r\n{% endif %}y\r\n":   "x\ny",
		"a\n  {%+ if true +%}\nb{% endif %} {# c #}\n  {# d #}\ne {#- f -#} g{{+ 1 }}": "a\n  \nb eg1",
		`it's \n{{ 'a\r\u00e9\x41\"\d' "b" }}`:                                         "it's \\na\réA\"\\db",
		"{{ messages | map('trim') | map('replace', 'a', 'c') | join('|') }}":          "c|b",
		"{{ 'a,b,c'.split(',', 1) }}{{ 'a,b'.split(',', -1) }}":                        "['a', 'b,c']['a', 'b']",
		"{{ 'ab'.endswith(('c', 'b')) }}{{ 'ab'.startswith(('c', 'b')) }}":             "TrueFalse",
		"{{ 2 * 'ab' }}": "abab",
	} {
		if got, err := Render(source, []any{"a", " b"}, 3, nil); got != want || err != nil {
			t.Errorf("%q: got %q and %v, want %q", source, got, err, want)
		}
	}
}

func TestATemplateThatRunsAwayIsStopped(t *testing.T) {
	const limit = "past its limit"
	// s has 100,000 bytes, and l holds a thousand numbers.
	values := "{% set s = '" + strings.Repeat("x", 1e5) + "' %}{% set l = range(1000) %}"
	for name, c := range map[string][2]string{
		"nested loops":       {"{% set r = range(999) %}{% for a in r %}{% for b in r %}{% for c in r %}{% endfor %}{% endfor %}{% endfor %}", limit},
		"a long range":       {"{{ range(1000000000000) | length }}", limit},
		"repeated text":      {"{% for a in range(99999) %}" + strings.Repeat("x", 1<<16) + "{% endfor %}", limit},
		"recursion":          {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", limit},
		"a doubled string":   {"{% set ns = namespace(s='x') %}{% for a in range(99) %}{% set ns.s = ns.s ~ ns.s %}{% endfor %}", limit},
		"a doubled operand":  {"{% macro f(s) %}{{ f(s ~ s) }}{% endmacro %}{{ f('x') }}", limit},
		"a list in itself":   {"{% set l = [] %}{% set _ = l.append(l) %}{{ l }}", limit},
		"a format by %":      {"{{ '%s' % 'a' }}", "unsupported"},
		"a repeated list":    {"{{ [1] * 2 }}", "unsupported"},
		"a reversed product": {"{{ 1000000000000 * 'x' }}", limit},
		"a product":          {"{{ 'x' * 1000000000000 }}", limit},
		"replace filters":    {"{{ 'x'" + strings.Repeat(" | replace('x', 'xxxxxxxxxx')", 12) + " }}", limit},
		"a replace method":   {values + "{% if s.replace('', s) %}{% endif %}", limit},
		"a kept method":      {values + "{% set f = s.replace %}{{ f('x', s) }}", limit},
		"a named filter":     {values + "{{ __filter_replace(s, 'x', s) }}", limit},
		"a long sum":         {values + "{{ (s" + strings.Repeat(" ~ s", 500) + ") | length }}", limit},
		"a join":             {values + "{{ range(100000) | join(s) }}", limit},
		"an indent":          {"{{ 'a' | indent('1000000000000') }}", limit},
		"a JSON indent":      {"{{ [1] | tojson(indent=1000000000000) }}", limit},
		"JSON separators":    {values + "{{ range(100000) | tojson(separators=[s, s]) }}", limit},
		"JSON of JSON":       {"{{ 'x'" + strings.Repeat(" | tojson", 60) + " }}", limit},
		"fields in fields":   {"{{ '{0}'.format('{1}' * 999, '{2}' * 999, '{3}' * 999, 'x' * 999) }}", limit},
		"a list of letters":  {values + "{{ (s * 100) | list | length }}", limit},
		"a loop of letters":  {values + "{% for c in s * 100 %}{% endfor %}", limit},
		"a mapped filter":    {values + "{{ ['x' * 9999] | map('replace', 'x', s) }}", limit},
		"a wide slice":       {"{{ [1][0:1000000000000:2] }}", limit},
		"a shared default":   {values + "{{ l | map(attribute='a', default=s) | string }}", limit},
		"a late cycle":       {"{% set l = [] %}{{ l ~ l.append(l) }}", limit},
		"compared cycles":    {"{% set l = [] %}{% if l.append(l) or l == l %}{% endif %}", limit},
		"a recursive block":  {"{% macro f() %}{% call f() %}{% endcall %}{% endmacro %}{{ f() }}", limit},
		"filter blocks":      {strings.Repeat("{% filter tojson %}", 60) + strings.Repeat("{% endfilter %}", 60), `the filter "tojson"`},
		"deep blocks":        {strings.Repeat("{% if 1 %}", 99) + strings.Repeat("{% endif %}", 99), "nested more than 64"},
		"deep brackets":      {"{{ " + strings.Repeat("(", 1e5) + " }}", "more than 1024 tokens"},
		"a meter's name":     {"{% set " + reserved + "keep = 1 %}", reserved},
		"many tags":          {strings.Repeat("{##}", maxTags+1), "more than 8192 tags"},
		"an open tag":        {"a\n{{ 'b }}", "line 2: a tag is not closed"},
		"a large template":   {strings.Repeat("{{ 1 }}", maxTemplateSize), "256 KiB"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if _, err := Render(c[0], nil, 0, nil); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%s: got %.200v, want %q", name, err, c[1])
		}
		runtime.ReadMemStats(&after)
		if bytes := after.TotalAlloc - before.TotalAlloc; bytes > 16*baseBudget {
			t.Errorf("%s: allocated %d MiB", name, bytes>>20)
		}
	}
}

func TestTheLimitGrowsWithTheConversation(t *testing.T) {
	content := strings.Repeat("x", baseBudget+1)
	text, err := Render("{{ messages[0] }}", []any{content}, len(content), nil)
	if err != nil || text != content {
		t.Errorf("got %d bytes and %v", len(text), err)
	}
	const pairs = "{% for a in messages %}{% for b in messages %}{% if a == b %}{% endif %}{% endfor %}{% endfor %}"
	if _, err := Render(pairs, make([]any, 700), 0, nil); err != nil {
		t.Error(err)
	}
}
