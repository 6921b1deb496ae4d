package textsearch

import (
	"encoding/binary"
	"math"
	"sort"
)

const (
	postingsPerBlock = 128
	skipRecordSize   = 12
	// A term in at least one document of denseRatio also gets bitmaps.
	denseRatio = 32
	// noDocument is the position of an exhausted cursor.
	noDocument = math.MaxUint32
)

// A posting is a document that has a term. count is the number of ranked
// occurrences, and may be 0.
type posting struct{ document, count uint32 }

// appendPosting encodes the distance from nextDocument, the lowest number that p
// could have, with a low bit that says whether a count other than 1 follows.
func appendPosting(dst []byte, p posting, nextDocument uint32) []byte {
	distance := uint64(p.document-nextDocument) << 1
	if p.count == 1 {
		return binary.AppendUvarint(dst, distance)
	}
	dst = binary.AppendUvarint(dst, distance|1)
	return binary.AppendUvarint(dst, uint64(p.count))
}

// decodePostings appends the postings in data to dst, until that has limit. It reports false
// for malformed data, or a document at or past documentCount.
func decodePostings(dst []posting, data []byte, nextDocument uint32, documentCount, limit int) (_ []posting, rest []byte, isValid bool) {
	document := uint64(nextDocument)
	for len(data) > 0 && len(dst) < limit {
		// Most postings are one byte: a short distance, and a count of 1.
		if data[0]&0x81 == 0 && document+uint64(data[0]>>1) < uint64(documentCount) {
			document += uint64(data[0] >> 1)
			dst = append(dst, posting{document: uint32(document), count: 1})
			data = data[1:]
			document++
			continue
		}
		header, size := binary.Uvarint(data)
		count, countSize := uint64(1), 0
		if size > 0 && header&1 != 0 {
			count, countSize = binary.Uvarint(data[size:])
		}
		document += header >> 1
		if size <= 0 || header&1 != 0 && countSize <= 0 || document >= uint64(documentCount) {
			return dst, nil, false
		}
		dst = append(dst, posting{document: uint32(document), count: uint32(count)})
		data = data[size+countSize:]
		document++
	}
	return dst, data, true
}

// A postingList is stored as three parts:
//
//  1. If it has more than one block, a skip record for each: the last document
//     and the end offset in part 3 as uint32s, and the highest saturation as a float32.
//  2. If it is dense, a bitmap of its documents, then one of those with a count.
//  3. The postings, in blocks of postingsPerBlock.
type postingList struct {
	reader *indexReader
	termRecord
	blockCount                       int
	isDense                          bool
	bitmapsStart, dataStart, dataEnd int64
}

func countBlocks(postingCount uint32) int {
	return (int(postingCount) + postingsPerBlock - 1) / postingsPerBlock
}

func isDenseList(postingCount uint32, documentCount int) bool {
	return postingCount > postingsPerBlock && int(postingCount) >= documentCount/denseRatio
}

func (r *indexReader) openPostings(termIndex int) postingList {
	list := postingList{reader: r, termRecord: r.readTermRecord(termIndex)}
	list.blockCount = countBlocks(list.documentCount)
	list.isDense = isDenseList(list.documentCount, r.documentCount)
	list.bitmapsStart = int64(list.postingsOffset)
	if list.blockCount > 1 {
		list.bitmapsStart += int64(list.blockCount) * skipRecordSize
	}
	list.dataStart = list.bitmapsStart
	if list.isDense {
		list.dataStart += 2 * 8 * int64((r.documentCount+63)/64)
	}
	list.dataEnd = int64(r.readTermRecord(termIndex + 1).postingsOffset)
	return list
}

// addDocuments adds the list's documents to a bitmap: all, or those with a count.
func (l postingList) addDocuments(documents Bitmap, isRankedOnly bool) {
	if l.isDense {
		offset := l.bitmapsStart
		if isRankedOnly {
			offset += documents.getStoredSize()
		}
		l.reader.addStoredBitmap(documents, sectionPostings, offset)
		return
	}
	var (
		buffer       [postingsPerBlock]posting
		nextDocument uint32
	)
	for data := l.reader.readRange(sectionPostings, l.dataStart, l.dataEnd); len(data) > 0; {
		postings, rest, isValid := decodePostings(buffer[:0], data, nextDocument, l.reader.documentCount, len(buffer))
		if !isValid {
			l.reader.markCorrupt()
			return
		}
		for _, p := range postings {
			if p.count > 0 || !isRankedOnly {
				documents.add(p.document)
			}
			nextDocument = p.document + 1
		}
		data = rest
	}
}

func (l postingList) decodeRange(dst []posting, start, end int64, nextDocument uint32) []posting {
	data := l.reader.readRange(sectionPostings, start, end)
	postings, _, isValid := decodePostings(dst, data, nextDocument, l.reader.documentCount, math.MaxInt)
	if !isValid {
		l.reader.markCorrupt()
	}
	return postings
}

// A postingCursor moves forward through a list, and decodes only the blocks
// that it stops in.
type postingCursor struct {
	list        postingList
	skipRecords []byte
	bitmap      []byte    // of the documents with a count, if the list is dense
	nextBlock   int       // the first block that has not been decoded or skipped
	postings    []posting // of the decoded block
	position    int       // in postings
}

func (l postingList) newCursor() *postingCursor {
	cursor := &postingCursor{list: l}
	if l.blockCount > 1 {
		cursor.skipRecords = l.reader.readRange(sectionPostings, int64(l.postingsOffset), l.bitmapsStart)
	} else {
		cursor.postings = l.decodeRange(nil, l.dataStart, l.dataEnd, 0)
	}
	if l.isDense {
		cursor.bitmap = l.reader.readRange(sectionPostings, (l.bitmapsStart+l.dataStart)/2, l.dataStart)
	}
	return cursor
}

// mayContain is false only if document has no ranked occurrence. The cursor must not be past it.
func (c *postingCursor) mayContain(document uint32) bool {
	if c.bitmap != nil {
		return c.bitmap[document/8]&(1<<(document%8)) != 0
	}
	return c.position == len(c.postings) || c.postings[c.position].document <= document
}

func (c *postingCursor) getBlockCount() int { return len(c.skipRecords) / skipRecordSize }

func (c *postingCursor) getSkipField(block, field int) uint32 {
	return binary.LittleEndian.Uint32(c.skipRecords[block*skipRecordSize+4*field:])
}

// findBlock returns the first block at or after from that can hold document.
func (c *postingCursor) findBlock(from int, document uint32) int {
	return from + sort.Search(c.getBlockCount()-from, func(i int) bool { return c.getSkipField(from+i, 0) >= document })
}

// seek returns the first posting at or after document, or one at noDocument.
func (c *postingCursor) seek(document uint32) posting {
	for {
		for i, p := range c.postings[c.position:] {
			if p.document >= document {
				c.position += i
				return p
			}
		}
		c.position = len(c.postings)
		block := c.findBlock(c.nextBlock, document)
		if block == c.getBlockCount() {
			return posting{document: noDocument}
		}
		c.decodeBlock(block)
	}
}

func (c *postingCursor) decodeBlock(block int) {
	start, nextDocument := c.list.dataStart, uint32(0)
	if block > 0 {
		nextDocument = c.getSkipField(block-1, 0) + 1
		start += int64(c.getSkipField(block-1, 1))
	}
	end := c.list.dataStart + int64(c.getSkipField(block, 1))
	c.postings, c.position = c.list.decodeRange(c.postings[:0], start, end, nextDocument), 0
	c.nextBlock = block + 1
}

// getMaxSaturation bounds the saturation of the documents from first to last, at
// the average length of the indexed documents.
func (c *postingCursor) getMaxSaturation(first, last uint32) float64 {
	if c.skipRecords == nil {
		if c.seek(first).document > last {
			return 0
		}
		return 1
	}
	var highest float32
	for block := c.findBlock(max(c.nextBlock-1, 0), first); block < c.getBlockCount(); block++ {
		highest = max(highest, math.Float32frombits(c.getSkipField(block, 2)))
		if c.getSkipField(block, 0) >= last {
			break
		}
	}
	return float64(highest)
}
