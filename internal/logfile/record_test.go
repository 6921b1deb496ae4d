package logfile

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/driver"
)

var sampleRecord = Record{
	Generation: driver.Generation{Epoch: 1, Nonce: 2}, DurableFileID: 3,
	Batch: &Batch{FileID: 4, Start: 5, End: 6, Checksums: []uint32{7, 8}},
}

func TestParseRecord_LosesOnlyCorruptPart(t *testing.T) {
	whole := sampleRecord.encode()
	require.Equal(t, sampleRecord, parseRecord(whole))
	for i := range whole {
		expected := Record{}
		if i >= headerSize {
			expected = Record{Generation: sampleRecord.Generation, DurableFileID: sampleRecord.DurableFileID, isIncomplete: true}
		}
		flipped := bytes.Clone(whole)
		flipped[i] ^= 0x10
		require.Equal(t, expected, parseRecord(flipped), "byte %d flipped", i)
		expected.isIncomplete = i > headerSize
		require.Equal(t, expected, parseRecord(whole[:i]), "cut at %d", i)
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(sampleRecord.encode())
	f.Add(sampleRecord.encode()[:headerSize])
	f.Fuzz(func(t *testing.T, b []byte) {
		if r := parseRecord(b); r != (Record{}) {
			require.True(t, bytes.HasPrefix(b, r.encode()))
		}
	})
}

func TestParseRecord_GoldenFiles(t *testing.T) {
	b, err := os.ReadFile("testdata/golden/batch-v1.lock")
	require.NoError(t, err)
	require.Equal(t, sampleRecord, parseRecord(b))

	b, err = os.ReadFile("testdata/golden/history-v1.lock")
	require.NoError(t, err)
	history := WriteHistory{LastSize: 4, LastHash: 5, ForeignWriteID: 6, HasOtherLinkWriter: true}
	expected := Record{Generation: sampleRecord.Generation, DurableFileID: 3, WriteHistory: history}
	require.Equal(t, expected, parseRecord(b))
	require.Equal(t, b, expected.encode())
}
