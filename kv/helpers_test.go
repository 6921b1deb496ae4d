package kv_test

import (
	"bytes"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/agentstorage/agentstorage/kv/boltkv"
)

// A mapBackend has only the three methods of kv.Backend.
type mapBackend struct {
	mu     sync.Mutex
	values map[string][]byte
}

func newMapBackend() *mapBackend { return &mapBackend{values: map[string][]byte{}} }

func (b *mapBackend) GetItem(_ context.Context, key string) ([]byte, bool, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	value, found := b.values[key]
	return bytes.Clone(value), found, nil
}

func (b *mapBackend) SetItem(_ context.Context, key string, value []byte) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.values[key] = bytes.Clone(value)
	return nil
}

func (b *mapBackend) RemoveItem(_ context.Context, key string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.values, key)
	return nil
}

func (b *mapBackend) listKeys() []string { return slices.Sorted(maps.Keys(b.values)) }

// An interceptedBackend passes each call to intercept, which decides whether and
// when to apply it.
type interceptedBackend struct {
	*mapBackend
	// mapKey, if not nil, translates a key for the mapBackend.
	mapKey    func(key string) string
	intercept func(method, key string, apply func()) error
}

func (b *interceptedBackend) call(method, key string, apply func(key string)) error {
	if b.mapKey != nil {
		key = b.mapKey(key)
	}
	return b.intercept(method, key, func() { apply(key) })
}

func (b *interceptedBackend) GetItem(ctx context.Context, key string) (value []byte, found bool, err error) {
	err = b.call("get", key, func(key string) { value, found, _ = b.mapBackend.GetItem(ctx, key) })
	return value, found, err
}

func (b *interceptedBackend) SetItem(ctx context.Context, key string, value []byte) error {
	return b.call("set", key, func(key string) { _ = b.mapBackend.SetItem(ctx, key, value) })
}

func (b *interceptedBackend) RemoveItem(ctx context.Context, key string) error {
	return b.call("remove", key, func(key string) { _ = b.mapBackend.RemoveItem(ctx, key) })
}

// openBolt returns a kv.Atomic that does not fsync.
func openBolt(t testing.TB) *boltkv.Backend {
	db, err := bbolt.Open(filepath.Join(t.TempDir(), "logs.db"), 0o600, &bbolt.Options{NoSync: true})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return boltkv.New(db)
}
