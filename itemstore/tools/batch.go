package tools

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/agentstorage/agentstorage/itemstore"
)

func (s *Set) applyBatch(ctx context.Context, a *arguments, result object) (object, error) {
	ops := make([]itemstore.Op, len(a.operations))
	changes := make([]change, len(a.operations))
	builder := batchBuilder{Set: s, endedTokens: map[string]bool{}, upsertedIDs: map[string]string{}}
	for index, operation := range a.operations {
		var err error
		ops[index], changes[index], err = builder.buildOperation(ctx, operation)
		if err != nil {
			return nil, newOperationError(index, operation, toCallError(err))
		}
	}
	outcomes, err := s.store.Batch(ctx, ops...)
	if batchErr, isBatchErr := errors.AsType[*itemstore.BatchError](err); isBatchErr {
		index := batchErr.Index
		return nil, newOperationError(index, a.operations[index], s.describeChangeError(ctx, changes[index], batchErr.Err))
	}
	if err != nil {
		return nil, err
	}

	rows := make([]object, len(outcomes))
	for index, outcome := range outcomes {
		row := newObject().addString("op", a.operations[index].operationName)
		switch c := changes[index]; {
		case c.arguments != nil:
			outcomes[index].Existed = c.upsert
			rows[index] = s.finishChange(row, c, outcome.Item)
		case outcome.Counts != nil:
			rows[index] = addUpdateCounts(row, outcome.Counts)
		default:
			rows[index] = s.addCreatedItem(row, outcome.Item, outcome.Existed)
		}
	}
	result = result.addInt("count", len(rows))
	detailed := slices.Clone(result).addObjects("results", rows)
	if !a.brief && s.fitsOutputCap(detailed) {
		return detailed, nil
	}
	return result.addObjects("results", buildIDRows(outcomes)), nil
}

// A batchBuilder converts the operations of one batch, in order.
type batchBuilder struct {
	*Set
	endedTokens map[string]bool // the leases that earlier operations end
	// upsertedIDs has the key of each upsert that was converted to an update, which
	// the store does not resolve as a parentId.
	upsertedIDs map[string]string
}

// buildOperation returns a zero change unless the store's operation is an update or a delete.
func (b batchBuilder) buildOperation(ctx context.Context, a *arguments) (itemstore.Op, change, error) {
	a.patch.ParentID = cmp.Or(b.upsertedIDs[a.patch.ParentID], a.patch.ParentID)
	switch a.operationName {
	case createOperation:
		return b.buildCreate(ctx, a)
	case updateManyOperation:
		filter, err := a.buildFilter()
		return itemstore.UpdateManyOp(filter, a.buildPatch()), change{}, err
	}
	c, err := b.newChange(ctx, a, a.operationName == deleteOperation)
	if b.endedTokens[c.held.token] {
		c.held = heldLease{}
	}
	b.endedTokens[c.held.token] = c.endsLease()
	return c.buildOp(), c, err
}

func (b batchBuilder) buildCreate(ctx context.Context, a *arguments) (itemstore.Op, change, error) {
	draft, err := a.buildDraft()
	if err != nil {
		return itemstore.Op{}, change{}, err
	}
	c, err := b.newUpsertChange(ctx, a)
	if c.held.token == "" || b.endedTokens[c.held.token] {
		delete(b.upsertedIDs, a.key)
		return itemstore.CreateOp(draft), change{}, err
	}
	b.endedTokens[c.held.token] = c.endsLease()
	b.upsertedIDs[a.key] = c.id
	return c.buildOp(), c, nil
}

func addUpdateCounts(row object, counts *itemstore.UpdateCounts) object {
	return row.addInt("matched", counts.Matched).addInt("updated", counts.Updated).addInt("leased", counts.Leased)
}

// buildIDRows returns the results of a brief batch, or of one whose summaries are over the output cap.
func buildIDRows(outcomes []itemstore.Result) []object {
	rows := make([]object, len(outcomes))
	for index, outcome := range outcomes {
		switch {
		case outcome.Counts != nil:
			rows[index] = addUpdateCounts(newObject(), outcome.Counts)
		case outcome.Existed:
			rows[index] = newObject().addString("id", outcome.Item.ID).addBool("existed", true)
		default:
			rows[index] = newObject().addString("id", outcome.Item.ID)
		}
	}
	return rows
}

func newOperationError(index int, operation *arguments, cause *callError) error {
	err := newCallError(&itemstore.BatchError{Index: index, Err: cause.cause}, "operations[%d] failed, so none was applied: %s", index, cause.message)
	err.addDetails = func(result object) object {
		result = result.addInt("index", index)
		if isMismatch(cause) {
			result = result.addString("id", operation.id).addBool("matched", false)
		}
		return result
	}
	return err
}
