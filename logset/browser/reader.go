package browser

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/transcript"
)

// A page stops reading in one direction at the first of these limits.
const (
	maxShownEntries = 60
	maxReadEntries  = 2000
	maxReadSize     = 4 << 20
)

const (
	// Reading backward starts with one entry, and doubles the batch while entries are small.
	maxBatchEntries = 16
	// batchSize is the bytes that a batch should not exceed.
	batchSize = 64 << 10
)

// A logEntry is one entry and the position after it.
type logEntry struct {
	raw        json.RawMessage
	cursor     agentstorage.Cursor
	message    transcript.Message
	isMessage  bool
	isMetadata bool
}

func newLogEntry(page agentstorage.Page, index int) logEntry {
	entry := logEntry{raw: page.Entries[index], cursor: page.After(index)}
	entry.message, entry.isMessage = transcript.Parse(entry.raw)
	if entry.isMessage {
		m := entry.message
		// Encrypted reasoning has nothing to show.
		entry.isMetadata = m.Text+m.Reasoning+m.Error == "" && len(m.ToolCalls)+len(m.ToolResults)+len(m.Attachments) == 0
	} else {
		entry.isMetadata = transcript.IsMetadata(entry.raw)
	}
	return entry
}

// An entryRange is consecutive entries of a log. A read that fails keeps the
// entries before the failure.
type entryRange struct {
	entries            []logEntry // oldest first
	start, end         agentstorage.Cursor
	hasOlder, hasNewer bool
	olderErr, newerErr error
}

// A readBudget counts down the limits of one read.
type readBudget struct {
	shownEntries, entries, size int
	showsMetadata               bool
}

func newReadBudget(shownEntries int, showsMetadata bool) readBudget {
	return readBudget{shownEntries, maxReadEntries, maxReadSize, showsMetadata}
}

func (b *readBudget) subtractEntry(entry logEntry) {
	b.entries--
	b.size -= len(entry.raw)
	if b.showsMetadata || !entry.isMetadata {
		b.shownEntries--
	}
}

func (b *readBudget) isExhausted() bool { return b.shownEntries <= 0 || b.entries <= 0 || b.size <= 0 }

// readBackward returns the entries before a cursor, which may be End.
func readBackward(ctx context.Context, log agentstorage.RawLog, before agentstorage.Cursor, budget readBudget) entryRange {
	reader, _ := log.(agentstorage.BackwardReader) // every log of a set is one
	result := entryRange{start: before, end: before}
	for batchEntries, maxEntries := 1, maxBatchEntries; result.start != agentstorage.Start && !budget.isExhausted(); {
		page, start, err := reader.Before(ctx, result.start, batchEntries)
		if errors.Is(err, agentstorage.ErrCorrupt) && batchEntries > 1 {
			batchEntries, maxEntries = 1, 1 // read up to the corrupt entry
			continue
		}
		if err != nil {
			result.olderErr = err
			break
		}
		if result.end == agentstorage.End {
			result.end = page.End
		}
		result.start = start
		sizeBefore := budget.size
		for i := range slices.Backward(page.Entries) {
			entry := newLogEntry(page, i)
			budget.subtractEntry(entry)
			result.entries = append(result.entries, entry)
		}
		if sizeBefore-budget.size < batchSize {
			batchEntries = min(2*batchEntries, maxEntries)
		}
	}
	slices.Reverse(result.entries)
	result.hasOlder = result.start != agentstorage.Start && result.olderErr == nil
	return result
}

// readForward returns the entries after a cursor.
func readForward(ctx context.Context, log agentstorage.RawLog, after agentstorage.Cursor, budget readBudget) entryRange {
	result := entryRange{start: after, end: after, hasOlder: after != agentstorage.Start}
	for limit := batchSize; ; {
		page, err := log.Next(ctx, result.end, limit)
		if errors.Is(err, agentstorage.ErrCorrupt) && limit > 1 {
			limit = 1 // read up to the corrupt entry
			continue
		}
		if err != nil {
			result.newerErr = err
			return result
		}
		for i := range page.Entries {
			entry := newLogEntry(page, i)
			budget.subtractEntry(entry)
			result.entries = append(result.entries, entry)
			if budget.isExhausted() && (i < len(page.Entries)-1 || page.More != nil) {
				result.end, result.hasNewer = entry.cursor, true
				return result
			}
		}
		result.end = page.End
		if page.More == nil {
			return result
		}
	}
}
