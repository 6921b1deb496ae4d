package tools_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/tools"
	"github.com/agentstorage/agentstorage/mem"
)

var epoch = time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)

// An agent is a tool set on a store whose clock moves only when told to.
type agent struct {
	t       testing.TB
	store   *itemstore.Store
	set     *tools.Set
	elapsed *atomic.Int64
}

func newAgent(t testing.TB, opts ...tools.Option) agent {
	a := agent{t: t, elapsed: new(atomic.Int64)}
	var err error
	a.store, err = itemstore.New(t.Context(), mem.New[itemstore.Record](), itemstore.Agent("writer"), itemstore.Clock(a.now))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, a.store.Close()) })
	return a.newPeer(opts...)
}

// newPeer returns another agent on the same store.
func (a agent) newPeer(opts ...tools.Option) agent {
	var err error
	a.set, err = tools.New(a.store, "content", append(opts, tools.Clock(a.now))...)
	require.NoError(a.t, err)
	return a
}

func (a agent) now() time.Time               { return epoch.Add(time.Duration(a.elapsed.Load())) }
func (a agent) advanceClock(d time.Duration) { a.elapsed.Add(int64(d)) }

// A decodedResult is a decoded result.
type decodedResult struct {
	tools.Result
	tree any
}

// getValue returns the value under a path of keys and indexes, or nil.
func (r decodedResult) getValue(path ...any) any {
	v := r.tree
	for _, step := range path {
		switch node := v.(type) {
		case map[string]any:
			v = node[fmt.Sprint(step)]
		case []any:
			i, _ := step.(int)
			v = node[i]
		default:
			return nil
		}
	}
	return v
}

func (r decodedResult) getString(path ...any) string {
	s, _ := r.getValue(path...).(string)
	return s
}

// getJSON returns the value under a path as JSON with sorted keys.
func (r decodedResult) getJSON(path ...any) string {
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(r.getValue(path...))
	return string(bytes.TrimSpace(out.Bytes()))
}

func (r decodedResult) listTitles() []string {
	titles := []string{}
	rows, _ := r.getValue("items").([]any)
	for i := range rows {
		titles = append(titles, r.getString("items", i, "title"))
	}
	return titles
}

// callTool checks what holds for every result.
func (a agent) callTool(tool, args string) decodedResult {
	a.t.Helper()
	r := decodedResult{Result: a.set.Call(a.t.Context(), tool, json.RawMessage(args))}
	require.True(a.t, json.Valid(r.JSON), "%s", r.JSON)
	dec := json.NewDecoder(bytes.NewReader(r.JSON))
	dec.UseNumber()
	require.NoError(a.t, dec.Decode(&r.tree))
	require.Equal(a.t, r.Err == nil, r.getValue("success"))
	require.Equal(a.t, "content", r.getValue("store"))
	if r.Err != nil {
		require.Equal(a.t, r.Err.Error(), r.getValue("error"))
		if !strings.Contains(strings.ToLower(args), "force") {
			require.NotContains(a.t, r.Err.Error(), "force")
		}
	}
	return r
}

func (a agent) requireSuccess(tool, format string, args ...any) decodedResult {
	a.t.Helper()
	r := a.callTool(tool, fmt.Sprintf(format, args...))
	require.NoError(a.t, r.Err)
	return r
}

func (a agent) requireFailure(expected error, tool, format string, args ...any) decodedResult {
	a.t.Helper()
	r := a.callTool(tool, fmt.Sprintf(format, args...))
	require.ErrorIs(a.t, r.Err, expected, "%s", r.JSON)
	return r
}

// createItem adds an item, a millisecond after the last, and returns its ID.
func (a agent) createItem(format string, args ...any) string {
	a.t.Helper()
	a.advanceClock(time.Millisecond)
	return a.requireSuccess("store_create", format, args...).getString("id")
}

func (a agent) getItem(id string) itemstore.Item {
	a.t.Helper()
	item, err := a.store.Get(a.t.Context(), id)
	require.NoError(a.t, err)
	return item
}

func (a agent) getVersion() itemstore.Version {
	info, err := a.store.Info(a.t.Context())
	require.NoError(a.t, err)
	return info.Version
}

// createJobs adds n items quickly.
func (a agent) createJobs(n int, data string) {
	for ; n > 0; n -= 1000 {
		ops := make([]itemstore.Op, min(n, 1000))
		for i := range ops {
			ops[i] = itemstore.CreateOp(itemstore.Draft{Type: "job", Status: "ready", Data: json.RawMessage(data)})
		}
		_, err := a.store.Batch(a.t.Context(), ops...)
		require.NoError(a.t, err)
	}
}

func decodeStrictly(text []byte, v any) error {
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.DisallowUnknownFields()
	return dec.Decode(v)
}
