package itemstore

import (
	"bytes"
	"context"
	"errors"
	"hash/maphash"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/itemstore/internal/lockfile"
	"github.com/agentstorage/agentstorage/itemstore/internal/statefile"
)

// OpenFile returns a store kept in AgentUse's items.json format. It creates
// nothing until the first write.
//
// The side file path+".state" holds the history, and the fields that a write by
// AgentUse drops. Writers also use "lock", path+".lock" and path+".owner", and
// staging files that end in ".rewrite".
func OpenFile(ctx context.Context, path string, opts ...Option) (*Store, error) {
	return openStore(ctx, opts, func(s *Store) (backend, error) {
		b := &fileBackend{replica: s.replica, options: &s.options, displayPath: path, locker: disk.NewLocker(s.lockTimeout)}
		var err error
		b.path, err = disk.Abs(path)
		closeOthers := s.onClose
		s.onClose = func() error {
			b.closeIdleDescriptors()
			if closeOthers == nil {
				return nil
			}
			return closeOthers()
		}
		return b, b.wrapError("open", 0, err)
	})
}

func (b *fileBackend) closeIdleDescriptors() {
	path, err := disk.Resolve(b.path)
	if err == nil {
		disk.CloseIdleDescriptors(path + disk.LockSuffix)
	}
}

// A fileBackend keeps a store in one file, which each commit replaces. Readers
// need no lock, since the replacement is atomic.
type fileBackend struct {
	*replica
	*options
	displayPath string // as the user gave it
	path        string
	locker      *disk.Locker
	heldLock    *lockfile.Lock // belongs to the caller of lock

	// These describe the files that the replica holds, and are guarded by its lock.
	loaded        fileIdentity
	unknownFields []rawjson.Member // at the top level, without the marker
	stateFile     statefile.File
	resolvedPath  string // path without symbolic links, beside which the side file is
	isRestored    bool   // the marker is missing, so the side file supplied the extension fields
}

// A fileIdentity identifies one content of items.json.
type fileIdentity struct {
	version   disk.FileVersion
	isTrusted bool   // any later write changes version
	hash      uint64 // of the content if it was read, and otherwise 0
}

var hashSeed = maphash.MakeSeed()

func (b *fileBackend) wrapError(op string, line int, err error) error {
	return driver.WrapError(op, b.displayPath, line, err)
}

func (*fileBackend) getCapabilities() agentstorage.Capabilities {
	return agentstorage.Capabilities{GroupCommit: true}
}

func (*fileBackend) startMaintenance(bool) {}

func (b *fileBackend) newChangeWaiter() func(context.Context) error {
	version := b.loaded.version
	return func(ctx context.Context) error { return disk.WaitForChange(ctx, b.path, version) }
}

func (b *fileBackend) checkForChanges(context.Context) (func(context.Context) error, error) {
	version, err := disk.Stat(b.path)
	if err != nil || b.isLoaded && b.loaded.isTrusted && version == b.loaded.version && !b.hasRestoredStateChanged() {
		return nil, b.wrapError("read", 0, err)
	}
	return b.catchUp, nil
}

// hasRestoredStateChanged detects the rollback of records that were restored
// while their commit was in progress.
func (b *fileBackend) hasRestoredStateChanged() bool {
	return b.isRestored && !b.stateFile.IsCurrent(b.resolvedPath)
}

func (b *fileBackend) catchUp(ctx context.Context) error {
	catchUp, err := b.checkForChanges(ctx)
	if catchUp == nil {
		return err
	}
	content, identity, err := b.readFile()
	if err != nil {
		return b.wrapError("read", 0, err)
	}
	switch {
	case !identity.version.Exists():
		if b.loaded.version.Exists() {
			b.installDocument(document{}, time.Time{})
		}
		b.isRestored = false
	case identity.hash != b.loaded.hash || b.hasRestoredStateChanged():
		identity, err = b.loadFiles(content, identity)
		if err != nil {
			return err
		}
	}
	b.loaded = identity
	return nil
}

// readFile returns the content of items.json, with the version that it had before the read.
func (b *fileBackend) readFile() (content []byte, identity fileIdentity, err error) {
	file, err := disk.Open(b.path, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fileIdentity{isTrusted: true}, nil
	}
	if err != nil {
		return nil, identity, err
	}
	defer file.Close()
	identity.version, err = file.Version()
	if err != nil {
		return nil, identity, err
	}
	identity.isTrusted = identity.version.Trusted()
	content = make([]byte, identity.version.Size)
	size, err := file.ReadAt(content, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, identity, err
	}
	identity.hash = maphash.Bytes(hashSeed, content[:size])
	return content[:size], identity, nil
}

// loadFiles installs content and the side file, and returns the identity of what it installed.
func (b *fileBackend) loadFiles(content []byte, identity fileIdentity) (fileIdentity, error) {
	b.loaded.hash = 0 // after a failure, the next call must load again
	content, identity, err := b.loadStateFile(content, identity)
	if err != nil {
		return identity, b.wrapError("read", 0, err)
	}
	parsed, err := b.parseContent(content)
	if err != nil {
		return identity, err
	}
	fieldCount := len(parsed.unknownFields)
	parsed.unknownFields = slices.DeleteFunc(parsed.unknownFields, isMarker)
	hasMarker := len(parsed.unknownFields) < fieldCount
	err = b.applyStateFile(parsed.entries, hasMarker)
	if err != nil {
		return identity, err
	}
	b.isRestored = !hasMarker && b.stateFile.ItemCount() > 0
	b.installDocument(parsed, time.Unix(0, identity.version.Modified))
	return identity, nil
}

// loadStateFile reads the side file. If items.json was replaced meanwhile it reads
// both again, and returns the content that the side file goes with.
func (b *fileBackend) loadStateFile(content []byte, identity fileIdentity) (_ []byte, _ fileIdentity, err error) {
	// A commit writes and fsyncs what a reader only reads, so a retry is rarely needed twice.
	const maxAttempts = 100
	b.resolvedPath, err = disk.Resolve(b.path)
	for attempt := 1; err == nil; attempt++ {
		err = b.stateFile.Load(b.resolvedPath)
		current, _ := disk.Stat(b.path) // the next call reports an error
		if err != nil || current == identity.version || !current.Exists() || attempt == maxAttempts {
			break
		}
		newContent, newIdentity, readErr := b.readFile()
		if readErr != nil || !newIdentity.version.Exists() {
			return content, identity, readErr
		}
		content, identity = newContent, newIdentity
	}
	return content, identity, err
}

// parseContent parses an items.json. It reuses the entries whose text is unchanged.
func (b *fileBackend) parseContent(content []byte) (document, error) {
	entriesByHash := make(map[uint64]*entry, b.state.itemCount)
	for _, e := range b.state.listEntries() {
		if e.rendering != nil && e.rendering.hash != 0 {
			entriesByHash[e.rendering.hash] = e
		}
	}
	parseOrReuse := func(element []byte) (*entry, error) {
		hash := maphash.Bytes(hashSeed, element)
		if e := entriesByHash[hash]; e != nil {
			return e, nil
		}
		e, source, err := parseElement(element)
		if err != nil {
			return nil, err
		}
		e.rendering = &rendering{source: source, hash: hash}
		if e.history != nil || e.claim != nil || e.getStoredUpdater() != "" {
			e.rendering.source, e.rendering.hasPrivateFields = nil, true
		}
		return e, nil
	}
	parsed, line, err := parseDocument(bytes.NewReader(content), "correct the file, restore a backup or reset the store", parseOrReuse)
	return parsed, b.wrapError("read", line, err)
}

func (b *fileBackend) installDocument(parsed document, changedAt time.Time) {
	b.replaceState(newState(b.doneStatuses))
	b.unknownFields = parsed.unknownFields
	for _, e := range parsed.entries {
		b.state.putEntry(e)
	}
	b.publish(changedAt.Truncate(time.Millisecond).UTC())
}
