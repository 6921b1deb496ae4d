package bitset

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSet_MatchesSortedSlice(t *testing.T) {
	const limit = 700
	random := rand.New(rand.NewPCG(1, 2))
	generateSet := func() (*Set, []int32) {
		set, isMember := new(Set), [limit]bool{}
		for range random.IntN(1 << random.IntN(10)) {
			member := random.Int32N(limit)
			isMember[member] = random.IntN(3) > 0
			if isMember[member] {
				set.Add(member)
			} else {
				set.Remove(member)
			}
		}
		return set, slices.DeleteFunc(slices.Collect(NewFull(limit).All()), func(member int32) bool { return !isMember[member] })
	}
	requireMembers := func(expected []int32, actual *Set) {
		require.True(t, slices.Equal(expected, slices.Collect(actual.All())))
		require.Equal(t, len(expected), actual.Len())
	}
	for range 300 {
		a, aMembers := generateSet()
		b, bMembers := generateSet()
		decoded, isValid := Decode(a.Encode(nil), limit)
		require.True(t, isValid)
		requireMembers(aMembers, decoded)
		requireMembers(slices.Compact(slices.Sorted(slices.Values(slices.Concat(aMembers, bMembers)))), Union(a, nil, b))

		difference, intersection := a.Clone(), FromWords(a.ToWords(limit))
		difference.Subtract(b)
		intersection.Intersect(b)
		requireMembers(slices.DeleteFunc(slices.Clone(aMembers), b.Contains), difference)
		requireMembers(slices.DeleteFunc(slices.Clone(aMembers), difference.Contains), intersection)
		require.Equal(t, intersection.Len(), a.CountCommon(b))

		start := random.Int32N(limit)
		belowCount, _ := slices.BinarySearch(aMembers, start)
		require.Equal(t, len(aMembers)-belowCount, a.CountRange(start, limit))
		require.Equal(t, append([]int32{-1}, aMembers...)[belowCount], a.FindBelow(start))
	}
}
