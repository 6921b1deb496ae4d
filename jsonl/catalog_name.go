package jsonl

import (
	"encoding/base32"
	"math/big"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/agentstorage/agentstorage/driver"
)

// File names are a stored format: changing them hides the logs that exist.
const (
	logExtension = ".jsonl"
	// maxStemLength leaves room in 255 bytes for logExtension and a side file's suffix.
	maxStemLength = 230
	// longNamePrefix starts each path component of a name in the long form, and no other name.
	longNamePrefix = "+"
	// caseMaskPrefix precedes the bit mask of an ID's upper-case letters.
	caseMaskPrefix = "~"

	pathSeparator = string(filepath.Separator)
)

// longNameEncoding is denser than percent-encoding, which matters where a whole
// path must fit in 1,024 bytes.
var longNameEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// windowsDevicePattern matches the names that Windows reserves, with any extension.
var windowsDevicePattern = regexp.MustCompile(`^(?i:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)`)

// encodeFileName returns the path of a log within its catalog's directory. Names
// are ASCII and differ by more than case, so they are distinct on every file system.
func encodeFileName(id string) string {
	escapeFirst := strings.IndexAny(id, ".-") == 0 || windowsDevicePattern.MatchString(id)
	stem := escapeID(id, escapeFirst) + formatCaseMask(id)
	if len(stem) <= maxStemLength {
		return stem + logExtension
	}
	var name strings.Builder
	rest := longNameEncoding.EncodeToString([]byte(id))
	for ; len(rest) > maxStemLength; rest = rest[maxStemLength:] {
		name.WriteString(longNamePrefix + rest[:maxStemLength] + pathSeparator)
	}
	return name.String() + longNamePrefix + rest + logExtension
}

// decodeFileName is the inverse of encodeFileName. It reports false for any other path.
func decodeFileName(name string) (id string, ok bool) {
	stem, hasExtension := strings.CutSuffix(name, logExtension)
	if !hasExtension {
		return "", false
	}
	// Decoding errors need no check, since the ID must encode back to name.
	if encoded, isLong := strings.CutPrefix(stem, longNamePrefix); isLong {
		decoded, _ := longNameEncoding.DecodeString(strings.ReplaceAll(encoded, pathSeparator+longNamePrefix, ""))
		id = string(decoded)
	} else {
		stem, _, _ = strings.Cut(stem, caseMaskPrefix)
		id, _ = url.PathUnescape(stem)
	}
	return id, driver.ValidateID(id) == nil && encodeFileName(id) == name
}

// isLongNameDirectory reports whether encodeFileName can produce a directory of this name.
func isLongNameDirectory(name string) bool {
	return len(name) == len(longNamePrefix)+maxStemLength && strings.HasPrefix(name, longNamePrefix)
}

// decodeDirectoryPrefix returns bytes that start every ID under a top-level long-name directory.
func decodeDirectoryPrefix(name string) string {
	const wholeGroups = maxStemLength / 8 * 8
	prefix, _ := longNameEncoding.DecodeString(name[len(longNamePrefix):][:wholeGroups]) // no log is under an invalid name
	return string(prefix)
}

// escapeID percent-encodes reserved bytes and, with escapeFirst, the first byte.
func escapeID(id string, escapeFirst bool) string {
	const hexDigits = "0123456789ABCDEF"
	escaped := make([]byte, 0, 64)
	for i, c := range []byte(id) {
		if isUnreserved(c) && (i > 0 || !escapeFirst) {
			escaped = append(escaped, c)
		} else {
			escaped = append(escaped, '%', hexDigits[c>>4], hexDigits[c&15])
		}
	}
	return string(escaped)
}

func isUnreserved(c byte) bool {
	return 'a' <= c && c <= 'z' || isUpperCase(c) || '0' <= c && c <= '9' || strings.IndexByte("-_.@", c) >= 0
}

func isUpperCase(c byte) bool { return 'A' <= c && c <= 'Z' }

// formatCaseMask returns a suffix in which bit i is set if id[i] is upper case.
func formatCaseMask(id string) string {
	var mask big.Int
	for i := len(id) - 1; i >= 0; i-- {
		if isUpperCase(id[i]) {
			mask.SetBit(&mask, i, 1)
		}
	}
	if mask.Sign() == 0 {
		return ""
	}
	return caseMaskPrefix + mask.Text(16)
}
