package logset

import (
	"context"
	"encoding/json"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/envelope"
	"github.com/agentstorage/agentstorage/internal/keycheck"
	"github.com/agentstorage/agentstorage/internal/rawmode"
)

// An access tells whether a call adds entries.
type access bool

const (
	readsOrClears access = false
	addsEntries   access = true
)

// withHandle calls use with the handle of an ID.
func (s *Set[T]) withHandle[R any](ctx context.Context, id string, kind access, use func(*agentstorage.Handle[T]) (R, error)) (result R, err error) {
	if err := s.guard.Acquire(ctx); err != nil {
		return result, err
	}
	defer s.guard.Release()
	cached := s.handles.acquire(id)
	handle, err := cached.open()
	defer s.handles.release(cached, handle)
	if err == nil && kind == addsEntries {
		err = s.checkSetKey(ctx, id)
	}
	if err == nil && kind == addsEntries && handle.CacheSize() == 0 {
		err = s.checkMetadataKey(ctx, cached)
	}
	if err != nil {
		return result, err
	}
	return use(handle)
}

// checkSetKey refuses the first write of a Set that lacks the key of the
// catalog's logs, and any write outside its KeyPrefix.
func (s *Set[T]) checkSetKey(ctx context.Context, id string) error {
	writer := keycheck.Writer{Transform: s.transform, KeyPrefix: s.keyPrefix}
	if s.readOnly || s.isKeyChecked.Load() || rawmode.Get(ctx).Has(rawmode.AllowEncrypted) {
		return writer.ValidateID(id)
	}
	if err := s.keyCheckMutex.Lock(ctx); err != nil {
		return err
	}
	defer s.keyCheckMutex.Unlock()
	if s.isKeyChecked.Load() {
		return writer.ValidateID(id)
	}
	err := writer.RequireMatchingKey(ctx, s.catalog, id)
	s.isKeyChecked.Store(err == nil)
	return err
}

// checkMetadataKey extends the handle's check of the last entry to a log that
// so far has only metadata.
func (s *Set[T]) checkMetadataKey(ctx context.Context, cached *cachedHandle[T]) error {
	if cached.isMetadataChecked.Load() || rawmode.Get(ctx).Has(rawmode.AllowEncrypted) {
		return nil
	}
	stored, err := s.catalog.Stat(ctx, cached.id)
	if err == nil {
		_, err = s.decodeInfo(stored)
	}
	if ignoreNotExist(err) != nil && !envelope.IsInconclusive(err) {
		return err
	}
	cached.isMetadataChecked.Store(true)
	return nil
}

// A setLog acquires its ID's handle for one call at a time. It holds no cache
// of its own, so keeping it costs nothing and eviction cannot break it.
type setLog[T any] struct {
	set *Set[T]
	id  string
}

func (l setLog[T]) Append(ctx context.Context, items ...T) error {
	_, err := l.set.withHandle(ctx, l.id, addsEntries, func(handle *agentstorage.Handle[T]) (struct{}, error) {
		return struct{}{}, handle.Append(ctx, items...)
	})
	return err
}

func (l setLog[T]) Clear(ctx context.Context) error {
	_, err := l.set.withHandle(ctx, l.id, readsOrClears, func(handle *agentstorage.Handle[T]) (struct{}, error) {
		return struct{}{}, handle.Clear(ctx)
	})
	return err
}

func (l setLog[T]) Read(ctx context.Context) ([]T, error) {
	items, _, err := l.Snapshot(ctx)
	return items, err
}

func (l setLog[T]) Snapshot(ctx context.Context) (items []T, end agentstorage.Cursor, err error) {
	items, err = l.set.withHandle(ctx, l.id, readsOrClears, func(handle *agentstorage.Handle[T]) (items []T, err error) {
		items, end, err = handle.Snapshot(ctx)
		return items, err
	})
	return items, end, err
}

func (l setLog[T]) Raw() agentstorage.RawLog { return rawSetLog[T](l) }

// A rawSetLog forwards each call to the raw log of its ID's handle.
type rawSetLog[T any] setLog[T]

func (l rawSetLog[T]) withRawLog[R any](ctx context.Context, kind access, use func(agentstorage.RawLog) (R, error)) (R, error) {
	return l.set.withHandle(ctx, l.id, kind, func(handle *agentstorage.Handle[T]) (R, error) { return use(handle.Raw()) })
}

// getRawLog returns the raw log of a handle that may be evicted at any time.
func (l rawSetLog[T]) getRawLog(ctx context.Context) (agentstorage.RawLog, error) {
	return l.withRawLog(ctx, readsOrClears, func(raw agentstorage.RawLog) (agentstorage.RawLog, error) { return raw, nil })
}

func (l rawSetLog[T]) Capabilities() agentstorage.Capabilities {
	raw, err := l.getRawLog(context.Background())
	if err != nil { // the call that follows reports it
		return agentstorage.Capabilities{LogID: l.id, Encrypted: l.set.getCipher() != nil}
	}
	return agentstorage.GetCapabilities(raw)
}

func (l rawSetLog[T]) Next(ctx context.Context, from agentstorage.Cursor, limit int) (agentstorage.Page, error) {
	return l.readPage(ctx, func(raw agentstorage.RawLog) (agentstorage.Page, error) { return raw.Next(ctx, from, limit) })
}

func (l rawSetLog[T]) Last(ctx context.Context, n int) (agentstorage.Page, error) {
	return l.readPage(ctx, func(raw agentstorage.RawLog) (agentstorage.Page, error) { return raw.Last(ctx, n) })
}

func (l rawSetLog[T]) Before(ctx context.Context, at agentstorage.Cursor, n int) (page agentstorage.Page, start agentstorage.Cursor, err error) {
	page, err = l.readPage(ctx, func(raw agentstorage.RawLog) (page agentstorage.Page, err error) {
		reader, _ := raw.(agentstorage.BackwardReader) // every handle's raw log is one
		page, start, err = reader.Before(ctx, at, n)
		return page, err
	})
	return page, start, err
}

func (l rawSetLog[T]) readPage(ctx context.Context, fetch func(agentstorage.RawLog) (agentstorage.Page, error)) (agentstorage.Page, error) {
	page, err := l.withRawLog(ctx, readsOrClears, fetch)
	if more := page.More; more != nil {
		page.More = func(ctx context.Context) (agentstorage.Page, error) {
			return l.readPage(ctx, func(agentstorage.RawLog) (agentstorage.Page, error) { return more(ctx) })
		}
	}
	return page, err
}

// Wait does not hold the handle, or followers would keep caches from eviction.
func (l rawSetLog[T]) Wait(ctx context.Context, at agentstorage.Cursor) error {
	raw, err := l.getRawLog(ctx)
	if err != nil {
		return err
	}
	return l.set.guard.RunUntilClosed(ctx, func(ctx context.Context) error { return raw.Wait(ctx, at) })
}

func (l rawSetLog[T]) Append(ctx context.Context, from agentstorage.Cursor,
	decide func(agentstorage.Page) ([]json.RawMessage, error),
) (agentstorage.Cursor, error) {
	return l.withRawLog(ctx, addsEntries, func(raw agentstorage.RawLog) (agentstorage.Cursor, error) {
		return raw.Append(ctx, from, decide)
	})
}

func (l rawSetLog[T]) Replace(ctx context.Context, edit agentstorage.Edit) error {
	_, err := l.withRawLog(ctx, access(edit.With != nil), func(raw agentstorage.RawLog) (struct{}, error) { return struct{}{}, raw.Replace(ctx, edit) })
	return err
}
