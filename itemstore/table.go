package itemstore

import (
	"cmp"
	"time"

	"github.com/agentstorage/agentstorage/internal/textsearch"
	"github.com/agentstorage/agentstorage/itemstore/internal/bitset"
	"github.com/agentstorage/agentstorage/itemstore/internal/column"
)

// A table holds items in numbered slots, in ascending order of rank. So a filter is an
// intersection of bitsets, and a page is a walk over one. Queries use only this
// interface, and merge the results of all the tables of a state.
//
// A table allows concurrent reads, or one writer. The sets and columns that it returns
// are its own, and valid until it changes. They have only live slots unless stated.
type table interface {
	getSlotCount() int
	getLiveSlots() *bitset.Set
	// getBlockedSlots returns a set that the state maintains.
	getBlockedSlots() *bitset.Set
	// getRank accepts any slot, live or not.
	getRank(slot int32) rank
	// getByteSize approximates the size of the live items.
	getByteSize() int

	// viewItem returns an item that must not be kept after the replica's lock is released.
	viewItem(slot int32) *storedItem
	// viewData is viewItem for the data alone.
	viewData(slot int32) []byte
	// viewTitle is viewItem for the title alone.
	viewTitle(slot int32) string
	// viewNode is viewItem for the dependency graph, at a cost that does not grow with the data.
	viewNode(slot int32) dependencyNode
	// loadEntry returns an entry that may be kept.
	loadEntry(slot int32) *entry
	removeItem(slot int32)

	// findEqual returns the slots whose field has a value, or nil.
	findEqual(field indexedField, value string) *bitset.Set
	// listValues returns the values of a field, and perhaps some that no slot has. It
	// reports false instead if there are more than limit.
	listValues(field indexedField, limit int) ([]string, bool)
	// getColumn's result may have values for slots that are not live.
	getColumn(field columnField) *column.Column
	// findOptionalIndex returns nil if scanning scanCount items is cheaper so far. The
	// index may have slots that are not live.
	findOptionalIndex(key optionalIndexKey, scanCount int) *optionalIndex

	// filterText returns the bits of block whose items matcher matches.
	filterText(block bitset.Block, matcher *textsearch.Matcher) uint64
	// findTextCandidates returns a superset of matcher's matches, and a subset. Both are
	// nil without a text index. They may have slots that are not live.
	findTextCandidates(matcher *textsearch.Matcher) (possible, certain *bitset.Set)
	// findValueCandidates returns a superset of the slots whose data has one of some
	// strings as a value, or nil without a text index. It may have slots that are not live.
	findValueCandidates(values []string) *bitset.Set
	searchText(query *textsearch.Query) tableSearch
}

// A dependencyNode has the fields of an item that the dependency graph needs.
type dependencyNode struct {
	id, status string
	blockedBy  []string
}

func (s *storedItem) getNode() dependencyNode { return dependencyNode{s.ID, s.Status, s.BlockedBy} }

// A location is the slot of a live item. It is valid until that item changes or the
// state is normalized.
type location struct {
	table table
	slot  int32
}

func (l location) viewItem() *storedItem { return l.table.viewItem(l.slot) }

func (l location) viewNode() dependencyNode { return l.table.viewNode(l.slot) }

func (l location) loadEntry() *entry { return l.table.loadEntry(l.slot) }

func (l location) getRank() rank { return l.table.getRank(l.slot) }

// A rank orders items by creation time, and then by order of creation.
type rank struct {
	createdMicros uint64 // see toTimeValue
	// tiebreak has the nanoseconds past the microsecond above the sequence number.
	tiebreak uint64
}

const sequenceBits = 54

func newRank(createdAt time.Time, sequence uint64) rank {
	return rank{toTimeValue(createdAt).Key, uint64(createdAt.Nanosecond()%1000)<<sequenceBits | sequence}
}

func (r rank) getSequence() uint64 { return r.tiebreak & (1<<sequenceBits - 1) }

func (r rank) getCreatedAt() time.Time {
	return fromTimeKey(r.createdMicros).Add(time.Duration(r.tiebreak >> sequenceBits))
}

func (r rank) compare(other rank) int {
	if r.createdMicros != other.createdMicros {
		return cmp.Compare(r.createdMicros, other.createdMicros)
	}
	return cmp.Compare(r.tiebreak, other.tiebreak)
}

// searchRank returns the first slot from start, and below end, whose rank is at least target.
func searchRank(t table, start, end int32, target rank) int32 {
	for start < end {
		middle := start + (end-start)/2
		if t.getRank(middle).compare(target) < 0 {
			start = middle + 1
		} else {
			end = middle
		}
	}
	return start
}

// A columnField is a field for which every table has a column.
type columnField int

const (
	columnPriority columnField = iota
	columnUpdatedAt
	columnNotBefore
	columnLeaseExpiry
	columnFieldCount
)

// keyOffset maps signed numbers to positive column keys.
const keyOffset = 1 << 62

func toTimeValue(t time.Time) column.Value {
	// Clamping keeps the order for a bound that is far outside the storable years.
	const maxSeconds = 1 << 40
	seconds := min(max(t.Unix(), -maxSeconds), maxSeconds)
	return column.Value{Key: uint64(keyOffset + seconds*1e6 + int64(t.Nanosecond()/1000)), IsInexact: t.Nanosecond()%1000 != 0}
}

func fromTimeKey(key uint64) time.Time { return time.UnixMicro(int64(key) - keyOffset).UTC() }

func (f columnField) getValue(item *storedItem) column.Value {
	switch {
	case f == columnPriority:
		return column.Value{Key: uint64(keyOffset + int64(item.Priority))}
	case f == columnUpdatedAt:
		return toTimeValue(item.UpdatedAt)
	case f == columnNotBefore && !item.NotBefore.IsZero():
		return toTimeValue(item.NotBefore)
	case f == columnLeaseExpiry && item.lease != nil:
		return toTimeValue(item.lease.ExpiresAt)
	}
	return column.Value{}
}

func (s *storedItem) getSubject() textsearch.Subject {
	return textsearch.Subject{Title: s.Title, Type: s.Type, Tags: s.Tags, JSON: s.Data}
}

// visitTexts is the item as a textsearch.Document.
func (s *storedItem) visitTexts(visit func(text []byte, isRanked bool)) {
	visit([]byte(s.Title), true)
	visit([]byte(s.Type), false)
	for _, tag := range s.Tags {
		visit([]byte(tag), true)
	}
	textsearch.VisitJSON(s.Data, visit)
}
