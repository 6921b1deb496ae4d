package kv

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

// A lockID selects a process lock. With a nil backend, all stores share the
// lock of a prefix.
type lockID struct {
	backend Backend
	prefix  string
}

type processLock struct {
	syncutil.Mutex
	referenceCount int // guarded by processLocks
}

// processLocks holds the locks in use, so that all handles in a process share them.
var processLocks = struct {
	sync.Mutex
	byID map[lockID]*processLock
}{byID: map[lockID]*processLock{}}

func (l *log) acquireProcessLock(ctx context.Context, id lockID) (unlock func(), err error) {
	processLocks.Lock()
	lock := processLocks.byID[id]
	if lock == nil {
		lock = &processLock{}
		processLocks.byID[id] = lock
	}
	lock.referenceCount++
	processLocks.Unlock()

	err = lock.LockWithin(ctx, l.lockTimeout)
	if err == nil {
		return func() {
			lock.Unlock()
			lock.dropReference(id)
		}, nil
	}
	lock.dropReference(id)
	if errors.Is(err, agentstorage.ErrLocked) {
		return nil, l.newLockTimeoutError()
	}
	return nil, err
}

func (lock *processLock) dropReference(id lockID) {
	processLocks.Lock()
	defer processLocks.Unlock()
	lock.referenceCount--
	if lock.referenceCount == 0 {
		delete(processLocks.byID, id)
	}
}

func (l *log) newLockTimeoutError() error {
	return fmt.Errorf("%w: prefix %q not acquired within LockTimeout (%v)", agentstorage.ErrLocked, l.prefix, l.lockTimeout)
}

// runRead calls read with the reader's lock.
func (l *log) runRead[R any](ctx context.Context, read func() (R, error)) (result R, err error) {
	unlock, err := l.engine.lockReader(ctx)
	if err != nil {
		return result, l.wrapError("read", err)
	}
	defer unlock()
	result, err = read()
	return result, l.wrapError("read", err)
}

// A writeSession is one call's attempts at a write.
type writeSession struct {
	// isUnconditional is set if the entries do not depend on what the log holds.
	isUnconditional bool
	conflictCount   int
	// turn is the token of the turn that the session may hold, and releaseTurn
	// gives that up.
	turn        string
	releaseTurn func()
}

// runWrite calls attempt with the writer's lock, until it is done or fails.
func (l *log) runWrite(ctx context.Context, attempt func(*writeSession) (isDone bool, err error)) error {
	unlock, err := l.engine.lockWriter(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	session := &writeSession{}
	defer func() {
		if session.releaseTurn != nil {
			session.releaseTurn()
		}
	}()
	var firstConflictTime time.Time
	for {
		isDone, err := attempt(session)
		if isDone || err != nil {
			return err
		}
		session.conflictCount++
		if session.conflictCount == 1 {
			firstConflictTime = time.Now()
		} else if time.Since(firstConflictTime) > l.lockTimeout {
			return l.newLockTimeoutError()
		}
	}
}

// withGracePeriod returns a context that ends some time after ctx does, for
// steps that other writers would have to wait out if they were skipped.
func withGracePeriod(ctx context.Context) (context.Context, context.CancelFunc) {
	const gracePeriod = 250 * time.Millisecond
	extended, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(gracePeriod, cancel) })
	return extended, func() {
		stop()
		cancel()
	}
}

// An idleTimer measures by the local clock how long a stored value has not
// changed, so that an expiry needs no agreement between hosts' clocks.
type idleTimer struct {
	value     string
	firstSeen time.Time
}

// measureIdleTime records a value that was just read, and returns for how long it was
// unchanged at readTime, which precedes that read.
func (t *idleTimer) measureIdleTime(value []byte, readTime time.Time) time.Duration {
	if t.firstSeen.IsZero() || t.value != string(value) {
		*t = idleTimer{value: string(value), firstSeen: time.Now()}
		return 0
	}
	return readTime.Sub(t.firstSeen)
}
