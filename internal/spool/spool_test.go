package spool

import (
	"encoding/json"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSpool_SpillsOnlyCiphertext(t *testing.T) {
	spool := New(1000)
	defer spool.Close()
	var expected, actual []json.RawMessage
	for i := range 105 {
		expected = append(expected, fmt.Appendf(nil, `"secret %d"`, i))
		spool.Add(expected[i])
		if spool.IsFull() {
			require.NoError(t, spool.Spill())
		}
	}
	require.NotEmpty(t, spool.buffered)
	stored, err := io.ReadAll(io.NewSectionReader(spool.file, 0, 1<<20))
	require.NoError(t, err)
	assert.Greater(t, len(stored), 1000)
	assert.NotContains(t, string(stored), "secret")

	for entry, err := range spool.All() {
		require.NoError(t, err)
		actual = append(actual, entry)
	}
	assert.Equal(t, expected, actual)
}
