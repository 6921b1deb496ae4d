package boltkv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/base"
)

// The owner of a borrowed database can block bbolt's calls for any time: its
// write transaction blocks Begin(true), and its read transaction blocks a Commit
// that must remap the file, which in turn blocks every Begin and Rollback. On a
// borrowed database those calls therefore run on a goroutine that the caller can
// abandon. It keeps writerMu or beginReadMu, so such goroutines do not pile up.

// remapProbeTimeout is how long Begin(false) must block to show that a remap is waiting.
const remapProbeTimeout = 200 * time.Millisecond

func newCorruptionError(format string, args ...any) error {
	return fmt.Errorf("%w: %s; check the path, or restore the file from a backup", agentstorage.ErrCorrupt, fmt.Sprintf(format, args...))
}

// recoverFaults turns the panics and memory faults that a corrupt file causes
// in bbolt into ErrCorrupt.
func recoverFaults(call func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if value := recover(); value != nil {
			err = newCorruptionError("bbolt cannot read the file (%.200v)", value)
		}
	}()
	return call()
}

func (b *Backend) wrapError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", b.displayName, err)
}

// runWithLockTimeout bounds call's waits for the owner of a borrowed database.
func (b *Backend) runWithLockTimeout(ctx context.Context, timeout time.Duration, call func(context.Context) error) error {
	if !b.isBorrowed() {
		return call(ctx)
	}
	timeout = cmp.Or(timeout, base.DefaultLockTimeout)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := call(limited)
	if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	lockErr := fmt.Errorf("%w: a transaction of the database's owner was still open after LockTimeout (%v)", agentstorage.ErrLocked, timeout)
	if errors.Is(err, agentstorage.ErrOutcomeUnknown) {
		return fmt.Errorf("%w: %w", agentstorage.ErrOutcomeUnknown, lockErr)
	}
	return lockErr
}

// beginTx starts a transaction. A writable one holds writerMu until endTx.
func (b *Backend) beginTx(ctx context.Context, isWritable bool) (*valueStore, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	mutex := &b.beginReadMu
	if isWritable {
		mutex = &b.writerMu
	}
	if err := mutex.Lock(ctx); err != nil {
		return nil, err
	}
	begin := func() (*valueStore, error) {
		s, err := b.beginCheckedTx(isWritable)
		if err != nil || !isWritable {
			mutex.Unlock()
		}
		return s, err
	}
	if !b.isBorrowed() {
		return begin()
	}
	type result struct {
		store *valueStore
		err   error
	}
	results := make(chan result)
	go func() {
		s, err := begin()
		select {
		case results <- result{s, err}:
		case <-ctx.Done():
			if err == nil {
				b.endTx(s)
			}
		}
	}()
	select {
	case r := <-results:
		return r.store, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// endTx rolls back a transaction that has not committed, and releases what it holds.
func (b *Backend) endTx(s *valueStore) {
	_ = s.tx.Rollback() // it fails only after Commit
	s.file.closeIfReopened()
	if s.tx.Writable() {
		b.writerMu.Unlock()
	}
}

func (b *Backend) beginCheckedTx(isWritable bool) (*valueStore, error) {
	if panicErr := b.beginPanic.Load(); panicErr != nil {
		return nil, *panicErr
	}
	expectedCommitID := b.lastCommitID.Load()
	var (
		tx  *bbolt.Tx
		err error
	)
	panicErr := recoverFaults(func() error {
		tx, err = b.db.Begin(isWritable)
		return nil
	})
	switch {
	case panicErr != nil:
		b.beginPanic.Store(new(panicErr))
		return nil, panicErr
	case errors.Is(err, bolterrors.ErrDatabaseNotOpen):
		return nil, agentstorage.ErrClosed
	case errors.Is(err, bolterrors.ErrDatabaseReadOnly):
		return nil, fmt.Errorf("%w: the file is open read-only", fs.ErrPermission)
	case err != nil:
		return nil, err
	}
	s := &valueStore{tx: tx, file: newPageFile(tx, b.path, b.ownedFile), mustCopyValues: b.isBorrowed()}
	if err := b.checkFile(s, expectedCommitID); err != nil {
		_ = tx.Rollback()
		s.file.closeIfReopened()
		return nil, err
	}
	return s, nil
}

var errFileReplaced = errors.New("the file was deleted or replaced while open; open it again")

// checkFile fails unless the file is still at its path, complete and at its newest commit.
func (b *Backend) checkFile(s *valueStore, expectedCommitID int64) error {
	info, err := os.Stat(b.path)
	commitID := getCommitID(s.tx)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && !os.SameFile(info, b.fileInfo):
		return errFileReplaced
	case err != nil:
		return err
	case info.Size() < s.tx.Size():
		return newCorruptionError("the file is truncated, at %d bytes of %d", info.Size(), s.tx.Size())
	case commitID < expectedCommitID:
		return errNewestMetaCorrupt
	}
	b.lastCommitID.CompareAndSwap(expectedCommitID, commitID)
	if b.isVerified.Load() {
		return nil
	}
	err = recoverFaults(func() error { return verifyFile(s.tx, s.file, false) })
	b.isVerified.Store(err == nil)
	return err
}

// getCommitID returns the ID of the commit that tx starts from.
func getCommitID(tx *bbolt.Tx) int64 {
	if tx.Writable() {
		return int64(tx.ID()) - 1
	}
	return int64(tx.ID())
}

func (b *Backend) runReadTx(ctx context.Context, read func(*valueStore) error) error {
	if !b.isBorrowed() {
		b.readersMu.RLock()
		defer b.readersMu.RUnlock()
	}
	return b.runWithLockTimeout(ctx, 0, func(ctx context.Context) error {
		s, err := b.beginTx(ctx, false)
		if err != nil {
			return err
		}
		defer b.endReadTx(ctx, s)
		return recoverFaults(func() error { return read(s) })
	})
}

func (b *Backend) endReadTx(ctx context.Context, s *valueStore) {
	if !b.isBorrowed() {
		b.endTx(s)
		return
	}
	ended := make(chan struct{})
	go func() {
		b.endTx(s)
		close(ended)
	}()
	select {
	case <-ended:
	case <-ctx.Done():
	}
}

// runWriteTx commits what change did, if it says so.
func (b *Backend) runWriteTx(ctx context.Context, change func(*valueStore) (shouldCommit bool, err error)) error {
	s, err := b.beginTx(ctx, true)
	if err != nil {
		return err
	}
	var shouldCommit bool
	err = recoverFaults(func() (err error) {
		b.zeroedPages.dropAllocated(s)
		shouldCommit, err = change(s)
		return err
	})
	switch {
	case err != nil || !shouldCommit:
		b.endTx(s)
		return err
	case !b.isBorrowed():
		return b.commitTx(s)
	}
	results := make(chan error, 1)
	go func() { results <- b.commitTx(s) }()
	select {
	case err := <-results:
		return err
	case <-ctx.Done():
		return b.waitUnlessRemapping(ctx, results)
	}
}

// waitUnlessRemapping waits for a commit whose context has ended, for as long
// as it is merely slow. One that waits to remap will finish after the return.
func (b *Backend) waitUnlessRemapping(ctx context.Context, results <-chan error) error {
	for {
		select {
		case err := <-results:
			return err
		case <-time.After(remapProbeTimeout / 10):
		}
		probeContext, cancel := context.WithTimeout(context.WithoutCancel(ctx), remapProbeTimeout)
		err := b.runReadTx(probeContext, func(*valueStore) error { return nil })
		cancel()
		if errors.Is(err, context.DeadlineExceeded) && len(results) == 0 {
			return fmt.Errorf("%w: bbolt cannot grow the file until its owner's read transactions end: %w", agentstorage.ErrOutcomeUnknown, ctx.Err())
		}
	}
}

// commitTx commits and ends a writable transaction.
func (b *Backend) commitTx(s *valueStore) error {
	defer b.endTx(s)
	id := int64(s.tx.ID())
	err := recoverFaults(s.tx.Commit)
	if err == nil {
		b.lastCommitID.Store(id)
		return nil
	}
	_ = s.tx.Rollback() // needed after a panic
	b.zeroedPages = zeroedPages{}
	// A commit that fails at its last fsync is visible, but may not be durable.
	meta, metaErr := s.file.readMeta(id)
	if metaErr != nil || meta.getCommitID() >= id {
		return fmt.Errorf("%w: %w", agentstorage.ErrOutcomeUnknown, err)
	}
	return err
}
