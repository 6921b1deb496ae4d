package conformance

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"sync/atomic"
	"unicode/utf8"

	"github.com/agentstorage/agentstorage"
)

var cursorCases = slices.Concat([]testCase{
	{"AppendIf", func(c *fixture) {
		a, b := c.openLog(), c.openLog()
		empty := c.getEnd(a)
		at := c.appendIf(b, empty, newNotes("a b")...)
		c.appendIf(a, at)
		next := c.appendIf(a, at, newNote("c"))
		for _, passed := range []agentstorage.Cursor{agentstorage.Start, empty, at} {
			_, err := agentstorage.AppendIf(c.ctx, b, passed, newNote("lost"))
			c.requireErrorIs("AppendIf at a cursor that the log has passed", err, agentstorage.ErrConflict)
		}
		c.appendIf(b, c.appendIf(b, c.appendIf(b, next, newNote("d")), newNote("e")))
		c.appendIf(a, agentstorage.End, newNote("f"))
		c.requireEntries("after AppendIf", a, newNotes("a b c d e f"))
		c.clearLog(a)
		c.appendIf(b, agentstorage.Start, newNote("g"))
		c.requireEntries("after AppendIf at Start", a, newNotes("g"))
	}},
	{"AppendIfRace", func(c *fixture) {
		at := c.getEnd(c.openLog())
		handles := c.openMany(4)
		for round := range 4 {
			c.runConcurrently(8, func(i int) {
				if _, err := agentstorage.AppendIf(c.ctx, handles[i%4], at, newNote(strconv.Itoa(i))); err != nil {
					c.requireErrorIs("AppendIf that conflicted", err, agentstorage.ErrConflict)
				}
			})
			if n := len(c.readEntries(handles[0])) - round; n != 1 {
				c.failf("%d calls of AppendIf wrote at one cursor, expected 1", n)
			}
			at = c.getEnd(handles[round])
		}
	}},
	{"OutliveTheirHandle", func(c *fixture) {
		log := c.openLog()
		empty := c.getEnd(log)
		c.appendEntries(log, newNote("a"))
		at := c.getEnd(log)
		if !utf8.ValidString(string(at)) {
			c.failf("the cursor %q is not text", at)
		}
		c.closeAll()
		log = c.openLog()
		c.appendIf(log, at, newNote("b"))
		c.requireEntriesAfter("a closed handle's cursor", log, at, newNotes("b"))
		c.requireEntriesAfter("a closed handle's cursor of an empty log", log, empty, newNotes("a b"))
	}},
	{"Compact", func(c *fixture) {
		a, b := c.openLog(), c.openLog()
		c.appendEntries(a, newSeries("old", 120, 8)...)
		at := c.getEnd(a)
		since := newSeries("since", 110, 8)
		c.appendEntries(b, since...)
		if agentstorage.Compact(c.ctx, a, at, newNote("lost"), newUnencodableEntry()) == nil {
			c.failf("Compact took an entry whose data is not JSON")
		}
		c.requireNoError("Compact", agentstorage.Compact(c.ctx, a, at, newNotes("sum mary")...))
		c.appendEntries(b, newNote("z"))
		c.requireEntries("after Compact", a, slices.Concat(newNotes("sum mary"), since, newNotes("z")))
		c.requireNoError("Compact to nothing", agentstorage.Compact(c.ctx, a, c.getEnd(b)))
		c.requireEntries("after Compact to nothing", c.reopen(), nil)
	}},
	{"CompactAmongWriters", func(c *fixture) {
		a, b := c.openLog(), c.openLog()
		expected := newSeries("kept", 24, 8)
		var done atomic.Bool
		c.runConcurrently(2, func(i int) {
			if i == 0 {
				defer done.Store(true)
				c.appendInBatches(b, expected, 1)
				return
			}
			for n := 0; n < 12 && !done.Load(); n++ {
				seen, at, err := a.Snapshot(c.ctx)
				c.requireNoError("Snapshot", err)
				c.requireNoError("Compact beside appends", agentstorage.Compact(c.ctx, a, at, seen...))
			}
		})
		c.requireEntries("after compacting beside appends", b, expected)
	}},
	{"Rewind", func(c *fixture) {
		a, b := c.openLog(), c.openLog()
		expected := newSeries("turn", 130, 8)
		c.appendEntries(a, expected[:129]...)
		passed := c.getEnd(a)
		c.appendEntries(b, expected[129])
		c.requireErrorIs("Rewind at a cursor that the log has passed", agentstorage.Rewind(c.ctx, a, passed, 1), agentstorage.ErrConflict)
		c.requireErrorIs("Rewind to more than there is", agentstorage.Rewind(c.ctx, a, c.getEnd(a), 131), fs.ErrInvalid)
		c.requireErrorIs("Rewind to -1", agentstorage.Rewind(c.ctx, a, c.getEnd(a), -1), fs.ErrInvalid)
		for _, keep := range []int{130, 101, 100, 3, 0} {
			c.requireNoError("Rewind", agentstorage.Rewind(c.ctx, a, c.getEnd(b), keep))
			c.appendEntries(b, newNote("z"))
			c.requireEntries("after Rewind and Append", a, append(expected[:keep:keep], newNote("z")))
		}
	}},
	{"Stale", func(c *fixture) {
		a, b := c.openLog(), c.openLog()
		same := newNotes("a b c")
		c.appendEntries(a, same...)
		for name, replace := range map[string]func(at agentstorage.Cursor) error{
			"Clear": func(agentstorage.Cursor) error { return errors.Join(b.Clear(c.ctx), b.Append(c.ctx, same...)) },
			"Rewind": func(at agentstorage.Cursor) error {
				return errors.Join(agentstorage.Rewind(c.ctx, b, at, 2), b.Append(c.ctx, same[2]))
			},
			"Compact":      func(at agentstorage.Cursor) error { return agentstorage.Compact(c.ctx, b, at, same...) },
			"ResetEntries": func(agentstorage.Cursor) error { return agentstorage.ResetEntries(c.ctx, b, same...) },
		} {
			at, inside := c.getEnd(a), c.readPage(a, agentstorage.Start, 0).After(0)
			c.requireNoError(name, replace(at))
			for _, log := range []agentstorage.Log[entry]{a, b, c.openLog()} {
				c.requireCursorRefused("a cursor from before "+name+" restored the same entries", log, at)
				c.requireCursorRefused("an inner cursor from before "+name, log, inside)
			}
			c.requireEntries("after the refusals", a, same)
		}
	}},
	{"Foreign", func(c *fixture) {
		log, other := c.openLog(), c.newSibling().openLog()
		c.appendEntries(log, newNotes("a b")...)
		c.appendEntries(other, newNotes("a b")...)
		at := c.getEnd(log)
		for _, foreign := range []agentstorage.Cursor{c.getEnd(other), "not a cursor", "\x00", at[:len(at)/2]} {
			c.requireCursorRefused(fmt.Sprintf("the foreign cursor %q", foreign), log, foreign)
		}
		c.requireEntries("after the refusals", log, newNotes("a b"))
	}},
}, followCases)

func (c *fixture) appendIf(s storage, at agentstorage.Cursor, entries ...entry) agentstorage.Cursor {
	end, err := agentstorage.AppendIf(c.ctx, s, at, entries...)
	c.requireNoError("AppendIf at the end", err)
	return end
}

// tryConditionalWrites tries each conditional write.
func (c *fixture) tryConditionalWrites(s storage, at agentstorage.Cursor) map[string]error {
	_, err := agentstorage.AppendIf(c.ctx, s, at, newNote("lost"))
	return map[string]error{
		"AppendIf": err,
		"Compact":  agentstorage.Compact(c.ctx, s, at, newNote("lost")),
		"Rewind":   agentstorage.Rewind(c.ctx, s, at, 0),
	}
}

func (c *fixture) requireCursorRefused(subject string, log agentstorage.Log[entry], at agentstorage.Cursor) {
	_, err := log.Raw().Next(c.ctx, at, 0)
	c.requireErrorIs("RawLog.Next from "+subject, err, agentstorage.ErrConflict)
	for name, err := range c.tryConditionalWrites(log, at) {
		c.requireErrorIs(name+" at "+subject, err, agentstorage.ErrConflict)
	}
}
