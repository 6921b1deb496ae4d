package disk

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

// An unlocked fsync is one that a writer makes after it has released the file's lock, so
// that the next writer need not wait for it. The difficulty is a failure. Linux reports a
// writeback error once to each descriptor that was open at the time, or was opened before
// any fsync reported it (Documentation/filesystems/vfs.rst, and errseq_sample). It then
// treats the lost pages as clean, so the fsync of a descriptor opened later succeeds.
//
// Two pieces of state on the inode close that gap:
//
//   - A pending sync is a byte-range lock that a writer holds from before its write, or a reader
//     from before its fsync, until it has published the result. The kernel releases that of a killed process.
//   - The failure flag is the sticky bit, which Linux ignores on a regular file. Setting
//     it needs no free space, every stat shows it, and a replacement of the file clears it.

// ErrSyncFailed reports a file whose [FileVersion.HasFailedSync] is set.
var ErrSyncFailed = errors.New("an fsync of the file has failed, so its last records may not be on the disk; " +
	"check the disk, then open the store for writing or run jsonl.Repair (agentstorage log repair), which rewrites the file")

// SyncAndPublish is Sync that sets the failure flag after an error. It then ends any
// pending sync of this descriptor.
func (f File) SyncAndPublish() error {
	defer f.endPendingSync()
	err := f.Sync()
	if err != nil {
		f.PublishSyncFailure()
	}
	return err
}

// PublishSyncFailure sets the failure flag, if the process may.
func (f File) PublishSyncFailure() {
	if injectFault(Event{Op: OpChmod, Path: f.osFile.Name()}) == nil {
		f.setFailureFlag()
	}
}

// WaitForPendingSyncs waits for the writers of the bytes before end, and for earlier readers, to publish
// their results, and returns [ErrSyncFailed] if any fsync of the file has failed.
//
// It polls, since a blocked fcntl cannot be interrupted. The wait is short, because an
// fsync that started before the caller's own has little left to do.
func (f File) WaitForPendingSyncs(ctx context.Context, end int64, timeout time.Duration) error {
	const shortPollCount = 32
	startTime, readerCutoff := time.Now(), readMonotonicClock()
	backoff := syncutil.Backoff{Initial: time.Millisecond, Max: PollInterval}
	for pollCount := 0; ; pollCount++ {
		isPending, err := f.hasPendingSync(end, readerCutoff)
		switch {
		case err != nil:
			return err
		case !isPending:
			return f.checkFailureFlag()
		case pollCount < shortPollCount:
			sleepBriefly()
			continue
		case time.Since(startTime) >= timeout:
			return fmt.Errorf("%w: another handle has not finished its fsync within LockTimeout (%v); look for a stuck process",
				base.ErrLocked, timeout)
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}

func (f File) checkFailureFlag() error {
	version, err := f.Version()
	if err == nil && version.HasFailedSync {
		return ErrSyncFailed
	}
	return err
}
