package driver_test

import (
	"fmt"
	"io/fs"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
)

func ExampleEncodeCursor() {
	cursor := driver.EncodeCursor(7, 300)
	var fields [2]uint64
	err := driver.DecodeCursor(cursor, fields[:])
	fmt.Println(cursor, fields, err)
	// Output: cB6wC [7 300] <nil>
}

func TestDecodeCursor_RequiresExactFieldCount(t *testing.T) {
	for fieldCount := 1; fieldCount <= 8; fieldCount++ {
		for _, value := range []uint64{0, 1 << 40, math.MaxUint64} {
			expected := slices.Repeat([]uint64{value}, fieldCount)
			cursor := driver.EncodeCursor(expected...)
			require.Regexp(t, `^c[\w-]+$`, cursor)
			actual := make([]uint64, fieldCount)
			require.NoError(t, driver.DecodeCursor(cursor, actual))
			require.Equal(t, expected, actual)
			require.Error(t, driver.DecodeCursor(cursor, make([]uint64, fieldCount-1)), "too few fields")
			require.Error(t, driver.DecodeCursor(cursor, make([]uint64, fieldCount+1)), "too many fields")
			require.Error(t, driver.DecodeCursor(cursor[:len(cursor)-1], actual), "truncated")
		}
	}
}

func TestDecodeCursor_MalformedIsConflictAndInvalid(t *testing.T) {
	for cursor, expected := range map[agentstorage.Cursor]string{"garbage": `"garbage" is malformed`, agentstorage.End: "End is not a fixed position"} {
		err := driver.DecodeCursor(cursor, make([]uint64, 2))
		require.ErrorIs(t, err, agentstorage.ErrConflict)
		require.ErrorIs(t, err, fs.ErrInvalid)
		require.ErrorContains(t, err, expected)
	}
}

func TestGeneration_NonceChangesOnlyLaterTags(t *testing.T) {
	generation := driver.NewGeneration()
	require.NotEqual(t, generation.TagAt(0), driver.NewGeneration().TagAt(0))
	require.Equal(t, generation.TagAt(0), generation.WithNewNonce().TagAt(0), "an empty log's cursor survives its first append")
	require.NotEqual(t, generation.TagAt(1), generation.WithNewNonce().TagAt(1))
}

func FuzzDecodeCursor(f *testing.F) {
	for _, cursor := range []agentstorage.Cursor{agentstorage.Start, agentstorage.End, "c", "c=", "c______________8", driver.EncodeCursor(1, 2, math.MaxUint64)} {
		f.Add(string(cursor))
	}
	f.Fuzz(func(t *testing.T, text string) {
		var expected, actual [3]uint64
		if driver.DecodeCursor(agentstorage.Cursor(text), expected[:]) != nil {
			return
		}
		require.NotContains(t, []agentstorage.Cursor{agentstorage.Start, agentstorage.End}, agentstorage.Cursor(text))
		require.NoError(t, driver.DecodeCursor(driver.EncodeCursor(expected[:]...), actual[:]))
		require.Equal(t, expected, actual)
	})
}
