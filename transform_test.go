package agentstorage_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/encrypt"
	"github.com/agentstorage/agentstorage/mem"
)

var errForbidden = errors.New("forbidden text")

// A testTransform redacts, and misbehaves for some entries.
type testTransform struct{ decodeCount atomic.Int64 }

func (*testTransform) Encode(_ agentstorage.Scope, entry json.RawMessage) (json.RawMessage, error) {
	switch string(entry) {
	case `"forbidden"`:
		return nil, errForbidden
	case `"malformed"`:
		return []byte("{\n"), nil
	case `"growing"`:
		return []byte(`"` + strings.Repeat("x", 1000) + `"`), nil
	}
	return bytes.ReplaceAll(entry, []byte("secret"), []byte("***")), nil
}

func (x *testTransform) Decode(_ agentstorage.Scope, stored json.RawMessage) (json.RawMessage, error) {
	x.decodeCount.Add(1)
	return stored, nil
}

func withTransform[T any](t *testing.T, log agentstorage.Storage[T], transform agentstorage.Transform) *agentstorage.Handle[T] {
	view, err := agentstorage.WithTransform(log, transform)
	require.NoError(t, err)
	return view
}

func newKeyring(t *testing.T) *encrypt.Keyring {
	keys, err := encrypt.NewKeyring(encrypt.GenerateKey())
	require.NoError(t, err)
	return keys
}

func TestWithTransform_AppliesToEveryWrite(t *testing.T) {
	ctx, source := t.Context(), mem.New[string]()
	require.NoError(t, source.Append(ctx, "secret"))
	for name, write := range map[string]func(agentstorage.Log[string]) error{
		"Append": func(log agentstorage.Log[string]) error { return log.Append(ctx, "secret") },
		"Compact": func(log agentstorage.Log[string]) error {
			return agentstorage.Compact(ctx, log, agentstorage.Start, "secret")
		},
		"Copy": func(log agentstorage.Log[string]) error { return agentstorage.Copy(ctx, log, source) },
		"AppendIf": func(log agentstorage.Log[string]) error {
			_, err := agentstorage.AppendIf(ctx, log, agentstorage.Start, "secret")
			return err
		},
		"AppendOnce": func(log agentstorage.Log[string]) error {
			_, err := agentstorage.AppendOnce(ctx, log, strings.ToLower, "secret")
			return err
		},
	} {
		stored := mem.New[string]()
		encrypted := withTransform(t, stored, newKeyring(t))
		require.NoError(t, write(withTransform(t, encrypted, new(testTransform))), name)
		assert.Equal(t, []string{"***"}, readItems(t, encrypted), name)
		_, err := stored.Read(ctx)
		assert.ErrorIs(t, err, agentstorage.ErrEncrypted, name)
	}
}

func TestWithTransform_IsBelowReadCache(t *testing.T) {
	transform := new(testTransform)
	view := withTransform(t, mem.New[int](), transform)
	for i := range 5 {
		require.NoError(t, view.Append(t.Context(), i))
		require.Len(t, readItems(t, view), i+1)
	}
	assert.EqualValues(t, 5, transform.decodeCount.Load())
}

func TestWithTransform_FailureAffectsOneCallerOfGroupCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := &spy{RawLog: newTable(), onNext: func() {}, onWrite: func() {}}
		unlocked := make(chan struct{})
		backend.onLock = func() { <-unlocked }
		stored, err := agentstorage.Typed[string](backend, agentstorage.MaxEntrySize(100))
		require.NoError(t, err)
		view := withTransform(t, stored, new(testTransform))
		valid := startUntilBlocked(func() error { return view.Append(t.Context(), "a") })
		assert.ErrorIs(t, view.Append(t.Context(), "lost", "forbidden"), errForbidden)
		assert.ErrorContains(t, view.Append(t.Context(), "malformed"), "the result of Transform.Encode")
		assert.ErrorIs(t, view.Append(t.Context(), "growing"), agentstorage.ErrTooLarge)
		close(unlocked)
		require.NoError(t, <-valid)
		assert.Equal(t, []string{"a"}, readItems(t, view))
	})
}

func TestWithTransform_Capabilities(t *testing.T) {
	backend := &transactionalLog{RawLog: newTable(), capabilities: agentstorage.Capabilities{GroupCommit: true, Path: "a.jsonl"}}
	stored, err := agentstorage.Typed[int](backend, agentstorage.LogID("a"), agentstorage.MaxEntrySize(100))
	require.NoError(t, err)
	expected := agentstorage.Capabilities{GroupCommit: true, MaxEntrySize: 100, LogID: "a", Encrypted: true}
	assert.Equal(t, expected, agentstorage.GetCapabilities(withTransform(t, stored, newKeyring(t)).Raw()))
	assert.Equal(t, "a.jsonl", agentstorage.GetCapabilities(stored.Raw()).Path)
}

func TestWithTransform_InvalidArguments(t *testing.T) {
	_, err := agentstorage.WithTransform(mem.New[int](), nil)
	assert.ErrorIs(t, err, fs.ErrInvalid)
	_, err = agentstorage.WithTransform(mem.New[int]().Basic(), new(testTransform))
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestCopy_FromEncryptedLog(t *testing.T) {
	source, encrypted, plain := withTransform(t, mem.New[int](), newKeyring(t)), withTransform(t, mem.New[int](), newKeyring(t)), mem.New[int]()
	require.NoError(t, source.Append(t.Context(), 1, 2))
	require.NoError(t, agentstorage.Copy(t.Context(), encrypted, source))
	assert.ErrorContains(t, agentstorage.CopyN(t.Context(), plain, encrypted, 1), "AllowPlaintext")
	assert.ErrorContains(t, agentstorage.Copy(t.Context(), plain, encrypted.Basic()), "AllowPlaintext")
	require.NoError(t, agentstorage.Copy(t.Context(), plain, encrypted, agentstorage.AllowPlaintext()))
	assert.Equal(t, []int{1, 2}, readItems(t, plain))
}

func TestAppend_TextThatResemblesCiphertext(t *testing.T) {
	const text = "$agentstorage-encrypted:v1:typed by a user"
	for _, log := range []agentstorage.Log[string]{mem.New[string](), withTransform(t, mem.New[string](), newKeyring(t))} {
		require.NoError(t, log.Append(t.Context(), text))
		_, err := log.Raw().Append(t.Context(), agentstorage.End, func(agentstorage.Page) ([]json.RawMessage, error) {
			return []json.RawMessage{[]byte(`"` + text + `"`)}, nil
		})
		require.NoError(t, err)
		assert.Equal(t, []string{text, text}, readItems(t, log))
	}
}
