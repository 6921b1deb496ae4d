package bench

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/agentstorage/agentstorage/internal/testproc"
)

var oursOnly = flag.Bool("ours", false, "time only agentstorage, for profiling")

func TestMain(m *testing.M) {
	must(flag.Set("test.benchtime", "5x"))
	testproc.Main(reportingMain{m}, map[string]testproc.Role{"stream": streamRole, "contend": contendRole, "rewrite": rewriteRole, "postgres-claim": postgresClaimRole, "redis-claim": redisClaimRole})
}

type reportingMain struct{ *testing.M }

func (m reportingMain) Run() int {
	defer printTable(os.Stdout)
	return m.M.Run()
}

// A round does some work and returns what one operation took.
type round func() time.Duration

// withSetup adds a step that is not timed.
func (r round) withSetup(prepare func()) round {
	return func() time.Duration {
		prepare()
		return r()
	}
}

func (r round) scaleBy(n time.Duration) round { return func() time.Duration { return n * r() } }

// A peer is the other side of a row.
type peer struct {
	name  string
	goal  goal
	round round
}

// compareRounds gives every side one round in turn, again and again, so that a busy
// moment on the machine hits them all. It adds a row for each peer.
func compareRounds(b *testing.B, title string, ours round, peers ...peer) {
	b.Helper()
	compareRepeatedRounds(b, 1, title, ours, peers...)
}

// compareCloseRounds is for sides that differ by less than an fsync varies from second to second.
func compareCloseRounds(b *testing.B, title string, ours round, peers ...peer) {
	b.Helper()
	compareRepeatedRounds(b, 5, title, ours, peers...)
}

func compareRepeatedRounds(b *testing.B, repeatCount int, title string, ours round, peers ...peer) {
	b.Helper()
	if *oursOnly {
		peers = nil
	}
	sides := append([]peer{{round: ours}}, peers...)
	b.Run(title, func(b *testing.B) {
		times := make([][]time.Duration, len(sides))
		for first := 0; b.Loop(); first++ {
			for n := range repeatCount * len(sides) {
				i := (first + n) % len(sides)
				runtime.GC() // or one side would pay for another's garbage
				times[i] = append(times[i], sides[i].round())
			}
		}
		b.ReportMetric(float64(median(times[0])), "ns/op")
		if len(peers) == 0 {
			table = append(table, row{title: title, ours: formatDuration(median(times[0]))})
		}
		for i, p := range peers {
			table = append(table, newRatioRow(title, median(times[0]), p.name, median(times[i+1]), p.goal))
		}
	})
}

func median[T cmp.Ordered](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// repeat is a round of n calls.
func repeat(n int, op func()) round { return repeatConcurrently(1, n, op) }

// repeatConcurrently is a round of n calls from each of some goroutines.
func repeatConcurrently(goroutines, n int, op func()) round {
	return func() time.Duration {
		var wg sync.WaitGroup
		start := time.Now()
		for range goroutines {
			wg.Go(func() {
				for range n {
					op()
				}
			})
		}
		wg.Wait()
		return time.Since(start) / time.Duration(goroutines*n)
	}
}

// must ends the run, from any goroutine: a failed call has no meaningful time.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

func mustGet[T any](v T, err error) T {
	must(err)
	return v
}

// mustEqual guards against a side that is quick because it is wrong.
func mustEqual[T comparable](actual, expected T) {
	if actual != expected {
		panic(fmt.Sprintf("expected %v, actual %v", expected, actual))
	}
}

func measureHeap() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}
