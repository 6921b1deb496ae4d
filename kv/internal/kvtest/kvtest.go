// Package kvtest holds what the tests of package kv and its adapters share.
package kvtest

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/conformance"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/internal/layout"
)

var prefixCount atomic.Int64

// Prefix returns a prefix that no other test has.
func Prefix() string { return fmt.Sprintf("log%d", prefixCount.Add(1)) }

// Opener opens one log, through each of the backends in turn.
func Opener(prefix string, segmentSize int, backends ...kv.Backend) conformance.Opener[agentstorage.Entry] {
	var openCount atomic.Int64
	return func() (agentstorage.Storage[agentstorage.Entry], error) {
		return kv.New[agentstorage.Entry](backends[int(openCount.Add(1))%len(backends)], kv.Prefix(prefix), kv.SegmentSize(segmentSize))
	}
}

// Conformance runs the log suite on backends that all reach one store.
func Conformance(t *testing.T, segmentSize int, backends []kv.Backend, opts ...conformance.Option) {
	backend := backends[0]
	for _, corrupt := range []func(ctx context.Context, prefix string) error{
		func(ctx context.Context, prefix string) error { return backend.RemoveItem(ctx, prefix+layout.Head) },
		func(ctx context.Context, prefix string) error {
			return backend.RemoveItem(ctx, layout.Segment(prefix, 2))
		},
		func(ctx context.Context, prefix string) error {
			return backend.SetItem(ctx, prefix+layout.Head, []byte("three"))
		},
		func(ctx context.Context, prefix string) error {
			return backend.SetItem(ctx, prefix+layout.Head, []byte("999999999"))
		},
		func(ctx context.Context, prefix string) error {
			return backend.SetItem(ctx, layout.Segment(prefix, 3), []byte(`[{"id":`))
		},
	} {
		opts = append(opts, conformance.Damage(func(t *testing.T) (conformance.Opener[agentstorage.Entry], func() error) {
			prefix := Prefix()
			return Opener(prefix, segmentSize, backends...), func() error { return corrupt(t.Context(), prefix) }
		}))
	}
	if _, ok := backend.(kv.Atomic); ok {
		opts = append(opts, conformance.RequireLog(), conformance.RequireExtensions())
	}
	conformance.Run(t, func(*testing.T) conformance.Opener[agentstorage.Entry] {
		return Opener(Prefix(), segmentSize, backends...)
	}, opts...)
}

// Strings returns a log of strings.
func Strings(t testing.TB, backend kv.Backend, opts ...kv.Option) agentstorage.Storage[string] {
	t.Helper()
	log, err := kv.New[string](backend, opts...)
	require.NoError(t, err)
	return log
}

// Holds checks a log's entries.
func Holds(t testing.TB, log agentstorage.Storage[string], expected ...string) {
	t.Helper()
	actual, err := log.Read(t.Context())
	require.NoError(t, err)
	require.Equal(t, append([]string{}, expected...), append([]string{}, actual...))
}
