package textsearch

import (
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// maxTermSize is the length in bytes at which a term is truncated, so that
// encoded binary data does not fill the vocabulary.
const maxTermSize = 128

// A token is one occurrence of a term.
type token struct {
	term       []byte // valid until the next token
	start, end int    // byte offsets in the text
	// isPartial marks a single character of a longer run in an unspaced script.
	// Documents index it for one-character queries; longer queries omit it.
	isPartial bool
}

// A tokenizer splits text into terms: runs of letters and digits, decomposed
// (NFKD), case-folded and without accents. In scripts that put no space between
// words, each character and each adjacent pair is a term.
//
// Whether a character belongs to a term never depends on its neighbors, unlike
// in UAX #29. So every term of a substring is a substring of a term of the whole
// text, which lets one index serve both kinds of search.
type tokenizer struct {
	emit func(token)

	// hasTruncatedTerm and hasInexactTerm stay set until the caller clears them.
	// A term is inexact if it has ASCII characters, or an adjacency of them, that
	// the text does not.
	hasTruncatedTerm, hasInexactTerm bool

	class      runeClass // of the open term, or classSeparator
	term       []byte
	start, end int
	// In an unspaced script, term holds the previous character and then the
	// current one, which begins at term[lastIndex] and text[lastStart].
	lastIndex, lastStart int
	decomposed           []byte
}

type runeClass uint8

const (
	classSeparator runeClass = iota
	classWord
	classUnspaced
	classExtender // continues the preceding character, as a vowel sign does
	classAccent
)

// asciiTermBytes maps an ASCII letter or digit to lower case, and all else to 0.
var asciiTermBytes = func() (table [256]byte) {
	for r := range rune(utf8.RuneSelf) {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			table[r] = byte(unicode.ToLower(r))
		}
	}
	return table
}()

// tokenize calls t.emit for each token of text in NFC, the form that a Matcher compares.
// Otherwise a term would depend on the order in which its marks were typed.
func (t *tokenizer) tokenize(text []byte) {
	if !isASCII(text) {
		text = norm.NFC.Bytes(text)
	}
	t.splitText(text)
}

// splitText calls t.emit for each token of text, without normalizing it first.
func (t *tokenizer) splitText(text []byte) {
	for offset := 0; offset < len(text); {
		switch {
		case asciiTermBytes[text[offset]] != 0:
			offset = t.addASCIIRun(text, offset)
		case text[offset] < utf8.RuneSelf:
			t.closeTerm()
			offset++
		default:
			offset = t.addCharacter(text, offset)
		}
	}
	t.closeTerm()
}

func (t *tokenizer) addASCIIRun(text []byte, offset int) (end int) {
	t.openTerm(classWord, offset)
	term := t.term
	for end = offset; end < len(text) && asciiTermBytes[text[end]] != 0; end++ {
		if len(term) <= maxTermSize {
			term = append(term, asciiTermBytes[text[end]])
		}
	}
	t.term = term
	t.end = end
	return end
}

func (t *tokenizer) addCharacter(text []byte, offset int) (end int) {
	r, size := utf8.DecodeRune(text[offset:])
	end = offset + size
	t.decomposed = append(t.decomposed[:0], norm.NFKD.Properties(text[offset:end]).Decomposition()...)
	if unicode.Is(unicode.Hangul, r) { // decomposed by rule, not by table
		t.decomposed = norm.NFKD.Append(t.decomposed[:0], text[offset:end]...)
	}
	if len(t.decomposed) == 0 {
		t.decomposed = utf8.AppendRune(t.decomposed, r)
	}
	for _, part := range string(t.decomposed) {
		part = unicode.ToLower(unicode.ToUpper(part))
		spelling, isRespelled := asciiSpellings[part]
		if !isRespelled {
			t.addRune(part, offset, end)
		}
		for _, letter := range spelling {
			t.addRune(letter, offset, end)
		}
	}
	return end
}

// asciiSpellings lists the letters whose accent or ligature NFKD does not separate.
var asciiSpellings = map[rune]string{'ß': "ss", 'æ': "ae", 'œ': "oe", 'ø': "o", 'ł': "l", 'đ': "d", 'ħ': "h"}

// addRune adds one folded rune of the non-ASCII character at text[start:end].
func (t *tokenizer) addRune(r rune, start, end int) {
	class := classifyRune(r)
	switch {
	case class == classSeparator:
		t.closeTerm()
		return
	case class == classWord:
		t.openTerm(classWord, start)
	case class == classUnspaced:
		t.startUnspacedCharacter(start)
	case t.class == classSeparator:
		return // a mark with no character to modify
	}
	t.end = end
	if class == classAccent || class == classExtender && t.class == classWord || r < utf8.RuneSelf {
		t.hasInexactTerm = true
	}
	if class != classAccent && len(t.term) <= maxTermSize {
		t.term = utf8.AppendRune(t.term, r)
	}
}

func (t *tokenizer) openTerm(class runeClass, start int) {
	if t.class == class {
		return
	}
	t.closeTerm()
	t.class = class
	t.start = start
}

func (t *tokenizer) startUnspacedCharacter(start int) {
	if t.class == classUnspaced {
		t.emitUnspacedCharacter(true)
		t.term = append(t.term[:0], t.term[t.lastIndex:]...)
		t.start = t.lastStart
	}
	t.openTerm(classUnspaced, start)
	t.lastIndex = len(t.term)
	t.lastStart = start
}

// emitUnspacedCharacter emits the current character, and the pair that it ends.
func (t *tokenizer) emitUnspacedCharacter(runContinues bool) {
	hasPrevious := t.lastIndex > 0
	if hasPrevious {
		t.emitTerm(t.term, t.start, false)
	}
	t.emitTerm(t.term[t.lastIndex:], t.lastStart, hasPrevious || runContinues)
}

func (t *tokenizer) closeTerm() {
	switch t.class {
	case classSeparator:
		return
	case classUnspaced:
		t.emitUnspacedCharacter(false)
	default:
		t.emitTerm(t.term, t.start, false)
	}
	t.class = classSeparator
	t.term = t.term[:0]
}

func (t *tokenizer) emitTerm(term []byte, start int, isPartial bool) {
	if len(term) > maxTermSize {
		t.hasTruncatedTerm = true
		term = term[:maxTermSize]
	}
	if len(term) > 0 {
		t.emit(token{term: term, start: start, end: t.end, isPartial: isPartial})
	}
}

// accents are the marks that writers commonly omit: the combining diacritics,
// Hebrew and Arabic vowel points, and variation selectors.
var accents = &unicode.RangeTable{R16: []unicode.Range16{
	{Lo: 0x0300, Hi: 0x036f, Stride: 1},
	{Lo: 0x0591, Hi: 0x05c7, Stride: 1},
	{Lo: 0x064b, Hi: 0x0670, Stride: 1},
	{Lo: 0x1ab0, Hi: 0x1aff, Stride: 1},
	{Lo: 0x1dc0, Hi: 0x1dff, Stride: 1},
	{Lo: 0xfe00, Hi: 0xfe2f, Stride: 1},
}}

// unspacedScripts includes Hangul, whose words take particles without a space.
var unspacedScripts = []*unicode.RangeTable{
	unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar,
}

const (
	firstUnspacedRune  = 0x0e00
	prolongedSoundMark = 0x30fc // used in kana, but in no script
	firstHangulVowel   = 0x1160
	lastHangulFinal    = 0x11ff
)

func classifyRune(r rune) runeClass {
	switch {
	case firstHangulVowel <= r && r <= lastHangulFinal:
		return classExtender
	case unicode.IsLetter(r) || unicode.IsNumber(r):
		if r >= firstUnspacedRune && (r == prolongedSoundMark || unicode.In(r, unspacedScripts...)) {
			return classUnspaced
		}
		return classWord
	case !unicode.IsMark(r):
		return classSeparator
	case unicode.Is(accents, r):
		return classAccent
	}
	return classExtender
}
