package logset

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/envelope"
)

const (
	// copyConcurrency overlaps the fsyncs and round trips of several logs.
	copyConcurrency = 8
	copyPageSize    = 1 << 20
	// maxCopyAttempts bounds the retries for a log that is replaced while it is copied.
	maxCopyAttempts = 3
)

var errDiverged = fmt.Errorf("%w: the destination's entries are not the first entries of the source", agentstorage.ErrConflict)

// Copy copies the logs of source to destination with their IDs, entries,
// metadata and Modified times, and returns the number of logs that it changed.
// It is safe beside writers of source. A second run sends only what is new, and
// Copy never deletes a log. It takes the options [Prefix], [OnLog], [Overwrite]
// and [AllowPlaintext].
//
// A destination log has diverged if its entries are not the first entries of
// the source's, as after a write to it or a rewrite of the source. Copy skips
// such a log, and a corrupt one, copies the rest, and then returns
// agentstorage.ErrConflict or ErrCorrupt with the number skipped.
//
// A new log arrives atomically. An existing one is extended a page at a time, so
// after a failure it holds a prefix of the source, which the next run completes.
func Copy[T any](ctx context.Context, destination, source *Set[T], opts ...BulkOption) (copied int, err error) {
	config := newBulkConfig(opts)
	switch {
	case destination == nil || source == nil:
		return 0, base.Invalidf("Copy: destination and source must not be nil")
	case config.dryRun:
		return 0, base.Invalidf("Copy: DryRun is an option of Prune")
	case source.getCipher() != nil && destination.getCipher() == nil && !config.allowPlaintext:
		return 0, base.Invalidf("Copy: the source is encrypted and the destination is not; pass AllowPlaintext to store the logs decrypted")
	}
	var (
		mu                sync.Mutex // guards copied, diverged and corrupt
		diverged, corrupt skippedLogs
	)
	workers, workerCtx := errgroup.WithContext(ctx)
	workers.SetLimit(copyConcurrency)
	for info, listErr := range source.streamStored(workerCtx, config.prefix) {
		if listErr != nil || workerCtx.Err() != nil {
			workers.Go(func() error { return errors.Join(listErr, ctx.Err()) })
			break
		}
		workers.Go(func() error {
			isChanged, err := copyLogWithRetry(workerCtx, destination, source, info.ID, config.overwrite)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case errors.Is(err, agentstorage.ErrConflict):
				diverged.addLog(info.ID, err)
			case errors.Is(err, agentstorage.ErrCorrupt):
				corrupt.addLog(info.ID, err)
			case err != nil:
				return fmt.Errorf("copy log %q: %w", info.ID, err)
			case isChanged:
				copied++
				config.reportLog(info)
			}
			return nil
		})
	}
	err = workers.Wait()
	return copied, errors.Join(err,
		diverged.getError("copy", "they have diverged; pass Overwrite to replace them in the destination"),
		corrupt.getError("copy", "they are corrupt"))
}

func copyLogWithRetry[T any](ctx context.Context, destination, source *Set[T], id string, overwrite bool) (isChanged bool, err error) {
	for range maxCopyAttempts {
		isChanged, err = copyLog(ctx, destination, source, id, overwrite)
		if !errors.Is(err, agentstorage.ErrConflict) || errors.Is(err, errDiverged) {
			break
		}
	}
	return isChanged, err
}

// copyLog writes the entries first and Modified last, so that an equal Modified
// shows a finished copy.
func copyLog[T any](ctx context.Context, destination, source *Set[T], id string, overwrite bool) (isChanged bool, err error) {
	sourceInfo, err := source.Stat(ctx, id)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil // removed since it was listed
	}
	if err != nil {
		return false, err
	}
	destinationInfo, err := destination.Stat(ctx, id)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	// Backends keep times to the microsecond or better.
	isSameTime := sourceInfo.Modified.Sub(destinationInfo.Modified).Abs() < time.Microsecond
	copier := logCopier{destination: rawSetLog[T]{destination, id}, source: rawSetLog[T]{source, id}, overwrite: overwrite}
	isChanged, err = copier.copyEntries(ctx, isSameTime)
	if err != nil || !isChanged && isSameTime && bytes.Equal(sourceInfo.Metadata, destinationInfo.Metadata) {
		return false, err
	}
	metadata, err := destination.encodeMetadata(id, sourceInfo.Metadata)
	if err != nil {
		return false, err
	}
	return true, destination.updateInfo(ctx, id, func(info driver.Info) (driver.Info, error) {
		info.Modified, info.Metadata = sourceInfo.Modified, metadata
		return info, nil
	})
}

// A logCopier brings the entries of one log up to date.
type logCopier struct {
	destination, source agentstorage.RawLog
	overwrite           bool
}

func (c logCopier) copyEntries(ctx context.Context, isSameTime bool) (isChanged bool, err error) {
	last, err := c.destination.Last(ctx, 1)
	switch {
	case c.overwrite && envelope.IsInconclusive(err):
		return true, c.replaceEntries(ctx, agentstorage.Edit{Clear: true})
	case err != nil:
		return false, err
	}
	sourceLast, err := c.source.Last(ctx, 1)
	switch {
	case err != nil:
		return false, err
	case len(last.Entries) == 0 && len(sourceLast.Entries) == 0:
		return false, nil
	case len(last.Entries) == 0:
		return true, c.replaceEntries(ctx, agentstorage.Edit{At: last.End, Exact: true})
	case isSameTime && len(sourceLast.Entries) == 1 && isSameEntry(last.Entries[0], sourceLast.Entries[0]):
		return false, nil
	}
	isChanged, err = c.appendNewEntries(ctx)
	if c.overwrite && errors.Is(err, errDiverged) {
		return true, c.replaceEntries(ctx, agentstorage.Edit{Clear: true})
	}
	return isChanged, err
}

// replaceEntries applies edit with all the entries of the source.
func (c logCopier) replaceEntries(ctx context.Context, edit agentstorage.Edit) error {
	reader, err := newEntryReader(ctx, c.source)
	if err != nil {
		return err
	}
	edit.With = func(yield func(json.RawMessage, error) bool) {
		for {
			entry, err := reader.readEntry(ctx)
			if entry == nil && err == nil || !yield(entry, err) || err != nil {
				return
			}
		}
	}
	return c.destination.Replace(ctx, edit)
}

// appendNewEntries compares the destination with the source, and appends the rest.
func (c logCopier) appendNewEntries(ctx context.Context) (isChanged bool, err error) {
	destination, err := newEntryReader(ctx, c.destination)
	if err != nil {
		return false, err
	}
	source, err := newEntryReader(ctx, c.source)
	if err != nil {
		return false, err
	}
	if err := skipCommonPrefix(ctx, destination, source); err != nil {
		return false, err
	}
	for end := destination.page.End; ; isChanged = true {
		entries, err := source.readRestOfPage(ctx)
		if err != nil || len(entries) == 0 {
			return isChanged, err
		}
		end, err = c.destination.Append(ctx, end, func(appended agentstorage.Page) ([]json.RawMessage, error) {
			if len(appended.Entries) > 0 {
				return nil, driver.ErrNotAtEnd
			}
			return entries, nil
		})
		if err != nil {
			return isChanged, err
		}
	}
}

// skipCommonPrefix reads all of destination, and as many entries of source.
func skipCommonPrefix(ctx context.Context, destination, source *entryReader) error {
	for {
		copiedEntry, err := destination.readEntry(ctx)
		if err != nil || copiedEntry == nil {
			return err
		}
		sourceEntry, err := source.readEntry(ctx)
		if err != nil {
			return err
		}
		if !isSameEntry(copiedEntry, sourceEntry) {
			return errDiverged
		}
	}
}

// isSameEntry ignores white space, which a copy does not keep.
func isSameEntry(a, b json.RawMessage) bool {
	if bytes.Equal(a, b) {
		return true
	}
	compactA, errA := codec.Normalize(a, len(a))
	compactB, errB := codec.Normalize(b, len(b))
	return errA == nil && errB == nil && bytes.Equal(compactA, compactB)
}

// An entryReader pulls the entries that a log held when the reader was created.
type entryReader struct {
	page agentstorage.Page // its Entries are those not yet returned
}

func newEntryReader(ctx context.Context, raw agentstorage.RawLog) (*entryReader, error) {
	page, err := raw.Next(ctx, agentstorage.Start, copyPageSize)
	return &entryReader{page: page}, err
}

// readEntry returns nil at the end.
func (r *entryReader) readEntry(ctx context.Context) (json.RawMessage, error) {
	entries, err := r.readRestOfPage(ctx)
	if len(entries) == 0 {
		return nil, err
	}
	r.page.Entries = entries[1:]
	return entries[0], nil
}

// readRestOfPage returns no entries at the end.
func (r *entryReader) readRestOfPage(ctx context.Context) (entries []json.RawMessage, err error) {
	for len(r.page.Entries) == 0 && r.page.More != nil {
		r.page, err = r.page.More(ctx)
		if err != nil {
			return nil, err
		}
	}
	entries, r.page.Entries = r.page.Entries, nil
	return entries, nil
}
