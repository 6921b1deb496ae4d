package catalogsuite

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
)

// edgeCaseIDs collide, or escape, under a naive mapping to files, keys or patterns.
var edgeCaseIDs = []string{
	"x:y", "x_y", "x/y", "X/y", "../x", "x%2Fy", `x\y`, "x", "X", "x/", "/x", "x ", "x.", ".", "..", "/", "-rf",
	"x.jsonl", "x.jsonl.lock", "x:head", "x:seg:0000001", "head", "index", "con", "NUL.txt", "C:", "+me", "x~1",
	"{x}", "{}", "}{", "x*", "x?", "[x]", "%", "_", "'", "a\x00b", "a\nb", "\u00e9", "e\u0301", "\u212a", "k", "K", "\U0010ffff",
	strings.Repeat("a", 230), strings.Repeat("a", 231), strings.Repeat("a", 511), strings.Repeat("a", 512),
	strings.Repeat("A", 512), strings.Repeat("/", 512), strings.Repeat("../", 170), strings.Repeat("🙂", 128),
}

func testIDsAreDistinct(f *fixture) {
	for _, id := range edgeCaseIDs {
		f.appendEntries(id, id)
	}
	f.reopenCatalog()
	remaining := slices.Sorted(slices.Values(edgeCaseIDs))
	for _, prefix := range append([]string{"", "\xf0\x9f", "\xff", "zzz", strings.Repeat("a", 600)}, edgeCaseIDs...) {
		expected := slices.DeleteFunc(slices.Clone(remaining), func(id string) bool { return !strings.HasPrefix(id, prefix) })
		f.requireEqual(fmt.Sprintf("List with the prefix %.40q", prefix), getIDs(f.listLogs(driver.Query{Prefix: prefix})), expected)
	}
	for ; len(remaining) > 0; remaining = remaining[1:] {
		id := remaining[0]
		f.requireEntries(f.openLog(id), id)
		f.requireRemove(id, time.Time{}, true)
		f.requireEqual(fmt.Sprintf("List after Remove(%.40q)", id), getIDs(f.listLogs(driver.Query{})), remaining[1:])
	}
}

func testReadingCreatesNothing(f *fixture) {
	for _, id := range []string{"a", strings.Repeat("a", driver.MaxIDSize)} {
		log := f.openLog(id)
		f.requireEntries(log)
		_, err := agentstorage.ReadBefore(f.ctx, log, agentstorage.End, 5)
		f.requireNoError("ReadBefore", err)
		f.requireNoError("Clear", log.Clear(f.ctx))
		_, err = agentstorage.AppendIf(f.ctx, log, f.getEnd(log))
		f.requireNoError("AppendIf of nothing", err)
		f.requireAbsent(id)
		f.requireRemove(id, time.Time{}, false)
	}
	f.requireEqual("List", getIDs(f.listLogs(driver.Query{})), nil)
}

func testEveryWriteUpdatesModified(f *fixture) {
	log := f.openLog("a")
	writes := append([]namedWrite{
		{"Append", func() error { return log.Append(f.ctx, "1") }},
		{"AppendIf", func() error {
			_, err := agentstorage.AppendIf(f.ctx, log, f.getEnd(log), "2")
			return err
		}},
	}, f.getReplacements(log)...)
	for _, write := range writes {
		start := time.Now()
		f.requireNoError(write.name, write.write())
		f.requireRecent("Modified after "+write.name, f.getInfo("a").Modified, start)
		f.setModified("a", pastTime)
		f.getEnd(f.openLog("a"))
		f.requireInfo("a", pastTime, "")
	}
}

func testListPages(f *fixture) {
	var all []driver.Info
	for i := range 14 {
		// Times repeat, so that ties fall on page boundaries.
		info := driver.Info{ID: fmt.Sprintf("%c/%02d", "aub"[i%7%3], i), Modified: pastTime.Add(time.Duration(i*5%4) * time.Microsecond)}
		if i%4 != 0 {
			f.appendEntries(info.ID, "entry")
		}
		f.setModified(info.ID, info.Modified)
		all = append(all, info)
	}
	for _, prefix := range []string{"", "a/", "b", "c"} {
		for _, newestFirst := range []bool{false, true} {
			query := driver.Query{Prefix: prefix, NewestFirst: newestFirst}
			for _, query.Limit = range []int{0, 1, 3, 100} {
				f.requirePages(query, all)
			}
			// The log that a page ended with may be gone, or outside the prefix.
			for _, id := range []string{"0", "a/05x", "b/", "z"} {
				query.After = &driver.Info{ID: id, Modified: pastTime.Add(2 * time.Microsecond)}
				f.requirePages(query, all)
			}
		}
	}
}

// requirePages compares every page from query on with that of driver.Query.SelectPage.
func (f *fixture) requirePages(query driver.Query, all []driver.Info) {
	f.Helper()
	for {
		actual := f.listLogs(query)
		f.requireEqual(fmt.Sprintf("List(%+v) after %+v", query, query.After), getIDs(actual), getIDs(query.SelectPage(slices.Clone(all))))
		if query.Limit == 0 || len(actual) < query.Limit {
			return
		}
		query.After = &actual[len(actual)-1]
	}
}

func testListSeesOtherCatalogs(f *fixture) {
	peer := f.openPeer()
	var expected []string
	for _, id := range []string{"a", "b", "c"} {
		peer.appendEntries(id, "entry")
		expected = append(expected, id)
		f.requireEqual("List after another catalog's append", getIDs(f.listLogs(driver.Query{})), expected)
		peer.setModified(id, pastTime)
	}
	peer.appendEntries("b", "newest")
	f.requireEqual("List, newest first", getIDs(f.listLogs(driver.Query{NewestFirst: true})), []string{"b", "a", "c"})
	peer.setMetadata("c", `{"title":"C"}`)
	f.requireInfo("c", pastTime, `{"title":"C"}`)
	peer.requireRemove("a", time.Time{}, true)
	f.requireAbsent("a")
}
