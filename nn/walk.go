package nn

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/slope/slope/tensor"
)

// A NamedVar is a Var of a model, with its dotted path from the model's root.
type NamedVar struct {
	Name string
	Var  *tensor.Var
}

// Vars returns the parameters and buffers of model in field order, named as in a PyTorch state_dict.
// A tied Var is listed under each of its names.
//
// The walk follows exported fields, pointers, interfaces, slices, arrays and maps with string keys.
// A field adds its name in snake_case to the path, a list its index, and a map its key. An embedded field
// adds nothing. The tag `nn:"name"` gives another name, `nn:",inline"` none, and `nn:"-"` skips the field.
// A Var that can be reached only in another way, as through an unexported field, is an error.
// So is a tensor from Track, which no optimizer would update.
func Vars(model any) ([]NamedVar, error) {
	w, err := walk(model)
	return w.vars, err
}

// Params returns each parameter of model once, frozen or not, in the order of [Vars]. It leaves out buffers.
func Params(model any) ([]*tensor.Var, error) {
	vars, err := distinctVars(model)
	var params []*tensor.Var
	for _, v := range vars {
		if !v.Var.IsState() {
			params = append(params, v.Var)
		}
	}
	return params, err
}

// distinctVars is Vars with a tied Var under its first name alone.
func distinctVars(model any) ([]NamedVar, error) {
	vars, err := Vars(model)
	seen := map[*tensor.Var]bool{}
	return slices.DeleteFunc(vars, func(v NamedVar) bool {
		tied := seen[v.Var]
		seen[v.Var] = true
		return tied
	}), err
}

var (
	varType    = reflect.TypeFor[*tensor.Var]()
	tensorType = reflect.TypeFor[*tensor.Tensor]()
)

type walker struct {
	vars   []NamedVar
	hidden []NamedVar
	// strays has the paths of what is meant as a parameter, and is not a *tensor.Var.
	strays []string
	// resetters has each after those that it holds.
	resetters []Resetter
	// open holds the references on the current path, and all that were followed to hidden places.
	open map[visit]bool
}

// A reference identifies what a pointer, slice or map refers to.
type reference struct {
	t      reflect.Type
	at     uintptr
	length int
}

type visit struct {
	reference
	hidden bool
}

func referenceOf(v reflect.Value) (r reference, ok bool) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Map:
		return reference{v.Type(), v.Pointer(), 0}, true
	case reflect.Slice:
		return reference{v.Type(), v.Pointer(), v.Len()}, true
	}
	return r, false
}

func walk(model any) (walker, error) {
	v := reflect.ValueOf(model)
	if !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return walker{}, fmt.Errorf("nn: the model is a nil %T", model)
	}
	w := walker{open: map[visit]bool{}}
	w.walk(v, "", false)
	if len(w.strays) > 0 {
		return walker{}, fmt.Errorf("nn: %q in %T would be neither trained nor saved: "+
			"make it a *tensor.Var, or tag its field `nn:\"-\"`", w.strays[0], model)
	}
	names, reached := map[string]bool{}, map[*tensor.Var]bool{}
	for _, v := range w.vars {
		if names[v.Name] {
			return walker{}, fmt.Errorf("nn: two fields of %T are both named %q", model, v.Name)
		}
		names[v.Name], reached[v.Var] = true, true
	}
	for _, v := range w.hidden {
		if !reached[v.Var] {
			return walker{}, fmt.Errorf("nn: the Var at %q in %T would be neither trained nor saved: "+
				"reach it by exported fields and string keys, or tag its field `nn:\"-\"`", v.Name, model)
		}
	}
	return w, nil
}

func (w *walker) walk(v reflect.Value, path string, hidden bool) {
	if !v.IsValid() || !mayHoldVars(v.Type()) {
		return
	}
	if r, ok := referenceOf(v); ok {
		if v.IsNil() || w.open[visit{r, false}] || w.open[visit{r, hidden}] {
			return
		}
		w.open[visit{r, hidden}] = true
		if !hidden {
			defer delete(w.open, visit{r, false})
		}
	}
	before := len(w.vars)
	switch kind := v.Kind(); {
	case v.Type() == varType && hidden:
		w.hidden = append(w.hidden, NamedVar{path, (*tensor.Var)(v.UnsafePointer())})
	case v.Type() == varType:
		w.vars = append(w.vars, NamedVar{path, (*tensor.Var)(v.UnsafePointer())})
	case v.Type() == tensorType || v.Type() == varType.Elem():
		if isStray(v) {
			w.strays = append(w.strays, path)
		}
	case kind == reflect.Pointer || kind == reflect.Interface:
		w.walk(v.Elem(), path, hidden)
	case kind == reflect.Struct:
		for field, value := range v.Fields() {
			if name := fieldName(field); name != "-" {
				w.walk(value, join(path, name), hidden || !field.IsExported() && !promotes(field))
			}
		}
	case kind == reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
		for _, key := range keys {
			w.walk(v.MapIndex(key), join(path, key.String()), hidden || key.Kind() != reflect.String)
		}
	default:
		for i := range v.Len() {
			w.walk(v.Index(i), join(path, strconv.Itoa(i)), hidden)
		}
	}
	if len(w.vars) > before {
		w.noteResetter(v)
	}
}

// isStray reports whether v is a Var that is held by value, or a tensor that is tracked and was not computed.
func isStray(v reflect.Value) bool {
	if v.Type() != tensorType {
		return !v.IsZero()
	}
	t := (*tensor.Tensor)(v.UnsafePointer())
	return *t != tensor.Tensor{} && t.Tracked() && tensor.Try(func() { new(tensor.Grads).Of(t) }) == nil // Of takes only those
}

// noteResetter takes a pointer's method from what it points to, so that each layer is noted once.
func (w *walker) noteResetter(v reflect.Value) {
	if v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface || !v.CanInterface() {
		return
	}
	if v.CanAddr() {
		v = v.Addr()
	}
	if r, ok := v.Interface().(Resetter); ok {
		w.resetters = append(w.resetters, r)
	}
}

// mayHoldVars rules out plain data, and the insides of package tensor's types.
func mayHoldVars(t reflect.Type) bool {
	for seen := []reflect.Type(nil); !slices.Contains(seen, t); t = t.Elem() {
		switch t.Kind() {
		case reflect.Struct:
			return t == varType.Elem() || t.PkgPath() != varType.Elem().PkgPath()
		case reflect.Interface:
			return t != reflect.TypeFor[tensor.Device]()
		case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
			if t == tensorType {
				return true
			}
			seen = append(seen, t)
		default:
			return false
		}
	}
	return false
}

// promotes reports whether field is an embedded struct, whose exported fields are its parent's.
func promotes(field reflect.StructField) bool {
	t := field.Type
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return field.Anonymous && t.Kind() == reflect.Struct
}

func fieldName(field reflect.StructField) string {
	switch tag := field.Tag.Get("nn"); {
	case tag == ",inline", tag == "" && field.Anonymous && field.Type != varType:
		return ""
	case tag != "":
		return tag
	}
	return snakeCase(field.Name)
}

// snakeCase turns QProj into q_proj, LMHead into lm_head and Conv1 into conv1.
func snakeCase(name string) string {
	var b strings.Builder
	letters := []rune(name)
	for i, c := range letters {
		if i > 0 && unicode.IsUpper(c) && letters[i-1] != '_' &&
			(!unicode.IsUpper(letters[i-1]) || i+1 < len(letters) && unicode.IsLower(letters[i+1])) {
			b.WriteByte('_')
		}
		b.WriteRune(unicode.ToLower(c))
	}
	return b.String()
}

func join(path, name string) string {
	if path == "" || name == "" {
		return path + name
	}
	return path + "." + name
}
