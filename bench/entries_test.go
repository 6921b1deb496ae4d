package bench

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentstorage/agentstorage"
)

type entry = agentstorage.Entry

var ctx = context.Background()

// A turn is an entry as a nested struct.
type turn struct {
	ID        string  `json:"id"`
	Type      string  `json:"type"`
	Data      message `json:"data"`
	Timestamp int64   `json:"timestamp"`
}

type message struct {
	Role    string `json:"role"`
	Content []part `json:"content"`
}

type part struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// generateEntries returns n entries of about size bytes of JSON, as any type that fits them.
func generateEntries[T any](n, size int) []T {
	const frame = 150 // the JSON around the text
	r := rand.New(rand.NewPCG(1, 2))
	all := make([]T, n)
	for i := range all {
		t := turn{ID: fmt.Sprintf("%032x", r.Uint64()), Type: "input", Timestamp: 1780000000000 + int64(i), Data: message{Role: "user"}}
		if size > frame {
			t.Data.Content = []part{{"text", generateText(r, (size-frame)/2)}, {"text", generateText(r, (size-frame)/2)}}
		}
		var text strings.Builder
		enc := json.NewEncoder(&text)
		enc.SetEscapeHTML(false)
		must(enc.Encode(t))
		must(json.Unmarshal([]byte(text.String()), &all[i]))
	}
	return all
}

func tempPath(b *testing.B, name string) string { return filepath.Join(b.TempDir(), name) }

// writeLinesFile writes a JSON Lines file of n entries, and syncs it so that the
// writing is not charged to a later case.
func writeLinesFile(b *testing.B, n, size int) string {
	f := mustGet(os.Create(tempPath(b, "log.jsonl")))
	w := bufio.NewWriterSize(f, 1<<20)
	sample := generateEntries[json.RawMessage](min(n, 1000), size)
	for i := range n {
		mustGet(w.Write(sample[i%len(sample)]))
		must(w.WriteByte('\n'))
	}
	must(w.Flush())
	must(f.Sync())
	must(f.Close())
	return f.Name()
}
