package kvsuite

import (
	"bytes"
	"context"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/boltkv"
)

// A faultyBackend is a correct backend with one fault, named for the case that finds it.
type faultyBackend struct {
	kv.Atomic
	fault     string
	buffer    []byte
	callCount atomic.Int64
}

func (b *faultyBackend) mapKey(key string) string {
	if b.fault == "Keys" {
		return strings.ToLower(key)
	}
	return key
}

func (b *faultyBackend) GetItem(ctx context.Context, key string) ([]byte, bool, error) {
	value, ok, err := b.Atomic.GetItem(ctx, b.mapKey(key))
	switch {
	case b.fault == "Owned":
		b.buffer = append(b.buffer[:0], value...)
		value = b.buffer
	case b.fault == "Concurrent" && len(value) > 100 && b.callCount.Add(1) == 20:
		clear(value[100:])
	}
	return value, ok, err
}

func (b *faultyBackend) SetItem(ctx context.Context, key string, value []byte) error {
	if b.fault == "Values" {
		value = value[:min(len(value), 1<<20)]
	}
	return b.Atomic.SetItem(ctx, b.mapKey(key), value)
}

func (b *faultyBackend) RemoveItem(ctx context.Context, key string) error {
	if b.fault == "SetAndRemove" {
		return b.SetItem(ctx, key, nil)
	}
	return b.Atomic.RemoveItem(ctx, b.mapKey(key))
}

func (b *faultyBackend) Get(ctx context.Context, spans []kv.Span, limit int) ([]kv.Part, error) {
	parts, err := b.Atomic.Get(ctx, spans, limit)
	if b.fault == "Spans" {
		for i := range parts {
			parts[i].Size = len(parts[i].Data)
		}
	}
	return parts, err
}

func (b *faultyBackend) Write(ctx context.Context, w kv.Write) (bool, error) {
	switch {
	case b.fault == "Ops" && w.Ops[0].Kind == kv.Patch:
		w.Ops[0].Offset++
	case b.fault == "Checks":
		w.If = w.If[:1]
	case b.fault == "Isolation" && bytes.Equal(w.Ops[0].Value, []byte("9")):
		w.Ops = w.Ops[:1]
	case b.fault == "Index":
		w.Drop = false
	}
	return b.Atomic.Write(ctx, w)
}

func (b *faultyBackend) ListRange(ctx context.Context, index, prefix, after string, limit int) ([]string, error) {
	if b.fault == "IndexRange" {
		after = ""
	}
	return b.Atomic.(kv.RangeLister).ListRange(ctx, index, prefix, after, limit)
}

func TestRun_EachCaseFindsItsFault(t *testing.T) {
	for _, test := range cases {
		t.Run(test.name, func(t *testing.T) {
			for _, fault := range []string{"", test.name} {
				correct, err := boltkv.Open(filepath.Join(t.TempDir(), "test.db"))
				require.NoError(t, err)
				err = test.runOn(t.Context(), &faultyBackend{Atomic: correct, fault: fault})
				require.NoError(t, correct.Close())
				require.Equal(t, fault != "", err != nil, "with the fault %q: %v", fault, err)
			}
		})
	}
}
