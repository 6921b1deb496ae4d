// Package codec encodes values as entries, decodes them, and validates entries.
//
// Values behave as with encoding/json. Those of plain types go through
// goccy/go-json, for its speed, and a differential test checks that the two give
// the same results. Other types, and whatever goccy/go-json refuses, go to
// encoding/json itself. Text is tokenized and formatted by
// encoding/json/jsontext.
package codec

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"fmt"
	"math"
	"reflect"
	"strings"

	gojson "github.com/goccy/go-json"
	"github.com/segmentio/asm/utf8"

	"github.com/agentstorage/agentstorage/internal/base"
)

// goccyOptions make goccy/go-json write the same bytes as standardOptions.
var goccyOptions = []gojson.EncodeOptionFunc{gojson.DisableHTMLEscape(), gojson.DisableNormalizeUTF8()}

// Marshal returns v as compact, valid UTF-8 JSON. A cyclic value is ErrTooLarge.
func Marshal(v any) (json.RawMessage, error) {
	s := inspector{remainingSize: math.MaxInt}
	s.inspectAny(v, nesting{})
	return s.marshal(v, math.MaxInt)
}

// marshalEntry is marshal for text that is to be stored, which must be within the limits.
func (s *inspector) marshalEntry(v any, maxSize int) (json.RawMessage, error) {
	raw, err := s.marshal(v, maxSize)
	if err == nil {
		err = checkBounds(raw, maxSize)
	}
	if err != nil {
		return nil, err
	}
	return raw, nil
}

// marshal encodes the value that s has inspected.
func (s *inspector) marshal(v any, maxSize int) (json.RawMessage, error) {
	switch {
	case s.isTooDeep:
		return nil, errTooDeepOrCyclic
	case s.remainingSize < 0:
		return nil, base.NewEntrySizeError(maxSize)
	}
	raw, err := s.marshalText(v)
	if err != nil {
		// The encoders have limits of their own, and no types for those errors.
		if text := err.Error(); strings.Contains(text, "exceeded max depth") || strings.Contains(text, "encountered a cycle") {
			return nil, errTooDeepOrCyclic
		}
		return nil, err
	}
	return replaceInvalidUTF8(raw), nil
}

func (s *inspector) marshalText(v any) ([]byte, error) {
	if s.hasSourcedValue {
		return marshalSources(v)
	}
	if !s.useStandardLibrary {
		raw, err := gojson.MarshalWithOption(v, goccyOptions...)
		if err == nil {
			return raw, nil
		}
	}
	return marshalStandard(v)
}

// standardOptions select the behavior of encoding/json without its escapes for
// HTML and JavaScript, which it would also apply inside a json.RawMessage.
var standardOptions = jsonv2.JoinOptions(json.DefaultOptionsV1(), jsontext.EscapeForHTML(false), jsontext.EscapeForJS(false))

func marshalStandard(v any) ([]byte, error) { return jsonv2.Marshal(v, standardOptions) }

// replaceInvalidUTF8 replaces the invalid bytes that raw messages and marshalers let through.
func replaceInvalidUTF8(raw []byte) []byte {
	if utf8.Valid(raw) {
		return raw
	}
	return bytes.Map(func(r rune) rune { return r }, raw)
}

// A Codec encodes and decodes values of one type.
type Codec[T any] struct{ *typeTraits }

// For returns the codec for T.
func For[T any]() Codec[T] { return Codec[T]{getTraits(reflect.TypeFor[T]())} }

// Encode returns *v as an entry that Decode will accept.
func (c Codec[T]) Encode(v *T, maxSize int) (json.RawMessage, error) {
	raw, needsRoundTripCheck, err := c.encode(v, maxSize)
	if err != nil || !needsRoundTripCheck {
		return raw, err
	}
	if err := c.checkRoundTrip(raw); err != nil {
		return nil, fmt.Errorf("%w: this %v would not read back: %w; store the result of json.Marshal in a json.RawMessage instead",
			base.ErrDecode, reflect.TypeFor[T](), err)
	}
	return raw, nil
}

// encode takes a pointer to the type, and also reports whether the value might not decode.
func (traits *typeTraits) encode(v any, maxSize int) (raw json.RawMessage, needsRoundTripCheck bool, err error) {
	s := inspector{remainingSize: maxSize, useStandardLibrary: traits.useStandardEncoder, needsRoundTripCheck: traits.needsRoundTripCheck}
	s.inspectValue(reflect.ValueOf(v).Elem(), traits.shape, nesting{})
	raw, err = s.marshalEntry(v, maxSize)
	return raw, s.needsRoundTripCheck, err
}

// Decode reads a stored entry into *v, which must be zero. The error is
// ErrTooLarge, ErrCorrupt or ErrDecode. The value shares nothing with raw.
func (c Codec[T]) Decode(raw []byte, v *T, maxSize int) error { return c.decode(raw, v, maxSize) }

func (traits *typeTraits) decode(raw []byte, v any, maxSize int) error {
	if err := CheckText(raw, maxSize); err != nil {
		return err
	}
	return traits.decodeChecked(raw, v)
}

// Unmarshal is Decode for text that has passed CheckText.
func (c Codec[T]) Unmarshal(raw []byte, v *T) error { return c.decodeChecked(raw, v) }

func (traits *typeTraits) decodeChecked(raw []byte, v any) error {
	err := traits.unmarshal(raw, v)
	if err == nil {
		return nil
	}
	if err := checkSyntax(raw); err != nil {
		return err
	}
	return fmt.Errorf("%w: %w; read the log with the type that wrote it, or as json.RawMessage", base.ErrDecode, err)
}

func (traits *typeTraits) unmarshal(raw []byte, v any) error {
	if traits.hasEmptyInterface && hasLongInteger(raw) {
		return jsonv2.Unmarshal(raw, v, exactIntegerOptions)
	}
	useStandardLibrary := traits.useStandardDecoder || traits.useStandardDecoderForNull && bytes.Contains(raw, []byte("null"))
	if !useStandardLibrary {
		if gojson.Unmarshal(raw, v) == nil {
			return nil
		}
		reflect.ValueOf(v).Elem().SetZero()
	}
	return json.Unmarshal(raw, v)
}

// CanClone reports whether a deep copy of a decoded value equals what decoding
// again would give.
func (c Codec[T]) CanClone() bool { return !c.isUncopyable }

// Footprint estimates the memory that n cached entries take, given their size as JSON.
func (c Codec[T]) Footprint(n, jsonBytes int) int64 {
	if !c.CanClone() {
		return int64(jsonBytes) + int64(n)*int64(reflect.TypeFor[[]byte]().Size())
	}
	if c.hasEmptyInterface {
		jsonBytes *= 3 // maps and boxed values
	}
	return int64(jsonBytes) + int64(n)*int64(reflect.TypeFor[T]().Size())
}

// Borrow decodes checked text into a plain struct whose strings may be slices
// of text. It is for a caller that copies what it keeps.
func Borrow[T any](text []byte, v *T) error {
	return gojson.UnmarshalWithOption(text, v, gojson.DecodeNoCopyString())
}

// ErrOverSize is MarshalWithin's error for a value that is certain to be too long.
var ErrOverSize = fmt.Errorf("%w: the value is over the limit", base.ErrTooLarge)

// MarshalWithin is Marshal, but stops early at a value that is certain to take more
// than maxSize bytes. The result may still be longer.
func MarshalWithin(v any, maxSize int) ([]byte, error) {
	s := inspector{remainingSize: maxSize}
	s.inspectAny(v, nesting{})
	if s.remainingSize < 0 && !s.isTooDeep {
		return nil, ErrOverSize
	}
	return s.marshal(v, maxSize)
}
