package bench

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/jsonl"
)

// newForeignFollowRound times what Follow reads after another program adds a line to a log of mebibyteCount MiB.
func newForeignFollowRound(b *testing.B, mebibyteCount int) round {
	line := `"` + strings.Repeat("x", 1021) + "\"\n"
	path := tempPath(b, "foreign.jsonl")
	file := mustGet(os.Create(path))
	b.Cleanup(func() { must(file.Close()) })
	mebibyte := strings.Repeat(line, 1024)
	for range mebibyteCount {
		mustGet(file.WriteString(mebibyte))
	}
	raw := mustGet(jsonl.Open[json.RawMessage](path)).Raw()
	ctx := base.MarkStreaming(context.Background())
	page := mustGet(raw.Last(ctx, 0))
	return repeat(256, func() {
		mustGet(file.WriteString(line))
		page = mustGet(raw.Next(ctx, page.End, 0))
		mustEqual(len(page.Entries), 1)
	})
}

func BenchmarkForeignFollow(b *testing.B) {
	compareRounds(b, "follow another program's append at 1 GiB", newForeignFollowRound(b, 1024),
		peer{"the same at 1 MiB", within(1.5), newForeignFollowRound(b, 1)})
}
