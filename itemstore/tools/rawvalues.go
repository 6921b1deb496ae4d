package tools

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// maxArgumentsSize leaves room for the largest item, escaped as a string.
const maxArgumentsSize = 64 << 20

// decodeContainer returns an object or a list, as selected by its opening delimiter.
func decodeContainer(raw json.RawMessage, path string, delimiter byte, expected string) (json.RawMessage, error) {
	unwrapped, err := unwrapString(raw)
	if err != nil {
		return nil, invalidCallf("%q is a string that is %v. It must be %s.", path, err, expected)
	}
	if unwrapped[0] != delimiter {
		return nil, newTypeError(path, expected, unwrapped)
	}
	return unwrapped, nil
}

// compactJSON returns text as valid, compact JSON. Blank text is null.
func compactJSON(text []byte) (json.RawMessage, error) {
	text = bytes.Trim(text, rawjson.Space)
	if len(text) == 0 {
		return json.RawMessage("null"), nil
	}
	if len(text) > maxArgumentsSize {
		return nil, fmt.Errorf("over %d MiB, too large to store (keep long content in files)", maxArgumentsSize>>20)
	}
	err := codec.Check(text, maxArgumentsSize)
	if errors.Is(err, codec.ErrNotUTF8) {
		return nil, errors.New("not UTF-8 text")
	}
	if errors.Is(err, base.ErrTooLarge) {
		return nil, fmt.Errorf("nested deeper than %d levels", base.MaxDepth)
	}
	compact, err := rawjson.AppendCompact(nil, text)
	if err != nil {
		return nil, fmt.Errorf("not valid JSON (%.200s)", strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	return compact, nil
}

// unwrapString returns the object, list or null that was sent as a JSON string,
// and any other value unchanged.
func unwrapString(raw json.RawMessage) (json.RawMessage, error) {
	const maxEncodingCount = 3
	for count := 0; count < maxEncodingCount && raw[0] == '"'; count++ {
		text := bytes.TrimSpace(rawjson.Unquote(raw))
		if len(text) > 0 && string(text) != "null" && !bytes.ContainsAny(text[:1], `{["`) {
			break
		}
		unwrapped, err := compactJSON(text)
		if err != nil {
			return nil, err
		}
		raw = unwrapped
	}
	return raw, nil
}

func isAbsent(raw json.RawMessage) bool { return raw[0] == 'n' || string(raw) == `""` }

func isAbsentWhenUnwrapped(raw json.RawMessage) bool {
	unwrapped, err := unwrapString(raw)
	return err == nil && isAbsent(unwrapped)
}

// isPlaceholder reports whether raw is a zero value, or an object of such values.
func isPlaceholder(raw json.RawMessage) bool {
	if raw[0] != '{' {
		return isZeroValue(raw)
	}
	for _, value := range iterateMembers(raw) {
		if !isZeroValue(value) {
			return false
		}
	}
	return true
}

func isZeroValue(raw json.RawMessage) bool {
	switch string(raw) {
	case "null", `""`, "0", "false", "[]", "{}":
		return true
	}
	return false
}

// getScalarText returns the text of a string, number or boolean.
func getScalarText(raw json.RawMessage) (text string, isScalar bool) {
	switch raw[0] {
	case '"':
		return string(rawjson.Unquote(raw)), true
	case 'n', '{', '[':
		return "", false
	}
	return string(raw), true
}

// getKeyword returns the text of a scalar, trimmed and in lower case.
func getKeyword(raw json.RawMessage) string {
	text, _ := getScalarText(raw)
	return strings.ToLower(strings.TrimSpace(text))
}

func describeValue(raw json.RawMessage) string {
	switch raw[0] {
	case '{':
		return "an object"
	case '[':
		return "a list"
	case '"':
		return fmt.Sprintf("the string %.60q", rawjson.Unquote(raw))
	}
	return fmt.Sprintf("%.60s", raw)
}

func newTypeError(path, expected string, actual json.RawMessage) error {
	return invalidCallf("%q is %s. It must be %s.", path, describeValue(actual), expected)
}

// iterateMembers yields the names and values in a valid object, as slices of it.
func iterateMembers(raw json.RawMessage) iter.Seq2[[]byte, json.RawMessage] {
	return func(yield func([]byte, json.RawMessage) bool) {
		isActive := true
		_, _ = rawjson.ScanObject(raw, func(member rawjson.Member) { isActive = isActive && yield(member.Name(), member.Value) })
	}
}

// iterateElements yields the values in a valid list, as slices of it.
func iterateElements(raw json.RawMessage) iter.Seq[json.RawMessage] {
	return func(yield func(json.RawMessage) bool) {
		isActive := true
		_, _ = rawjson.ScanArray(raw, func(element json.RawMessage, _ int) { isActive = isActive && yield(element) })
	}
}
