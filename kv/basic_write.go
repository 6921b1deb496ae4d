package kv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/agentstorage/agentstorage"
)

// An orderedWrite is a Write that is applied one op at a time. No op is a Patch.
type orderedWrite struct {
	Write
	// commitIndex is the first op that changes what a reader sees.
	commitIndex int
	// uncommittedSegmentKeys are the segments above the head that earlier ops write.
	uncommittedSegmentKeys []string
}

// applyInOrder is Atomic.Write for a caller that holds the writer's lock.
func (e *basicEngine) applyInOrder(ctx context.Context, w orderedWrite) (bool, error) {
	for _, check := range w.If {
		part, err := e.getValue(ctx, check.Key)
		if err != nil || !check.Holds(part) {
			return false, err
		}
	}
	for i, op := range w.Ops {
		if err := e.lease.renewIfDue(ctx); err != nil {
			// Without the lease, the uncommitted keys may be another writer's.
			return false, classifyNonCommitError(err, i > w.commitIndex)
		}
		err := e.applyOp(ctx, op)
		if err == nil {
			continue
		}
		if i == w.commitIndex {
			err = e.classifyCommitError(ctx, op, err)
		} else {
			err = classifyNonCommitError(err, i > w.commitIndex)
		}
		if !errors.Is(err, agentstorage.ErrOutcomeUnknown) {
			e.removeUncommittedSegments(ctx, w.uncommittedSegmentKeys)
		}
		return false, err
	}
	return true, nil
}

func (e *basicEngine) applyOp(ctx context.Context, op Op) error {
	switch op.Kind {
	case Remove:
		return e.backend.RemoveItem(ctx, op.Key)
	case Move:
		value, found, err := e.backend.GetItem(ctx, op.Source)
		if err != nil {
			return err
		}
		if !found {
			return newMissingKeyError(op.Source)
		}
		if err := e.backend.SetItem(ctx, op.Key, value); err != nil {
			return err
		}
		return e.backend.RemoveItem(ctx, op.Source)
	}
	return e.backend.SetItem(ctx, op.Key, op.Value)
}

// removeUncommittedSegments serves other programs, which may read above the head.
func (e *basicEngine) removeUncommittedSegments(ctx context.Context, keys []string) {
	for _, key := range slices.Backward(keys) {
		if e.lease.renewIfDue(ctx) != nil || e.backend.RemoveItem(ctx, key) != nil {
			return
		}
	}
}

func classifyNonCommitError(err error, isAfterCommit bool) error {
	if isAfterCommit {
		return fmt.Errorf("%w: %w", agentstorage.ErrOutcomeUnknown, err)
	}
	return markNotCommitted(err)
}

// classifyCommitError reads back the key of a failed Set, since a store can
// apply a write and then lose its reply.
func (e *basicEngine) classifyCommitError(ctx context.Context, op Op, cause error) error {
	if errors.Is(cause, agentstorage.ErrOutcomeUnknown) {
		return cause
	}
	value, _, err := e.backend.GetItem(ctx, op.Key)
	mayArriveLater := ctx.Err() != nil || os.IsTimeout(cause) || errors.Is(cause, context.DeadlineExceeded)
	if err != nil || mayArriveLater || bytes.Equal(value, op.Value) {
		// Even a value that reads back is not known to be durable.
		return fmt.Errorf("%w: %w", agentstorage.ErrOutcomeUnknown, cause)
	}
	return cause
}

// markNotCommitted hides ErrOutcomeUnknown in the failure of a write that no
// reader sees. Whatever became of that key, the log is unchanged.
func markNotCommitted(err error) error {
	if errors.Is(err, agentstorage.ErrOutcomeUnknown) {
		return notCommittedError{err}
	}
	return err
}

type notCommittedError struct{ cause error }

func (e notCommittedError) Error() string {
	return "the log is unchanged; a preparatory write failed: " + e.cause.Error()
}

func (e notCommittedError) Is(target error) bool {
	return !errors.Is(target, agentstorage.ErrOutcomeUnknown) && errors.Is(e.cause, target)
}
