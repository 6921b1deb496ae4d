package agentstorage

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/agentstorage/agentstorage/internal/par"
)

// pageSize keeps a streaming read's memory flat while making the cost of
// fetching a page small beside that of decoding it.
const pageSize = 1 << 20

// An entrySequence is the type of [Edit.With].
type entrySequence = iter.Seq2[json.RawMessage, error]

// readPages yields the pages from a cursor to the end of the log: at least one.
func readPages(ctx context.Context, raw RawLog, from Cursor) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		page, err := raw.Next(ctx, from, pageSize)
		for yield(page, err) && err == nil && page.More != nil {
			page, err = page.More(ctx)
		}
	}
}

// prefetchPages is readPages, but fetches each page while the loop's body
// processes the one before.
func prefetchPages(ctx context.Context, raw RawLog, from Cursor, limit int) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		page, err := raw.Next(ctx, from, limit)
		for err == nil && page.More != nil {
			current, shouldContinue := page, false
			par.Both(func() { shouldContinue = yield(current, nil) }, func() { page, err = current.More(ctx) })
			if !shouldContinue {
				return
			}
		}
		yield(page, err)
	}
}

// countEntries returns the number of entries after from, and the end of the log.
func countEntries(ctx context.Context, raw RawLog, from Cursor) (count int, end Cursor, err error) {
	for page, err := range readPages(ctx, raw, from) {
		if err != nil {
			return 0, Start, err
		}
		count += len(page.Entries)
		end = page.End
	}
	return count, end, nil
}

// streamEntries yields the entries of page and of the pages that follow it.
func streamEntries(ctx context.Context, page Page) entrySequence {
	return func(yield func(json.RawMessage, error) bool) {
		for {
			for _, entry := range page.Entries {
				if !yield(entry, nil) {
					return
				}
			}
			if page.More == nil {
				return
			}
			next, err := page.More(ctx)
			if err != nil {
				yield(nil, err)
				return
			}
			page = next
		}
	}
}

func newEntrySequence(entries []json.RawMessage) entrySequence {
	return streamEntries(context.Background(), Page{Entries: entries})
}

// mapSequence converts each entry of a sequence, which may be nil. It stops at
// the first error.
func mapSequence(entries entrySequence, convert func(json.RawMessage) (json.RawMessage, error)) entrySequence {
	if entries == nil {
		return nil
	}
	return func(yield func(json.RawMessage, error) bool) {
		for entry, err := range entries {
			if err == nil {
				entry, err = convert(entry)
			}
			if !yield(entry, err) || err != nil {
				return
			}
		}
	}
}

// takeEntries yields the first n entries, or an error if there are fewer.
func takeEntries(entries entrySequence, n int, newShortageError func(actualCount int) error) entrySequence {
	return func(yield func(json.RawMessage, error) bool) {
		if n == 0 {
			return
		}
		count := 0
		for entry, err := range entries {
			count++
			if !yield(entry, err) || err != nil || count == n {
				return
			}
		}
		yield(nil, newShortageError(count))
	}
}

// locateError adds to err where Entries[i] is stored.
func (p Page) locateError(i int, err error) error {
	if p.Locate == nil {
		return fmt.Errorf("read an entry: %w", err)
	}
	return p.Locate(i, err)
}
