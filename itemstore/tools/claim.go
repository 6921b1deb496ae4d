package tools

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/agentstorage/agentstorage/itemstore"
)

func (s *Set) claimItem(ctx context.Context, a *arguments, result object) (object, error) {
	filter, err := a.buildFilter()
	if err != nil {
		return nil, err
	}
	if filter.Status == a.patch.Status {
		return nil, invalidCallf(`"update.status" is the status that you ask for, so the item would not be marked as taken. Give it a new one, such as "in_progress".`)
	}
	item, err := s.store.Claim(ctx, itemstore.ClaimRequest{
		Filter:      filter,
		Patch:       a.buildPatch(),
		Sort:        a.query.Sort,
		Newest:      a.order == "newest",
		Lease:       cmp.Or(a.lease, s.defaultLease),
		Wait:        min(a.wait, s.maxWait),
		MaxAttempts: s.maxAttempts,
	})
	if noMatch, isNoMatch := errors.AsType[*itemstore.NoMatchError](err); isNoMatch {
		return s.addNoMatch(ctx, result, filter, noMatch), nil
	}
	if err != nil {
		return nil, err
	}
	if !s.isShared {
		s.leases.recordClaim(item)
	}

	result = result.addBool("claimed", true)
	if !a.includeData {
		return s.addWrittenSummary(result, item), nil
	}
	withData := s.addWrittenItem(slices.Clone(result), item, encodeItem(item))
	if s.fitsOutputCap(withData) {
		return withData, nil
	}
	return s.addWrittenSummary(result, item, `The data is over the output limit. Read it with store_get and "fields".`), nil
}

func (s *Set) addNoMatch(ctx context.Context, result object, filter itemstore.Filter, counts *itemstore.NoMatchError) object {
	result = result.addBool("claimed", false).addNull("item")
	if counts.Blocked+counts.Delayed+counts.Leased == 0 {
		return s.addEmptyResultHint(ctx, result, filter)
	}
	return result.addInt("blocked", counts.Blocked).addInt("delayed", counts.Delayed).addInt("leased", counts.Leased)
}
