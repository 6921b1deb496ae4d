//go:build unix

package faulttest

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/postgrestest"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/internal/testproc"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/logset"
)

var (
	killCount    = flag.Int("kills", 0, "processes that the soak test kills on each backend")
	soakLocation = flag.String("location", "", "an empty set that processes can share, to run the soak test on instead of its own backends")
)

// A ledger holds the writes that were acknowledged to the workers.
type ledger struct {
	callCounts, titleCounts map[string]int    // by worker
	keys                    map[int]bool      // from AppendOnce
	titlesByItem            map[string]string // of created items
	claims                  map[string]bool   // by item and attempt
	finishersByItem         map[string]string
}

func (l ledger) recordReports(t *testing.T, worker string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		verb, rest, _ := strings.Cut(line, " ")
		switch id, detail, _ := strings.Cut(rest, " "); verb {
		case "appended":
			l.callCounts[worker]++
		case "titled":
			l.titleCounts[worker]++
		case "keyed":
			key, _ := strconv.Atoi(id)
			l.keys[key] = true
		case "created":
			l.titlesByItem[id] = detail
		case "claimed":
			require.False(t, l.claims[rest], "claimed twice: %s", rest)
			l.claims[rest] = true
		case "finished":
			require.Empty(t, l.finishersByItem[id], "finished twice: %s", id)
			l.finishersByItem[id] = worker
		case "failed":
			t.Fatalf("worker %s: %s", worker, rest)
		}
	}
}

// checkAll compares the data with the reports of the workers that are dead, each of
// which may have committed one write more than it reported.
func (l ledger) checkAll(t *testing.T, w *worker) (compactionCount int) {
	t.Helper()
	entries, err := w.log.Read(t.Context())
	require.NoError(t, err)
	summary, err := summarizeLog(entries)
	require.NoError(t, err)
	for name, count := range l.callCounts {
		require.Contains(t, []int{count, count + 1}, summary.CallCounts[name], "appends of worker %s", name)
	}
	l.checkItems(t, w.store)
	l.checkKeys(t, w)
	l.checkTitles(t, w)
	return summary.CompactionCount
}

func (l ledger) checkItems(t *testing.T, store *itemstore.Store) {
	t.Helper()
	page, err := store.List(t.Context(), itemstore.Query{Filter: itemstore.Filter{Type: "job"}})
	require.NoError(t, err)
	stored, titles := map[string]itemstore.Item{}, map[string]bool{}
	for _, item := range page.Items {
		stored[item.ID], titles[item.Title] = item, true
	}
	require.Len(t, titles, len(page.Items), "an item was created twice")
	for id, title := range l.titlesByItem {
		require.Equal(t, title, stored[id].Title)
	}
	for claim := range l.claims {
		id, attempt, _ := strings.Cut(claim, " ")
		attemptNumber, _ := strconv.Atoi(attempt)
		require.GreaterOrEqual(t, stored[id].Attempts, attemptNumber)
	}
	for id, name := range l.finishersByItem {
		require.Equal(t, "done", stored[id].Status)
		require.Equal(t, json.RawMessage(`{"by":"`+name+`"}`), stored[id].Data)
	}
}

func readSetLog(t *testing.T, location, id string) []int {
	t.Helper()
	set, err := logset.Open[int](t.Context(), location)
	require.NoError(t, err)
	defer set.Close()
	log, err := set.Log(id)
	require.NoError(t, err)
	entries, err := log.Read(t.Context())
	require.NoError(t, err)
	return entries
}

func (l ledger) checkKeys(t *testing.T, w *worker) {
	t.Helper()
	var fork, backup []int
	if w.set != nil {
		fork, backup = readSetLog(t, w.location, "fork"), readSetLog(t, w.backupDirectory, "keys")
	}
	keys, err := w.keys.Read(t.Context())
	require.NoError(t, err)
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(keys))), len(keys), "AppendOnce wrote a key twice")
	for key := range l.keys {
		require.Contains(t, keys, key)
	}
	require.True(t, len(fork) == 0 || slices.Equal(fork, keys[:forkSize]), "the fork is %v", fork)
	require.True(t, slices.Equal(backup, keys[:len(backup)]), "the backup is not a prefix of its source")
}

// checkTitles then removes the titles of dead workers, since metadata is limited in size.
func (l ledger) checkTitles(t *testing.T, w *worker) {
	t.Helper()
	if w.set == nil {
		return
	}
	info, err := w.set.Stat(t.Context(), "keys")
	require.NoError(t, ignoreError(err, fs.ErrNotExist))
	var stored map[string]int
	if len(info.Metadata) > 0 {
		require.NoError(t, json.Unmarshal(info.Metadata, &stored))
	}
	removals := map[string]any{}
	for name, count := range l.titleCounts {
		require.Contains(t, []int{count, count + 1}, stored[name], "titles of worker %s", name)
		if name != w.name {
			removals[name] = nil
			delete(l.titleCounts, name)
		}
	}
	require.NoError(t, w.set.SetMetadata(t.Context(), "keys", removals))
}

func TestSoak(t *testing.T) {
	if *killCount == 0 {
		t.Skip("run with -kills 1000")
	}
	if *soakLocation != "" {
		runSoak(t, *soakLocation)
		return
	}
	for name, prefix := range map[string]string{"jsonl": "", "json": jsonFilesPrefix} {
		t.Run(name, func(t *testing.T) {
			directory := t.TempDir()
			runSoak(t, prefix+directory)
			const maxFileCount = 18 // up to four logs, and the side files of each
			require.LessOrEqual(t, countDirectoryEntries(t, directory), maxFileCount)
		})
	}
	t.Run("redis", func(t *testing.T) {
		server := redistest.StartReal(t, "--appendonly", "yes")
		runSoak(t, server.URL)
		require.Empty(t, listOrphanKeys(t, server.Client()))
	})
	t.Run("postgres", func(t *testing.T) { runSoak(t, postgrestest.Start(t).NewLocation()) })
}

func runSoak(t *testing.T, location string) {
	data, err := openWorkload(t.Context(), location)
	require.NoError(t, err)
	l := ledger{map[string]int{}, map[string]int{}, map[int]bool{}, map[string]string{}, map[string]bool{}, map[string]string{}}
	// The observer is never killed, and works too, so that what any call leaks accumulates.
	observer := &worker{workload: data, name: "observer", backupDirectory: t.TempDir()}
	observer.report = func(line string) { l.recordReports(t, observer.name, line) }
	for kind := range workerSteps {
		require.NoError(t, observer.runStep(t.Context(), kind))
	}
	initialUsage := measureUsage(t)

	const workerCount = 4
	random := rand.New(rand.NewPCG(1, 2))
	var names []string
	children := map[string]*testproc.Child{}
	for startedCount, killedCount := 0, 0; killedCount < *killCount; killedCount++ {
		for ; len(names) < workerCount && startedCount < *killCount; startedCount++ {
			name := fmt.Sprint("w", startedCount)
			names, children[name] = append(names, name), testproc.Start(t, "worker", location, name, observer.backupDirectory)
			l.recordReports(t, name, children[name].Line())
		}
		time.Sleep(time.Duration(random.Int64N(int64(10 * time.Millisecond)))) // chooses the moment of the kill
		i := random.IntN(len(names))
		l.callCounts[names[i]], l.titleCounts[names[i]] = 0, 0
		l.recordReports(t, names[i], children[names[i]].Kill()...)
		names = slices.Delete(names, i, i+1)
		require.NoError(t, observer.runStep(t.Context(), killedCount%len(workerSteps)))
		if killedCount%50 == 0 {
			l.checkAll(t, observer)
		}
	}
	l.checkAll(t, observer)
	require.NoError(t, observer.compactLog(t.Context())) // which removes what a killed rewrite had staged
	requireNoLeak(t, initialUsage)
	require.NoError(t, data.Close())

	observer.workload, err = openWorkload(t.Context(), location)
	require.NoError(t, err)
	defer func() { require.NoError(t, observer.Close()) }()
	compactionCount, appendCount := l.checkAll(t, observer), 0
	for _, count := range l.callCounts {
		appendCount += count
	}
	t.Logf("%d kills; acknowledged %d appends, %d creates, %d claims and %d finished jobs; %d compactions of the log",
		*killCount, appendCount, len(l.titlesByItem), len(l.claims), len(l.finishersByItem), compactionCount)
}
