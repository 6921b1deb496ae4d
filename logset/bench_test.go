package logset_test

import (
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/logset"
)

const conversationCount = 50_000

func getConversationID(i int) string { return fmt.Sprintf("user-%d/chat-%d", i/10, i%10) }

func BenchmarkConversations(b *testing.B) {
	for _, backend := range multiProcessBackends {
		b.Run(backend.name, func(b *testing.B) {
			url := backend.start(b)(b).url
			set := openSet[entry](b, url, logset.CacheBudget(0))
			messages := newChatEntries(4, 900)
			forEachConversation(b, set, func(log agentstorage.Log[entry]) error { return log.Append(b.Context(), messages...) })
			b.Run("ListAll", func(b *testing.B) {
				for b.Loop() {
					require.Len(b, listIDs(b, set, "user-"), conversationCount)
				}
			})
			b.Run("ListOneUser", func(b *testing.B) {
				for b.Loop() {
					require.Len(b, listIDs(b, set, "user-7/"), 10)
				}
			})
			b.Run("Turn", func(b *testing.B) { benchmarkTurn(b, url) })
			b.Run("ReadAll", func(b *testing.B) { benchmarkReadAll(b, url) })
		})
	}
}

func forEachConversation(b *testing.B, set *logset.Set[entry], f func(agentstorage.Log[entry]) error) {
	const workers = 64
	var wg sync.WaitGroup
	for w := range workers {
		wg.Go(func() {
			for i := w; i < conversationCount && !b.Failed(); i += workers {
				assert.NoError(b, f(getLog(b, set, getConversationID(i))))
			}
		})
	}
	wg.Wait()
}

// benchmarkTurn alternates a turn through Set.Log with the same turn on a
// backend's own handle, kept open. Short histories show the set's cost most.
func benchmarkTurn(b *testing.B, url string) {
	const turnsInAChat = 20
	ctx, messages := b.Context(), newChatEntries(2, 900)
	set := openSet[entry](b, url)
	keptURL := url + "kept" // another Redis prefix, or a file beside the directory
	if filepath.IsAbs(url) {
		keptURL += ".jsonl"
	}
	kept, err := logset.OpenLog[entry](ctx, keptURL)
	require.NoError(b, err)
	defer kept.Close()
	for i := range 5000 {
		readItems(b, set, getConversationID(i))
	}
	logs := [2]func() (agentstorage.Log[entry], error){
		func() (agentstorage.Log[entry], error) { return kept, nil },
		func() (agentstorage.Log[entry], error) { return set.Log("recent") },
	}
	var elapsed [2]time.Duration
	for n := 0; b.Loop(); n++ {
		for _, side := range []int{n % 2, 1 - n%2} {
			start := time.Now()
			log, err := logs[side]()
			if err == nil {
				err = log.Append(ctx, messages...)
			}
			if err == nil {
				_, err = log.Read(ctx)
			}
			elapsed[side] += time.Since(start)
			require.NoError(b, err)
			if n%turnsInAChat == turnsInAChat-1 {
				require.NoError(b, log.Clear(ctx))
			}
		}
	}
	b.ReportMetric(float64(elapsed[1].Nanoseconds())/float64(b.N), "ns/op")
	b.ReportMetric(float64(elapsed[1])/float64(elapsed[0]), "x-kept")
}

// benchmarkReadAll reads about three times what the cache may hold.
func benchmarkReadAll(b *testing.B, url string) {
	const budget = 64 << 20
	set := openSet[entry](b, url, logset.CacheBudget(budget))
	before := getLiveHeapSize()
	for b.Loop() {
		forEachConversation(b, set, func(log agentstorage.Log[entry]) error {
			_, err := log.Read(b.Context())
			return err
		})
	}
	b.ReportMetric(float64(getLiveHeapSize()-before)/budget, "x-budget")
}
