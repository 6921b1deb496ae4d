package driver_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
)

// A gobLog has the five methods of RawLog and no optional one.
type gobLog struct {
	catalog gobCatalog
	id      string
}

func (l storedLog) encodeCursor(index int) agentstorage.Cursor {
	return driver.EncodeCursor(l.Generation.TagAt(int64(index)), uint64(index))
}

func (l storedLog) findIndex(cursor agentstorage.Cursor) (int, error) {
	if cursor == agentstorage.Start {
		return 0, nil
	}
	var fields [2]uint64
	if err := driver.DecodeCursor(cursor, fields[:]); err != nil {
		return 0, err
	}
	if fields[1] > uint64(len(l.Entries)) || l.encodeCursor(int(fields[1])) != cursor {
		return 0, driver.ErrStaleCursor
	}
	return int(fields[1]), nil
}

func (l storedLog) buildPage(first int) agentstorage.Page {
	return agentstorage.Page{
		Entries: l.Entries[first:],
		End:     l.encodeCursor(len(l.Entries)),
		After:   func(i int) agentstorage.Cursor { return l.encodeCursor(first + i + 1) },
	}
}

func (l *storedLog) setEntries(id string, entries []json.RawMessage) {
	l.Entries = entries
	l.Info.ID = id
	l.Info.Modified = time.Now()
}

func (l gobLog) Next(_ context.Context, from agentstorage.Cursor, _ int) (agentstorage.Page, error) {
	logs, err := l.catalog.loadLogs()
	if err != nil {
		return agentstorage.Page{}, err
	}
	first, err := logs[l.id].findIndex(from)
	return logs[l.id].buildPage(first), err
}

func (l gobLog) Last(_ context.Context, n int) (agentstorage.Page, error) {
	logs, err := l.catalog.loadLogs()
	return logs[l.id].buildPage(max(0, len(logs[l.id].Entries)-n)), err
}

func (gobLog) Wait(ctx context.Context, _ agentstorage.Cursor) error {
	const pollInterval = 5 * time.Millisecond
	select {
	case <-time.After(pollInterval):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l gobLog) Append(ctx context.Context, from agentstorage.Cursor,
	decide func(agentstorage.Page) ([]json.RawMessage, error),
) (end agentstorage.Cursor, err error) {
	err = l.catalog.updateLog(ctx, l.id, func(log *storedLog) error {
		if from == agentstorage.End {
			from = log.encodeCursor(len(log.Entries))
		}
		first, err := log.findIndex(from)
		if err != nil {
			return err
		}
		entries, err := decide(log.buildPage(first))
		if len(log.Entries) == 0 {
			log.Generation = log.Generation.WithNewNonce()
		}
		if len(entries) > 0 {
			log.setEntries(l.id, append(log.Entries, entries...))
		}
		end = log.encodeCursor(len(log.Entries))
		return err
	})
	return end, err
}

func (l gobLog) Replace(ctx context.Context, edit agentstorage.Edit) error {
	var entries []json.RawMessage
	if edit.With != nil {
		for entry, err := range edit.With {
			if err != nil {
				return err
			}
			entries = append(entries, entry)
		}
	}
	return l.catalog.updateLog(ctx, l.id, func(log *storedLog) error {
		if !edit.Clear {
			end, err := log.findIndex(edit.At)
			switch {
			case err != nil:
				return err
			case edit.Exact && end < len(log.Entries):
				return driver.ErrNotAtEnd
			case edit.Keep > end:
				return fmt.Errorf("%w: Edit.Keep must be <= %d, got %d", fs.ErrInvalid, end, edit.Keep)
			}
			entries = slices.Concat(log.Entries[:edit.Keep], entries, log.Entries[end:])
		}
		if log.exists() || len(entries) > 0 {
			log.Generation = driver.NewGeneration()
			log.setEntries(l.id, entries)
		}
		return nil
	})
}
