package conformance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/agentstorage/agentstorage"
)

func newTypedEntry(entryType, id string) entry {
	return entry{ID: id, Type: entryType, Data: fmt.Appendf(nil, `{"of":%q}`, id), Timestamp: 1_700_000_000_000}
}

func newNote(id string) entry { return newTypedEntry("note", id) }

// newNotes returns an entry for each word of ids.
func newNotes(ids string) []entry {
	var entries []entry
	for id := range strings.FieldsSeq(ids) {
		entries = append(entries, newNote(id))
	}
	return entries
}

func newEntryWithData(data string) entry {
	e := newNote("data")
	e.Data = json.RawMessage(data)
	return e
}

// newSeries returns n entries, each with a text of the given size.
func newSeries(name string, n, size int) []entry {
	entries := make([]entry, n)
	for i := range entries {
		entries[i] = newEntryWithData(`"` + strings.Repeat(string(rune('a'+i%26)), size) + `"`)
		entries[i].ID = fmt.Sprintf("%s.%d", name, i)
	}
	return entries
}

// newMultiPageSeries is more than the streaming helpers fetch at once.
func newMultiPageSeries() []entry { return newSeries("page", 12, 128<<10) }

// newUnencodableEntry is an entry that no backend can store.
func newUnencodableEntry() entry { return newEntryWithData(`{"cut":`) }

// isSameJSON compares texts byte for byte, but for the white space between tokens.
func isSameJSON(a, b json.RawMessage) bool {
	if bytes.Equal(a, b) {
		return true
	}
	var x, y bytes.Buffer
	return json.Compact(&x, a) == nil && json.Compact(&y, b) == nil && bytes.Equal(x.Bytes(), y.Bytes())
}

func isSameEntry(a, b entry) bool {
	return a.ID == b.ID && a.Type == b.Type && a.ParentID == b.ParentID && a.Timestamp == b.Timestamp &&
		isSameJSON(a.Data, b.Data)
}

func describeEntry(entries []entry, i int) string {
	if i >= len(entries) {
		return "nothing"
	}
	e := entries[i]
	return fmt.Sprintf("{id %.80q, type %.80q, parent %.80q, time %d, data %.200s}", e.ID, e.Type, e.ParentID, e.Timestamp, e.Data)
}

func (c *fixture) requireEqual(subject string, actual, expected []entry) {
	for i := range max(len(actual), len(expected)) {
		if i >= len(actual) || i >= len(expected) || !isSameEntry(actual[i], expected[i]) {
			c.failf("%s: got %d entries, expected %d; at index %d\n\tgot  %s\n\texpected %s",
				subject, len(actual), len(expected), i, describeEntry(actual, i), describeEntry(expected, i))
		}
	}
}

func (c *fixture) appendEntries(s storage, entries ...entry) {
	c.requireNoError("Append", s.Append(c.ctx, entries...))
}

// appendInBatches appends entries in calls of the given length.
func (c *fixture) appendInBatches(s storage, entries []entry, perCall int) {
	for call := range slices.Chunk(entries, perCall) {
		c.appendEntries(s, call...)
	}
}

func (c *fixture) clearLog(s storage) { c.requireNoError("Clear", s.Clear(c.ctx)) }

func (c *fixture) readEntries(s storage) []entry {
	entries, err := s.Read(c.ctx)
	c.requireNoError("Read", err)
	return entries
}

func (c *fixture) requireEntries(when string, s storage, expected []entry) {
	c.requireEqual("Read "+when, c.readEntries(s), expected)
}

func (c *fixture) readTail(s storage, n int) []entry {
	entries, err := agentstorage.Tail(c.ctx, s, n)
	c.requireNoError("Tail", err)
	return entries
}

// collectAll collects All, up to its error.
func (c *fixture) collectAll(s storage) (entries []entry, err error) {
	for e, err := range agentstorage.All(c.ctx, s) {
		if err != nil {
			return entries, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func (c *fixture) readAll(s storage) []entry {
	entries, err := c.collectAll(s)
	c.requireNoError("All", err)
	return entries
}

// requireEntriesByEveryRead is requireEntries for each way to read a whole log.
func (c *fixture) requireEntriesByEveryRead(when string, s storage, expected []entry) {
	c.requireEntries(when, s, expected)
	c.requireEqual("All "+when, c.readAll(s), expected)
	c.requireEqual("Tail "+when, c.readTail(s, len(expected)+1), expected)
}

func (c *fixture) getEnd(s storage) agentstorage.Cursor {
	_, at, err := agentstorage.Snapshot(c.ctx, s)
	c.requireNoError("Snapshot", err)
	return at
}

func (c *fixture) encodeEntries(entries []entry) []json.RawMessage {
	raw := make([]json.RawMessage, len(entries))
	for i, e := range entries {
		var err error
		raw[i], err = json.Marshal(e)
		c.requireNoError("encode", err)
	}
	return raw
}

func (c *fixture) decodeEntries(raw []json.RawMessage) []entry {
	entries := make([]entry, len(raw))
	for i := range raw {
		c.requireNoError("decode an entry of a page", json.Unmarshal(raw[i], &entries[i]))
	}
	return entries
}

// newConstantDecide is a decide function that ignores its page.
func newConstantDecide(entries ...json.RawMessage) func(agentstorage.Page) ([]json.RawMessage, error) {
	return func(agentstorage.Page) ([]json.RawMessage, error) { return entries, nil }
}

func (c *fixture) appendRaw(log agentstorage.Log[entry], entries ...json.RawMessage) agentstorage.Cursor {
	at, err := log.Raw().Append(c.ctx, agentstorage.End, newConstantDecide(entries...))
	c.requireNoError("RawLog.Append", err)
	return at
}

func (c *fixture) readPage(log agentstorage.Log[entry], from agentstorage.Cursor, limit int) agentstorage.Page {
	page, err := log.Raw().Next(c.ctx, from, limit)
	c.requireNoError("RawLog.Next", err)
	return page
}

// requireEntriesAfter checks which entries come after a cursor.
func (c *fixture) requireEntriesAfter(subject string, log agentstorage.Log[entry], at agentstorage.Cursor, expected []entry) {
	page, err := log.Raw().Next(c.ctx, at, 0)
	c.requireNoError("RawLog.Next from "+subject, err)
	c.requireEqual("RawLog.Next from "+subject, c.decodeEntries(page.Entries), expected)
}
