package codec

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/agentstorage/agentstorage/internal/deepcopy"
)

// typeTraits is what a type's definition tells about its values.
type typeTraits struct {
	hasEmptyInterface   bool // decoding can reach an empty interface
	hasCustomMethods    bool // it has marshaling methods that we know nothing about
	needsRoundTripCheck bool // a value might encode and then not decode
	isUncopyable        bool // a decoded value may hold references that we cannot copy

	// goccy/go-json gets only the plain types on which it is known to agree
	// with encoding/json. These send the others to encoding/json itself.
	useStandardEncoder, useStandardDecoder bool
	// useStandardDecoderForNull does so for text with a null, which under a repeated
	// key fails to empty a []byte in goccy/go-json.
	useStandardDecoderForNull bool

	shape *shape
}

var (
	rawType    = reflect.TypeFor[json.RawMessage]()
	numberType = reflect.TypeFor[json.Number]()
	timeType   = reflect.TypeFor[time.Time]()
	zeroerType = reflect.TypeFor[interface{ IsZero() bool }]()

	marshalers = []reflect.Type{
		reflect.TypeFor[json.Marshaler](), reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[encoding.TextAppender](),
	}
	unmarshalers = []reflect.Type{reflect.TypeFor[json.Unmarshaler](), reflect.TypeFor[encoding.TextUnmarshaler]()}
)

var traitsByType sync.Map // reflect.Type to *typeTraits

func getTraits(t reflect.Type) *typeTraits {
	found, ok := traitsByType.Load(t)
	if !ok {
		traits := &typeTraits{shape: buildShape(t, map[reflect.Type]*shape{})}
		traits.visit(t, map[reflect.Type]bool{})
		found, _ = traitsByType.LoadOrStore(t, traits)
	}
	traits, _ := found.(*typeTraits)
	return traits
}

func (traits *typeTraits) useStandardLibrary() {
	traits.useStandardEncoder, traits.useStandardDecoder = true, true
}

func (traits *typeTraits) visit(t reflect.Type, seen map[reflect.Type]bool) {
	if seen[t] || t == rawType || t == timeType {
		return
	}
	seen[t] = true
	if encodesItself(t) || decodesItself(t) {
		traits.hasCustomMethods, traits.needsRoundTripCheck, traits.useStandardEncoder = true, true, true
		if t.Name() == "" { // encoding/json calls promoted methods in some places only
			traits.useStandardLibrary()
		}
	}
	if hasMisdeclaredMethod(t) {
		traits.useStandardLibrary()
	}
	if decodesItself(t) {
		traits.isUncopyable = traits.isUncopyable || !deepcopy.IsFlat(t)
		if !reflect.PointerTo(t).Implements(unmarshalers[0]) && t.Kind() != reflect.String && t.Kind() != reflect.Int {
			traits.useStandardLibrary() // the two differ on what null does to such a TextUnmarshaler
		}
		return
	}
	switch t.Kind() {
	case reflect.Interface:
		if t.NumMethod() > 0 {
			traits.needsRoundTripCheck = true
			traits.useStandardLibrary()
		}
		traits.hasEmptyInterface = traits.hasEmptyInterface || t.NumMethod() == 0
	case reflect.Map:
		if !isPlainKey(t.Key()) {
			traits.needsRoundTripCheck = true
			traits.useStandardLibrary()
		}
		traits.visit(t.Key(), seen)
		traits.visit(t.Elem(), seen)
	case reflect.Pointer:
		if t.Name() != "" || t.Elem().Kind() == reflect.Pointer {
			traits.useStandardLibrary()
		}
		traits.visit(t.Elem(), seen)
	case reflect.Slice, reflect.Array:
		traits.useStandardDecoderForNull = traits.useStandardDecoderForNull || t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
		traits.visit(t.Elem(), seen)
	case reflect.Struct:
		traits.visitStruct(t, seen)
	case reflect.Float32:
		traits.useStandardDecoder = true // goccy/go-json rounds it twice
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		traits.useStandardLibrary()
	default:
	}
}

func (traits *typeTraits) visitStruct(t reflect.Type, seen map[reflect.Type]bool) {
	if _, plain := listJSONFields(t); !plain {
		traits.needsRoundTripCheck = true
		traits.useStandardLibrary()
	}
	for f := range t.Fields() {
		if !deepcopy.IsDecodedField(f) {
			continue
		}
		if !f.IsExported() && f.Type.Kind() == reflect.Pointer {
			traits.isUncopyable = true // reflection cannot allocate it
		}
		traits.visit(f.Type, seen)
	}
}

func isPlainKey(t reflect.Type) bool {
	return t.Kind() == reflect.String && t != numberType && !encodesItself(t) && !decodesItself(t)
}

func implementsAny(t reflect.Type, interfaces []reflect.Type) bool {
	return slices.ContainsFunc(interfaces, reflect.PointerTo(t).Implements)
}

func encodesItself(t reflect.Type) bool {
	_, streaming := reflect.PointerTo(t).MethodByName("MarshalJSONTo")
	return streaming && t != numberType || implementsAny(t, marshalers)
}

func decodesItself(t reflect.Type) bool {
	_, streaming := reflect.PointerTo(t).MethodByName("UnmarshalJSONFrom")
	return streaming && t != numberType || implementsAny(t, unmarshalers)
}

// hasMisdeclaredMethod reports whether t has a JSON method with another signature, which
// goccy/go-json may call and encoding/json does not.
func hasMisdeclaredMethod(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	_, marshals := p.MethodByName("MarshalJSON")
	_, unmarshals := p.MethodByName("UnmarshalJSON")
	return marshals && !p.Implements(marshalers[0]) || unmarshals && !p.Implements(unmarshalers[0])
}
