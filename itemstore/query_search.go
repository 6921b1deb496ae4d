package itemstore

import (
	"cmp"
	"slices"

	"golang.org/x/text/unicode/norm"

	"github.com/agentstorage/agentstorage/internal/textsearch"
	"github.com/agentstorage/agentstorage/itemstore/internal/bitset"
)

// A Match tells how well, and where, an item matched Query.Search.
type Match struct {
	Score float64 // BM25; comparable only within one query
	Hit   Hit     // in the text that has the most distinct words of the query
}

// matchMargin is the number of characters on each side of a Match's Hit.
const matchMargin = 40

// A tableSearch is one table's part of a ranked search, over its live items.
type tableSearch struct {
	corpus  *textsearch.Corpus
	matches *bitset.Set
	// rankSlots returns the best limit of slots, a subset of matches, in order.
	rankSlots func(scorer textsearch.Scorer, slots *bitset.Set, limit int) []textsearch.Hit
}

// A rankedSearch scores against all the items of a state, whatever the filter.
type rankedSearch struct {
	query  *textsearch.Query
	tables []tableSearch
	scorer textsearch.Scorer
}

// newRankedSearch narrows matches to the items that have a word of query.
func newRankedSearch(query *textsearch.Query, matches matchSet) *rankedSearch {
	search, corpus := &rankedSearch{query: query}, query.NewCorpus()
	for i, part := range matches {
		result := part.table.searchText(query)
		corpus.Merge(result.corpus)
		result.matches.Intersect(part.slots)
		matches[i].slots = result.matches
		search.tables = append(search.tables, result)
	}
	search.scorer = corpus.NewScorer()
	return search
}

// listBest returns count matches from offset by descending score, and then newest first.
func (s *rankedSearch) listBest(matches matchSet, offset, count int) []location {
	type scoredRow struct {
		location
		score float64
	}
	var rows []scoredRow
	for i, part := range matches {
		for _, hit := range s.tables[i].rankSlots(s.scorer, part.slots, min(offset+count, part.slots.Len())) {
			rows = append(rows, scoredRow{location{part.table, int32(hit.Document)}, hit.Score})
		}
	}
	slices.SortFunc(rows, func(a, b scoredRow) int {
		if a.score != b.score {
			return cmp.Compare(b.score, a.score)
		}
		return b.getRank().compare(a.getRank())
	})
	locations := make([]location, count)
	for i := range locations {
		locations[i] = rows[offset+i].location
	}
	return locations
}

func (s *rankedSearch) describeMatches(items []Item) []Match {
	matches, counter := make([]Match, len(items)), s.query.NewCounter()
	for i, item := range items {
		stored := storedItem{Item: item}
		matches[i] = Match{Score: s.scorer.Score(counter.CountTerms(stored.visitTexts)), Hit: s.findBestHit(&item)}
	}
	return matches
}

func (s *rankedSearch) findBestHit(item *Item) (best Hit) {
	const maxSpans = 64
	bestTermCount := 0
	considerText := func(field string, text []byte) {
		text = norm.NFC.Bytes(text)
		spans := s.query.FindSpans(text, maxSpans)
		terms := map[int]bool{}
		for _, span := range spans {
			terms[span.TermIndex] = true
		}
		if len(terms) > bestTermCount {
			// The longest word is the least likely to be a stop word.
			span := slices.MaxFunc(spans, func(a, b textsearch.Span) int { return cmp.Compare(a.End-a.Start, b.End-b.Start) })
			best = newHit(field, string(text[:span.Start]), string(text[span.Start:span.End]), string(text[span.End:]), matchMargin)
			bestTermCount = len(terms)
		}
	}
	considerText("title", []byte(item.Title))
	for _, tag := range item.Tags {
		considerText("tags", []byte(tag))
	}
	textsearch.VisitJSON(item.Data, func(text []byte, isRanked bool) {
		if isRanked {
			considerText("data", text)
		}
	})
	return best
}
