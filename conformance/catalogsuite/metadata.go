package catalogsuite

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
)

// exactMetadata changes if a backend reorders keys or normalizes numbers or escapes.
const exactMetadata = `{"z":1.50,"a":"<\u00e9\u0000>","n":9007199254740993}`

func testUpdateInfoCreatesLog(f *fixture) {
	start := time.Now()
	var received driver.Info
	f.requireNoError("UpdateInfo", f.catalog.UpdateInfo(f.ctx, "a", func(info driver.Info) (driver.Info, error) {
		received = info
		info.Metadata = []byte(exactMetadata)
		return info, nil
	}))
	f.requireRecent("the Modified given to update for a new log", received.Modified, start)
	if received.ID != "a" || received.Metadata != nil {
		f.Fatalf("update received the ID %q and the Metadata %q for the new log \"a\"", received.ID, received.Metadata)
	}
	f.reopenCatalog()
	f.requireInfo("a", received.Modified, exactMetadata)
	f.requireEntries(f.openLog("a"))
	f.appendEntries("a", "first")
	f.requireMetadata("a", exactMetadata)
	f.requireEntries(f.openLog("a"), "first")

	// Encrypted metadata is a JSON string, and longer than the plain limit.
	longID, large := strings.Repeat("b", driver.MaxIDSize), `"`+strings.Repeat("x", 128<<10-2)+`"`
	f.setMetadata(longID, large)
	f.requireMetadata(longID, large)
	f.setMetadata(longID, "")
	f.requireMetadata(longID, "")
}

func testUpdateInfoKeepsEntriesAndCursors(f *fixture) {
	log := f.openLog("a")
	emptyEnd := f.getEnd(log)
	f.setMetadata("a", `{}`)
	end, err := agentstorage.AppendIf(f.ctx, log, emptyEnd, "1", "2")
	f.requireNoError("AppendIf at a cursor from before UpdateInfo created the log", err)
	modified := f.getInfo("a").Modified
	f.setMetadata("a", exactMetadata)
	f.requireInfo("a", modified, exactMetadata)
	f.setModified("a", pastTime)
	f.reopenCatalog()
	f.requireInfo("a", pastTime, exactMetadata)
	log = f.openLog("a")
	_, err = agentstorage.AppendIf(f.ctx, log, end, "3")
	f.requireNoError("AppendIf at a cursor from before UpdateInfo", err)
	f.requireEntries(log, "1", "2", "3")
}

func testUpdateInfoErrorChangesNothing(f *fixture) {
	errRefused := errors.New("update refused")
	refuseUpdate := func(id string) {
		err := f.catalog.UpdateInfo(f.ctx, id, func(driver.Info) (driver.Info, error) {
			return driver.Info{ID: id, Modified: time.Now(), Metadata: []byte(`{"lost":true}`)}, errRefused
		})
		f.requireErrorIs("UpdateInfo whose update failed", err, errRefused)
	}
	refuseUpdate("missing")
	f.requireAbsent("missing")
	f.setMetadata("a", exactMetadata)
	f.setModified("a", pastTime)
	refuseUpdate("a")
	f.requireInfo("a", pastTime, exactMetadata)
}

func testUpdateInfoIsAtomic(f *fixture) {
	const writerCount, callCount = 4, 5
	increment := func(info driver.Info) (driver.Info, error) {
		count, _ := strconv.Atoi(string(info.Metadata)) // 0 for nil
		info.Metadata = []byte(strconv.Itoa(count + 1))
		return info, nil
	}
	fixtures := []*fixture{f, f.openPeer()}
	var writers sync.WaitGroup
	for i := range writerCount {
		catalog, log := fixtures[i%2].catalog, fixtures[i%2].openLog("a")
		writers.Go(func() {
			for range callCount {
				if err := errors.Join(catalog.UpdateInfo(f.ctx, "a", increment), log.Append(f.ctx, "entry")); err != nil {
					f.Errorf("UpdateInfo and Append beside other writers: %v", err)
				}
			}
		})
	}
	writers.Wait()
	f.requireMetadata("a", strconv.Itoa(writerCount*callCount))
	f.requireEntries(f.openLog("a"), strings.Fields(strings.Repeat("entry ", writerCount*callCount))...)
}

func testMetadataSurvivesReplace(f *fixture) {
	f.appendEntries("a", "1")
	f.setMetadata("a", exactMetadata)
	for _, replacement := range f.getReplacements(f.openLog("a")) {
		f.requireNoError(replacement.name, replacement.write())
		f.requireMetadata("a", exactMetadata)
	}
	f.reopenCatalog()
	f.requireMetadata("a", exactMetadata)
}
