// Package kv keeps a log in a key-value store, in Apeira's layout: the key
// <prefix>:head holds the number of the last segment, and <prefix>:seg:0000001
// onward each hold a JSON array of entries.
//
// Any [Backend] will do. The adapters in boltkv and rediskv are also [Atomic],
// which makes the log an [agentstorage.Log] and allows a [Catalog] of many.
package kv

import (
	"context"
	"errors"

	"github.com/agentstorage/agentstorage"
)

// ErrRolledBack reports that the store has lost entries that this handle had
// read or written, as in a restart without persistence. The call changed
// nothing. Each handle reports a loss once; later calls use the log as it now
// is, and a cursor past the loss is agentstorage.ErrConflict.
var ErrRolledBack = errors.New("the store has lost entries")

// New returns a log in backend, which it borrows and never closes. It does no
// I/O, and the log need not be closed.
//
// If backend is [Atomic], the result is an *[agentstorage.Handle]. Otherwise
// it has only the three methods of agentstorage.Storage.
func New[T any](backend Backend, opts ...Option) (agentstorage.Storage[T], error) {
	c, err := newConfig(backend, opts)
	if err != nil {
		return nil, err
	}
	handle, err := newHandle[T](newLog(backend, c))
	if err != nil {
		return nil, err
	}
	if _, isAtomic := backend.(Atomic); !isAtomic {
		return handle.Basic(), nil
	}
	return handle, nil
}

// NewRawLog returns the untyped log beneath [New]. It does no I/O.
func NewRawLog(backend Atomic, opts ...Option) (agentstorage.RawLog, error) {
	c, err := newConfig(backend, opts)
	if err != nil {
		return nil, err
	}
	return newLog(backend, c), nil
}

func newHandle[T any](l *log) (*agentstorage.Handle[T], error) {
	return agentstorage.Typed[T](l, agentstorage.MaxEntrySize(l.maxEntrySize))
}

// Exists distinguishes a log that was never written, or was removed, from one
// that is empty or corrupt. Without [Atomic], Clear removes the log.
func Exists(ctx context.Context, backend Backend, opts ...Option) (bool, error) {
	c, err := newConfig(backend, opts)
	if err != nil {
		return false, err
	}
	return newLog(backend, c).exists(ctx)
}
