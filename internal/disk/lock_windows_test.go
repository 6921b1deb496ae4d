package disk

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLockRange_IsBeyondAnyRecord(t *testing.T) {
	position := newLockRange()
	require.Greater(t, uint64(position.OffsetHigh)<<32|uint64(position.Offset), uint64(math.MaxUint32))
}
