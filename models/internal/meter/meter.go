// Package meter runs a downloaded chat template within a limit on its work and memory.
package meter

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// What a chat template may spend, in bytes that it runs over, makes or prints.
const (
	baseBudget = 32 << 20
	valueCost  = 32 // of any value
	itemCost   = 4 * valueCost
)

type (
	arguments = []jinja.Value
	keywords  = map[string]jinja.Value
)

// Render runs the Jinja template source on messages, which hold so many bytes, and on other values by name.
func Render(source string, messages []any, bytes int, others map[string]any) (text string, err error) {
	// The template is a stranger's program, and the interpreter's faults must not end the caller's.
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%v", fault)
		}
	}()
	if source, err = metered(source); err != nil {
		return "", err
	}
	program, err := jinja.Compile(source)
	if err != nil {
		return "", err
	}
	values := keywords{"messages": jinja.FromGoValue(messages)}
	for name, value := range others {
		values[name] = jinja.FromGoValue(value)
	}
	maps.Copy(values, newMeter(len(messages), bytes).functions())
	return program.RenderValues(values)
}

// A meter ends a template that runs away. It charges for an operation before that takes any memory.
type meter struct {
	budget, spent float64 // floats, so that no product overflows
	calls         int     // that are under way
	programs      map[string]*jinja.Template
}

// newMeter returns one for a conversation of so many messages and bytes.
// It allows a pass over them all for each message, which some templates make.
func newMeter(messages, bytes int) *meter {
	const sparePasses, messageCost = 64, 256
	passes, size := float64(sparePasses+messages), float64(bytes+messages*messageCost)
	return &meter{budget: min(baseBudget+passes*size, 1<<30), programs: map[string]*jinja.Template{}}
}

func (m *meter) err() error {
	if m.spent > m.budget {
		return fmt.Errorf("it ran past its limit of %d MiB of work", int(m.budget)>>20)
	}
	return nil
}

// functions returns those that a metered template calls.
func (m *meter) functions() map[string]jinja.Value {
	function := func(f func(arguments) (jinja.Value, error)) jinja.Value {
		return jinja.NewCallable("meter", func(args arguments, _ keywords) (jinja.Value, error) { return f(args) })
	}
	// charging returns a function that gives its argument back, if that can be paid for.
	charging := func(charge func(jinja.Value)) jinja.Value {
		return function(func(args arguments) (jinja.Value, error) {
			if charge(args[0]); m.err() != nil {
				return jinja.None(), m.err()
			}
			return args[0], nil
		})
	}
	return map[string]jinja.Value{
		reserved + "keep":  charging(func(v jinja.Value) { m.count(v, 0) }),
		reserved + "index": charging(func(v jinja.Value) { m.spent += textSize(v) }),
		reserved + "copy":  charging(func(v jinja.Value) { m.spent += ownSize(v) }),
		reserved + "each":  charging(func(v jinja.Value) { m.spent += ownSize(v) + textSize(v)*itemCost }),
		reserved + "bound": charging(func(v jinja.Value) { m.spent += m.magnitude(v) * valueCost }),
		reserved + "spend": function(func(args arguments) (jinja.Value, error) {
			m.spent += float64(args[0].AsInt())
			return jinja.None(), m.err()
		}),
		reserved + "operate": function(func(args arguments) (jinja.Value, error) { return m.operate(args[0].AsString(), args[1], args[2]) }),
		reserved + "method":  function(func(args arguments) (jinja.Value, error) { return m.method(args[0], args[1].AsString()) }),
		reserved + "call":    function(func(args arguments) (jinja.Value, error) { return m.guard(args[0], args[1].AsString()) }),
		"range":              function(m.numbers),
	}
}

func textSize(v jinja.Value) float64 {
	if v.IsString() {
		return float64(len(v.AsString()))
	}
	return 0
}

// ownSize is the size of v without the values that it holds.
func ownSize(v jinja.Value) float64 {
	switch {
	case v.IsList():
		return float64(v.AsList().Len()) * valueCost
	case v.IsDict():
		return float64(v.AsDict().Len()) * valueCost
	}
	return textSize(v)
}

// count spends the size of v, which is no less than that of its text.
func (m *meter) count(v jinja.Value, depth int) {
	switch m.spent += valueCost + textSize(v); {
	case m.spent > m.budget:
	case depth > maxDepth:
		m.spent += m.budget
	case v.IsCallable():
		m.spent += float64(len(v.AsCallable().Name))
	case v.IsList():
		for _, item := range v.AsList().Items {
			m.count(item, depth+1)
		}
	case v.IsDict():
		for key, item := range v.AsDict().Data {
			m.spent += float64(len(key))
			m.count(item, depth+1)
		}
	}
}

// evaluate has the interpreter compute an expression of a and b.
func (m *meter) evaluate(expression string, a, b jinja.Value) (result jinja.Value, err error) {
	if m.programs[expression] == nil {
		if m.programs[expression], err = jinja.Compile("{{ give(" + expression + ") }}"); err != nil {
			return result, err
		}
	}
	give := jinja.NewCallable("give", func(args arguments, _ keywords) (jinja.Value, error) {
		result = args[0]
		return jinja.None(), nil
	})
	_, err = m.programs[expression].RenderValues(keywords{"a": a, "b": b, "give": give})
	return result, err
}

// magnitude returns the size of the integer that the interpreter takes v for.
func (m *meter) magnitude(v jinja.Value) float64 {
	n, _ := m.evaluate("a | int", v, v) // any value converts
	return math.Abs(float64(n.AsInt()))
}

func (m *meter) operate(operator string, a, b jinja.Value) (jinja.Value, error) {
	// The interpreter would take these operands for 0.
	switch {
	case operator == "%" && a.IsString(), operator == "*" && (a.IsList() || b.IsList()):
		return jinja.None(), fmt.Errorf("%w: the operator %s on text or a list", errors.ErrUnsupported, operator)
	case operator == "*" && b.IsString():
		a, b = b, a
	}
	if operator == "+" && a.IsList() && b.IsList() {
		m.spent += ownSize(a) + ownSize(b)
	} else {
		m.count(a, 0)
		m.count(b, 0)
	}
	if operator == "*" && a.IsString() {
		m.spent += textSize(a) * m.magnitude(b)
	}
	if err := m.err(); err != nil {
		return jinja.None(), err
	}
	return m.evaluate("a "+operator+" b", a, b)
}

// method returns an attribute of v. If that is a method of a string, it charges for the string when it is called.
func (m *meter) method(v jinja.Value, name string) (jinja.Value, error) {
	f, err := m.evaluate("a . "+name, v, v)
	if err != nil || !v.IsString() || !f.IsCallable() {
		return f, err
	}
	return jinja.NewCallable("method", func(args arguments, named keywords) (jinja.Value, error) {
		m.spent += textSize(v)
		return m.call(f, append(arguments{v}, args...), args, named)
	}), nil
}

// guard returns f as a function that charges for its arguments and its result.
func (m *meter) guard(f jinja.Value, name string) (jinja.Value, error) {
	if !f.IsCallable() {
		return f, fmt.Errorf("%s is unknown, or is not a function", name)
	}
	shallow := slices.Contains([]string{"length", "count", "first", "last", "default", "d"}, f.AsCallable().Name)
	return jinja.NewCallable(name, func(args arguments, named keywords) (jinja.Value, error) {
		for _, v := range slices.AppendSeq(slices.Clip(args), maps.Values(named)) {
			if shallow {
				m.spent += valueCost + textSize(v)
			} else {
				m.count(v, 0)
			}
		}
		defer func() { m.calls-- }()
		if m.calls++; m.calls > maxDepth {
			return jinja.None(), fmt.Errorf("it ran past its limit of %d calls, one inside another", maxDepth)
		}
		result, err := m.call(f, args, args, named)
		m.spent += ownSize(result)
		return result, err
	}), nil
}

// call calls f, if what it makes of its operands can be paid for. They are args, after a method's string, and have been counted.
func (m *meter) call(f jinja.Value, operands, args arguments, named keywords) (jinja.Value, error) {
	if size := growth[f.AsCallable().Name]; size != nil && len(operands) > 0 && m.err() == nil {
		m.spent += size(m, operands[0], operands[1:], named)
	}
	if err := m.err(); err != nil {
		return jinja.None(), err
	}
	// The interpreter would ignore or misread these arguments.
	switch name := f.AsCallable().Name; {
	case name == "map" && len(args) > 1 && args[0].IsList():
		return m.mapFilter(args[0].AsList().Items, text(args[1]), args[2:], named)
	case name == "str.split" && len(args) == 2 && len(operands) == 3 && args[0].IsString() && args[1].IsInt() && args[1].AsInt() >= 0:
		var parts arguments
		for _, part := range strings.SplitN(text(operands[0]), text(args[0]), int(args[1].AsInt())+1) {
			parts = append(parts, jinja.NewString(part))
		}
		return jinja.NewList(parts), nil
	case (name == "str.startswith" || name == "str.endswith") && first(args).IsList():
		return jinja.NewBool(slices.ContainsFunc(args[0].AsList().Items, func(affix jinja.Value) bool {
			has, _ := f.AsCallable().Fn(arguments{affix}, nil) // it cannot fail
			return has.IsTruthy()
		})), nil
	}
	return f.AsCallable().Fn(args, named)
}

// mapFilter is the filter map with the name of another.
func (m *meter) mapFilter(items arguments, name string, args arguments, named keywords) (f jinja.Value, err error) {
	if identifier.MatchString(name) {
		f, _ = m.evaluate("__filter_"+name, f, f) // undefined if there is none
	}
	if f, err = m.guard(f, fmt.Sprintf("the filter %.40q", name)); err != nil {
		return f, err
	}
	results := make(arguments, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		results[i], err = f.AsCallable().Fn(append(arguments{items[i]}, args...), named)
	}
	return jinja.NewList(results), err
}

// growth bounds the result of each filter and method that can be far larger than its operands, of which v is the first.
var growth = map[string]func(m *meter, v jinja.Value, args arguments, named keywords) float64{
	"replace": replacedSize, "str.replace": replacedSize,
	"list": piecesSize, "fromjson": piecesSize, "from_json": piecesSize,
	"str.split": func(_ *meter, v jinja.Value, args arguments, _ keywords) float64 {
		if len(args) == 0 {
			return textSize(v) * itemCost / 2
		}
		return occurrences(v, args[0]) * itemCost
	},
	"join": func(_ *meter, v jinja.Value, args arguments, named keywords) float64 {
		return ownSize(v) / valueCost * float64(len(text(first(args)))+len(text(named["d"])))
	},
	"indent": func(m *meter, v jinja.Value, args arguments, named keywords) float64 {
		return (1 + occurrences(v, jinja.NewString("\n"))) * (itemCost + m.magnitude(first(args)) + m.magnitude(named["width"]))
	},
	"tojson": func(m *meter, v jinja.Value, _ arguments, named keywords) float64 {
		indent := m.magnitude(named["indent"])
		return layoutSize(v, 1, indent, float64(len(text(named["separators"]))))
	},
	// The interpreter also fills in the fields that an earlier argument has brought.
	"str.format": func(_ *meter, v jinja.Value, args arguments, _ keywords) (size float64) {
		brace := jinja.NewString("{")
		fields := occurrences(v, brace)
		for _, arg := range args {
			brought := occurrences(arg, brace)
			size += textSize(v) + (fields+1)*float64(len(text(arg)))
			fields = min((fields+1)*(1+brought), math.MaxInt32)
		}
		return size
	},
}

func replacedSize(_ *meter, v jinja.Value, args arguments, _ keywords) float64 {
	if len(args) < 2 {
		return 0
	}
	return occurrences(v, args[0]) * float64(len(text(args[1])))
}

func piecesSize(_ *meter, v jinja.Value, _ arguments, _ keywords) float64 {
	return textSize(v) * itemCost
}

// layoutSize bounds the indents and separators in the JSON of v, which is at the given depth.
func layoutSize(v jinja.Value, depth, indent, separators float64) float64 {
	var items arguments
	if v.IsList() {
		items = v.AsList().Items
	} else if v.IsDict() {
		items = slices.Collect(maps.Values(v.AsDict().Data))
	}
	size := 2*depth*indent + separators
	for _, item := range items {
		size += layoutSize(item, depth+1, indent, separators)
	}
	return size
}

// occurrences returns how often the text of v has that of part.
func occurrences(v, part jinja.Value) float64 { return float64(strings.Count(text(v), text(part))) }

// text returns v as the interpreter prints it.
func text(v jinja.Value) string {
	switch {
	case v.IsString():
		return v.AsString()
	case v.IsUndefined(), v.IsNone(), v.IsCallable():
		return ""
	}
	return v.String()
}

func first(args arguments) jinja.Value {
	if len(args) == 0 {
		return jinja.None()
	}
	return args[0]
}

// numbers is Jinja's range, which stops when the budget is spent.
func (m *meter) numbers(args arguments) (jinja.Value, error) {
	if len(args) == 1 {
		args = arguments{jinja.NewInt(0), args[0]}
	}
	args = append(args, jinja.NewInt(1))
	var list []jinja.Value
	for i, end, step := args[0].AsInt(), args[1].AsInt(), args[2].AsInt(); m.spent <= m.budget && i != end && (i < end) == (step > 0); i += step {
		list, m.spent = append(list, jinja.NewInt(i)), m.spent+itemCost
	}
	return jinja.NewList(list), m.err()
}
