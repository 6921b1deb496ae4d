package boltkv

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/agentstorage/agentstorage/internal/syncutil"
)

// bbolt copies a page to change it and never clears the old copy, so any free
// page can hold deleted entries. Erasure removes them:
//
//  1. The transaction that deletes data sets the sequence number of pieceBucket
//     to 1, so that the request survives a crash.
//  2. After it commits, the backend waits until bbolt has no pending pages, which
//     are free pages that an open read transaction can still see.
//  3. In a new write transaction, which excludes every other allocation, it
//     overwrites the free pages with zeros and resets the sequence number. That
//     commit makes the zeros durable, and leaves neither meta page pointing at them.

const (
	// maxReaderWait is how long an erasure waits for the read transactions of a
	// borrowed database's owner, before it is left to a later commit or to Close.
	maxReaderWait = time.Second
	// eraseBufferSize is the most bytes that one read or write covers.
	eraseBufferSize = 1 << 20
)

var errPagesInUse = errors.New("deleted entries remain in free pages, which a read transaction may be using; " +
	"they are erased after a later write")

func (s *valueStore) requestErasure() error { return s.pieces.SetSequence(1) }

func (s *valueStore) isErasurePending() bool {
	pieces := s.tx.Bucket(pieceBucket)
	return pieces != nil && pieces.Sequence() != 0
}

// eraseFreePages performs a pending erasure, waiting up to readerWait for readers.
func (b *Backend) eraseFreePages(ctx context.Context, readerWait time.Duration) error {
	if !b.isErasurePending.Load() {
		return nil
	}
	// Only the statistics tell whether readers are open. FreeAlloc is positive
	// after any write transaction, unless the owner chose NoStatistics.
	if b.db.Stats().FreeAlloc == 0 {
		return nil
	}
	deadline := time.Now().Add(readerWait)
	backoff := syncutil.Backoff{Initial: 100 * time.Microsecond, Max: 20 * time.Millisecond}
	for {
		err := b.tryErasure(ctx)
		if !errors.Is(err, errPagesInUse) || !time.Now().Before(deadline) {
			return err
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}

func (b *Backend) tryErasure(ctx context.Context) error {
	releasedCommitID, err := b.releasePendingPages(ctx)
	if err != nil {
		return err
	}
	err = b.runWriteTx(ctx, func(s *valueStore) (shouldCommit bool, err error) {
		if !s.isErasurePending() {
			b.isErasurePending.Store(false)
			return false, nil
		}
		if getCommitID(s.tx) != releasedCommitID || b.db.Stats().PendingPageN > 0 {
			return false, errPagesInUse
		}
		if err := b.zeroedPages.zeroRemaining(s); err != nil {
			return false, err
		}
		b.isErasurePending.Store(false)
		return true, s.tx.Bucket(pieceBucket).SetSequence(0)
	})
	if err != nil {
		b.isErasurePending.Store(true)
	}
	return err
}

// releasePendingPages runs an empty write transaction, whose start releases the
// pages that no reader needs, and whose end publishes the count of the others.
func (b *Backend) releasePendingPages(ctx context.Context) (commitID int64, err error) {
	s, err := b.beginTxWithoutReaders(ctx)
	if err != nil {
		return 0, err
	}
	defer b.endTx(s)
	return getCommitID(s.tx), nil
}

// beginTxWithoutReaders pauses an owned database's reads, since overlapping
// ones would keep the last commit's pages pending for ever.
func (b *Backend) beginTxWithoutReaders(ctx context.Context) (*valueStore, error) {
	if !b.isBorrowed() {
		b.readersMu.Lock()
		defer b.readersMu.Unlock()
	}
	return b.beginTx(ctx, true)
}

// zeroedPages are the free pages that are known to hold zeros, so that an
// erasure costs only the pages freed since the last one. The zero value knows none.
type zeroedPages struct {
	ids []uint64 // sorted
	// commitID is the last commit whose allocations have been dropped from ids.
	commitID int64
	// isTailZeroed covers the file's space beyond the last page, which only a failed commit writes to.
	isTailZeroed bool
}

// dropAllocated must be called at the start of each write transaction. A page
// that two commits allocate and free again would otherwise look untouched.
func (z *zeroedPages) dropAllocated(s *valueStore) {
	commitID := getCommitID(s.tx)
	previousID := z.commitID
	z.commitID = commitID
	if commitID == previousID || commitID == previousID+1 && len(z.ids) == 0 {
		return
	}
	var freeIDs []uint64
	if commitID == previousID+1 {
		freeIDs, _ = readSyncedFreelist(s) // forgetting pages is always safe
	} else {
		z.isTailZeroed = false
	}
	z.ids, _ = partitionSorted(z.ids, freeIDs)
}

// partitionSorted splits ids into those that are in set and those that are not. Both are sorted.
func partitionSorted(ids, set []uint64) (inside, outside []uint64) {
	for _, id := range ids {
		for len(set) > 0 && set[0] < id {
			set = set[1:]
		}
		if len(set) > 0 && set[0] == id {
			inside = append(inside, id)
		} else {
			outside = append(outside, id)
		}
	}
	return inside, outside
}

var errNoFreelist = errors.New("the last commit was made with NoFreelistSync")

func readSyncedFreelist(s *valueStore) ([]uint64, error) {
	meta, err := s.file.readMeta(getCommitID(s.tx))
	if err != nil {
		return nil, err
	}
	if meta.getFreelistPage() == noFreelist {
		return nil, errNoFreelist
	}
	return s.file.readFreelist(meta.getFreelistPage())
}

// listFreePages returns the sorted IDs of the free pages.
func listFreePages(s *valueStore) ([]uint64, error) {
	ids, err := readSyncedFreelist(s)
	if !errors.Is(err, errNoFreelist) {
		return ids, err
	}
	for id := uint64(firstDataPage); id < s.file.pageCount; id++ {
		info, err := s.tx.Page(int(id))
		if err != nil {
			return nil, err
		}
		if info.Type == "free" {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// zeroRemaining overwrites the free pages that z does not hold yet.
func (z *zeroedPages) zeroRemaining(s *valueStore) error {
	freeIDs, err := listFreePages(s)
	if err != nil {
		return err
	}
	_, remaining := partitionSorted(freeIDs, z.ids)
	for len(remaining) > 0 {
		runLength := 1
		for runLength < len(remaining) && remaining[runLength] == remaining[0]+uint64(runLength) {
			runLength++
		}
		// bbolt's list in memory has the last word, in case the one on disk is corrupt.
		if slices.ContainsFunc(remaining[:runLength], s.isPageInUse) {
			return newCorruptionError("the freelist names a page in use, near page %d", remaining[0])
		}
		if err := s.file.zeroRange(int64(remaining[0])*s.file.pageSize, int64(runLength)*s.file.pageSize); err != nil {
			return err
		}
		remaining = remaining[runLength:]
	}
	z.ids = freeIDs
	if !z.isTailZeroed {
		err = s.file.zeroTail()
		z.isTailZeroed = err == nil
	}
	return err
}

func (s *valueStore) isPageInUse(id uint64) bool {
	info, err := s.tx.Page(int(id))
	return err != nil || info == nil || info.Type != "free"
}

func (f *pageFile) zeroTail() error {
	file, err := f.getFile()
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	offset := int64(f.pageCount) * f.pageSize
	return f.zeroRange(offset, info.Size()-offset)
}

// zeroRange skips what is zero already, which keeps holes in the file unallocated.
func (f *pageFile) zeroRange(offset, size int64) error {
	buffer := make([]byte, min(size, eraseBufferSize))
	for end := offset + size; offset < end; offset += int64(len(buffer)) {
		buffer = buffer[:min(int64(len(buffer)), end-offset)]
		if err := f.readAt(buffer, offset); err != nil {
			return err
		}
		if bytes.Count(buffer, []byte{0}) == len(buffer) {
			continue
		}
		clear(buffer)
		if _, err := f.file.WriteAt(buffer, offset); err != nil {
			return err
		}
	}
	return nil
}
