package itemstore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/agentstorage/agentstorage/internal/base"
)

// A Draft is an item to create.
type Draft struct {
	// ParentID is any text. The key of an earlier create in the same batch is replaced by its ID.
	Type, Status, Title, ParentID string
	Tags                          []string
	// Data is anything that encodes to a JSON object (json.RawMessage too), or nil.
	Data any
	// Key, if not empty, makes the create idempotent: while an item with this key
	// exists, that item is returned instead. It must be UTF-8.
	Key string
	// Upsert applies the draft to the existing item with Key, as a Patch.
	Upsert bool
	// Priority orders claims, highest first. It must fit in an int32.
	Priority int
	// BlockedBy lists the IDs or keys of existing items. A claim skips this item
	// until each of them has one of the [DoneStatuses].
	BlockedBy []string
	// NotBefore is the time until which a claim skips the item.
	NotBefore time.Time
}

// An Op is one operation of a batch.
type Op struct {
	kind       operationKind
	draft      *Draft
	patch      *Patch
	filter     *Filter
	id         string
	conditions []Condition
}

// CreateOp is Create in a batch.
func CreateOp(draft Draft) Op { return Op{kind: operationCreate, draft: &draft} }

// UpdateOp is Update in a batch.
func UpdateOp(id string, patch Patch, conditions ...Condition) Op {
	return Op{kind: operationUpdate, id: id, patch: &patch, conditions: slices.Clone(conditions)}
}

// UpdateManyOp is UpdateMany in a batch.
func UpdateManyOp(filter Filter, patch Patch) Op {
	return Op{kind: operationUpdateMany, filter: &filter, patch: &patch}
}

// DeleteOp is Delete in a batch.
func DeleteOp(id string, conditions ...Condition) Op {
	return Op{kind: operationDelete, id: id, conditions: slices.Clone(conditions)}
}

// A Result is the outcome of an Op.
type Result struct {
	// Item is the item after the operation, or before a delete. If its data is over
	// 16 KiB and a later operation returns the same item, Data is nil.
	Item Item
	// Existed reports that a create found an item with its Key.
	Existed bool
	// Counts replaces Item for UpdateManyOp, and is otherwise nil.
	Counts *UpdateCounts
}

// UpdateCounts is the result of UpdateMany.
type UpdateCounts struct {
	Matched int `json:"matched"`
	Updated int `json:"updated"` // matches that the patch changed
	Leased  int `json:"leased"`  // matches that were skipped
}

// Create adds an item.
func (s *Store) Create(ctx context.Context, draft Draft) (Item, error) {
	result, err := s.executeOp(ctx, CreateOp(draft))
	return result.Item, err
}

// CreateOrGet is Create, and also reports whether draft.Key found an existing item.
func (s *Store) CreateOrGet(ctx context.Context, draft Draft) (item Item, existed bool, err error) {
	result, err := s.executeOp(ctx, CreateOp(draft))
	return result.Item, result.Existed, err
}

// Update patches an item, or returns ErrNotFound, ErrStale or ErrLeased. A patch
// that changes nothing writes nothing and keeps UpdatedAt.
func (s *Store) Update(ctx context.Context, id string, patch Patch, conditions ...Condition) (Item, error) {
	result, err := s.executeOp(ctx, UpdateOp(id, patch, conditions...))
	return result.Item, err
}

// UpdateMany patches every match of a non-empty filter in one commit, except leased items.
func (s *Store) UpdateMany(ctx context.Context, filter Filter, patch Patch) (UpdateCounts, error) {
	result, err := s.executeOp(ctx, UpdateManyOp(filter, patch))
	if err != nil {
		return UpdateCounts{}, err
	}
	return *result.Counts, nil
}

// Delete removes an item, or returns ErrNotFound, ErrStale, ErrLeased or ErrBlocking.
func (s *Store) Delete(ctx context.Context, id string, conditions ...Condition) error {
	_, err := s.executeOp(ctx, DeleteOp(id, conditions...))
	return err
}

func (s *Store) executeOp(ctx context.Context, op Op) (Result, error) {
	results, err := s.Batch(ctx, op)
	if err == nil {
		return results[0], nil
	}
	if batchErr, ok := errors.AsType[*BatchError](err); ok {
		err = batchErr.Err
	}
	return Result{}, err
}

// Batch commits ops together or not at all. Each sees the effects of those before
// it. The failure of an op is a *BatchError.
func (s *Store) Batch(ctx context.Context, ops ...Op) ([]Result, error) {
	operations := make(batch, len(ops))
	request := &commitRequest{execute: operations.execute, onlyDeletes: true}
	for i, op := range ops {
		if err := operations[i].compile(op); err != nil {
			return nil, &BatchError{Index: i, Err: err}
		}
		request.mayCreate = request.mayCreate || op.kind == operationCreate
		request.onlyDeletes = request.onlyDeletes && op.kind == operationDelete
		request.weight += operations[i].estimateWeight()
	}
	if err := s.write(ctx, request); err != nil {
		return nil, err
	}
	return operations.copyResults(), nil
}

// Prune deletes the matches of a non-empty filter that were last updated more than
// olderThan ago (0 for any age), except leased items and unfinished blockers. It
// returns their number, and then erases them as Compact does where it can.
func (s *Store) Prune(ctx context.Context, filter Filter, olderThan time.Duration) (int, error) {
	compiled, err := filter.compile()
	switch {
	case err != nil:
		return 0, err
	case filter.isEmpty():
		return 0, base.Invalidf("pruning needs a filter; to remove every item, reset the store")
	case olderThan < 0:
		return 0, base.Invalidf("olderThan must be >= 0, got %v", olderThan)
	}
	var pruned []*entry
	err = s.write(ctx, &commitRequest{weight: defaultRequestWeight, onlyDeletes: true, execute: func(tx *transaction) error {
		bounded, cutoff := *compiled, tx.now.Add(-olderThan)
		if olderThan > 0 && (bounded.before.IsZero() || cutoff.Before(bounded.before)) {
			bounded.before = cutoff
		}
		pruned = pruned[:0]
		for _, at := range tx.findLocations(&bounded, tx.now) {
			item := at.viewItem()
			if item.lease == nil && !tx.isUnfinishedBlocker(item) {
				pruned = append(pruned, at.loadEntry())
			}
		}
		for _, old := range pruned {
			tx.deleteItem(old)
		}
		return nil
	}})
	if err != nil || len(pruned) == 0 {
		return 0, err
	}
	err = s.Compact(ctx)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		s.logger.Warn("itemstore: pruned items stay in the log until the next compaction", "error", err)
	}
	return len(pruned), nil
}

// Compact rewrites the log now, so that it no longer contains deleted items or
// overwritten data. It returns errors.ErrUnsupported on a three-method backend.
func (s *Store) Compact(ctx context.Context) error {
	if err := s.beginWrite(ctx); err != nil {
		return err
	}
	defer s.closeGuard.Release()
	return retryOnConflict(ctx, func() error { return s.backend.compact(ctx) })
}

// Reset removes every item, even from a corrupt store; see Lazy.
func (s *Store) Reset(ctx context.Context) error {
	if err := s.beginWrite(ctx); err != nil {
		return err
	}
	defer s.closeGuard.Release()
	return retryOnConflict(ctx, func() error {
		return s.withWriteLocks(ctx, func() error { return s.backend.reset(ctx) })
	})
}
