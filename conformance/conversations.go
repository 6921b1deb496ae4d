package conformance

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"math"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/encrypt"
)

var conversationCases = []testCase{
	{"ReadBefore", func(c *fixture) {
		log, writer := c.openLog(), c.open()
		empty := c.readBefore(log, agentstorage.End, 5, nil, false)
		expected := newSeries("old", 130, 8)
		c.appendInBatches(writer, expected, 45)
		c.requireEntriesAfter("the End of an empty window", log, empty.End, expected)
		c.readBefore(log, empty.End, 5, nil, false)
		c.readBefore(log, agentstorage.Start, 5, nil, false)
		c.readBefore(log, agentstorage.End, math.MaxInt, expected, false)
		c.readBefore(log, agentstorage.End, 130, expected, false)
		c.readBefore(log, c.readBefore(log, agentstorage.End, 0, nil, true).Start, 129, expected[1:], true)

		at := agentstorage.End
		for end := len(expected); end > 0; end -= 29 {
			start := max(0, end-29)
			window := c.readBefore(c.openLog(), at, 29, expected[start:end], start > 0)
			c.appendEntries(writer, newNote("late"))
			expected = append(expected, newNote("late"))
			c.requireEntriesAfter("Window.Start", log, window.Start, expected[start:])
			c.requireEntriesAfter("Window.End", log, window.End, expected[end:])
			at = window.Start
		}
	}},
	{"ReadBeforeStaleCursor", func(c *fixture) {
		log := c.openLog()
		c.appendEntries(log, newNotes("a b c")...)
		window := c.readBefore(log, agentstorage.End, 1, newNotes("c"), true)
		c.requireNoError("ResetEntries", agentstorage.ResetEntries(c.ctx, log, newNotes("a b c")...))
		_, err := agentstorage.ReadBefore(c.ctx, log, window.Start, 1)
		c.requireErrorIs("ReadBefore a stale cursor", err, agentstorage.ErrConflict)
	}},
	{"Rewrite", func(c *fixture) {
		log, reader := c.openLog(), c.openLog()
		foreign := json.RawMessage(`{"unknown":[1.0,"\u00e9"],"id":"foreign"}`)
		c.appendEntries(log, newNotes("a secret b")...)
		c.appendRaw(log, foreign)
		c.appendEntries(log, newNotes("dropped c")...)
		before := c.getEnd(reader)
		c.requireRewrite(log, 2, func(stored json.RawMessage) (json.RawMessage, error) {
			if bytes.Contains(stored, []byte("dropped")) {
				return nil, nil
			}
			return bytes.ReplaceAll(stored, []byte("secret"), []byte("redacted")), nil
		})
		expected := slices.Concat(newNotes("a redacted b"), c.decodeEntries([]json.RawMessage{foreign}), newNotes("c"))
		c.requireEntries("after Rewrite", reader, expected)
		c.requireCursorRefused("a cursor from before Rewrite", log, before)
		if actual := c.readPage(reader, agentstorage.Start, 0).Entries[3]; !isSameJSON(actual, foreign) {
			c.failf("Rewrite changed the entry %s to %s", foreign, actual)
		}
		c.requireRewrite(log, 5, func(json.RawMessage) (json.RawMessage, error) { return nil, nil })
		c.requireEntriesByEveryRead("after Rewrite dropped every entry", c.reopen(), nil)
	}},
	{"RewriteWithoutEffect", func(c *fixture) {
		log := c.openLog()
		c.appendEntries(log, newNotes("a b c")...)
		before := c.getEnd(log)
		c.requireRewrite(log, 0, func(stored json.RawMessage) (json.RawMessage, error) { return stored, nil })
		callCount := 0
		_, err := agentstorage.Rewrite(c.ctx, log, func(stored json.RawMessage) (json.RawMessage, error) {
			clear(stored)
			callCount++
			if callCount == 3 {
				return nil, errRefused
			}
			return nil, nil
		})
		c.requireErrorIs("Rewrite whose function failed", err, errRefused)
		c.requireEntriesAfter("a cursor from before rewrites without effect", log, before, nil)
		c.requireEntries("after rewrites without effect", c.reopen(), newNotes("a b c"))
	}},
	{"RewriteKeepsConcurrentAppends", func(c *fixture) {
		log, writer := c.openLog(), c.open()
		c.appendEntries(log, newNotes("a b")...)
		c.requireRewrite(log, 1, func(stored json.RawMessage) (json.RawMessage, error) {
			if !bytes.Contains(stored, []byte(`"a"`)) {
				return stored, nil
			}
			// A rewrite this small holds no lock while its function runs.
			c.appendEntries(writer, newNote("late"))
			return nil, nil
		})
		c.requireEntries("after Rewrite beside an append", writer, newNotes("b late"))
	}},
	{"CopyN", func(c *fixture) {
		source, fork := c.open(), c.newSibling().open()
		expected := newMultiPageSeries()
		c.appendEntries(source, expected...)
		c.requireErrorIs("CopyN of more than there is", agentstorage.CopyN(c.ctx, fork, source, 13), fs.ErrInvalid)
		c.requireNoError("CopyN of 0", agentstorage.CopyN(c.ctx, fork, source, 0))
		c.requireEntries("after a refused and an empty CopyN", fork, nil)
		c.requireNoError("CopyN", agentstorage.CopyN(c.ctx, fork, source, 11))
		c.requireErrorIs("CopyN into a log with entries", agentstorage.CopyN(c.ctx, fork, source, 1), agentstorage.ErrConflict)
		c.requireEntries("after CopyN", fork, expected[:11])
	}},
	{"AppendOnce", func(c *fixture) {
		c.appendEntries(c.openLog(), newNote("a"))
		handles := c.openMany(3)
		expected := newNotes("a")
		for round := range 3 {
			id := strconv.Itoa(round)
			var totalAdded atomic.Int64
			c.runConcurrently(6, func(i int) {
				added, err := agentstorage.AppendOnce(c.ctx, handles[i%3], func(e entry) string { return e.ID }, newNotes(id+" a z"+id+" "+id)...)
				c.requireNoError("AppendOnce", err)
				totalAdded.Add(int64(added))
			})
			expected = append(expected, newNotes(id+" z"+id)...)
			c.requireEntries("after concurrent calls of AppendOnce", handles[0], expected)
			if totalAdded.Load() != 2 {
				c.failf("the calls of AppendOnce report %d added entries, expected 2", totalAdded.Load())
			}
		}
	}},
	{"Encryption", func(c *fixture) {
		keys, err := encrypt.NewKeyring(encrypt.GenerateKey())
		c.requireNoError("NewKeyring", err)
		openEncrypted := func() agentstorage.Log[entry] {
			log, err := agentstorage.WithTransform(c.openLog(), keys)
			c.requireNoError("WithTransform", err)
			return log
		}
		log := openEncrypted()
		c.appendEntries(log, newNotes("a b")...)
		c.requireNoError("Compact", agentstorage.Compact(c.ctx, log, c.getEnd(log), newNote("summary")))
		c.appendIf(log, c.getEnd(log), newNote("c"))
		c.closeAll()
		c.requireEntriesByEveryRead("of an encrypted log", openEncrypted(), newNotes("summary c"))
		_, err = c.openLog().Read(c.ctx)
		c.requireErrorIs("Read without the key", err, agentstorage.ErrEncrypted)
	}},
}

func (c *fixture) readBefore(log storage, at agentstorage.Cursor, n int, expected []entry, hasMore bool) agentstorage.Window[entry] {
	window, err := agentstorage.ReadBefore(c.ctx, log, at, n)
	c.requireNoError("ReadBefore", err)
	c.requireEqual("ReadBefore", window.Items, expected)
	if window.HasMore != hasMore {
		c.failf("ReadBefore: got HasMore %t, expected %t", window.HasMore, hasMore)
	}
	return window
}

func (c *fixture) requireRewrite(log storage, expectedChanges int, rewrite func(json.RawMessage) (json.RawMessage, error)) {
	changed, err := agentstorage.Rewrite(c.ctx, log, rewrite)
	c.requireNoError("Rewrite", err)
	if changed != expectedChanges {
		c.failf("Rewrite: got %d changed entries, expected %d", changed, expectedChanges)
	}
}
