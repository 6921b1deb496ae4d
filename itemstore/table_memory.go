package itemstore

import (
	"maps"
	"runtime"
	"slices"
	"sync"

	"github.com/agentstorage/agentstorage/internal/par"
	"github.com/agentstorage/agentstorage/internal/textsearch"
	"github.com/agentstorage/agentstorage/itemstore/internal/bitset"
	"github.com/agentstorage/agentstorage/itemstore/internal/column"
)

// A memoryTable is a table of entries on the heap. It builds each index at its first
// use, and maintains it from then on.
type memoryTable struct {
	entries       []*entry // nil in a dead slot
	ranks         []rank   // append-only
	live, blocked bitset.Set
	columns       [columnFieldCount]column.Column
	byteSize      int
	// dependentCount counts the entries with blockers, so that most stores never index them.
	dependentCount int
	isUnordered    bool

	fieldIndexes [indexedFieldCount]struct {
		once sync.Once
		sets valueSets // nil until built
	}
	optionalIndexes optionalIndexCache
}

func (t *memoryTable) canAppendInOrder(r rank) bool {
	return !t.isUnordered && (len(t.ranks) == 0 || t.ranks[len(t.ranks)-1].compare(r) < 0)
}

func (t *memoryTable) needsRebuild() bool {
	const allowedDeadSlots = 256
	return t.isUnordered || len(t.entries) > 2*t.live.Len()+allowedDeadSlots
}

func (t *memoryTable) appendEntry(e *entry, r rank) int32 {
	t.isUnordered = !t.canAppendInOrder(r)
	slot := int32(len(t.entries))
	t.entries, t.ranks = append(t.entries, nil), append(t.ranks, r)
	t.setEntry(slot, e)
	return slot
}

func (t *memoryTable) removeItem(slot int32) {
	t.setEntry(slot, nil)
	t.blocked.Remove(slot)
}

// setEntry is the only function that changes a slot. A nil next makes the slot dead.
func (t *memoryTable) setEntry(slot int32, next *entry) {
	old := t.entries[slot]
	t.entries[slot] = next
	for field := range indexedFieldCount {
		sets := t.fieldIndexes[field].sets
		if sets != nil {
			sets.updateSlot(field, slot, old, next)
		}
	}
	t.optionalIndexes.updateSlot(slot, old, next)
	if old != nil {
		t.byteSize -= old.estimateSize()
		t.dependentCount -= min(len(old.BlockedBy), 1)
	}
	if next == nil {
		t.live.Remove(slot)
		return
	}
	t.byteSize += next.estimateSize()
	t.dependentCount += min(len(next.BlockedBy), 1)
	t.live.Add(slot)
	for field := range columnFieldCount {
		t.columns[field].Set(slot, field.getValue(&next.storedItem))
	}
}

func (t *memoryTable) getSlotCount() int { return len(t.entries) }

func (t *memoryTable) getLiveSlots() *bitset.Set { return &t.live }

func (t *memoryTable) getBlockedSlots() *bitset.Set { return &t.blocked }

func (t *memoryTable) getRank(slot int32) rank { return t.ranks[slot] }

func (t *memoryTable) getByteSize() int { return t.byteSize }

func (t *memoryTable) viewItem(slot int32) *storedItem { return &t.entries[slot].storedItem }

func (t *memoryTable) viewData(slot int32) []byte { return t.entries[slot].Data }

func (t *memoryTable) viewTitle(slot int32) string { return t.entries[slot].Title }

func (t *memoryTable) viewNode(slot int32) dependencyNode { return t.entries[slot].getNode() }

func (t *memoryTable) loadEntry(slot int32) *entry { return t.entries[slot] }

func (t *memoryTable) getColumn(field columnField) *column.Column { return &t.columns[field] }

func (t *memoryTable) getValueSets(field indexedField) valueSets {
	index := &t.fieldIndexes[field]
	index.once.Do(func() {
		index.sets = valueSets{}
		for slot := range t.live.All() {
			index.sets.updateSlot(field, slot, nil, t.entries[slot])
		}
	})
	return index.sets
}

func (t *memoryTable) findEqual(field indexedField, value string) *bitset.Set {
	if field == fieldBlocker && t.dependentCount == 0 || field == fieldLeased && t.columns[columnLeaseExpiry].Bounds().Present == 0 {
		return nil
	}
	return t.getValueSets(field)[value]
}

func (t *memoryTable) listValues(field indexedField, limit int) ([]string, bool) {
	sets := t.getValueSets(field)
	if len(sets) > limit {
		return nil, false
	}
	return slices.AppendSeq(make([]string, 0, len(sets)), maps.Keys(sets)), true
}

func (t *memoryTable) findOptionalIndex(key optionalIndexKey, scanCount int) *optionalIndex {
	return t.optionalIndexes.findIndex(key, scanCount, t, &t.live)
}

func (t *memoryTable) filterText(block bitset.Block, matcher *textsearch.Matcher) uint64 {
	for rest := block; rest.Bits != 0; {
		slot := rest.PopLowest()
		if matcher.IsRuledOut(&t.entries[slot].matchCache) {
			block.Bits &^= bitset.GetBit(slot)
		}
	}
	t.prefetchData(block)
	for rest := block; rest.Bits != 0; {
		slot := rest.PopLowest()
		if !t.entries[slot].matchText(matcher) {
			block.Bits &^= bitset.GetBit(slot)
		}
	}
	return block.Bits
}

func (e *entry) matchText(matcher *textsearch.Matcher) bool {
	subject := e.getSubject()
	return matcher.MatchCached(&subject, &e.matchCache)
}

// prefetchData loads the start of each item's data, so that the cache misses overlap.
func (t *memoryTable) prefetchData(block bitset.Block) {
	const cacheLineSize, prefetchSize = 64, 384
	var sum byte
	for block.Bits != 0 {
		data := t.entries[block.PopLowest()].Data
		for offset := 0; offset < min(len(data), prefetchSize); offset += cacheLineSize {
			sum += data[offset]
		}
	}
	runtime.KeepAlive(sum)
}

func (*memoryTable) findTextCandidates(*textsearch.Matcher) (possible, certain *bitset.Set) {
	return nil, nil
}

func (*memoryTable) findValueCandidates([]string) *bitset.Set { return nil }

func (t *memoryTable) searchText(query *textsearch.Query) tableSearch {
	frequencies := make([]textsearch.Frequencies, len(t.entries))
	par.Ranges(len(t.entries), t.byteSize, func(start, end int) bool {
		counter := query.NewCounter()
		for slot, e := range t.entries[start:end] {
			if e != nil {
				frequencies[start+slot] = counter.CountTerms(e.visitTexts)
			}
		}
		return true
	})
	search := tableSearch{corpus: query.NewCorpus(), matches: new(bitset.Set)}
	for slot := range t.live.All() {
		search.corpus.AddDocument(frequencies[slot])
		if frequencies[slot].Counts != nil {
			search.matches.Add(slot)
		}
	}
	search.rankSlots = func(scorer textsearch.Scorer, slots *bitset.Set, limit int) []textsearch.Hit {
		hits := make([]textsearch.Hit, 0, slots.Len())
		for slot := range slots.All() {
			hits = append(hits, textsearch.Hit{Document: uint32(slot), Score: scorer.Score(frequencies[slot])})
		}
		slices.SortFunc(hits, textsearch.CompareHits)
		return hits[:min(len(hits), limit)]
	}
	return search
}
