package jsonl

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/driver"
)

// These are a stored format. If one changes, logs that exist are lost.
var fileNames = map[string]string{
	"chat-42":                "chat-42.jsonl",
	"ada@example.com":        "ada@example.com.jsonl",
	"user-7/chat_4.2":        "user-7%2Fchat_4.2.jsonl",
	"Chat":                   "Chat~1.jsonl",
	"thread_AbC":             "thread_AbC~280.jsonl",
	"x:y":                    "x%3Ay.jsonl",
	"X/y":                    "X%2Fy~1.jsonl",
	"../x":                   "%2E.%2Fx.jsonl",
	"-1":                     "%2D1.jsonl",
	"50% ~+":                 "50%25%20%7E%2B.jsonl",
	"\u00e9":                 "%C3%A9.jsonl",
	"e\u0301":                "e%CC%81.jsonl",
	"con":                    "%63on.jsonl",
	"LPT1.txt":               "%4CPT1.txt~7.jsonl",
	"console":                "console.jsonl",
	strings.Repeat("a", 230): strings.Repeat("a", 230) + ".jsonl",
	strings.Repeat("/", 80):  "+" + strings.Repeat("f4xs6lzp", 16) + ".jsonl",
	strings.Repeat("a", 235): "+" + strings.Repeat("mfqwcylb", 28) + "mfqwcy/+lb" + strings.Repeat("mfqwcylb", 18) + ".jsonl",
}

func TestEncodeFileName_StoredFormat(t *testing.T) {
	for id, expected := range fileNames {
		assert.Equal(t, expected, filepath.ToSlash(encodeFileName(id)))
	}
}

func TestDecodeFileName_RejectsOtherNames(t *testing.T) {
	for _, name := range []string{
		".jsonl", "a.json", "a.jsonl.lock", "A.jsonl", "a~1.jsonl", "a b.jsonl", "%61.jsonl", "%2f.jsonl", "%.jsonl", "%FF.jsonl", "+me.jsonl", "+!.jsonl",
	} {
		_, ok := decodeFileName(name)
		assert.False(t, ok, name)
	}
}

func FuzzFileName(f *testing.F) {
	for id := range fileNames {
		f.Add(id)
	}
	for _, c := range []string{"A", "a", ".", "%", "🙂"} {
		f.Add(strings.Repeat(c, driver.MaxIDSize/len(c)))
	}
	f.Fuzz(func(t *testing.T, id string) {
		if driver.ValidateID(id) != nil {
			return
		}
		name := encodeFileName(id)
		decoded, ok := decodeFileName(name)
		require.True(t, ok)
		require.Equal(t, id, decoded)
		require.True(t, filepath.IsLocal(name))
		require.Less(t, len(name), 840)
		parts := strings.Split(name, string(filepath.Separator))
		for i, part := range parts {
			require.LessOrEqual(t, len(part+".meta.rewrite"), 255)
			require.Regexp(t, `^[\w@%+][\w@%~.-]*\w$`, part)
			require.NotRegexp(t, `^(?i:con|prn|aux|nul|com\d|lpt\d)\.`, part)
			require.Equal(t, i < len(parts)-1, isLongNameDirectory(part) && !strings.Contains(part, "."))
		}
	})
}

func TestEncodeFileName_DiffersByMoreThanCase(t *testing.T) {
	seen := map[string]string{}
	var extendID func(id string)
	extendID = func(id string) {
		for _, c := range []string{"f", "F", "2", "%", "/", "~", "1"} {
			id := id + c
			folded := strings.ToLower(encodeFileName(id))
			require.Empty(t, seen[folded], "%q and %q", id, seen[folded])
			seen[folded] = id
			if len(id) < 5 {
				extendID(id)
			}
		}
	}
	extendID("")
}
