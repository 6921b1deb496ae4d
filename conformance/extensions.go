package conformance

import (
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"testing"

	"github.com/agentstorage/agentstorage"
)

var extensionCases = []testCase{
	{"MalformedCursor", func(c *fixture) {
		log := c.openLog()
		c.appendEntries(log, newNote("a"))
		for _, at := range []agentstorage.Cursor{agentstorage.End, "garbage"} {
			errs := map[string]error{
				"Compact": agentstorage.Compact(c.ctx, log, at, newNote("lost")),
				"Rewind":  agentstorage.Rewind(c.ctx, log, at, 0),
			}
			_, errs["RawLog.Next"] = log.Raw().Next(c.ctx, at, 0)
			c.skipIf(!c.requireExtensions && !errors.Is(errs["RawLog.Next"], fs.ErrInvalid),
				"the error for a malformed cursor does not match fs.ErrInvalid, so a retry loop cannot tell it from a conflict")
			if at != agentstorage.End {
				_, errs["AppendIf"] = agentstorage.AppendIf(c.ctx, log, at, newNote("lost"))
				_, errs["ReadBefore"] = agentstorage.ReadBefore(c.ctx, log, at, 1)
				_, errs["Follow"] = c.startFollowing(log, at).pullEvent()
			}
			for name, err := range errs {
				c.requireErrorIs(name+" at the cursor "+string(at), err, agentstorage.ErrConflict)
				c.requireErrorIs(name+" at the cursor "+string(at), err, fs.ErrInvalid)
			}
		}
		c.requireEntries("after the refusals", log, newNotes("a"))
	}},
	{"StaleCursorIsNotMalformed", func(c *fixture) {
		log := c.openLog()
		c.appendEntries(log, newNotes("a b")...)
		stale := c.getEnd(log)
		c.clearLog(log)
		for name, err := range c.tryConditionalWrites(log, stale) {
			if errors.Is(err, fs.ErrInvalid) {
				c.failf("%s at a stale cursor: the error %q matches fs.ErrInvalid, which tells a caller not to retry", name, err)
			}
		}
	}},
	{"ReadBeforeAtAnyDepth", func(c *fixture) {
		c.skipIf(c.wholeLog, "the backend handles the log as a whole")
		log := c.openLog()
		// Entry drops the padding, so only the backend's reads cost memory.
		padded := newPaddedEntries(shortLog)
		at := c.appendRaw(log, padded...)
		readWindow := func() {
			_, err := agentstorage.ReadBefore(c.ctx, c.reopen(), at, 2)
			c.requireNoError("ReadBefore", err)
		}
		limit := measureAllocations(readWindow) + allocationMargin
		for range longLog/shortLog - 1 {
			c.appendRaw(c.openLog(), padded...)
		}
		c.skipIf(!c.requireExtensions && measureAllocations(readWindow) > limit,
			"the cost of ReadBefore grows with the depth; implement agentstorage.BackwardReader")
		c.requireAllocationsBelow("ReadBefore far from the end", limit, readWindow)
	}},
	{"ReadDuringReplace", func(c *fixture) {
		log := c.openLog()
		c.skipIf(!agentstorage.GetCapabilities(log.Raw()).ReadDuringReplace, "the backend does not report ReadDuringReplace")
		expected := newSeries("streamed", 220, 1<<10)
		c.appendInBatches(log, expected, 55)
		end := c.getEnd(log)
		page := c.readPage(log, agentstorage.Start, 16<<10)
		var moreErr error
		err := log.Raw().Replace(c.ctx, agentstorage.Edit{At: end, Erase: true, With: func(yield func(json.RawMessage, error) bool) {
			for moreErr == nil {
				for _, stored := range page.Entries {
					if !yield(stored, nil) {
						return
					}
				}
				if page.More == nil {
					return
				}
				page, moreErr = page.More(c.ctx)
			}
			yield(nil, moreErr)
		}})
		c.requireNoError("Page.More during Replace", moreErr)
		c.requireNoError("Replace with the log's own pages", err)
		c.requireEntries("after Replace with the log's own pages", c.reopen(), expected)
	}},
	{"RolledBackCursorIsStale", func(c *fixture) {
		c.skipIf(c.transactions == nil, "it needs the Transactions option")
		var begin func() (agentstorage.Log[entry], func() error, error)
		c.fresh = func(t *testing.T) (open Opener[entry]) {
			open, begin = c.transactions(t)
			return open
		}
		log := c.openLog()
		var committed []entry
		for range 2 { // on an empty log, and then behind entries
			inTransaction, rollback, err := begin()
			c.requireNoError("begin a transaction", err)
			c.t.Cleanup(func() { _ = rollback() }) // in case the next lines fail
			rolledBack := c.appendIf(inTransaction, c.getEnd(inTransaction), newNotes("a b")...)
			c.requireEntries("inside the transaction", inTransaction, slices.Concat(committed, newNotes("a b")))
			c.requireEntries("beside an open transaction", log, committed)
			c.requireNoError("roll back", rollback())
			c.requireCursorRefused("a cursor from a rolled-back transaction", log, rolledBack)

			// The log reaches the same length, with the same last entry.
			c.appendEntries(log, newNotes("x b")...)
			committed = append(committed, newNotes("x b")...)
			c.requireCursorRefused("a rolled-back cursor whose position exists again", log, rolledBack)
			c.requireEntries("after a rollback", log, committed)
		}
	}},
}
