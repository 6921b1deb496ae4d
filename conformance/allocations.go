package conformance

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage"
)

// These cases take memory allocated as the measure of work, since it does not
// depend on the machine as time does.
const (
	shortLog, longLog = 100, 600
	entrySize         = 3 << 10
	allocationMargin  = (longLog - shortLog) * entrySize / 2
)

var allocationCases = []testCase{
	{"RepeatedRead", func(c *fixture) {
		s := c.open()
		log, ok := s.(agentstorage.Log[entry])
		if !ok {
			c.appendInBatches(s, newSeries("long", longLog, entrySize), shortLog)
			s = c.reopen()
			cold := measureAllocations(func() { c.readEntries(s) })
			// The result itself is unavoidable, and may be all that a first Read costs.
			c.requireAllocationsBelow("a repeated Read", max(cold*9/10, longLog*entrySize*5/4), func() { c.readEntries(s) })
			return
		}
		// The bulk is in a field that Entry drops, so returning it costs nothing.
		padded := newPaddedEntries(shortLog)
		c.appendRaw(log, padded...)
		c.readEntries(s)
		short := measureAllocations(func() { c.readEntries(s) })
		for range longLog/shortLog - 1 {
			c.appendRaw(log, padded...)
		}
		c.readEntries(s)
		c.requireAllocationsBelow("a repeated Read", short+allocationMargin, func() { c.readEntries(s) })
		if !c.wholeLog {
			other := c.open()
			c.requireAllocationsBelow("a Read of one new entry", 4*short+2*allocationMargin, func() {
				c.appendEntries(other, newNote("new"))
				c.readEntries(s)
			})
		}
	}},
	{"AtAnyLength", func(c *fixture) {
		c.skipIf(c.wholeLog, "the backend handles the log as a whole")
		ops := map[string]func(){"opening and appending": func() { c.appendEntries(c.reopen(), newNote("new")) }}
		if _, ok := c.open().(agentstorage.Log[entry]); ok {
			ops["opening and Tail"] = func() { c.readTail(c.reopen(), 2) }
		}
		c.appendEntries(c.open(), newSeries("short", shortLog, entrySize)...)
		short := map[string]uint64{}
		for name, op := range ops {
			short[name] = measureAllocations(op)
		}
		c.appendInBatches(c.open(), newSeries("long", longLog-shortLog, entrySize), shortLog)
		for name, op := range ops {
			c.requireAllocationsBelow(name, short[name]+allocationMargin, op)
		}
	}},
}

func measureAllocations(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// requireAllocationsBelow needs one run below the limit only, as other goroutines add to the count.
func (c *fixture) requireAllocationsBelow(subject string, limit uint64, f func()) {
	minimum := measureAllocations(f)
	for deadline := time.Now().Add(c.allocationRetryTimeout); minimum > limit; minimum = min(minimum, measureAllocations(f)) {
		if time.Now().After(deadline) {
			c.failf("%s allocates %d KiB on a log of %d KiB, expected under %d KiB", subject, minimum>>10, longLog*entrySize>>10, limit>>10)
		}
	}
}

func newPaddedEntries(n int) []json.RawMessage {
	entries := make([]json.RawMessage, n)
	for i := range entries {
		entries[i] = fmt.Appendf(nil, `{"id":"%d","padding":"%s"}`, i, strings.Repeat("x", entrySize))
	}
	return entries
}
