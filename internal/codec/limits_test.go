package codec

import (
	"encoding/json"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

func encode[T any](v T, maxSize int) (json.RawMessage, error) { return For[T]().Encode(&v, maxSize) }

func newNestedArrays(depth int) string {
	return strings.Repeat("[", depth) + strings.Repeat("]", depth)
}

func newList(length int) (l *List) {
	for range length {
		l = &List{Next: l}
	}
	return l
}

func TestEncode_RefusesCycles(t *testing.T) {
	list, members, elements, nest := &List{}, map[string]any{}, []any{nil, nil}, Nest{nil}
	var held any
	list.Next, members["a"], members["b"], elements[0], elements[1], nest[0], held = list, members, members, elements, elements, nest, &held
	type Left struct{ A any }
	behindAHiddenName := &struct {
		Left
		A any
	}{}
	behindAHiddenName.A = behindAHiddenName
	for name, v := range map[string]any{
		"pointer": list, "map": members, "slice": elements, "named slice": nest, "interface": held, "hidden name": behindAHiddenName,
	} {
		_, err := Marshal(v)
		assert.ErrorIs(t, err, base.ErrTooLarge, name)
		_, err = encode(v, base.DefaultMaxEntrySize)
		assert.ErrorIs(t, err, base.ErrTooLarge, name)
	}
}

func TestEncode_IgnoresCyclesInSkippedFields(t *testing.T) {
	type node struct {
		Parent *node `json:"-"`
		self   *node
		EmbedsItself
	}
	n := &node{}
	n.Parent, n.self, n.EmbedsItself.EmbedsItself = n, n, &n.EmbedsItself
	raw, err := encode(n, base.DefaultMaxEntrySize)
	require.NoError(t, err)
	assert.JSONEq(t, `{"A":0}`, string(raw))
}

func TestCodec_DepthLimit(t *testing.T) {
	for depth, expected := range map[int]error{base.MaxDepth: nil, base.MaxDepth + 1: base.ErrTooLarge, 100 * base.MaxDepth: base.ErrTooLarge} {
		text := []byte(newNestedArrays(depth))
		_, err := encode(newList(depth), base.DefaultMaxEntrySize)
		assert.ErrorIs(t, err, expected, "a list of %d", depth)
		_, err = encode(json.RawMessage(text), base.DefaultMaxEntrySize)
		assert.ErrorIs(t, err, expected, "raw JSON of %d", depth)
		_, err = encode(Boxed{text}, base.DefaultMaxEntrySize)
		assert.ErrorIs(t, err, expected, "a marshaler's %d", depth)
		_, err = Normalize(text, base.DefaultMaxEntrySize)
		assert.ErrorIs(t, err, expected, "Normalize of %d", depth)
		assert.ErrorIs(t, Check(text, base.DefaultMaxEntrySize), expected, "Check of %d", depth)
		assert.ErrorIs(t, For[any]().Decode(text, new(any), base.DefaultMaxEntrySize), expected, "Decode of %d", depth)
	}
}

func TestCodec_SizeLimit(t *testing.T) {
	const limit = 8 << 10
	for length, expected := range map[int]error{limit - 2: nil, limit - 1: base.ErrTooLarge} {
		text := strings.Repeat("a", length)
		_, err := encode(text, limit)
		assert.ErrorIs(t, err, expected)
		_, err = Normalize([]byte(` "`+text+`"`+strings.Repeat(rawjson.Space, limit)), limit)
		assert.ErrorIs(t, err, expected, "white space does not count")
		assert.ErrorIs(t, For[string]().Decode([]byte(`"`+text+`"`), new(string), limit), expected)
	}
}

func TestEncode_StopsEarlyAtOversizedValue(t *testing.T) {
	const limit = 64 << 10
	huge := strings.Repeat("a", 256*limit)
	var doubling any
	tree := Tree{}
	for range 100 { // 2^100 leaves
		doubling, tree = []any{doubling, doubling}, Tree{Kids: []Tree{tree, tree}}
	}
	for name, v := range map[string]any{
		"string": huge, "bytes": []byte(huge), "raw": json.RawMessage(`"` + huge + `"`), "field": &Tree{S: huge},
		"shared slices": doubling, "shared structs": tree,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := encode(v, limit)
		runtime.ReadMemStats(&after)
		assert.ErrorIs(t, err, base.ErrTooLarge, name)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(len(huge)/4), name)
	}
}
