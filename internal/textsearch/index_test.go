package textsearch

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/unicode/norm"

	"github.com/agentstorage/agentstorage/internal/base"
)

var unusualWords = []string{
	"résumé", "resume", "re\u0301sume\u0301", "Straße", "strasse", "東京都庁", "서울에서", "ｻｰﾊﾞｰ", "ΟΔΌΣ", "ﬁle", "file", "x™y", "İstanbul",
	"ภาษาไทย", "a\u20d7bc", strings.Repeat("abcdefg", 30) + "suffix",
}

type textGenerator struct {
	*rand.Rand
	ranks *rand.Zipf
}

func newTextGenerator(seed uint64) textGenerator {
	random := rand.New(rand.NewPCG(seed, 0))
	return textGenerator{Rand: random, ranks: rand.NewZipf(random, 1.1, 2, 50_000)}
}

func (g textGenerator) generateText(wordCount int) string {
	var text strings.Builder
	for range wordCount {
		if g.IntN(100) == 0 {
			text.WriteString(unusualWords[g.IntN(len(unusualWords))])
		} else {
			fmt.Fprintf(&text, "W%x", g.ranks.Uint64()*2654435761%(1<<24))
		}
		text.WriteString([]string{" ", " ", ", ", "-"}[g.IntN(4)])
	}
	return text.String()
}

// A testDocument is an unranked name and a ranked value.
type testDocument struct{ name, value string }

func (d testDocument) visitTexts(visit func([]byte, bool)) {
	visit([]byte(d.name), false)
	visit([]byte(d.value), true)
}

func (g textGenerator) generateDocuments(count int) []testDocument {
	documents := make([]testDocument, count)
	for i := range documents {
		documents[i] = testDocument{name: g.generateText(1), value: g.generateText(g.IntN(20))}
	}
	return documents
}

func encodeIndex(t testing.TB, documents []testDocument) []byte {
	t.Helper()
	builder := NewIndexBuilder()
	for _, document := range documents {
		builder.AddDocument(document.visitTexts)
	}
	var encoded bytes.Buffer
	size, err := builder.WriteTo(&encoded)
	require.NoError(t, err)
	require.EqualValues(t, encoded.Len(), size)
	return encoded.Bytes()
}

func openEncodedIndex(encoded []byte) (*Index, error) {
	return OpenIndex(func(offset, size int64) ([]byte, error) { return encoded[offset:][:size:size], nil }, int64(len(encoded)))
}

func TestIndexBuilder_MergeEqualsOneBuilder(t *testing.T) {
	documents := newTextGenerator(1).generateDocuments(1000)
	merged := NewIndexBuilder()
	for part := range slices.Chunk(documents, 5*64) {
		builder := NewIndexBuilder()
		for _, document := range part {
			builder.AddDocument(document.visitTexts)
		}
		merged.Merge(builder)
	}
	var actual bytes.Buffer
	_, err := merged.WriteTo(&actual)
	require.NoError(t, err)
	require.True(t, bytes.Equal(encodeIndex(t, documents), actual.Bytes()))
}

func TestIndex_RankEqualsScan(t *testing.T) {
	for _, documentCount := range []int{0, 1, 129, 5000} {
		generator := newTextGenerator(uint64(documentCount))
		documents := generator.generateDocuments(documentCount)
		index, err := openEncodedIndex(encodeIndex(t, documents))
		require.NoError(t, err)
		for range 30 {
			query := mustParseQuery(t, generator.generateText(1+generator.IntN(4)))
			// An unindexed document changes the average length, and so the stored bounds.
			extra := Frequencies{Length: uint32(generator.IntN(2) * generator.IntN(100_000))}
			assertRankEqualsScan(t, index, documents, query, extra, 1+generator.IntN(30))
		}
	}
}

func assertRankEqualsScan(t *testing.T, index *Index, documents []testDocument, query *Query, extra Frequencies, limit int) {
	t.Helper()
	counter := query.NewCounter()
	expectedCorpus := query.NewCorpus()
	expectedMatches := newBitmap(len(documents))
	frequencies := make([]Frequencies, len(documents))
	for i, document := range documents {
		frequencies[i] = counter.CountTerms(document.visitTexts)
		expectedCorpus.AddDocument(frequencies[i])
		if frequencies[i].Counts != nil {
			expectedMatches.add(uint32(i))
		}
	}
	matches, corpus, err := index.FindMatches(query, nil)
	require.NoError(t, err)
	require.Equal(t, expectedCorpus, corpus)
	require.Equal(t, expectedMatches, matches)

	corpus.AddDocument(extra)
	scorer := corpus.NewScorer()
	accept := func(document uint32) bool { return document%7 != 3 }
	var expected []Hit
	for i := range uint32(len(documents)) {
		if matches.Contains(i) && accept(i) {
			expected = append(expected, Hit{Document: i, Score: scorer.Score(frequencies[i])})
		}
	}
	slices.SortFunc(expected, CompareHits)
	actual, err := index.Rank(query, scorer, limit, accept)
	require.NoError(t, err)
	require.Equal(t, expected[:min(limit, len(expected))], actual)
	actual, err = index.rankInParts(query, scorer, limit, accept, 3)
	require.NoError(t, err)
	require.Equal(t, expected[:min(limit, len(expected))], actual)
}

func foldForComparison(text string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, norm.NFC.String(text))
}

func TestIndex_FindSubstringBoundsScan(t *testing.T) {
	generator := newTextGenerator(1)
	documents := generator.generateDocuments(2000)
	index, err := openEncodedIndex(encodeIndex(t, documents))
	require.NoError(t, err)
	var folded []string
	for _, document := range documents {
		folded = append(folded, foldForComparison(document.name+"\x00"+document.value))
	}
	var possibleCount, certainCount int
	const trialCount = 400
	for trial := range trialCount {
		source := []rune(generator.generateText(2))
		if trial%2 == 0 {
			source = []rune(unusualWords[trial/2%len(unusualWords)])
		}
		start := generator.IntN(len(source))
		substring := string(source[start:min(len(source), start+3+generator.IntN(8))])
		candidates, err := index.FindSubstring(substring)
		require.NoError(t, err)
		needle := foldForComparison(substring)
		for i := 0; candidates.Possible != nil && i < len(documents); i++ {
			isMatch := strings.Contains(folded[i], needle)
			isPossible := candidates.Possible.Contains(uint32(i))
			isCertain := candidates.Certain != nil && candidates.Certain.Contains(uint32(i))
			if isMatch && !isPossible || isCertain && !isMatch {
				t.Fatalf("%q in %q: match %t, possible %t, certain %t", substring, documents[i], isMatch, isPossible, isCertain)
			}
			if isPossible {
				possibleCount++
			}
			if isCertain {
				certainCount++
			}
		}
	}
	require.Positive(t, certainCount)
	require.Less(t, possibleCount, trialCount*len(documents)/10, "the index must exclude most documents")
}

func FuzzIndex_CorruptDataIsAnErrorOrAResult(f *testing.F) {
	valid := encodeIndex(f, newTextGenerator(2).generateDocuments(600))
	random := rand.New(rand.NewPCG(3, 0))
	for range 200 {
		f.Add(random.Uint32(), random.Uint64())
	}
	query := mustParseQuery(f, "w0 w3779b1 resume 東京")
	scorer := query.NewCorpus().NewScorer()
	f.Fuzz(func(t *testing.T, offset uint32, mask uint64) {
		encoded := bytes.Clone(valid)
		for i := range 8 {
			encoded[(int(offset>>1)+i)%len(encoded)] ^= byte(mask >> (8 * i))
		}
		index, err := openEncodedIndex(encoded)
		errs := []error{err}
		if err == nil {
			_, substringErr := index.FindSubstring("3779 resume")
			_, _, matchErr := index.FindMatches(query, nil)
			_, rankErr := index.Rank(query, scorer, 5, func(uint32) bool { return true })
			errs = []error{substringErr, matchErr, rankErr}
		}
		for _, err := range errs {
			if err != nil {
				require.ErrorIs(t, err, base.ErrCorrupt)
			}
		}
	})
}

func BenchmarkIndex(b *testing.B) {
	generator := newTextGenerator(4)
	documents := generator.generateDocuments(100_000)
	var encoded []byte
	b.Run("build", func(b *testing.B) {
		for b.Loop() {
			encoded = encodeIndex(b, documents)
		}
	})
	index, err := openEncodedIndex(encoded)
	require.NoError(b, err)
	b.Run("rank", func(b *testing.B) {
		for b.Loop() {
			query := mustParseQuery(b, generator.generateText(3))
			_, corpus, err := index.FindMatches(query, nil)
			require.NoError(b, err)
			_, err = index.Rank(query, corpus.NewScorer(), 20, func(uint32) bool { return true })
			require.NoError(b, err)
		}
	})
	b.Run("substring", func(b *testing.B) {
		for b.Loop() {
			_, err := index.FindSubstring(generator.generateText(1))
			require.NoError(b, err)
		}
	})
}

func TestIndex_AccentElsewhereKeepsSubstringCertain(t *testing.T) {
	builder := NewIndexBuilder()
	for _, text := range []string{"café roadmap", "cafe"} {
		builder.AddDocument(func(visit func([]byte, bool)) { visit([]byte(text), true) })
	}
	var encoded bytes.Buffer
	_, err := builder.WriteTo(&encoded)
	require.NoError(t, err)
	index, err := openEncodedIndex(encoded.Bytes())
	require.NoError(t, err)
	for substring, expected := range map[string]Candidates{"road": {Bitmap{0b01}, Bitmap{0b01}}, "cafe": {Bitmap{0b11}, Bitmap{0b10}}} {
		actual, err := index.FindSubstring(substring)
		require.NoError(t, err)
		require.Equal(t, expected, actual)
	}
}
