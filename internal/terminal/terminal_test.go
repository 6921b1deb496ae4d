package terminal

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEscapeText(t *testing.T) {
	for input, expected := range map[string]string{
		`naïve 日本 👩‍💻 C:\dir`:           `naïve 日本 👩‍💻 C:\dir`,
		"\x1b]0;x\a\r\n\t\x00\x7f":      `\x1b]0;x\a\r\n\t\x00\x7f`,
		"\u009b2J \u202eevil \u2066":    `\u009b2J \u202eevil \u2066`,
		"\x9b\xff \u2028 \u061c \ufffd": `\x9b\xff \u2028 \u061c ` + "\ufffd",
	} {
		assert.Equal(t, expected, EscapeText(input))
	}
	assert.Equal(t, "a\n  b\\r", EscapeLines("a\n\tb\r"))
}

func TestIsControl_MatchesUnicodeCategories(t *testing.T) {
	for r := range rune(unicode.MaxRune + 1) {
		if expected := unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp); isControl(r) != expected {
			t.Errorf("isControl(%U) is not %v", r, expected)
		}
	}
}

func TestJSONWriter_PreservesValueAtEverySplit(t *testing.T) {
	const value = "é\u009b\x7f🚀\u202e\\\u0085日"
	text := []byte("\"é\u009b\x7f🚀\u202e\\\\\u0085日\"")
	for size := 1; size <= len(text); size++ {
		var out bytes.Buffer
		w := NewJSONWriter(&out)
		for rest := text; len(rest) > 0; {
			n, err := w.Write(rest[:min(size, len(rest))])
			require.NoError(t, err)
			rest = rest[n:]
		}
		require.Equal(t, `"é\u009b\u007f🚀\u202e\\\u0085日"`, out.String())
		var actual string
		require.NoError(t, json.Unmarshal(out.Bytes(), &actual))
		require.Equal(t, value, actual)
	}
	assert.True(t, utf8.Valid(AppendEscapedJSON(nil, []byte("\"\x9b\""))))
}

func TestTable(t *testing.T) {
	render := func(terminalWidth int) string {
		table := NewTable("ID", "NONE", "TITLE", "N").AllowTruncation("TITLE")
		table.AddRow("1", "", "日本語の長い長いタイトル", "7")
		table.AddRow("22", "", "e\u0301\n", "")
		var out strings.Builder
		require.NoError(t, table.printWidth(&out, terminalWidth))
		return out.String()
	}
	assert.Equal(t, "ID  TITLE                     N\n1   日本語の長い長いタイトル  7\n22  e\u0301\\n\n", render(0))
	assert.Equal(t, "ID  TITLE          N\n1   日本語の長い…  7\n22  e\u0301\\n\n", render(20))
}

func TestTable_LongCellDoesNotPadOtherRows(t *testing.T) {
	table := NewTable("A", "B").AllowTruncation("A")
	table.AddRow(strings.Repeat("x", 1<<20), "b")
	table.AddRow("a", "b")
	for terminalWidth, longest := range map[int]int{0: 1<<20 + 3, 200: 200} {
		var out strings.Builder
		require.NoError(t, table.printWidth(&out, terminalWidth))
		lines := strings.Split(out.String(), "\n")
		assert.Equal(t, longest, displayWidth(lines[1]))
		assert.LessOrEqual(t, len(lines[2]), 200)
	}
}

func TestFormats(t *testing.T) {
	assert.Equal(t, []string{"0", "999", "1,000", "-123,456"}, []string{FormatNumber(0), FormatNumber(999), FormatNumber(1000), FormatNumber(-123456)})
	assert.Equal(t, []string{"1 entry", "0 entries", "2 keys"}, []string{FormatCount(1, "entry"), FormatCount(0, "entry"), FormatCount(2, "key")})
	assert.Equal(t, []string{"1023 B", "1.5 KiB", "1.0 MiB"}, []string{FormatBytes(1023), FormatBytes(1536), FormatBytes(1<<20 - 1)})
	now := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	for d, expected := range map[time.Duration]string{
		0: "now", -59 * time.Second: "59s ago", 15 * time.Minute: "in 15m", -47 * time.Hour: "47h ago",
		-72 * time.Hour: "3d ago", -365 * 24 * time.Hour: "2025-03-01",
	} {
		assert.Equal(t, expected, FormatAge(now.Add(d), now))
	}
	assert.Empty(t, FormatAge(time.Time{}, now))
}

func TestProgress(t *testing.T) {
	var out strings.Builder
	p := StartProgress(&out, "Copying", "entry")
	p.Add(1200)
	p.Stop()
	require.Empty(t, out.String(), "a pipe gets no progress")

	ticks := make(chan time.Time)
	p.startDrawing(&out, ticks)
	ticks <- time.Now()
	p.Stop()
	p.Stop()
	assert.Regexp(t, `^\rCopying… 1,200 entries \(\w+\)\r {27,}\r$`, out.String())
}

func BenchmarkAppendJSON(b *testing.B) {
	text, dst := bytes.Repeat([]byte(`{"role":"user","content":"naïve text"}`), 1000), []byte(nil)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		dst = AppendEscapedJSON(dst[:0], text)
	}
}
