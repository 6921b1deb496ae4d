// Package deepcopy copies decoded JSON values, which is several times faster
// than decoding them again.
//
// It copies only what decoding can set, so it is correct for the types that
// codec.CanClone accepts.
package deepcopy

import (
	"bytes"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/agentstorage/agentstorage/internal/par"
)

// A Copier copies values of one type.
type Copier[T any] struct {
	clone cloner // nil if assignment is a full copy
}

// For returns the copier for T.
func For[T any]() Copier[T] { return Copier[T]{getCloner(reflect.TypeFor[T]())} }

var clonersByType sync.Map // reflect.Type to cloner

func getCloner(t reflect.Type) cloner {
	found, ok := clonersByType.Load(t)
	if !ok {
		found, _ = clonersByType.LoadOrStore(t, buildCloner(t, map[reflect.Type]*cloner{}))
	}
	clone, _ := found.(cloner)
	return clone
}

// CopySlice fills dst with deep copies of values, which took jsonSize bytes as JSON.
func (c Copier[T]) CopySlice(dst, values []T, jsonSize int) {
	copy(dst, values)
	if c.clone == nil {
		return
	}
	elements := reflect.ValueOf(dst)
	const speedupOverDecoding = 4
	par.Ranges(len(values), jsonSize/speedupOverDecoding, func(start, end int) bool {
		a := arena{chunkSize: min(maxChunkSize, jsonSize)}
		for i := start; i < end; i++ {
			c.clone(elements.Index(i), &a)
		}
		return true
	})
}

// Retain sets *dst to a deep copy of a value that was just decoded from raw.
// The copy may point into raw, so it is only for copying again.
func (c Copier[T]) Retain(dst, decoded *T, raw []byte) {
	*dst = *decoded
	if c.clone != nil {
		c.clone(reflect.ValueOf(dst).Elem(), &arena{source: raw})
	}
}

// Detach replaces all that the addressable value refers to with copies.
func Detach(value reflect.Value) { getCloner(value.Type()).apply(value, &arena{}) }

// A cloner turns a shallow copy into a deep one, in place.
type cloner func(v reflect.Value, a *arena)

// An arena allocates small byte slices from larger ones, which saves most of
// the allocations. Its chunks are small so that a kept slice pins little.
type arena struct {
	chunkSize int
	free      []byte
	// source is used in place of a copy of raw JSON that makes up most of it.
	source []byte
}

const maxChunkSize = 32 << 10

func (a *arena) copyBytes(b []byte) []byte {
	if len(b) > len(a.source)/2 {
		if i := bytes.Index(a.source, b); i >= 0 {
			return a.source[i : i+len(b)]
		}
	}
	if len(b) == 0 || len(b) > maxChunkSize/4 {
		return slices.Clip(slices.Clone(b))
	}
	if len(b) > len(a.free) {
		a.free = make([]byte, max(a.chunkSize, len(b)))
	}
	n := copy(a.free, b)
	b, a.free = a.free[:n:n], a.free[n:]
	return b
}

func buildCloner(t reflect.Type, building map[reflect.Type]*cloner) cloner {
	if IsFlat(t) {
		return nil
	}
	if c, ok := building[t]; ok {
		return func(v reflect.Value, a *arena) { c.apply(v, a) }
	}
	c := new(cloner)
	building[t] = c
	switch t.Kind() {
	case reflect.Interface:
		*c = func(v reflect.Value, _ *arena) {
			if !v.IsNil() {
				v.Set(reflect.ValueOf(cloneJSON(v.Interface())))
			}
		}
	case reflect.Pointer:
		*c = buildPointerCloner(t, buildCloner(t.Elem(), building))
	case reflect.Array:
		*c = buildCloner(t.Elem(), building).applyToElements
	case reflect.Slice:
		*c = buildSliceCloner(t, buildCloner(t.Elem(), building))
	case reflect.Map:
		*c = buildMapCloner(t, buildCloner(t.Elem(), building))
	case reflect.Struct:
		*c = buildStructCloner(t, building)
	default: // decoding leaves it nil
	}
	return *c
}

func (c cloner) apply(v reflect.Value, a *arena) {
	if c != nil {
		c(v, a)
	}
}

func (c cloner) applyToElements(v reflect.Value, a *arena) {
	for i := 0; c != nil && i < v.Len(); i++ {
		c(v.Index(i), a)
	}
}

func buildPointerCloner(t reflect.Type, elem cloner) cloner {
	return func(v reflect.Value, a *arena) {
		if !v.IsNil() {
			p := reflect.New(t.Elem())
			p.Elem().Set(v.Elem())
			elem.apply(p.Elem(), a)
			v.Set(p)
		}
	}
}

func buildSliceCloner(t reflect.Type, elem cloner) cloner {
	if t.Elem().Kind() == reflect.Uint8 {
		return func(v reflect.Value, a *arena) { v.SetBytes(a.copyBytes(v.Bytes())) }
	}
	return func(v reflect.Value, a *arena) {
		if !v.IsNil() {
			s := reflect.MakeSlice(t, v.Len(), v.Len())
			reflect.Copy(s, v)
			elem.applyToElements(s, a)
			v.Set(s)
		}
	}
}

func buildMapCloner(t reflect.Type, elem cloner) cloner {
	if t == reflect.TypeFor[map[string]any]() {
		return func(v reflect.Value, _ *arena) { v.Set(reflect.ValueOf(cloneJSON(v.Interface()))) }
	}
	return func(v reflect.Value, a *arena) {
		if v.IsNil() {
			return
		}
		m := reflect.MakeMapWithSize(t, v.Len())
		key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		for it := v.MapRange(); it.Next(); {
			key.SetIterKey(it)
			value.SetIterValue(it)
			elem.apply(value, a)
			m.SetMapIndex(key, value)
		}
		v.Set(m)
	}
}

func buildStructCloner(t reflect.Type, building map[reflect.Type]*cloner) cloner {
	type field struct {
		index int
		clone cloner
	}
	var fields []field
	for f := range t.Fields() {
		if !IsDecodedField(f) {
			continue
		}
		if c := buildCloner(f.Type, building); c != nil {
			fields = append(fields, field{f.Index[0], c})
		}
	}
	return func(v reflect.Value, a *arena) {
		for _, f := range fields {
			f.clone(v.Field(f.index), a)
		}
	}
}

// cloneJSON copies what decoding puts in an empty interface.
func cloneJSON(v any) any {
	switch v := v.(type) {
	case map[string]any:
		m := maps.Clone(v)
		for key, member := range v {
			switch member.(type) {
			case map[string]any, []any:
				m[key] = cloneJSON(member)
			}
		}
		return m
	case []any:
		s := make([]any, len(v))
		for i, element := range v {
			s[i] = cloneJSON(element)
		}
		return s
	}
	return v
}

// IsDecodedField reports whether decoding can set field or anything in it.
func IsDecodedField(field reflect.StructField) bool {
	embedded := field.Type
	if embedded.Kind() == reflect.Pointer {
		embedded = embedded.Elem()
	}
	return field.Tag.Get("json") != "-" && (field.IsExported() || field.Anonymous && embedded.Kind() == reflect.Struct)
}

// IsFlat reports whether assignment copies all that can be changed in a t.
func IsFlat(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface, reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return false
	case reflect.Array:
		return IsFlat(t.Elem())
	case reflect.Struct:
		if t == reflect.TypeFor[time.Time]() {
			return true
		}
		for f := range t.Fields() {
			if !IsFlat(f.Type) {
				return false
			}
		}
	default:
	}
	return true
}
