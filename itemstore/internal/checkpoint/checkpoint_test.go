//go:build unix

package checkpoint

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore/internal/bitset"
)

// writeSample returns a dictionary, and a manifest and the bytes of a segment that holds it.
func writeSample(t testing.TB) (entries map[string][]byte, manifest *Manifest, file []byte) {
	directory := NewDirectory(filepath.Join(t.TempDir(), "items.jsonl"))
	unlock, err := directory.TryLock()
	require.NoError(t, err)
	defer unlock()
	_, err = directory.TryLock()
	require.ErrorIs(t, err, ErrBusy)

	entries = map[string][]byte{}
	for i := range 40 {
		entries[fmt.Sprint("key", i)] = bitset.NewFull(1 + i).Encode(nil)
	}
	writer, err := directory.CreateSegment()
	require.NoError(t, err)
	defer writer.Discard()
	writer.WriteDictionary(maps.All(entries))
	layout, err := writer.Commit()
	require.NoError(t, err)
	written := &Manifest{ID: 1, Cursor: "c", Segments: []SegmentState{{Layout: layout, SlotCount: 40, Dead: bitset.NewFull(3), Blocked: bitset.NewFull(1)}}}
	require.NoError(t, directory.WriteManifest(written))
	manifest, err = directory.ReadManifest()
	require.NoError(t, err)
	require.Equal(t, written, manifest)
	file, err = os.ReadFile(directory.getPath(getSegmentName(layout.ID)))
	require.NoError(t, err)
	return entries, manifest, file
}

func readDictionary(segment *Segment) (entries map[string][]byte, err error) {
	entries = map[string][]byte{}
	return entries, CatchFault(func() {
		dictionary := segment.GetDictionary(0)
		for _, key := range dictionary.ListKeys() {
			entries[key] = dictionary.Find(key)
			DecodeSlots(entries[key], 40)
		}
		Require(dictionary.Find("absent") == nil, "an absent key was found")
	})
}

func TestSegment_CorruptByteIsNeverReturned(t *testing.T) {
	expected, manifest, file := writeSample(t)
	segment := newSegment(manifest.Segments[0].Layout, file)
	actual, err := readDictionary(segment)
	require.NoError(t, err)
	require.Equal(t, expected, actual)
	for offset := range file {
		file[offset] ^= 1 << (offset % 8)
		actual, err := readDictionary(segment)
		require.True(t, err != nil || maps.EqualFunc(expected, actual, bytes.Equal), "offset %d", offset)
		file[offset] ^= 1 << (offset % 8)
	}
}

// The checksums are recomputed, so that the mutation reaches the parsers.
func FuzzReader(f *testing.F) {
	_, manifest, original := writeSample(f)
	f.Add(uint16(3), []byte{0xff}, false)
	f.Add(uint16(70), []byte{0x80, 0x80}, true)
	f.Fuzz(func(_ *testing.T, offset uint16, replacement []byte, mutatesManifest bool) {
		encoded, file := manifest.encode(), slices.Clone(original)
		target, size := file, int(manifest.Segments[0].getBodySize())
		if mutatesManifest {
			target, size = encoded, len(encoded)-checksumSize
		}
		copy(target[int(offset)%size:size], replacement)
		size = len(encoded) - checksumSize
		binary.LittleEndian.PutUint32(encoded[size:], crc32.Checksum(encoded[:size], castagnoli))
		decoded, err := decodeManifest(encoded)
		if err != nil || len(decoded.Segments) == 0 {
			return
		}
		layout := decoded.Segments[0].Layout
		if layout.getFileSize() != int64(len(file)) || layout.SectionCount() != DictionarySectionCount {
			return
		}
		segment := newSegment(layout, file)
		for i, page := range slices.Collect(slices.Chunk(segment.body, pageSize)) {
			binary.LittleEndian.PutUint32(segment.checksums[checksumSize*i:], computeChecksum(layout.ID, int64(i), page))
		}
		_, _ = readDictionary(segment) // CatchFault passes on any other panic, which fails the test
	})
}
