package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/agentstorage/agentstorage"
)

var atomicCases = []testCase{
	{"InvalidEntry", func(c *fixture) {
		s := c.open()
		c.appendEntries(s, newNote("a"))
		for _, before := range []int{0, 1, 120} {
			if s.Append(c.ctx, append(newSeries("lost", before, 4), newUnencodableEntry(), newNote("lost"))...) == nil {
				c.failf("Append took an entry whose data is not JSON")
			}
			c.requireEntries("after a failed append", s, newNotes("a"))
		}
		c.appendEntries(s, newNote("b"))
		c.requireEntries("after a failed append and a valid one", c.reopen(), newNotes("a b"))
	}},
	{"ReadersSeeWholeCalls", func(c *fixture) {
		const writers, calls, perCall = 4, 6, 7
		handles := c.openMany(3)
		var finished atomic.Int32
		c.runConcurrently(writers+2, func(w int) {
			s := handles[w%len(handles)]
			if w < writers {
				defer finished.Add(1)
				for call := range calls {
					c.appendEntries(s, newSeries(fmt.Sprint(w, "-", call), perCall, 40)...)
				}
				return
			}
			var before []entry
			for last := false; !last; sleepBriefly() {
				last = finished.Load() == writers
				now := c.readEntries(s)
				c.requireWholeAppends(now, perCall)
				c.requireEqual("the start of a later Read", now[:min(len(now), len(before))], before)
				before = now
			}
		})
	}},
	{"CancelledBefore", func(c *fixture) {
		s := c.open()
		c.appendEntries(s, newNote("a"))
		ctx, cancel := context.WithCancel(c.ctx)
		cancel()
		err := s.Append(ctx, newNote("b"))
		c.assertOutcomeMatchesError(c.readEntries(s), "b", err)
		before := c.readEntries(s)
		if s.Clear(ctx) == nil {
			before = nil
		}
		c.requireEntries("after a cancelled Clear", s, before)
	}},
	{"CancelledMidway", func(c *fixture) {
		const writers, calls = 8, 8
		handles := c.openMany(2)
		start := time.Now()
		c.appendEntries(handles[0], newNote("timed"))
		commit := time.Since(start)
		var errs [writers][calls]error
		c.runConcurrently(writers, func(w int) {
			for call := range calls {
				// The cancellations fall before, in and after commits.
				ctx, cancel := context.WithCancel(c.ctx)
				timer := time.AfterFunc(commit*time.Duration(call*w)/16, cancel)
				if w == 0 {
					timer.Stop()
					ctx = c.ctx
				}
				errs[w][call] = handles[w%2].Append(ctx, newNote(fmt.Sprint(w, "-", call)))
				timer.Stop()
				cancel()
			}
		})
		log := c.readEntries(c.reopen())
		for w := range errs {
			for call, err := range errs[w] {
				if w == 0 {
					c.requireNoError("Append beside cancelled ones", err)
				}
				c.assertOutcomeMatchesError(log, fmt.Sprint(w, "-", call), err)
			}
		}
	}},
}

var sharedCases = []testCase{
	{"ManyWriters", func(c *fixture) {
		const writers, calls = 16, 6
		handles := c.openMany(4)
		c.runConcurrently(writers, func(w int) { c.appendInBatches(handles[w%len(handles)], newSeries(fmt.Sprint(w), calls, 20), 1) })
		log := c.readEntries(handles[0])
		for w := range writers {
			ownEntries := slices.DeleteFunc(slices.Clone(log), func(e entry) bool { return !strings.HasPrefix(e.ID, fmt.Sprint(w, ".")) })
			c.requireEqual("one writer's entries", ownEntries, newSeries(fmt.Sprint(w), calls, 20))
		}
		for _, s := range handles {
			c.requireEntries("on each writer's handle", s, log)
		}
	}},
	{"WritersReadTheirOwn", func(c *fixture) {
		handles := c.openMany(2)
		c.runConcurrently(6, func(w int) {
			for _, e := range newSeries(fmt.Sprint(w), 4, 4) {
				c.appendEntries(handles[w%2], e)
				c.assertOutcomeMatchesError(c.readEntries(handles[w/3]), e.ID, nil)
			}
		})
	}},
	{"OneFailingCaller", func(c *fixture) {
		s := c.open()
		c.runConcurrently(8, func(w int) {
			for _, e := range newSeries(fmt.Sprint(w), 4, 4) {
				if w%2 == 0 {
					c.requireNoError("Append beside a failing one", s.Append(c.ctx, e))
				} else if s.Append(c.ctx, newUnencodableEntry()) == nil {
					c.failf("Append took an entry whose data is not JSON")
				}
			}
		})
		if n := len(c.readEntries(s)); n != 16 {
			c.failf("the log has %d entries after 16 valid appends", n)
		}
	}},
	{"ClearAmongWriters", func(c *fixture) {
		const perCall = 3
		handles := c.openMany(3)
		c.runConcurrently(4, func(w int) {
			s := handles[w%len(handles)]
			for call := range 6 {
				if w == 0 {
					c.clearLog(s)
				} else {
					c.appendEntries(s, newSeries(fmt.Sprint(w, "-", call), perCall, 4)...)
				}
				c.requireWholeAppends(c.readEntries(s), perCall)
			}
		})
		log := c.readEntries(handles[0])
		c.requireEntries("after reopening", c.reopen(), log)
	}},
}

// sleepBriefly keeps a polling reader from starving the writers of a small machine.
func sleepBriefly() { time.Sleep(100 * time.Microsecond) }

// requireWholeAppends checks that log is made of series of the given length.
func (c *fixture) requireWholeAppends(log []entry, length int) {
	for call := range slices.Chunk(log, length) {
		name, _, _ := strings.Cut(call[0].ID, ".")
		for i := range length {
			if expected := fmt.Sprint(name, ".", i); i >= len(call) || call[i].ID != expected {
				c.failf("a call's entries are not whole and adjacent: got %s where %q belongs", describeEntry(call, i), expected)
			}
		}
	}
}

// assertOutcomeMatchesError compares the result of appending an entry with the log.
func (c *fixture) assertOutcomeMatchesError(log []entry, id string, err error) {
	n := 0
	for _, e := range log {
		if e.ID == id {
			n++
		}
	}
	switch {
	case err == nil && n == 1, errors.Is(err, agentstorage.ErrOutcomeUnknown) && n <= 1:
	case err == nil || n > 0:
		c.failf("Append of %q returned %v, and the log has it %d times", id, err, n)
	case !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded):
		c.failf("Append whose context ended: got %v, expected the context's error", err)
	}
}
