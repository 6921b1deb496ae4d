// Package bitset provides a sparse set of non-negative integers. It stores only
// the 64-bit words that have a member, so it is small for the items of one tag
// and fast for half of a store.
package bitset

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
)

// BlockSize is the number of integers that one Block covers.
const BlockSize = 64

// A Block holds the members from BlockSize×Index up to the next block.
type Block struct {
	Index int32
	Bits  uint64
}

// NewBlock returns the block whose only member is member.
func NewBlock(member int32) Block { return Block{Index: member / BlockSize, Bits: GetBit(member)} }

// GetBit returns the mask of member within its block.
func GetBit(member int32) uint64 { return 1 << (member & (BlockSize - 1)) }

// PopLowest removes and returns the lowest member of a non-empty block.
func (b *Block) PopLowest() int32 {
	offset := bits.TrailingZeros64(b.Bits)
	b.Bits &= b.Bits - 1
	return b.Index*BlockSize + int32(offset)
}

// PopHighest removes and returns the highest member of a non-empty block.
func (b *Block) PopHighest() int32 {
	offset := bits.Len64(b.Bits) - 1
	b.Bits &^= 1 << offset
	return b.Index*BlockSize + int32(offset)
}

// A Set is empty at its zero value. A nil *Set can be read as an empty one.
type Set struct {
	blocks []Block // ascending by Index, none empty
	count  int
}

// NewFull returns the set of the integers below count.
func NewFull(count int) *Set {
	set := &Set{blocks: make([]Block, (count+BlockSize-1)/BlockSize), count: count}
	for i := range set.blocks {
		set.blocks[i] = Block{Index: int32(i), Bits: 1<<min(BlockSize, count-i*BlockSize) - 1}
	}
	return set
}

// FromWords returns the members of a dense bitmap.
func FromWords(words []uint64) *Set {
	blockCount := 0
	for _, word := range words {
		blockCount += int(min(word, 1))
	}
	set := &Set{blocks: make([]Block, 0, blockCount)}
	for i, word := range words {
		set.appendBlock(Block{Index: int32(i), Bits: word})
	}
	return set
}

// ToWords returns a dense bitmap of the members, which are below limit.
func (s *Set) ToWords(limit int) []uint64 {
	words := make([]uint64, (limit+BlockSize-1)/BlockSize)
	for _, block := range s.Blocks() {
		words[block.Index] = block.Bits
	}
	return words
}

func (s *Set) appendBlock(block Block) {
	if block.Bits != 0 {
		s.blocks = append(s.blocks, block)
		s.count += bits.OnesCount64(block.Bits)
	}
}

// Len returns the number of members.
func (s *Set) Len() int {
	if s == nil {
		return 0
	}
	return s.count
}

// Blocks returns the non-empty blocks in ascending order. After changing their
// Bits, the caller must call Normalize.
func (s *Set) Blocks() []Block {
	if s == nil {
		return nil
	}
	return s.blocks
}

// Normalize drops the empty blocks and recounts the members.
func (s *Set) Normalize() {
	blocks := s.blocks
	*s = Set{blocks: blocks[:0]}
	for _, block := range blocks {
		s.appendBlock(block)
	}
}

// Clone returns a copy that shares no memory with s.
func (s *Set) Clone() *Set { return &Set{blocks: slices.Clone(s.Blocks()), count: s.Len()} }

// searchBlocks returns the position that the block with an index has or would have.
func searchBlocks(blocks []Block, index int32) (position int, found bool) {
	last := len(blocks) - 1
	if last < 0 || index > blocks[last].Index {
		return len(blocks), false
	}
	// Indexes are distinct, so in a dense set these bounds are already equal.
	low := max(0, last-int(blocks[last].Index-index))
	high := min(last, int(index-blocks[0].Index))
	for low < high {
		middle := (low + high) / 2
		if blocks[middle].Index < index {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, blocks[low].Index == index
}

// GetWord returns the bits of the block with an index.
func (s *Set) GetWord(index int32) uint64 {
	position, found := searchBlocks(s.Blocks(), index)
	if !found {
		return 0
	}
	return s.blocks[position].Bits
}

// Contains reports whether member is in the set.
func (s *Set) Contains(member int32) bool { return s.GetWord(member/BlockSize)&GetBit(member) != 0 }

// Add inserts member.
func (s *Set) Add(member int32) {
	position, found := searchBlocks(s.blocks, member/BlockSize)
	if !found {
		s.blocks = slices.Insert(s.blocks, position, Block{Index: member / BlockSize})
	}
	block := &s.blocks[position]
	if block.Bits&GetBit(member) == 0 {
		block.Bits |= GetBit(member)
		s.count++
	}
}

// Remove deletes member, if present.
func (s *Set) Remove(member int32) {
	position, found := searchBlocks(s.Blocks(), member/BlockSize)
	if !found || s.blocks[position].Bits&GetBit(member) == 0 {
		return
	}
	s.count--
	s.blocks[position].Bits &^= GetBit(member)
	switch {
	case s.blocks[position].Bits != 0:
	case position == 0: // constant time for a queue
		s.blocks = s.blocks[1:]
	default:
		s.blocks = slices.Delete(s.blocks, position, position+1)
	}
}

// Intersect keeps the members that are in other.
func (s *Set) Intersect(other *Set) { s.applyMask(other, 0) }

// Subtract keeps the members that are not in other.
func (s *Set) Subtract(other *Set) {
	if other.Len() > 0 {
		s.applyMask(other, ^uint64(0))
	}
}

func (s *Set) applyMask(mask *Set, inversion uint64) {
	blocks, maskBlocks := s.blocks, mask.Blocks()
	*s = Set{blocks: blocks[:0]}
	position := 0
	for _, block := range blocks {
		if position < len(maskBlocks) && maskBlocks[position].Index < block.Index {
			position, _ = searchBlocks(maskBlocks, block.Index)
		}
		var word uint64
		if position < len(maskBlocks) && maskBlocks[position].Index == block.Index {
			word = maskBlocks[position].Bits
			position++
		}
		block.Bits &= word ^ inversion
		s.appendBlock(block)
	}
}

// Union returns the members of any of sets. The result may be one of them.
func Union(sets ...*Set) *Set {
	if len(sets) == 0 {
		return nil
	}
	if len(sets) == 1 {
		return sets[0]
	}
	left, right := Union(sets[:len(sets)/2]...).Blocks(), Union(sets[len(sets)/2:]...).Blocks()
	union := &Set{blocks: make([]Block, 0, max(len(left), len(right)))}
	for len(left)+len(right) > 0 {
		if len(left) == 0 || len(right) > 0 && right[0].Index < left[0].Index {
			left, right = right, left
		}
		block := left[0]
		left = left[1:]
		if len(right) > 0 && right[0].Index == block.Index {
			block.Bits |= right[0].Bits
			right = right[1:]
		}
		union.appendBlock(block)
	}
	return union
}

// CountCommon returns the size of the intersection with other.
func (s *Set) CountCommon(other *Set) int {
	if len(s.Blocks()) > len(other.Blocks()) {
		s, other = other, s
	}
	count := 0
	for _, block := range s.Blocks() {
		count += bits.OnesCount64(block.Bits & other.GetWord(block.Index))
	}
	return count
}

// CountRange returns the number of members from start up to, but not including, end.
func (s *Set) CountRange(start, end int32) int {
	blocks := s.Blocks()
	first, _ := searchBlocks(blocks, start/BlockSize)
	last, _ := searchBlocks(blocks, end/BlockSize)
	count := s.countBelowInBlock(end) - s.countBelowInBlock(start)
	for _, block := range blocks[first:last] {
		count += bits.OnesCount64(block.Bits)
	}
	return count
}

func (s *Set) countBelowInBlock(limit int32) int {
	return bits.OnesCount64(s.GetWord(limit/BlockSize) & (GetBit(limit) - 1))
}

// FindBelow returns the highest member that is less than limit, or -1.
func (s *Set) FindBelow(limit int32) int32 {
	position, found := searchBlocks(s.Blocks(), limit/BlockSize)
	var block Block
	if found {
		block = s.blocks[position]
		block.Bits &= GetBit(limit) - 1
	}
	if block.Bits == 0 {
		if position == 0 {
			return -1
		}
		block = s.blocks[position-1]
	}
	return block.PopHighest()
}

// All yields the members in ascending order.
func (s *Set) All() iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for _, block := range s.Blocks() {
			for block.Bits != 0 {
				if !yield(block.PopLowest()) {
					return
				}
			}
		}
	}
}

const encodedBlockSize = 12

// Encode appends each block's index and bits to dst, in little-endian order.
func (s *Set) Encode(dst []byte) []byte {
	for _, block := range s.Blocks() {
		dst = binary.LittleEndian.AppendUint32(dst, uint32(block.Index))
		dst = binary.LittleEndian.AppendUint64(dst, block.Bits)
	}
	return dst
}

// Decode reverses Encode. It reports false for malformed data, or a member at or
// above limit.
func Decode(data []byte, limit int) (*Set, bool) {
	set := &Set{blocks: make([]Block, 0, len(data)/encodedBlockSize)}
	previousIndex := int32(-1)
	for ; len(data) >= encodedBlockSize; data = data[encodedBlockSize:] {
		block := Block{Index: int32(binary.LittleEndian.Uint32(data)), Bits: binary.LittleEndian.Uint64(data[4:])}
		if block.Index <= previousIndex || int64(block.Index)*BlockSize+int64(bits.Len64(block.Bits)) > int64(limit) {
			return nil, false
		}
		previousIndex = block.Index
		set.appendBlock(block)
	}
	return set, len(data) == 0
}
