package itemstore

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// getCanonicalValue returns a string that two JSON scalars share exactly when they are
// equal: their string form, or its digest if that is long. It reports false for a
// missing value, null, an array or an object.
func getCanonicalValue(value []byte) (string, bool) {
	if len(value) == 0 {
		return "", false
	}
	switch value[0] {
	case '{', '[', 'n':
		return "", false
	case '"':
		value = rawjson.Unquote(value)
	case 't', 'f':
	default:
		value = []byte(formatNumber(string(value)))
	}
	if len(value) > 2*sha256.Size {
		sum := sha256.Sum256(value)
		return valueSeparator + string(sum[:]), true
	}
	return string(value), true
}

// A decimal is the number ±0.digits × 10^exponent. Its digits have no leading or
// trailing zero, and are empty for 0.
type decimal struct {
	isNegative bool
	digits     string
	exponent   int
}

// parseDecimal parses a JSON number. It reports false if it had to clamp the exponent.
func parseDecimal(number string) (_ decimal, isExact bool) {
	mantissa, isNegative := strings.CutPrefix(number, "-")
	var (
		exponent int64
		err      error
	)
	if offset := strings.IndexAny(mantissa, "eE"); offset >= 0 {
		exponent, err = strconv.ParseInt(mantissa[offset+1:], 10, 30)
		mantissa = mantissa[:offset]
	}
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	return decimal{isNegative, strings.TrimRight(digits, "0"), len(digits) - len(fraction) + int(exponent)}, err == nil
}

// formatNumber formats a JSON number as JavaScript would, but loses no digit.
func formatNumber(number string) string {
	parsed, isExact := parseDecimal(number)
	if !isExact {
		return number
	}
	const floatDigits = 17 // a longer number is an ID, which is quoted as it is written
	digits, point := parsed.digits, parsed.exponent
	var text string
	switch count := len(digits); {
	case count == 0:
		return "0"
	case count <= point && (point <= 21 || count > floatDigits && point <= 2*count):
		text = digits + strings.Repeat("0", point-count)
	case 0 < point && point < count:
		text = digits[:point] + "." + digits[point:]
	case -6 < point && point <= 0:
		text = "0." + strings.Repeat("0", -point) + digits
	default:
		text = fmt.Sprintf("%se%+d", strings.TrimSuffix(digits[:1]+"."+digits[1:], "."), point-1)
	}
	if parsed.isNegative {
		return "-" + text
	}
	return text
}

// A sort key is a byte string whose order is that of its value. The high bits of its
// first byte are the value's class: numbers sort before strings, and those before booleans.
const (
	sortClassNumber  = 0x10
	sortClassString  = 0x20
	sortClassBoolean = 0x30
	sortClassMask    = 0x0f
)

func getSortClass(key []byte) byte { return key[0] &^ sortClassMask }

// encodeSortKey returns nil for a missing value, null, an array or an object.
func encodeSortKey(value []byte) []byte {
	if len(value) == 0 {
		return nil
	}
	switch value[0] {
	case '{', '[', 'n':
		return nil
	case '"':
		return append([]byte{sortClassString}, rawjson.Unquote(value)...)
	case 't', 'f':
		return []byte{sortClassBoolean, value[0]}
	}
	parsed, _ := parseDecimal(string(value))
	return parsed.encodeSortKey()
}

// encodeTextKey returns the sort key of a text field, or nil if it is empty.
func encodeTextKey(text string) []byte {
	if text == "" {
		return nil
	}
	return append([]byte{sortClassString}, text...)
}

// encodeSortKey returns the sign, the exponent and then two digits a byte, so that most
// numbers fit in a column key.
func (d decimal) encodeSortKey() []byte {
	const (
		negative, zero, positive = sortClassNumber, sortClassNumber + 1, sortClassNumber + 2
		exponentBias             = 128
	)
	if d.digits == "" {
		return []byte{zero}
	}
	exponentByte := min(max(d.exponent+exponentBias, 0), math.MaxUint8)
	key := append(make([]byte, 0, 8), positive, byte(exponentByte))
	if exponentByte == 0 || exponentByte == math.MaxUint8 {
		key = binary.BigEndian.AppendUint32(key, uint32(d.exponent+1<<30))
	}
	for digits := d.digits + "0"; len(digits) > 1; digits = digits[2:] {
		key = append(key, 1+10*(digits[0]-'0')+digits[1]-'0')
	}
	if !d.isNegative {
		return key
	}
	for i := range key {
		key[i] = ^key[i]
	}
	key[0] = negative
	return append(key, math.MaxUint8) // so that a prefix sorts after its extensions
}
