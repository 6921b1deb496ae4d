package codec

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"regexp"
	"strings"
	"time"
)

// A generator makes random types, values and texts.
type generator struct{ *rand.Rand }

func (g generator) pick[T any](from ...T) T { return from[g.IntN(len(from))] }

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g generator) generateType(depth int) reflect.Type {
	if depth == 0 || g.oneIn(5) {
		if g.oneIn(8) {
			return g.pick(standardLibraryTypes...)
		}
		return g.pick(plainTypes...)
	}
	switch g.IntN(8) {
	case 0:
		return reflect.PointerTo(g.generateType(depth - 1))
	case 1:
		return reflect.SliceOf(g.generateType(depth - 1))
	case 2:
		return reflect.ArrayOf(g.IntN(3), g.generateType(depth-1))
	case 3:
		return reflect.MapOf(g.pick(keyTypes...), g.generateType(depth-1))
	}
	fields := make([]reflect.StructField, 1+g.IntN(4))
	for i := range fields {
		name := []string{"A", "K", "S", "Content"}[i]
		tag := g.pick("", "", strings.ToLower(name), name+"_id", "$"+name, "-") +
			g.pick("", "", ",omitempty", ",omitzero", ",omitempty,omitzero")
		if g.oneIn(16) {
			tag = g.pick(",string", "a,string,omitempty", "a", "b", "é", "<a>", "a b", "'", ",", ",inline", ",format:hex")
		}
		fields[i] = reflect.StructField{Name: name, Type: g.generateType(depth - 1), Tag: reflect.StructTag(fmt.Sprintf("json:%q", tag))}
	}
	return reflect.StructOf(fields)
}

var (
	pieces = []string{"", "a", "12", "<&>", "\"\\/", "\x00\b\f\n\r\t\x1f\x7f", "é\U0001F600", "\u2028\u2029\u0085\ufffd",
		"\xff", "\xc3", "\xed\xa0\xbd", "\xf0\x9f", "plain text that is long enough to fill a vector register", " 90071992547409930"}
	numbers = []string{"0", "-0", "1", "-1", "1.0", "1e2", "1E+2", "0.1", "127", "128", "255", "256", "-129", "65536", "2147483648",
		"9007199254740992", "9007199254740993", "-9007199254740993", "9223372036854775807", "9223372036854775808",
		"-9223372036854775808", "-9223372036854775809", "18446744073709551615", "18446744073709551616",
		"123456789012345678901234567890", "12345678901234567.0", "0.12345678901234567890", "1e23", "1e-7", "1e21", "5e-324", "1e-400",
		"1e400", "3.4028235e38", "1.0000000596046447753906250000000001", "1.7976931348623157e308"}
	texts = []string{`""`, `"a"`, `"1"`, `"01"`, `"+1"`, `" 1"`, `"1.5"`, `"true"`, `"null"`, `"\"a\""`, `"L3"`, `"::1"`,
		`"YQ=="`, `"YQ"`, `"YQ\n=="`, `"\u0059Q=="`, `"2026-01-02T03:04:05Z"`, `"2026-01-02T03:04:05.5+01:00"`,
		`"2026-01-02T03:04:05\u005a"`, `"2026-01-02T3:04:05,5Z"`, `"2026-01-02T03:04:05+24:00"`, `"\u0031"`,
		`"\ud83d"`, `"\ude00\ud83d"`, `"\ud83d\ude00"`, `"\ud83d\u0041"`, `"\ud83d\ud83d\ude00"`, `"\u0000\/\b"`, "\"\u2028<é\""}
	keys = []string{`"A"`, `"a"`, `"\u0041"`, `"K"`, `"k"`, "\"\u212a\"", `"\u212a_ID"`, `"S"`, "\"\u017f\"", `"s_id"`, `"sid"`, `"b"`, `"B"`,
		`"h"`, `"CONTENT"`, `"con_tent"`, `"-"`, `""`, `"1"`, `"01"`, `"L1"`, `"\ud83d"`, `"a\u0000"`}
)

func (g generator) generateText() string { return g.pick(pieces...) + g.pick("", g.pick(pieces...)) }

// generateJSON returns a valid value.
func (g generator) generateJSON(depth int) string {
	kind := g.IntN(5)
	if depth == 0 || kind > 1 {
		return g.pick(g.pick(numbers...), g.pick(texts...), g.pick("null", "null", "true", "false", "[]", "{}"))
	}
	parts := make([]string, g.IntN(4))
	for i := range parts {
		parts[i] = g.generateJSON(depth - 1)
		if kind == 1 {
			parts[i] = g.pick(keys...) + g.pick(":", " :\t") + parts[i]
		}
	}
	return "[{"[kind:kind+1] + strings.Join(parts, g.pick(",", ",\r\n ")) + "]}"[kind:kind+1]
}

var token = regexp.MustCompile(`"(\\.|[^"\\])*":?|[\w.+-]+|\[\]|\{\}`)

// mutateText changes a key or a value of valid JSON, or breaks its syntax.
func (g generator) mutateText(text string) string {
	spans := token.FindAllStringIndex(text, -1)
	if len(spans) == 0 || g.oneIn(12) {
		i := g.IntN(len(text) + 1)
		return text[:i] + g.pick("", ",", "]", "}", "\"", "\x00", "\n", "0", "-", ".", "\\", "\v") + text[min(len(text), i+g.IntN(2)):]
	}
	span := g.pick(spans...)
	old, with := text[span[0]:span[1]], g.generateJSON(g.IntN(3))
	if strings.HasSuffix(old, ":") {
		with = g.pick(g.pick(keys...)+":", strings.ToUpper(old), strings.ToLower(old), old+with+","+old, g.pick(keys...)+":"+with+","+old)
	}
	return text[:span[0]] + with + text[span[1]:]
}

// fillValue sets v to a random value.
func (g generator) fillValue(v reflect.Value, depth int) {
	if depth == 0 || g.oneIn(6) || !v.CanSet() && v.Kind() != reflect.Struct {
		return
	}
	switch t := v.Type(); {
	case t == rawType:
		v.SetBytes([]byte(g.pick(g.generateJSON(2), g.generateJSON(2), g.generateJSON(2), g.mutateText(g.generateJSON(1)), "\"\xff\"")))
	case t == numberType:
		v.SetString(g.pick(g.pick(numbers...), g.pick(numbers...), g.mutateText("1.5")))
	case t == timeType:
		zone := g.pick(time.UTC, time.FixedZone("", 5400), time.FixedZone("", -3601), time.FixedZone("", g.pick(0, 0, 25*3600)))
		v.Set(reflect.ValueOf(time.Unix(g.Int64N(26e10), g.pick(0, g.Int64N(1e9))).In(zone)))
	case v.CanInt():
		v.SetInt(g.pick(1, -1, math.MinInt64, 1<<53+1, g.Int64()>>g.IntN(64)))
	case v.CanUint():
		v.SetUint(g.pick(1, math.MaxUint64, g.Uint64()>>g.IntN(64)))
	case v.CanFloat():
		v.SetFloat(g.pick(math.Copysign(0, -1), 1e21, 1e20, 1e-6, 1e-7, math.MaxFloat32, 1<<60, g.NormFloat64(),
			math.Float64frombits(g.Uint64()), float64(g.IntN(1e6))/100, g.pick(1, 2, 3, math.NaN(), math.Inf(1))))
	default:
		g.fillOther(v, depth-1)
	}
}

func (g generator) fillOther(v reflect.Value, depth int) {
	generateValue := func(t reflect.Type) reflect.Value {
		v := reflect.New(t).Elem()
		g.fillValue(v, depth)
		return v
	}
	switch t := v.Type(); t.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.String:
		v.SetString(g.generateText())
	case reflect.Pointer:
		v.Set(generateValue(t.Elem()).Addr())
	case reflect.Interface:
		if t.NumMethod() == 0 {
			v.Set(generateValue(g.generateType(g.IntN(2))))
		} else if held := reflect.ValueOf(g.pick[json.Marshaler]((*OnPointer)(nil), Boxed{})); held.Type().Implements(t) {
			v.Set(held)
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(t))
		for range g.IntN(4) {
			key := generateValue(t.Key())
			if t.Key() == reflect.TypeFor[Word]() {
				// encoding/json has no fixed order for keys that differ only in invalid bytes.
				key.SetString(strings.ToValidUTF8(key.String(), "?"))
			}
			v.SetMapIndex(key, generateValue(t.Elem()))
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(t, g.IntN(4), 4))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			g.fillValue(v.Index(i), depth)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if f := t.Field(i); f.IsExported() || f.Anonymous {
				g.fillValue(v.Field(i), depth)
			}
		}
	default:
	}
}
