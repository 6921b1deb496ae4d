package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/postgrestest"
	"github.com/agentstorage/agentstorage/internal/redistest"
)

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, "-worker") {
		main()
		return
	}
	m.Run()
}

func TestRunQueue_KilledWorkersJobIsFinished(t *testing.T) {
	for name, getLocation := range map[string]func(*testing.T) string{
		"default":    func(*testing.T) string { return "" },
		"items.json": func(t *testing.T) string { return filepath.Join(t.TempDir(), "items.json") },
		"redis":      func(t *testing.T) string { return redistest.Start(t).URL },
		"postgres":   func(t *testing.T) string { return postgrestest.Start(t).NewLocation() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var output strings.Builder
			require.NoError(t, runQueue(t.Context(), &output, getLocation(t)))
			require.Contains(t, output.String(), "worker-1 took job 1 (attempt 1)\nworker-1 was killed")
			require.Regexp(t, `job 1 +done +[2-5] +worker-[2-4] +1\n`, output.String())
			require.Equal(t, jobCount, strings.Count(output.String(), " done "))
		})
	}
}
