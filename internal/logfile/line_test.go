package logfile_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/logfile"
)

func TestCountLines_StopsInHugeLine(t *testing.T) {
	file := strings.NewReader("a\n" + strings.Repeat("x", 1<<20) + "\nb\nc")
	require.Equal(t, 1, logfile.CountLines(file, 0, 1, 0))
	require.Equal(t, 4, logfile.CountLines(file, 0, file.Size(), math.MaxInt64))
	require.Equal(t, 2, logfile.CountLines(file, 0, file.Size(), 1000))
}
