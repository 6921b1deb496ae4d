// Package par spreads a loop over all cores when it is worth it.
package par

import (
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// minPartSize is the input, in bytes, that justifies waking another core.
const minPartSize = 64 << 10

// Each calls f for 0 ≤ i < n, where the calls together work through about the
// given bytes. It returns the lowest i that failed, with its error.
func Each(n, bytes int, f func(i int) error) (int, error) {
	var (
		mu          sync.Mutex
		failedIndex = n
		failure     error
	)
	Ranges(n, bytes, func(start, end int) bool {
		for i := start; i < end; i++ {
			if err := f(i); err != nil {
				mu.Lock()
				defer mu.Unlock()
				if i < failedIndex {
					failedIndex, failure = i, err
				}
				return false
			}
		}
		return true
	})
	return failedIndex, failure
}

// Ranges calls f on ranges that cover [0, n), starting them in order, and
// starts no more once one returns false. A panic in f reaches the caller, and f
// has the caller's setting of debug.SetPanicOnFault.
func Ranges(n, bytes int, f func(start, end int) bool) {
	partCount := min(n, bytes/minPartSize)
	if partCount < 2 {
		f(0, n)
		return
	}
	var (
		nextStart atomic.Int64
		panicked  atomic.Pointer[func()]
		wg        sync.WaitGroup
		step      = (n + partCount - 1) / partCount
	)
	panicsOnFault := debug.SetPanicOnFault(false) // the only way to read it
	runParts := func() {
		debug.SetPanicOnFault(panicsOnFault)
		defer func() {
			if v := recover(); v != nil {
				repanic := func() { panic(v) }
				panicked.Store(&repanic)
			}
		}()
		for {
			start := int(nextStart.Add(int64(step))) - step
			if start >= n {
				return
			}
			if !f(start, min(start+step, n)) {
				nextStart.Store(int64(n))
			}
		}
	}
	for range min(partCount, runtime.GOMAXPROCS(0)) - 1 {
		wg.Go(runParts)
	}
	runParts()
	wg.Wait()
	if repanic := panicked.Load(); repanic != nil {
		(*repanic)()
	}
}

// Both calls inCaller in the caller's goroutine and inBackground in another, and waits
// for both. A panic in either reaches the caller.
func Both(inCaller, inBackground func()) {
	panicked := make(chan any, 1)
	go func() {
		defer func() { panicked <- recover() }()
		inBackground()
	}()
	defer func() {
		if v := <-panicked; v != nil {
			panic(v)
		}
	}()
	inCaller()
}
