package textsearch

import (
	"encoding/binary"
	"fmt"
	"sort"

	"github.com/agentstorage/agentstorage/internal/base"
)

// An index is these sections in order, then a trailer. Integers are little-endian.
const (
	// sectionPostings has a posting list for each term; see postingList.
	sectionPostings = iota
	// sectionLengths has each document's number of ranked tokens, as a uint32.
	sectionLengths
	// sectionTruncated is a bitmap of the documents with a truncated term.
	sectionTruncated
	// sectionInexact is a bitmap of the documents with an inexact term.
	sectionInexact
	// sectionVocabulary has the terms in byte order, each followed by a NUL.
	sectionVocabulary
	// sectionTerms has a termRecord for each term, and one that ends the last.
	sectionTerms
	// sectionTrigramGroups has, for each trigram of the vocabulary, the groups of
	// termsPerGroup terms that contain it, as varint deltas.
	sectionTrigramGroups
	// sectionTrigrams has each trigram in order, and one past the last, with its
	// offset in sectionTrigramGroups: two uint32s.
	sectionTrigrams
	sectionCount
)

const (
	// trailerSize covers the end offset of each section and the total length, as uint64s.
	trailerSize       = 8 * (sectionCount + 1)
	termRecordSize    = 20
	trigramRecordSize = 8
	termsPerGroup     = 16
)

// A termRecord locates a term's text and postings.
type termRecord struct {
	textOffset     uint32
	postingsOffset uint64
	// documentCount includes the documents where the term is not ranked.
	documentCount, rankedCount uint32
	// isInexact is set if the term is inexact in any document. It is the top bit of postingsOffset.
	isInexact bool
}

const inexactFlag = 1 << 63

func (r termRecord) appendTo(dst []byte) []byte {
	dst = binary.LittleEndian.AppendUint32(dst, r.textOffset)
	if r.isInexact {
		r.postingsOffset |= inexactFlag
	}
	dst = binary.LittleEndian.AppendUint64(dst, r.postingsOffset)
	dst = binary.LittleEndian.AppendUint32(dst, r.documentCount)
	return binary.LittleEndian.AppendUint32(dst, r.rankedCount)
}

var errCorruptIndex = fmt.Errorf("%w: the text index is inconsistent", base.ErrCorrupt)

// A ReadFunc returns exactly size bytes at offset of a stored index, without
// copying. The index has no checksums of its own, so the function verifies the
// bytes that it returns. A search reads only the parts that it needs.
type ReadFunc func(offset, size int64) ([]byte, error)

// An Index is a read-only inverted index of documents, which are numbered from
// 0 in the order added. It is safe for concurrent use.
type Index struct {
	read          ReadFunc
	sectionStarts [sectionCount + 1]int64
	totalLength   int64
	documentCount int
	termCount     int
}

// OpenIndex opens the size bytes that [IndexBuilder.WriteTo] wrote.
func OpenIndex(read ReadFunc, size int64) (*Index, error) {
	if size < trailerSize {
		return nil, errCorruptIndex
	}
	trailer, err := read(size-trailerSize, trailerSize)
	if err != nil {
		return nil, err
	}
	index := &Index{read: read, totalLength: int64(binary.LittleEndian.Uint64(trailer[8*sectionCount:]))}
	for section := range sectionCount {
		end := int64(binary.LittleEndian.Uint64(trailer[8*section:]))
		if end < index.sectionStarts[section] || end > size-trailerSize {
			return nil, errCorruptIndex
		}
		index.sectionStarts[section+1] = end
	}
	index.documentCount = int(index.getSectionSize(sectionLengths) / 4)
	index.termCount = int(index.getSectionSize(sectionTerms)/termRecordSize) - 1
	return index, nil
}

func (x *Index) getSectionSize(section int) int64 {
	return x.sectionStarts[section+1] - x.sectionStarts[section]
}

// An indexReader serves one search. After its first error every read returns
// nothing, so a search checks err once, at its end.
type indexReader struct {
	*Index
	err error
}

func (r *indexReader) markCorrupt() {
	if r.err == nil {
		r.err = errCorruptIndex
	}
}

// readRange returns the bytes from start to end of a section, or nil after an error.
func (r *indexReader) readRange(section int, start, end int64) []byte {
	if start < 0 || end < start || end > r.getSectionSize(section) {
		r.markCorrupt()
	}
	if r.err != nil || start == end {
		return nil
	}
	data, err := r.read(r.sectionStarts[section]+start, end-start)
	if err != nil {
		r.err = err
		return nil
	}
	return data
}

func (r *indexReader) readTermRecord(termIndex int) termRecord {
	start := int64(termIndex) * termRecordSize
	data := r.readRange(sectionTerms, start, start+termRecordSize)
	if data == nil {
		return termRecord{}
	}
	return termRecord{
		textOffset:     binary.LittleEndian.Uint32(data),
		postingsOffset: binary.LittleEndian.Uint64(data[4:]) &^ inexactFlag,
		isInexact:      binary.LittleEndian.Uint64(data[4:])&inexactFlag != 0,
		documentCount:  binary.LittleEndian.Uint32(data[12:]),
		rankedCount:    binary.LittleEndian.Uint32(data[16:]),
	}
}

// readVocabulary returns the terms from index first up to end, each with its NUL.
func (r *indexReader) readVocabulary(first, end int) []byte {
	return r.readRange(sectionVocabulary, int64(r.readTermRecord(first).textOffset), int64(r.readTermRecord(end).textOffset))
}

// findPostings returns the posting list of term, which is empty if no document has it.
func (r *indexReader) findPostings(term string) postingList {
	terminated := term + "\x00"
	termIndex := sort.Search(r.termCount, func(i int) bool { return string(r.readVocabulary(i, i+1)) >= terminated })
	if termIndex >= r.termCount || string(r.readVocabulary(termIndex, termIndex+1)) != terminated {
		return postingList{reader: r}
	}
	return r.openPostings(termIndex)
}

// A Bitmap has bit n%64 of word n/64 set for each document n that it contains.
type Bitmap []uint64

func newBitmap(documentCount int) Bitmap { return make(Bitmap, (documentCount+63)/64) }

// Contains reports whether the bit of document is set.
func (b Bitmap) Contains(document uint32) bool { return b[document/64]&(1<<(document%64)) != 0 }

func (b Bitmap) add(document uint32) { b[document/64] |= 1 << (document % 64) }

func (b Bitmap) getStoredSize() int64 { return 8 * int64(len(b)) }

func (b Bitmap) appendTo(dst []byte) []byte {
	for _, word := range b {
		dst = binary.LittleEndian.AppendUint64(dst, word)
	}
	return dst
}

// addStoredBitmap adds to documents the bitmap at offset in a section.
func (r *indexReader) addStoredBitmap(documents Bitmap, section int, offset int64) {
	stored := r.readRange(section, offset, offset+documents.getStoredSize())
	for i := range len(stored) / 8 {
		documents[i] |= binary.LittleEndian.Uint64(stored[8*i:])
	}
}
