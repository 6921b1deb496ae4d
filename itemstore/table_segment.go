package itemstore

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/agentstorage/agentstorage/internal/textsearch"
	"github.com/agentstorage/agentstorage/itemstore/internal/bitset"
	"github.com/agentstorage/agentstorage/itemstore/internal/checkpoint"
	"github.com/agentstorage/agentstorage/itemstore/internal/column"
)

// errCheckpointFault is an errConflict, so a write repeats on the reloaded state.
var errCheckpointFault = fmt.Errorf("%w: its checkpoint is unreadable", errConflict)

// catchCheckpointFault must enclose every access to the state's tables. After a fault the
// state is undefined, and the backend replaces it by a replay of the log.
func (st *state) catchCheckpointFault(access func() error) (err error) {
	if st.hasFault.Load() {
		return errCheckpointFault
	}
	if len(st.segments) == 0 {
		return access()
	}
	fault := checkpoint.CatchFault(func() { err = access() })
	if fault != nil {
		st.hasFault.Store(true)
		return fmt.Errorf("%w: %w", errCheckpointFault, fault)
	}
	return err
}

// verifyCheckpointItems faults if an item of a segment cannot be read.
func (st *state) verifyCheckpointItems() {
	for _, t := range st.segments {
		for section := sectionRows; section <= sectionRanks; section++ {
			t.file.GetSection(section).Read(0, t.file.GetSection(section).Size())
		}
	}
}

// release drops the state's references to its segments.
func (st *state) release() {
	for _, t := range st.segments {
		t.release()
	}
	st.segments = nil
}

// A segment is a mapped file of items with what is derived from the file alone. The
// states and snapshots of one handle share it, so its indexes outlive each checkpoint.
type segment struct {
	file      *checkpoint.Segment
	slotCount int
	owner     *segmentCache
	// referenceCount is guarded by owner.mu.
	referenceCount int

	columns         [columnFieldCount]func() *column.Column
	fieldValues     [indexedFieldCount]func() []string
	getTextIndex    func() *textsearch.Index
	getAllSlots     func() *bitset.Set
	optionalIndexes optionalIndexCache
	rowCache        rowCache
}

func newSegment(file *checkpoint.Segment, slotCount int, owner *segmentCache) *segment {
	s := &segment{file: file, slotCount: slotCount, owner: owner, rowCache: rowCache{largeRows: new(sync.Map)}}
	for field := range columnFieldCount {
		section := file.GetSection(sectionColumns + int(field))
		s.columns[field] = sync.OnceValue(func() *column.Column { return column.Open(section.Read, section.Size()) })
	}
	for field := range indexedFieldCount {
		s.fieldValues[field] = sync.OnceValue(s.getFieldIndex(field).ListKeys)
	}
	s.getAllSlots = sync.OnceValue(func() *bitset.Set { return bitset.NewFull(slotCount) })
	s.getTextIndex = sync.OnceValue(func() *textsearch.Index {
		section := file.GetSection(sectionTextIndex)
		index, err := textsearch.OpenIndex(func(offset, size int64) ([]byte, error) { return section.Read(offset, size), nil }, section.Size())
		requireValidTextIndex(err)
		return index
	})
	return s
}

func requireValidTextIndex(err error) {
	checkpoint.Require(err == nil, "the text index is inconsistent")
}

func (s *segment) getFieldIndex(field indexedField) checkpoint.Dictionary {
	return s.file.GetDictionary(sectionFieldIndexes + checkpoint.DictionarySectionCount*int(field))
}

func (s *segment) locateRow(slot int32) (start, end int64) {
	offsets := s.file.GetSection(sectionRowOffsets).Read(rowOffsetSize*int64(slot), 2*rowOffsetSize)
	return int64(binary.LittleEndian.Uint64(offsets)), int64(binary.LittleEndian.Uint64(offsets[rowOffsetSize:]))
}

func (s *segment) readRow(slot int32) checkpoint.Decoder {
	start, end := s.locateRow(slot)
	return s.file.GetSection(sectionRows).Read(start, end-start)
}

// A segmentTable is a segment as one state sees it: without the items that have since
// changed or been deleted.
type segmentTable struct {
	*segment
	live, blocked *bitset.Set
	byteSize      int

	// liveSets caches the large results of findEqual. removeItem keeps them current.
	liveSets      [indexedFieldCount]valueSets
	liveSetsMutex sync.Mutex
}

// clone returns a table that the caller must release.
func (t *segmentTable) clone() *segmentTable {
	t.retain()
	return &segmentTable{segment: t.segment, live: t.live.Clone(), blocked: t.blocked.Clone(), byteSize: t.byteSize}
}

func (t *segmentTable) findSlot(id string) (int32, bool) {
	value := checkpoint.Decoder(t.file.GetDictionary(sectionIDIndex).Find(id))
	if value == nil {
		return 0, false
	}
	slot := int32(value.ReadUint() & math.MaxInt32)
	return slot, t.live.Contains(slot)
}

func (t *segmentTable) getSlotCount() int { return t.slotCount }

func (t *segmentTable) getLiveSlots() *bitset.Set { return t.live }

func (t *segmentTable) getBlockedSlots() *bitset.Set { return t.blocked }

func (t *segmentTable) getByteSize() int { return t.byteSize }

func (t *segmentTable) getColumn(field columnField) *column.Column { return t.columns[field]() }

func (t *segmentTable) getRank(slot int32) rank {
	data := t.file.GetSection(sectionRanks).Read(rankSize*int64(slot), rankSize)
	return rank{binary.LittleEndian.Uint64(data), binary.LittleEndian.Uint64(data[8:])}
}

func (t *segmentTable) viewItem(slot int32) *storedItem {
	if cached := t.rowCache.findEntry(slot); cached != nil {
		return &cached.storedItem
	}
	item := new(storedItem)
	decodeRow(t.readRow(slot), item)
	return item
}

func (t *segmentTable) viewData(slot int32) []byte {
	row := t.readRow(slot)
	row.ReadBytes() // the node
	return row.ReadBytes()
}

func (t *segmentTable) viewTitle(slot int32) string {
	row := t.readRow(slot)
	row.ReadBytes() // the node
	row.ReadBytes() // the data
	return row.ReadString()
}

func (t *segmentTable) viewNode(slot int32) dependencyNode {
	if cached := t.rowCache.findEntry(slot); cached != nil {
		return cached.getNode()
	}
	rows := t.file.GetSection(sectionRows)
	start, _ := t.locateRow(slot)
	prefix := checkpoint.Decoder(rows.Read(start, binary.MaxVarintLen32)) // every row is longer than that
	nodeSize := int64(prefix.ReadUint())
	return decodeNode(rows.Read(start+int64(binary.MaxVarintLen32-len(prefix)), nodeSize))
}

func (t *segmentTable) loadEntry(slot int32) *entry {
	if cached := t.rowCache.findEntry(slot); cached != nil {
		return cached
	}
	row, loaded := t.readRow(slot), &cachedRow{slot: slot}
	e := &loaded.entry
	decodeRow(row, &e.storedItem)
	e.packStrings()
	e.Data, e.history = bytes.Clone(e.Data), bytes.Clone(e.history)
	e.unknownFields, e.verbatimFields = bytes.Clone(e.unknownFields), bytes.Clone(e.verbatimFields)
	t.rowCache.addRow(loaded, len(row))
	return e
}

func (t *segmentTable) removeItem(slot int32) {
	item := t.viewItem(slot)
	t.live.Remove(slot)
	t.blocked.Remove(slot)
	t.byteSize -= item.estimateSize()
	var buffer [1]string
	for field, sets := range t.liveSets {
		if len(sets) == 0 {
			continue
		}
		for _, value := range indexedField(field).getValues(item, &buffer) {
			sets[value].Remove(slot)
		}
	}
}

func (t *segmentTable) findEqual(field indexedField, value string) *bitset.Set {
	const minCachedBlocks = 4
	index := t.getFieldIndex(field)
	if index.Len() == 0 {
		return nil
	}
	t.liveSetsMutex.Lock()
	defer t.liveSetsMutex.Unlock()
	slots := t.liveSets[field][value]
	if slots != nil {
		return slots
	}
	slots = checkpoint.DecodeSlots(index.Find(value), t.slotCount)
	if len(slots.Blocks()) >= minCachedBlocks || slots.Len() > 0 && (field == fieldType || field == fieldStatus) {
		if t.liveSets[field] == nil {
			t.liveSets[field] = valueSets{}
		}
		t.liveSets[field][strings.Clone(value)] = slots // value may point into a mapping
	}
	if t.live.Len() < t.slotCount {
		slots.Intersect(t.live)
	}
	return slots
}

func (t *segmentTable) listValues(field indexedField, limit int) ([]string, bool) {
	if t.getFieldIndex(field).Len() > limit {
		return nil, false
	}
	return t.fieldValues[field](), true
}

func (t *segmentTable) findOptionalIndex(key optionalIndexKey, scanCount int) *optionalIndex {
	// Dead slots count as scanned, or a scan of all the live ones would not pay for an index.
	if scanCount > shortScanCount {
		scanCount += t.slotCount - t.live.Len()
	}
	return t.optionalIndexes.findIndex(key, scanCount, t, t.getAllSlots())
}

func (t *segmentTable) filterText(block bitset.Block, matcher *textsearch.Matcher) uint64 {
	var tagBuffer [16]string
	for rest := block; rest.Bits != 0; {
		slot := rest.PopLowest()
		row := t.readRow(slot)
		row.ReadBytes() // the node
		subject, encoding := decodeRowSubject(&row, tagBuffer[:])
		if !matcher.Match(&subject, encoding) {
			block.Bits &^= bitset.GetBit(slot)
		}
	}
	return block.Bits
}

func (t *segmentTable) findTextCandidates(matcher *textsearch.Matcher) (possible, certain *bitset.Set) {
	candidates, err := t.getTextIndex().FindSubstring(matcher.String())
	requireValidTextIndex(err)
	if candidates.Possible == nil {
		return nil, nil
	}
	return bitset.FromWords(candidates.Possible), bitset.FromWords(candidates.Certain)
}

func (t *segmentTable) findValueCandidates(values []string) *bitset.Set {
	candidates, err := t.getTextIndex().FindCandidates(values)
	requireValidTextIndex(err)
	if candidates == nil {
		return nil
	}
	return bitset.FromWords(candidates)
}

func (t *segmentTable) searchText(query *textsearch.Query) tableSearch {
	var live textsearch.Bitmap
	if t.live.Len() < t.slotCount {
		live = t.live.ToWords(t.slotCount)
	}
	matches, corpus, err := t.getTextIndex().FindMatches(query, live)
	requireValidTextIndex(err)
	rankSlots := func(scorer textsearch.Scorer, slots *bitset.Set, limit int) []textsearch.Hit {
		if slots.Len() <= shortScanCount && slots.Len() < t.slotCount/shortScanCount {
			return t.rankByScan(query, scorer, slots) // the index would enumerate what the filter rejects
		}
		hits, err := t.getTextIndex().Rank(query, scorer, limit, func(document uint32) bool { return slots.Contains(int32(document)) })
		requireValidTextIndex(err)
		return hits
	}
	return tableSearch{corpus: corpus, matches: bitset.FromWords(matches), rankSlots: rankSlots}
}

func (t *segmentTable) rankByScan(query *textsearch.Query, scorer textsearch.Scorer, slots *bitset.Set) (hits []textsearch.Hit) {
	counter := query.NewCounter()
	for slot := range slots.All() {
		hits = append(hits, textsearch.Hit{Document: uint32(slot), Score: scorer.Score(counter.CountTerms(t.viewItem(slot).visitTexts))})
	}
	slices.SortFunc(hits, textsearch.CompareHits)
	return hits
}
