package agentstorage

import (
	"context"
	"errors"
	"io/fs"
	"iter"

	"github.com/agentstorage/agentstorage/internal/base"
)

// An Event is what [Follow] yields: an entry, or a notice that the log was replaced.
type Event[T any] struct {
	Item T
	// Cursor is where to resume after this event.
	Cursor Cursor
	// Replaced reports that the log was cleared, compacted, rewound, rewritten or
	// recreated. The event has no Item; the new log follows from its first entry.
	Replaced bool
}

// Follow yields the entries after from, and then each one that any process
// appends. Pass [Start] for the whole log or [End] for new entries only. It
// runs until the loop breaks or it yields an error, such as that of ctx, or
// fs.ErrInvalid for a malformed cursor.
// It needs a [Log], and yields errors.ErrUnsupported otherwise.
func Follow[T any](ctx context.Context, s Storage[T], from Cursor) iter.Seq2[Event[T], error] {
	return func(yield func(Event[T], error) bool) {
		log, err := requireLog("Follow", s)
		if err == nil {
			err = followLog(base.MarkStreaming(withCallerParsing(ctx)), log.Raw(), from, func(event Event[T]) bool { return yield(event, nil) })
		}
		if err != nil {
			yield(Event[T]{}, err)
		}
	}
}

// followLog returns nil only when emit has asked it to stop.
func followLog[T any](ctx context.Context, raw RawLog, at Cursor, emit func(Event[T]) bool) error {
	if at == End {
		page, err := raw.Last(ctx, 0)
		if err != nil {
			return err
		}
		at = page.End
	}
	for {
		page, err := raw.Next(ctx, at, pageSize)
		if errors.Is(err, ErrConflict) && !errors.Is(err, fs.ErrInvalid) && at != Start {
			at = Start
			if !emit(Event[T]{Cursor: Start, Replaced: true}) {
				return nil
			}
			continue
		}
		if err != nil {
			return err
		}
		items, err := decodePage[T](page)
		if err != nil {
			return err
		}
		for i, item := range items {
			if !emit(Event[T]{Item: item, Cursor: page.After(i)}) {
				return nil
			}
		}
		at = page.End
		if page.More == nil {
			if err := raw.Wait(ctx, at); err != nil {
				return err
			}
		}
	}
}
