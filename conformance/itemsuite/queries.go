package itemsuite

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage/itemstore"
)

// requirePage checks a query's result. Each item's title is one letter.
func (f *fixture) requirePage(q itemstore.Query, expected string, total int) {
	f.Helper()
	page, err := f.second.List(f.Context(), q)
	f.NoError(err)
	var actual strings.Builder
	for _, it := range page.Items {
		actual.WriteString(it.Title[:1])
	}
	f.Equal(expected, actual.String(), "%+v", q)
	f.Equal(total, page.Total, "%+v", q)
}

func (f *fixture) requireMatches(criteria filter, expected string) {
	f.Helper()
	f.requirePage(itemstore.Query{Filter: criteria}, expected, len(expected))
}

var queryCases = []testCase{
	{"List_FiltersPagesAndCounts", func(f *fixture) {
		items := f.createItems(
			draft{Title: "a", Type: "job", Status: "ready", Tags: []string{"x", "y"}},
			draft{Title: "b", Type: "job", Status: "done", ParentID: "p"},
			draft{Title: "c", Type: "note", Status: "ready", ParentID: "p", Tags: []string{"y"}},
		)
		f.advanceClock(time.Minute)
		f.createItem(draft{Title: "d"})
		f.requireItem(f.first.Update(f.Context(), items[0].ID, patch{Data: object{"k": 1}}))
		f.requireMatches(filter{}, "dcba")
		f.requireMatches(filter{Type: "job"}, "ba")
		f.requireMatches(filter{Type: "Job"}, "")
		f.requireMatches(filter{Type: "job", Status: "ready"}, "a")
		f.requireMatches(filter{ParentID: "p", Tag: "y"}, "c")
		f.requireMatches(filter{IDs: []string{items[0].ID, "unknown", items[2].ID, items[0].ID}}, "ca")
		f.requireMatches(filter{IDs: []string{}}, "")
		f.requireMatches(filter{Since: f.now()}, "da")
		f.requireMatches(filter{Since: f.now().Add(1)}, "")
		f.requireMatches(filter{Before: f.now()}, "cb")
		f.requirePage(itemstore.Query{Limit: 2, Offset: 1}, "cb", 4)
		f.requirePage(itemstore.Query{Offset: 9}, "", 4)

		counts, err := f.second.Count(f.Context(), filter{})
		f.NoError(err)
		f.Equal(itemstore.Counts{
			Total: 4, Oldest: startTime, Newest: f.now(),
			ByType: map[string]int{"job": 2, "note": 1, "": 1}, ByStatus: map[string]int{"ready": 2, "done": 1, "": 1},
		}, counts)
		offset, err := f.second.Position(f.Context(), filter{Status: "ready"}, items[0].ID)
		f.NoError(err)
		f.Equal(1, offset)
		f.ErrorIs(getError(f.second.Position(f.Context(), filter{Status: "ready"}, items[1].ID)), itemstore.ErrNotFound)
	}},
	{"List_OrdersByCreation", func(f *fixture) {
		for i, title := range []string{"a", "b", "c", "d", "e"} {
			f.elapsed.Store(int64([]time.Duration{2, 3, 1, 2, 3}[i] * time.Second))
			f.createItem(draft{Title: title})
			f.listAll()
		}
		f.requireMatches(filter{}, "ebdac")
	}},
	{"Where_ComparesValueAndStringForm", func(f *fixture) {
		f.createItems(
			draft{Title: "a", Data: raw(`{"v":5}`)}, draft{Title: "b", Data: raw(`{"v":"5"}`)},
			draft{Title: "c", Data: raw(`{"v":"05"}`)}, draft{Title: "d", Data: raw(`{"v":0.5e1}`)},
			draft{Title: "e", Data: raw(`{"v":true}`)}, draft{Title: "f", Data: raw(`{"v":null,"o":{"v":5},"o.v":6}`)},
			draft{Title: "g", Data: raw(`{"v":9007199254740993}`)}, draft{Title: "h", Data: raw(`{"\u0076":"\u00e9"}`)},
		)
		for value, expected := range map[any]string{
			5: "dba", 5.0: "dba", "5": "dba", json.Number("5.00"): "dba", "05": "c", true: "e", "true": "e", 1: "", "null": "",
			int64(9007199254740993): "g", "9007199254740993": "g", int64(9007199254740992): "", "é": "h", "É": "",
		} {
			f.requireMatches(filter{Where: object{"v": value}}, expected)
		}
		f.requireMatches(filter{Where: object{"o.v": 6}}, "f")
		f.requireMatches(filter{Where: object{"o.v": 5}}, "")
	}},
	{"Q_IgnoresCaseAndEscapes", func(f *fixture) {
		f.createItems(
			draft{Title: "a ΟΔΥΣΣΕΥΣ", Status: "hidden"}, draft{Title: "b", Type: "Привет", Tags: []string{"R&D", "Größe"}},
			draft{Title: "c", Data: raw(`{"Key":"one\ntwo \"q\"","n":100}`)}, draft{Title: "d", Data: raw(`{"k":"CAF\u00c9 a\/b"}`)},
		)
		for q, expected := range map[string]string{
			"οδυσσευς": "a", "ПРИВЕТ": "b", "r&d": "b", "GRÖßE": "b", "key": "c", "one\ntwo": "c", `"q"`: "c", `"n":100`: "c",
			"café": "d", "a/b": "d", "ntwo": "", "u00c9": "", "hidden": "", "%": "", "dgr": "",
		} {
			f.requireMatches(filter{Q: q}, expected)
		}
	}},
}
