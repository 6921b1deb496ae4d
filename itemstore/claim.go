package itemstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/itemstore/internal/bitset"
)

// A ClaimRequest takes one item and changes its status.
type ClaimRequest struct {
	Filter Filter
	Patch  Patch // needs a Status
	// Sort, as in Query, replaces the order by descending priority.
	Sort string
	// Newest breaks ties toward the newest match instead of the oldest.
	Newest bool
	// Lease, if not zero, returns the item to its earlier status after this long.
	Lease time.Duration
	// MaxAttempts (default 5) is the number of consecutive failures, by lease expiry
	// or Retry, that sends the item to FailStatus (default "failed") instead.
	MaxAttempts int
	FailStatus  string
	// Wait is how long to wait for a match before ErrNoMatch.
	Wait time.Duration
}

// Claim takes the match with the highest priority, or returns a *NoMatchError. It
// skips items that are leased, blocked or delayed, or already have the new status.
// With a Lease, MaxAttempts or FailStatus, it also skips items that have the
// FailStatus, unless its filter names a status.
func (s *Store) Claim(ctx context.Context, request ClaimRequest) (Item, error) {
	claim, err := request.compile()
	if err != nil {
		return Item{}, err
	}
	deadline := time.Now().Add(request.Wait)
	for {
		err := s.write(ctx, &commitRequest{weight: defaultRequestWeight, execute: claim.execute})
		if err == nil {
			return claim.copyResult(), nil
		}
		if !errors.Is(err, ErrNoMatch) || !time.Now().Before(deadline) {
			return Item{}, err
		}
		// Waiting only reads, so idle workers do not contend for the write lock.
		if err := s.waitForCandidate(ctx, claim, deadline); err != nil {
			return Item{}, err
		}
	}
}

// waitForCandidate returns nil once claim has a candidate, or a *NoMatchError at deadline.
func (s *Store) waitForCandidate(ctx context.Context, claim *compiledClaim, deadline time.Time) error {
	return s.waitUntil(ctx, deadline, func(st *state, now time.Time) (isDone bool, recheckAt time.Time, err error) {
		if claim.findCandidate(st, now) != nil {
			return true, time.Time{}, nil
		}
		if !time.Now().Before(deadline) {
			return true, time.Time{}, claim.countUnready(st, now)
		}
		return false, st.findNextDelayEnd(now), nil
	})
}

// A compiledClaim is a validated ClaimRequest.
type compiledClaim struct {
	filter           *compiledFilter
	patch            *compiledPatch
	order            sortOrder
	skippedStatuses  []string
	leaseDuration    time.Duration
	maxAttempts      int
	failStatus       string
	token, tokenHash string

	result *entry
}

func (r *ClaimRequest) validate() error {
	switch {
	case r.Patch.Status == "":
		return base.Invalidf("a claim needs a new status for the item")
	case toValidUTF8(r.Patch.Status) == toValidUTF8(r.Filter.Status):
		return base.Invalidf("a claim must change the status, but %.60q is both the one to find and the new one", r.Patch.Status)
	case r.Patch.Renew != 0 || r.Patch.Retry != "":
		return base.Invalidf("the patch of a claim cannot have Renew or Retry")
	case r.Lease < 0:
		return base.Invalidf("ClaimRequest.Lease must be >= 0, got %v", r.Lease)
	case r.Wait < 0:
		return base.Invalidf("ClaimRequest.Wait must be >= 0, got %v", r.Wait)
	case r.MaxAttempts < 0:
		return base.Invalidf("ClaimRequest.MaxAttempts must be >= 0, got %d", r.MaxAttempts)
	}
	return nil
}

func (r *ClaimRequest) compile() (claim *compiledClaim, err error) {
	if err := r.validate(); err != nil {
		return nil, err
	}
	claim = &compiledClaim{leaseDuration: r.Lease, maxAttempts: r.MaxAttempts, failStatus: toValidUTF8(r.FailStatus)}
	if r.Lease > 0 {
		claim.token = rand.Text()
		claim.tokenHash = hashToken(claim.token)
	}
	if r.Filter.Status == "" {
		claim.skippedStatuses = []string{toValidUTF8(r.Patch.Status)}
	}
	limitsAttempts := r.Lease > 0 || r.MaxAttempts > 0 || r.FailStatus != ""
	if limitsAttempts && r.Filter.Status == "" && len(r.Filter.Statuses) == 0 {
		// Otherwise an item that has used up its attempts would be claimed forever.
		claim.skippedStatuses = append(claim.skippedStatuses, cmp.Or(claim.failStatus, defaultFailStatus))
	}
	claim.order, err = parseSortOrder(cmp.Or(r.Sort, "-priority"))
	if err != nil {
		return nil, err
	}
	claim.order.prefersNewest = r.Newest
	claim.filter, err = r.Filter.compile()
	if err != nil {
		return nil, err
	}
	claim.filter.isReadyOnly = false // findCandidate checks it, and countUnready must not
	claim.patch, err = r.Patch.compile()
	return claim, err
}

func (c *compiledClaim) findCandidate(st *state, now time.Time) *entry {
	var candidates []*sortedRow
	for _, t := range st.tables {
		plan := st.planQuery(t, c.filter, now)
		plan.requireReady(now)
		for _, status := range c.skippedStatuses {
			plan.exclude(t.findEqual(fieldStatus, status))
		}
		candidates = append(candidates, plan.selectFirst(&c.order, c.filter.status)...)
	}
	if len(candidates) == 0 {
		return nil
	}
	return slices.MinFunc(candidates, c.order.compareRows).loadEntry()
}

func (c *compiledClaim) countUnready(st *state, now time.Time) error {
	var counts NoMatchError
	for _, t := range st.tables {
		leased, blocked := t.findEqual(fieldLeased, ""), t.getBlockedSlots()
		delayed := selectDelayed(t, now)
		plan := st.planQuery(t, c.filter, now)
		plan.require(bitset.Union(leased, blocked, delayed))
		unready := plan.selectAll().Clone()
		counts.Leased += unready.CountCommon(leased)
		unready.Subtract(leased)
		for _, status := range c.skippedStatuses {
			unready.Subtract(t.findEqual(fieldStatus, status))
		}
		blockedCount := unready.CountCommon(blocked)
		counts.Blocked += blockedCount
		counts.Delayed += unready.Len() - blockedCount
	}
	return &counts
}

func (c *compiledClaim) execute(tx *transaction) error {
	old := c.findCandidate(tx.state, tx.now)
	if old == nil {
		return c.countUnready(tx.state, tx.now)
	}
	next := old.storedItem
	appliedData, err := tx.applyPatch(&next, c.patch)
	if err != nil {
		return err
	}
	if old.claim != nil { // the earlier claim, which had no lease, has succeeded
		next.Failures = 0
	}
	next.claim = &storedClaim{PreviousStatus: old.Status, MaxAttempts: c.maxAttempts, FailStatus: c.failStatus}
	if c.leaseDuration > 0 {
		fallback, _ := tx.retryPolicy.getFailureStatus(&next)
		next.lease = &storedLease{Holder: tx.agent, ExpiresAt: tx.now.Add(c.leaseDuration), tokenHash: c.tokenHash, fallback: fallback}
		next.Attempts++
	}
	c.result, err = tx.reviseItem(old, &next, appliedData, c.patch.note)
	return err
}

func (c *compiledClaim) copyResult() Item {
	item := c.result.copyItem()
	if item.Lease != nil {
		item.Lease.Token = c.token
	}
	return item
}
