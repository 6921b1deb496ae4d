// Package rawjson scans and formats JSON text without decoding it into values.
package rawjson

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"io"
	"sync"
)

// countOpenBrackets bounds the depth of raw. It is far quicker than tokenizing, and
// clears most entries.
func countOpenBrackets(raw []byte) int {
	return bytes.Count(raw, []byte("[")) + bytes.Count(raw, []byte("{"))
}

// IsTruncated reports whether text is the start of a JSON value, but not all of it.
func IsTruncated(text []byte) bool {
	return errors.Is(NewDecoder(text).SkipValue(), io.ErrUnexpectedEOF)
}

// NewDecoder returns a tokenizer that accepts what encoding/json does. The
// values that it returns are slices of text.
func NewDecoder(text []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(text), lenientOptions...)
}

// A tokenizer is a pooled result of NewDecoder.
type tokenizer struct {
	text bytes.Buffer
	dec  jsontext.Decoder
}

var tokenizers = sync.Pool{New: func() any { return new(tokenizer) }}

func acquireTokenizer(text []byte) *tokenizer {
	t, _ := tokenizers.Get().(*tokenizer)
	t.text = *bytes.NewBuffer(text)
	t.dec.Reset(&t.text, lenientOptions...)
	return t
}

func (t *tokenizer) release() {
	t.text = bytes.Buffer{}
	t.dec.Reset(&t.text)
	tokenizers.Put(t)
}

var lenientOptions = []jsontext.Options{
	jsontext.AllowDuplicateNames(true),
	jsontext.AllowInvalidUTF8(true), // which a lone surrogate counts as
	jsontext.PreserveRawStrings(true),
}

// ExceedsDepth reports whether valid JSON is nested more than depth levels.
func ExceedsDepth(raw []byte, depth int) bool {
	if len(raw) <= 2*depth || countOpenBrackets(raw) <= depth {
		return false
	}
	dec := NewDecoder(raw)
	for dec.StackDepth() <= depth {
		if _, err := dec.ReadToken(); err != nil {
			return false
		}
	}
	return true
}
