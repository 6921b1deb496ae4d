package itemstore_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/itemstore"
)

// fillDisk has each write to the named file stop halfway.
func fillDisk(name string) (free func()) {
	return disk.Intercept(func(e disk.Event) error {
		if e.Op != disk.OpWrite || filepath.Base(e.Path) != name {
			return nil
		}
		_, err := e.File.Write(e.Data[:len(e.Data)/2])
		return errors.Join(syscall.ENOSPC, err)
	})
}

func TestCommit_FullDiskChangesNothing(t *testing.T) {
	for _, c := range []struct {
		name, fullFile string
		open           func(testing.TB, string, ...itemstore.Option) *itemstore.Store
	}{
		{"items.json", "items.json.owner", openFile},
		{"items.json", "items.json.rewrite", openFile},
		{"items.jsonl", "items.jsonl", openJSONL},
	} {
		t.Run(c.fullFile, func(t *testing.T) {
			ctx, dir := t.Context(), t.TempDir()
			path := filepath.Join(dir, c.name)
			s := c.open(t, path)
			createTitled(t, s, "a")
			files := func() []string {
				names, err := filepath.Glob(filepath.Join(dir, "*"))
				require.NoError(t, err)
				return names
			}
			text, names, items := readFile(t, path), files(), exportItems(t, s)

			free := fillDisk(c.fullFile)
			defer free()
			for _, err := range []error{getError(s.Create(ctx, draft{Title: "lost", Key: "k"})), getError(s.Claim(ctx, jobClaim))} {
				require.ErrorIs(t, err, syscall.ENOSPC)
				require.NotErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
			}
			require.Equal(t, text, readFile(t, path))
			require.Equal(t, names, files())
			require.Equal(t, items, exportItems(t, s))

			free()
			require.NoError(t, getError(s.Claim(ctx, jobClaim)))
			require.NoError(t, getError(s.Create(ctx, draft{Title: "b", Key: "k"})))
			requireTitles(t, s, "b", "a")
			require.Equal(t, exportItems(t, s), exportItems(t, c.open(t, path)))
		})
	}
}

func TestLog_TornTailIsQuarantined(t *testing.T) {
	for name, tail := range map[string]string{"fragment": `{"n":`, "NUL bytes": strings.Repeat("\x00", 512)} {
		t.Run(name, func(t *testing.T) {
			path := newLogPath(t)
			running := openJSONL(t, path)
			createTitled(t, running, "a")
			require.NoError(t, os.WriteFile(path, []byte(readFile(t, path)+tail), 0o600))

			s := openJSONL(t, path)
			requireTitles(t, s, "a")
			createTitled(t, s, "b")
			requireTitles(t, running, "b", "a")
			requireTitles(t, openJSONL(t, path), "b", "a")
			require.Equal(t, tail+"\n", readFile(t, path+".damaged"))
		})
	}
}
