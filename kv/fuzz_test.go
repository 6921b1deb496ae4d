package kv_test

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/internal/kvtest"
)

func FuzzSegment(f *testing.F) {
	for _, segment := range []string{`[1,{"a":[]}]`, " [ 1 ]\n", `[]`, `[1,]`, `[1]]`, `null`, ``, "[\"\xff\"]"} {
		f.Add("1", segment, "1 2 3 1 2 1 4 1 5 6")
	}
	f.Fuzz(func(t *testing.T, head, segment, state string) {
		backend := newMapBackend()
		backend.values = map[string][]byte{"apeira:head": []byte(head), "apeira:seg:0000001": []byte(segment), "apeira:state": []byte(state)}
		log, err := kv.New[json.RawMessage](backend)
		require.NoError(t, err)
		before, err := log.Read(t.Context())
		if err != nil {
			require.True(t, errors.Is(err, agentstorage.ErrCorrupt) || errors.Is(err, agentstorage.ErrTooLarge), err)
			return
		}
		require.NoError(t, log.Append(t.Context(), json.RawMessage("7")))
		after, err := log.Read(t.Context())
		require.NoError(t, err)
		require.Equal(t, append(before, json.RawMessage("7")), after)
	})
}

func FuzzCursor(f *testing.F) {
	log := kvtest.Strings(f, openBolt(f), kv.SegmentSize(2))
	require.NoError(f, log.Append(f.Context(), "a", "b", "c", "d", "e"))
	raw := log.(agentstorage.Log[string]).Raw()
	all, err := raw.Next(f.Context(), agentstorage.Start, 0)
	require.NoError(f, err)
	for i := range all.Entries {
		f.Add(string(all.After(i)))
	}
	f.Add("cAAAAAAAAAA")
	f.Fuzz(func(t *testing.T, cursor string) {
		page, err := raw.Next(t.Context(), agentstorage.Cursor(cursor), 0)
		if err != nil {
			require.ErrorIs(t, err, agentstorage.ErrConflict)
			return
		}
		require.Equal(t, all.End, page.End)
		require.Equal(t, all.Entries[5-len(page.Entries):], append([]json.RawMessage{}, page.Entries...))
	})
}
