package textsearch

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/unicode/norm"
)

// The matcher skips folding on the strength of what it assumes of the Unicode tables.
func TestMatcher_FindsEveryCaseOfEveryLetter(t *testing.T) {
	for r := range rune(unicode.MaxRune) {
		folded := foldRune(r)
		if folded == r || !norm.NFC.IsNormalString(string(r)+"."+string(folded)) {
			continue
		}
		text := "........" + string(r) + "........"
		require.Equal(t, folded, foldRune(folded))
		require.Equal(t, utf8.RuneLen(folded) != utf8.RuneLen(r), needsFolding([]byte(text)), "%U", r)
		subject, cache, matcher := &Subject{JSON: []byte(`{"":"` + text + `"}`)}, new(MatchCache), NewMatcher("."+string(folded)+".")
		for range filterAfterSearches {
			require.True(t, matcher.MatchCached(subject, cache) && !matcher.IsRuledOut(cache), "%U", r)
		}
	}
}

func TestMatcher_AgreesWithFoldingEverything(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	letters := []rune("aAnNk\n\"\\/рРσςΣ東\u212a<ñ\u0303")
	generateText := func(maxLength int) string {
		var text strings.Builder
		alphabet := letters[:1+random.IntN(len(letters))]
		for range 1 + random.IntN(maxLength) {
			text.WriteRune(alphabet[random.IntN(len(alphabet))])
		}
		return text.String()
	}
	for range 10_000 {
		title, value, substring := generateText(6), generateText(40), generateText(5)
		quoted, err := json.Marshal(value)
		require.NoError(t, err)
		text := title + "\x00" + `{"":"` + value + `"}`
		expected := strings.Contains(foldForComparison(text), foldForComparison(substring))
		subject, cache, matcher := &Subject{Title: title, JSON: []byte(`{"":` + string(quoted) + `}`)}, new(MatchCache), NewMatcher(substring)
		_, _, _, isSplit := matcher.Split(text)
		isCorrect := isSplit == expected && matcher.Match(subject, subject.DetectEncoding()) == expected
		for range filterAfterSearches + 1 {
			isCorrect = isCorrect && (!matcher.IsRuledOut(cache) && matcher.MatchCached(subject, cache)) == expected
		}
		if !isCorrect {
			t.Fatalf("%q in %q: expected %v", substring, text, expected)
		}
	}
}

func TestMatcher_RepetitiveText(t *testing.T) {
	matcher, text := NewMatcher(strings.Repeat("a", 1<<16)+"e"), strings.Repeat("A", 1<<20)
	require.Equal(t, -1, matcher.findIndex([]byte(text)))
	require.Equal(t, 1<<20-1<<16, matcher.findIndex([]byte(text+"E")))
}

func TestMatchCache_RulesOutAfterRepeatedSearches(t *testing.T) {
	subject, cache := &Subject{JSON: []byte(`{"note":"The budget for the roadmap is under review"}`)}, new(MatchCache)
	matcher := NewMatcher("zeppelin")
	for range filterAfterSearches {
		require.False(t, matcher.IsRuledOut(cache))
		require.False(t, matcher.MatchCached(subject, cache))
	}
	require.True(t, matcher.IsRuledOut(cache))
}
