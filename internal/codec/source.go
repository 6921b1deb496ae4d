package codec

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"reflect"

	"github.com/agentstorage/agentstorage/internal/base"
)

// A sourced value keeps the JSON that it was decoded from, as the responses of
// LLM SDKs do. Its methods work from that text, and its fields encode to
// another: without unknown members, and with those of every union variant. So
// only the source reads back as the same value, and that is what we store.
type sourced interface {
	json.Unmarshaler
	RawJSON() string
}

func keepsSource(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && reflect.PointerTo(t).Implements(reflect.TypeFor[sourced]()) && !encodesItself(t)
}

func getSource(v reflect.Value) string {
	if !v.CanInterface() {
		return ""
	}
	p := reflect.New(v.Type()) // for methods on the pointer
	p.Elem().Set(v)
	s, _ := reflect.TypeAssert[sourced](p)
	return s.RawJSON()
}

// marshalSources is marshalStandard, but writes sourced values as their source.
func marshalSources(v any) ([]byte, error) {
	var sourceErr error
	raw, err := jsonv2.Marshal(v, standardOptions,
		jsonv2.WithMarshalers(jsonv2.JoinMarshalers(
			jsonv2.MarshalFunc(func(n json.Number) ([]byte, error) { return json.Marshal(n) }),
			jsonv2.MarshalToFunc(func(enc *jsontext.Encoder, v sourced) error {
				if !keepsSource(reflect.TypeOf(v).Elem()) || v.RawJSON() == "" {
					return errors.ErrUnsupported // which asks for the usual encoding
				}
				sourceErr = checkSource(v)
				if sourceErr != nil {
					return sourceErr
				}
				return enc.WriteValue(jsontext.Value(v.RawJSON()))
			}))))
	if sourceErr != nil {
		return nil, sourceErr
	}
	return raw, err
}

// checkSource returns an error unless v's fields are still as they were decoded.
func checkSource(v sourced) error {
	t := reflect.TypeOf(v).Elem()
	now, err := marshalStandard(v)
	if err != nil {
		return err
	}
	if decoded := reflect.New(t).Interface(); json.Unmarshal([]byte(v.RawJSON()), decoded) == nil {
		if then, err := marshalStandard(decoded); err == nil && bytes.Equal(now, then) {
			return nil
		}
	}
	return fmt.Errorf("%w: the fields of this %v differ from its RawJSON, so it would not read back; "+
		"store the one that you mean in a json.RawMessage: RawJSON(), or the result of json.Marshal", base.ErrDecode, t)
}
