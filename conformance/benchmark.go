package conformance

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/agentstorage/agentstorage"
)

// Benchmark times a backend on an agent's usual calls, with entries of about
// 1 KiB. Each call of fresh must set up a new, empty log. Of the options, only
// [SameHandle] matters here.
func Benchmark(b *testing.B, fresh func(b *testing.B) Opener[agentstorage.Entry], opts ...Option) {
	b.Helper()
	cfg, err := newConfig(opts)
	if err != nil {
		b.Fatal(err)
	}
	for _, w := range []struct {
		name   string
		length int
		run    func(*bench)
	}{
		{"Append", 0, func(b *bench) { b.runLoop(func() error { return b.log.Append(b.Context(), message) }) }},
		{"Append64Writers", 0, (*bench).appendConcurrently},
		{"Turn", turnLength, (*bench).runTurns},
		{"OpenAndRead", 10_000, (*bench).readCold},
		{"Tail20", 10_000, func(b *bench) {
			b.runLoop(func() error {
				_, err := agentstorage.Tail(b.Context(), b.log, 20)
				return err
			})
		}},
		{"All", 10_000, func(b *bench) {
			b.runLoop(func() (err error) {
				for _, err = range agentstorage.All(b.Context(), b.log) { //nolint:revive // an error is the last thing yielded
				}
				return err
			})
		}},
	} {
		b.Run(w.name, func(b *testing.B) {
			run := &bench{B: b, config: cfg, open: fresh(b)}
			run.reopen()
			defer func() { run.requireNoError(cfg.closeHandle(run.log)) }()
			run.refillLog(w.length)
			b.ReportAllocs()
			w.run(run)
		})
	}
}

const turnLength = 2000

var message = newEntryWithData(fmt.Sprintf(`{"role":"assistant","content":[{"type":"text","text":%q}]}`,
	strings.Repeat("The build failed in \"parser\", so I will read its log.\n", 16)))

type bench struct {
	*testing.B
	*config
	open Opener[entry]
	log  storage
}

func (b *bench) requireNoError(err error) {
	if err != nil {
		b.Helper()
		b.Fatal(err)
	}
}

func (b *bench) runLoop(f func() error) {
	for b.Loop() {
		b.requireNoError(f())
	}
}

func (b *bench) reopen() {
	b.requireNoError(b.closeHandle(b.log))
	log, err := b.open()
	b.requireNoError(err)
	b.log = log
}

func (b *bench) refillLog(length int) {
	b.requireNoError(b.log.Clear(b.Context()))
	for call := range slices.Chunk(slices.Repeat([]entry{message}, length), 1000) {
		b.requireNoError(b.log.Append(b.Context(), call...))
	}
}

func (b *bench) readAll() error {
	_, err := b.log.Read(b.Context())
	return err
}

func (b *bench) appendConcurrently() {
	var (
		wg      sync.WaitGroup
		started atomic.Int64
	)
	b.ResetTimer()
	for range 64 {
		wg.Go(func() {
			for started.Add(1) <= int64(b.N) {
				if err := b.log.Append(b.Context(), message); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	b.StopTimer()
}

// runTurns appends two entries and reads the history, which it keeps near one length.
func (b *bench) runTurns() {
	b.requireNoError(b.readAll())
	added := 0
	b.runLoop(func() error {
		added += 2
		if added > turnLength/10 {
			b.StopTimer()
			added = 0
			b.refillLog(turnLength)
			b.requireNoError(b.readAll())
			b.StartTimer()
		}
		b.requireNoError(b.log.Append(b.Context(), message, message))
		return b.readAll()
	})
}

func (b *bench) readCold() {
	if b.sameHandle {
		b.Skip("the data lives in its handle")
	}
	b.runLoop(func() error {
		b.reopen()
		return b.readAll()
	})
}
