package agentstorage

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/rawmode"
)

// A Transform changes each entry on its way to and from storage: it encrypts,
// compresses or redacts. Both methods take and return one JSON value. They are
// called concurrently, must not modify their argument, and must not use the log.
type Transform interface {
	// Encode returns what to store for entry.
	Encode(scope Scope, entry json.RawMessage) (json.RawMessage, error)
	// Decode returns the entry for what is stored.
	Decode(scope Scope, stored json.RawMessage) (json.RawMessage, error)
}

// A Scope tells a [Transform] where a value is stored.
type Scope struct {
	// LogID is the log's ID within its set, or empty for a single log.
	LogID string
	// IsMetadata distinguishes a log's metadata object from its entries.
	IsMetadata bool
}

// A Cipher is a [Transform] that encrypts, such as a keyring of package encrypt.
type Cipher interface {
	Transform
	// Reencrypt returns stored under the current key, or stored itself if that
	// is its key already.
	Reencrypt(scope Scope, stored json.RawMessage) (json.RawMessage, error)
}

// WithTransform returns a view of s in which every entry passes through
// transform, for every function of this package and for Raw. The view has a
// read cache of decoded entries, so keep it for as long as s. It borrows s, and
// need not be closed. The size limit of s applies before and after the transform.
//
// Before its first write the view decodes the log's last entry, and refuses the
// write if that fails, as it does with a wrong key.
// It needs a [Log], and is errors.ErrUnsupported otherwise.
func WithTransform[T any](s Storage[T], transform Transform, opts ...Option) (*Handle[T], error) {
	log, err := requireLog("WithTransform", s)
	if err != nil {
		return nil, err
	}
	if transform == nil {
		return nil, base.Invalidf("WithTransform: transform is nil")
	}
	stored := log.Raw()
	defaults := options{maxEntrySize: getMaxEntrySize(stored), logID: GetCapabilities(stored).LogID, checkKey: true}
	config, err := applyOptions(defaults, opts)
	if err != nil {
		return nil, err
	}
	view := &transformLog{stored: stored, transform: transform, scope: Scope{LogID: config.logID}, maxStoredSize: defaults.maxEntrySize}
	return newHandle[T](view, newAppender(stored, view.encodeEntries), config), nil
}

// A transformLog applies a Transform to the validating log beneath it.
type transformLog struct {
	stored        RawLog
	transform     Transform
	scope         Scope
	maxStoredSize int
}

// withStoredEntries returns the context for a call on the log beneath a transform.
func withStoredEntries(ctx context.Context) context.Context {
	return rawmode.With(ctx, rawmode.AllowEncrypted)
}

func skipsTransforms(ctx context.Context) bool { return rawmode.Get(ctx).Has(rawmode.SkipTransforms) }

func (l *transformLog) Capabilities() Capabilities {
	capabilities := GetCapabilities(l.stored)
	_, isCipher := l.transform.(Cipher)
	capabilities.Encrypted = capabilities.Encrypted || isCipher
	capabilities.Path, capabilities.UnlockedSync = "", false
	return capabilities
}

func (l *transformLog) Next(ctx context.Context, from Cursor, limit int) (Page, error) {
	return l.readPage(ctx, func(ctx context.Context) (Page, error) { return l.stored.Next(ctx, from, limit) })
}

func (l *transformLog) Last(ctx context.Context, n int) (Page, error) {
	return l.readPage(ctx, func(ctx context.Context) (Page, error) { return l.stored.Last(ctx, n) })
}

func (l *transformLog) Before(ctx context.Context, at Cursor, n int) (page Page, start Cursor, err error) {
	page, err = l.readPage(ctx, func(ctx context.Context) (page Page, err error) {
		page, start, err = readPageBefore(ctx, l.stored, at, n)
		return page, err
	})
	return page, start, err
}

func (l *transformLog) readPage(ctx context.Context, fetch func(context.Context) (Page, error)) (Page, error) {
	if skipsTransforms(ctx) {
		return fetch(ctx)
	}
	page, err := fetch(withStoredEntries(ctx))
	if err != nil {
		return Page{}, err
	}
	if more := page.More; more != nil {
		page.More = func(ctx context.Context) (Page, error) { return l.readPage(ctx, more) }
	}
	return l.decodeEntries(page)
}

func (l *transformLog) Wait(ctx context.Context, at Cursor) error { return l.stored.Wait(ctx, at) }

func (l *transformLog) Append(ctx context.Context, from Cursor, decide func(Page) ([]json.RawMessage, error)) (Cursor, error) {
	if skipsTransforms(ctx) {
		return l.stored.Append(ctx, from, decide)
	}
	return l.stored.Append(withStoredEntries(ctx), from, func(stored Page) ([]json.RawMessage, error) {
		page, err := l.decodeEntries(stored)
		if err != nil {
			return nil, err
		}
		entries, err := decide(page)
		if err != nil {
			return nil, err
		}
		return l.encodeEntries(entries)
	})
}

func (l *transformLog) Replace(ctx context.Context, edit Edit) error {
	if skipsTransforms(ctx) {
		return l.stored.Replace(ctx, edit)
	}
	edit.With = mapSequence(edit.With, l.encodeEntry)
	return l.stored.Replace(withStoredEntries(ctx), edit)
}

func (l *transformLog) decodeEntries(page Page) (Page, error) {
	decoded := make([]json.RawMessage, len(page.Entries))
	err := forEachEntry(page, func(i int) (err error) {
		decoded[i], err = l.transform.Decode(l.scope, page.Entries[i])
		return err
	})
	if err != nil {
		return Page{}, err
	}
	page.Entries = decoded
	return page, nil
}

func (l *transformLog) encodeEntries(entries []json.RawMessage) ([]json.RawMessage, error) {
	return mapEntries(entries, l.encodeEntry)
}

func (l *transformLog) encodeEntry(entry json.RawMessage) (json.RawMessage, error) {
	encoded, err := l.transform.Encode(l.scope, entry)
	if err != nil {
		return nil, fmt.Errorf("Transform.Encode: %w", err)
	}
	encoded, err = codec.Normalize(encoded, l.maxStoredSize)
	if err != nil {
		return nil, fmt.Errorf("the result of Transform.Encode: %w", err)
	}
	return encoded, nil
}
