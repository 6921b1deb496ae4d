package rawjson

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"

	"github.com/agentstorage/agentstorage/internal/base"
)

// A Member is one name and value of a JSON object, as slices of its text.
type Member struct {
	Quoted []byte // the name as written
	Value  []byte
	Offset int // of Value
}

// Name returns the member's name, which must not be modified.
func (m Member) Name() []byte { return Unquote(m.Quoted) }

// AppendTo adds the member to an object that has been opened in dst.
func (m Member) AppendTo(dst []byte) []byte {
	if n := len(dst); n > 0 && dst[n-1] != '{' {
		dst = append(dst, ',')
	}
	return append(append(append(dst, m.Quoted...), ':'), m.Value...)
}

// ScanObject calls f with each member of the JSON object in text. If text is not
// one whole object it returns ErrCorrupt, and the offset of the error.
func ScanObject(text []byte, f func(Member)) (offset int, err error) {
	t := acquireTokenizer(text)
	defer t.release()
	dec := &t.dec
	next := func() []byte {
		var v jsontext.Value
		if err == nil {
			v, err = dec.ReadValue()
		}
		offset = int(dec.InputOffset())
		return text[offset-len(v) : offset : offset]
	}
	if dec.PeekKind() != '{' {
		return len(text) - len(bytes.TrimLeft(text, Space)), fmt.Errorf("%w: not a JSON object", base.ErrCorrupt)
	}
	_, err = dec.ReadToken()
	for err == nil && dec.PeekKind() != '}' {
		if name, value := next(), next(); err == nil {
			f(Member{Quoted: name, Value: value, Offset: offset - len(value)})
		}
	}
	if err == nil {
		_, err = dec.ReadToken()
	}
	if syntax, ok := err.(*jsontext.SyntacticError); ok { //nolint:errorlint // the decoder does not wrap it
		offset, err = min(int(syntax.ByteOffset), len(text)), syntax.Err
	}
	if err != nil {
		return offset, fmt.Errorf("%w: not JSON: %w", base.ErrCorrupt, err)
	}
	if rest := bytes.TrimLeft(text[dec.InputOffset():], Space); len(rest) > 0 {
		return len(text) - len(rest), fmt.Errorf("%w: text follows the JSON object", base.ErrCorrupt)
	}
	return 0, nil
}

// AppendQuoted appends s as a JSON string. Invalid UTF-8 becomes U+FFFD.
func AppendQuoted(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s) // the error only reports that replacement
	return dst
}

// Unquote returns the text of a valid JSON string, which may be a slice of it.
// A lone surrogate becomes U+FFFD.
func Unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // the error only reports that replacement
	return text
}

// Unescape returns valid, compact JSON with the escapes in its strings decoded.
// The result is for searching, and may be raw itself.
func Unescape(raw []byte) []byte {
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw
	}
	out, done := make([]byte, 0, len(raw)), 0
	for done < len(raw) {
		i := bytes.IndexByte(raw[done:], '\\')
		if i < 0 {
			break
		}
		// The first backslash of a string has no quote between it and the opening one.
		start := done + bytes.LastIndexByte(raw[done:done+i], '"')
		end := done + i
		for raw[end] != '"' {
			if raw[end] == '\\' {
				end++
			}
			end++
		}
		out, _ = jsontext.AppendUnquote(append(out, raw[done:start+1]...), raw[start:end+1])
		out, done = append(out, '"'), end+1
	}
	return append(out, raw[done:]...)
}
