package itemstore

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/agentstorage/agentstorage"
)

// A backend keeps a replica equal to what is stored. Each method states which lock
// of the replica its caller holds.
type backend interface {
	// getCapabilities needs no lock.
	getCapabilities() agentstorage.Capabilities
	// checkForChanges (shared) returns nil if the replica is current, and otherwise a
	// function (exclusive) that makes it so.
	checkForChanges(ctx context.Context) (catchUp func(context.Context) error, err error)
	// newChangeWaiter (shared) returns a function (no lock) that blocks until the
	// store may have changed.
	newChangeWaiter() func(context.Context) error
	// lock (no lock) precedes commit and reset.
	lock(ctx context.Context) (unlock func(), err error)
	// commit (exclusive) catches up, calls attempt.decide and writes its changes. It
	// returns errConflict if it wrote nothing and the attempt should be repeated.
	commit(ctx context.Context, attempt *commitAttempt) error
	// startMaintenance (exclusive) starts any background work that is due.
	startMaintenance(hasCommitted bool)
	// compact (no lock) erases deleted and overwritten data. It may return errConflict.
	compact(ctx context.Context) error
	// reset (exclusive) removes everything without reading it.
	reset(ctx context.Context) error
}

var errConflict = errors.New("the store changed during the operation")

// The weights with which replica.lock is acquired.
const (
	sharedWeight    = 1
	exclusiveWeight = math.MaxInt32
)

// A replica is a handle's copy of the store.
type replica struct {
	// lock is a read-write lock that respects a context. It guards the fields up to
	// hasItems, and the backend's position.
	lock  *semaphore.Weighted
	state *state
	// isLoaded is false from when the backend discards the state until it has caught up.
	isLoaded               bool
	version                Version
	changedAt              time.Time
	uncommittedExpiryCount int

	hasItems       atomic.Bool
	versionChanged atomic.Pointer[chan struct{}] // nil unless a caller waits for the next version
}

func newReplica(doneStatuses []string) *replica {
	const maxInitialVersion = 1 << 52 // so that JavaScript can hold a version as a number
	return &replica{
		lock:    semaphore.NewWeighted(exclusiveWeight),
		state:   newState(doneStatuses),
		version: Version(1 + rand.Uint64N(maxInitialVersion)),
	}
}

// replaceState installs a state, and releases the previous one.
func (r *replica) replaceState(st *state) {
	r.state.release()
	r.state = st
}

// publish follows every committed change to the state.
func (r *replica) publish(changedAt time.Time) {
	r.state.normalize()
	r.changedAt = changedAt
	r.hasItems.Store(r.state.itemCount > 0)
	r.advanceVersion()
}

func (r *replica) advanceVersion() {
	r.version++
	changed := r.versionChanged.Swap(nil)
	if changed != nil {
		close(*changed)
	}
}

// setUncommittedExpiryCount advances the version when reads start to show another expiry.
func (r *replica) setUncommittedExpiryCount(count int) {
	if count > r.uncommittedExpiryCount {
		r.advanceVersion()
	}
	r.uncommittedExpiryCount = count
}

// subscribe returns a channel that is closed at the next version. It needs the shared lock.
func (r *replica) subscribe() <-chan struct{} {
	r.versionChanged.CompareAndSwap(nil, new(make(chan struct{})))
	return *r.versionChanged.Load()
}

func (r *replica) withExclusiveLock(ctx context.Context, write func() error) error {
	if err := r.lock.Acquire(ctx, exclusiveWeight); err != nil {
		return err
	}
	defer r.lock.Release(exclusiveWeight)
	return write()
}

type readMode int

const (
	// readLatest catches up with the backend first.
	readLatest readMode = iota
	// readCached catches up only if the state is not loaded.
	readCached
	// readExclusive is readCached under the exclusive lock.
	readExclusive
)

// refresh catches up with the backend.
func (r *replica) refresh(ctx context.Context, source backend) error {
	return r.read(ctx, source, readLatest, func(*state) error { return nil })
}

// read calls visit on the state, and again on a reloaded state after a checkpoint fault.
func (r *replica) read(ctx context.Context, source backend, mode readMode, visit func(*state) error) error {
	for {
		err := r.tryRead(ctx, source, mode, visit)
		if !errors.Is(err, errCheckpointFault) {
			return err
		}
		if mode == readCached {
			mode = readLatest
		}
	}
}

func (r *replica) tryRead(ctx context.Context, source backend, mode readMode, visit func(*state) error) (err error) {
	weight := int64(sharedWeight)
	if mode == readExclusive {
		weight = exclusiveWeight
	}
	if err := r.lock.Acquire(ctx, weight); err != nil {
		return err
	}
	heldWeight := weight
	defer func() { r.lock.Release(heldWeight) }()

	var catchUp func(context.Context) error
	if mode == readLatest || !r.isLoaded || r.state.hasFault.Load() {
		catchUp, err = source.checkForChanges(ctx)
		if err != nil {
			return err
		}
	}
	if catchUp != nil {
		r.lock.Release(heldWeight)
		heldWeight = 0
		if err := r.lock.Acquire(ctx, exclusiveWeight); err != nil {
			return err
		}
		heldWeight = exclusiveWeight
		if err := catchUp(ctx); err != nil {
			return err
		}
		r.isLoaded = true
		source.startMaintenance(false)
		r.lock.Release(exclusiveWeight - weight)
		heldWeight = weight
	}
	return r.state.catchCheckpointFault(func() error { return visit(r.state) })
}
