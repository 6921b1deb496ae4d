package agentstorage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

var errNotAtEnd = fmt.Errorf("append: %w: it no longer ends at the cursor; take a new Snapshot", ErrConflict)

// AppendIf appends items only if the log still ends at the cursor, and
// returns its new end. Otherwise it fails with [ErrConflict].
// It needs a [Log], and is errors.ErrUnsupported otherwise.
func AppendIf[T any](ctx context.Context, s Storage[T], at Cursor, items ...T) (Cursor, error) {
	raw, entries, err := prepareWrite("AppendIf", s, items)
	if err != nil {
		return Start, err
	}
	if at == Start {
		// Appending from Start would fetch a whole log only to refuse it.
		page, err := raw.Last(ctx, 1)
		if err != nil {
			return Start, err
		}
		if len(page.Entries) > 0 {
			return Start, errNotAtEnd
		}
	}
	return raw.Append(ctx, at, func(appended Page) ([]json.RawMessage, error) {
		if len(appended.Entries) > 0 {
			return nil, errNotAtEnd
		}
		return entries, nil
	})
}

// AppendOnce appends, in one atomic write, the items whose key no entry of the
// log and no earlier item has, and returns how many those were. A retry after
// [ErrOutcomeUnknown], or a race between processes, therefore adds no duplicate.
//
// It costs as much as a repeated Read. getKey must not use the log.
// It needs a [Log], and is errors.ErrUnsupported otherwise.
func AppendOnce[T any, K comparable](ctx context.Context, s Storage[T], getKey func(T) K, items ...T) (added int, err error) {
	raw, entries, err := prepareWrite("AppendOnce", s, items)
	if err != nil || len(items) == 0 {
		return 0, err
	}
	indexByKey := make(map[K]int, len(items))
	for i, item := range slices.Backward(items) {
		indexByKey[getKey(item)] = i
	}
	for {
		existing, end, err := Snapshot(ctx, s)
		if err != nil {
			return 0, err
		}
		missing := maps.Clone(indexByKey)
		removeKeys := func(existing []T) {
			for _, item := range existing {
				delete(missing, getKey(item))
			}
		}
		removeKeys(existing)
		if len(missing) == 0 {
			return 0, nil
		}
		_, err = raw.Append(withCallerParsing(ctx), end, func(appended Page) ([]json.RawMessage, error) {
			existing, err := decodePage[T](appended)
			removeKeys(existing)
			return selectEntries(entries, missing), err
		})
		if err == nil {
			return len(missing), nil
		}
		if !errors.Is(err, ErrConflict) {
			return 0, err
		}
	}
}

// selectEntries returns, in their order, the entries whose indexes are in the map.
func selectEntries[K comparable](entries []json.RawMessage, indexByKey map[K]int) []json.RawMessage {
	selected := make([]json.RawMessage, 0, len(indexByKey))
	for _, index := range slices.Sorted(maps.Values(indexByKey)) {
		selected = append(selected, entries[index])
	}
	return selected
}

// Compact atomically replaces the entries up to the cursor, and keeps those
// appended since. So a summary of a [Snapshot] may take any time to write.
// It fails with [ErrConflict] if the log was replaced meanwhile.
// It needs a [Log], and is errors.ErrUnsupported otherwise.
func Compact[T any](ctx context.Context, s Storage[T], at Cursor, with ...T) error {
	raw, entries, err := prepareWrite("Compact", s, with)
	if err != nil {
		return err
	}
	return raw.Replace(ctx, Edit{At: at, With: newEntrySequence(entries)})
}

// Rewind drops all but the first keep entries, if the log still ends at the
// cursor. Otherwise it fails with [ErrConflict]. It is an error to keep more
// entries than there are.
// It needs a [Log], and is errors.ErrUnsupported otherwise.
func Rewind[T any](ctx context.Context, s Storage[T], at Cursor, keep int) error {
	log, err := requireLog("Rewind", s)
	if err != nil {
		return err
	}
	return log.Raw().Replace(ctx, Edit{At: at, Exact: true, Keep: keep})
}

// prepareWrite returns the raw form of a [Log], and items encoded for it.
func prepareWrite[T any](caller string, s Storage[T], items []T) (RawLog, []json.RawMessage, error) {
	log, err := requireLog(caller, s)
	if err != nil {
		return nil, nil, err
	}
	raw := log.Raw()
	entries, err := encodeItems(items, getMaxEntrySize(raw))
	return raw, entries, err
}
