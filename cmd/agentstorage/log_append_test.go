package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLogAppend_AcceptsInputVariants(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "x.jsonl")
	long := `"` + strings.Repeat("x", 200_000) + `"`
	input := "\xef\xbb\xbf{ \"a\": 1 }\r\n\r\n \t\n\xef\xbb\xbf" + long + "\nnull"
	assert.JSONEq(t, `{"appended":3}`, runWithStdin(t, input, "log", "append", "--json", path).requireSuccess(t))
	runWithStdin(t, "[1]\n", "log", "append", "--arrays", path).requireSuccess(t)
	assert.Equal(t, `{"a":1}`+"\n"+long+"\nnull\n[1]\n", readTestFile(t, path))
}

func TestLogAppend_DescribesInvalidInput(t *testing.T) {
	t.Parallel()
	for input, expected := range map[string]string{
		"{}\nid,name\n":            "line 2: not one JSON value",
		"{} {}\n":                  "line 1: not one JSON value",
		"{\n  \"a\": 1\n}\n":       "jq -c",
		"[{},{}]\n":                "jq -c '.[]'",
		"{}\r{}\r":                 "carriage return",
		"\xff\xfe{\x00}\x00\n\x00": "UTF-16",
		"\"caf\xe9\"\n":            "not UTF-8",
		"{}\n" + strings.Repeat("[", 1001) + strings.Repeat("]", 1001) + "\n": "nested deeper",
	} {
		path := filepath.Join(t.TempDir(), "x.jsonl")
		runWithStdin(t, input, "log", "append", path).requireFailure(t, exitFailure, expected, "Nothing was appended")
		assert.NoFileExists(t, path)
	}
}

func TestLogAppend_WritesAsInputArrives(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(w io.Writer, interrupt func()) int{
		"bad line":    func(w io.Writer, _ func()) int { _, _ = io.WriteString(w, "3\n4,\n"); return exitFailure },
		"interrupted": func(_ io.Writer, interrupt func()) int { interrupt(); return exitInterrupted },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := createLogFile(t, "x.jsonl", "")
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			r, w := io.Pipe()
			defer w.Close()
			ended := make(chan commandResult, 1)
			go func() { ended <- runApp(ctx, &app{stdin: r}, []string{"log", "append", path}) }()
			_, err := io.WriteString(w, "1\n\n2\n")
			require.NoError(t, err)
			require.Eventually(t, func() bool { return readTestFile(t, path) == "1\n2\n" }, time.Minute, 5*time.Millisecond)

			code := stop(w, interrupt)
			(<-ended).requireFailure(t, code, "appended up to line 3 (2 entries)")
			assert.Equal(t, "1\n2\n", readTestFile(t, path))
		})
	}
}

func TestLogAppend_OwnFileAsInputTerminates(t *testing.T) {
	t.Parallel()
	content := strings.Repeat(`"`+strings.Repeat("x", 1<<20)+`"`+"\n", 6) // more than one batch
	path := createLogFile(t, "x.jsonl", content)
	f, err := os.Open(path)
	require.NoError(t, err)
	defer f.Close()
	runApp(t.Context(), &app{stdin: f}, []string{"log", "append", path}).requireSuccess(t)
	assert.Equal(t, 2*len(content), len(readTestFile(t, path)))
	assert.Contains(t, runCommand(t, "log", "copy", path, path+".jsonl").requireSuccess(t), "Copied 12 entries")
}
