package itemstore

import (
	"runtime"
	"sync"
	"sync/atomic"
	"weak"
)

const (
	rowCacheSize     = 509 // prime, so that evenly spaced slots do not collide
	maxCachedRowSize = 4 << 10
)

// A rowCache holds decoded rows of a segment. It is safe for concurrent use.
type rowCache struct {
	// smallRows is direct-mapped. A write reads its item several times, and pollers read
	// the same page.
	smallRows [rowCacheSize]atomic.Pointer[cachedRow]
	// largeRows maps a slot to a weak.Pointer[cachedRow]. A batch that repeats an item with
	// large data counts it once toward maxRequestSize, so it must hold only one copy.
	largeRows *sync.Map
}

type cachedRow struct {
	slot  int32
	entry entry
}

// findEntry returns nil if the row of slot is not cached.
func (c *rowCache) findEntry(slot int32) *entry {
	row := c.smallRows[slot%rowCacheSize].Load()
	if row != nil && row.slot == slot {
		return &row.entry
	}
	pointer, exists := c.largeRows.Load(slot)
	if !exists {
		return nil
	}
	row = pointer.(weak.Pointer[cachedRow]).Value()
	if row == nil {
		return nil
	}
	return &row.entry
}

func (c *rowCache) addRow(row *cachedRow, encodedSize int) {
	switch {
	case encodedSize <= maxCachedRowSize:
		c.smallRows[row.slot%rowCacheSize].Store(row)
	case encodedSize > largeDataSize:
		// The cleanup must not keep the segment alive, so it captures only the map.
		largeRows, pointer := c.largeRows, weak.Make(row)
		largeRows.Store(row.slot, pointer)
		runtime.AddCleanup(row, func(slot int32) { largeRows.CompareAndDelete(slot, pointer) }, row.slot)
	}
}
