package agentstorage

import (
	"context"
	"errors"
	"math"
)

// A BackwardReader is a [RawLog] that reads backward from any position.
type BackwardReader interface {
	// Before returns the n entries that precede at, or all if there are fewer,
	// in one page that ends there. at may be [End]. The cost grows with n only.
	//
	// start is the position before the page's first entry, or [Start] if no
	// entry precedes the page. A RawLog that wraps one without this method
	// returns errors.ErrUnsupported.
	Before(ctx context.Context, at Cursor, n int) (page Page, start Cursor, err error)
}

// A Window is a range of adjacent entries, as [ReadBefore] returns it.
type Window[T any] struct {
	// Items are the entries, oldest first.
	Items []T
	// Start is the position before Items. Pass it to ReadBefore for older entries.
	Start Cursor
	// End is the position after Items. Pass it to [Follow] for newer entries.
	End Cursor
	// HasMore reports whether any entry precedes Items.
	HasMore bool
}

// ReadBefore returns the n entries that precede a cursor, or all if there are
// fewer. Pass [End] for the newest. Appends do not move a window, so paging
// back repeats and skips nothing; a replaced log is [ErrConflict].
//
// Its cost grows with n only, unless the backend is not a [BackwardReader]: it
// then also reads the entries after the cursor.
// It needs a [Log], and is errors.ErrUnsupported otherwise.
func ReadBefore[T any](ctx context.Context, s Storage[T], at Cursor, n int) (Window[T], error) {
	log, err := requireLog("ReadBefore", s)
	if err != nil {
		return Window[T]{}, err
	}
	if err := validateEntryCount(n); err != nil {
		return Window[T]{}, err
	}
	if at == Start {
		return Window[T]{Items: []T{}}, ctx.Err()
	}
	page, start, err := readPageBefore(withCallerParsing(ctx), log.Raw(), at, n)
	if err != nil {
		return Window[T]{}, err
	}
	items, err := decodePage[T](page)
	if err != nil {
		return Window[T]{}, err
	}
	return Window[T]{Items: items, Start: start, End: page.End, HasMore: start != Start}, nil
}

// readPageBefore is [BackwardReader.Before] for any RawLog.
func readPageBefore(ctx context.Context, raw RawLog, at Cursor, n int) (Page, Cursor, error) {
	if reader, ok := raw.(BackwardReader); ok {
		page, start, err := reader.Before(ctx, at, n)
		if !errors.Is(err, errors.ErrUnsupported) {
			return page, start, err
		}
	}
	// The entry before the window supplies its start cursor.
	n = min(n, math.MaxInt/2)
	tail, endIndex, err := readTailThrough(ctx, raw, at, n+1)
	if err != nil {
		return Page{}, Start, err
	}
	startIndex := max(0, endIndex-n)
	page := Page{
		Entries: tail.Entries[startIndex:endIndex:endIndex],
		End:     at,
		After:   func(i int) Cursor { return tail.After(startIndex + i) },
		Locate:  func(i int, err error) error { return tail.locateError(startIndex+i, err) },
	}
	if at == End {
		page.End = tail.End
	}
	if startIndex == 0 {
		return page, Start, nil
	}
	return page, tail.After(startIndex - 1), nil
}

// readTailThrough returns a suffix of the log that has n entries before at, or
// all that there are, and the index of at within it.
func readTailThrough(ctx context.Context, raw RawLog, at Cursor, n int) (tail Page, index int, err error) {
	if at == End {
		tail, err = raw.Last(ctx, n)
		return tail, len(tail.Entries), err
	}
	// margin allows for the entries that are appended between the two reads.
	for margin := 0; ; margin = min(2*margin+16, math.MaxInt/4) {
		laterCount, end, err := countEntries(ctx, raw, at)
		if err != nil {
			return Page{}, 0, err
		}
		requestedCount := n + laterCount + margin
		tail, err := raw.Last(ctx, requestedCount)
		if err != nil {
			return Page{}, 0, err
		}
		appended, err := raw.Next(ctx, end, 1)
		if err != nil {
			return Page{}, 0, err
		}
		if len(appended.Entries) == 0 {
			return tail, max(0, len(tail.Entries)-laterCount), nil
		}
		// The count is out of date, but an equal cursor also identifies the position.
		for index := len(tail.Entries) - laterCount; index > 0; index-- {
			if tail.After(index-1) == at && (index >= n || len(tail.Entries) < requestedCount) {
				return tail, index, nil
			}
		}
		if err := ctx.Err(); err != nil {
			return Page{}, 0, err
		}
	}
}
