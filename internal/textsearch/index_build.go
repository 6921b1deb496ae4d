package textsearch

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/agentstorage/agentstorage/internal/base"
)

// An IndexBuilder collects documents for an [Index]. It serves one goroutine.
type IndexBuilder struct {
	splitter           tokenizer
	isRanked           bool // of the text being tokenized
	hasInexactTerm     bool // in the current document
	terms              map[string]*termBuilder
	documentTerms      []*termBuilder // of the current document
	lengths            []uint32
	totalLength        int64
	truncated, inexact Bitmap
}

type termBuilder struct {
	text         string
	postings     []byte
	nextDocument uint32
	count        uint32 // ranked occurrences in the current document
	isInDocument bool
	isInexact    bool // in any document
}

// NewIndexBuilder returns a builder with no documents.
func NewIndexBuilder() *IndexBuilder {
	b := &IndexBuilder{terms: map[string]*termBuilder{}}
	b.splitter.emit = b.addToken
	return b
}

// AddDocument indexes the next document.
func (b *IndexBuilder) AddDocument(document Document) {
	number := uint32(len(b.lengths))
	document(func(text []byte, isRanked bool) {
		b.isRanked = isRanked
		b.splitter.tokenize(text)
	})
	var length uint32
	for _, term := range b.documentTerms {
		term.postings = appendPosting(term.postings, posting{document: number, count: term.count}, term.nextDocument)
		length += term.count
		term.nextDocument = number + 1
		term.count = 0
		term.isInDocument = false
	}
	b.documentTerms = b.documentTerms[:0]
	b.lengths = append(b.lengths, length)
	b.totalLength += int64(length)
	b.recordTokenizerFlags(number)
}

// Merge adds the documents of next after those of b, whose number must be a multiple of
// 64. It lets consecutive ranges of documents be indexed in parallel.
func (b *IndexBuilder) Merge(next *IndexBuilder) {
	offset := uint32(len(b.lengths))
	for text, added := range next.terms {
		term := b.terms[text]
		if term == nil {
			term = &termBuilder{text: text}
			b.terms[text] = term
		}
		// Only the first posting's distance changes.
		header, headerSize := binary.Uvarint(added.postings)
		term.postings = binary.AppendUvarint(term.postings, header+uint64(offset-term.nextDocument)<<1)
		term.postings = append(term.postings, added.postings[headerSize:]...)
		term.nextDocument = offset + added.nextDocument
		term.isInexact = term.isInexact || added.isInexact
	}
	b.lengths = append(b.lengths, next.lengths...)
	b.totalLength += next.totalLength
	b.truncated = append(b.truncated, next.truncated...)
	b.inexact = append(b.inexact, next.inexact...)
}

func (b *IndexBuilder) recordTokenizerFlags(document uint32) {
	if document%64 == 0 {
		b.truncated = append(b.truncated, 0)
		b.inexact = append(b.inexact, 0)
	}
	if b.splitter.hasTruncatedTerm {
		b.truncated.add(document)
	}
	if b.hasInexactTerm {
		b.inexact.add(document)
	}
	b.splitter.hasTruncatedTerm = false
	b.hasInexactTerm = false
}

func (b *IndexBuilder) addToken(t token) {
	term := b.terms[string(t.term)]
	if term == nil {
		term = &termBuilder{text: string(t.term)}
		b.terms[term.text] = term
	}
	if !term.isInDocument {
		term.isInDocument = true
		b.documentTerms = append(b.documentTerms, term)
	}
	if b.splitter.hasInexactTerm {
		term.isInexact, b.hasInexactTerm = true, true
		b.splitter.hasInexactTerm = false
	}
	if b.isRanked {
		term.count++
	}
}

// WriteTo writes the index of the documents added so far.
func (b *IndexBuilder) WriteTo(destination io.Writer) (int64, error) {
	terms := slices.SortedFunc(maps.Values(b.terms), func(a, b *termBuilder) int { return strings.Compare(a.text, b.text) })
	var (
		output   = bufio.NewWriterSize(destination, 256<<10) // keeps its first error for Flush
		sections [sectionCount][]byte
		encoder  = postingListEncoder{lengths: b.lengths, averageLength: computeAverageLength(b.totalLength, int64(len(b.lengths)))}
		size     uint64
	)
	for _, term := range terms {
		encoded, record := encoder.encodeList(term.postings)
		record.textOffset = uint32(len(sections[sectionVocabulary]))
		record.postingsOffset = size
		record.isInexact = term.isInexact
		sections[sectionTerms] = record.appendTo(sections[sectionTerms])
		sections[sectionVocabulary] = append(append(sections[sectionVocabulary], term.text...), 0)
		_, _ = output.Write(encoded)
		size += uint64(len(encoded))
	}
	endRecord := termRecord{textOffset: uint32(len(sections[sectionVocabulary])), postingsOffset: size}
	sections[sectionTerms] = endRecord.appendTo(sections[sectionTerms])
	for _, length := range b.lengths {
		sections[sectionLengths] = binary.LittleEndian.AppendUint32(sections[sectionLengths], length)
	}
	sections[sectionTruncated] = b.truncated.appendTo(nil)
	sections[sectionInexact] = b.inexact.appendTo(nil)
	sections[sectionTrigramGroups], sections[sectionTrigrams] = encodeTrigrams(terms)

	var trailer []byte
	for _, section := range sections {
		if uint64(len(section)) > math.MaxUint32 {
			return 0, fmt.Errorf("%w: a section of the text index has %d bytes, and the limit is 4 GiB", base.ErrTooLarge, len(section))
		}
		_, _ = output.Write(section)
		size += uint64(len(section))
		trailer = binary.LittleEndian.AppendUint64(trailer, size)
	}
	_, _ = output.Write(binary.LittleEndian.AppendUint64(trailer, uint64(b.totalLength)))
	return int64(size) + trailerSize, output.Flush()
}

// A postingListEncoder adds skip records and bitmaps to encoded postings.
type postingListEncoder struct {
	lengths       []uint32
	averageLength float64
	postings      []posting
	output        []byte
}

// encodeList returns the stored form of a list, which is valid until the next call.
func (e *postingListEncoder) encodeList(data []byte) ([]byte, termRecord) {
	e.postings, _, _ = decodePostings(e.postings[:0], data, 0, len(e.lengths), math.MaxInt) // the builder encoded them
	record := termRecord{documentCount: uint32(len(e.postings))}
	for _, p := range e.postings {
		record.rankedCount += min(p.count, 1)
	}
	e.output = e.output[:0]
	if countBlocks(record.documentCount) > 1 {
		e.appendSkipRecords()
	}
	if isDenseList(record.documentCount, len(e.lengths)) {
		e.appendBitmaps()
	}
	e.output = append(e.output, data...)
	return e.output, record
}

func (e *postingListEncoder) appendSkipRecords() {
	var (
		scratch      [2 * binary.MaxVarintLen64]byte
		endOffset    int
		nextDocument uint32
	)
	for block := range slices.Chunk(e.postings, postingsPerBlock) {
		var highest float64
		for _, p := range block {
			highest = max(highest, computeSaturation(p.count, e.lengths[p.document], e.averageLength))
			endOffset += len(appendPosting(scratch[:0], p, nextDocument))
			nextDocument = p.document + 1
		}
		e.output = binary.LittleEndian.AppendUint32(e.output, nextDocument-1)
		e.output = binary.LittleEndian.AppendUint32(e.output, uint32(endOffset))
		e.output = binary.LittleEndian.AppendUint32(e.output, math.Float32bits(float32(highest)))
	}
}

func (e *postingListEncoder) appendBitmaps() {
	all, ranked := newBitmap(len(e.lengths)), newBitmap(len(e.lengths))
	for _, p := range e.postings {
		all.add(p.document)
		if p.count > 0 {
			ranked.add(p.document)
		}
	}
	e.output = ranked.appendTo(all.appendTo(e.output))
}

// encodeTrigrams returns sectionTrigramGroups and sectionTrigrams for sorted terms.
func encodeTrigrams(terms []*termBuilder) (groups, records []byte) {
	type groupList struct {
		deltas    []byte
		nextGroup int
	}
	lists := map[uint32]*groupList{}
	for termIndex, term := range terms {
		group := termIndex / termsPerGroup
		for offset := 0; offset+3 <= len(term.text); offset++ {
			trigram := packTrigram(term.text[offset:])
			list := lists[trigram]
			if list == nil {
				list = &groupList{}
				lists[trigram] = list
			}
			if group >= list.nextGroup {
				list.deltas = binary.AppendUvarint(list.deltas, uint64(group-list.nextGroup))
				list.nextGroup = group + 1
			}
		}
	}
	lists[math.MaxUint32] = &groupList{} // ends the last list
	for _, trigram := range slices.Sorted(maps.Keys(lists)) {
		records = binary.LittleEndian.AppendUint32(records, trigram)
		records = binary.LittleEndian.AppendUint32(records, uint32(len(groups)))
		groups = append(groups, lists[trigram].deltas...)
	}
	return groups, records
}

func packTrigram(text string) uint32 {
	return uint32(text[0])<<16 | uint32(text[1])<<8 | uint32(text[2])
}
