package codec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// checkRoundTrip returns an error if raw, the encoding of a T, does not decode as
// one. Union types may also decode without complaint into the wrong variant,
// so where T has methods of its own, what it decodes to must encode with
// nothing lost. Methods stay free to add to a value or to normalize it.
func (c Codec[T]) checkRoundTrip(raw []byte) error {
	var back T
	if err := c.unmarshal(raw, &back); err != nil || !c.hasCustomMethods {
		return err
	}
	again, err := Marshal(&back)
	if err != nil || bytes.Equal(raw, again) {
		return err
	}
	if path, lost := findLoss(decodeTree(raw), decodeTree(again)); lost {
		return fmt.Errorf("decoding loses what is at $%s", path)
	}
	return nil
}

func decodeTree(valid []byte) (v any) {
	dec := json.NewDecoder(bytes.NewReader(valid))
	dec.UseNumber()
	_ = dec.Decode(&v) // any valid JSON fits
	return v
}

// findLoss looks for what before has and after has dropped, emptied or rounded.
func findLoss(before, after any) (path string, lost bool) {
	switch before := before.(type) {
	case map[string]any:
		members, _ := after.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(before)) {
			counterpart, kept := members[key]
			if path, lost := findLoss(before[key], counterpart); lost || !kept && isScalar(before[key]) {
				return "." + key + path, true
			}
		}
		return "", false
	case []any:
		elements, _ := after.([]any)
		for i, element := range before {
			var counterpart any
			if i < len(elements) {
				counterpart = elements[i]
			}
			if path, lost := findLoss(element, counterpart); lost {
				return "[" + strconv.Itoa(i) + "]" + path, true
			}
		}
		return "", false
	case json.Number:
		if n, ok := after.(json.Number); ok && n != before && exceedsExactRange(string(before)) {
			return "", true
		}
	}
	return "", !isEmpty(before) && isEmpty(after)
}

func isScalar(v any) bool {
	switch v.(type) {
	case bool, string, json.Number:
		return true
	}
	return false
}

func isEmpty(v any) bool {
	switch v := v.(type) {
	case map[string]any:
		return len(v) == 0
	case []any:
		return len(v) == 0
	case json.Number:
		f, _ := v.Float64() // at worst an infinity
		return f == 0
	}
	return v == nil || v == "" || v == false
}
