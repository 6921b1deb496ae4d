// Package column stores a fixed-size sort key for each slot of a table, with a
// zone map: the bounds of each block of slots. Range filters and top-k selection
// skip the blocks that the bounds rule out.
package column

import (
	"encoding/binary"
	"math"
	"sync/atomic"

	"github.com/agentstorage/agentstorage/itemstore/internal/bitset"
)

// A Value approximates a field. A lower Key means a lower field. Equal keys mean
// equal fields only if neither is inexact. Key 0 is a missing field.
type Value struct {
	Key       uint64
	IsInexact bool
}

// FromBytes approximates a byte string that does not start with 0 by its prefix.
// An empty string is a missing field.
func FromBytes(exact []byte) Value {
	var prefix [keySize]byte
	size := copy(prefix[:], exact)
	return Value{Key: binary.BigEndian.Uint64(prefix[:]), IsInexact: len(exact) > keySize || size > 0 && exact[size-1] == 0}
}

// A Zone summarizes a block. Min and Max bound the present keys, but are not
// narrowed when a slot changes.
type Zone struct {
	Min, Max         uint64
	Present, Inexact uint64 // a bit for each slot
}

func (z *Zone) addValue(bit uint64, value Value) {
	if z.Present == 0 {
		z.Min, z.Max = value.Key, value.Key
	}
	z.Min, z.Max = min(z.Min, value.Key), max(z.Max, value.Key)
	z.Present |= bit
	if value.IsInexact {
		z.Inexact |= bit
	}
}

const (
	keySize       = 8
	blockByteSize = keySize * bitset.BlockSize
	zoneSize      = 32
	zonesPerChunk = 64
)

// A Column is empty at its zero value. It allows concurrent reads.
type Column struct {
	bounds Zone
	zones  []Zone
	keys   []byte
	// read replaces zones and keys in a column from Open.
	read       ReadFunc
	blockCount int
	// zoneChunks caches the zones that have been read, zonesPerChunk at a time.
	zoneChunks []atomic.Pointer[[]Zone]
}

// Set stores the value of a slot.
func (c *Column) Set(slot int32, value Value) {
	index, bit := int(slot/bitset.BlockSize), bitset.GetBit(slot)
	if index < len(c.zones) {
		c.zones[index].Present &^= bit
		c.zones[index].Inexact &^= bit
	}
	if value.Key == 0 {
		return
	}
	for ; c.blockCount <= index; c.blockCount++ {
		c.zones = append(c.zones, Zone{})
		c.keys = append(c.keys, make([]byte, blockByteSize)...)
	}
	binary.LittleEndian.PutUint64(c.keys[keySize*int(slot):], value.Key)
	c.zones[index].addValue(bit, value)
	c.bounds.addValue(1, value)
}

// Bounds summarizes every value that was ever set. Present and Inexact are 0 or 1.
func (c *Column) Bounds() Zone { return c.bounds }

// A Reader reads a Column for one goroutine.
type Reader struct {
	*Column
	firstZoneIndex int32
	zoneBuffer     []Zone // of a stored column, from firstZoneIndex
}

// NewReader returns a reader of c.
func (c *Column) NewReader() Reader { return Reader{Column: c, zoneBuffer: c.zones} }

// GetZone returns the zone of the block with an index.
func (r *Reader) GetZone(index int32) Zone {
	position := uint(index - r.firstZoneIndex)
	if position < uint(len(r.zoneBuffer)) {
		return r.zoneBuffer[position]
	}
	return r.loadZones(index)
}

func (r *Reader) loadZones(index int32) Zone {
	if int(index) >= r.blockCount {
		return Zone{}
	}
	r.firstZoneIndex = index - index%zonesPerChunk
	chunk := &r.zoneChunks[index/zonesPerChunk]
	if chunk.Load() == nil {
		zones := make([]Zone, min(zonesPerChunk, r.blockCount-int(r.firstZoneIndex)))
		data := r.read(zoneSize*int64(1+r.firstZoneIndex), zoneSize*int64(len(zones)))
		for i := range zones {
			zones[i] = decodeZone(data[zoneSize*i:])
		}
		chunk.Store(&zones)
	}
	r.zoneBuffer = *chunk.Load()
	return r.zoneBuffer[index-r.firstZoneIndex]
}

// Values are the values of one block.
type Values struct {
	zone Zone
	keys []byte
}

// GetValues returns the values of the block with an index.
func (r *Reader) GetValues(index int32) Values {
	values := Values{zone: r.GetZone(index)}
	offset := blockByteSize * int64(index)
	switch {
	case values.zone.Present == 0:
	case r.read != nil:
		values.keys = r.read(zoneSize*int64(1+r.blockCount)+offset, blockByteSize)
	default:
		values.keys = r.keys[offset : offset+blockByteSize]
	}
	return values
}

// Get returns the value of a slot of the block.
func (v *Values) Get(slot int32) Value {
	if v.zone.Present&bitset.GetBit(slot) == 0 {
		return Value{}
	}
	return Value{Key: v.getKey(slot), IsInexact: v.zone.Inexact&bitset.GetBit(slot) != 0}
}

func (v *Values) getKey(slot int32) uint64 {
	return binary.LittleEndian.Uint64(v.keys[keySize*(slot&(bitset.BlockSize-1)):])
}

// A Range is the values between two bounds.
type Range struct {
	Low, High                 Value
	ExcludesLow, ExcludesHigh bool
}

// NewFullRange returns the range of all present values.
func NewFullRange() Range { return Range{High: Value{Key: math.MaxUint64}} }

// SelectRange returns the bits of block whose fields are in bounds, and separately
// those that the caller must compare exactly.
func (r *Reader) SelectRange(block bitset.Block, bounds Range) (certain, uncertain uint64) {
	zone := r.GetZone(block.Index)
	low, high := bounds.Low.Key, bounds.High.Key
	block.Bits &= zone.Present
	if block.Bits == 0 || low > high || zone.Max < low || zone.Min > high {
		return 0, 0
	}
	if zone.Min > low && zone.Max < high {
		return block.Bits, 0
	}
	values := r.GetValues(block.Index)
	for block.Bits != 0 {
		slot := block.PopLowest()
		key, bit := values.getKey(slot), bitset.GetBit(slot)
		if key != low && key != high {
			if key-low > high-low { // compiles to a conditional move
				bit = 0
			}
			certain |= bit
			continue
		}
		switch {
		case zone.Inexact&bit != 0, key == low && bounds.Low.IsInexact, key == high && bounds.High.IsInexact:
			uncertain |= bit
		case key == low && bounds.ExcludesLow, key == high && bounds.ExcludesHigh:
		default:
			certain |= bit
		}
	}
	return certain, uncertain
}

// FindMinAbove returns the lowest key above floor among slots, or math.MaxUint64.
func (c *Column) FindMinAbove(slots *bitset.Set, floor uint64) uint64 {
	lowest, reader := uint64(math.MaxUint64), c.NewReader()
	if c.bounds.Max <= floor {
		return lowest
	}
	for _, block := range slots.Blocks() {
		zone := reader.GetZone(block.Index)
		block.Bits &= zone.Present
		if block.Bits == 0 || zone.Max <= floor || zone.Min >= lowest {
			continue
		}
		values := reader.GetValues(block.Index)
		for block.Bits != 0 {
			key := values.getKey(block.PopLowest())
			if key > floor {
				lowest = min(lowest, key)
			}
		}
	}
	return lowest
}

// Encode appends the bounds, the zones and the keys to dst, in little-endian order.
func (c *Column) Encode(dst []byte) []byte {
	for _, zone := range append([]Zone{c.bounds}, c.zones...) {
		for _, word := range [...]uint64{zone.Min, zone.Max, zone.Present, zone.Inexact} {
			dst = binary.LittleEndian.AppendUint64(dst, word)
		}
	}
	return append(dst, c.keys...)
}

func decodeZone(data []byte) Zone {
	order := binary.LittleEndian
	return Zone{Min: order.Uint64(data), Max: order.Uint64(data[8:]), Present: order.Uint64(data[16:]), Inexact: order.Uint64(data[24:])}
}

// A ReadFunc returns exactly size bytes at an offset of an encoded column.
type ReadFunc func(offset, size int64) []byte

// Open returns a read-only column over the size bytes that Encode produced.
func Open(read ReadFunc, size int64) *Column {
	blockCount := int((size - zoneSize) / (zoneSize + blockByteSize))
	return &Column{
		bounds: decodeZone(read(0, zoneSize)), read: read, blockCount: blockCount,
		zoneChunks: make([]atomic.Pointer[[]Zone], (blockCount+zonesPerChunk-1)/zonesPerChunk),
	}
}
