package codec

import (
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"reflect"
	"strings"
)

// maxExactInteger is 2^53, past which a float64 skips integers.
const maxExactInteger = "9007199254740992"

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// hasLongInteger reports whether raw might hold an integer past maxExactInteger.
// A run of that many digits must cover one of the bytes that it samples.
func hasLongInteger(raw []byte) bool {
	for i := len(maxExactInteger) - 1; i < len(raw); i += len(maxExactInteger) {
		if !isDigit(raw[i]) {
			continue
		}
		start, end := i, i
		for start > 0 && isDigit(raw[start-1]) {
			start--
		}
		for end < len(raw) && isDigit(raw[end]) {
			end++
		}
		if end-start >= len(maxExactInteger) && (start == 0 || raw[start-1] != '.' && raw[start-1] != '"') {
			return true
		}
		i = max(i, end-len(maxExactInteger))
	}
	return false
}

// exactIntegerOptions decode as encoding/json does, but store an integer past
// maxExactInteger in an empty interface as a json.Number. The unmarshaler takes
// every target, since one for *any would miss named interface types.
var exactIntegerOptions = jsonv2.JoinOptions(json.DefaultOptionsV1(),
	jsonv2.WithUnmarshalers(jsonv2.UnmarshalFromFunc(func(decoder *jsontext.Decoder, pointer any) error {
		target := reflect.ValueOf(pointer).Elem()
		if target.Kind() != reflect.Interface || target.NumMethod() > 0 || decoder.PeekKind() != '0' {
			return errors.ErrUnsupported // which selects the default decoding
		}
		token, err := decoder.ReadToken()
		if err != nil {
			return err
		}
		number := json.Number(token.String())
		if exceedsExactRange(string(number)) {
			target.Set(reflect.ValueOf(number))
			return nil
		}
		float, err := number.Float64()
		target.Set(reflect.ValueOf(float))
		return err
	})))

func exceedsExactRange(number string) bool {
	digits := strings.TrimPrefix(number, "-")
	if strings.ContainsAny(digits, ".eE") {
		return false
	}
	return len(digits) > len(maxExactInteger) || len(digits) == len(maxExactInteger) && digits > maxExactInteger
}
