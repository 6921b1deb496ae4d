// Package boltkv stores key-value logs in a bbolt file. One process owns the
// file, any number of logs share it, and their concurrent writes share an fsync.
//
// Importing it registers the scheme bolt:, as in bolt:data/agent.db?prefix=chats.
package boltkv

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/group"
	"github.com/agentstorage/agentstorage/internal/syncutil"
	"github.com/agentstorage/agentstorage/kv"
)

// Backend is a [kv.Atomic] on a bbolt database. It is safe for concurrent use.
type Backend struct {
	db          *bbolt.DB
	ownedFile   *os.File // nil if db is borrowed
	displayName string   // the path as the user gave it
	path        string
	fileInfo    fs.FileInfo // as opened; nil if db was already closed
	commits     *group.Queue[*writeRequest]

	// Lock order: readersMu, writerMu or beginReadMu, then bbolt's own locks.
	writerMu    syncutil.Mutex // held from Begin(true) to the transaction's end
	readersMu   sync.RWMutex   // shared by the read transactions of an owned database
	beginReadMu syncutil.Mutex // held during Begin(false)

	// beginPanic is set once bbolt has panicked while holding its own locks.
	beginPanic atomic.Pointer[error]
	isVerified atomic.Bool
	// lastCommitID is the newest transaction that this backend has seen committed.
	lastCommitID atomic.Int64

	isErasurePending atomic.Bool
	zeroedPages      zeroedPages // guarded by writerMu
}

var (
	_ kv.Atomic      = (*Backend)(nil)
	_ kv.RangeLister = (*Backend)(nil)
)

const defaultOpenTimeout = time.Second

// An Option configures [Open].
type Option func(*config)

type config struct {
	isReadOnly         bool
	lockTimeout        time.Duration
	acceptsOlderCommit bool
}

// ReadOnly opens a file that must exist, and never changes it. Any number of
// processes can read a file this way, but not while one has it open to write.
func ReadOnly() Option { return func(c *config) { c.isReadOnly = true } }

// LockTimeout sets how long Open waits for another process to close the file
// before it fails with ErrLocked. The default is one second.
func LockTimeout(timeout time.Duration) Option { return func(c *config) { c.lockTimeout = timeout } }

// AcceptOlderCommit opens a file whose newest meta page is corrupt, at the
// commit before it. Unless the file is opened with [ReadOnly], that discards
// the newest commit for good, and later opens need no option.
func AcceptOlderCommit() Option { return func(c *config) { c.acceptsOlderCommit = true } }

// Open opens the file at path, creating it and its directories if necessary.
func Open(path string, opts ...Option) (*Backend, error) {
	c := config{lockTimeout: defaultOpenTimeout}
	for _, opt := range opts {
		opt(&c)
	}
	b, err := openBackend(path, c)
	if err != nil {
		return nil, &agentstorage.Error{Op: "open", Path: path, Err: err}
	}
	return b, nil
}

func openBackend(name string, c config) (*Backend, error) {
	if c.lockTimeout <= 0 {
		return nil, base.Invalidf("LockTimeout must be > 0, got %v", c.lockTimeout)
	}
	path, err := disk.Abs(name)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	hasContent := err == nil && info.Size() > 0
	switch {
	case err == nil && !info.Mode().IsRegular():
		return nil, base.Invalidf("not a regular file")
	case err == nil && c.isReadOnly && !hasContent:
		return nil, fmt.Errorf("%w: the file is empty", fs.ErrNotExist)
	case c.isReadOnly:
		return openVerified(name, path, c)
	}
	if hasContent {
		// Opening to write can walk the tree on a goroutine where no fault can be
		// recovered, and can commit, so the file is verified read-only first.
		reader, err := openVerified(name, path, c)
		if err == nil {
			err = reader.Close()
		}
		if err != nil {
			return nil, err
		}
	}
	return openWritable(name, path, c)
}

// openVerified opens the file read-only, and verifies its structure.
func openVerified(name, path string, c config) (*Backend, error) {
	c.isReadOnly = true
	b, err := openDatabase(name, path, c)
	if err != nil {
		return nil, err
	}
	err = b.runReadTx(context.Background(), func(s *valueStore) error { return verifyFile(s.tx, s.file, c.acceptsOlderCommit) })
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func openWritable(name, path string, c config) (*Backend, error) {
	if err := disk.MkdirAll(disk.Dir(path)); err != nil {
		return nil, err
	}
	b, err := openDatabase(name, path, c)
	if err != nil {
		return nil, err
	}
	if err := b.recoverFile(c.acceptsOlderCommit); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// recoverFile makes the file's name durable, overwrites a corrupt meta page
// that the caller accepts, and finishes an erasure that a crash interrupted.
func (b *Backend) recoverFile(acceptsOlderCommit bool) error {
	ctx := context.Background()
	resolvedPath, err := disk.Resolve(b.path)
	if err != nil {
		return err
	}
	if err := disk.SyncDir(disk.Dir(resolvedPath)); err != nil {
		return err
	}
	err = b.runWriteTx(ctx, func(s *valueStore) (shouldCommit bool, err error) {
		b.isErasurePending.Store(s.isErasurePending())
		return acceptsOlderCommit, nil
	})
	if err != nil || !b.isErasurePending.Load() {
		return err
	}
	// A killed process may have left its last commit in the page cache only.
	if err := b.db.Sync(); err != nil {
		return err
	}
	_ = b.eraseFreePages(ctx, 0) // a full disk must not prevent reading; Close reports it
	return nil
}

func openDatabase(name, path string, c config) (*Backend, error) {
	var (
		file *os.File
		db   *bbolt.DB
	)
	options := &bbolt.Options{ReadOnly: c.isReadOnly, Timeout: c.lockTimeout, FreelistType: bbolt.FreelistMapType}
	options.OpenFile = func(name string, flag int, mode fs.FileMode) (_ *os.File, err error) {
		file, err = os.OpenFile(name, flag, mode)
		return file, err
	}
	err := recoverFaults(func() (err error) {
		db, err = bbolt.Open(path, 0o600, options)
		return err
	})
	if err != nil {
		releaseFile(file)
		return nil, translateOpenError(err)
	}
	b := New(db)
	b.ownedFile, b.displayName = file, name
	b.isVerified.Store(true) // by openVerified
	return b, nil
}

func translateOpenError(err error) error {
	_, isSystemError := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("%w: the file is open elsewhere, and bbolt allows one owner; "+
			"share one Backend within a process, and use jsonl or Redis to share a log between processes", agentstorage.ErrLocked)
	case isSystemError, errors.Is(err, agentstorage.ErrCorrupt):
		return err
	}
	return newCorruptionError("not a complete bbolt file (%v)", err)
}

// New returns a backend on db, which it borrows and never closes. It uses only
// buckets whose names start with "agentstorage". After it deletes entries it
// overwrites the free pages with zeros, unless db was opened with NoStatistics.
func New(db *bbolt.DB) *Backend {
	b := &Backend{db: db, displayName: db.Path()}
	b.commits = group.New(maxCommitSize, b.commitRequests)
	b.path, _ = disk.Abs(b.displayName) // a closed db has no path, and every call reports ErrClosed
	b.fileInfo, _ = os.Stat(b.path)
	return b
}

func (b *Backend) isBorrowed() bool { return b.ownedFile == nil }

// Capabilities lets concurrent appends to one log share a write.
func (*Backend) Capabilities() agentstorage.Capabilities {
	return agentstorage.Capabilities{GroupCommit: true}
}

// Close finishes the erasure of deleted entries, if that was postponed. If
// [Open] opened the file, Close then waits for the calls in progress and
// releases it, and later calls fail with ErrClosed.
func (b *Backend) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), base.DefaultLockTimeout)
	defer cancel()
	err := b.wrapError(b.eraseFreePages(ctx, maxReaderWait))
	switch {
	case b.isBorrowed():
		return err
	case b.beginPanic.Load() != nil:
		releaseFile(b.ownedFile)
		return err
	}
	b.isErasurePending.Store(false) // the next Open resumes it
	return errors.Join(err, b.db.Close())
}

// releaseFile unlocks and closes a file that bbolt cannot close any more. Its mapping stays.
func releaseFile(file *os.File) {
	if file != nil {
		unlockFile(file)
		_ = file.Close()
	}
}
