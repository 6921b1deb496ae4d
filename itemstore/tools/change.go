package tools

import (
	"context"
	"errors"
	"slices"

	"github.com/agentstorage/agentstorage/itemstore"
)

// A change is an update or a delete of one item.
type change struct {
	*arguments
	isDelete bool
	held     heldLease
}

func (s *Set) newChange(ctx context.Context, a *arguments, isDelete bool) (change, error) {
	held, err := s.findLease(ctx, a.id)
	return change{arguments: a, isDelete: isDelete, held: held}, err
}

// newUpsertChange returns the update that replaces an upsert of an item whose lease
// is remembered, since a create takes no token. Otherwise it returns a zero change.
func (s *Set) newUpsertChange(ctx context.Context, a *arguments) (change, error) {
	if !a.upsert {
		return change{}, nil
	}
	held, err := s.findLeaseByKey(ctx, a.key)
	if held.token == "" {
		return change{}, err
	}
	update := *a
	update.id = held.itemID
	return change{arguments: &update, held: held}, nil
}

// buildPatch leaves Data and Append nil unless they were given.
func (a *arguments) buildPatch() itemstore.Patch {
	patch := a.patch
	if a.data != nil {
		patch.Data = a.data
	}
	if a.appendData != nil {
		patch.Append = a.appendData
	}
	return patch
}

// getToken returns the caller's lease token, or else the remembered one.
func (c change) getToken() string {
	if c.conditions.leaseToken != "" || c.force && c.patch.Renew == 0 {
		return c.conditions.leaseToken
	}
	return c.held.token
}

func (c change) endsLease() bool {
	changesStatus := c.patch.Status != "" && c.patch.Status != c.held.status || slices.Contains(c.patch.Unset, "status")
	return c.isDelete || c.patch.Retry != "" || changesStatus
}

func (c change) buildOp() itemstore.Op {
	var conditions []itemstore.Condition
	if c.conditions.status != "" {
		conditions = append(conditions, itemstore.IfStatus(c.conditions.status))
	}
	if c.conditions.where != nil {
		conditions = append(conditions, itemstore.IfWhere(c.conditions.where))
	}
	if !c.conditions.updatedAt.IsZero() {
		conditions = append(conditions, itemstore.IfUpdatedAt(c.conditions.updatedAt))
	}
	if token := c.getToken(); token != "" {
		conditions = append(conditions, itemstore.IfLease(token))
	}
	if c.force {
		conditions = append(conditions, itemstore.Force())
	}
	if c.isDelete {
		return itemstore.DeleteOp(c.id, conditions...)
	}
	return itemstore.UpdateOp(c.id, c.buildPatch(), conditions...)
}

// commitChange commits c and adds its outcome to result.
func (s *Set) commitChange(ctx context.Context, c change, result object) (object, error) {
	outcomes, err := s.store.Batch(ctx, c.buildOp())
	if batchErr, isBatchErr := errors.AsType[*itemstore.BatchError](err); isBatchErr {
		err = batchErr.Err
	}
	if err != nil {
		return nil, s.describeChangeError(ctx, c, err)
	}
	return s.finishChange(result, c, outcomes[0].Item), nil
}

// finishChange updates the lease cache for a committed change, and adds its outcome to result.
func (s *Set) finishChange(result object, c change, item itemstore.Item) object {
	if c.isDelete {
		s.leases.recordChange(c.held, itemstore.Item{})
		return s.addBrowserURL(result.addString("id", item.ID).addBool("deleted", true), item.ID)
	}
	s.leases.recordChange(c.held, item)
	if c.upsert {
		result = result.addBool("existed", true)
	}
	return s.addWrittenSummary(result, item)
}

// describeChangeError reports the loss of a remembered lease as such, since the
// model did not send the token that failed.
func (s *Set) describeChangeError(ctx context.Context, c change, err error) *callError {
	if !errors.Is(err, itemstore.ErrStale) || c.held.token == "" || c.getToken() != c.held.token {
		return toCallError(err)
	}
	item, getErr := s.store.Get(ctx, c.id)
	if getErr != nil || c.held.isCurrentOn(item) {
		return toCallError(err)
	}
	return newCallError(err, "Your claim on this item expired or was taken away, and its status is now %.60q. Nothing was changed. "+
		"Another agent may have it: take new work with store_claim.", item.Status)
}
