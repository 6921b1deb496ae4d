// Package logset keeps many logs by ID, such as one for each conversation, on
// a backend that one configuration string chooses.
//
// An ID is any non-empty UTF-8 text of up to [MaxIDSize] bytes, and may come
// straight from a client: no two share a log, and none reaches outside the set.
package logset

import (
	"context"
	"fmt"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

// MaxIDSize is the longest ID, in bytes.
const MaxIDSize = driver.MaxIDSize

var errReadOnly = fmt.Errorf("%w: the set was opened with ReadOnly", fs.ErrPermission)

// A Set is an open set of logs. It is safe for concurrent use, and any number
// of processes may share one on a backend that allows it.
type Set[T any] struct {
	catalog        driver.Catalog
	releaseCatalog func() error
	transform      agentstorage.Transform // may be nil
	keyPrefix      string
	readOnly       bool
	guard          *syncutil.CloseGuard // every call on the set or its logs holds it
	handles        *handleCache[T]

	keyCheckMutex syncutil.Mutex // held during checkSetKey, so that callers share the work
	isKeyChecked  atomic.Bool
}

func newSet[T any](catalog driver.Catalog, config config, releaseCatalog func() error) *Set[T] {
	openHandle := func(id string) (*agentstorage.Handle[T], error) {
		raw, err := catalog.OpenLog(id)
		if err != nil {
			return nil, err
		}
		return newHandle[T](raw, config, agentstorage.LogID(id))
	}
	return &Set[T]{
		catalog:        catalog,
		releaseCatalog: releaseCatalog,
		transform:      config.getTransform(),
		keyPrefix:      config.keyPrefix,
		readOnly:       config.ReadOnly,
		guard:          syncutil.NewCloseGuard(),
		handles:        newHandleCache(openHandle, config.cacheBudget),
	}
}

// Log returns the log with an ID, which is empty until it is first written. An
// invalid ID is an fs.ErrInvalid error.
//
// The call does no I/O. Its result needs no closing, and is usable until the
// set is closed, whatever is evicted or removed meanwhile. All the results for
// one ID share a read cache and their commits.
func (s *Set[T]) Log(id string) (agentstorage.Log[T], error) {
	if err := driver.ValidateID(id); err != nil {
		return nil, err
	}
	if s.guard.IsClosed() {
		return nil, agentstorage.ErrClosed
	}
	return setLog[T]{s, id}, nil
}

// Remove permanently deletes a log and its metadata, even if they are corrupt:
// no file or key of it remains. A later append starts a new log. It is not an
// error if there is no such log.
func (s *Set[T]) Remove(ctx context.Context, id string) error {
	if err := driver.ValidateID(id); err != nil {
		return err
	}
	_, err := s.removeLog(ctx, id, time.Time{})
	return err
}

func (s *Set[T]) removeLog(ctx context.Context, id string, idleSince time.Time) (bool, error) {
	if err := s.acquireForWrite(ctx); err != nil {
		return false, err
	}
	defer s.guard.Release()
	defer s.handles.evictIfUnused(id)
	return s.catalog.Remove(ctx, id, idleSince)
}

// acquireForWrite is guard.Acquire for a call that changes the catalog.
func (s *Set[T]) acquireForWrite(ctx context.Context) error {
	if s.readOnly {
		return errReadOnly
	}
	return s.guard.Acquire(ctx)
}

// Close waits for the calls in progress, and releases the backend unless the
// set came from [New]. Later calls on the set or its logs fail with
// agentstorage.ErrClosed, except that closing again does nothing.
func (s *Set[T]) Close() error {
	isFirst := s.guard.Close()
	if !isFirst {
		return nil
	}
	s.handles.evictAll()
	return s.releaseCatalog()
}
