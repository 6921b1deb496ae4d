package kv

import (
	"context"
	"iter"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
)

// A Catalog is a [RawCatalog] whose logs have entries of type T.
type Catalog[T any] struct{ raw *RawCatalog }

// Info describes a log of a [Catalog].
type Info struct {
	Name string
	// Modified is when it was last written, by the writer's clock.
	Modified time.Time
}

// NewCatalog returns the catalog at the [Prefix]. The other options apply to
// each log. It borrows backend, and does no I/O.
func NewCatalog[T any](backend Atomic, opts ...Option) (*Catalog[T], error) {
	raw, err := NewRawCatalog(backend, opts...)
	if err != nil {
		return nil, err
	}
	return &Catalog[T]{raw}, nil
}

// maxNameSize leaves room in bbolt's keys for the catalog's prefix and for escapes.
const maxNameSize = 1 << 10

func validateName(name string) error {
	if name == "" || len(name) > maxNameSize {
		return base.Invalidf("kv: a log's name must have 1 to %d bytes, got %d", maxNameSize, len(name))
	}
	return nil
}

// Log returns a new handle on a log. It does no I/O, and need not be closed.
// A handle outlives [Catalog.Remove], and its next append creates the log again.
func (c *Catalog[T]) Log(name string) (*agentstorage.Handle[T], error) {
	if err := validateName(name); err != nil {
		return nil, err
	}
	return newHandle[T](c.raw.newEngine(name).log)
}

// Exists distinguishes a log that was never written, or was removed, from one
// that is empty or corrupt.
func (c *Catalog[T]) Exists(ctx context.Context, name string) (bool, error) {
	if err := validateName(name); err != nil {
		return false, err
	}
	return c.raw.newEngine(name).exists(ctx)
}

// Remove deletes every key of a log, and reports whether there was a log.
//
// Unless idleSince is zero, it keeps a log that was written at or after that
// time, or is written while it runs. A write by Apeira counts from when Remove
// first sees it.
func (c *Catalog[T]) Remove(ctx context.Context, name string, idleSince time.Time) (bool, error) {
	if err := validateName(name); err != nil {
		return false, err
	}
	return c.raw.Remove(ctx, name, idleSince)
}

// List yields the logs whose names start with prefix, in byte order. It reads
// no entries and no key outside the catalog, and the loop may change the logs.
func (c *Catalog[T]) List(ctx context.Context, prefix string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		infos, err := c.raw.listWithoutMetadata(ctx, driver.Query{Prefix: prefix})
		if err != nil {
			yield(Info{}, c.raw.wrapListError(err))
			return
		}
		for _, info := range infos {
			if !yield(Info{Name: info.ID, Modified: info.Modified}, nil) {
				return
			}
		}
	}
}
