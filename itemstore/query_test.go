package itemstore

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestFormatNumber_MatchesJavaScript(t *testing.T) {
	for number, expected := range map[string]string{
		"-0.0": "0", "5.00": "5", "50e-1": "5", "1E6": "1000000", "1e21": "1e+21", "-0.00000012": "-1.2e-7",
		"1234567890123456789012340": "1234567890123456789012340", "1e999999999999": "1e999999999999",
	} {
		require.Equal(t, expected, formatNumber(number))
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		value := float64(random.Int64()>>random.IntN(62)+1) * math.Pow10(random.IntN(70)-40)
		expected, err := json.Marshal(value) // which formats a float as JavaScript does
		require.NoError(t, err)
		require.Equal(t, string(expected), formatNumber(strconv.FormatFloat(value, "ef"[random.IntN(2)], -1, 64)))
	}
}

func TestEncodeSortKey_OrdersNumbersExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	generateNumber := func() (string, *big.Rat) {
		digits := strconv.FormatUint(random.Uint64()>>random.IntN(64), 2) // few distinct digits give long common prefixes
		text := fmt.Sprintf("%s%d.%se%d", "-"[:random.IntN(2)], random.IntN(2), digits, []int{0, 0, 1, 126, 127, 200, -128, -129, -200}[random.IntN(9)])
		value, _ := new(big.Rat).SetString(text)
		return text, value
	}
	for range 5000 {
		a, aValue := generateNumber()
		b, bValue := generateNumber()
		require.Equal(t, aValue.Cmp(bValue), bytes.Compare(encodeSortKey([]byte(a)), encodeSortKey([]byte(b))), "%s and %s", a, b)
	}
}

func TestItem_Find(t *testing.T) {
	item := Item{Title: "İİİ Ünal’s plan", Tags: []string{"x"}, Data: []byte(`{"k":"a\nb"}`)}
	for q, expected := range map[string]Hit{
		"u\u0308nal": {"title", "…İ ", "Ünal", "’s…"}, "X": {"tags", "", "x", ""}, "\nB": {"data", `…"a`, "\nb", `"}`},
	} {
		actual, found := item.Find(q, 2)
		require.True(t, found)
		require.Equal(t, expected, actual)
	}
}

// newKeyedState returns a state in which item i has the value i%valueCount for each of the
// keys k0, k1 and so on.
func newKeyedState(itemCount, keyCount, valueCount int) *state {
	st := newState(nil)
	for i := range itemCount {
		members := make([]string, keyCount)
		for key := range members {
			members[key] = fmt.Sprintf(`"k%d":%d`, key, i%valueCount)
		}
		st.putEntry(&entry{ID: strconv.Itoa(i), Data: []byte("{" + strings.Join(members, ",") + "}")})
	}
	st.normalize()
	return st
}

func planFirstTable(t *testing.T, st *state, filter Filter) *queryPlan {
	t.Helper()
	compiled, err := filter.compile()
	require.NoError(t, err)
	return st.planQuery(st.tables[0], compiled, time.Time{})
}

func TestOptionalIndexCache_StableWhenKeysAlternate(t *testing.T) {
	const itemCount, keyCount = 200, maxOptionalIndexes + 2
	for valueCount, indexCount := range map[int]int{4: maxOptionalIndexes, itemCount: maxValuesPerItem} {
		st := newKeyedState(itemCount, keyCount, valueCount)
		cache := &st.memoryTables[0].optionalIndexes
		isScanned := func(key int) bool {
			plan := planFirstTable(t, st, Filter{Where: map[string]any{fmt.Sprint("k", key): 1}})
			require.Equal(t, itemCount/valueCount, plan.selectAll().Len())
			return plan.readsItems()
		}
		var firstIndexes []*optionalIndex
		for range 3 {
			for key := range keyCount {
				require.Equal(t, key >= indexCount, isScanned(key))
			}
			if firstIndexes == nil {
				firstIndexes = slices.Clone(cache.indexes)
			}
			require.True(t, slices.Equal(firstIndexes, cache.indexes))
		}
		require.False(t, isScanned(keyCount-1), "a key that is queried alone evicts an idle index")
		require.Len(t, cache.indexes, indexCount)
	}
}

func TestSelectFirst_RepeatedSubstringGetsIndex(t *testing.T) {
	st := newKeyedState(200, 1, 200)
	for _, isScanned := range []bool{true, false, false} {
		plan := planFirstTable(t, st, Filter{Q: "absent"})
		require.Empty(t, plan.selectFirst(&sortOrder{}, ""))
		require.Equal(t, isScanned, plan.readsItems())
	}
	st.putEntry(&entry{ID: "7", Data: []byte(`{"k":"Absent"}`)})
	require.Len(t, planFirstTable(t, st, Filter{Q: "absent"}).selectFirst(&sortOrder{}, ""), 1)
}
