package textsearch

import (
	"math"
	"sync/atomic"
	"unicode/utf8"
)

const (
	// filterAfterSearches is the search that builds a subject's trigram filter. That
	// costs several scans, which one or two searches would not repay.
	filterAfterSearches = 3
	// bytesPerFilterWord leaves about a third of the bits set for prose.
	bytesPerFilterWord = 40
	maxFilterWords     = 1 << 10
	maxPatternTrigrams = 8
)

// A MatchCache holds what searches have derived from one immutable Subject. The
// zero value is ready, and it is safe for concurrent use.
type MatchCache struct {
	encoding    atomic.Uint32
	searchCount atomic.Int32 // negative once filter is set
	filter      trigramFilter
	foldedJSON  atomic.Pointer[[]byte]
}

// IsRuledOut reports whether cache alone shows that its subject does not match.
func (m *Matcher) IsRuledOut(cache *MatchCache) bool {
	return cache.searchCount.Load() < 0 && !cache.filter.containsAll(m.trigrams)
}

// MatchCached is Match for a subject that is searched repeatedly.
func (m *Matcher) MatchCached(subject *Subject, cache *MatchCache) bool {
	encoding := Encoding(cache.encoding.Load())
	if encoding == 0 {
		encoding = subject.DetectEncoding()
		cache.encoding.Store(uint32(encoding))
	}
	if m.trigrams != nil {
		cache.recordSearch(subject, encoding)
	}
	isMatch, isDecided := m.matchInPlace(subject, encoding)
	if isDecided {
		return isMatch
	}
	folded := cache.foldedJSON.Load()
	if folded == nil {
		folded = new(foldJSON(subject.JSON))
		cache.foldedJSON.Store(folded)
	}
	return m.matchFolded(subject, *folded)
}

func (c *MatchCache) recordSearch(subject *Subject, encoding Encoding) {
	if c.searchCount.Load() < 0 {
		return
	}
	// Exactly one goroutine sees this count, and the negative count publishes its filter.
	searchCount := c.searchCount.Add(1)
	if searchCount == filterAfterSearches {
		c.filter = newTrigramFilter(subject, encoding)
		c.searchCount.Store(math.MinInt32)
	}
}

// A trigram is three runes of 21 bits each.
type trigram uint64

func (t trigram) shiftIn(r rune) trigram { return (t<<21 | trigram(r)) & math.MaxInt64 }

// extractTrigrams returns the first trigrams of a pattern that JSON does not escape.
func extractTrigrams(pattern []byte) (trigrams []trigram) {
	var current trigram
	runLength := 0
	for _, r := range string(pattern) {
		current = current.shiftIn(r)
		runLength++
		if isEscapedInJSON(r) {
			runLength = 0
		}
		if runLength >= 3 && len(trigrams) < maxPatternTrigrams {
			trigrams = append(trigrams, current)
		}
	}
	return trigrams
}

// A trigramFilter is a Bloom filter, with one hash, of a subject's folded trigrams.
type trigramFilter []uint64

func newTrigramFilter(subject *Subject, encoding Encoding) trigramFilter {
	filter := make(trigramFilter, min(1+(len(subject.JSON)+len(subject.Title))/bytesPerFilterWord, maxFilterWords))
	if encoding == encodingComplex {
		filter.addText(foldJSON(subject.JSON))
	} else {
		filter.addText(subject.JSON)
	}
	subject.containsText(func(text string) bool {
		filter.addText(foldText([]byte(text)))
		return false
	})
	return filter
}

func (f trigramFilter) locateBit(t trigram) (word *uint64, bit uint64) {
	const goldenRatio = 0x9e3779b97f4a7c15
	hash := uint64(t) * goldenRatio >> 32
	index := hash * uint64(len(f)) >> 26
	return &f[index/64], 1 << (index % 64)
}

func (f trigramFilter) addText(text []byte) {
	var current trigram
	for offset := 0; offset < len(text); {
		r, size := rune(text[offset]), 1
		if r < utf8.RuneSelf {
			r = rune(foldedASCII[r])
		} else {
			r, size = utf8.DecodeRune(text[offset:])
			r = foldRune(r)
		}
		current = current.shiftIn(r)
		offset += size
		word, bit := f.locateBit(current)
		*word |= bit
	}
}

func (f trigramFilter) containsAll(trigrams []trigram) bool {
	var missing uint64 // an early exit would cost more in branch mispredictions
	for _, t := range trigrams {
		word, bit := f.locateBit(t)
		missing |= bit &^ *word
	}
	return missing == 0
}
