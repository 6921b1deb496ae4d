package conformance

import (
	"io/fs"
	"math"
	"slices"
	"sync/atomic"

	"github.com/agentstorage/agentstorage"
)

// helperCases must hold with the extension and without it.
var helperCases = []testCase{
	{"All", func(c *fixture) {
		s := c.open()
		expected := newMultiPageSeries()
		c.appendEntries(s, expected...)
		for _, err := range agentstorage.All(c.ctx, s) {
			c.requireNoError("All, up to a break", err)
			break
		}
		var actual []entry
		for e, err := range agentstorage.All(c.ctx, s) {
			c.requireNoError("All", err)
			actual = append(actual, e)
			if len(actual) == 1 {
				c.requireNoError("Append inside a loop over All", s.Append(c.ctx, newNote("late")))
			}
		}
		c.requireEqual("All, with an append after it began", actual, expected)
	}},
	{"Tail", func(c *fixture) {
		s := c.open()
		expected := newSeries("tail", 210, 30)
		c.appendInBatches(s, expected, 70)
		for _, n := range []int{0, 1, 2, 10, 11, 110, 209, 210, 211, math.MaxInt} {
			c.requireEqual("Tail", c.readTail(s, n), expected[max(0, len(expected)-n):])
		}
		_, err := agentstorage.Tail(c.ctx, s, -1)
		c.requireErrorIs("Tail of -1", err, fs.ErrInvalid)
	}},
	{"Copy", func(c *fixture) {
		src, dst := c.open(), c.newSibling().open()
		c.requireNoError("Copy of an empty log", agentstorage.Copy(c.ctx, dst, src))
		c.requireNoError("Copy of an empty log onto itself", agentstorage.Copy(c.ctx, src, src))
		expected := newMultiPageSeries()
		c.appendEntries(src, expected...)
		c.requireNoError("Copy", agentstorage.Copy(c.ctx, dst, src))
		c.appendEntries(dst, newNote("fork"))
		c.requireErrorIs("Copy into a log with entries", agentstorage.Copy(c.ctx, dst, src), agentstorage.ErrConflict)
		c.requireErrorIs("Copy onto itself", agentstorage.Copy(c.ctx, src, src), agentstorage.ErrConflict)
		c.requireEntries("of the original", src, expected)
		c.requireEntries("of the copy", dst, append(expected, newNote("fork")))
	}},
	{"InitEntries", func(c *fixture) {
		s := c.open()
		c.appendEntries(s, newNote("before"))
		initial := []entry{newTypedEntry("input", "i"), newTypedEntry("state", "s")}
		c.requireNoError("InitEntries", agentstorage.InitEntries(c.ctx, s, initial...))
		c.appendEntries(s, newNote("after"))
		c.requireNoError("InitEntries again", agentstorage.InitEntries(c.ctx, c.open(), newTypedEntry("input", "again")))
		c.requireEntries("after InitEntries twice", s, slices.Concat(newNotes("before"), initial, newNotes("after")))
	}},
	{"ResetEntries", func(c *fixture) {
		s := c.open()
		baseline := []entry{newTypedEntry("input", "i"), newTypedEntry("state", "s")}
		c.requireNoError("ResetEntries of a new log", agentstorage.ResetEntries(c.ctx, s, newNotes("a b c")...))
		if agentstorage.ResetEntries(c.ctx, s, newUnencodableEntry()) == nil {
			c.failf("ResetEntries took an entry whose data is not JSON")
		}
		c.requireEntries("after a failed ResetEntries", s, newNotes("a b c"))
		c.requireNoError("ResetEntries", agentstorage.ResetEntries(c.ctx, c.open(), baseline...))
		c.requireEntries("after ResetEntries", s, baseline)
		c.requireNoError("ResetEntries to nothing", agentstorage.ResetEntries(c.ctx, s))
		c.requireEntries("after ResetEntries to nothing", s, nil)
	}},
	{"LatestState", func(c *fixture) {
		s := c.open()
		c.requireLatestState(s, "")
		c.appendEntries(s, newSeries("early", 40, 4)...)
		c.requireLatestState(s, "")
		c.appendEntries(s, newTypedEntry("state", "old"), newTypedEntry("state", "new"))
		c.requireLatestState(s, "new")
		c.appendEntries(s, newSeries("late", 140, 4)...)
		c.requireLatestState(s, "new")
	}},
}

// lifecycleCases are what the extension adds to the helpers.
var lifecycleCases = []testCase{
	{"InitEntriesRace", func(c *fixture) {
		c.openLog()
		handles := c.openMany(4)
		initial := []entry{newTypedEntry("input", "i"), newTypedEntry("state", "s")}
		for range 3 {
			c.runConcurrently(8, func(i int) {
				c.requireNoError("InitEntries", agentstorage.InitEntries(c.ctx, handles[i%4], initial...))
			})
			c.requireEntries("after racing InitEntries", handles[0], initial)
			c.clearLog(handles[0])
		}
	}},
	{"ResetEntriesIsOneStep", func(c *fixture) {
		writer, reader := c.openLog(), c.open()
		c.appendEntries(writer, newNotes("a b")...)
		var done atomic.Bool
		c.runConcurrently(2, func(i int) {
			if i == 0 {
				defer done.Store(true)
				for range 8 {
					c.requireNoError("ResetEntries", agentstorage.ResetEntries(c.ctx, writer, newNotes("a b")...))
				}
			}
			for ; !done.Load() && i == 1; sleepBriefly() {
				c.requireEntries("during ResetEntries", reader, newNotes("a b"))
			}
		})
	}},
	{"AllDuringReplace", func(c *fixture) {
		log := c.openLog()
		expected := newMultiPageSeries()
		c.appendEntries(log, expected...)
		var actual []entry
		for e, err := range agentstorage.All(c.ctx, log) {
			if err != nil {
				c.requireErrorIs("All of a log that was replaced", err, agentstorage.ErrConflict)
				expected = expected[:min(len(expected), len(actual))]
				break
			}
			actual = append(actual, e)
			if len(actual) == 1 {
				c.clearLog(log)
				c.appendEntries(log, newSeries("gape", 12, 128<<10)...)
			}
		}
		c.requireEqual("All of a log that was replaced", actual, expected)
	}},
}

// requireLatestState expects the state with the given ID, or none.
func (c *fixture) requireLatestState(s storage, expected string) {
	e, found, err := agentstorage.LatestState(c.ctx, s)
	c.requireNoError("LatestState", err)
	if e.ID != expected || found != (expected != "") {
		c.failf("LatestState: got %q, %t; expected %q", e.ID, found, expected)
	}
}
