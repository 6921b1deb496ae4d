package itemstore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"math/rand/v2"
	"time"

	"github.com/agentstorage/agentstorage/internal/base"
)

const defaultFailStatus = "failed"

// A storedLease has a hash in place of the token, so that neither the store's
// files nor an export reveal the token.
type storedLease struct {
	Lease
	tokenHash string
	fallback  string // the item's status after the lease expires
}

// A storedClaim is what a retry needs to know of the claim that it ends. Zero
// fields take their defaults.
type storedClaim struct {
	PreviousStatus string `json:"from"`
	MaxAttempts    int    `json:"maxAttempts"`
	FailStatus     string `json:"failStatus"`
}

func hashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:16])
}

// Renew makes a lease end duration from now, or returns ErrStale.
func (s *Store) Renew(ctx context.Context, id, token string, duration time.Duration) (Item, error) {
	if duration <= 0 {
		return Item{}, base.Invalidf("the duration of a renewed lease must be > 0, got %v", duration)
	}
	return s.Update(ctx, id, Patch{Renew: duration}, IfLease(token))
}

// Retry ends a claim, leased or not, as a failure and records cause in the history.
// The item returns to its earlier status and is delayed by [RetryBackoff]. At the
// claim's MaxAttempts consecutive failures it goes to FailStatus instead.
//
// It returns ErrNotClaimed if the item has no claim, and ErrLeased as Update does.
func (s *Store) Retry(ctx context.Context, id, cause string, conditions ...Condition) (Item, error) {
	return s.Update(ctx, id, Patch{Retry: cmp.Or(cause, "retry")}, conditions...)
}

type retryPolicy struct {
	maxAttempts            int
	initialDelay, maxDelay time.Duration
}

// getFailureStatus returns the status of a claimed item after its next failure, and
// whether that failure is the last.
func (p retryPolicy) getFailureStatus(item *storedItem) (status string, isFinal bool) {
	if item.claim == nil { // a lease from format version 1
		return item.lease.fallback, false
	}
	if item.Failures+1 >= cmp.Or(item.claim.MaxAttempts, p.maxAttempts) {
		return cmp.Or(item.claim.FailStatus, defaultFailStatus), true
	}
	return item.claim.PreviousStatus, false
}

func (p retryPolicy) computeDelay(failureCount int) time.Duration {
	delay, doublingCount := p.maxDelay, max(0, failureCount-1)
	if p.initialDelay <= p.maxDelay>>doublingCount {
		delay = p.initialDelay << doublingCount
	}
	return delay - rand.N(delay/2+1).Truncate(time.Millisecond)
}

// expireLeases ends the leases that have expired. The result does not depend on
// when it runs, so a read that cannot commit it shows what a later commit stores.
func (tx *transaction) expireLeases() {
	for _, old := range tx.findExpiredLeases(tx.now) {
		next := old.storedItem
		next.Status, next.lease, next.claim = old.lease.fallback, nil, nil
		next.Failures++
		next.UpdatedAt = getNextUpdateTime(old.UpdatedAt, old.lease.ExpiresAt)
		next.addEvent(Event{At: next.UpdatedAt, By: old.lease.Holder, From: old.Status, To: next.Status, Note: "lease expired"})
		tx.replaceItem(old, &next, nil)
	}
	tx.normalize()
}
