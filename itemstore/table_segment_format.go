package itemstore

import (
	"encoding/binary"
	"math"
	"runtime"
	"slices"

	"github.com/agentstorage/agentstorage/internal/par"
	"github.com/agentstorage/agentstorage/internal/textsearch"
	"github.com/agentstorage/agentstorage/itemstore/internal/bitset"
	"github.com/agentstorage/agentstorage/itemstore/internal/checkpoint"
	"github.com/agentstorage/agentstorage/itemstore/internal/column"
)

// The sections of a segment, in order. Changing them or a row needs a new checkpoint version.
const (
	// sectionRows has each slot's item; see encodeRow.
	sectionRows = 0
	// sectionRowOffsets has the offset of each row and the end of the last, as uint64s.
	sectionRowOffsets = 1
	// sectionRanks has two uint64s for each slot.
	sectionRanks = 2
	// sectionColumns is the first of one section for each columnField.
	sectionColumns = 3
	// sectionIDIndex starts a dictionary from each ID to its slot.
	sectionIDIndex = sectionColumns + int(columnFieldCount)
	// sectionFieldIndexes starts a dictionary for each indexedField, from a value to its slots.
	sectionFieldIndexes = sectionIDIndex + checkpoint.DictionarySectionCount
	sectionTextIndex    = sectionFieldIndexes + checkpoint.DictionarySectionCount*int(indexedFieldCount)
	sectionCount        = sectionTextIndex + 1

	rowOffsetSize = 8
	rankSize      = 16
)

// The flags of a row.
const (
	rowHasLease = 1 << iota
	rowHasClaim
)

// encodeRow starts with the dependencyNode as a byte string, which can be read alone or
// skipped. The fields that scans read come next.
func encodeRow(dst []byte, item *storedItem) []byte {
	var flags uint64
	if item.lease != nil {
		flags |= rowHasLease
	}
	if item.claim != nil {
		flags |= rowHasClaim
	}
	subject := item.getSubject()
	var nodeBuffer [128]byte
	node := checkpoint.Encoder(nodeBuffer[:0]).AddString(item.ID).AddString(item.Status).AddStrings(item.BlockedBy)
	row := checkpoint.Encoder(dst).AddBytes(node).AddBytes(item.Data).AddString(item.Title).AddString(item.Type).AddStrings(item.Tags).
		AddUint(uint64(subject.DetectEncoding())).
		AddString(item.CreatedBy).AddString(item.UpdatedBy).AddString(item.ParentID).AddString(item.Key).
		AddTime(item.CreatedAt).AddTime(item.UpdatedAt).AddTime(item.NotBefore).
		AddInt(item.Priority).AddInt(item.Attempts).AddInt(item.Failures).
		AddBytes(item.history).AddBytes(item.unknownFields).AddBytes(item.verbatimFields).AddUint(flags)
	if lease := item.lease; lease != nil {
		row = row.AddString(lease.Holder).AddTime(lease.ExpiresAt).AddString(lease.tokenHash).AddString(lease.fallback)
	}
	if claim := item.claim; claim != nil {
		row = row.AddString(claim.PreviousStatus).AddInt(claim.MaxAttempts).AddString(claim.FailStatus)
	}
	return row
}

func decodeNode(node checkpoint.Decoder) dependencyNode {
	return dependencyNode{id: node.ReadString(), status: node.ReadString(), blockedBy: node.ReadStrings(nil)}
}

// decodeRowSubject needs a row whose node has been read.
func decodeRowSubject(row *checkpoint.Decoder, tagBuffer []string) (textsearch.Subject, textsearch.Encoding) {
	subject := textsearch.Subject{JSON: row.ReadBytes(), Title: row.ReadString(), Type: row.ReadString(), Tags: row.ReadStrings(tagBuffer)}
	return subject, textsearch.Encoding(row.ReadUint())
}

// decodeRow leaves item sharing the row's memory.
func decodeRow(row checkpoint.Decoder, item *storedItem) {
	node := decodeNode(row.ReadBytes())
	subject, _ := decodeRowSubject(&row, nil)
	item.Item = Item{
		Data: subject.JSON, Title: subject.Title, Type: subject.Type, Tags: subject.Tags,
		ID: node.id, Status: node.status, BlockedBy: node.blockedBy, CreatedBy: row.ReadString(), UpdatedBy: row.ReadString(),
		ParentID: row.ReadString(), Key: row.ReadString(),
		CreatedAt: row.ReadTime(), UpdatedAt: row.ReadTime(), NotBefore: row.ReadTime(),
		Priority: row.ReadInt(), Attempts: row.ReadInt(), Failures: row.ReadInt(),
	}
	item.history, item.unknownFields, item.verbatimFields = row.ReadBytes(), row.ReadBytes(), row.ReadBytes()
	flags := row.ReadUint()
	if flags&rowHasLease != 0 {
		item.lease = &storedLease{Holder: row.ReadString(), ExpiresAt: row.ReadTime(), tokenHash: row.ReadString(), fallback: row.ReadString()}
	}
	if flags&rowHasClaim != 0 {
		item.claim = &storedClaim{PreviousStatus: row.ReadString(), MaxAttempts: row.ReadInt(), FailStatus: row.ReadString()}
	}
}

// A segmentBuilder streams rows to a segment, and collects the other sections.
type segmentBuilder struct {
	writer            *checkpoint.SegmentWriter
	state             checkpoint.SegmentState
	rowOffsets, ranks []byte
	ids               []string
	columns           [columnFieldCount]column.Column
	fieldIndexes      [indexedFieldCount]valueSets
	row               []byte
}

// writeSegment writes the live items of tables, of which there is at least one.
func writeSegment(directory checkpoint.Directory, tables []table) (checkpoint.SegmentState, error) {
	writer, err := directory.CreateSegment()
	if err != nil {
		return checkpoint.SegmentState{}, err
	}
	defer writer.Discard()
	b := &segmentBuilder{writer: writer, rowOffsets: make([]byte, rowOffsetSize)}
	b.state.Blocked = new(bitset.Set)
	for field := range indexedFieldCount {
		b.fieldIndexes[field] = valueSets{}
	}
	locations := listSorted(tables, rank.compare)
	for _, at := range locations {
		b.addItem(at)
	}
	if err := b.writeIndexes(buildTextIndex(locations)); err != nil {
		return checkpoint.SegmentState{}, err
	}
	b.state.Layout, err = writer.Commit()
	return b.state, err
}

func (b *segmentBuilder) addItem(at location) {
	item, itemRank, slot := at.viewItem(), at.getRank(), int32(b.state.SlotCount)
	b.state.SlotCount++
	b.state.LiveByteSize += item.estimateSize()
	if at.table.getBlockedSlots().Contains(at.slot) {
		b.state.Blocked.Add(slot)
	}
	b.row = encodeRow(b.row[:0], item)
	b.writer.Append(b.row)
	b.rowOffsets = binary.LittleEndian.AppendUint64(b.rowOffsets, uint64(b.writer.Offset()))
	b.ranks = binary.LittleEndian.AppendUint64(b.ranks, itemRank.createdMicros)
	b.ranks = binary.LittleEndian.AppendUint64(b.ranks, itemRank.tiebreak)
	b.ids = append(b.ids, item.ID)
	for field := range columnFieldCount {
		b.columns[field].Set(slot, field.getValue(item))
	}
	var buffer [1]string
	for field := range indexedFieldCount {
		for _, value := range field.getValues(item, &buffer) {
			b.fieldIndexes[field].addSlot(value, slot)
		}
	}
}

// buildTextIndex is most of the work of a segment, so a large one uses several cores.
func buildTextIndex(locations []location) *textsearch.IndexBuilder {
	// Each part has a vocabulary of its own, which costs memory and a merge.
	const minPartSize, maxPartCount = 8 << 10, 4
	partCount := max(1, min(len(locations)/minPartSize, runtime.GOMAXPROCS(0), maxPartCount))
	partSize := (len(locations)/partCount/bitset.BlockSize + 1) * bitset.BlockSize
	parts := slices.Collect(slices.Chunk(locations, partSize))
	builders := make([]*textsearch.IndexBuilder, len(parts))
	_, _ = par.Each(len(parts), math.MaxInt32, func(i int) error {
		builders[i] = textsearch.NewIndexBuilder()
		for _, at := range parts[i] {
			builders[i].AddDocument(at.viewItem().visitTexts)
		}
		return nil
	})
	for _, next := range builders[1:] {
		builders[0].Merge(next)
	}
	return builders[0]
}

// writeIndexes ends the rows, and writes the other sections.
func (b *segmentBuilder) writeIndexes(textIndex *textsearch.IndexBuilder) error {
	b.writer.EndSection()
	for _, section := range [][]byte{b.rowOffsets, b.ranks} {
		b.writer.Append(section)
		b.writer.EndSection()
	}
	var buffer []byte
	for field := range columnFieldCount {
		buffer = b.columns[field].Encode(buffer[:0])
		b.writer.Append(buffer)
		b.writer.EndSection()
	}
	b.writer.WriteDictionary(func(yield func(string, []byte) bool) {
		for slot, id := range b.ids {
			if !yield(id, checkpoint.Encoder(buffer[:0]).AddUint(uint64(slot))) {
				return
			}
		}
	})
	for _, sets := range b.fieldIndexes {
		b.writer.WriteDictionary(func(yield func(string, []byte) bool) {
			for value, slots := range sets {
				buffer = slots.Encode(buffer[:0])
				if !yield(value, buffer) {
					return
				}
			}
		})
	}
	_, err := textIndex.WriteTo(b.writer)
	b.writer.EndSection()
	return err
}
