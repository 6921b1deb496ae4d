package sdk

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/jsonl"
)

// appendAndRead appends v to a new file and reads it on another handle.
func appendAndRead[T any](t *testing.T, v T) (actual T, appendErr error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "log.jsonl")
	writer, err := jsonl.Open[T](path, jsonl.NoSync())
	require.NoError(t, err)
	defer writer.Close()
	appendErr = writer.Append(t.Context(), v)

	reader, err := jsonl.Open[T](path)
	require.NoError(t, err)
	defer reader.Close()
	items, err := reader.Read(t.Context())
	require.NoError(t, err, "what Append accepts, Read can read")
	if appendErr != nil {
		require.Empty(t, items)
		return actual, appendErr
	}
	require.Len(t, items, 1)
	return items[0], nil
}

// marshalJSON returns what an SDK would send for v.
func marshalJSON(t *testing.T, v any) string {
	t.Helper()
	text, err := json.Marshal(v)
	require.NoError(t, err)
	return string(text)
}

// unmarshalJSON decodes text as an SDK does a server's compact reply.
func unmarshalJSON[T any](t *testing.T, text string) (v T) {
	t.Helper()
	var compact bytes.Buffer
	require.NoError(t, json.Compact(&compact, []byte(text)))
	require.NoError(t, json.Unmarshal(compact.Bytes(), &v))
	return v
}

// checkRoundTrip checks that v reads back as a value for which the SDK sends the same JSON.
func checkRoundTrip[T any](t *testing.T, name string, v T) {
	t.Run(name, func(t *testing.T) {
		actual, err := appendAndRead(t, v)
		require.NoError(t, err)
		require.Equal(t, decodeTree(t, marshalJSON(t, v)), decodeTree(t, marshalJSON(t, actual)))
	})
}

// checkRejected checks that v, which its SDK cannot decode, is refused, and that
// following the error's advice keeps it.
func checkRejected[T any](t *testing.T, name string, v T) {
	t.Run(name, func(t *testing.T) {
		_, err := appendAndRead(t, v)
		require.ErrorIs(t, err, agentstorage.ErrDecode)
		require.ErrorContains(t, err, "json.Marshal")
		require.ErrorContains(t, err, "json.RawMessage")

		actual, err := appendAndRead(t, json.RawMessage(marshalJSON(t, v)))
		require.NoError(t, err)
		require.Equal(t, marshalJSON(t, v), string(actual))
	})
}

// checkExactRoundTrip checks that a response reads back with the same fields and the
// same hidden state, which ToParam, AsAny and ExtraFields work from. It does so
// alone, within a type of the user's, and as the data of an Entry.
func checkExactRoundTrip[T any](t *testing.T, name string, v T) {
	type turn struct {
		Cost    json.Number `json:"cost"`
		Replies []*T        `json:"replies"`
		ByModel map[string]T
	}
	t.Run(name, func(t *testing.T) {
		actual, err := appendAndRead(t, v)
		require.NoError(t, err)
		require.Equal(t, v, actual)

		nested := turn{"0.10", []*T{&v, nil}, map[string]T{"m": v}}
		actualNested, err := appendAndRead(t, nested)
		require.NoError(t, err)
		require.Equal(t, nested, actualNested)

		entry, err := agentstorage.NewEntry("response", v)
		require.NoError(t, err)
		entry, err = appendAndRead(t, entry)
		require.NoError(t, err)
		require.Equal(t, v, unmarshalJSON[T](t, string(entry.Data)))
	})
}

// decodeTree decodes text without rounding its numbers.
func decodeTree(t *testing.T, text string) (v any) {
	t.Helper()
	dec := json.NewDecoder(strings.NewReader(text))
	dec.UseNumber()
	require.NoError(t, dec.Decode(&v))
	return v
}
