package itemstore

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/group"
	"github.com/agentstorage/agentstorage/internal/reclaim"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

// A Store is a handle on a set of items. It is safe for concurrent use.
type Store struct {
	options
	backend backend
	replica *replica
	// The queues are nil if the backend does not allow group commit. Deletes have their
	// own, since a full server accepts only commits that free storage.
	commitQueue, deleteQueue *group.Queue[*commitRequest]
	serverClock              func(context.Context) (time.Time, error)
	closeGuard               *syncutil.CloseGuard
	poller                   poller
	// expiryRetryTime is when a read may again try to commit an expiry, after a failure.
	expiryRetryTime atomic.Pointer[time.Time]
}

// New returns a store kept in log. The caller still owns log; see [OnClose].
func New(ctx context.Context, log agentstorage.Storage[Record], opts ...Option) (*Store, error) {
	return openStore(ctx, opts, func(s *Store) (backend, error) {
		switch log := log.(type) {
		case nil:
			return nil, base.Invalidf("log must not be nil")
		case agentstorage.Log[Record]:
			return newLogBackend(s, log.Raw()), nil
		default:
			return &basicBackend{replayer: newReplayer(s.replica, s.logger), log: log}, nil
		}
	})
}

func openStore(ctx context.Context, opts []Option, newBackend func(*Store) (backend, error)) (*Store, error) {
	o, err := newOptions(opts)
	if err != nil {
		return nil, err
	}
	s := &Store{options: o, replica: newReplica(o.doneStatuses), closeGuard: syncutil.NewCloseGuard()}
	s.backend, err = newBackend(s)
	if err != nil {
		return nil, err
	}
	capabilities := s.backend.getCapabilities()
	if capabilities.GroupCommit {
		s.commitQueue = group.New(maxGroupWeight, s.commitGroup)
		s.deleteQueue = group.New(maxGroupWeight, func(ctx context.Context, takeRequests func() []*commitRequest) error {
			return s.commitGroup(reclaim.Mark(ctx), takeRequests)
		})
	}
	if !o.hasCustomClock {
		s.serverClock = capabilities.Now
	}
	if o.isLazy {
		return s, nil
	}
	if err := s.replica.refresh(ctx, s.backend); err != nil {
		s.closeGuard.Close()
		s.replica.state.release()
		return nil, err
	}
	return s, nil
}

// Close waits for the calls in progress, and for a compaction or checkpoint, and ends
// the calls that are waiting. Later calls return ErrClosed, except Close itself.
func (s *Store) Close() error {
	isFirst := s.closeGuard.Close()
	if !isFirst {
		return nil
	}
	s.replica.state.release()
	s.replica.state = nil
	if s.onClose == nil {
		return nil
	}
	return s.onClose()
}

// getClock returns a function that reads the store's time in whole milliseconds. The
// function makes no request, so it can be called under any lock.
func (s *Store) getClock(ctx context.Context) (func() time.Time, error) {
	if s.serverClock == nil {
		return s.readLocalClock, nil
	}
	serverTime, err := s.serverClock(ctx)
	if err != nil {
		return nil, err
	}
	localTime := time.Now()
	return func() time.Time { return serverTime.Add(time.Since(localTime)).Truncate(time.Millisecond).UTC() }, nil
}

func (o *options) readLocalClock() time.Time { return o.now().Truncate(time.Millisecond).UTC() }

// A readFunc reads a state in which no lease has expired as of now. It may be called
// more than once, and only the last call counts.
type readFunc func(st *state, now time.Time) error

// readState calls read on the latest committed state.
func (s *Store) readState(ctx context.Context, read readFunc) error {
	return s.readStateAs(ctx, readLatest, read)
}

func (s *Store) readStateAs(ctx context.Context, mode readMode, read readFunc) error {
	if err := s.closeGuard.Acquire(ctx); err != nil {
		return err
	}
	defer s.closeGuard.Release()
	readClock, err := s.getClock(ctx)
	if err != nil {
		return err
	}
	hasExpiredLease := false
	err = s.replica.read(ctx, s.backend, mode, func(st *state) error {
		now := readClock()
		hasExpiredLease = st.hasExpiredLease(now)
		if hasExpiredLease {
			return nil
		}
		return read(st, now)
	})
	if err != nil || !hasExpiredLease {
		return err
	}
	s.tryCommitExpiry(ctx)
	// Expire what could not be committed, for this read only.
	return s.replica.read(ctx, s.backend, readExclusive, func(st *state) error {
		tx := &transaction{state: st, now: readClock()}
		tx.expireLeases()
		s.replica.setUncommittedExpiryCount(len(tx.undoLog))
		err := read(st, tx.now)
		tx.rollBackTo(0)
		return err
	})
}

// tryCommitExpiry makes lease expiry durable, so that a handle whose clock lags sees
// it too. A failure, as on a full disk, must not fail or stall reads.
func (s *Store) tryCommitExpiry(ctx context.Context) {
	const timeout, retryInterval = 2 * time.Second, 10 * time.Second
	retryTime := s.expiryRetryTime.Load()
	if s.isReadOnly || retryTime != nil && time.Now().Before(*retryTime) {
		return
	}
	commitContext, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// Every commit starts by expiring leases.
	err := s.submitRequest(commitContext, &commitRequest{execute: func(*transaction) error { return nil }})
	if err != nil && ctx.Err() == nil {
		s.expiryRetryTime.Store(new(time.Now().Add(retryInterval)))
		s.logger.Warn("itemstore: could not commit a lease expiry; reads show the item as returned", "error", err)
	}
}
