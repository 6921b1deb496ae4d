package itemstore

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/agentstorage/agentstorage/itemstore/internal/bitset"
	"github.com/agentstorage/agentstorage/itemstore/internal/column"
)

// A state is a set of items in tables: the read-only segments of a checkpoint, if there
// is one, and memory tables for the rest. Each item is live in exactly one table. A
// change to an item of a segment moves it to a memory table.
//
// Items are appended to a memory table whose last rank is lower than theirs. So an item
// that arrives out of order, as after a clock step or an import, starts another table
// instead of moving the items that follow it.
//
// A state allows concurrent reads, or one writer.
type state struct {
	segments     []*segmentTable // largest first
	memoryTables []*memoryTable
	tables       []table // both of the above
	// newTable is the memory table created since normalize, which may be out of order.
	newTable       *memoryTable
	memoryLocation map[string]location // by ID

	itemCount    int
	lastSequence uint64
	doneStatuses []string

	// expiryLowerBound is a column key at or below that of every lease.
	expiryLowerBound atomic.Uint64
	// hasFault is set when a checkpoint read fails, which leaves the state undefined.
	hasFault atomic.Bool
}

func newState(doneStatuses []string) *state {
	return &state{memoryLocation: map[string]location{}, doneStatuses: doneStatuses}
}

func (st *state) getByteSize() (size int) {
	for _, t := range st.tables {
		size += t.getByteSize()
	}
	return size
}

func (st *state) locateByID(id string) (location, bool) {
	at, exists := st.memoryLocation[id]
	if exists {
		return at, true
	}
	for _, segment := range st.segments {
		slot, exists := segment.findSlot(id)
		if exists {
			return location{segment, slot}, true
		}
	}
	return location{}, false
}

// locateByKey returns the oldest item with a key. Only an edited file has several.
func (st *state) locateByKey(key string) (oldest location, exists bool) {
	if key == "" {
		return oldest, false
	}
	for _, t := range st.tables {
		for slot := range t.findEqual(fieldKey, key).All() {
			if !exists || t.getRank(slot).compare(oldest.getRank()) < 0 {
				oldest, exists = location{t, slot}, true
			}
		}
	}
	return oldest, exists
}

func (st *state) locateByIDOrKey(reference string) (location, bool) {
	at, exists := st.locateByID(reference)
	if exists {
		return at, true
	}
	return st.locateByKey(reference)
}

// findByID returns nil if no item has the ID.
func (st *state) findByID(id string) *entry { return loadIfExists(st.locateByID(id)) }

func (st *state) findByIDOrKey(reference string) *entry {
	return loadIfExists(st.locateByIDOrKey(reference))
}

func loadIfExists(at location, exists bool) *entry {
	if !exists {
		return nil
	}
	return at.loadEntry()
}

// putEntry adds an item, or replaces the one with its ID.
func (st *state) putEntry(e *entry) {
	at, exists := st.locateByID(e.ID)
	if !exists {
		st.lastSequence++
		st.insertEntry(e, newRank(e.CreatedAt, st.lastSequence))
		return
	}
	wasDone, oldRank := st.isDone(at.viewNode().status), at.getRank()
	nextRank := newRank(e.CreatedAt, oldRank.getSequence())
	memory, isInMemory := at.table.(*memoryTable)
	if isInMemory && nextRank == oldRank {
		memory.setEntry(at.slot, e)
	} else {
		at.table.removeItem(at.slot)
		at = st.appendEntry(e, nextRank)
	}
	st.updateDerived(at, e, wasDone != st.isDone(e.Status))
}

// insertEntry adds an item whose ID is not in use.
func (st *state) insertEntry(e *entry, r rank) {
	st.itemCount++
	st.updateDerived(st.appendEntry(e, r), e, !st.isDone(e.Status))
}

// updateDerived follows the storing of e at a location. The map key is assigned again
// so that it does not keep the memory of an earlier version alive.
func (st *state) updateDerived(at location, e *entry, affectsDependents bool) {
	st.memoryLocation[e.ID] = at
	st.updateBlocked(at, e.BlockedBy)
	if affectsDependents {
		st.updateDependents(e.ID)
	}
	if e.lease != nil {
		st.expiryLowerBound.Store(min(st.expiryLowerBound.Load(), toTimeValue(e.lease.ExpiresAt).Key))
	}
}

// removeEntry deletes the item with an ID, if there is one, and returns its rank.
func (st *state) removeEntry(id string) rank {
	at, exists := st.locateByID(id)
	if !exists {
		return rank{}
	}
	wasDone := st.isDone(at.viewNode().status)
	at.table.removeItem(at.slot)
	delete(st.memoryLocation, id)
	st.itemCount--
	if !wasDone {
		st.updateDependents(id)
	}
	return at.getRank()
}

func (st *state) appendEntry(e *entry, r rank) location {
	for _, memory := range st.memoryTables {
		if memory.canAppendInOrder(r) {
			return location{memory, memory.appendEntry(e, r)}
		}
	}
	if st.newTable == nil {
		st.newTable = new(memoryTable)
		st.setMemoryTables(append(st.memoryTables, st.newTable))
	}
	return location{st.newTable, st.newTable.appendEntry(e, r)}
}

func (st *state) setMemoryTables(memoryTables []*memoryTable) {
	st.memoryTables, st.tables = memoryTables, nil
	for _, segment := range st.segments {
		st.tables = append(st.tables, segment)
	}
	for _, memory := range memoryTables {
		st.tables = append(st.tables, memory)
	}
}

// normalize must come between a change and a query that depends on order. It sorts the
// new table, rebuilds tables that are mostly dead slots, and merges tables of similar
// size once there are many. Each item is moved O(log n) times in total.
func (st *state) normalize() {
	const maxUnmergedTables, mergeRatio = 6, 4
	hasNewTable := st.newTable != nil
	st.newTable = nil
	if !hasNewTable && !slices.ContainsFunc(st.memoryTables, (*memoryTable).needsRebuild) {
		return
	}
	remaining := slices.DeleteFunc(st.memoryTables, func(t *memoryTable) bool { return t.live.Len() == 0 })
	slices.SortStableFunc(remaining, func(a, b *memoryTable) int { return cmp.Compare(a.live.Len(), b.live.Len()) })
	shouldMerge := len(remaining) > maxUnmergedTables
	var normalized []*memoryTable
	for len(remaining) > 0 {
		tableCount, itemCount := 1, remaining[0].live.Len()
		for shouldMerge && tableCount < len(remaining) && remaining[tableCount].live.Len() < mergeRatio*itemCount {
			itemCount += remaining[tableCount].live.Len()
			tableCount++
		}
		memory := remaining[0]
		if tableCount > 1 || memory.needsRebuild() {
			memory = st.mergeTables(remaining[:tableCount], itemCount)
		}
		normalized = append(normalized, memory)
		remaining = remaining[tableCount:]
	}
	slices.Reverse(normalized) // so that appends prefer the largest
	st.setMemoryTables(normalized)
}

func (st *state) mergeTables(sources []*memoryTable, itemCount int) *memoryTable {
	type row struct {
		rank      rank
		entry     *entry
		isBlocked bool
	}
	rows := make([]row, 0, itemCount)
	for _, source := range sources {
		for slot := range source.live.All() {
			rows = append(rows, row{source.ranks[slot], source.entries[slot], source.blocked.Contains(slot)})
		}
	}
	slices.SortFunc(rows, func(a, b row) int { return a.rank.compare(b.rank) })
	merged := &memoryTable{entries: make([]*entry, 0, itemCount), ranks: make([]rank, 0, itemCount)}
	for _, r := range rows {
		slot := merged.appendEntry(r.entry, r.rank)
		if r.isBlocked {
			merged.blocked.Add(slot)
		}
		st.memoryLocation[r.entry.ID] = location{merged, slot}
	}
	return merged
}

// findNextExpiry returns a time at or before the next lease expiry, or zero if there
// is no lease. The result is after now unless a lease has expired.
func (st *state) findNextExpiry(now time.Time) time.Time {
	bound := st.expiryLowerBound.Load()
	if bound <= toTimeValue(now).Key {
		bound = math.MaxUint64
		for _, t := range st.tables {
			expiries := t.getColumn(columnLeaseExpiry)
			if expiries.Bounds().Present != 0 {
				bound = min(bound, expiries.FindMinAbove(t.findEqual(fieldLeased, ""), 0))
			}
		}
		st.expiryLowerBound.Store(bound)
	}
	if bound == math.MaxUint64 {
		return time.Time{}
	}
	return fromTimeKey(bound)
}

func (st *state) hasExpiredLease(now time.Time) bool {
	st.findNextExpiry(now)
	return st.expiryLowerBound.Load() <= toTimeValue(now).Key
}

func (st *state) findExpiredLeases(now time.Time) (expired []*entry) {
	if !st.hasExpiredLease(now) {
		return nil
	}
	for _, t := range st.tables {
		plan := newQueryPlan(t)
		plan.require(t.findEqual(fieldLeased, ""))
		plan.addRange(t.getColumn(columnLeaseExpiry), column.Range{High: toTimeValue(now)}, false,
			func(item *storedItem) bool { return !item.lease.ExpiresAt.After(now) })
		for slot := range plan.selectAll().All() {
			expired = append(expired, t.loadEntry(slot))
		}
	}
	return expired
}

// findNextDelayEnd returns the earliest NotBefore after now, or zero.
func (st *state) findNextDelayEnd(now time.Time) (earliest time.Time) {
	for _, t := range st.tables {
		// Starting one key early includes a time that is nanoseconds after now.
		key := t.getColumn(columnNotBefore).FindMinAbove(selectDelayed(t, now), toTimeValue(now).Key-1)
		if key != math.MaxUint64 {
			earliest = getEarlierTime(earliest, fromTimeKey(max(key, toTimeValue(now).Key+1)))
		}
	}
	return earliest
}

func selectDelayed(t table, now time.Time) *bitset.Set {
	if t.getColumn(columnNotBefore).Bounds().Max < toTimeValue(now).Key {
		return nil
	}
	plan := newQueryPlan(t)
	plan.addDelayRange(now, false)
	return plan.selectAll()
}
