package checkpoint

import (
	"encoding/binary"
	"iter"
	"math/bits"

	"github.com/cespare/xxhash/v2"
)

// DictionarySectionCount is the number of sections that a dictionary takes.
//
// The first has the entries: the sizes of the key and the value as uint32s, then both.
// The second is a hash table with linear probing, of two uint64 buckets for each entry.
// A bucket is 0, or the low bits of the key's hash above the entry's offset plus 1.
const DictionarySectionCount = 2

const (
	entryHeaderSize = 8
	bucketSize      = 8
	bucketsPerEntry = 2
	offsetBits      = 40
)

func getFirstBucket(hash uint64, bucketCount int64) int64 {
	index, _ := bits.Mul64(hash, uint64(bucketCount))
	return int64(index)
}

// WriteDictionary writes entries, whose keys are distinct, as the next sections.
func (w *SegmentWriter) WriteDictionary(entries iter.Seq2[string, []byte]) {
	type placedEntry struct{ hash, offset uint64 }
	var (
		placed []placedEntry
		header []byte
	)
	for key, value := range entries {
		placed = append(placed, placedEntry{xxhash.Sum64String(key), uint64(w.Offset())})
		header = binary.LittleEndian.AppendUint32(header[:0], uint32(len(key)))
		header = append(binary.LittleEndian.AppendUint32(header, uint32(len(value))), key...)
		w.Append(header)
		w.Append(value)
	}
	w.EndSection()
	bucketCount := int64(bucketsPerEntry * len(placed))
	buckets := make([]byte, bucketSize*bucketCount)
	for _, entry := range placed {
		index := getFirstBucket(entry.hash, bucketCount)
		for binary.LittleEndian.Uint64(buckets[bucketSize*index:]) != 0 {
			index = (index + 1) % bucketCount
		}
		binary.LittleEndian.PutUint64(buckets[bucketSize*index:], entry.hash<<offsetBits|(entry.offset+1))
	}
	w.Append(buckets)
	w.EndSection()
}

// A Dictionary maps strings to bytes. Its methods fault on corruption.
type Dictionary struct{ entries, buckets Section }

// GetDictionary returns the dictionary whose first section has an index.
func (s *Segment) GetDictionary(index int) Dictionary {
	return Dictionary{entries: s.GetSection(index), buckets: s.GetSection(index + 1)}
}

// Len returns the number of entries.
func (d Dictionary) Len() int { return int(d.buckets.size / (bucketSize * bucketsPerEntry)) }

// readKey returns the key of the entry at offset, and the range of its value.
func (d Dictionary) readKey(offset int64) (key []byte, valueOffset, valueSize int64) {
	header := d.entries.Read(offset, entryHeaderSize)
	keySize := int64(binary.LittleEndian.Uint32(header))
	return d.entries.Read(offset+entryHeaderSize, keySize), offset + entryHeaderSize + keySize, int64(binary.LittleEndian.Uint32(header[4:]))
}

// Find returns the value of key, or nil.
func (d Dictionary) Find(key string) []byte {
	hash, bucketCount := xxhash.Sum64String(key), d.buckets.size/bucketSize
	firstIndex := getFirstBucket(hash, bucketCount)
	for probeCount := range bucketCount {
		bucket := binary.LittleEndian.Uint64(d.buckets.Read((firstIndex+probeCount)%bucketCount*bucketSize, bucketSize))
		if bucket == 0 {
			break
		}
		if (bucket^hash<<offsetBits)>>offsetBits != 0 {
			continue
		}
		actual, valueOffset, valueSize := d.readKey(int64(bucket&(1<<offsetBits-1)) - 1)
		if string(actual) == key {
			return d.entries.Read(valueOffset, valueSize)
		}
	}
	return nil
}

// ListKeys returns a copy of every key.
func (d Dictionary) ListKeys() []string {
	keys := make([]string, 0, d.Len())
	for offset := int64(0); offset < d.entries.size; {
		key, valueOffset, valueSize := d.readKey(offset)
		keys = append(keys, string(key))
		offset = valueOffset + valueSize
	}
	return keys
}
