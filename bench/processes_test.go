package bench

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/agentstorage/agentstorage/internal/testproc"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/jsonl"
)

const contentionDuration = time.Second

// contendRole writes for a fixed time, and prints how often it did.
func contendRole(args []string) error {
	var write func()
	switch kind, path := args[0], args[1]; kind {
	case "claim":
		store := openItems(path)
		defer store.Close() // or every round would start the same checkpoint again
		write = newClaimCall(store)
	case "sqlite":
		write = openSQLiteItems(path).claim
	case "append":
		write = wrapStorage[entry](mustGet(jsonl.Open[entry](path))).newAppendCall(getEntry())
	case "bare":
		write = lockedAppend(mustGet(os.OpenFile(path, appendFlag, 0o600)), getEntry(), true)
	}
	measureHeap() // finish collecting what opening left
	fmt.Println("ready")
	testproc.AwaitGo()
	n := 0
	for start := time.Now(); time.Since(start) < contentionDuration; n++ {
		write()
	}
	_, err := fmt.Println(n)
	return err
}

// processGroup are eight processes that write to one location.
type processGroup struct {
	kind, path  string
	refill      func([]itemstore.Draft) // if they use up jobs
	shareRatios []float64               // for each round, the most that one wrote over the least
}

func (c *processGroup) round(b *testing.B) round {
	return func() time.Duration {
		var children []*testproc.Child
		for range 8 {
			children = append(children, testproc.Start(b, "contend", c.kind, c.path))
			children[len(children)-1].Line()
		}
		for _, child := range children {
			child.Go()
		}
		var writeCounts []int
		total := 0
		for _, child := range children {
			n := mustGet(strconv.Atoi(child.Wait()[0]))
			writeCounts, total = append(writeCounts, n), total+n
		}
		c.shareRatios = append(c.shareRatios, float64(slices.Max(writeCounts))/float64(slices.Min(writeCounts)))
		if c.refill != nil {
			c.refill(generateJobs(total, "ready"))
		}
		return contentionDuration / time.Duration(total)
	}
}

func BenchmarkProcesses(b *testing.B) {
	appends, bare := processGroup{kind: "append", path: tempPath(b, "log.jsonl")}, processGroup{kind: "bare", path: tempPath(b, "bare.jsonl")}
	compareRounds(b, "jsonl append, 8 processes", appends.round(b), peer{"bare write and fsync under flock", reported, bare.round(b)})

	p := newPair(b, generateJobs(standardItemCount, "ready"))
	// Each side finishes its checkpoint after a refill, so that it does not run during another's round.
	must(p.store.Close())
	claims := processGroup{kind: "claim", path: p.path, refill: func(drafts []itemstore.Draft) { createCheckpointedItems(p.path, drafts) }}
	sqlite := processGroup{kind: "sqlite", path: p.sqlPath, refill: func(drafts []itemstore.Draft) { p.sql.createItems(drafts) }}
	compareRounds(b, "claim, 8 processes", claims.round(b), peer{"SQLite", faster(1.25), sqlite.round(b)},
		peer{"bare write and fsync under flock", reported, bare.round(b)})
	if len(sqlite.shareRatios) > 0 {
		ours := median(claims.shareRatios)
		table = append(table, row{"their largest share over the least", formatNumber(ours) + "×",
			"SQLite", formatNumber(median(sqlite.shareRatios)) + "×", "", within(1.25).describeOutcome(ours)})
	}
}
