package itemstore

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/itemstore/internal/bitset"
	"github.com/agentstorage/agentstorage/itemstore/internal/column"
)

type sortField int

const (
	sortByCreation sortField = iota
	sortByUpdate
	sortByPriority
	sortByTitle
	sortByData
)

// A sortOrder is a total order of items. Missing values are last in both directions.
type sortOrder struct {
	field         sortField
	dataKey       string
	isDescending  bool
	prefersNewest bool // among equal values
}

func parseSortOrder(text string) (sortOrder, error) {
	name, isDescending := strings.CutPrefix(text, "-")
	order := sortOrder{isDescending: isDescending, prefersNewest: true}
	switch name {
	case "createdAt":
		order.field = sortByCreation
	case "updatedAt":
		order.field = sortByUpdate
	case "priority":
		order.field = sortByPriority
	case "title":
		order.field = sortByTitle
	default:
		key, isDataKey := strings.CutPrefix(name, "data.")
		if !isDataKey {
			return order, base.Invalidf(`cannot sort by %.60q; use createdAt, updatedAt, priority, title or data.KEY, with a leading "-" for descending`, text)
		}
		order.field, order.dataKey = sortByData, toValidUTF8(key)
	}
	return order, nil
}

// isNewestFirst reports the direction of the rank, which breaks ties.
func (o *sortOrder) isNewestFirst() bool {
	if o.field == sortByCreation {
		return o.isDescending
	}
	return o.prefersNewest
}

// findColumn returns nil if the values must be read from scanCount items.
func (o *sortOrder) findColumn(t table, scanCount int) *column.Column {
	key := optionalIndexKey{indexDataColumn, o.dataKey}
	switch o.field {
	case sortByCreation:
		return new(column.Column) // every value is missing, so the rank decides
	case sortByUpdate:
		return t.getColumn(columnUpdatedAt)
	case sortByPriority:
		return t.getColumn(columnPriority)
	case sortByTitle:
		key.kind = indexTitleColumn
	}
	index := t.findOptionalIndex(key, scanCount)
	if index == nil {
		return nil
	}
	return &index.column
}

// A sortedRow is an item with its value for a sortOrder.
type sortedRow struct {
	location
	value    column.Value
	exactKey []byte // loaded when the value is not enough
}

func (o *sortOrder) getExactKey(row *sortedRow) []byte {
	switch {
	case row.exactKey != nil:
	case o.field == sortByData:
		row.exactKey = encodeSortKey(findMember(row.table.viewData(row.slot), o.dataKey))
	case o.field == sortByTitle:
		row.exactKey = encodeTextKey(row.table.viewTitle(row.slot))
	default: // times with equal keys differ only below the microsecond
		row.exactKey = binary.BigEndian.AppendUint32(nil, uint32(row.viewItem().UpdatedAt.Nanosecond()))
	}
	return row.exactKey
}

// compareKeys is negative if a comes first.
func (o *sortOrder) compareKeys(a, b uint64) int {
	if o.isDescending {
		return cmp.Compare(b, a)
	}
	return cmp.Compare(a-1, b-1) // a missing value wraps around to the end
}

// compareRows is negative if a comes first.
func (o *sortOrder) compareRows(a, b *sortedRow) int {
	order := o.compareKeys(a.value.Key, b.value.Key)
	if order != 0 {
		return order
	}
	isReversed := o.isDescending
	if a.value.IsInexact || b.value.IsInexact {
		order = bytes.Compare(o.getExactKey(a), o.getExactKey(b))
	}
	if order == 0 {
		order, isReversed = cmp.Compare(a.slot, b.slot), o.isNewestFirst()
		if a.table != b.table {
			order = a.getRank().compare(b.getRank())
		}
	}
	if isReversed {
		return -order
	}
	return order
}

// getBestKey bounds the keys of a zone from the side that comes first.
func (o *sortOrder) getBestKey(zone column.Zone) uint64 {
	switch {
	case zone.Present == 0:
		return 0
	case o.isDescending:
		return zone.Max
	}
	return zone.Min
}

// A topSelector collects the first rows of one table in a sortOrder.
type topSelector struct {
	plan   *queryPlan
	order  *sortOrder
	reader column.Reader // has no Column if the values must be read from the items
	limit  int
	rows   []*sortedRow
	cutoff *sortedRow // the last of limit rows, or nil while there are fewer
	probe  sortedRow
}

// selectTop returns the first limit matches, sorted. It visits the blocks in the order
// that breaks ties, and skips those whose zone cannot beat the cutoff.
func (p *queryPlan) selectTop(order *sortOrder, limit int) []*sortedRow {
	blocks := p.smallest.Blocks()
	if len(blocks) == 0 {
		return nil
	}
	s := &topSelector{plan: p, order: order, limit: limit}
	firstIndex := -1
	if values := order.findColumn(p.table, p.smallest.Len()); values != nil {
		s.reader = values.NewReader()
		firstIndex = s.findBestBlock(blocks)
	}
	if firstIndex >= 0 { // a good cutoff from the start skips most blocks
		s.addBlock(blocks[firstIndex])
	}
	for i := range blocks {
		if order.isNewestFirst() {
			i = len(blocks) - 1 - i
		}
		if i == firstIndex {
			continue
		}
		if s.cutoff == nil || s.reader.Column == nil || s.canImprove(s.reader.GetZone(blocks[i].Index), blocks[i]) {
			s.addBlock(blocks[i])
		} else if !s.canImprove(s.reader.Bounds(), blocks[i]) {
			break
		}
	}
	s.trimRows()
	return s.rows
}

// findBestBlock returns the index of the first block with the best zone, or -1.
func (s *topSelector) findBestBlock(blocks []bitset.Block) int {
	bounds := s.reader.Bounds()
	if bounds.Min == bounds.Max {
		return -1
	}
	bestIndex, bestKey := -1, uint64(0)
	for i := range blocks {
		if s.order.isNewestFirst() {
			i = len(blocks) - 1 - i
		}
		key := s.order.getBestKey(s.reader.GetZone(blocks[i].Index))
		if s.order.compareKeys(key, bestKey) < 0 {
			bestIndex, bestKey = i, key
		}
		if bestKey == s.order.getBestKey(bounds) {
			break
		}
	}
	return bestIndex
}

// canImprove reports whether a value within zone could beat the cutoff, in block or a later one.
func (s *topSelector) canImprove(zone column.Zone, block bitset.Block) bool {
	order := s.order.compareKeys(s.order.getBestKey(zone), s.cutoff.value.Key)
	if order != 0 {
		return order < 0
	}
	winsTies := block.Index > s.cutoff.slot/bitset.BlockSize == s.order.isNewestFirst()
	return winsTies || zone.Inexact != 0 || s.cutoff.value.IsInexact
}

func (s *topSelector) addBlock(block bitset.Block) {
	block.Bits = s.plan.filterByIndexes(block)
	if block.Bits == 0 {
		return
	}
	var values column.Values
	if s.reader.Column != nil {
		values = s.reader.GetValues(block.Index)
	}
	for block.Bits != 0 {
		var slot int32
		if s.order.isNewestFirst() {
			slot = block.PopHighest()
		} else {
			slot = block.PopLowest()
		}
		value := values.Get(slot)
		if s.reader.Column != nil && s.cutoff != nil && s.order.compareKeys(value.Key, s.cutoff.value.Key) > 0 {
			continue
		}
		s.addRow(slot, value)
	}
}

func (s *topSelector) addRow(slot int32, value column.Value) {
	s.probe = sortedRow{location: location{s.plan.table, slot}, value: value}
	if s.reader.Column == nil {
		s.probe.value = column.FromBytes(s.order.getExactKey(&s.probe))
	}
	if s.cutoff != nil && s.order.compareRows(&s.probe, s.cutoff) > 0 {
		return
	}
	if s.plan.readsItems() && s.plan.filterByItems(bitset.NewBlock(slot)) == 0 {
		return
	}
	s.rows = append(s.rows, new(s.probe))
	if len(s.rows)-s.limit >= s.limit-1 {
		s.trimRows()
		s.cutoff = s.rows[s.limit-1]
	}
}

func (s *topSelector) trimRows() {
	slices.SortFunc(s.rows, s.order.compareRows)
	s.rows = s.rows[:min(len(s.rows), s.limit)]
}

// selectFirst is selectTop for a claim. status is the only one that matches, or "".
func (p *queryPlan) selectFirst(order *sortOrder, status string) []*sortedRow {
	if p.matcher != nil {
		// A search that stops at its first match reads half of the items, on average.
		index := p.table.findOptionalIndex(optionalIndexKey{indexSubstring, p.matcher.String()}, p.smallest.Len()/2)
		if index != nil {
			p.requireLive(index.sets[""])
			p.matcher = nil
		}
	}
	priorities, isListed := p.listPriorities(order, status)
	if !isListed {
		return p.selectTop(order, 1)
	}
	byRank := &sortOrder{field: sortByCreation, isDescending: order.prefersNewest}
	for _, priority := range priorities {
		level := *p
		level.required = slices.Clip(p.required)
		level.require(p.table.findEqual(fieldStatusAndPriority, status+valueSeparator+strconv.Itoa(priority)))
		rows := level.selectTop(byRank, 1)
		if len(rows) > 0 {
			rows[0].value = columnPriority.getValue(&storedItem{Priority: priority})
			return rows
		}
	}
	return nil
}

// listPriorities returns the priorities of a status in order, if there are only a few.
// Zones would be slow then: items that were claimed long ago still widen them.
func (p *queryPlan) listPriorities(order *sortOrder, status string) (priorities []int, isListed bool) {
	const maxListedValues = 256
	bounds := p.table.getColumn(columnPriority).Bounds()
	if order.field != sortByPriority || status == "" || bounds.Min == bounds.Max || p.smallest.Len() <= shortScanCount {
		return nil, false
	}
	values, isListed := p.table.listValues(fieldStatusAndPriority, maxListedValues)
	for _, value := range values {
		valueStatus, digits, _ := strings.Cut(value, valueSeparator)
		priority, err := strconv.Atoi(digits)
		if valueStatus == status && err == nil {
			priorities = append(priorities, priority)
		}
	}
	slices.Sort(priorities)
	if order.isDescending {
		slices.Reverse(priorities)
	}
	return priorities, isListed
}
