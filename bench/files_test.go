package bench

import (
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"testing"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/internal/testproc"
	"github.com/agentstorage/agentstorage/jsonfile"
	"github.com/agentstorage/agentstorage/jsonl"
)

const kib = 1 << 10

var getEntry = sync.OnceValue(func() entry { return generateEntries[entry](1, kib)[0] })

func newJSONL[T any](b *testing.B, opts ...jsonl.Option) history[T] {
	return wrapStorage[T](mustGet(jsonl.Open[T](tempPath(b, "log.jsonl"), opts...)))
}

func (h history[T]) newAppendCall(item T) func() { return func() { h.add(item) } }

// newTurnRound is a round of agent turns on a history: append two, then read it all.
func (h history[T]) newTurnRound(n int, past []T) round {
	h.add(past...)
	length := len(h.read())
	return repeat(n, func() {
		h.add(past[:2]...)
		length += 2
		mustEqual(len(h.read()), length)
	})
}

func BenchmarkAppend(b *testing.B) {
	compareCloseRounds(b, "jsonl append", repeat(500, newJSONL[entry](b).newAppendCall(getEntry())),
		peer{"bare write and fsync", within(1.1), repeat(500, bareAppend(b, getEntry(), standard))},
		peer{"tidwall/wal", reported, repeat(500, walHistory[entry](b, goccy).newAppendCall(getEntry()))},
		peer{"SQLite", reported, repeat(500, sqliteHistory[entry](b, "FULL").newAppendCall(getEntry()))})

	synced := redistest.StartReal(b, "--appendonly", "yes", "--appendfsync", "always")
	compareCloseRounds(b, "jsonl append, 64 goroutines", repeatConcurrently(64, 300, newJSONL[entry](b).newAppendCall(getEntry())),
		peer{"SQLite", faster(15), repeatConcurrently(64, 10, sqliteHistory[entry](b, "FULL").newAppendCall(getEntry()))},
		peer{"bbolt, Batch of 64", faster(2), repeatConcurrently(64, 300, boltAppend(b, getEntry(), 64))},
		peer{"Redis, appendfsync always", reported, repeatConcurrently(64, 50, redisHistory[entry](b, newPooledClient(b, synced), "list").newAppendCall(getEntry()))})

	compareRounds(b, "jsonl append, NoSync", repeat(3000, newJSONL[entry](b, jsonl.NoSync()).newAppendCall(getEntry())),
		peer{"SQLite, NORMAL", faster(2), repeat(3000, sqliteHistory[entry](b, "NORMAL").newAppendCall(getEntry()))},
		peer{"bare write under flock", reported, repeat(3000, lockedAppend(bareFile(b), getEntry(), false))})

	path := tempPath(b, "log.json")
	array := wrapStorage[entry](mustGet(jsonfile.Open[entry](path)))
	array.add(generateEntries[entry](1000, kib)...)
	compareRounds(b, "jsonfile append at 1,000", repeat(10, array.newAppendCall(getEntry())),
		peer{"bare write, fsync, rename", within(1.5), bareReplace(b, path, 10)})
}

func BenchmarkTurn(b *testing.B) {
	past := generateEntries[entry](2000, kib)
	compareRounds(b, "agent turn: append 2, read 2,000", newJSONL[entry](b).newTurnRound(20, past),
		peer{"tidwall/wal, goccy", faster(3), walHistory[entry](b, goccy).newTurnRound(20, past)},
		peer{"tidwall/wal, encoding/json", reported, walHistory[entry](b, standard).newTurnRound(20, past)},
		peer{"SQLite, goccy", reported, sqliteHistory[entry](b, "FULL").newTurnRound(20, past)})

	path := tempPath(b, "log.jsonl")
	var fresh history[entry]
	reopened := history[entry]{
		add: func(items ...entry) {
			fresh = wrapStorage[entry](mustGet(jsonl.Open[entry](path)))
			fresh.add(items...)
		},
		read: func() []entry { return fresh.read() },
	}
	compareRounds(b, "agent turn, on a new handle each time", reopened.newTurnRound(20, past),
		peer{"tidwall/wal kept open, goccy", reported, walHistory[entry](b, goccy).newTurnRound(20, past)})
}

func newColdReadRound[T any](path string, n int) round {
	return repeat(1, func() { mustEqual(len(wrapStorage[T](mustGet(jsonl.Open[T](path))).read()), n) })
}

func newBareColdReadRound[T any](path string, n int, lib library) round {
	return repeat(1, func() { mustEqual(len(bareRead[T](path, lib)), n) })
}

func BenchmarkColdRead(b *testing.B) {
	const n = 100_000
	path := writeLinesFile(b, n, kib)
	compareRounds(b, "open and read 100,000", newColdReadRound[entry](path, n),
		peer{"file, encoding/json", faster(4), newBareColdReadRound[entry](path, n, standard)},
		peer{"file, goccy", level, newBareColdReadRound[entry](path, n, goccy)})
}

// BenchmarkShapes tries entries and types other than the usual.
func BenchmarkShapes(b *testing.B) {
	b.Run("tiny", newShapeBenchmark[entry]("100 B entries", 100, 2000, 500_000))
	b.Run("huge", newShapeBenchmark[entry]("1 MiB entries", 1<<20, 50, 100))
	b.Run("struct", newShapeBenchmark[turn]("nested struct", kib, 2000, 50_000))
	b.Run("map", newShapeBenchmark[map[string]any]("map[string]any", kib, 2000, 50_000))
}

func newShapeBenchmark[T any](name string, size, inTurn, inFile int) func(*testing.B) {
	return func(b *testing.B) {
		past := generateEntries[T](inTurn, size)
		appends, turns := min(300, 10<<20/size), min(10, 1<<20/size)
		compareRounds(b, name+": append", repeat(appends, newJSONL[T](b).newAppendCall(past[0])),
			peer{"goccy, write and fsync", reported, repeat(appends, bareAppend(b, past[0], goccy))})
		compareRounds(b, name+": agent turn", newJSONL[T](b).newTurnRound(turns, past),
			peer{"tidwall/wal, goccy", reported, walHistory[T](b, goccy).newTurnRound(turns, past)})
		path := writeLinesFile(b, inFile, size)
		compareRounds(b, name+": open and read", newColdReadRound[T](path, inFile),
			peer{"file, goccy", reported, newBareColdReadRound[T](path, inFile, goccy)})
	}
}

// BenchmarkLongLog checks that costs grow no faster than the job.
func BenchmarkLongLog(b *testing.B) {
	const n = 1_000_000
	path := writeLinesFile(b, n, kib)
	compareRounds(b, "open and read 1M", newColdReadRound[entry](path, n),
		peer{"ours at 100,000, times 10", within(1.25), newColdReadRound[entry](writeLinesFile(b, n/10, kib), n/10).scaleBy(10)})

	tail := func(path string) round {
		return repeat(200, func() { mustEqual(len(mustGet(agentstorage.Tail(ctx, mustGet(jsonl.Open[entry](path)), 20))), 20) })
	}
	compareRounds(b, "open and Tail(20) at 1M", tail(path), peer{"ours at 1,000", within(1.25), tail(writeLinesFile(b, 1000, kib))})

	compareRounds(b, "jsonl append at 1M", repeat(500, wrapStorage[entry](mustGet(jsonl.Open[entry](path))).newAppendCall(getEntry())),
		peer{"bare write and fsync", within(1.1), repeat(500, bareAppend(b, getEntry(), standard))})
}

func BenchmarkStream(b *testing.B) {
	const n = 2_000_000
	path := writeLinesFile(b, n, kib)
	var most int64
	for b.Loop() {
		report := testproc.Start(b, "stream", path).Wait()
		mustEqual(report[0], strconv.Itoa(n))
		most = max(most, mustGet(strconv.ParseInt(report[1], 10, 64)))
	}
	compareMemory("All over 2 GB: memory", most, "the limit", 64<<20, goal{"under it", 1})
}

// streamRole prints the entries in a log, and all the memory that the process ever mapped to count them.
func streamRole(args []string) error {
	n := 0
	for _, err := range agentstorage.All(ctx, mustGet(jsonl.Open[entry](args[0]))) {
		must(err)
		n++
	}
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	_, err := fmt.Printf("%d\n%d\n", n, m.Sys)
	return err
}
