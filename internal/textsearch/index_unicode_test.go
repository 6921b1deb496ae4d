package textsearch

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// unicodeAlphabet has letters with irregular cases or decompositions, and marks of several
// combining classes.
var unicodeAlphabet = []rune("abiks -" + "İıſ\u212aßẞæǅﬁ™½é" + "ΣςΐᾳΙ\u0345" + "\u0301\u0323\u0338\u20d2\u200d\ufe0f" +
	"กาำ\u0e38\u0e48" + "कक़\u093c\u094d\u093f" + "かが\u3099ｶﾞー東\uf900" + "각가ㅏ\u1100\u1161\u11a8")

func generateUnicodeText(random *rand.Rand, runeCount int) string {
	// Runes from a narrow range of the alphabet interact more often.
	start := random.IntN(len(unicodeAlphabet))
	runes := make([]rune, runeCount)
	for i := range runes {
		runes[i] = unicodeAlphabet[(start+random.IntN(7))%len(unicodeAlphabet)]
		if random.IntN(6) == 0 {
			runes[i] = unicodeAlphabet[random.IntN(len(unicodeAlphabet))]
		}
	}
	return string(runes)
}

func TestIndex_FindSubstringAgreesWithMatcher(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 0))
	documents := make([]testDocument, 1000)
	subjects := make([]Subject, len(documents))
	for i := range documents {
		documents[i].value = generateUnicodeText(random, 12)
		subjects[i] = Subject{JSON: []byte(`"` + documents[i].value + `"`)}
	}
	index, err := openEncodedIndex(encodeIndex(t, documents))
	require.NoError(t, err)
	caches := make([]MatchCache, len(documents))
	for range 1500 {
		substring := generateUnicodeText(random, 1+random.IntN(4))
		matcher := NewMatcher(substring)
		candidates, err := index.FindSubstring(substring)
		require.NoError(t, err)
		for i := 0; candidates.Possible != nil && i < len(documents); i++ {
			isMatch := !matcher.IsRuledOut(&caches[i]) && matcher.MatchCached(&subjects[i], &caches[i])
			isPossible := candidates.Possible.Contains(uint32(i))
			isCertain := candidates.Certain != nil && candidates.Certain.Contains(uint32(i))
			if isMatch && !isPossible || isCertain && !isMatch {
				t.Fatalf("%+q in %+q: match %t, possible %t, certain %t", substring, documents[i].value, isMatch, isPossible, isCertain)
			}
		}
	}
}
