package agentstorage

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/codec"
)

// A Handle is an open [Log]. It is safe for concurrent use.
type Handle[T any] struct {
	// A handle has two paths to its backend, and both pass the gate. Values go
	// through the codec, which validates as it encodes and decodes. Raw JSON
	// goes through a validatingLog.
	backend RawLog
	gate    *gate
	raw     *validatingLog

	appender     *appender
	cache        readCache[T]
	maxEntrySize int
	onClose      func() error // may be nil
}

var _ Log[Entry] = (*Handle[Entry])(nil)

// An entryTypeBinder is a backend whose error messages depend on whether JSON
// fits the log's type.
type entryTypeBinder interface {
	BindEntryType(fitsType func(entry json.RawMessage) bool)
}

// Typed turns a log of raw JSON into a [Log] of T. It supplies what every
// backend needs: encoding, the limits, a read cache and, with
// [Capabilities.GroupCommit], one commit for concurrent appends. Large reads
// decode on all cores, so an UnmarshalJSON method in T may run on several
// values at once.
func Typed[T any](raw RawLog, opts ...Option) (*Handle[T], error) {
	if raw == nil {
		return nil, base.Invalidf("Typed: the RawLog is nil")
	}
	defaults := options{maxEntrySize: base.DefaultMaxEntrySize}
	if closer, ok := raw.(io.Closer); ok {
		defaults.onClose = closer.Close
	}
	config, err := applyOptions(defaults, opts)
	if err != nil {
		return nil, err
	}
	if binder, ok := raw.(entryTypeBinder); ok {
		binder.BindEntryType(fitsType[T])
	}
	return newHandle[T](raw, newAppender(raw, nil), config), nil
}

func fitsType[T any](entry json.RawMessage) bool {
	var value T
	return !errors.Is(codec.For[T]().Decode(entry, &value, noSizeLimit), ErrDecode)
}

func newHandle[T any](backend RawLog, appender *appender, config options) *Handle[T] {
	gate := newGate(backend, config)
	return &Handle[T]{
		backend:      backend,
		gate:         gate,
		raw:          &validatingLog{backend: backend, gate: gate, maxEntrySize: config.maxEntrySize, logID: config.logID},
		appender:     appender,
		maxEntrySize: config.maxEntrySize,
		onClose:      config.onClose,
	}
}

// Append implements [Storage]. If ctx ends while the call still waits for a
// commit, nothing is written; once in a commit, it gets that commit's result.
func (h *Handle[T]) Append(ctx context.Context, items ...T) error {
	if err := h.gate.Acquire(ctx); err != nil {
		return err
	}
	defer h.gate.Release()
	entries, err := encodeItems(items, h.maxEntrySize)
	if err != nil || len(entries) == 0 {
		return err
	}
	if err := h.gate.checkWrite(ctx); err != nil {
		return err
	}
	if err := h.appender.appendEntries(ctx, entries); err != nil {
		return err
	}
	h.gate.confirmKey()
	return nil
}

// Clear implements [Storage].
func (h *Handle[T]) Clear(ctx context.Context) error {
	if err := h.raw.Replace(ctx, Edit{Clear: true}); err != nil {
		return err
	}
	h.cache.reset()
	return nil
}

// Read implements [Storage].
func (h *Handle[T]) Read(ctx context.Context) ([]T, error) {
	items, _, err := h.Snapshot(ctx)
	return items, err
}

// Snapshot implements [Log].
func (h *Handle[T]) Snapshot(ctx context.Context) ([]T, Cursor, error) {
	if err := h.gate.Acquire(ctx); err != nil {
		return nil, Start, err
	}
	defer h.gate.Release()
	items, end, err := h.cache.readAll(ctx, h.backend, h.maxEntrySize)
	if len(items) > 0 {
		h.gate.confirmKey()
	}
	return items, end, err
}

// Raw implements [Log].
func (h *Handle[T]) Raw() RawLog { return h.raw }

// CacheSize estimates the bytes that the handle holds to make the next Read
// cheap. It is 0 until the first one.
func (h *Handle[T]) CacheSize() int64 { return h.cache.memorySize.Load() }

// Close waits for the calls in progress, frees the cache, and closes the
// [RawLog] if that is an io.Closer. Later calls fail with [ErrClosed], except
// that closing again does nothing.
func (h *Handle[T]) Close() error {
	isFirst := h.gate.Close()
	h.cache.reset()
	if !isFirst || h.onClose == nil {
		return nil
	}
	return h.onClose()
}

// Basic returns h without the [Log] extension. It is for a backend whose
// conditional writes do not hold against every writer, and so must not be
// offered. [All], [Tail] and [Copy] stay as cheap and exact as on h.
func (h *Handle[T]) Basic() Storage[T] { return basicStorage[T]{h} }

type basicStorage[T any] struct{ handle *Handle[T] }

func (b basicStorage[T]) Append(ctx context.Context, items ...T) error {
	return b.handle.Append(ctx, items...)
}

func (b basicStorage[T]) Clear(ctx context.Context) error { return b.handle.Clear(ctx) }

func (b basicStorage[T]) Read(ctx context.Context) ([]T, error) { return b.handle.Read(ctx) }
