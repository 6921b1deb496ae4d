package tools

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/agentstorage/agentstorage/itemstore"
)

// tokenRetention is how long a token is kept after its lease has expired. During
// that time the stale token makes the late agent's writes fail.
const tokenRetention = 24 * time.Hour

// A heldLease is a lease that a Set acquired. The zero value is no lease.
type heldLease struct {
	itemID, itemKey string
	token           string
	status          string // a change of status ends the lease
	attempt         int    // distinguishes it from later leases, whose tokens are hidden
	expiresAt       time.Time
}

func (l heldLease) isCurrentOn(item itemstore.Item) bool {
	return item.Lease != nil && item.Attempts == l.attempt
}

// A leaseCache holds the leases of one Set.
type leaseCache struct {
	mutex          sync.Mutex // guards the other fields
	byID           map[string]heldLease
	keys           map[string]bool // includes the item key of each lease in byID
	sweepThreshold int
}

// findLease returns the remembered lease on the item with an ID or a key. The
// store resolves a key, since an ID takes precedence and a key can be reused.
func (s *Set) findLease(ctx context.Context, idOrKey string) (heldLease, error) {
	lease, isKnownKey := s.leases.getLease(idOrKey)
	if lease.token != "" || !isKnownKey {
		return lease, nil
	}
	item, err := s.store.Get(ctx, idOrKey)
	if err != nil && !errors.Is(err, itemstore.ErrNotFound) {
		return heldLease{}, err
	}
	lease, _ = s.leases.getLease(item.ID)
	return lease, nil
}

// findLeaseByKey is findLease for the key of an upsert, which never matches an ID.
func (s *Set) findLeaseByKey(ctx context.Context, key string) (heldLease, error) {
	if _, isKnownKey := s.leases.getLease(key); !isKnownKey || key == "" {
		return heldLease{}, nil
	}
	page, err := s.store.List(ctx, itemstore.Query{Filter: itemstore.Filter{Key: key}})
	if err != nil || len(page.Items) == 0 {
		return heldLease{}, err
	}
	lease, _ := s.leases.getLease(page.Items[0].ID)
	return lease, nil
}

func (c *leaseCache) getLease(id string) (lease heldLease, isKnownKey bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.byID[id], c.keys[id]
}

// recordClaim remembers the lease of a claimed item.
func (c *leaseCache) recordClaim(item itemstore.Item) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if item.Lease == nil {
		delete(c.byID, item.ID)
		return
	}
	if len(c.keys) >= c.sweepThreshold || len(c.byID) >= c.sweepThreshold {
		c.removeExpired(item.UpdatedAt)
	}
	c.byID[item.ID] = heldLease{item.ID, item.Key, item.Lease.Token, item.Status, item.Attempts, item.Lease.ExpiresAt}
	c.keys[item.Key] = true
}

func (c *leaseCache) removeExpired(now time.Time) {
	maps.DeleteFunc(c.byID, func(_ string, lease heldLease) bool { return now.Sub(lease.expiresAt) > tokenRetention })
	c.keys = map[string]bool{}
	for _, lease := range c.byID {
		c.keys[lease.itemKey] = true
	}
	c.sweepThreshold = 2*len(c.byID) + 16
}

// recordChange updates or forgets the lease that was held when a change began.
// changed is the resulting item, or the zero Item after a delete.
func (c *leaseCache) recordChange(lease heldLease, changed itemstore.Item) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	switch {
	case lease.token == "" || c.byID[lease.itemID].token != lease.token:
	case lease.isCurrentOn(changed):
		lease.status, lease.expiresAt = changed.Status, changed.Lease.ExpiresAt
		c.byID[lease.itemID] = lease
	default:
		delete(c.byID, lease.itemID)
	}
}
