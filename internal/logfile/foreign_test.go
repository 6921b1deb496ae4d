package logfile_test

import (
	"os"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
)

func TestAppend_StoredFormat(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		h := f.openLog()
		f.appendTexts(h, "a", "<b> & c")
		f.appendTexts(h, "d")
		require.Equal(f, f.format("a", "<b> & c", "d"), f.readFile())
	})
}

func TestRead_AcceptsEditorFormatting(t *testing.T) {
	const bom = "\ufeff"
	newlines := func(with string) func(string) string {
		return func(s string) string { return strings.ReplaceAll(s, "\n", with) }
	}
	for name, reformat := range map[string]func(string) string{
		"BOM":              func(s string) string { return bom + s },
		"CRLF":             newlines("\r\n"),
		"blank lines":      func(s string) string { return "\n" + newlines("\n\n \t\n")(s) },
		"stray spaces":     func(s string) string { return " " + newlines(" \t\n  ")(s) },
		"no final newline": strings.TrimSpace,
		"all at once":      func(s string) string { return bom + strings.TrimSpace(newlines(" \r\n\r\n")(s)) },
	} {
		t.Run(name, func(t *testing.T) {
			runOnEachBackend(t, func(f fixture) {
				f.writeFile(reformat(f.format("a", "b")))
				h := f.openLog()
				f.requireEntries(h, "a", "b")
				last, err := agentstorage.Tail(f.Context(), f.openLog(), 5)
				require.NoError(f, err)
				require.Equal(f, makeNotes("a", "b"), last)

				f.appendTexts(f.openLog(), "c")
				f.requireEntries(h, "a", "b", "c")
				f.requireEntries(f.openLog(), "a", "b", "c")
				require.NoFileExists(f, f.path+".damaged")
			})
		})
	}
}

func TestRead_EmptyFiles(t *testing.T) {
	for _, content := range []string{"", "\n", " \r\n\t", "\ufeff", "\ufeff\r\n"} {
		runOnEachBackend(t, func(f fixture) {
			f.writeFile(content)
			h := f.openLog()
			f.requireEntries(h)
			f.appendTexts(h, "a")
			f.requireEntries(f.openLog(), "a")
		})
	}
}

func encodeUTF16(s string) string {
	b := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(s)) {
		b = append(b, byte(unit), byte(unit>>8))
	}
	return string(b)
}

func TestRead_NamesOtherFormats(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		other := backends[0]
		if other.name == f.name {
			other = backends[1]
		}
		array := backends[1].format("a", "b")
		for name, c := range map[string]struct{ content, message string }{
			"CSV":             {"id,text\n1,a\n", "line 1"},
			"one word":        {"hello", "line 1"},
			"half an array":   {array[:len(array)/2], "line"},
			"the other kind":  {other.format("a", "b"), other.name},
			"UTF-16":          {encodeUTF16(f.format("a")), "UTF-16"},
			"Latin-1":         {f.format("caf\xe9"), "UTF-8"},
			"a binary format": {"SQLite format 3\x00\x10\x00\x01\x01\x00\x00", "line 1"},
		} {
			f.Run(name, func(t *testing.T) {
				f := newFixture(t, f.backend)
				f.writeFile(c.content)
				h := f.openLog()
				_, readErr := h.Read(t.Context())
				_, tailErr := agentstorage.Tail(t.Context(), h, 9)
				for _, err := range []error{readErr, tailErr, h.Append(t.Context(), note{"x"}), agentstorage.Compact(t.Context(), h, agentstorage.Start)} {
					require.ErrorIs(t, err, agentstorage.ErrCorrupt)
					require.ErrorContains(t, err, f.path)
					require.ErrorContains(t, err, c.message)
				}
				require.Equal(t, c.content, f.readFile())

				require.NoError(t, h.Clear(t.Context()))
				f.appendTexts(h, "a")
				f.requireEntries(f.openLog(), "a")
			})
		}
	})
}

func TestRead_DecodeErrorNamesLine(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		f.writeFile(strings.Replace(f.format("a", "b"), `"b"`, "7", 1))
		_, err := f.openLog().Read(f.Context())
		require.ErrorIs(f, err, agentstorage.ErrDecode)
		var located *agentstorage.Error
		require.ErrorAs(f, err, &located)
		require.Equal(f, map[string]int{"jsonl": 2, "jsonfile": 5}[f.name], located.Line)
	})
}

func TestRead_DetectsForeignChanges(t *testing.T) {
	for name, c := range map[string]struct {
		change   func(f fixture)
		expected []string
	}{
		"edited in place, same size": {func(f fixture) { f.writeFile(f.format("A", "b")) }, []string{"A", "b"}},
		"edited in place, longer":    {func(f fixture) { f.writeFile(f.format("aa", "b")) }, []string{"aa", "b"}},
		"edited, losing its newline": {func(f fixture) { f.writeFile(strings.TrimSpace(f.format("A", "b"))) }, []string{"A", "b"}},
		"shortened":                  {func(f fixture) { f.writeFile(f.format("a")) }, []string{"a"}},
		"emptied":                    {func(f fixture) { f.writeFile("") }, nil},
		"deleted":                    {func(f fixture) { require.NoError(f, os.Remove(f.path)) }, nil},
		"directory deleted":          {func(f fixture) { require.NoError(f, os.RemoveAll(f.dir)) }, nil},
		"saved by rename": {func(f fixture) {
			require.NoError(f, os.WriteFile(f.path+"~", []byte(f.format("A", "b", "c")), 0o600))
			require.NoError(f, os.Rename(f.path+"~", f.path))
		}, []string{"A", "b", "c"}},
	} {
		t.Run(name, func(t *testing.T) {
			runOnEachBackend(t, func(f fixture) {
				reader, writer := f.openLog(), f.openLog()
				f.appendTexts(writer, "a", "b")
				_, at, err := reader.Snapshot(f.Context())
				require.NoError(f, err)

				c.change(f)
				f.requireEntries(reader, c.expected...)
				_, err = agentstorage.AppendIf(f.Context(), reader, at, note{"stale"})
				require.ErrorIs(f, err, agentstorage.ErrConflict)

				f.appendTexts(writer, "z")
				require.Equal(f, f.format(append(c.expected, "z")...), f.readFile())
				f.requireEntries(reader, append(c.expected, "z")...)
			})
		})
	}
}

func TestAppend_AfterForeignAppend(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		h := f.openLog()
		f.appendTexts(h, "a")
		f.requireEntries(h, "a")
		f.writeFile(f.format("a", "b"))
		f.appendTexts(h, "c")
		f.requireEntries(h, "a", "b", "c")
	})
}

func TestCursor_StaleAfterRecreation(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		h := f.openLog()
		f.appendTexts(h, "a")
		_, at, err := h.Snapshot(f.Context())
		require.NoError(f, err)
		require.NoError(f, os.Remove(f.path))
		f.appendTexts(f.openLog(), "a")
		_, err = agentstorage.AppendIf(f.Context(), h, at, note{"b"})
		require.ErrorIs(f, err, agentstorage.ErrConflict)
	})
}
