package itemsuite

import (
	"github.com/agentstorage/agentstorage/itemstore"
)

// createWithValues creates the items a, b, c and so on, each with one JSON value under the key v.
func (f *fixture) createWithValues(values ...string) {
	f.Helper()
	drafts := make([]draft, len(values))
	for i, value := range values {
		drafts[i].Title = string(rune('a' + i))
		if value != "" {
			drafts[i].Data = raw(`{"v":` + value + `}`)
		}
	}
	f.createItems(drafts...)
}

var searchCases = []testCase{
	{"Where_Operators", func(f *fixture) {
		f.createWithValues(`0.8`, `0.80000000000000000001`, `-3`, `"0.9"`, `"apple pie"`, `[1,"x"]`, ``, `1e400`)
		for operators, expected := range map[string]string{
			`{"$gt":0.8}`: "hb", `{"$gte":8e-1,"$lt":1}`: "ba", `{"$lte":0.8}`: "ca", `{"$gt":"a"}`: "e", `{"$lt":"a"}`: "d",
			`{"$eq":0.9}`: "d", `{"$ne":-3}`: "hgfedba", `{"$in":[-3,"0.8"]}`: "ca", `{"$in":[]}`: "",
			`{"$contains":"x"}`: "f", `{"$contains":1}`: "f", `{"$contains":"le p"}`: "e",
		} {
			f.requireMatches(filter{Where: object{"v": raw(operators)}}, expected)
		}
		for _, operators := range []string{`{"$regex":"a"}`, `{"nested":1}`, `{}`, `{"$gt":true}`, `{"$in":1}`, `{"$eq":null}`} {
			f.ErrorIs(getError(f.first.Count(f.Context(), filter{Where: object{"v": raw(operators)}})), itemstore.ErrInvalid)
		}
	}},
	{"Filter_StatusesAndTags", func(f *fixture) {
		f.createItems(draft{Title: "a", Status: "new", Tags: []string{"x", "y"}}, draft{Title: "b", Status: "review", Tags: []string{"x"}}, draft{Title: "c"})
		f.requireMatches(filter{Statuses: []string{"review", "new"}}, "ba")
		f.requireMatches(filter{Statuses: []string{"review"}, Status: "new"}, "")
		f.requireMatches(filter{Tags: []string{"y", "x"}}, "a")
	}},
	{"Sort_MissingLastAndTiesNewestFirst", func(f *fixture) {
		f.createWithValues(`10`, ``, `-2.5`, `1e1`, `"long common prefix 2"`, `null`, `"long common prefix 1"`, `9`, `-2.55`)
		f.requireItem(f.first.Update(f.Context(), f.listAll()[7].ID, patch{Priority: 1}))
		for sort, expected := range map[string]string{
			"data.v": "ichdagefb", "-data.v": "egdahcifb", "createdAt": "abcdefghi", "-title": "ihgfedcba", "-priority": "bihgfedca", "updatedAt": "ihgfedcab",
		} {
			f.requirePage(itemstore.Query{Sort: sort}, expected, len(expected))
			f.requirePage(itemstore.Query{Sort: sort, Offset: 2, Limit: 3}, expected[2:5], len(expected))
		}
		f.ErrorIs(getError(f.first.List(f.Context(), itemstore.Query{Sort: "score"})), itemstore.ErrInvalid)
	}},
	{"Search_RanksByRelevance", func(f *fixture) {
		f.createWithValues(`"the user prefers dark mode in the editor"`, `"the Café on the corner"`, `"the the the"`, `"東京の天気予報"`, `{"cafe":1}`)
		f.requirePage(itemstore.Query{Search: "which mode does the user like?"}, "acb", 3)
		f.requirePage(itemstore.Query{Search: "the", Sort: "title", Limit: 2}, "ab", 3)
		f.requirePage(itemstore.Query{Search: "天気"}, "d", 1)
		f.requirePage(itemstore.Query{Search: "the", Q: "corner"}, "b", 1)
		page, err := f.first.List(f.Context(), itemstore.Query{Search: "CAFE"})
		f.NoError(err)
		f.Len(page.Matches, 1)
		f.Positive(page.Matches[0].Score)
		f.Equal(itemstore.Hit{Field: "data", Before: "the ", Text: "Café", After: " on the corner"}, page.Matches[0].Hit)
	}},
	{"Q_MatchesCanonicalEquivalents", func(f *fixture) {
		f.createItems(draft{Title: "a re\u0301sume\u0301"}, draft{Title: "b résumé"}, draft{Title: "c", Data: object{"k": "\u1112\u1161\u11ab\u1100\u1173\u11af"}})
		for q, expected := range map[string]string{"RÉSUMÉ": "ba", "re\u0301sume\u0301": "ba", "resume": "", "한글": "c"} {
			f.requireMatches(filter{Q: q}, expected)
		}
	}},
	{"Text_IgnoresOrderOfMarks", func(f *fixture) {
		// A Thai vowel sign and tone mark, in canonical order and as they are often typed.
		words := []string{"\u0e01\u0e38\u0e49\u0e07", "\u0e01\u0e49\u0e38\u0e07"}
		f.createWithValues(`"`+words[0]+`"`, `"`+words[1]+`"`)
		for _, word := range words {
			f.requireMatches(filter{Q: word}, "ba")
			page, err := f.first.List(f.Context(), itemstore.Query{Search: word})
			f.NoError(err)
			f.Len(page.Matches, 2)
			for _, match := range page.Matches {
				f.Equal(words[0], match.Hit.Text)
			}
		}
	}},
}
