package textsearch

import (
	"fmt"
	"io/fs"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func newTextDocument(text string) Document {
	return func(visit func([]byte, bool)) { visit([]byte(text), true) }
}

func mustParseQuery(t testing.TB, text string) *Query {
	t.Helper()
	query, err := ParseQuery(text)
	require.NoError(t, err)
	return query
}

func TestQuery_FindSpans(t *testing.T) {
	for _, test := range []struct{ query, text, expected string }{
		{"BACKUP staging", "The staging backup, backups", "staging|backup"},
		{"resume", "Her RÉSUMÉ, re\u0301sume\u0301", "RÉSUMÉ|re\u0301sume\u0301"},
		{"strasse lodz", "Straße in Łódź", "Straße|Łódź"},
		{"οδος", "ΟΔΌΣ", "ΟΔΌΣ"},
		{"file 42", "ﬁle ４２", "ﬁle|４２"},
		{"user", "user_id", "user"},
		{"東京都", "私は東京都に住む。京都", "東京都|京都"},
		{"猫", "黒猫がいる", "猫"},
		{"api", "新しいAPIを", "API"},
		{"サーバー", "ｻｰﾊﾞｰ障害", "ｻｰﾊﾞｰ"},
		{"かき", "かぎ", ""},
		{"서울", "서울에서 서운", "서울"},
		{"\u1112\u1161\u11ab", "한 하", "한"},
		{"ภาษา", "พูดภาษาไทย", "ภาษา"},
		{"कम", "काम कम", "कम"},
		{"שלום", "שָׁלוֹם", "שָׁלוֹם"},
		{"?!", "what?!", ""},
		{"ok", "\xffok\xc3", "ok"},
	} {
		var actual []string
		for _, span := range mustParseQuery(t, test.query).FindSpans([]byte(test.text), 10) {
			actual = append(actual, test.text[span.Start:span.End])
		}
		require.Equal(t, test.expected, strings.Join(actual, "|"), "query %q", test.query)
	}
}

func TestParseQuery_RefusesTooManyTerms(t *testing.T) {
	var text strings.Builder
	for i := range MaxQueryTerms {
		fmt.Fprintf(&text, "w%d w%d ", i, i)
	}
	mustParseQuery(t, text.String())
	_, err := ParseQuery(text.String() + "extra")
	require.ErrorIs(t, err, fs.ErrInvalid)
}

func TestVisitJSON_RanksOnlyValues(t *testing.T) {
	var actual []string
	VisitJSON([]byte(`{"a\\":["x\"y",-1.5e3,true],"b":{"c":null},"d":"\u00e9"}`), func(text []byte, isRanked bool) {
		actual = append(actual, fmt.Sprintf("%s %t", text, isRanked))
	})
	expected := []string{`a\ false`, `x"y true`, "-1.5e3 true", "true false", "b false", "c false", "null false", "d false", "é true"}
	require.Equal(t, expected, actual)
}

func TestScorer_MatchesBM25Formula(t *testing.T) {
	query := mustParseQuery(t, "disk")
	counter := query.NewCounter()
	corpus := query.NewCorpus()
	match := counter.CountTerms(newTextDocument("disk full disk error"))
	other := counter.CountTerms(newTextDocument("all good"))
	corpus.AddDocument(match)
	corpus.AddDocument(other)

	expected := math.Log(2) * 2 * 2.2 / (2 + 1.2*(0.25+0.75*4/3))
	require.InDelta(t, expected, corpus.NewScorer().Score(match), 1e-12)
	require.Zero(t, corpus.NewScorer().Score(other))
}
