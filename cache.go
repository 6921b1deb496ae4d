package agentstorage

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/deepcopy"
	"github.com/agentstorage/agentstorage/internal/envelope"
	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

// A readCache lets a repeated Read fetch only the new entries.
type readCache[T any] struct {
	fetchMutex    syncutil.Mutex        // held while fetching, so that readers share the work
	lastLockError atomic.Pointer[error] // the latest ErrLocked
	latest        atomic.Pointer[cachedLog[T]]
	memorySize    atomic.Int64
}

// A cachedLog is the log up to a cursor. It holds values if T can be cloned,
// and JSON otherwise. Later versions extend its slices but never change them.
type cachedLog[T any] struct {
	chunks     [][]T // not one slice, since moving a huge one stalls the garbage collector
	entries    []json.RawMessage
	entryCount int
	jsonSize   int
	end        Cursor
}

func (c *readCache[T]) reset() {
	c.latest.Store(nil)
	c.memorySize.Store(0)
}

// readAll returns every entry as a value that the caller owns.
func (c *readCache[T]) readAll(ctx context.Context, backend RawLog, maxEntrySize int) ([]T, Cursor, error) {
	cached, fetchedPages, err := c.fetchNewEntries(ctx, backend, maxEntrySize)
	if err != nil {
		return nil, Start, err
	}
	items := make([]T, cached.entryCount)
	oldCount := len(items)
	for _, fetched := range slices.Backward(fetchedPages) {
		oldCount -= len(fetched)
		copy(items[oldCount:], fetched)
	}
	if err := cached.copyPrefix(items[:oldCount]); err != nil {
		return nil, Start, err
	}
	return items, cached.end, nil
}

// fetchNewEntries brings the cache up to date. It also returns the values of the
// new entries, a page at a time, which the caller owns.
func (c *readCache[T]) fetchNewEntries(ctx context.Context, backend RawLog, maxEntrySize int) (cachedLog[T], [][]T, error) {
	var cached cachedLog[T]
	lockErrorOnArrival := c.lastLockError.Load()
	if err := c.fetchMutex.Lock(ctx); err != nil {
		return cached, nil, err
	}
	defer c.fetchMutex.Unlock()
	// Queued readers share one lock timeout; otherwise each would add its own.
	if lockError := c.lastLockError.Load(); lockError != lockErrorOnArrival {
		return cached, nil, *lockError
	}
	if latest := c.latest.Load(); latest != nil {
		cached = *latest
	}
	fetchedPages, err := cached.readToEnd(ctx, backend, 4*pageSize, maxEntrySize)
	if errors.Is(err, ErrConflict) {
		// One unlimited page cannot conflict with another replacement.
		c.reset()
		cached = cachedLog[T]{}
		fetchedPages, err = cached.readToEnd(ctx, backend, 0, maxEntrySize)
	}
	if errors.Is(err, ErrLocked) {
		c.lastLockError.Store(new(err))
	}
	if err != nil {
		return cached, nil, err
	}
	c.latest.Store(&cached)
	c.memorySize.Store(codec.For[T]().Footprint(cached.entryCount, cached.jsonSize))
	return cached, fetchedPages, nil
}

func (l *cachedLog[T]) readToEnd(ctx context.Context, backend RawLog, limit, maxEntrySize int) (fetchedPages [][]T, err error) {
	for page, err := range prefetchPages(ctx, backend, l.end, limit) {
		if err == nil && len(fetchedPages) > 0 {
			err = ctx.Err() // a local backend checks ctx only when it waits
		}
		if err != nil {
			return nil, err
		}
		items, err := l.addPage(page, maxEntrySize)
		if err != nil {
			return nil, err
		}
		fetchedPages = append(fetchedPages, items)
	}
	return fetchedPages, nil
}

// addPage validates and caches a page, and returns its values.
func (l *cachedLog[T]) addPage(page Page, maxEntrySize int) ([]T, error) {
	itemCodec, copier := codec.For[T](), deepcopy.For[T]()
	items := make([]T, len(page.Entries))
	var retained []T
	if itemCodec.CanClone() {
		retained = make([]T, len(items))
	} else {
		l.entries = append(l.entries, page.Entries...)
	}
	err := forEachEntry(page, func(i int) error {
		if envelope.IsEncrypted(page.Entries[i]) {
			return ErrEncrypted
		}
		err := itemCodec.Decode(page.Entries[i], &items[i], maxEntrySize)
		if err == nil && retained != nil {
			copier.Retain(&retained[i], &items[i], page.Entries[i])
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	l.addValues(retained)
	l.entryCount += len(items)
	l.jsonSize += rawjson.GetTotalSize(page.Entries)
	l.end = page.End
	return items, nil
}

func (l *cachedLog[T]) addValues(values []T) {
	const chunkLength = 4096 // enough to be worth cloning on all cores
	last := len(l.chunks) - 1
	switch {
	case len(values) == 0:
	case last >= 0 && len(l.chunks[last]) < chunkLength:
		l.chunks = append(l.chunks[:last:last], append(l.chunks[last], values...))
	default:
		l.chunks = append(l.chunks, values)
	}
}

// copyPrefix fills items with deep copies of the first entries.
func (l *cachedLog[T]) copyPrefix(items []T) error {
	if !codec.For[T]().CanClone() {
		return decodePageInto(items, Page{Entries: l.entries[:len(items)]})
	}
	for i := 0; len(items) > 0; i++ {
		chunk := l.chunks[i][:min(len(l.chunks[i]), len(items))]
		deepcopy.For[T]().CopySlice(items, chunk, l.jsonSize/l.entryCount*len(chunk))
		items = items[len(chunk):]
	}
	return nil
}
