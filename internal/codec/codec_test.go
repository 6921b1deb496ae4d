package codec

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/base"
)

func Example() {
	c := For[map[string]any]()
	raw, _ := c.Encode(&map[string]any{"html": "<b>", "id": int64(9007199254740995)}, base.DefaultMaxEntrySize)
	var back map[string]any
	_ = c.Decode(raw, &back, base.DefaultMaxEntrySize)
	fmt.Printf("%s %T\n", raw, back["id"])
	// Output: {"html":"<b>","id":9007199254740995} json.Number
}

type message struct {
	Role  string          `json:"role"`
	Parts []part          `json:"parts,omitempty"`
	Data  json.RawMessage `json:"data"`
	Meta  map[string]any  `json:"meta,omitempty"`
	At    time.Time       `json:"at,omitzero"`
}

type part struct {
	Text  string `json:"text"`
	Score *float64
}

func TestTraits_CommonTypesUseGoccy(t *testing.T) {
	for _, typ := range append(getTypes(message{}), plainTypes...) {
		traits := getTraits(typ)
		assert.False(t, traits.useStandardEncoder || traits.useStandardDecoder || traits.needsRoundTripCheck || traits.isUncopyable, "%v", typ)
	}
}

// TestDecode_KnownGoccyDifferences has cases that goccy/go-json gets wrong.
func TestDecode_KnownGoccyDifferences(t *testing.T) {
	for text, typ := range map[string]reflect.Type{
		`3.4028235e38`:                         reflect.TypeFor[float32](),
		`1.0000000596046447753906250000000001`: reflect.TypeFor[float32](),
		`{"A":"YQ==","A":null}`:                reflect.TypeFor[struct{ A []byte }](),
		"{\"\u212a\":1}":                       reflect.TypeFor[Resembles](),
		`{"h":[1]}`:                            reflect.TypeFor[HiddenBelow](),
	} {
		compareDecoding(t, typ, []byte(text))
	}
}

func TestDecode_LargeIntegersAtEveryOffset(t *testing.T) {
	for pad := range 40 {
		var actual []any
		text := fmt.Sprintf(`["%s",9007199254740992,9007199254740993,1.5]`, strings.Repeat("1", pad))
		require.NoError(t, For[[]any]().Decode([]byte(text), &actual, math.MaxInt))
		assert.Equal(t, []any{float64(1 << 53), json.Number("9007199254740993"), 1.5}, actual[1:])
		require.True(t, hasLongInteger(fmt.Appendf(nil, "%*s9007199254740993", pad, "")))
	}
}

// A lossy value writes one text, and another once it has been decoded.
type lossy struct{ text string }

func (l lossy) MarshalJSON() ([]byte, error) { return []byte(l.text), nil }

func (l *lossy) UnmarshalJSON(raw []byte) error {
	var v struct{ Then *string }
	if err := json.Unmarshal(raw, &v); err != nil {
		return err
	}
	l.text = fmt.Sprintf(`{"Then":%q,"v":%s}`, *v.Then, *v.Then)
	return nil
}

func TestEncode_RefusesLossyRoundTrip(t *testing.T) {
	for _, tc := range []struct{ before, after, lost string }{
		{`{"a":1}`, `{}`, "$.v.a"},
		{`{"a":false}`, `{}`, "$.v.a"},
		{`{"a":[0,"x"]}`, `{"a":[0,""]}`, "$.v.a[1]"},
		{`[1,2]`, `[1]`, "$.v[1]"},
		{`9007199254740995`, `9007199254740996`, "$.v"},
		{`{"a":"X","b":null,"c":[],"d":1.0,"e":1e400}`, `{"a":"x","c":null,"d":1,"e":1e400,"added":true}`, ""},
	} {
		_, err := encode(lossy{fmt.Sprintf(`{"Then":%q,"v":%s}`, tc.after, tc.before)}, math.MaxInt)
		if tc.lost == "" {
			assert.NoError(t, err)
			continue
		}
		assert.ErrorIs(t, err, base.ErrDecode)
		assert.ErrorContains(t, err, tc.lost+";")
	}
	for _, refuse := range []func() (json.RawMessage, error){
		func() (json.RawMessage, error) { return encode(lossy{`[]`}, math.MaxInt) },
		func() (json.RawMessage, error) { return encode[fmt.Stringer](time.Second, math.MaxInt) },
		func() (json.RawMessage, error) { return encode[any](json.Number("1e400"), math.MaxInt) },
		func() (json.RawMessage, error) { return encode(HiddenPointer{&hidden{}}, math.MaxInt) },
	} {
		_, err := refuse()
		assert.ErrorIs(t, err, base.ErrDecode)
	}
}

// A response is like those of LLM SDKs.
type response struct {
	Text, Refusal string
	source        string
}

func (r response) RawJSON() string { return r.source }

func (r *response) UnmarshalJSON(raw []byte) error {
	type fields response
	r.source = string(raw)
	return json.Unmarshal(raw, (*fields)(r))
}

func TestEncode_ResponseAsItsSource(t *testing.T) {
	var r response
	require.NoError(t, json.Unmarshal([]byte(`{"text": "<a>", "unknown":1.0}`), &r))
	const source = `{"text":"<a>","unknown":1.0}`
	raw, err := encode([]any{r, &r, map[string]response{"k": r}, response{Text: "made"}, json.Number("1.10"), []int(nil)}, math.MaxInt)
	require.NoError(t, err)
	assert.Equal(t, `[`+source+`,`+source+`,{"k":`+source+`},{"Text":"made","Refusal":""},1.10,null]`, string(raw))

	r.Text = "edited"
	_, err = encode(r, math.MaxInt)
	assert.ErrorIs(t, err, base.ErrDecode)
}

func TestNormalize_Arrays(t *testing.T) {
	for _, text := range []string{`[]`, " [ 1 ,\n{\"a\":[]} ]\n", `[1,]`, `[1`, `[1] 2`, `{}`, `null`, ``, "[\"\\ud83d\xff\"]"} {
		compareText(t, []byte(text))
	}
}

func Benchmark(b *testing.B) {
	text := strings.Repeat("The build failed in \"parser\", so I will read its log.\n", 8)
	m := message{Role: "user", Parts: []part{{Text: text}, {Text: text}}, Data: []byte(`{"a":1}`), Meta: map[string]any{"turn": 1}}
	c := For[message]()
	raw, err := c.Encode(&m, base.DefaultMaxEntrySize)
	require.NoError(b, err)
	for name, f := range map[string]func() error{
		"Encode": func() error { _, err := c.Encode(&m, base.DefaultMaxEntrySize); return err },
		"Decode": func() error { return c.Decode(raw, new(message), base.DefaultMaxEntrySize) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(raw)))
			for b.Loop() {
				if err := f(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestMarshal_RawMessageKeepsBytesForEveryType(t *testing.T) {
	raw := json.RawMessage("\"\u2028<\\u2029\"")
	type goccyEncoded struct{ Data json.RawMessage }
	type standardEncoded struct {
		Data  json.RawMessage
		Count int `json:",string,omitempty"`
	}
	expected := `{"Data":` + string(raw) + `}`

	actual, err := Marshal(goccyEncoded{Data: raw})
	require.NoError(t, err)
	require.Equal(t, expected, string(actual))

	actual, err = Marshal(standardEncoded{Data: raw})
	require.NoError(t, err)
	require.Equal(t, expected, string(actual))
}
