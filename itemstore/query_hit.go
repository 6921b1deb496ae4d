package itemstore

import (
	"strings"
	"unicode/utf8"

	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/internal/textsearch"
)

// A Hit is the text that a search matched, with its context. Before starts and
// After ends with "…" if it was truncated.
type Hit struct {
	Field               string // "title", "type", "tags" or "data"
	Before, Text, After string
}

// String returns the hit as one snippet.
func (h Hit) String() string { return h.Before + h.Text + h.After }

// newHit keeps up to margin characters of before and of after.
func newHit(field, before, text, after string, margin int) Hit {
	omittedBefore, before := textsearch.CutRunes(before, utf8.RuneCountInString(before)-margin)
	after, omittedAfter := textsearch.CutRunes(after, margin)
	hit := Hit{Field: field, Before: strings.Clone(before), Text: strings.Clone(text), After: strings.Clone(after)}
	if omittedBefore != "" {
		hit.Before = "…" + hit.Before
	}
	if omittedAfter != "" {
		hit.After += "…"
	}
	return hit
}

// Find returns the first match of Filter.Q in the item, with up to margin characters
// on each side.
func (it Item) Find(q string, margin int) (Hit, bool) {
	if q == "" {
		return Hit{}, false
	}
	type namedText struct{ field, text string }
	texts := []namedText{{"title", it.Title}, {"type", it.Type}}
	for _, tag := range it.Tags {
		texts = append(texts, namedText{"tags", tag})
	}
	if data, err := rawjson.AppendCompact(nil, it.Data); err == nil {
		texts = append(texts, namedText{"data", string(rawjson.Unescape(data))})
	}
	matcher := textsearch.NewMatcher(toValidUTF8(q))
	for _, candidate := range texts {
		before, match, after, found := matcher.Split(toValidUTF8(candidate.text))
		if found {
			return newHit(candidate.field, before, match, after, max(margin, 0)), true
		}
	}
	return Hit{}, false
}
