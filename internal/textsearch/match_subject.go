package textsearch

import (
	"bytes"
	"encoding/binary"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// A Subject is the text that a Matcher searches. A match lies within one field.
type Subject struct {
	Title, Type string
	Tags        []string
	// JSON is valid and compact. It is searched with its escapes decoded.
	JSON []byte
}

// containsText calls match on the fields other than JSON.
func (s *Subject) containsText(match func(string) bool) bool {
	return match(s.Title) || match(s.Type) || slices.ContainsFunc(s.Tags, match)
}

// An Encoding tells whether a Subject can be searched in place. It is never 0.
type Encoding uint8

const (
	// encodingLiteral has no escapes.
	encodingLiteral Encoding = iota + 1
	// encodingEscaped escapes only quotes, backslashes and control characters.
	encodingEscaped
	// encodingComplex has other escapes, or text for which needsFolding is true.
	encodingComplex
)

// DetectEncoding classifies the subject, at the cost of about one search.
func (s *Subject) DetectEncoding() Encoding {
	if needsFolding(s.JSON) || s.containsText(func(text string) bool { return needsFolding([]byte(text)) }) {
		return encodingComplex
	}
	encoding := encodingLiteral
	for rest := s.JSON; ; {
		offset := bytes.IndexByte(rest, '\\')
		if offset < 0 {
			return encoding
		}
		if rest[offset+1] == 'u' || rest[offset+1] == '/' {
			return encodingComplex
		}
		encoding, rest = encodingEscaped, rest[offset+2:]
	}
}

func isASCII(text []byte) bool {
	var union uint64
	for ; len(text) >= 8; text = text[8:] {
		union |= binary.LittleEndian.Uint64(text)
	}
	for _, value := range text {
		union |= uint64(value)
	}
	return union&highBits == 0
}

// needsFolding reports whether foldText would move the offsets of text: it is
// not in NFC, or has a letter whose cases differ in length.
func needsFolding(text []byte) bool {
	if isASCII(text) {
		return false
	}
	for _, leadByte := range []byte{0xc4, 0xc5, 0xc8, 0xe1, 0xe2, 0xea} { // of all such letters
		for rest := text; ; {
			offset := bytes.IndexByte(rest, leadByte)
			if offset < 0 {
				break
			}
			r, size := utf8.DecodeRune(rest[offset:])
			if utf8.RuneLen(foldRune(r)) != size {
				return true
			}
			rest = rest[offset+size:]
		}
	}
	return !norm.NFC.IsNormal(text)
}

// Match reports whether subject, which has the given encoding, contains the substring.
func (m *Matcher) Match(subject *Subject, encoding Encoding) bool {
	isMatch, isDecided := m.matchInPlace(subject, encoding)
	if isDecided {
		return isMatch
	}
	return m.matchFolded(subject, foldJSON(subject.JSON))
}

func foldJSON(raw []byte) []byte { return foldText(rawjson.Unescape(raw)) }

func (m *Matcher) matchInPlace(subject *Subject, encoding Encoding) (isMatch, isDecided bool) {
	if encoding == encodingComplex || encoding == encodingEscaped && m.needsEscape {
		return false, false
	}
	offset := m.findIndex(subject.JSON)
	if offset < 0 {
		return subject.containsText(func(text string) bool { return len(text) >= len(m.pattern) && m.findIndex([]byte(text)) >= 0 }), true
	}
	// A match that follows a backslash may start with the n of a newline.
	return true, offset == 0 || subject.JSON[offset-1] != '\\'
}

func (m *Matcher) matchFolded(subject *Subject, foldedJSON []byte) bool {
	return bytes.Contains(foldedJSON, m.pattern) ||
		subject.containsText(func(text string) bool { return bytes.Contains(foldText([]byte(text)), m.pattern) })
}
