package redistest_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/redistest"
)

func TestStart_AnswersPing(t *testing.T) {
	require.NoError(t, redistest.Start(t).Client().Ping(t.Context()).Err())
}

func TestStart_WithoutBinaryUsesMiniredis(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("AGENTSTORAGE_TEST_REDIS", "")
	t.Setenv("AGENTSTORAGE_TEST_REDIS_SERVER", "")
	require.NoError(t, redistest.Start(t).Client().Ping(t.Context()).Err())
	t.Run("a test that needs a real server is skipped", func(t *testing.T) {
		redistest.StartReal(t)
		t.Error("the test was not skipped")
	})
}
