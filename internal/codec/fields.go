package codec

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/agentstorage/agentstorage/internal/deepcopy"
)

// A jsonField is a field, of a struct or one that it embeds, with a JSON name.
type jsonField struct {
	name                string
	index               []int
	typ                 reflect.Type
	omitEmpty, omitZero bool
}

var plainTagPattern = regexp.MustCompile(`^[\w$@.-]*(,omitempty|,omitzero)*$`)

// listJSONFields returns the fields of a struct that are certain to be encoded unless
// they are empty or zero. The struct is plain if those are all, and it needs
// none of encoding/json's finer rules: for names that hide or resemble each
// other, for embedding anything but a struct, or for options such as "string".
func listJSONFields(t reflect.Type) (fields []jsonField, isPlain bool) {
	l := fieldLister{isPlain: true, names: map[string]int{}}
	l.addFields(t, nil, nil)
	fields = slices.DeleteFunc(l.fields, func(m jsonField) bool {
		return l.names[strings.ToLower(m.name)] > 1 || m.omitZero && hasCustomIsZero(m.typ)
	})
	return fields, l.isPlain && len(fields) == len(l.fields)
}

type fieldLister struct {
	fields  []jsonField
	names   map[string]int
	isPlain bool
}

func (l *fieldLister) addFields(t reflect.Type, index []int, enclosingTypes []reflect.Type) {
	if slices.Contains(enclosingTypes, t) {
		return
	}
	for f := range t.Fields() {
		if !deepcopy.IsDecodedField(f) {
			continue
		}
		tag := f.Tag.Get("json")
		options := strings.Split(tag, ",")
		m := jsonField{options[0], slices.Concat(index, f.Index), f.Type,
			slices.Contains(options[1:], "omitempty"), slices.Contains(options[1:], "omitzero")}
		if !plainTagPattern.MatchString(tag) || !plainTagPattern.MatchString(f.Name) || f.Anonymous && (tag != "" || !isPlainEmbedded(f.Type)) {
			l.isPlain = false
		}
		if inner := dereferenceType(f.Type); f.Anonymous && m.name == "" && inner.Kind() == reflect.Struct {
			l.addFields(inner, m.index, append(enclosingTypes, t))
			continue
		}
		if m.name == "" {
			m.name = f.Name
		}
		l.names[strings.ToLower(m.name)]++
		l.fields = append(l.fields, m)
	}
}

func isPlainEmbedded(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && !encodesItself(t) && !decodesItself(t)
}

// hasCustomIsZero reports whether omitzero asks a method that we do not know.
func hasCustomIsZero(t reflect.Type) bool {
	return dereferenceType(t) != timeType && (t.Implements(zeroerType) || reflect.PointerTo(t).Implements(zeroerType))
}

func dereferenceType(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
