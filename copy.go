package agentstorage

import (
	"context"
	"fmt"

	"github.com/agentstorage/agentstorage/internal/base"
)

var (
	errDestinationNotEmpty = fmt.Errorf("copy: the destination is not empty (%w); clear it or choose another", ErrConflict)
	errPlaintextCopy       = base.Invalidf("copy: the source is encrypted and the destination is not; pass AllowPlaintext to store the entries decrypted")
)

// allEntries is the entry count of [Copy].
const allEntries = -1

// A CopyOption configures [Copy] or [CopyN].
type CopyOption func(*copyOptions)

type copyOptions struct{ allowPlaintext bool }

// AllowPlaintext permits a copy from an encrypted log to one that is not.
func AllowPlaintext() CopyOption { return func(o *copyOptions) { o.allowPlaintext = true } }

// Copy copies the entries of src into dst, which must be empty: it is
// [ErrConflict] otherwise. A failure leaves dst as it was.
//
// Between two [Log]s the entries are streamed and keep their bytes. With any
// other Storage they pass through memory and through T. The entries of an
// encrypted log are decrypted, and encrypted again if dst is encrypted; if it
// is not, the copy needs [AllowPlaintext].
func Copy[T any](ctx context.Context, dst, src Storage[T], opts ...CopyOption) error {
	return copyEntries(ctx, dst, src, allEntries, opts)
}

// CopyN is [Copy] for the first n entries of src: a fork at that point. It is an
// fs.ErrInvalid error if src has fewer.
func CopyN[T any](ctx context.Context, dst, src Storage[T], n int, opts ...CopyOption) error {
	if err := validateEntryCount(n); err != nil {
		return err
	}
	return copyEntries(ctx, dst, src, n, opts)
}

func copyEntries[T any](ctx context.Context, dst, src Storage[T], n int, opts []CopyOption) error {
	var config copyOptions
	for _, opt := range opts {
		opt(&config)
	}
	destination := getRawLog(dst)
	if GetCapabilities(getRawLog(src)).Encrypted && !GetCapabilities(destination).Encrypted && !config.allowPlaintext {
		return errPlaintextCopy
	}
	if destination == nil {
		return copyValues(ctx, dst, src, n)
	}
	last, err := destination.Last(ctx, 1)
	if err != nil {
		return err
	}
	if len(last.Entries) > 0 {
		return errDestinationNotEmpty
	}
	// Reading the first page before dst is locked lets the two be one log.
	first, err := readFirstPage(ctx, src, getMaxEntrySize(destination))
	switch {
	case err != nil:
		return err
	case first.More == nil && len(first.Entries) < n:
		return newShortSourceError(n, len(first.Entries))
	case n == 0 || len(first.Entries) == 0:
		return nil
	}
	entries := streamEntries(ctx, first)
	if n != allEntries {
		entries = takeEntries(entries, n, func(actualCount int) error { return newShortSourceError(n, actualCount) })
	}
	return destination.Replace(ctx, Edit{At: last.End, Exact: true, With: entries})
}

func newShortSourceError(n, actualCount int) error {
	return base.Invalidf("copy: n is %d, and the source has only %d entries", n, actualCount)
}

func copyValues[T any](ctx context.Context, dst, src Storage[T], n int) error {
	existing, err := dst.Read(ctx)
	if err != nil {
		return err
	}
	if len(existing) > 0 {
		return errDestinationNotEmpty
	}
	items, err := src.Read(ctx)
	switch {
	case err != nil:
		return err
	case len(items) < n:
		return newShortSourceError(n, len(items))
	case n != allEntries:
		items = items[:n]
	}
	return dst.Append(ctx, items...)
}

func readFirstPage[T any](ctx context.Context, s Storage[T], maxEntrySize int) (Page, error) {
	if raw := getRawLog(s); raw != nil {
		return raw.Next(ctx, Start, pageSize)
	}
	items, err := s.Read(ctx)
	if err != nil {
		return Page{}, err
	}
	entries, err := encodeItems(items, maxEntrySize)
	return Page{Entries: entries}, err
}
