package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"iter"
	"slices"
	"strconv"

	"github.com/agentstorage/agentstorage"
)

var errRefused = errors.New("the caller refused the write")

var rawCases = []testCase{
	{"Empty", func(c *fixture) {
		log := c.openLog()
		last, err := log.Raw().Last(c.ctx, 5)
		c.requireNoError("RawLog.Last", err)
		empty := []agentstorage.Page{last, c.readPage(log, agentstorage.Start, 0), c.readPage(log, agentstorage.Start, 1)}
		end := c.appendRaw(log)
		c.appendEntries(log, newNote("a"))
		for _, page := range empty {
			c.requireLastPage("a page of an empty log", log, page, nil, newNotes("a"))
		}
		c.requireEntriesAfter("the end of an empty append", log, end, newNotes("a"))
	}},
	{"Paging", func(c *fixture) {
		log := c.openLog()
		expected := newSeries("paged", 120, 1<<10)
		c.appendInBatches(log, expected, 40)
		for _, limit := range []int{1, 10 << 10, 100 << 10} {
			page := c.readPage(log, agentstorage.Start, limit)
			c.appendEntries(log, newNote("late"))
			actual := c.decodeEntries(page.Entries)
			for page.More != nil {
				if len(page.Entries) == 0 {
					c.failf("a page that was cut short has no entries")
				}
				var err error
				page, err = page.More(c.ctx)
				c.requireNoError("Page.More", err)
				actual = append(actual, c.decodeEntries(page.Entries)...)
			}
			c.requireEqual("the pages of a log that grew meanwhile", actual, expected)
			c.requireEntriesAfter("the last page's End", log, page.End, newNotes("late"))
			expected = append(expected, newNote("late"))
		}
		first := c.readPage(log, agentstorage.Start, 10<<10)
		c.requireEntriesAfter("the first page's End", log, first.End, expected[len(first.Entries):])
		c.requireLastPage("a page with no limit", log, c.readPage(log, agentstorage.Start, 0), expected, nil)
	}},
	{"Last", func(c *fixture) {
		log := c.openLog()
		expected := newSeries("last", 105, 8)
		c.appendInBatches(log, expected, 35)
		for _, n := range []int{0, 1, 6, 105, 106} {
			page, err := log.Raw().Last(c.ctx, n)
			c.requireNoError("RawLog.Last", err)
			c.requireLastPage("RawLog.Last", c.openLog(), page, expected[max(0, len(expected)-n):], nil)
		}
	}},
	{"Wait", func(c *fixture) {
		log := c.openLog()
		c.appendEntries(log, newNote("a"))
		passed := c.getEnd(log)
		c.appendEntries(log, newNote("b"))
		c.requireNoError("RawLog.Wait at a cursor that the log has passed", log.Raw().Wait(c.ctx, passed))
		stale := c.getEnd(log)
		c.clearLog(log)
		c.requireNoError("RawLog.Wait at a stale cursor", log.Raw().Wait(c.ctx, stale))
		at := c.getEnd(log)
		ctx, cancel := context.WithCancel(c.ctx)
		c.runWhileWaiting(func() {
			if err := log.Raw().Wait(ctx, at); err != nil { // it may return early
				c.requireErrorIs("RawLog.Wait whose context ended", err, context.Canceled)
			}
		}, cancel)
	}},
	{"Decide", func(c *fixture) {
		log := c.openLog()
		c.appendEntries(log, newNote("a"))
		at := c.getEnd(log)
		c.appendEntries(c.open(), newNotes("b c")...)
		var seen []json.RawMessage
		decide := func(from agentstorage.Cursor, add []json.RawMessage, err error) (agentstorage.Cursor, error) {
			seen = nil
			return log.Raw().Append(c.ctx, from, func(page agentstorage.Page) ([]json.RawMessage, error) {
				seen = append(seen, page.Entries...)
				return add, err
			})
		}
		_, err := decide(at, c.encodeEntries(newNotes("lost")), errRefused)
		c.requireErrorIs("RawLog.Append whose decide failed", err, errRefused)
		_, err = decide(at, []json.RawMessage{[]byte(`{}`), []byte(`{"cut":`)}, nil)
		if err == nil {
			c.failf("RawLog.Append took an entry that is not JSON")
		}
		idle, err := decide(agentstorage.Start, nil, nil)
		c.requireNoError("RawLog.Append of nothing", err)
		c.requireEqual("the page given to decide from Start", c.decodeEntries(seen), newNotes("a b c"))
		end, err := decide(at, c.encodeEntries(newNotes("d")), nil)
		c.requireNoError("RawLog.Append", err)
		c.requireEqual("the page given to decide", c.decodeEntries(seen), newNotes("b c"))
		last, err := decide(agentstorage.End, c.encodeEntries(newNotes("e")), nil)
		c.requireNoError("RawLog.Append at End", err)
		c.requireEqual("the page given to decide at End", c.decodeEntries(seen), nil)
		c.requireEntriesAfter("the end of an empty append", log, idle, newNotes("d e"))
		c.requireEntriesAfter("the end of an append", log, end, newNotes("e"))
		c.requireEntriesAfter("the end of an append at End", log, last, nil)
		c.requireEntries("after RawLog.Append", log, newNotes("a b c d e"))
	}},
	{"DecideIsAtomic", func(c *fixture) {
		const writers, calls = 6, 5
		logs := []agentstorage.Log[entry]{c.openLog(), c.openLog(), c.openLog()}
		newCountingEntry := func(n int) json.RawMessage { return json.RawMessage(`{"id":"` + strconv.Itoa(n) + `"}`) }
		c.runConcurrently(writers, func(w int) {
			at, n := agentstorage.Start, 0
			for range calls {
				var err error
				at, err = logs[w%len(logs)].Raw().Append(c.ctx, at, func(since agentstorage.Page) ([]json.RawMessage, error) {
					n += len(since.Entries)
					return []json.RawMessage{newCountingEntry(n)}, nil
				})
				c.requireNoError("RawLog.Append", err)
				n++
			}
		})
		expected := make([]json.RawMessage, writers*calls)
		for i := range expected {
			expected[i] = newCountingEntry(i)
		}
		c.requireEntries("of entries that each count those before them", logs[0], c.decodeEntries(expected))
	}},
	{"Replace", func(c *fixture) {
		log := c.openLog()
		for _, tc := range []struct {
			edit           agentstorage.Edit
			at             int // entries of "a b c d" before edit.At
			with, expected string
			err            error
		}{
			{edit: agentstorage.Edit{Keep: 1}, at: 3, with: "x y", expected: "a x y d"},
			{edit: agentstorage.Edit{Keep: 2}, at: 2, with: "x", expected: "a b x c d"},
			{edit: agentstorage.Edit{}, at: 0, with: "x", expected: "x a b c d"},
			{edit: agentstorage.Edit{Keep: 1}, at: 3, expected: "a d"},
			{edit: agentstorage.Edit{Keep: 3, Exact: true}, at: 4, with: "x", expected: "a b c x"},
			{edit: agentstorage.Edit{Keep: 9, Exact: true, Clear: true}, at: 1, with: "x", expected: "x"},
			{edit: agentstorage.Edit{Exact: true}, at: 3, with: "x", err: agentstorage.ErrConflict},
			{edit: agentstorage.Edit{Exact: true}, at: 0, err: agentstorage.ErrConflict},
			{edit: agentstorage.Edit{Keep: 3}, at: 2, err: fs.ErrInvalid},
		} {
			c.requireNoError("ResetEntries", agentstorage.ResetEntries(c.ctx, log, newNotes("a b c d")...))
			before := c.readPage(log, agentstorage.Start, 0)
			if tc.at > 0 {
				tc.edit.At = before.After(tc.at - 1)
			}
			if tc.with != "" {
				tc.edit.With = newSingleUseSequence(c.encodeEntries(newNotes(tc.with)), nil)
			}
			c.requireErrorIs("RawLog.Replace", log.Raw().Replace(c.ctx, tc.edit), tc.err)
			if tc.err != nil {
				c.requireEntries("after a refused edit", log, newNotes("a b c d"))
				c.requireEntriesAfter("a cursor from before a refused edit", log, before.End, nil)
				continue
			}
			c.requireEntries("after an edit", log, newNotes(tc.expected))
			c.requireCursorRefused("a cursor from before an edit", log, before.After(0))
		}
	}},
	{"FailingWith", func(c *fixture) {
		log := c.openLog()
		with := c.encodeEntries(newSeries("lost", 120, 1<<10))
		for _, expected := range [][]entry{nil, newNotes("a b")} {
			c.appendEntries(log, expected...)
			at := c.getEnd(log)
			for _, isClear := range []bool{false, true} {
				err := log.Raw().Replace(c.ctx, agentstorage.Edit{At: at, Clear: isClear, With: newSingleUseSequence(with, errRefused)})
				c.requireErrorIs("RawLog.Replace whose With failed", err, errRefused)
				c.requireEntriesAfter("a cursor from before an abandoned edit", log, at, nil)
				c.requireEntries("after an abandoned edit", c.open(), expected)
			}
		}
		c.appendEntries(log, newNote("c"))
		c.requireEntriesByEveryRead("after abandoned edits and an append", c.reopen(), newNotes("a b c"))
	}},
}

// requireLastPage checks a page that holds expected, has no More, and is followed by rest.
func (c *fixture) requireLastPage(subject string, log agentstorage.Log[entry], page agentstorage.Page, expected, rest []entry) {
	c.requireEqual(subject, c.decodeEntries(page.Entries), expected)
	if page.More != nil || page.End == agentstorage.Start || page.End == agentstorage.End {
		c.failf("%s: got End %q and More %t, expected a cursor of the backend's and no More", subject, page.End, page.More != nil)
	}
	c.requireEntriesAfter("the End of "+subject, log, page.End, rest)
	for _, i := range []int{0, len(expected) / 2, len(expected) - 1} {
		if len(expected) > 0 {
			c.requireEntriesAfter("Page.After in "+subject, log, page.After(i), slices.Concat(expected[i+1:], rest))
		}
	}
}

// newSingleUseSequence is an Edit.With that yields entries and then last, if that is not nil.
func newSingleUseSequence(entries []json.RawMessage, last error) iter.Seq2[json.RawMessage, error] {
	used := false
	return func(yield func(json.RawMessage, error) bool) {
		if used {
			yield(nil, errors.New("the backend ranged over Edit.With twice"))
			return
		}
		used = true
		for _, e := range entries {
			if !yield(e, nil) {
				return
			}
		}
		if last != nil {
			yield(nil, last)
		}
	}
}
