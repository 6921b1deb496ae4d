package catalogsuite

import (
	"encoding/json"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/encrypt"
)

func testRemove(f *fixture) {
	entries := slices.Repeat([]string{"entry"}, 250)
	log, peerLog := f.openLog("a"), f.openPeer().openLog("a")
	f.appendEntries("a", entries...)
	f.appendEntries("ab", "kept")
	f.setMetadata("a", exactMetadata)
	end := f.getEnd(log)
	f.requireEntries(peerLog, entries...)

	f.requireRemove("a", time.Time{}, true)
	f.requireRemove("a", time.Time{}, false)
	f.requireAbsent("a")
	f.requireEntries(peerLog)

	f.requireNoError("Append to a log that was opened before Remove", log.Append(f.ctx, entries...))
	f.requireMetadata("a", "")
	_, err := agentstorage.AppendIf(f.ctx, log, end, "lost")
	f.requireErrorIs("AppendIf at a cursor from before Remove", err, agentstorage.ErrConflict)
	f.requireEntries(peerLog, entries...)

	f.setMetadata("empty", exactMetadata)
	f.requireRemove("empty", time.Time{}, true)
	f.reopenCatalog()
	f.requireAbsent("empty")
	f.requireEntries(f.openLog("ab"), "kept")
}

func testRemoveIfIdle(f *fixture) {
	afterPastTime := pastTime.Add(time.Microsecond)
	f.appendEntries("idle", "entry")
	f.appendEntries("active", "entry")
	f.setMetadata("metadata only", exactMetadata)
	for _, id := range []string{"idle", "active", "metadata only"} {
		f.setModified(id, pastTime)
	}
	f.openPeer().appendEntries("active", "later")
	f.requireRemove("active", afterPastTime, false)
	f.requireEntries(f.openLog("active"), "entry", "later")
	f.requireRemove("missing", afterPastTime, false)
	for _, id := range []string{"idle", "metadata only"} {
		f.requireRemove(id, pastTime, false)
		f.requireRemove(id, afterPastTime, true)
		f.requireAbsent(id)
	}
}

func testFollowSeesRemovalAndNewLog(f *fixture) {
	peer, log := f.openPeer(), f.openLog("a")
	nextEvent, stop := iter.Pull2(agentstorage.Follow(f.ctx, log, f.getEnd(log)))
	defer stop()
	requireEvent := func(item string, isReplaced bool) {
		f.Helper()
		event, err, _ := nextEvent()
		f.requireNoError("Follow", err)
		if event.Item != item || event.Replaced != isReplaced {
			f.Fatalf("Follow: expected Item %q and Replaced %t, got %+v", item, isReplaced, event)
		}
	}
	peer.appendEntries("a", "old")
	requireEvent("old", false)
	peer.requireRemove("a", time.Time{}, true)
	requireEvent("", true)
	peer.appendEntries("a", "new")
	requireEvent("new", false)
}

// Edit.With reads one log of the catalog while another is being replaced.
func testCopyBetweenLogs(f *fixture) {
	entries := slices.Repeat([]string{strings.Repeat("x", 256<<10)}, 10)
	f.appendEntries("source", entries...)
	f.setMetadata("fork", exactMetadata)
	for _, id := range []string{"fork", "new"} {
		f.requireNoError("CopyN", agentstorage.CopyN(f.ctx, f.openLog(id), f.openLog("source"), 9))
		f.requireEntries(f.openLog(id), entries[:9]...)
	}
	f.requireMetadata("fork", exactMetadata)
	f.requireMetadata("new", "")
}

func testEncryption(f *fixture) {
	oldKey, newKey := encrypt.GenerateKey(), encrypt.GenerateKey()
	openEncrypted := func(currentKey []byte, olderKeys ...[]byte) (agentstorage.Log[string], *encrypt.Keyring) {
		keys, err := encrypt.NewKeyring(currentKey, olderKeys...)
		f.requireNoError("NewKeyring", err)
		log, err := agentstorage.WithTransform(f.openLog("a"), keys)
		f.requireNoError("WithTransform", err)
		return log, keys
	}
	log, _ := openEncrypted(oldKey)
	f.requireNoError("Append", log.Append(f.ctx, "kept", "dropped"))
	_, err := f.openLog("a").Read(f.ctx)
	f.requireErrorIs("Read without the key", err, agentstorage.ErrEncrypted)

	log, keys := openEncrypted(newKey, oldKey)
	_, err = encrypt.Rotate(f.ctx, log, keys)
	f.requireNoError("Rotate", err)
	_, err = agentstorage.Rewrite(f.ctx, log, func(entry json.RawMessage) (json.RawMessage, error) {
		if string(entry) == `"dropped"` {
			return nil, nil
		}
		return entry, nil
	})
	f.requireNoError("Rewrite", err)

	f.reopenCatalog()
	log, _ = openEncrypted(oldKey)
	f.requireErrorIs("Append with the old key", log.Append(f.ctx, "lost"), encrypt.ErrWrongKey)
	log, _ = openEncrypted(newKey)
	f.requireEntries(log, "kept")
}
