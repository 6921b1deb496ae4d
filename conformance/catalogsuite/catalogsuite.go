// Package catalogsuite checks that a backend keeps the contract of
// [driver.Catalog], on which sets, projects and the command rely.
//
// It checks how logs are named, listed, described and removed, and that metadata
// and encryption work on them. Run package conformance on one log of the
// catalog for the rules of a single log.
package catalogsuite

import (
	"testing"

	"github.com/agentstorage/agentstorage/driver"
)

// An Opener returns a new catalog on the same data each time it is called. The
// suite closes it.
type Opener func() (driver.Catalog, error)

// An Option tells [Run] about the backend.
type Option func(*config)

type config struct{ isSameCatalog, isOneAtATime bool }

// OneCatalogAtATime declares that a catalog must be closed before the next one
// is opened, as with a database file that one process owns.
func OneCatalogAtATime() Option { return func(c *config) { c.isOneAtATime = true } }

// SameCatalog declares that the data lives in its one catalog, as in package
// mem. The suite then calls the Opener once.
func SameCatalog() Option { return func(c *config) { c.isSameCatalog = true } }

var testCases = []struct {
	name string
	run  func(*fixture)
}{
	{"IDsAreDistinct", testIDsAreDistinct},
	{"ReadingCreatesNothing", testReadingCreatesNothing},
	{"EveryWriteUpdatesModified", testEveryWriteUpdatesModified},
	{"ListPages", testListPages},
	{"ListSeesOtherCatalogs", testListSeesOtherCatalogs},
	{"UpdateInfoCreatesLog", testUpdateInfoCreatesLog},
	{"UpdateInfoKeepsEntriesAndCursors", testUpdateInfoKeepsEntriesAndCursors},
	{"UpdateInfoErrorChangesNothing", testUpdateInfoErrorChangesNothing},
	{"UpdateInfoIsAtomic", testUpdateInfoIsAtomic},
	{"MetadataSurvivesReplace", testMetadataSurvivesReplace},
	{"Remove", testRemove},
	{"RemoveIfIdle", testRemoveIfIdle},
	{"FollowSeesRemovalAndNewLog", testFollowSeesRemovalAndNewLog},
	{"CopyBetweenLogs", testCopyBetweenLogs},
	{"Encryption", testEncryption},
}

// Run checks a catalog in subtests of t. Each call of fresh must set up a new,
// empty catalog. The backend's clock must be within a second of this machine's.
func Run(t *testing.T, fresh func(t *testing.T) Opener, opts ...Option) {
	t.Helper()
	var settings config
	for _, opt := range opts {
		opt(&settings)
	}
	for _, testCase := range testCases {
		t.Run(testCase.name, func(t *testing.T) { testCase.run(newFixture(t, settings, fresh(t))) })
	}
}
