package textsearch

import (
	"slices"

	"github.com/agentstorage/agentstorage/internal/base"
)

// MaxQueryTerms is the most distinct terms in a Query.
const MaxQueryTerms = 256

// A Query matches the documents that have any of its terms. It is immutable.
type Query struct {
	terms       []string
	termIndexes map[string]int
	// lengthsByFirstByte has a bit for the length, modulo 64, of each term with
	// that first byte. It rejects most tokens before the map lookup.
	lengthsByFirstByte [256]uint64
}

// ParseQuery returns the query for the terms of text. Text without a letter or
// digit matches nothing. More than MaxQueryTerms is an fs.ErrInvalid error.
func ParseQuery(text string) (*Query, error) {
	query := &Query{termIndexes: map[string]int{}}
	splitter := tokenizer{emit: func(t token) {
		if t.isPartial || len(query.terms) > MaxQueryTerms || query.findTerm(t.term) >= 0 {
			return
		}
		query.termIndexes[string(t.term)] = len(query.terms)
		query.terms = append(query.terms, string(t.term))
		query.lengthsByFirstByte[t.term[0]] |= 1 << (len(t.term) % 64)
	}}
	splitter.tokenize([]byte(text))
	if len(query.terms) > MaxQueryTerms {
		return nil, base.Invalidf("the search text has more than %d distinct words; keep the most specific ones", MaxQueryTerms)
	}
	return query, nil
}

// findTerm returns the index of term in q.terms, or -1.
func (q *Query) findTerm(term []byte) int {
	if q.lengthsByFirstByte[term[0]]&(1<<(len(term)%64)) == 0 {
		return -1
	}
	index, found := q.termIndexes[string(term)]
	if !found {
		return -1
	}
	return index
}

// Frequencies is what BM25 needs to know of one document for one Query.
type Frequencies struct {
	// Length is the number of ranked tokens.
	Length uint32
	// Counts has the occurrences of each term of the query. It is nil if the
	// document does not match.
	Counts []uint32
}

// A Counter computes the Frequencies of documents. It serves one goroutine.
type Counter struct {
	splitter tokenizer
	visit    func(text []byte, isRanked bool)
	result   Frequencies
}

// NewCounter returns a counter of q's terms.
func (q *Query) NewCounter() *Counter {
	c := &Counter{}
	c.splitter.emit = func(t token) {
		c.result.Length++
		index := q.findTerm(t.term)
		if index < 0 {
			return
		}
		if c.result.Counts == nil {
			c.result.Counts = make([]uint32, len(q.terms))
		}
		c.result.Counts[index]++
	}
	c.visit = func(text []byte, isRanked bool) {
		if isRanked {
			c.splitter.tokenize(text)
		}
	}
	return c
}

// CountTerms scans one document.
func (c *Counter) CountTerms(document Document) Frequencies {
	c.result = Frequencies{}
	document(c.visit)
	return c.result
}

// A Span is the bytes text[Start:End] of a match.
type Span struct {
	Start, End int
	// TermIndex identifies the term that matched, as an index of Frequencies.Counts.
	TermIndex int
}

// FindSpans returns the first limit matches in text, in order. Overlapping
// matches are merged. Unless text is in NFC, it can miss a term with several marks.
func (q *Query) FindSpans(text []byte, limit int) []Span {
	var spans []Span
	splitter := tokenizer{emit: func(t token) {
		index := q.findTerm(t.term)
		last := len(spans) - 1
		switch {
		case index < 0:
		case last >= 0 && t.start < spans[last].End:
			spans[last].End = max(spans[last].End, t.end)
		case len(spans) < limit:
			spans = append(spans, Span{Start: t.start, End: t.end, TermIndex: index})
		}
	}}
	splitter.splitText(text)
	return slices.Clip(spans)
}
