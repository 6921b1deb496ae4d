package rawjson

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/agentstorage/agentstorage/internal/base"
)

// Space is JSON's white space.
const Space = " \t\r\n"

// BOM is the byte order mark that some editors put before UTF-8 text.
const BOM = "\xef\xbb\xbf"

// TrimBOM returns text without a leading BOM.
func TrimBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte(BOM)) }

// TrimLine returns the text of a line of JSON Lines. Files that were joined
// with cat can have a byte order mark on any.
func TrimLine(line []byte) []byte { return bytes.Trim(TrimBOM(line), Space) }

// GetTotalSize returns the number of bytes in values.
func GetTotalSize(values []json.RawMessage) int {
	size := 0
	for _, value := range values {
		size += len(value)
	}
	return size
}

// ScanArray calls f with each element of the JSON array in text, as a slice of
// text, and with its offset. If text is not one whole array it returns
// ErrCorrupt or ErrTooLarge, and the offset of the error.
func ScanArray(text []byte, f func(element json.RawMessage, offset int)) (offset int, err error) {
	t := acquireTokenizer(text)
	defer t.release()
	dec := &t.dec
	if dec.PeekKind() != '[' {
		return len(text) - len(bytes.TrimLeft(text, Space)), errNotArray
	}
	_, err = dec.ReadToken()
	for err == nil && dec.PeekKind() != ']' {
		var v jsontext.Value
		if v, err = dec.ReadValue(); err == nil {
			end := int(dec.InputOffset())
			f(text[end-len(v):end:end], end-len(v))
		}
	}
	if err == nil {
		_, err = dec.ReadToken()
	}
	offset = int(dec.InputOffset())
	if err == nil {
		if rest := bytes.TrimLeft(text[offset:], Space); len(rest) > 0 {
			return len(text) - len(rest), errTextFollows
		}
		return 0, nil
	}
	if element := bytes.TrimLeft(text[offset:], Space+","); ExceedsDepth(element, base.MaxDepth) {
		return len(text) - len(element), base.ErrTooDeep
	}
	at, err := wrapArraySyntaxError(int64(offset), err)
	return min(int(at), len(text)), err
}

var (
	errNotArray    = fmt.Errorf("%w: not a JSON array", base.ErrCorrupt)
	errTextFollows = fmt.Errorf("%w: text follows the JSON array", base.ErrCorrupt)
)

// wrapArraySyntaxError converts to ErrCorrupt a tokenizer's error at or after an offset.
func wrapArraySyntaxError(offset int64, err error) (int64, error) {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset, err = syntax.ByteOffset, syntax.Err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return offset, fmt.Errorf("%w: the JSON array is truncated", base.ErrCorrupt)
	}
	return offset, fmt.Errorf("%w: not JSON: %w", base.ErrCorrupt, err)
}

// AppendCompact appends valid JSON to dst without its white space.
func AppendCompact(dst, raw []byte) ([]byte, error) {
	return jsontext.AppendFormat(dst, raw, lenientOptions...)
}

// AppendIndented appends valid JSON to dst, indented by two spaces as
// JavaScript does it. Each line but the first starts with prefix. A value
// so deep that it would be all indentation stays on one line.
func AppendIndented(dst, raw []byte, prefix string) ([]byte, error) {
	if exceedsIndentBudget(raw) {
		return AppendCompact(dst, raw)
	}
	opts := slices.Concat(lenientOptions, []jsontext.Options{jsontext.WithIndent("  "), jsontext.WithIndentPrefix(prefix)})
	return jsontext.AppendFormat(dst, raw, opts...)
}

// exceedsIndentBudget reports whether indenting raw could make it over 32 times as long.
// The cost is depth times length, so that 2 MB can otherwise become 2 GB.
func exceedsIndentBudget(raw []byte) bool {
	const levelsPerByte = 16
	if countOpenBrackets(raw) <= levelsPerByte {
		return false
	}
	budget := levelsPerByte * int64(len(raw))
	for dec := NewDecoder(raw); budget >= 0; budget -= int64(dec.StackDepth()) {
		if _, err := dec.ReadToken(); err != nil {
			return false
		}
	}
	return true
}
