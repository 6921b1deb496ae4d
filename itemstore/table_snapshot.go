package itemstore

import (
	"cmp"
	"slices"
)

// A snapshot is an immutable copy of a state, which needs no lock. Taking one copies a
// pointer for each item in memory, and a bit for each item of a segment.
type snapshot struct {
	// copied has no ID map, and its memory tables have only entries, ranks and slot sets.
	copied *state
}

// takeSnapshot returns a snapshot that the caller must release.
func (st *state) takeSnapshot() *snapshot {
	copied := &state{itemCount: st.itemCount, lastSequence: st.lastSequence, doneStatuses: st.doneStatuses}
	for _, segment := range st.segments {
		copied.segments = append(copied.segments, segment.clone())
	}
	var memoryTables []*memoryTable
	for _, t := range st.memoryTables {
		memoryTables = append(memoryTables, &memoryTable{
			entries: slices.Clone(t.entries), ranks: t.ranks, live: *t.live.Clone(), blocked: *t.blocked.Clone(), byteSize: t.byteSize,
		})
	}
	copied.setMemoryTables(memoryTables)
	return &snapshot{copied: copied}
}

// release accepts a nil snapshot.
func (s *snapshot) release() {
	if s != nil {
		s.copied.release()
	}
}

// listInCreationOrder returns the location of every item.
func (st *state) listInCreationOrder() []location {
	return listSorted(st.tables, func(a, b rank) int { return cmp.Compare(a.getSequence(), b.getSequence()) })
}

// listSorted returns the live slots of tables, ordered by their ranks.
func listSorted(tables []table, compare func(a, b rank) int) []location {
	type row struct {
		rank             rank
		tableIndex, slot int32
	}
	rowCount := 0
	for _, t := range tables {
		rowCount += t.getLiveSlots().Len()
	}
	rows := make([]row, 0, rowCount)
	for i, t := range tables {
		for slot := range t.getLiveSlots().All() {
			rows = append(rows, row{t.getRank(slot), int32(i), slot})
		}
	}
	slices.SortFunc(rows, func(a, b row) int { return compare(a.rank, b.rank) })
	locations := make([]location, len(rows))
	for i, r := range rows {
		locations[i] = location{tables[r.tableIndex], r.slot}
	}
	return locations
}

// listEntries returns every item in order of creation.
func (st *state) listEntries() []*entry {
	entries := make([]*entry, 0, st.itemCount)
	for _, at := range st.listInCreationOrder() {
		entries = append(entries, at.loadEntry())
	}
	return entries
}
