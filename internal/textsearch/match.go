package textsearch

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// foldRune maps all cases of a letter to one. Going through the upper case joins
// pairs such as σ and ς.
func foldRune(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }

// foldText returns the form in which a Matcher compares text.
func foldText(text []byte) []byte { return bytes.Map(foldRune, norm.NFC.Bytes(text)) }

// A Matcher finds a substring in any case and any canonically equivalent form.
// It searches most text in place: it tests eight offsets at a time for two bytes
// of the pattern, and compares only at the offsets that pass. It is immutable.
type Matcher struct {
	source      string
	pattern     []byte // folded
	probes      [2]probe
	trigrams    []trigram
	needsEscape bool // JSON would escape part of pattern
}

// A probe holds the bits that one byte of the pattern has in all its cases,
// repeated for the eight bytes of a word.
type probe struct {
	offset         int
	mask, expected uint64
}

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
	// commonBytes is roughly in order of frequency in JSON.
	commonBytes = "\" etaoinsr:,lhdcu01mp2fg3456789.-wybvk_/{}[]xjqz"
)

func isEscapedInJSON(r rune) bool { return r < ' ' || r == '"' || r == '\\' }

// NewMatcher returns a matcher for a non-empty substring.
func NewMatcher(substring string) *Matcher {
	m := &Matcher{source: substring, pattern: foldText([]byte(substring))}
	m.trigrams = extractTrigrams(m.pattern)
	m.needsEscape = bytes.ContainsFunc(m.pattern, isEscapedInJSON)
	rarities := [2]int{-1, -1}
	for offset, r := range string(m.pattern) {
		next, rarity := m.newProbe(offset, r)
		switch {
		case rarities[0] < 0:
			m.probes, rarities[0] = [2]probe{next, next}, rarity
		case rarity > rarities[0]:
			m.probes, rarities = [2]probe{next, m.probes[0]}, [2]int{rarity, rarities[0]}
		case rarity > rarities[1]:
			m.probes[1], rarities[1] = next, rarity
		}
	}
	return m
}

// String returns the substring as it was given.
func (m *Matcher) String() string { return m.source }

// newProbe probes the last byte of r, because a whole script shares the first.
func (m *Matcher) newProbe(offset int, r rune) (_ probe, rarity int) {
	offset += utf8.RuneLen(r) - 1
	lastByte, mask := m.pattern[offset], byte(0xff)
	for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
		encoded := string(other)
		if len(encoded) == utf8.RuneLen(r) {
			mask &^= encoded[len(encoded)-1] ^ lastByte
		}
	}
	rarity = strings.IndexByte(commonBytes, lastByte)
	if rarity < 0 {
		rarity = len(commonBytes)
	}
	return probe{offset: offset, mask: lowBits * uint64(mask), expected: lowBits * uint64(lastByte&mask)}, rarity
}

// findIndex returns the offset of the first match, or -1. needsFolding(text) must be false.
func (m *Matcher) findIndex(text []byte) int {
	offsetCount := len(text) - len(m.pattern) + 1
	for offset, comparedSize := 0, 0; ; offset++ {
		offset = m.findCandidate(text, offset, offsetCount)
		if offset < 0 {
			return -1
		}
		prefixSize := m.measureCommonPrefix(text[offset:])
		if prefixSize == len(m.pattern) {
			return offset
		}
		comparedSize += prefixSize
		if comparedSize > 4*len(text) { // repetitive text would take quadratic time
			return bytes.Index(bytes.Map(foldRune, text), m.pattern)
		}
	}
}

// findCandidate returns an offset from start and below end, before which the probes
// rule a match out. It returns -1 if they rule it out everywhere.
func (m *Matcher) findCandidate(text []byte, start, end int) int {
	if start >= end {
		return -1
	}
	first, second := m.probes[0], m.probes[1]
	firstText, secondText := text[first.offset:][:end:end], text[second.offset:][:end:end]
	// probeWord marks the first byte, and perhaps later ones, at which both probes match.
	probeWord := func(a, b []byte) uint64 {
		difference := (binary.LittleEndian.Uint64(a)&first.mask ^ first.expected) | (binary.LittleEndian.Uint64(b)&second.mask ^ second.expected)
		return (difference - lowBits) &^ difference & highBits
	}
	offset := start
	for ; offset+32 <= end; offset += 32 {
		a, b := (*[32]byte)(firstText[offset:]), (*[32]byte)(secondText[offset:])
		if probeWord(a[:], b[:])|probeWord(a[8:], b[8:])|probeWord(a[16:], b[16:])|probeWord(a[24:], b[24:]) != 0 {
			break
		}
	}
	for ; offset+8 <= end; offset += 8 {
		marks := probeWord(firstText[offset:], secondText[offset:])
		if marks != 0 {
			return offset + bits.TrailingZeros64(marks)/8
		}
	}
	for ; offset < end; offset++ {
		if firstText[offset]&byte(first.mask) == byte(first.expected) && secondText[offset]&byte(second.mask) == byte(second.expected) {
			return offset
		}
	}
	return -1
}

// measureCommonPrefix returns how many bytes of the pattern text starts with.
func (m *Matcher) measureCommonPrefix(text []byte) int {
	offset := 0
	for offset < len(m.pattern) {
		if text[offset] < utf8.RuneSelf {
			if foldedASCII[text[offset]] != m.pattern[offset] {
				break
			}
			offset++
			continue
		}
		actual, size := utf8.DecodeRune(text[offset:])
		expected, _ := utf8.DecodeRune(m.pattern[offset:])
		if size == 1 || actual != expected && foldRune(actual) != expected {
			break
		}
		offset += size
	}
	return offset
}

var foldedASCII = func() (table [utf8.RuneSelf]byte) {
	for r := range table {
		table[r] = byte(foldRune(rune(r)))
	}
	return table
}()

// Split returns text, in NFC, as the parts before, of and after the first match.
func (m *Matcher) Split(text string) (before, match, after string, found bool) {
	folded := foldText([]byte(text))
	offset := bytes.Index(folded, m.pattern)
	if offset < 0 {
		return "", "", "", false
	}
	// Case folding keeps the number of runes, but not the number of bytes.
	before, after = CutRunes(norm.NFC.String(text), utf8.RuneCount(folded[:offset]))
	match, after = CutRunes(after, utf8.RuneCount(m.pattern))
	return before, match, after, true
}

// CutRunes splits text after runeCount runes.
func CutRunes(text string, runeCount int) (head, tail string) {
	for offset := range text {
		if runeCount <= 0 {
			return text[:offset], text[offset:]
		}
		runeCount--
	}
	return text, ""
}
