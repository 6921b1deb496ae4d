package bench

import (
	"cmp"
	"go/build"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// Words that occur in the corpus only whole, so that a substring and a token find the same items.
const (
	commonWord       = "should"
	secondCommonWord = "because"
)

// loadCorpus returns the comments in Go's own source, with a space after each word: real
// prose with a large vocabulary, which every machine that runs the benchmark has.
var loadCorpus = sync.OnceValue(func() string {
	var words []string
	for _, directory := range []string{"context", "crypto/tls", "database", "encoding", "go", "io", "net", "os", "runtime", "sync", "text", "time"} {
		must(filepath.WalkDir(filepath.Join(build.Default.GOROOT, "src", directory), func(path string, _ fs.DirEntry, err error) error {
			if err == nil && strings.HasSuffix(path, ".go") && !strings.Contains(path, "test") {
				words = appendCommentWords(words, string(mustGet(os.ReadFile(path))))
			}
			return err
		}))
	}
	return strings.Join(words, " ") + " "
})

func appendCommentWords(words []string, source string) []string {
	_, source, _ = strings.Cut(source, "\n\n") // after the license
	for line := range strings.Lines(source) {
		comment, isComment := strings.CutPrefix(strings.TrimLeft(line, "\t"), "// ")
		if !isComment {
			continue
		}
		for word := range strings.FieldsSeq(comment) {
			if !hasPartialMatch(word, commonWord) && !hasPartialMatch(word, secondCommonWord) {
				words = append(words, word)
			}
		}
	}
	return words
}

func hasPartialMatch(word, query string) bool {
	word = strings.ToLower(word)
	return word != query && strings.Contains(word, query)
}

// chatWords add the escapes and scripts of real chat.
var chatWords = []string{`"quoted"`, "<tag>", "R&D", "café", "naïve", "東京", "Привет", ".\n"}

// generateText returns a passage of the corpus of about size bytes.
func generateText(r *rand.Rand, size int) string {
	corpus := loadCorpus()
	_, rest, _ := strings.Cut(corpus[r.IntN(len(corpus)):], " ")
	var text strings.Builder
	for text.Len() < size {
		var word string
		word, rest, _ = strings.Cut(cmp.Or(rest, corpus), " ")
		text.WriteString(word + " ")
		if r.IntN(12) == 0 {
			text.WriteString(chatWords[r.IntN(len(chatWords))] + " ")
		}
	}
	return text.String()
}
