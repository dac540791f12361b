package tensor

import (
	"cmp"
	bin "encoding/binary"
	"hash/maphash"
	"math"
	"reflect"
	"slices"
	"sync"
	"unsafe"
)

// A tree is any Go value with tensors in it: a tensor, or structs, slices, arrays,
// maps with string keys, pointers and interfaces that lead to them.

var (
	tensorType = reflect.TypeFor[*Tensor]()
	varPtrType = reflect.TypeFor[*Var]()
	passType   = reflect.TypeFor[*Pass]()
	deviceType = reflect.TypeFor[Device]()
)

// maxTreeDepth stops the walk of a value that points to itself.
const maxTreeDepth = 200

// leaves is a tree taken apart.
type leaves struct {
	tensors []*Tensor
	vars    []*Var
	passes  []*Pass
	// key, if keyed, encodes all else: two trees with one key differ only in their leaves.
	key   []byte
	keyed bool
	nils  bool // nil tensors count as leaves
	deep  bool // a rebuilt tree shares no slice or map with the old one
}

// flatten returns the leaves of the tree at p.
func flatten[T any](p *T) *leaves {
	l := new(leaves)
	l.walk(reflect.ValueOf(p).Elem(), 0)
	return l
}

// flattenKeyed is flatten that also encodes the rest of the tree.
func flattenKeyed[T any](p *T) *leaves {
	l := &leaves{keyed: true}
	l.walk(reflect.ValueOf(p).Elem(), 0)
	return l
}

func (l *leaves) reset() {
	clear(l.tensors)
	clear(l.vars)
	l.tensors, l.vars, l.passes, l.key = l.tensors[:0], l.vars[:0], nil, l.key[:0]
}

func (l *leaves) hash() uint64 { return maphash.Bytes(hashSeed, l.key) }

func (l *leaves) note(x uint64) {
	if l.keyed {
		l.key = bin.AppendUvarint(l.key, x)
	}
}

func (l *leaves) walk(v reflect.Value, depth int) {
	if depth > maxTreeDepth {
		fail("a %v is nested more than %d deep, or points to itself", v.Type(), maxTreeDepth)
	}
	if !l.keyed && !mayHoldLeaves(v.Type()) {
		return
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface, reflect.Slice, reflect.Map, reflect.Func, reflect.Chan:
		if v.IsNil() && (!l.nils || v.Type() != tensorType) {
			l.note(0)
			return
		}
		l.note(1)
	}
	switch v.Type() {
	case tensorType:
		t := (*Tensor)(v.UnsafePointer())
		if t != nil && t != placeholder {
			t.given()
		}
		l.tensors = append(l.tensors, t)
	case varPtrType:
		l.vars = append(l.vars, (*Var)(v.UnsafePointer()))
	case passType:
		l.passes = append(l.passes, (*Pass)(v.UnsafePointer()))
	case deviceType:
		l.note(uint64(v.Elem().Pointer()))
	default:
		l.walkInto(v, depth+1)
	}
}

func (l *leaves) walkInto(v reflect.Value, depth int) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			l.walk(v.Field(i), depth)
		}
	case reflect.Slice, reflect.Array:
		l.note(uint64(v.Len()))
		for i := range v.Len() {
			l.walk(v.Index(i), depth)
		}
	case reflect.Map:
		l.note(uint64(v.Len()))
		for _, key := range sortedKeys(v) {
			l.walk(key, depth)
			l.walk(v.MapIndex(key), depth)
		}
	case reflect.Interface:
		l.note(uint64(reflect.ValueOf(v.Elem().Type()).Pointer()))
		l.walk(v.Elem(), depth)
	case reflect.Pointer:
		l.walk(v.Elem(), depth)
	default:
		l.noteValue(v)
	}
}

func (l *leaves) noteValue(v reflect.Value) {
	switch {
	case v.CanInt():
		l.note(uint64(v.Int()))
	case v.CanUint():
		l.note(v.Uint())
	case v.CanFloat():
		l.note(math.Float64bits(v.Float()))
	case v.Kind() == reflect.Bool && v.Bool():
		l.note(1)
	case v.Kind() == reflect.Bool:
		l.note(0)
	case v.Kind() == reflect.String:
		l.note(uint64(v.Len()))
		l.key = append(l.key, v.String()...)
	default:
		fail("the input holds a %v, which cannot be compared with an earlier one: capture it in the function instead", v.Type())
	}
}

func sortedKeys(m reflect.Value) []reflect.Value {
	if m.Type().Key().Kind() != reflect.String {
		fail("got a %v, want a map with string keys", m.Type())
	}
	keys := m.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
	return keys
}

var leafTypes sync.Map // reflect.Type to bool

func mayHoldLeaves(t reflect.Type) bool {
	may, ok := leafTypes.Load(t)
	if !ok {
		may = reachesLeaf(t, map[reflect.Type]bool{})
		leafTypes.Store(t, may)
	}
	return may.(bool)
}

func reachesLeaf(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] || t == deviceType {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Struct:
		for field := range t.Fields() {
			if reachesLeaf(field.Type, seen) {
				return true
			}
		}
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return t == tensorType || t == varPtrType || t == passType || reachesLeaf(t.Elem(), seen)
	}
	return t.Kind() == reflect.Interface
}

// rebuild returns a copy of tree with other leaves. A kind of leaf that with has none of stays as it is.
func rebuild[T any](tree T, with leaves) T {
	if t, ok := any(tree).(*Tensor); ok && t != nil && len(with.tensors) > 0 {
		return any(with.tensors[0]).(T)
	}
	// A struct around one tensor, as package typed has, needs no reflection either.
	if word := unsafe.Pointer(&tree); unsafe.Sizeof(tree) == unsafe.Sizeof(word) && len(with.tensors) == 1 && *(**Tensor)(word) == placeholder {
		*(**Tensor)(word) = with.tensors[0]
		return tree
	}
	return rebuildTree(tree, with)
}

func rebuildTree[T any](tree T, with leaves) T {
	with.replace(reflect.ValueOf(&tree).Elem())
	return tree
}

// withTensors returns a copy of tree that holds the given tensors.
func withTensors[T any](tree T, tensors []*Tensor) T { return rebuild(tree, leaves{tensors: tensors}) }

// unshared is withTensors that also copies slices and maps with no tensors in them, for a tree that is kept.
func unshared[T any](tree T, tensors []*Tensor) T {
	return rebuild(tree, leaves{tensors: tensors, deep: true})
}

// copies reports whether replace must look into a value of the type t.
func (l *leaves) copies(t reflect.Type) bool {
	k := t.Kind()
	return l.deep && (k == reflect.Struct || k == reflect.Array || k == reflect.Slice || k == reflect.Map) || mayHoldLeaves(t)
}

// replace takes the next leaves of l for those of the addressable v, and copies whatever leads to them.
func (l *leaves) replace(v reflect.Value) {
	t := v.Type()
	if !l.copies(t) || v.IsZero() {
		return
	}
	at := v.Addr().UnsafePointer()
	// This view of v can be set even if v is an unexported field.
	v = reflect.NewAt(t, at).Elem()
	replaced := func(old reflect.Value) reflect.Value {
		fresh := reflect.New(old.Type()).Elem()
		fresh.Set(old)
		l.replace(fresh)
		return fresh
	}
	switch {
	case t == tensorType:
		takeLeaf(at, &l.tensors)
	case t == varPtrType:
		takeLeaf(at, &l.vars)
	case t == passType:
		takeLeaf(at, &l.passes)
	case t.Kind() == reflect.Struct:
		for i := range v.NumField() {
			l.replace(v.Field(i))
		}
	case t.Kind() == reflect.Pointer:
		v.Set(replaced(v.Elem()).Addr())
	case t.Kind() == reflect.Interface:
		v.Set(replaced(v.Elem()))
	case t.Kind() == reflect.Map:
		fresh := reflect.MakeMapWithSize(t, v.Len())
		keys := reflect.Value.MapKeys
		if mayHoldLeaves(t) {
			keys = sortedKeys
		}
		for _, key := range keys(v) {
			fresh.SetMapIndex(key, replaced(v.MapIndex(key)))
		}
		v.Set(fresh)
	default:
		if t.Kind() == reflect.Slice {
			v.Set(reflect.AppendSlice(reflect.MakeSlice(t, 0, v.Len()), v))
		}
		for i := range v.Len() {
			l.replace(v.Index(i))
		}
	}
}

func takeLeaf[T any](at unsafe.Pointer, from *[]*T) {
	if len(*from) > 0 {
		*(**T)(at), *from = (*from)[0], (*from)[1:]
	}
}

// placeholder stands for each tensor in a skeleton.
var placeholder = new(Tensor)

// skeleton returns tree without its tensors, to be kept for rebuilding, and those tensors.
func skeleton[T any](tree T) (T, []*Tensor) {
	tensors := flatten(&tree).tensors
	return unshared(tree, slices.Repeat([]*Tensor{placeholder}, len(tensors))), tensors
}
