package itemstore

import (
	"context"
	"errors"
	"time"

	"github.com/agentstorage/agentstorage/internal/reclaim"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

// The commit pipeline.
//
// Every write is a commitRequest, which passes these stages:
//
//  1. Compile (the API method, no lock): validate and encode the arguments.
//  2. Queue (write): concurrent requests of one handle form a group commit, if the
//     backend allows it.
//  3. Lock (withWriteLocks).
//  4. Catch up (backend.commit): apply what other handles have committed.
//  5. Execute (commitAttempt.decide): expire leases, then run each request against
//     the state in one transaction. A request that fails is rolled back alone.
//  6. Write (backend.commit): store the net changes atomically and durably.
//  7. Publish (tryCommit): advance the version, wake the waiters, and start a
//     compaction or a checkpoint if one is due.
//
// If another writer commits between stages 4 and 6, the transaction is rolled back
// and stages 3 to 6 repeat (retryOnConflict).
//
// Invariants:
//
//   - While the replica's lock is not held exclusively, the state contains only
//     committed changes. After ErrOutcomeUnknown the transaction is rolled back too,
//     and the next catch-up finds out whether it committed.
//   - A request may execute more than once, and only its last execution counts.
//   - Entries are immutable, so results are copied after the locks are released.
//
// Lock order: maintenanceMutex, the checkpoint lock, backend.lock, replica.lock, the log's own lock.

const (
	// maxGroupWeight is the size in bytes at which a group commit takes no more requests.
	maxGroupWeight = 4 << 20
	// defaultRequestWeight stands for a change whose size is not known in advance.
	defaultRequestWeight = 1 << 10
)

// A commitRequest is one caller's part of a commit.
type commitRequest struct {
	execute     func(*transaction) error
	weight      int
	mayCreate   bool // it can change an empty store
	onlyDeletes bool
	agent       string
	err         error // of the last execution
}

// beginWrite admits a write. On success the caller must release s.closeGuard.
func (s *Store) beginWrite(ctx context.Context) error {
	if err := s.closeGuard.Acquire(ctx); err != nil {
		return err
	}
	if s.isReadOnly {
		s.closeGuard.Release()
		return ErrReadOnly
	}
	return nil
}

func (s *Store) write(ctx context.Context, request *commitRequest) error {
	if err := s.beginWrite(ctx); err != nil {
		return err
	}
	defer s.closeGuard.Release()
	request.agent = s.getAgent(ctx)
	if !request.mayCreate && !s.replica.hasItems.Load() {
		// Taking the write lock would create the files of a store that has none.
		if err := s.replica.refresh(ctx, s.backend); err != nil {
			return err
		}
		if !s.replica.hasItems.Load() {
			return request.execute(&transaction{state: newState(s.doneStatuses)})
		}
	}
	return s.submitRequest(ctx, request)
}

func (s *Store) submitRequest(ctx context.Context, request *commitRequest) (err error) {
	queue := s.commitQueue
	if request.onlyDeletes {
		ctx, queue = reclaim.Mark(ctx), s.deleteQueue
	}
	if queue != nil {
		err = queue.Do(ctx, request, request.weight)
	} else {
		err = s.commitRequests(ctx, func() []*commitRequest { return []*commitRequest{request} })
	}
	if err != nil {
		return err
	}
	return request.err
}

// commitGroup is the group.Commit of s.commitQueue.
func (s *Store) commitGroup(ctx context.Context, takeRequests func() []*commitRequest) error {
	err := s.commitRequests(ctx, takeRequests)
	if !errors.Is(err, ErrTooLarge) || len(takeRequests()) < 2 {
		return err
	}
	// The log's entry limit is lower than ours. One caller's item must not fail the others.
	for _, request := range takeRequests() {
		err := s.commitRequests(ctx, func() []*commitRequest { return []*commitRequest{request} })
		if err != nil {
			request.err = err
		}
	}
	return nil
}

func (s *Store) commitRequests(ctx context.Context, takeRequests func() []*commitRequest) error {
	readClock, err := s.getClock(ctx)
	if err != nil {
		return err
	}
	attempt := &commitAttempt{store: s, readClock: readClock, takeRequests: takeRequests}
	return retryOnConflict(ctx, func() error {
		return s.withWriteLocks(ctx, func() error { return attempt.tryCommit(ctx) })
	})
}

// retryOnConflict calls try until it returns something other than errConflict.
func retryOnConflict(ctx context.Context, try func() error) error {
	backoff := syncutil.Backoff{Initial: 100 * time.Microsecond, Max: 50 * time.Millisecond}
	for {
		err := try()
		if !errors.Is(err, errConflict) {
			return err
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}

// withWriteLocks calls write with the backend's lock and the replica's exclusive lock.
func (s *Store) withWriteLocks(ctx context.Context, write func() error) error {
	unlock, err := s.backend.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return s.replica.withExclusiveLock(ctx, write)
}

// A commitAttempt runs stages 4 to 7. A backend calls its decide and rollBack methods.
type commitAttempt struct {
	store        *Store
	readClock    func() time.Time
	takeRequests func() []*commitRequest
	tx           *transaction // applied to the state but not yet committed, or nil
}

func (a *commitAttempt) tryCommit(ctx context.Context) error {
	defer a.rollBack()
	if err := a.store.backend.commit(ctx, a); err != nil {
		return err
	}
	committed := a.tx
	a.tx = nil
	a.store.replica.isLoaded = true
	if committed != nil && len(committed.undoLog) > 0 {
		a.store.replica.publish(committed.now)
		a.store.backend.startMaintenance(true)
	}
	return nil
}

// decide executes the requests against the caught-up state. It returns the changes
// to write, and the time of the commit.
func (a *commitAttempt) decide() ([]recordChange, time.Time) {
	a.tx = &transaction{state: a.store.replica.state, now: a.readClock(), retryPolicy: a.store.retryPolicy}
	a.tx.expireLeases()
	for _, request := range a.takeRequests() {
		a.tx.executeRequest(request)
	}
	return a.tx.collectChanges(), a.tx.now
}

// rollBack undoes decide. A backend calls it before it changes the state itself.
func (a *commitAttempt) rollBack() {
	tx := a.tx
	a.tx = nil
	if tx == nil {
		return
	}
	// A checkpoint fault invalidates the state, so the next call reloads it.
	_ = tx.catchCheckpointFault(func() error {
		tx.rollBackTo(0)
		return nil
	})
}
