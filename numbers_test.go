package agentstorage_test

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/jsonfile"
	"github.com/agentstorage/agentstorage/jsonl"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/boltkv"
	"github.com/agentstorage/agentstorage/kv/rediskv"
	"github.com/agentstorage/agentstorage/mem"
)

// The conformance suite has only Entry for a T, so it cannot check this.
func TestRead_LargeIntegersOnEveryBackend(t *testing.T) {
	type count struct {
		Field json.Number
		Any   any
	}
	type log = agentstorage.Storage[count]
	const text = `{"Field":1.50,"Any":9007199254740995}`
	expected := count{"1.50", json.Number("9007199254740995")}

	dir, memory := t.TempDir(), mem.New[count]()
	bolt, err := boltkv.Open(filepath.Join(dir, "log.db"))
	require.NoError(t, err)
	defer bolt.Close()
	redis := rediskv.New(redistest.Start(t).Client())
	defer redis.Close()
	for name, open := range map[string]func() (log, error){
		"mem":      func() (log, error) { return memory, nil },
		"jsonl":    func() (log, error) { return jsonl.Open[count](filepath.Join(dir, "log.jsonl")) },
		"jsonfile": func() (log, error) { return jsonfile.Open[count](filepath.Join(dir, "log.json")) },
		"bbolt":    func() (log, error) { return kv.New[count](bolt) },
		"Redis":    func() (log, error) { return kv.New[count](redis) },
		"plain kv": func() (log, error) { return kv.New[count](struct{ kv.Backend }{bolt}, kv.Prefix("plain")) },
	} {
		t.Run(name, func(t *testing.T) {
			writer, err := open()
			require.NoError(t, err)
			require.NoError(t, writer.Append(t.Context(), expected))
			reader, err := open()
			require.NoError(t, err)
			assert.Equal(t, []count{expected}, readItems(t, writer))
			assert.Equal(t, []count{expected}, readItems(t, reader))

			if name == "plain kv" { // which has no Raw
				segment, _, err := bolt.GetItem(t.Context(), "plain:seg:0000001")
				require.NoError(t, err)
				assert.Equal(t, "["+text+"]", string(segment))
				return
			}
			page, err := reader.(agentstorage.Log[count]).Raw().Last(t.Context(), 1)
			require.NoError(t, err)
			assert.Equal(t, []json.RawMessage{[]byte(text)}, page.Entries)
		})
	}
}
