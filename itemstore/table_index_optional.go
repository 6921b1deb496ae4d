package itemstore

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/internal/textsearch"
	"github.com/agentstorage/agentstorage/itemstore/internal/bitset"
	"github.com/agentstorage/agentstorage/itemstore/internal/column"
)

const (
	// maxOptionalIndexes bounds what a table's optional indexes add to a write.
	maxOptionalIndexes = 16
	// maxValuesPerItem bounds their memory, most of which goes to distinct values.
	maxValuesPerItem = 6
	// shortScanCount is a number of items that are faster to scan than to account for.
	shortScanCount    = 64
	maxTrackedDemands = 256
)

type optionalIndexKind int

const (
	// indexDataValue maps the canonical values of a data key to slots.
	indexDataValue optionalIndexKind = iota
	// indexDataColumn and indexTitleColumn serve ranges and sorting.
	indexDataColumn
	indexTitleColumn
	// indexSubstring has one value, "", for the items that contain a text. It keeps a
	// worker that claims by Q from searching the same items on every call.
	indexSubstring
)

type optionalIndexKey struct {
	kind optionalIndexKind
	name string // the data key or the substring
}

// An optionalIndex speeds up a query that can also scan.
type optionalIndex struct {
	optionalIndexKey
	sets    valueSets
	column  column.Column
	matcher *textsearch.Matcher

	buildMutex sync.Mutex
	isBuilt    atomic.Bool
	lastUse    uint64 // guarded by optionalIndexCache.mu
}

// build indexes slots, unless that has been done.
func (x *optionalIndex) build(t table, slots *bitset.Set) {
	x.buildMutex.Lock()
	defer x.buildMutex.Unlock()
	if x.isBuilt.Load() {
		return
	}
	x.sets, x.column = valueSets{}, column.Column{}
	switch x.kind {
	case indexSubstring:
		x.matcher = textsearch.NewMatcher(x.name)
		matches := slots.Clone()
		filterBlocks(t, matches, func(block bitset.Block) uint64 { return t.filterText(block, x.matcher) })
		x.sets[""] = matches
	case indexDataValue:
		type scalar struct {
			value    string
			isScalar bool
		}
		scalars := mapSlots(t, slots, func(slot int32) (s scalar) {
			s.value, s.isScalar = getCanonicalValue(findMember(t.viewData(slot), x.name))
			return s
		})
		for slot, s := range scalars {
			if s.isScalar {
				x.sets.addSlot(s.value, int32(slot))
			}
		}
	default:
		values := mapSlots(t, slots, func(slot int32) column.Value {
			if x.kind == indexTitleColumn {
				return column.FromBytes(encodeTextKey(t.viewTitle(slot)))
			}
			return column.FromBytes(encodeSortKey(findMember(t.viewData(slot), x.name)))
		})
		for slot := range slots.All() {
			x.column.Set(slot, values[slot])
		}
	}
	x.isBuilt.Store(true)
}

// mapSlots calls compute for each of slots, on all cores, and returns the results by slot.
func mapSlots[V any](t table, slots *bitset.Set, compute func(slot int32) V) []V {
	results := make([]V, t.getSlotCount())
	filterBlocks(t, slots.Clone(), func(block bitset.Block) uint64 {
		for block.Bits != 0 {
			slot := block.PopLowest()
			results[slot] = compute(slot)
		}
		return 0
	})
	return results
}

func (x *optionalIndex) updateDataValue(slot int32, old, next []byte) {
	if bytes.Equal(old, next) {
		return
	}
	if x.kind == indexDataColumn {
		x.column.Set(slot, column.FromBytes(encodeSortKey(next)))
		return
	}
	if value, isScalar := getCanonicalValue(old); isScalar {
		x.sets.removeSlot(value, slot)
	}
	if value, isScalar := getCanonicalValue(next); isScalar {
		x.sets.addSlot(value, slot)
	}
}

// An optionalIndexCache builds an index once scans for its key have cost as much as
// building it, and evicts the least recently used. It allows concurrent lookups.
type optionalIndexCache struct {
	mu          sync.Mutex
	indexes     []*optionalIndex
	demands     map[optionalIndexKey]indexDemand // for indexes that do not exist
	lookupCount uint64
}

type indexDemand struct {
	scannedCount int
	lastUse      uint64
}

// findIndex returns the index of slots for key, or nil if the caller should scan.
func (c *optionalIndexCache) findIndex(key optionalIndexKey, scanCount int, t table, slots *bitset.Set) *optionalIndex {
	index := c.findOrAdmit(key, scanCount, slots.Len())
	if index != nil && !index.isBuilt.Load() {
		index.build(t, slots)
	}
	return index
}

func (c *optionalIndexCache) findOrAdmit(key optionalIndexKey, scanCount, itemCount int) *optionalIndex {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lookupCount++
	position := slices.IndexFunc(c.indexes, func(x *optionalIndex) bool { return x.optionalIndexKey == key })
	if position < 0 {
		if scanCount <= shortScanCount || !c.recordDemand(key, scanCount, itemCount) {
			return nil
		}
		position = len(c.indexes)
		c.indexes = append(c.indexes, &optionalIndex{optionalIndexKey: key})
	}
	c.indexes[position].lastUse = c.lookupCount
	return c.indexes[position]
}

// recordDemand reports whether an index for key should be built now.
func (c *optionalIndexCache) recordDemand(key optionalIndexKey, scanCount, itemCount int) bool {
	demand := c.demands[key]
	if demand.scannedCount+scanCount >= itemCount && c.evictIfFull(demand.lastUse, itemCount) {
		delete(c.demands, key)
		return true
	}
	if c.demands == nil || len(c.demands) == maxTrackedDemands {
		c.demands = map[optionalIndexKey]indexDemand{}
	}
	c.demands[key] = indexDemand{scannedCount: min(demand.scannedCount+scanCount, itemCount), lastUse: c.lookupCount}
	return false
}

// evictIfFull reports whether another index fits. It evicts only an index that has been
// idle since idleSince; otherwise cycling through one key too many would rebuild an
// index for every query.
func (c *optionalIndexCache) evictIfFull(idleSince uint64, itemCount int) bool {
	oldest, valueCount := 0, 0
	for i, index := range c.indexes {
		if index.isBuilt.Load() {
			valueCount += len(index.sets)
		}
		if index.lastUse < c.indexes[oldest].lastUse {
			oldest = i
		}
	}
	if len(c.indexes) < maxOptionalIndexes && valueCount < maxValuesPerItem*itemCount {
		return true
	}
	if c.indexes[oldest].lastUse > idleSince {
		return false
	}
	c.indexes = slices.Delete(c.indexes, oldest, oldest+1)
	return true
}

// updateSlot follows a change to one slot, under the exclusive lock. Either entry may be nil.
func (c *optionalIndexCache) updateSlot(slot int32, old, next *entry) {
	hasDataIndex := false
	for _, index := range c.indexes {
		switch {
		case index.kind == indexSubstring && next != nil && next.matchText(index.matcher):
			index.sets.addSlot("", slot)
		case index.kind == indexSubstring:
			index.sets.removeSlot("", slot)
		case index.kind != indexTitleColumn:
			hasDataIndex = true
		case next != nil:
			index.column.Set(slot, column.FromBytes(encodeTextKey(next.Title)))
		}
	}
	if !hasDataIndex || old != nil && next != nil && bytes.Equal(old.Data, next.Data) {
		return
	}
	oldValues, nextValues := c.findIndexedValues(old), c.findIndexedValues(next)
	for i, index := range c.indexes {
		index.updateDataValue(slot, oldValues[i], nextValues[i])
	}
}

// findIndexedValues returns the data value for each index on a data key, in one pass.
func (c *optionalIndexCache) findIndexedValues(e *entry) (values [maxOptionalIndexes][]byte) {
	if e == nil {
		return values
	}
	rawjson.VisitMembers(e.Data, func(member rawjson.Member) {
		name := member.Name()
		for i, index := range c.indexes {
			if index.kind <= indexDataColumn && index.name == string(name) {
				values[i] = member.Value
			}
		}
	})
	return values
}
