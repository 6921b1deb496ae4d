package conformance

import (
	"errors"
	"io"
	"slices"

	"github.com/agentstorage/agentstorage"
)

var basicCases = []testCase{
	{"StartsEmpty", func(c *fixture) {
		s := c.open()
		c.requireEntriesByEveryRead("of a new log", s, nil)
		c.appendEntries(s)
		c.requireEntries("after appending nothing", s, nil)
		c.clearLog(s)
		c.requireEntries("after clearing a new log", s, nil)
	}},
	{"KeepsOrderAndRepeats", func(c *fixture) {
		s := c.open()
		expected := newNotes("b a a c b b")
		c.appendInBatches(s, expected[:3], 1)
		c.appendEntries(s)
		c.appendEntries(s, expected[3:]...)
		c.requireEntriesByEveryRead("after four appends", s, expected)
	}},
	{"Clear", func(c *fixture) {
		s := c.open()
		c.appendInBatches(s, newSeries("old", 120, 8), 60)
		c.readEntries(s)
		c.clearLog(s)
		c.requireEntriesByEveryRead("after Clear", s, nil)
		c.appendEntries(s, newNote("new"))
		c.requireEntriesByEveryRead("after Clear and Append", s, newNotes("new"))
	}},
	{"LogsAreSeparate", func(c *fixture) {
		a, b := c.open(), c.newSibling().open()
		c.appendEntries(a, newNote("a"))
		c.requireEntries("of another log", b, nil)
		c.appendEntries(b, newNote("b"))
		c.clearLog(a)
		c.requireEntries("after clearing another log", b, newNotes("b"))
	}},
	{"Closed", func(c *fixture) {
		s := c.open()
		_, closes := s.(io.Closer)
		c.skipIf(!closes || c.sameHandle, "handles are not closed")
		c.appendEntries(s, newNote("a"))
		c.readEntries(s)
		c.closeAll()
		c.requireErrorIs("Append after Close", s.Append(c.ctx, newNote("b")), agentstorage.ErrClosed)
		c.requireErrorIs("Clear after Close", s.Clear(c.ctx), agentstorage.ErrClosed)
		_, err := s.Read(c.ctx)
		c.requireErrorIs("Read after Close", err, agentstorage.ErrClosed)
		c.requireEntries("on the next handle", c.open(), newNotes("a"))
	}},
	{"CursorsNeedALog", func(c *fixture) {
		c.hideExtension = true
		s := c.open()
		c.appendEntries(s, newNote("a"))
		for name, err := range c.tryConditionalWrites(s, agentstorage.Start) {
			c.requireErrorIs(name+" on three methods", err, errors.ErrUnsupported)
		}
		_, _, err := agentstorage.Snapshot(c.ctx, s)
		c.requireErrorIs("Snapshot on three methods", err, errors.ErrUnsupported)
		_, err = c.startFollowing(s, agentstorage.Start).pullEvent()
		c.requireErrorIs("Follow on three methods", err, errors.ErrUnsupported)
		c.requireEntries("after the refusals", s, newNotes("a"))
	}},
}

var discardCases = []testCase{
	{"StaysEmpty", func(c *fixture) {
		s := c.open()
		c.appendEntries(s, newNotes("a b")...)
		c.requireEntriesByEveryRead("after Append", s, nil)
		c.requireNoError("InitEntries", agentstorage.InitEntries(c.ctx, s, newTypedEntry("input", "i")))
		c.requireNoError("ResetEntries", agentstorage.ResetEntries(c.ctx, s, newTypedEntry("state", "s")))
		c.requireLatestState(s, "")
		c.clearLog(s)
		c.requireEntries("on the next handle", c.reopen(), nil)
	}},
	{"Shared", func(c *fixture) {
		s := c.open()
		c.runConcurrently(8, func(int) {
			c.appendEntries(s, newNote("a"))
			c.requireEntries("among writers", s, nil)
		})
	}},
}

var durableCases = []testCase{
	{"Reopen", func(c *fixture) {
		c.skipIf(c.sameHandle, "the data lives in its handle")
		var expected []entry
		for _, n := range []int{1, 3, 130} {
			more := newSeries("reopen", n, n)
			c.appendEntries(c.reopen(), more...)
			expected = slices.Concat(expected, more)
			c.requireEntries("after reopening", c.reopen(), expected)
		}
		c.clearLog(c.reopen())
		c.requireEntries("after Clear and reopening", c.reopen(), nil)
	}},
	{"WithoutClose", func(c *fixture) {
		c.skipIf(c.sameHandle || c.oneHandle, "there is no second handle")
		c.appendEntries(c.open(), newNotes("a b")...)
		c.requireEntries("while the writer is still open", c.open(), newNotes("a b"))
	}},
}

var freshCases = []testCase{
	{"AlternatingHandles", func(c *fixture) {
		handles := c.openMany(2)
		expected := newSeries("turn", 8, 4)
		for i, e := range expected {
			c.appendEntries(handles[i%2], e)
			c.requireEntries("after another handle's append", handles[(i+1)%2], expected[:i+1])
			c.requireEntries("after the handle's own append", handles[i%2], expected[:i+1])
		}
	}},
	{"SeesClear", func(c *fixture) {
		a, b := c.open(), c.open()
		c.appendEntries(a, newNotes("a b")...)
		c.readEntries(a)
		c.clearLog(b)
		c.requireEntriesByEveryRead("after another handle's Clear", a, nil)
		c.appendEntries(a, newNote("c"))
		c.clearLog(b)
		c.appendEntries(a, newNote("d"))
		c.requireEntries("after an append behind a Clear", b, newNotes("d"))
	}},
	{"SeesSameSizeReplacement", func(c *fixture) {
		a, b := c.open(), c.open()
		// The same size and last entry, and then longer, and then shorter.
		for _, ids := range []string{"a b z", "c d z", "e f z g", "h z"} {
			c.clearLog(b)
			c.appendEntries(b, newNotes(ids)...)
			c.requireEntries("after another handle refilled the log", a, newNotes(ids))
		}
	}},
}

var ownedCases = []testCase{
	{"Arguments", func(c *fixture) {
		s := c.open()
		given := newNotes("a b")
		c.appendEntries(s, given...)
		c.requireEqual("the arguments of Append", given, newNotes("a b"))
		mutateEntries(given)
		c.requireEntriesByEveryRead("after changing Append's arguments", s, newNotes("a b"))
	}},
	{"Results", func(c *fixture) {
		s := c.open()
		expected := newNotes("a b c d")
		for n := 2; n <= len(expected); n += 2 {
			c.appendEntries(s, newNotes("a b c d")[n-2:n]...)
			kept := c.readEntries(s)
			for _, result := range [][]entry{c.readEntries(s), c.readTail(s, 2), c.readAll(s)} {
				mutateEntries(result)
			}
			c.requireEqual("an earlier result after changing later ones", kept, expected[:n])
			mutateEntries(kept)
			c.requireEntriesByEveryRead("after changing results", s, expected[:n])
		}
	}},
	{"ResultsOutliveWrites", func(c *fixture) {
		s := c.open()
		c.appendEntries(s, newNotes("a b")...)
		kept := c.readEntries(s)
		kept[0].Data = append(kept[0].Data, "                "...)
		c.clearLog(s)
		c.appendEntries(s, newNotes("c d")...)
		c.readEntries(s)
		c.requireEqual("a result after later writes", kept, newNotes("a b"))
	}},
}

// mutateEntries overwrites all that entries can reach.
func mutateEntries(entries []entry) {
	for _, e := range entries {
		for i := range e.Data {
			e.Data[i] = '7'
		}
	}
	entries = entries[:cap(entries)]
	for i := range entries {
		entries[i] = newNote("mutated")
	}
}
