package catalogsuite

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"testing"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
)

const (
	caseTimeout = 2 * time.Minute
	// maxClockSkew is how far a backend's clock may be from this machine's.
	maxClockSkew = time.Second
)

// pastTime has the precision that every backend keeps.
var pastTime = time.Date(2020, 2, 3, 4, 5, 6, 123456000, time.UTC)

// A fixture is one case running on one backend.
type fixture struct {
	*testing.T
	config
	ctx     context.Context
	opener  Opener
	catalog driver.Catalog
}

func newFixture(t *testing.T, settings config, opener Opener) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), caseTimeout)
	t.Cleanup(cancel)
	f := &fixture{T: t, config: settings, ctx: ctx, opener: opener}
	f.catalog = f.openCatalog()
	t.Cleanup(func() { f.closeCatalog(f.catalog) })
	return f
}

func (f *fixture) openCatalog() driver.Catalog {
	f.Helper()
	catalog, err := f.opener()
	f.requireNoError("open the catalog", err)
	return catalog
}

func (f *fixture) closeCatalog(catalog driver.Catalog) {
	if catalog == nil {
		return
	}
	if err := catalog.Close(); err != nil {
		f.Errorf("Close: %v", err)
	}
}

// reopenCatalog shows what is durable.
func (f *fixture) reopenCatalog() {
	f.Helper()
	if f.isSameCatalog {
		return
	}
	f.closeCatalog(f.catalog)
	f.catalog = nil
	f.catalog = f.openCatalog()
}

// openPeer returns a fixture on a second catalog, or f where there can be only one.
func (f *fixture) openPeer() *fixture {
	f.Helper()
	if f.isSameCatalog || f.isOneAtATime {
		return f
	}
	return newFixture(f.T, f.config, f.opener)
}

func (f *fixture) requireNoError(operation string, err error) {
	f.Helper()
	if err != nil {
		f.Fatalf("%s: %v", operation, err)
	}
}

func (f *fixture) requireErrorIs(operation string, err, expected error) {
	f.Helper()
	if !errors.Is(err, expected) {
		f.Fatalf("%s: expected an error that matches %q, got %v", operation, expected, err)
	}
}

func (f *fixture) requireEqual(subject string, actual, expected []string) {
	f.Helper()
	if !slices.Equal(actual, expected) {
		f.Fatalf("%s:\nexpected %.40q\n     got %.40q", subject, expected, actual)
	}
}

// openLog returns a new handle, which is never closed, as in a set.
func (f *fixture) openLog(id string) agentstorage.Log[string] {
	f.Helper()
	raw, err := f.catalog.OpenLog(id)
	f.requireNoError("OpenLog", err)
	log, err := agentstorage.Typed[string](raw, agentstorage.LogID(id))
	f.requireNoError("Typed", err)
	return log
}

func (f *fixture) appendEntries(id string, entries ...string) {
	f.Helper()
	f.requireNoError("Append", f.openLog(id).Append(f.ctx, entries...))
}

func (f *fixture) requireEntries(log agentstorage.Log[string], expected ...string) {
	f.Helper()
	actual, err := log.Read(f.ctx)
	f.requireNoError("Read", err)
	f.requireEqual("the log's entries", actual, expected)
}

func (f *fixture) getEnd(log agentstorage.Log[string]) agentstorage.Cursor {
	f.Helper()
	_, end, err := log.Snapshot(f.ctx)
	f.requireNoError("Snapshot", err)
	return end
}

func (f *fixture) listLogs(query driver.Query) []driver.Info {
	f.Helper()
	infos, err := f.catalog.List(f.ctx, query)
	f.requireNoError("List", err)
	return infos
}

func getIDs(infos []driver.Info) (ids []string) {
	for _, info := range infos {
		ids = append(ids, info.ID)
	}
	return ids
}

// getInfo returns the result of Stat, and checks that List agrees in both orders.
func (f *fixture) getInfo(id string) driver.Info {
	f.Helper()
	info, err := f.catalog.Stat(f.ctx, id)
	f.requireNoError("Stat", err)
	if info.ID != id || info.Foreign {
		f.Fatalf("Stat(%q): got ID %q and Foreign %t", id, info.ID, info.Foreign)
	}
	for _, newestFirst := range []bool{false, true} {
		infos := f.listLogs(driver.Query{Prefix: id, NewestFirst: newestFirst})
		i := slices.Index(getIDs(infos), id)
		if i < 0 {
			f.Fatalf("List omits the log %q, which Stat finds", id)
		}
		if !infos[i].Modified.Equal(info.Modified) || string(infos[i].Metadata) != string(info.Metadata) {
			f.Fatalf("the log %q: Stat has Modified %v and Metadata %.80q, but List has %v and %.80q",
				id, info.Modified, info.Metadata, infos[i].Modified, infos[i].Metadata)
		}
	}
	return info
}

func (f *fixture) requireInfo(id string, modified time.Time, metadata string) {
	f.Helper()
	info := f.getInfo(id)
	if !info.Modified.Truncate(time.Microsecond).Equal(modified.Truncate(time.Microsecond)) {
		f.Fatalf("the log %q: expected Modified %v, got %v", id, modified, info.Modified)
	}
	f.requireMetadata(id, metadata)
}

func (f *fixture) requireMetadata(id, expected string) {
	f.Helper()
	if actual := f.getInfo(id).Metadata; string(actual) != expected || expected == "" && actual != nil {
		f.Fatalf("the log %q: expected Metadata %.80q, got %.80q", id, expected, actual)
	}
}

func (f *fixture) requireRecent(subject string, actual, start time.Time) {
	f.Helper()
	if actual.Before(start.Add(-maxClockSkew)) || actual.After(time.Now().Add(maxClockSkew)) {
		f.Fatalf("%s: expected the current time (%v), got %v", subject, start, actual)
	}
}

func (f *fixture) requireAbsent(id string) {
	f.Helper()
	_, err := f.catalog.Stat(f.ctx, id)
	f.requireErrorIs("Stat of a log that does not exist", err, fs.ErrNotExist)
	for _, newestFirst := range []bool{false, true} {
		if slices.Contains(getIDs(f.listLogs(driver.Query{Prefix: id, NewestFirst: newestFirst})), id) {
			f.Fatalf("List has the log %q, which does not exist", id)
		}
	}
}

func (f *fixture) setModified(id string, modified time.Time) {
	f.Helper()
	f.requireNoError("UpdateInfo", f.catalog.UpdateInfo(f.ctx, id, func(info driver.Info) (driver.Info, error) {
		info.Modified = modified
		return info, nil
	}))
}

// setMetadata stores nil for empty text.
func (f *fixture) setMetadata(id, metadata string) {
	f.Helper()
	f.requireNoError("UpdateInfo", f.catalog.UpdateInfo(f.ctx, id, func(info driver.Info) (driver.Info, error) {
		info.Metadata = append(json.RawMessage(nil), metadata...)
		return info, nil
	}))
}

func (f *fixture) requireRemove(id string, idleSince time.Time, expected bool) {
	f.Helper()
	isRemoved, err := f.catalog.Remove(f.ctx, id, idleSince)
	f.requireNoError("Remove", err)
	if isRemoved != expected {
		f.Fatalf("Remove(%.40q, %v): expected %t, got %t", id, idleSince, expected, isRemoved)
	}
}

// getReplacements returns each kind of write that replaces a log's entries.
func (f *fixture) getReplacements(log agentstorage.Log[string]) []namedWrite {
	return []namedWrite{
		{"Compact", func() error { return agentstorage.Compact(f.ctx, log, f.getEnd(log), "x", "y", "z") }},
		{"Rewind", func() error { return agentstorage.Rewind(f.ctx, log, f.getEnd(log), 2) }},
		{"Rewrite", func() error {
			_, err := agentstorage.Rewrite(f.ctx, log, func(json.RawMessage) (json.RawMessage, error) { return []byte(`"new"`), nil })
			return err
		}},
		{"Clear", func() error { return log.Clear(f.ctx) }},
	}
}

type namedWrite struct {
	name  string
	write func() error
}
