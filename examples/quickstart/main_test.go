package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/postgrestest"
	"github.com/agentstorage/agentstorage/internal/redistest"
)

func TestQuickstart_SecondRunShowsFirst(t *testing.T) {
	t.Chdir(t.TempDir())
	for backend, turnCount := range map[string]int{"jsonl": 2, "jsonfile": 2, "bbolt": 2, "redis": 2, "postgres": 2, "mem": 1, "none": 0} {
		t.Run(backend, func(t *testing.T) {
			var urls serverURLs
			switch backend {
			case "redis":
				urls.redis = redistest.Start(t).URL
			case "postgres":
				urls.postgres = postgrestest.Start(t).NewLocation()
			}
			var out strings.Builder
			for range 2 {
				out.Reset()
				require.NoError(t, appendAndPrint(t.Context(), &out, backend, urls))
			}
			require.Equal(t, turnCount, strings.Count(out.String(), "What time is it?"))
		})
	}
	require.FileExists(t, "data/agent.jsonl")
	require.ErrorContains(t, appendAndPrint(t.Context(), nil, "sqlite", serverURLs{}), backendNames)
}
