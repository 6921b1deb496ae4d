package codec

import (
	"bytes"
	"reflect"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// An inspector traverses a value before it is encoded. It stops at one that is
// certain to exceed a limit, which protects the encoders from cycles, from stack
// overflow, and from filling memory with text that would be refused. It also
// records what the value's type cannot tell: what its interfaces hold.
type inspector struct {
	remainingSize       int // the limit, less the bytes that the JSON is certain to take
	isTooDeep           bool
	useStandardLibrary  bool // as typeTraits.useStandardEncoder
	needsRoundTripCheck bool
	hasSourcedValue     bool
}

// A shape is the part of a type that an inspector can traverse. It is nil for a
// scalar, and for a type whose methods decide what is written.
type shape struct {
	kind    reflect.Kind
	raw     bool // json.RawMessage
	sourced bool
	elem    *shape
	minSize int // bytes, for a struct's braces and names
	fields  []shapedField
}

type shapedField struct {
	jsonField
	*shape
}

func buildShape(t reflect.Type, built map[reflect.Type]*shape) *shape {
	if s, ok := built[t]; ok {
		return s
	}
	s := &shape{kind: t.Kind(), raw: t == rawType, sourced: keepsSource(t)}
	if !s.raw && encodesItself(t) {
		return nil
	}
	switch t.Kind() {
	case reflect.String, reflect.Interface:
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		built[t] = s
		s.elem = buildShape(t.Elem(), built)
	case reflect.Struct:
		built[t], s.minSize = s, len("{}")
		fields, _ := listJSONFields(t)
		for _, m := range fields {
			if !m.omitEmpty && !m.omitZero && len(m.index) == 1 {
				s.minSize += len(`"":`)
			}
			if inner := buildShape(m.typ, built); inner != nil {
				s.fields = append(s.fields, shapedField{m, inner})
			}
		}
	default:
		return nil
	}
	return s
}

// A nesting is how far a value is from the root.
type nesting struct {
	depth    int // in JSON
	pointers int // in a row, which add no depth but can form a cycle
}

const maxPointerChain = 100

func (l nesting) addLevel() nesting { return nesting{depth: l.depth + 1} }

// isWithinLimits reports whether the value is still within the limits at l.
func (s *inspector) isWithinLimits(l nesting) bool {
	s.isTooDeep = s.isTooDeep || l.depth > base.MaxDepth || l.pointers > maxPointerChain
	return s.remainingSize >= 0 && !s.isTooDeep
}

func (s *inspector) inspectValue(v reflect.Value, sh *shape, l nesting) {
	if sh == nil || !s.isWithinLimits(l) {
		return
	}
	switch sh.kind {
	case reflect.String:
		s.remainingSize -= v.Len()
	case reflect.Interface:
		s.inspectAny(v.Interface(), l)
	case reflect.Pointer:
		if !v.IsNil() {
			s.inspectValue(v.Elem(), sh.elem, nesting{l.depth, l.pointers + 1})
		}
	case reflect.Struct:
		if sh.sourced && getSource(v) != "" { // its fields say little about its size
			s.hasSourcedValue = true
			return
		}
		s.remainingSize -= sh.minSize
		for i := range sh.fields {
			m := &sh.fields[i]
			if f, err := v.FieldByIndexErr(m.index); err == nil && (!m.omitZero || !f.IsZero()) {
				s.inspectValue(f, m.shape, l.addLevel())
			}
		}
	case reflect.Map:
		s.remainingSize -= v.Len()
		for it := v.MapRange(); sh.elem != nil && s.isWithinLimits(l) && it.Next(); {
			s.inspectValue(it.Value(), sh.elem, l.addLevel())
		}
	default:
		if sh.raw {
			s.remainingSize -= getMinCompactedSize(v.Bytes())
			return
		}
		s.remainingSize -= v.Len()
		for i := 0; sh.elem != nil && i < v.Len() && s.isWithinLimits(l); i++ {
			s.inspectValue(v.Index(i), sh.elem, l.addLevel())
		}
	}
}

// inspectAny inspects what an interface holds.
func (s *inspector) inspectAny(v any, l nesting) {
	if !s.isWithinLimits(l) {
		return
	}
	switch v := v.(type) {
	case nil, bool, float64, int, int64:
	case string:
		s.remainingSize -= len(v)
	case []any:
		s.remainingSize -= len(v)
		for _, element := range v {
			s.inspectAny(element, l.addLevel())
		}
	case map[string]any:
		for key, member := range v {
			s.remainingSize -= len(key) + len(`"":`)
			s.inspectAny(member, l.addLevel())
		}
	default:
		traits := getTraits(reflect.TypeOf(v))
		s.useStandardLibrary = s.useStandardLibrary || traits.useStandardEncoder
		s.needsRoundTripCheck = true // it may write a number that is too large for a float64
		s.inspectValue(reflect.ValueOf(v), traits.shape, l)
	}
}

// getMinCompactedSize returns a size that raw is certain to have without its white space.
func getMinCompactedSize(raw []byte) int {
	const minCountedSize = 4 << 10
	if len(raw) <= minCountedSize {
		return 0
	}
	n := len(raw)
	for i := range len(rawjson.Space) {
		n -= bytes.Count(raw, []byte(rawjson.Space[i:i+1]))
	}
	return n
}
