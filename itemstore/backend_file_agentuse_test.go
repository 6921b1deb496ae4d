package itemstore_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/itemstore"
)

// An agentUseItem is an item as AgentUse holds it: without the fields that its schema lacks.
type agentUseItem map[string]any

// An agentUse simulates that program's steps on an items.json.
type agentUse struct {
	t    *testing.T
	path string
}

func newAgentUse(t *testing.T) agentUse {
	return agentUse{t, filepath.Join(t.TempDir(), "items.json")}
}

func (a agentUse) openStore(opts ...itemstore.Option) *itemstore.Store {
	store, err := itemstore.OpenFile(a.t.Context(), a.path, append(opts, itemstore.Agent("worker"))...)
	require.NoError(a.t, err)
	a.t.Cleanup(func() { store.Close() })
	return store
}

func (a agentUse) readText(suffix string) string {
	content, err := os.ReadFile(a.path + suffix)
	require.NoError(a.t, err)
	return string(content)
}

func (a agentUse) readItems() []agentUseItem {
	var parsed struct{ Items []agentUseItem }
	require.NoError(a.t, json.Unmarshal([]byte(a.readText("")), &parsed))
	schema := strings.Fields("id createdAt updatedAt type status title createdBy data parentId tags")
	for _, item := range parsed.Items {
		maps.DeleteFunc(item, func(name string, _ any) bool { return !slices.Contains(schema, name) })
	}
	return parsed.Items
}

func (a agentUse) writeItems(items []agentUseItem) {
	content, err := json.MarshalIndent(map[string]any{"version": 1, "items": append([]agentUseItem{}, items...)}, "", "  ")
	require.NoError(a.t, err)
	require.NoError(a.t, os.WriteFile(a.path+".tmp", content, 0o600))
	require.NoError(a.t, os.Rename(a.path+".tmp", a.path))
}

// updateItem sets one field of the item with an ID.
func (a agentUse) updateItem(id, field string, value any) {
	items := a.readItems()
	item := items[slices.IndexFunc(items, func(item agentUseItem) bool { return item["id"] == id })]
	item[field], item["updatedAt"] = value, itemstore.FormatTime(time.Now().Add(time.Second))
	a.writeItems(items)
}

func (a agentUse) getLockPath() string { return filepath.Join(filepath.Dir(a.path), "lock") }

// overwriteLock writes "lock" in place, as version 0.15 does once it has seen none.
func (a agentUse) overwriteLock() {
	content := fmt.Sprintf("{\n  \"pid\": %d,\n  \"timestamp\": %q\n}", os.Getpid(), itemstore.FormatTime(time.Now()))
	require.NoError(a.t, os.WriteFile(a.getLockPath(), []byte(content), 0o600))
}

func (a agentUse) releaseLock() { require.NoError(a.t, os.Remove(a.getLockPath())) }

func appendAgentUseItem(items []agentUseItem) []agentUseItem {
	now := itemstore.FormatTime(time.Now())
	return append(items, agentUseItem{"id": fmt.Sprint("theirs", len(items)), "createdAt": now, "updatedAt": now, "title": "theirs", "data": map[string]any{}})
}

func mustCreateItem(t *testing.T, store *itemstore.Store, draft itemstore.Draft) itemstore.Item {
	t.Helper()
	item, err := store.Create(t.Context(), draft)
	require.NoError(t, err)
	return item
}

func mustGetItem(t *testing.T, store *itemstore.Store, id string) itemstore.Item {
	t.Helper()
	item, err := store.Get(t.Context(), id)
	require.NoError(t, err)
	return item
}

func exportText(t *testing.T, store *itemstore.Store) string {
	t.Helper()
	var text strings.Builder
	require.NoError(t, store.Export(t.Context(), &text))
	return text.String()
}

var leasedClaim = itemstore.ClaimRequest{Filter: itemstore.Filter{Status: "ready"}, Patch: itemstore.Patch{Status: "taken", Note: "started"}, Lease: time.Hour}

func mustClaimItem(t *testing.T, store *itemstore.Store) itemstore.Item {
	t.Helper()
	item, err := store.Claim(t.Context(), leasedClaim)
	require.NoError(t, err)
	return item
}

func TestSideFile_RestoresFieldsAfterAgentUseWrite(t *testing.T) {
	other := newAgentUse(t)
	store := other.openStore()
	mustCreateItem(t, store, itemstore.Draft{Status: "ready", Key: "first", Priority: 3})
	mustCreateItem(t, store, itemstore.Draft{Status: "ready", BlockedBy: []string{"first"}, NotBefore: time.Now().Add(time.Hour)})
	claimed := mustClaimItem(t, store)
	expected := exportText(t, store)
	assert.Contains(t, expected, "started")
	assert.NotRegexp(t, "history|updatedBy", other.readText(""))

	other.writeItems(other.readItems())
	require.NotContains(t, other.readText(""), "lease")
	for _, reader := range []*itemstore.Store{store, other.openStore(), other.openStore(itemstore.ReadOnly())} {
		assert.Equal(t, expected, exportText(t, reader))
	}
	assert.Equal(t, claimed.ID, mustCreateItem(t, store, itemstore.Draft{Key: "first"}).ID)
	_, err := store.Renew(t.Context(), claimed.ID, claimed.Lease.Token, time.Hour)
	require.NoError(t, err)
	assert.Contains(t, other.readText(""), `"blockedBy"`, "our next write puts the fields back")
}

func TestSideFile_LeaseEndsOnlyIfAgentUseChangesStatus(t *testing.T) {
	other := newAgentUse(t)
	store := other.openStore()
	mustCreateItem(t, store, itemstore.Draft{Status: "ready", Key: "k"})
	id := mustClaimItem(t, store).ID

	other.updateItem(id, "title", "renamed")
	item := mustGetItem(t, store, id)
	assert.NotNil(t, item.Lease)
	assert.Empty(t, item.UpdatedBy)

	other.updateItem(id, "status", "done")
	item = mustGetItem(t, store, id)
	assert.Equal(t, []any{"k", 1, true}, []any{item.Key, item.Attempts, item.Lease == nil})
	mustCreateItem(t, store, itemstore.Draft{})
	other.updateItem(id, "status", "taken")
	assert.Nil(t, mustGetItem(t, store, id).Lease, "an ended lease stays ended")

	other.updateItem(id, "createdAt", "2020-01-01T00:00:00.000Z")
	assert.Empty(t, mustGetItem(t, store, id).Key, "another item with the same ID")
}

func TestSideFile_EditThatKeepsMarkerIsNotUndone(t *testing.T) {
	other := newAgentUse(t)
	store := other.openStore()
	id := mustCreateItem(t, store, itemstore.Draft{Priority: 3}).ID
	require.NoError(t, os.WriteFile(other.path, []byte(strings.Replace(other.readText(""), `"priority": 3`, `"title": "edited"`, 1)), 0o600))
	assert.Zero(t, mustGetItem(t, store, id).Priority)
	mustCreateItem(t, store, itemstore.Draft{})
	other.writeItems(other.readItems())
	assert.Zero(t, mustGetItem(t, store, id).Priority)
}

func TestSideFile_IgnoresRecordsOfInterruptedCommit(t *testing.T) {
	other := newAgentUse(t)
	store := other.openStore()
	mustCreateItem(t, store, itemstore.Draft{Status: "ready", Key: "k"})
	before, expected := other.readText(""), exportText(t, store)
	mustClaimItem(t, store)
	// This is what a crash before the rename leaves, followed by a torn append.
	require.NoError(t, os.WriteFile(other.path, []byte(before), 0o600))
	require.NoError(t, os.WriteFile(other.path+".state", []byte(other.readText(".state")+`{"id":"`), 0o600))

	assert.Equal(t, expected, exportText(t, other.openStore()))
	other.writeItems(other.readItems())
	assert.Equal(t, expected, exportText(t, other.openStore()))
	claimed := mustClaimItem(t, store)
	other.writeItems(other.readItems())
	assert.Equal(t, 1, mustGetItem(t, other.openStore(), claimed.ID).Attempts)
}

func TestSideFile_IsSyncedBeforeRename(t *testing.T) {
	other := newAgentUse(t)
	store := other.openStore()
	mustCreateItem(t, store, itemstore.Draft{Status: "ready", Key: "k"})
	expected, expectedState, errSync := exportText(t, store), other.readText(".state"), errors.New("fsync failed")
	defer disk.Intercept(func(event disk.Event) error {
		if event.Op == disk.OpSync && event.Path == other.path+".state" {
			return errSync
		}
		return nil
	})()
	_, err := store.Claim(t.Context(), leasedClaim)
	require.ErrorIs(t, err, errSync)
	require.NotErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
	assert.Equal(t, expected, exportText(t, other.openStore()))
	assert.Equal(t, expectedState, other.readText(".state"))
}

func TestSideFile_ErasesAndStaysBounded(t *testing.T) {
	other := newAgentUse(t)
	store := other.openStore()
	kept := mustCreateItem(t, store, itemstore.Draft{})
	assert.NoFileExists(t, other.path+".state")
	assert.NotContains(t, other.readText(""), "agentstorage")

	deleted := mustCreateItem(t, store, itemstore.Draft{Key: "secret"})
	for range 40 {
		_, err := store.Update(t.Context(), kept.ID, itemstore.Patch{Note: strings.Repeat("n", 1000)})
		require.NoError(t, err)
	}
	assert.Less(t, len(other.readText(".state")), 200_000)
	require.NoError(t, store.Delete(t.Context(), deleted.ID))
	assert.NotContains(t, other.readText(".state"), "secret")
	history, err := other.openStore().History(t.Context(), kept.ID)
	require.NoError(t, err)
	assert.Len(t, history, 40)

	other.writeItems(nil)
	require.NoError(t, store.Compact(t.Context()))
	assert.NoFileExists(t, other.path+".state")
	mustCreateItem(t, store, itemstore.Draft{Key: "secret"})
	require.NoError(t, store.Reset(t.Context()))
	assert.NoFileExists(t, other.path+".state")
}

func TestSideFile_HardLinkedBackupIsNotModified(t *testing.T) {
	other := newAgentUse(t)
	store := other.openStore()
	mustCreateItem(t, store, itemstore.Draft{Status: "ready", Key: "k"})
	require.NoError(t, os.Link(other.path+".state", other.path+".backup"))
	expected := other.readText(".backup")
	mustClaimItem(t, store)
	assert.Equal(t, expected, other.readText(".backup"))
}

func TestSideFile_CorruptOrNewer(t *testing.T) {
	other := newAgentUse(t)
	id := mustCreateItem(t, other.openStore(), itemstore.Draft{Key: "k"}).ID
	valid := other.readText(".state")
	require.NoError(t, os.WriteFile(other.path+".state", []byte(valid+"corrupt\n"), 0o600))
	assert.Equal(t, "k", mustGetItem(t, other.openStore(), id).Key, "items.json still has the fields")

	other.writeItems(other.readItems())
	_, err := itemstore.OpenFile(t.Context(), other.path)
	require.ErrorIs(t, err, agentstorage.ErrCorrupt)
	assert.ErrorContains(t, err, "items.json.state, line 3")

	require.NoError(t, os.WriteFile(other.path+".state", []byte(strings.Replace(valid, ":1}", ":2}", 1)), 0o600))
	_, err = itemstore.OpenFile(t.Context(), other.path)
	require.ErrorIs(t, err, itemstore.ErrVersion)
}

func TestSideFile_Golden(t *testing.T) {
	other := newAgentUse(t)
	require.NoError(t, os.CopyFS(filepath.Dir(other.path), os.DirFS("testdata/golden/state-v1")))
	expected, err := os.ReadFile(filepath.Join(filepath.Dir(other.path), "export.json"))
	require.NoError(t, err)
	beforeExpiry := itemstore.Clock(func() time.Time { return time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC) })
	assert.Equal(t, string(expected), exportText(t, other.openStore(beforeExpiry)))
	other.writeItems(other.readItems())
	assert.Equal(t, string(expected), exportText(t, other.openStore(beforeExpiry)))
}

// interceptOnce calls action before the first event of a kind on items.json or its staging file.
func (a agentUse) interceptOnce(op disk.Op, action func()) {
	var once sync.Once
	a.t.Cleanup(disk.Intercept(func(event disk.Event) error {
		if event.Op == op && event.Path == a.path+disk.StagingSuffix {
			once.Do(action)
		}
		return nil
	}))
}

// raceWrite makes AgentUse overwrite the lock at the instant before our next rename.
// It reads before or after that rename, and writes edit's result after it.
func (a agentUse) raceWrite(readsFirst bool, edit func([]agentUseItem) []agentUseItem) {
	var (
		items     []agentUseItem
		isRenamed bool
		writer    sync.WaitGroup
	)
	a.t.Cleanup(writer.Wait)
	finishWrite := sync.OnceFunc(func() {
		writer.Go(func() {
			if !readsFirst {
				items = a.readItems()
			}
			a.writeItems(edit(items))
			a.releaseLock()
		})
	})
	a.t.Cleanup(disk.Intercept(func(event disk.Event) error {
		switch {
		case event.Op == disk.OpRename && event.To == a.path && !isRenamed:
			isRenamed = true
			a.overwriteLock()
			items = a.readItems()
		case event.Op == disk.OpSyncDir && isRenamed:
			finishWrite()
		}
		return nil
	}))
}

func TestAgentUseRace_CommitIsAppliedOnce(t *testing.T) {
	for _, readsFirst := range []bool{true, false} {
		t.Run(fmt.Sprint("reads first ", readsFirst), func(t *testing.T) {
			other := newAgentUse(t)
			store := other.openStore()
			mustCreateItem(t, store, itemstore.Draft{Status: "ready"})
			mustCreateItem(t, store, itemstore.Draft{Status: "ready"})

			t.Run("create", func(t *testing.T) {
				agentUse{t, other.path}.raceWrite(readsFirst, appendAgentUseItem)
				mustGetItem(t, store, mustCreateItem(t, store, itemstore.Draft{}).ID)
				assert.Len(t, other.readItems(), 4)
			})
			t.Run("claim", func(t *testing.T) {
				agentUse{t, other.path}.raceWrite(readsFirst, appendAgentUseItem)
				item := mustGetItem(t, store, mustClaimItem(t, store).ID)
				assert.Equal(t, []any{"taken", 1, true}, []any{item.Status, item.Attempts, item.Lease != nil})
				assert.Len(t, other.readItems(), 5)
				assert.Equal(t, 1, strings.Count(other.readText(""), `"status": "taken"`))
			})
		})
	}
}

func TestAgentUseRace_UndecidableReturnsErrOutcomeUnknown(t *testing.T) {
	other := newAgentUse(t)
	store := other.openStore()
	mustCreateItem(t, store, itemstore.Draft{})
	other.raceWrite(false, func(items []agentUseItem) []agentUseItem { return items[:1] }) // it deletes our new item
	_, err := store.Create(t.Context(), itemstore.Draft{})
	require.ErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
	assert.Len(t, other.readItems(), 1)
}

func TestAgentUseRace_OverwrittenLockIsRespected(t *testing.T) {
	for op, expectedErr := range map[disk.Op]error{disk.OpSync: agentstorage.ErrLocked, disk.OpRename: agentstorage.ErrOutcomeUnknown} {
		t.Run(string(op), func(t *testing.T) {
			other := newAgentUse(t)
			store := other.openStore(itemstore.LockTimeout(10 * time.Millisecond))
			mustCreateItem(t, store, itemstore.Draft{})
			before := other.readText("")
			other.interceptOnce(op, other.overwriteLock)
			_, err := store.Create(t.Context(), itemstore.Draft{})
			require.ErrorIs(t, err, expectedErr)
			assert.Equal(t, op == disk.OpSync, before == other.readText(""))
			_, err = store.Create(t.Context(), itemstore.Draft{})
			require.ErrorIs(t, err, agentstorage.ErrLocked, "the next writer does not take it for a lock of ours")
		})
	}
}

func TestAgentUseRace_LockOverwrittenDuringReleaseIsKept(t *testing.T) {
	other := newAgentUse(t)
	store := other.openStore()
	overwriteOnce := sync.OnceFunc(other.overwriteLock)
	defer disk.Intercept(func(event disk.Event) error {
		if event.Op == disk.OpRemove && event.Path == other.getLockPath() {
			overwriteOnce()
		}
		return nil
	})()
	mustCreateItem(t, store, itemstore.Draft{})
	assert.FileExists(t, other.getLockPath())
}

func TestFile_FailedReleaseDoesNotBlockNextCommit(t *testing.T) {
	other := newAgentUse(t)
	store := other.openStore(itemstore.LockTimeout(time.Second))
	restore := disk.Intercept(func(event disk.Event) error {
		if event.Op == disk.OpRemove && event.Path == other.getLockPath() {
			return errors.New("remove failed")
		}
		return nil
	})
	mustCreateItem(t, store, itemstore.Draft{})
	restore()
	mustCreateItem(t, store, itemstore.Draft{})
}
