package itemstore

import (
	"math"
	"slices"
	"time"

	"github.com/agentstorage/agentstorage/internal/par"
	"github.com/agentstorage/agentstorage/internal/textsearch"
	"github.com/agentstorage/agentstorage/itemstore/internal/bitset"
	"github.com/agentstorage/agentstorage/itemstore/internal/column"
)

// A queryPlan finds a filter's matches in one table, cheapest tests first: bitsets, then
// columns, then the items themselves. It serves one goroutine.
type queryPlan struct {
	table              table
	smallest           *bitset.Set // of the sets that a match must be in
	required, excluded []*bitset.Set
	ranges             []columnRange

	predicates []predicate
	matcher    *textsearch.Matcher
	// certainText has the slots that are known to satisfy matcher.
	certainText *bitset.Set
}

// A columnRange keeps the slots whose value is within bounds, or those whose value is not.
type columnRange struct {
	reader     column.Reader
	bounds     column.Range
	isExcluded bool
	// isInBounds decides where the column's approximation cannot.
	isInBounds func(*storedItem) bool
}

func newQueryPlan(t table) *queryPlan { return &queryPlan{table: t, smallest: t.getLiveSlots()} }

func (st *state) planQuery(t table, filter *compiledFilter, now time.Time) *queryPlan {
	plan := newQueryPlan(t)
	if filter.ids != nil {
		plan.require(st.findSlots(t, filter.ids))
	}
	for _, equality := range filter.equalities {
		plan.require(t.findEqual(equality.field, equality.value))
	}
	if filter.statuses != nil {
		plan.require(unionByValue(filter.statuses, func(status string) *bitset.Set { return t.findEqual(fieldStatus, status) }))
	}
	if filter.blocker != "" {
		blockerID := filter.blocker
		if at, exists := st.locateByIDOrKey(blockerID); exists {
			blockerID = at.viewNode().id
		}
		plan.require(t.findEqual(fieldBlocker, blockerID))
	}
	if filter.isReadyOnly {
		plan.requireReady(now)
	}
	plan.addUpdateRange(filter.since, filter.before)
	for i := range filter.predicates {
		plan.addPredicate(&filter.predicates[i])
	}
	if filter.matcher != nil {
		plan.addMatcher(filter.matcher)
	}
	return plan
}

// findLocations returns the matches of filter, in no particular order.
func (st *state) findLocations(filter *compiledFilter, now time.Time) (locations []location) {
	for _, t := range st.tables {
		for slot := range st.planQuery(t, filter, now).selectAll().All() {
			locations = append(locations, location{t, slot})
		}
	}
	return locations
}

func (st *state) findSlots(t table, references []string) *bitset.Set {
	var slots []int32
	for _, reference := range references {
		at, exists := st.locateByIDOrKey(reference)
		if exists && at.table == t {
			slots = append(slots, at.slot)
		}
	}
	slices.Sort(slots)
	set := new(bitset.Set)
	for _, slot := range slots {
		set.Add(slot)
	}
	return set
}

func unionByValue(values []string, findSet func(string) *bitset.Set) *bitset.Set {
	sets := make([]*bitset.Set, len(values))
	for i, value := range values {
		sets[i] = findSet(value)
	}
	return bitset.Union(sets...)
}

// require keeps the slots of set, all of which are live.
func (p *queryPlan) require(set *bitset.Set) {
	if set.Len() <= p.smallest.Len() {
		p.smallest, set = set, p.smallest
	}
	if set != p.table.getLiveSlots() {
		p.required = append(p.required, set)
	}
}

// requireLive is require for a set that may have dead slots.
func (p *queryPlan) requireLive(set *bitset.Set) {
	if p.table.getLiveSlots().Len() < p.table.getSlotCount() {
		set = set.Clone()
		set.Intersect(p.table.getLiveSlots())
	}
	p.require(set)
}

func (p *queryPlan) exclude(set *bitset.Set) {
	if set.Len() > 0 {
		p.excluded = append(p.excluded, set)
	}
}

func (p *queryPlan) requireReady(now time.Time) {
	p.exclude(p.table.getBlockedSlots())
	p.exclude(p.table.findEqual(fieldLeased, ""))
	if p.table.getColumn(columnNotBefore).Bounds().Max >= toTimeValue(now).Key {
		p.addDelayRange(now, true)
	}
}

func (p *queryPlan) addRange(values *column.Column, bounds column.Range, isExcluded bool, isInBounds func(*storedItem) bool) {
	p.ranges = append(p.ranges, columnRange{values.NewReader(), bounds, isExcluded, isInBounds})
}

// addDelayRange keeps, or excludes, the items that are delayed at now.
func (p *queryPlan) addDelayRange(now time.Time, isExcluded bool) {
	bounds := column.NewFullRange()
	bounds.Low, bounds.ExcludesLow = toTimeValue(now), true
	p.addRange(p.table.getColumn(columnNotBefore), bounds, isExcluded, func(item *storedItem) bool { return item.NotBefore.After(now) })
}

func (p *queryPlan) addUpdateRange(since, before time.Time) {
	if since.IsZero() && before.IsZero() {
		return
	}
	bounds := column.NewFullRange()
	if !since.IsZero() {
		bounds.Low = toTimeValue(since)
	}
	if !before.IsZero() {
		bounds.High, bounds.ExcludesHigh = toTimeValue(before), true
	}
	p.addRange(p.table.getColumn(columnUpdatedAt), bounds, false, func(item *storedItem) bool {
		return (since.IsZero() || !item.UpdatedAt.Before(since)) && (before.IsZero() || item.UpdatedAt.Before(before))
	})
}

func (p *queryPlan) addPredicate(test *predicate) {
	var index *optionalIndex
	switch {
	case test.isComparison():
		index = p.table.findOptionalIndex(optionalIndexKey{indexDataColumn, test.key}, p.smallest.Len())
	case test.operator != operatorContains:
		index = p.findValueIndex(test)
	}
	if index == nil {
		p.predicates = append(p.predicates, *test)
		return
	}
	if test.isComparison() {
		p.addRange(&index.column, test.getRange(), false, func(item *storedItem) bool { return test.matchValue(findMember(item.Data, test.key)) })
		return
	}
	equal := unionByValue(test.values, func(value string) *bitset.Set { return index.sets[value] })
	if test.operator == operatorNotEqual {
		p.exclude(equal)
	} else {
		p.requireLive(equal)
	}
}

// findValueIndex returns the index for an equality. If there is none yet, it narrows the
// plan by the text index, so that a handle's first query need not read every item.
func (p *queryPlan) findValueIndex(test *predicate) *optionalIndex {
	// A narrowed query counts as this fraction of a scan, so a frequent one gets its index.
	const narrowedScanRatio = 16
	key, scanCount := optionalIndexKey{indexDataValue, test.key}, p.smallest.Len()
	index := p.table.findOptionalIndex(key, 0)
	if index != nil || scanCount <= shortScanCount {
		return index
	}
	if test.matchesOnlyStrings() {
		candidates := p.table.findValueCandidates(test.values)
		if candidates != nil {
			p.requireLive(candidates)
			scanCount = max(p.smallest.Len(), scanCount/narrowedScanRatio, shortScanCount+1)
		}
	}
	return p.table.findOptionalIndex(key, scanCount)
}

func (p *queryPlan) addMatcher(matcher *textsearch.Matcher) {
	p.matcher = matcher
	if p.smallest.Len() == 0 {
		return
	}
	possible, certain := p.table.findTextCandidates(matcher)
	if possible == nil {
		return
	}
	p.requireLive(possible)
	p.certainText = certain
	if certain.Len() == possible.Len() {
		p.matcher = nil
	}
}

// filterByIndexes returns the bits of block that the sets and columns allow.
func (p *queryPlan) filterByIndexes(block bitset.Block) uint64 {
	for _, set := range p.required {
		block.Bits &= set.GetWord(block.Index)
	}
	for _, set := range p.excluded {
		block.Bits &^= set.GetWord(block.Index)
	}
	return p.filterByRanges(block)
}

func (p *queryPlan) filterByRanges(block bitset.Block) uint64 {
	for i := 0; i < len(p.ranges) && block.Bits != 0; i++ {
		r := &p.ranges[i]
		inBounds, uncertainBits := r.reader.SelectRange(block, r.bounds)
		for uncertain := (bitset.Block{Index: block.Index, Bits: uncertainBits}); uncertain.Bits != 0; {
			slot := uncertain.PopLowest()
			if r.isInBounds(p.table.viewItem(slot)) {
				inBounds |= bitset.GetBit(slot)
			}
		}
		if r.isExcluded {
			inBounds = ^inBounds
		}
		block.Bits &= inBounds
	}
	return block.Bits
}

func (p *queryPlan) readsItems() bool { return p.matcher != nil || p.predicates != nil }

// filterByItems returns the bits of block that pass the tests for which there is no
// index. It may be called concurrently.
func (p *queryPlan) filterByItems(block bitset.Block) uint64 {
	if p.matcher != nil {
		certainBits := block.Bits & p.certainText.GetWord(block.Index)
		block.Bits &^= certainBits
		block.Bits = certainBits | p.table.filterText(block, p.matcher)
	}
	for rest := block; rest.Bits != 0 && p.predicates != nil; {
		slot := rest.PopLowest()
		if findFailedPredicate(p.table.viewData(slot), p.predicates) != nil {
			block.Bits &^= bitset.GetBit(slot)
		}
	}
	return block.Bits
}

// selectAll returns the matches. The result may be one of the table's own sets.
func (p *queryPlan) selectAll() *bitset.Set {
	if p.smallest.Len() == 0 || len(p.required)+len(p.excluded)+len(p.ranges) == 0 && !p.readsItems() {
		return p.smallest
	}
	matches := p.smallest.Clone()
	for _, set := range p.required {
		matches.Intersect(set)
	}
	for _, set := range p.excluded {
		matches.Subtract(set)
	}
	if p.ranges != nil {
		blocks := matches.Blocks()
		for i, block := range blocks {
			blocks[i].Bits = p.filterByRanges(block)
		}
		matches.Normalize()
	}
	if p.readsItems() {
		filterBlocks(p.table, matches, p.filterByItems)
	}
	return matches
}

// filterBlocks replaces the bits of each block of slots with filter's result, on all
// cores if the items are large enough.
func filterBlocks(t table, slots *bitset.Set, filter func(bitset.Block) uint64) {
	blocks := slots.Blocks()
	averageSize := t.getByteSize() / max(1, t.getLiveSlots().Len())
	par.Ranges(len(blocks), int(min(int64(averageSize)*int64(slots.Len()), math.MaxInt32)), func(start, end int) bool {
		for i := start; i < end; i++ {
			blocks[i].Bits = filter(blocks[i])
		}
		return true
	})
	slots.Normalize()
}
