package itemstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"slices"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/par"
	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/itemstore/internal/lockfile"
	"github.com/agentstorage/agentstorage/itemstore/internal/statefile"
)

// A commit to items.json has these stages, all under the flock and "lock":
//
//  1. Stage: write the whole document to the staging file.
//  2. Record: append the changed extension fields to the side file, and fsync both files.
//  3. Check: return errConflict if another program has written items.json or overwritten "lock".
//  4. Rename the staging file over items.json, and fsync the directory. This commits.
//  5. Confirm: if "lock" is no longer ours, find out whether its holder kept the commit.
//  6. Compact the side file, if that is due.
//
// Invariant: the side file has a durable record for every item of items.json that
// has extension fields. So whenever AgentUse drops them, they can be restored.

// A rendering caches an entry's forms in the two files.
type rendering struct {
	source []byte // the compact element as it was read, if that can be written again
	text   []byte // the indented element; nil until the entry is written
	hash   uint64 // of the element in the file, or 0 if the entry has more than that holds
	// record is the entry's extension fields once isEncoded is set, and until then
	// the record that was applied to it. It is zero if there are none.
	record    statefile.Record
	isEncoded bool
	// hasPrivateFields reports an element from an export, which needs no record.
	hasPrivateFields bool
}

// renderEntries gives every entry an encoded rendering.
func renderEntries(entries []*entry) {
	var (
		pending   []*entry
		totalSize int
	)
	for _, e := range entries {
		if e.rendering == nil || !e.rendering.isEncoded {
			pending, totalSize = append(pending, e), totalSize+e.estimateSize()
		}
	}
	_, _ = par.Each(len(pending), totalSize, func(i int) error { // the function never fails
		e, previous := pending[i], cmp.Or(pending[i].rendering, &rendering{})
		text := previous.text
		switch {
		case text != nil:
		case previous.source != nil:
			text = indentJSON(previous.source, elementIndent) // with its own escapes and order of fields
		default:
			text = indentJSON(e.encodeElement(false), elementIndent)
		}
		e.rendering = &rendering{text: text, hash: maphash.Bytes(hashSeed, text), record: newStateRecord(e), isEncoded: true}
		return nil
	})
}

func (b *fileBackend) lock(ctx context.Context) (func(), error) {
	held, err := lockfile.Acquire(ctx, b.path, lockfile.Config{Locker: b.locker, Agent: b.agent, Timeout: b.lockTimeout, Logger: b.logger})
	if err != nil {
		return nil, b.wrapError("lock", 0, err)
	}
	b.heldLock = held
	return held.Release, nil
}

// A fileCommit is the state after a transaction, and what the transaction replaced.
type fileCommit struct {
	entries []*entry
	// previous has every changed ID, with its entry before the transaction or nil.
	previous map[string]*entry
}

func newFileCommit(tx *transaction) fileCommit {
	c := fileCommit{entries: tx.listEntries(), previous: map[string]*entry{}}
	for _, change := range slices.Backward(tx.undoLog) {
		c.previous[cmp.Or(change.old, change.next).ID] = change.old
	}
	renderEntries(c.entries)
	return c
}

func (b *fileBackend) commit(ctx context.Context, attempt *commitAttempt) error {
	if err := b.catchUp(ctx); err != nil {
		return err
	}
	changes, _ := attempt.decide()
	if len(changes) == 0 {
		return nil
	}
	c := newFileCommit(attempt.tx)
	if err := b.writeCommit(ctx, c); err != nil {
		return b.wrapError("write", 0, err)
	}
	if !b.isCompactionDue(c.entries) {
		return nil
	}
	if err := b.compactStateFile(c.entries); err != nil {
		b.logger.Warn("itemstore: could not compact the side file", "path", b.heldLock.Path+statefile.Suffix, "error", err)
	}
	return nil
}

// writeCommit runs stages 1 to 5.
func (b *fileBackend) writeCommit(ctx context.Context, c fileCommit) error {
	topLevelFields := b.unknownFields
	if b.needsMarker(c.entries) {
		topLevelFields = append(slices.Clip(topLevelFields), markerField)
	}
	staged, err := b.stageDocument(c.entries, topLevelFields)
	if err != nil {
		return conflictIfDeleted(err)
	}
	defer staged.Discard()
	pending, err := b.appendStateRecords(c)
	if err != nil {
		return conflictIfDeleted(err)
	}
	err = b.renameIfUnchanged(staged, pending)
	if err == nil {
		err = b.confirmCommit(ctx, c, staged.CommittedVersion())
	}
	if err == nil || errors.Is(err, agentstorage.ErrOutcomeUnknown) {
		pending.Commit()
	} else {
		pending.RollBack()
	}
	if err == nil {
		b.setWritten(staged)
	}
	return err
}

func (b *fileBackend) stageDocument(entries []*entry, topLevelFields []rawjson.Member) (*disk.AtomicFile, error) {
	if !b.heldLock.IsFlockValid() {
		return nil, errConflict
	}
	staged, err := disk.NewAtomicFile(b.heldLock.Path, true)
	if err != nil {
		return nil, err
	}
	elements := func(yield func([]byte) bool) {
		for _, e := range entries {
			if !yield(e.rendering.text) {
				return
			}
		}
	}
	if err := writeDocument(staged, len(entries), elements, topLevelFields); err != nil {
		staged.Discard()
		return nil, err
	}
	return staged, nil
}

// renameIfUnchanged fsyncs both files at once, and runs stages 3 and 4.
func (b *fileBackend) renameIfUnchanged(staged *disk.AtomicFile, pending *statefile.Pending) error {
	waitForSync := pending.StartSync()
	stagedVersion, err := staged.Finish()
	err = errors.Join(err, waitForSync())
	if err != nil {
		return err
	}
	if err := b.checkUnchanged(); err != nil {
		return err
	}
	return b.renameStaged(staged, stagedVersion)
}

// checkUnchanged returns errConflict if items.json is not the file that was read.
func (b *fileBackend) checkUnchanged() error {
	version, err := disk.Stat(b.path)
	isUnchanged := version == b.loaded.version
	if err == nil && isUnchanged && !b.loaded.isTrusted {
		var current fileIdentity
		_, current, err = b.readFile()
		isUnchanged = current.hash == b.loaded.hash
	}
	if err == nil && !isUnchanged {
		return errConflict
	}
	return err
}

func (b *fileBackend) renameStaged(staged *disk.AtomicFile, stagedVersion disk.FileVersion) error {
	// A writer whose flock was deleted may have replaced our staging file with its own.
	current, err := disk.Stat(b.heldLock.Path + disk.StagingSuffix)
	if err != nil {
		return err
	}
	if current.ID != stagedVersion.ID || !b.heldLock.IsFlockValid() || b.heldLock.IsOverwritten() {
		return errConflict
	}
	err = staged.Commit()
	if errors.Is(err, agentstorage.ErrOutcomeUnknown) && errors.Is(err, fs.ErrNotExist) {
		return nil // the directory was deleted after the rename, so nothing is left to fsync
	}
	return conflictIfDeleted(err)
}

// conflictIfDeleted makes the caller retry while the store's directory is being
// deleted, since its files disappear in any order.
func conflictIfDeleted(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errConflict
	}
	return err
}

func (b *fileBackend) setWritten(staged *disk.AtomicFile) {
	version := staged.CommittedVersion()
	b.loaded, b.isRestored = fileIdentity{version: version, isTrusted: version.Trusted()}, false
	disk.NotifyChange(b.path)
}

// compact erases old records from the side file. Every commit rewrites items.json.
func (b *fileBackend) compact(ctx context.Context) error {
	path, err := disk.Resolve(b.path)
	if err != nil {
		return b.wrapError("compact", 0, err)
	}
	version, err := disk.Stat(path + statefile.Suffix)
	if err != nil || !version.Exists() {
		return b.wrapError("compact", 0, err)
	}
	unlock, err := b.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return b.withExclusiveLock(ctx, func() error {
		if err := b.catchUp(ctx); err != nil {
			return err
		}
		entries := b.state.listEntries()
		renderEntries(entries)
		return b.wrapError("compact", 0, conflictIfDeleted(b.compactStateFile(entries)))
	})
}

func (b *fileBackend) reset(context.Context) error {
	return b.wrapError("write", 0, b.writeEmptyDocument())
}

func (b *fileBackend) writeEmptyDocument() error {
	staged, err := b.stageDocument(nil, nil)
	if err != nil {
		return conflictIfDeleted(err)
	}
	defer staged.Discard()
	stagedVersion, err := staged.Finish()
	if err == nil {
		err = b.renameStaged(staged, stagedVersion)
	}
	if err != nil {
		return err
	}
	b.installDocument(document{}, b.now())
	b.setWritten(staged)
	if !b.heldLock.IsOwned() {
		return errConflict // its holder may write the old items back
	}
	if err := b.stateFile.Remove(b.heldLock.Path); err != nil {
		return fmt.Errorf("%w: the items are removed, but not their side file: %w", agentstorage.ErrOutcomeUnknown, err)
	}
	return nil
}
