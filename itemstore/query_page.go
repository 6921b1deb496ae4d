package itemstore

import (
	"slices"
	"time"

	"github.com/agentstorage/agentstorage/itemstore/internal/bitset"
)

// A matchSet is the matches of a query, by table.
type matchSet []tableMatches

type tableMatches struct {
	table table
	slots *bitset.Set
}

// findMatches returns an element for each table of the state, in order.
func (st *state) findMatches(filter *compiledFilter, now time.Time) matchSet {
	matches := make(matchSet, len(st.tables))
	for i, t := range st.tables {
		matches[i] = tableMatches{t, st.planQuery(t, filter, now).selectAll()}
	}
	return matches
}

func (m matchSet) countSlots() (count int) {
	for _, part := range m {
		count += part.slots.Len()
	}
	return count
}

// countNewer returns the number of matches whose rank is above target's.
func (m matchSet) countNewer(target rank) (count int) {
	target.tiebreak++
	for _, part := range m {
		end := int32(part.table.getSlotCount())
		count += part.slots.CountRange(searchRank(part.table, 0, end, target), end)
	}
	return count
}

// listNewest returns count matches from offset, newest first. There must be that many.
func (m matchSet) listNewest(offset, count int) []location {
	type cursor struct {
		tableMatches
		slot int32
		rank rank
	}
	var cursors []cursor
	for i, end := range m.seekOffset(offset) {
		slot := m[i].slots.FindBelow(end)
		if slot >= 0 {
			cursors = append(cursors, cursor{m[i], slot, m[i].table.getRank(slot)})
		}
	}
	locations := make([]location, count)
	for i := range locations {
		newest := 0
		for j := 1; j < len(cursors); j++ {
			if cursors[j].rank.compare(cursors[newest].rank) > 0 {
				newest = j
			}
		}
		c := &cursors[newest]
		locations[i] = location{c.table, c.slot}
		c.slot = c.slots.FindBelow(c.slot)
		switch {
		case c.slot < 0:
			cursors = slices.Delete(cursors, newest, newest+1)
		case len(cursors) > 1:
			c.rank = c.table.getRank(c.slot)
		}
	}
	return locations
}

// seekOffset returns, for each table, the slot from which its matches are among the
// offset newest. It narrows a range of slots in every table by bisecting the widest.
func (m matchSet) seekOffset(offset int) (ends []int32) {
	starts, ends, cuts := make([]int32, len(m)), make([]int32, len(m)), make([]int32, len(m))
	for i, part := range m {
		if part.slots.Len() > 0 {
			ends[i] = int32(part.table.getSlotCount())
		}
	}
	for offset > 0 {
		widest := 0
		for i := range m {
			if ends[i]-starts[i] > ends[widest]-starts[widest] {
				widest = i
			}
		}
		middle := starts[widest] + (ends[widest]-starts[widest])/2
		pivot, newerCount := m[widest].table.getRank(middle), 0
		for i, part := range m {
			cuts[i] = middle
			if i != widest {
				cuts[i] = searchRank(part.table, starts[i], ends[i], pivot)
			}
			newerCount += part.slots.CountRange(cuts[i], ends[i])
		}
		if newerCount <= offset {
			offset -= newerCount
			copy(ends, cuts)
		} else {
			copy(starts, cuts)
			starts[widest]++
		}
	}
	return ends
}

// listSorted is listNewest in another order.
func (m matchSet) listSorted(order *sortOrder, offset, count int) []location {
	var rows []*sortedRow
	for _, part := range m {
		plan := &queryPlan{table: part.table, smallest: part.slots}
		rows = append(rows, plan.selectTop(order, offset+count)...)
	}
	slices.SortFunc(rows, order.compareRows)
	locations := make([]location, count)
	for i := range locations {
		locations[i] = rows[offset+i].location
	}
	return locations
}

// countByValue counts the matches by their value for fieldType or fieldStatus.
func (m matchSet) countByValue(field indexedField) map[string]int {
	counts := map[string]int{}
	for _, part := range m {
		values, isListed := part.table.listValues(field, part.slots.Len())
		if !isListed { // reading the few matches is cheaper
			for slot := range part.slots.All() {
				counts[field.getValues(&part.table.loadEntry(slot).storedItem, new([1]string))[0]]++
			}
		}
		for _, value := range values {
			set := part.table.findEqual(field, value)
			count := set.Len()
			if part.slots.Len() < part.table.getLiveSlots().Len() {
				count = set.CountCommon(part.slots)
			}
			if count > 0 {
				counts[value] += count
			}
		}
	}
	return counts
}

// findCreationRange returns the earliest and latest CreatedAt, or zero times.
func (m matchSet) findCreationRange() (oldest, newest time.Time) {
	isFirst := true
	for _, part := range m {
		blocks := part.slots.Blocks()
		if len(blocks) == 0 {
			continue
		}
		firstBlock, lastBlock := blocks[0], blocks[len(blocks)-1]
		first, last := part.table.getRank(firstBlock.PopLowest()).getCreatedAt(), part.table.getRank(lastBlock.PopHighest()).getCreatedAt()
		if isFirst || first.Before(oldest) {
			oldest = first
		}
		if isFirst || last.After(newest) {
			newest = last
		}
		isFirst = false
	}
	return oldest, newest
}
