package encrypt_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/encrypt"
	"github.com/agentstorage/agentstorage/mem"
)

var oldKey, newKey = bytes.Repeat([]byte{0xa1}, encrypt.KeySize), bytes.Repeat([]byte{0xb2}, encrypt.KeySize)

func newKeyring(t *testing.T, currentKey []byte, olderKeys ...[]byte) *encrypt.Keyring {
	keys, err := encrypt.NewKeyring(currentKey, olderKeys...)
	require.NoError(t, err)
	return keys
}

func TestKeyring_DecodesGoldenFile(t *testing.T) {
	golden, err := os.ReadFile("testdata/golden/v1.jsonl")
	require.NoError(t, err)
	lines := bytes.Fields(golden)
	for i, scope := range []agentstorage.Scope{{}, {LogID: "user-7/chat"}, {LogID: "user-7/chat", IsMetadata: true}} {
		entry, err := newKeyring(t, newKey, oldKey).Decode(scope, lines[i])
		require.NoError(t, err)
		assert.Equal(t, `{"text":"hello"}`, string(entry))
	}
}

func TestKeyring_RefusesModifiedOrMovedEntry(t *testing.T) {
	keys, scope := newKeyring(t, oldKey), agentstorage.Scope{LogID: "a"}
	stored, err := keys.Encode(scope, []byte(`"hello"`))
	require.NoError(t, err)
	again, err := keys.Encode(scope, []byte(`"hello"`))
	require.NoError(t, err)
	assert.NotEqual(t, stored, again)

	for i := range stored {
		_, err := keys.Decode(scope, stored[:i])
		require.Error(t, err, "truncated to %d bytes", i)
		for bit := range 8 {
			modified := bytes.Clone(stored)
			modified[i] ^= 1 << bit
			_, err := keys.Decode(scope, modified)
			require.Error(t, err, "byte %d, bit %d", i, bit)
		}
	}
	for _, other := range []agentstorage.Scope{{}, {LogID: "b"}, {LogID: "a", IsMetadata: true}} {
		_, err := keys.Decode(other, stored)
		assert.ErrorIs(t, err, agentstorage.ErrCorrupt)
	}
	_, err = newKeyring(t, newKey).Decode(scope, stored)
	assert.ErrorIs(t, err, encrypt.ErrWrongKey)
}

func TestKeyring_RefusesPlainLog(t *testing.T) {
	plain := mem.New[string]()
	require.NoError(t, plain.Append(t.Context(), "plain"))
	secure, err := agentstorage.WithTransform(plain, newKeyring(t, oldKey))
	require.NoError(t, err)
	_, err = secure.Read(t.Context())
	assert.ErrorIs(t, err, encrypt.ErrPlaintext)
	assert.ErrorIs(t, secure.Append(t.Context(), "lost"), encrypt.ErrPlaintext)
}

func TestNewKeyring_InvalidKeys(t *testing.T) {
	_, err := encrypt.NewKeyring(newKey, []byte("short"))
	assert.ErrorIs(t, err, fs.ErrInvalid)
	assert.ErrorContains(t, err, "key 2 must be 32 bytes long, got 5")
	for _, keys := range []*encrypt.Keyring{nil, {}} {
		_, err = keys.Encode(agentstorage.Scope{}, []byte("1"))
		assert.ErrorIs(t, err, fs.ErrInvalid)
	}
}

func TestKeyring_PrintsNoKey(t *testing.T) {
	keys := newKeyring(t, oldKey)
	text := fmt.Sprintf("%v %+v %#v %+v %#v %x %q", keys, keys, keys, *keys, *keys, *keys, *keys)
	assert.NotContains(t, text, "161 161")
	assert.NotContains(t, text, "a1a1a1")
	assert.NotContains(t, text, "0xa1, 0xa1")
}

func TestRotate_RetiresOldKey(t *testing.T) {
	for _, isViewGiven := range []bool{false, true} {
		ctx, stored := t.Context(), mem.New[string]()
		openView := func(keys *encrypt.Keyring) agentstorage.Log[string] {
			view, err := agentstorage.WithTransform(stored, keys)
			require.NoError(t, err)
			return view
		}
		keys := newKeyring(t, newKey, oldKey)
		require.NoError(t, openView(newKeyring(t, oldKey)).Append(ctx, "a", "b"))
		require.NoError(t, openView(keys).Append(ctx, "c"))
		var log agentstorage.Log[string] = stored
		if isViewGiven {
			log = openView(keys)
		}
		_, err := encrypt.Rotate(ctx, log, newKeyring(t, newKey))
		require.ErrorIs(t, err, encrypt.ErrWrongKey)
		for _, expected := range []int{2, 0} {
			rotated, err := encrypt.Rotate(ctx, log, keys)
			require.NoError(t, err)
			assert.Equal(t, expected, rotated)
		}
		items, err := openView(newKeyring(t, newKey)).Read(ctx)
		require.NoError(t, err)
		assert.Equal(t, []string{"a", "b", "c"}, items)
	}
}

func TestReadKeyFile_Formats(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys")
	readKeys := func(content string) (*encrypt.Keyring, error) {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		return encrypt.ReadKeyFile(path)
	}
	keys, err := readKeys("\ufeff# current\r\n" + hex.EncodeToString(newKey) + "\r\n\n " + base64.StdEncoding.EncodeToString(oldKey))
	require.NoError(t, err)
	assert.Equal(t, newKeyring(t, newKey, oldKey), keys)

	for content, expected := range map[string]string{"# none\n": "has no key", "\nhunter2\n": "line 2"} {
		_, err := readKeys(content)
		assert.ErrorIs(t, err, fs.ErrInvalid)
		assert.ErrorContains(t, err, expected)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	_, err = encrypt.ReadKeyFile(path + ".missing")
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

// A callbackLog calls beforeReplace before each replacement of its raw log.
type callbackLog struct {
	agentstorage.RawLog
	beforeReplace func()
}

func (l callbackLog) Replace(ctx context.Context, edit agentstorage.Edit) error {
	l.beforeReplace()
	return l.RawLog.Replace(ctx, edit)
}

func TestRotate_ReportsWriterWithOlderKey(t *testing.T) {
	keys := newKeyring(t, newKey, oldKey)
	for writerKeys, expected := range map[*encrypt.Keyring]error{newKeyring(t, oldKey): agentstorage.ErrConflict, keys: nil} {
		ctx, stored := t.Context(), mem.New[string]()
		oldView, err := agentstorage.WithTransform(stored, newKeyring(t, oldKey))
		require.NoError(t, err)
		require.NoError(t, oldView.Append(ctx, "a"))
		writer, err := agentstorage.WithTransform(stored, writerKeys)
		require.NoError(t, err)
		log, err := agentstorage.Typed[string](callbackLog{stored.Raw(), func() { require.NoError(t, writer.Append(ctx, "b")) }})
		require.NoError(t, err)

		rotated, err := encrypt.Rotate(ctx, log, keys)
		assert.ErrorIs(t, err, expected)
		assert.Equal(t, 1, rotated)
	}
}
