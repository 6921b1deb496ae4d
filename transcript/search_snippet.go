package transcript

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/agentstorage/agentstorage/internal/textsearch"
)

// The sizes of a snippet, in bytes.
const (
	snippetSize = 200
	// snippetLead is the context before the first matching word.
	snippetLead = 50
	// maxWordSize is how far a snippet's boundary moves to reach white space.
	maxWordSize = 20
	// maxSnippetSpans bounds the matches that are considered in one text.
	maxSnippetSpans = 1000
)

// buildSnippet returns the part of message that has the most distinct terms.
func buildSnippet(message *Message, terms *textsearch.Query) string {
	var (
		bestText      []byte
		bestSpan      textsearch.Span
		bestTermCount int
	)
	message.visitTexts(func(text []byte, isRanked bool) {
		if !isRanked {
			return
		}
		spans := terms.FindSpans(text, maxSnippetSpans)
		for i, span := range spans {
			termCount := countDistinctTerms(spans[i:], span.Start+snippetSize-snippetLead)
			if termCount > bestTermCount {
				bestText, bestSpan, bestTermCount = text, span, termCount
			}
		}
	})
	return cutSnippet(bestText, bestSpan)
}

// countDistinctTerms counts the terms of the spans that start before the offset end.
func countDistinctTerms(spans []textsearch.Span, end int) int {
	seen := map[int]bool{}
	for _, span := range spans {
		if span.Start >= end {
			break
		}
		seen[span.TermIndex] = true
	}
	return len(seen)
}

// cutSnippet returns the text around span as one line, with an ellipsis at each cut.
func cutSnippet(text []byte, span textsearch.Span) string {
	const space = " \t\r\n"
	start := max(min(span.Start-snippetLead, len(text)-snippetSize), 0)
	end := min(start+snippetSize, len(text))
	var prefix, suffix string
	if start > 0 {
		prefix = "…"
		start += bytes.IndexAny(text[start:min(start+maxWordSize, span.Start)], space) + 1
		for start < span.Start && !utf8.RuneStart(text[start]) {
			start++
		}
	}
	if end < len(text) {
		suffix = "…"
		if offset := bytes.IndexAny(text[end:min(end+maxWordSize, len(text))], space); offset >= 0 {
			end += offset
		}
		for end > span.Start && !utf8.RuneStart(text[end]) {
			end--
		}
	}
	return prefix + strings.Join(strings.Fields(string(text[start:end])), " ") + suffix
}
