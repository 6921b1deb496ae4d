package codec

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"flag"
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/deepcopy"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

var seeds = flag.Uint64("seeds", 2000, "random types for the differential test")

// TestCodec_MatchesEncodingJSON encodes random values of random types, and decodes
// the results and variations of them. Its halves run at once, so that types
// are first used concurrently.
func TestCodec_MatchesEncodingJSON(t *testing.T) {
	for half := range uint64(2) {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			var plain, accepted uint64
			for seed := half; seed < *seeds; seed += 2 {
				g := generator{rand.New(rand.NewPCG(seed, 0))}
				typ := g.generateType(3)
				if traits := getTraits(typ); !traits.useStandardEncoder && !traits.useStandardDecoder {
					plain++
				}
				for range 3 {
					a, b := compareEncoding(t, g, typ), compareEncoding(t, g, typ)
					repeatedKeys := a[:len(a)-1] + "," + b[1:]
					for _, text := range []string{a, repeatedKeys, g.mutateText(a), g.mutateText(b), g.mutateText(g.mutateText(repeatedKeys)), g.generateJSON(2)} {
						if compareDecoding(t, typ, []byte(text)) {
							accepted++
						}
					}
				}
			}
			if plain < *seeds/8 || accepted < *seeds {
				t.Errorf("only %d plain types and %d texts that decode: the generator no longer covers enough cases", plain, accepted)
			}
		})
	}
}

// TestDecode_EveryLiteral decodes each literal into each named type, both empty and
// already filled by an earlier key.
func TestDecode_EveryLiteral(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(1, 2))}
	literals := slices.Concat(numbers, texts, []string{"null", "true", "[]", "{}", "[null]", "[1,2,3]", `{"a":null}`})
	for _, named := range slices.Concat(plainTypes, standardLibraryTypes) {
		for _, typ := range []reflect.Type{named, reflect.PointerTo(named), reflect.MapOf(keyTypes[0], named)} {
			holder := reflect.StructOf([]reflect.StructField{{Name: "A", Type: typ}})
			for _, literal := range literals {
				if typ.Kind() == reflect.Map && typ != named {
					literal = `{"a":` + literal + `}`
				}
				compareDecoding(t, typ, []byte(literal))
				compareDecoding(t, holder, []byte(`{"A":`+compareEncoding(t, g, typ)+`,"a":`+literal+`}`))
			}
		}
	}
}

// compareEncoding returns the JSON of a random value.
func compareEncoding(t *testing.T, g generator, typ reflect.Type) string {
	v := reflect.New(typ)
	g.fillValue(v.Elem(), 6)
	encoded, expectedErr := jsonv2.Marshal(v.Interface(), json.DefaultOptionsV1(), jsontext.EscapeForHTML(false), jsontext.EscapeForJS(false))
	if expectedErr != nil {
		encoded = nil
	}
	expected := string([]rune(string(encoded))) // invalid UTF-8 becomes U+FFFD
	limit := len(expected)                      // the inspector must not overestimate
	if expectedErr != nil {
		limit = math.MaxInt
	}
	actual, needsRoundTripCheck, err := getTraits(typ).encode(v.Interface(), limit)
	if (err == nil) != (expectedErr == nil) || string(actual) != expected {
		t.Fatalf("encoding %v\n  actual %s, %v\nexpected %s, %v", typ, actual, err, expected, expectedErr)
	}
	if err != nil {
		return "{}"
	}
	if !needsRoundTripCheck {
		if err := getTraits(typ).decode(actual, reflect.New(typ).Interface(), limit); err != nil {
			t.Fatalf("a %v was trusted to read back, but %s gives %v", typ, actual, err)
		}
	}
	return expected
}

// compareDecoding reports whether text decodes.
func compareDecoding(t *testing.T, typ reflect.Type, text []byte) bool {
	input, actual := bytes.Clone(text), reflect.New(typ)
	err := getTraits(typ).decode(input, actual.Interface(), math.MaxInt)
	if !bytes.Equal(input, text) {
		t.Fatalf("decoding %q into %v changed it", text, typ)
	}
	clear(input) // the value must not notice
	if errors.Is(err, base.ErrTooLarge) && bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > base.MaxDepth {
		return false
	}
	valid := json.Valid(text) && utf8.Valid(text)
	if checked := Check(text, math.MaxInt); valid != (checked == nil) || valid == errors.Is(err, base.ErrCorrupt) {
		t.Fatalf("%q into %v: valid is %t, but Check gives %v and Decode %v", text, typ, valid, checked, err)
	}
	if !valid {
		return false
	}
	expected, exact := reflect.New(typ), reflect.New(typ)
	expectedErr := json.Unmarshal(text, expected.Interface())
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	if dec.Decode(exact.Interface()) == nil && expectedErr != nil && err == nil && hasLongInteger(text) {
		return true // an integer past the range of a float64, which we keep
	}
	if (err == nil) != (expectedErr == nil) || err != nil && !errors.Is(err, base.ErrDecode) {
		t.Fatalf("decoding %s into %v\n  actual %v\nexpected %v", text, typ, err, expectedErr)
	}
	if err != nil {
		return false
	}
	if !isEquivalent(actual, expected, exact) {
		t.Fatalf("decoding %s into %v\n  actual %#v\nexpected %#v", text, typ, actual.Elem(), expected.Elem())
	}
	if !getTraits(typ).isUncopyable {
		clone := reflect.New(typ)
		clone.Elem().Set(actual.Elem())
		deepcopy.Detach(clone.Elem())
		same := isEquivalent(clone, expected, exact)
		mutateValue(clone)
		if !same || !isEquivalent(actual, expected, exact) {
			t.Fatalf("the clone of %s as a %v differs from it or shares with it", text, typ)
		}
	}
	return true
}

// isEquivalent is reflect.DeepEqual(actual, expected), except that it tells 0 from -0, and
// expects a large integer in an interface as exact has it.
func isEquivalent(actual, expected, exact reflect.Value) bool {
	if !actual.IsValid() || !expected.IsValid() {
		return actual.IsValid() == expected.IsValid()
	}
	if exact.Type() == numberType && expected.Kind() == reflect.Float64 {
		if n, ok := new(big.Int).SetString(exact.String(), 10); ok && n.CmpAbs(big.NewInt(1<<53)) > 0 {
			expected = exact
		}
	}
	if actual.Type() != expected.Type() {
		return false
	}
	same := true
	switch actual.Kind() {
	case reflect.Pointer, reflect.Interface:
		return isEquivalent(actual.Elem(), expected.Elem(), exact.Elem())
	case reflect.Struct:
		for i := range actual.NumField() {
			same = same && isEquivalent(actual.Field(i), expected.Field(i), exact.Field(i))
		}
	case reflect.Map:
		same = actual.IsNil() == expected.IsNil() && actual.Len() == expected.Len()
		for key, member := range expected.Seq2() {
			same = same && isEquivalent(actual.MapIndex(key), member, exact.MapIndex(key))
		}
	case reflect.Slice, reflect.Array:
		same = actual.Len() == expected.Len() && (actual.Kind() == reflect.Array || actual.IsNil() == expected.IsNil())
		for i := range actual.Len() {
			same = same && isEquivalent(actual.Index(i), expected.Index(i), exact.Index(i))
		}
	case reflect.Float32, reflect.Float64:
		return math.Float64bits(actual.Float()) == math.Float64bits(expected.Float())
	case reflect.Func:
		return actual.IsNil() && expected.IsNil()
	default:
		return actual.Equal(expected)
	}
	return same
}

// mutateValue changes all that a caller can reach from v.
func mutateValue(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		mutateValue(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			if f := v.Type().Field(i); f.IsExported() || f.Anonymous {
				mutateValue(v.Field(i))
			}
		}
	case reflect.Map:
		for _, member := range v.Seq2() {
			mutateValue(member)
		}
		v.Clear()
	case reflect.Slice:
		v = v.Slice(0, v.Cap())
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			mutateValue(v.Index(i))
		}
	default:
	}
	if v.CanSet() {
		v.SetZero()
	}
}

func FuzzDecode(f *testing.F) {
	for seed := range uint64(64) {
		g := generator{rand.New(rand.NewPCG(seed, 1))}
		f.Add(uint16(seed), []byte(g.generateJSON(3)))
	}
	f.Fuzz(func(t *testing.T, seed uint16, text []byte) {
		compareDecoding(t, generator{rand.New(rand.NewPCG(uint64(seed), 0))}.generateType(2), text)
		compareDecoding(t, reflect.TypeFor[any](), text)
		compareDecoding(t, reflect.TypeFor[Tree](), text)
		compareText(t, text)
	})
}

// compareText compares the functions on undecoded JSON with encoding/json.
func compareText(t *testing.T, text []byte) {
	var compact bytes.Buffer
	expectedErr := json.Compact(&compact, text)
	actual, err := Normalize(text, math.MaxInt)
	if errors.Is(err, base.ErrTooLarge) {
		return
	}
	if (err == nil) != (expectedErr == nil) || err == nil && string(actual) != string([]rune(compact.String())) {
		t.Fatalf("Normalize(%q) = %q, %v; expected %q, %v", text, actual, err, &compact, expectedErr)
	}
	var elements, expected []json.RawMessage
	_, err = rawjson.ScanArray(text, func(e json.RawMessage, _ int) { elements = append(elements, e) })
	isArray := json.Unmarshal(text, &expected) == nil && expected != nil
	if (err == nil) != isArray || isArray && len(expected) > 0 && !reflect.DeepEqual(elements, expected) {
		t.Fatalf("rawjson.ScanArray(%q) = %q, %v; expected %q", text, elements, err, expected)
	}
}
