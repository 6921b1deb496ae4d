package logfile_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// The files in testdata/golden were written by this code. Every later version
// must open them, so add to them and never change them.
func TestOpen_GoldenFiles(t *testing.T) {
	texts := []string{"plain", "<b> & \"quotes\" \\ \n\t", "東京 🚀 \u2028 \x00"}
	runOnEachBackend(t, func(f fixture) {
		require.NoError(f, os.CopyFS(f.dir, os.DirFS("testdata/golden/"+f.name+"-v1")))
		h := f.openLog()
		f.requireEntries(h, texts...)
		f.appendTexts(h, "new")
		f.requireEntries(f.openLog(), append(texts, "new")...)
	})
}
