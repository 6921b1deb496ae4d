package kv

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/syncutil"
	"github.com/agentstorage/agentstorage/kv/internal/layout"
)

const (
	// doorTimeout is how long a closed door blocks other writers without a lease.
	doorTimeout = 250 * time.Millisecond
	// leaseTimeout is how long a lease lasts without renewal.
	leaseTimeout = 10 * time.Second
)

// A leaseLock excludes other processes using only get, set and remove. It is
// Lamport's splitter, with a lease for its winner:
//
//  1. Set the candidate key to a new token.
//  2. Give up if the door key or the lease key is set and has not expired.
//  3. Set the door key.
//  4. Give up unless the candidate key still holds the token.
//  5. Set the lease key.
//
// Of two writers, the later candidate either fails the earlier one's step 4, or
// finds the door closed. When both give up, nobody would open the door, so it
// expires after doorTimeout; a winner that takes longer than that over steps 3
// to 5 repeats step 4. The holder removes the door and then the lease.
//
// A key expires when a writer has seen it unchanged for its timeout. Nothing
// stops a single write that is delayed for longer than leaseTimeout.
type leaseLock struct {
	log     *log
	backend Backend

	doorTimer, leaseTimer idleTimer

	token       string // empty unless the lease is held
	leaseValue  string
	renewalTime time.Time // taken before leaseValue was written
	// removesCandidate makes the next release leave no key.
	removesCandidate bool
}

func (l *leaseLock) isHeld() bool { return l.token != "" }

func (l *leaseLock) acquire(ctx context.Context) error {
	start := time.Now()
	backoff := syncutil.Backoff{Initial: time.Millisecond, Max: 50 * time.Millisecond}
	for isOpen := true; ; {
		if isOpen {
			if err := l.tryAcquire(ctx); err != nil || l.isHeld() {
				return err
			}
		}
		if time.Since(start) > l.log.lockTimeout {
			return l.log.newLockTimeoutError()
		}
		err := backoff.Wait(ctx)
		if err == nil {
			// A waiter that set the candidate key could fail the holder's step 4.
			isOpen, err = l.isOpen(ctx)
		}
		if err != nil {
			return err
		}
	}
}

func (l *leaseLock) tryAcquire(ctx context.Context) error {
	token := rand.Text()
	if err := l.setKey(ctx, layout.LockCandidate, token); err != nil {
		return err
	}
	isOpen, err := l.isOpen(ctx)
	if err != nil || !isOpen {
		return err
	}
	ctx, cancel := withGracePeriod(ctx)
	defer cancel()
	doorTime := time.Now()
	if err := l.setKey(ctx, layout.LockDoor, token); err != nil {
		return err
	}
	isWinner, err := l.hasValue(ctx, layout.LockCandidate, token)
	if err != nil || !isWinner {
		return err
	}
	if err := l.writeLease(ctx); err != nil {
		return err
	}
	if time.Since(doorTime) >= doorTimeout {
		isWinner, err = l.hasValue(ctx, layout.LockCandidate, token)
	}
	if isWinner {
		l.token = token
	}
	return err
}

// isOpen is step 2. The door is read first, since the lease is set after it.
func (l *leaseLock) isOpen(ctx context.Context) (bool, error) {
	isDoorOpen, err := l.isAbsentOrExpired(ctx, layout.LockDoor, &l.doorTimer, doorTimeout)
	if err != nil {
		return false, err
	}
	isLeaseFree, err := l.isAbsentOrExpired(ctx, layout.LockLease, &l.leaseTimer, leaseTimeout)
	return isDoorOpen && isLeaseFree, err
}

func (l *leaseLock) isAbsentOrExpired(ctx context.Context, suffix string, timer *idleTimer, timeout time.Duration) (bool, error) {
	readTime := time.Now()
	value, found, err := l.backend.GetItem(ctx, l.log.prefix+suffix)
	if err != nil {
		return false, err
	}
	return !found || timer.measureIdleTime(value, readTime) >= timeout, nil
}

// renewIfDue precedes each write under the lease, and fails if that is lost.
func (l *leaseLock) renewIfDue(ctx context.Context) error {
	lastRenewalTime := l.renewalTime
	if !l.isHeld() || time.Since(lastRenewalTime) < leaseTimeout/4 {
		return nil
	}
	isOwner, err := l.hasValue(ctx, layout.LockLease, l.leaseValue)
	if isOwner {
		err = l.writeLease(ctx)
	}
	if isOwner && err == nil && time.Since(lastRenewalTime) >= leaseTimeout {
		isOwner, err = l.hasValue(ctx, layout.LockCandidate, l.token)
	}
	if isOwner && err == nil {
		return nil
	}
	// No later call may take the lease for renewed.
	l.leaseValue, l.renewalTime = "", time.Time{}
	if err != nil {
		return err
	}
	return fmt.Errorf("%w: the lease on prefix %q was not renewed within %v, and another process took it",
		agentstorage.ErrLocked, l.log.prefix, leaseTimeout)
}

// release cannot fail, since a lease that stays in the store expires.
func (l *leaseLock) release(ctx context.Context) {
	ctx, cancel := withGracePeriod(ctx)
	defer cancel()
	suffixes := []string{layout.LockDoor, layout.LockLease}
	if l.removesCandidate {
		suffixes = []string{layout.LockCandidate, layout.LockDoor, layout.LockLease}
	}
	for _, suffix := range suffixes {
		if l.renewIfDue(ctx) != nil {
			break
		}
		_ = l.backend.RemoveItem(ctx, l.log.prefix+suffix)
	}
	// If the lease does stay, this handle need not wait for it.
	l.leaseTimer = idleTimer{value: l.leaseValue, firstSeen: time.Now().Add(-leaseTimeout)}
	l.token, l.removesCandidate = "", false
}

func (l *leaseLock) writeLease(ctx context.Context) error {
	l.leaseValue = rand.Text()
	l.renewalTime = time.Now()
	return l.setKey(ctx, layout.LockLease, l.leaseValue)
}

func (l *leaseLock) setKey(ctx context.Context, suffix, value string) error {
	return l.backend.SetItem(ctx, l.log.prefix+suffix, []byte(value))
}

func (l *leaseLock) hasValue(ctx context.Context, suffix, expected string) (bool, error) {
	value, found, err := l.backend.GetItem(ctx, l.log.prefix+suffix)
	return err == nil && found && string(value) == expected, err
}
