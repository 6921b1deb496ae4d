package itemstore

import (
	"fmt"
	"time"

	"github.com/agentstorage/agentstorage/internal/base"
)

// A Condition guards an update or a delete. An empty one is ErrInvalid.
type Condition struct {
	// describeMismatch returns why the condition does not hold, or "".
	describeMismatch func(*storedItem) string
	err              error
	dataKeys         []string // that describeMismatch reads

	hasLeaseToken, isForced bool
}

// IfStatus holds if the item has this status.
func IfStatus(status string) Condition {
	if status == "" {
		return Condition{err: base.Invalidf("the status in a condition is empty")}
	}
	status = toValidUTF8(status)
	return Condition{describeMismatch: func(item *storedItem) string {
		if item.Status == status {
			return ""
		}
		return fmt.Sprintf("its status is %.60q, not %.60q", item.Status, status)
	}}
}

// IfWhere holds if the item's data matches, as with Filter.Where.
func IfWhere(where map[string]any) Condition {
	if len(where) == 0 {
		return Condition{err: base.Invalidf("the where in a condition is empty")}
	}
	predicates, err := compileWhere(where)
	dataKeys := make([]string, len(predicates))
	for i := range predicates {
		dataKeys[i] = predicates[i].key
	}
	return Condition{err: err, dataKeys: dataKeys, describeMismatch: func(item *storedItem) string {
		failed := findFailedPredicate(item.Data, predicates)
		if failed == nil {
			return ""
		}
		return fmt.Sprintf("its data has another value for %.60q, or none", failed.key)
	}}
}

// IfUpdatedAt holds if the item was last changed at exactly updatedAt.
func IfUpdatedAt(updatedAt time.Time) Condition {
	if updatedAt.IsZero() {
		return Condition{err: base.Invalidf("the time in a condition is empty")}
	}
	return Condition{describeMismatch: func(item *storedItem) string {
		if item.UpdatedAt.Equal(updatedAt) {
			return ""
		}
		return fmt.Sprintf("it was updated at %s, not %s", FormatTime(item.UpdatedAt), FormatTime(updatedAt))
	}}
}

// IfLease holds if token is the token of the item's current lease.
func IfLease(token string) Condition {
	if token == "" {
		return Condition{err: base.Invalidf("the lease token in a condition is empty")}
	}
	tokenHash := hashToken(token)
	return Condition{hasLeaseToken: true, describeMismatch: func(item *storedItem) string {
		if item.lease != nil && item.lease.tokenHash == tokenHash {
			return ""
		}
		return "that lease has ended, or was never on this item"
	}}
}

// Force allows ending a lease without its token, and deleting an unfinished blocker.
func Force() Condition {
	return Condition{isForced: true, describeMismatch: func(*storedItem) string { return "" }}
}

// A conditionSet is the validated conditions of one operation.
type conditionSet struct {
	conditions []Condition
	dataKeys   []string

	hasLeaseToken, isForced bool
}

func newConditionSet(conditions []Condition) (conditionSet, error) {
	set := conditionSet{conditions: conditions}
	for _, condition := range conditions {
		if condition.err != nil {
			return set, condition.err
		}
		if condition.describeMismatch == nil {
			return set, base.Invalidf("a condition is empty")
		}
		set.hasLeaseToken = set.hasLeaseToken || condition.hasLeaseToken
		set.isForced = set.isForced || condition.isForced
		set.dataKeys = append(set.dataKeys, condition.dataKeys...)
	}
	return set, nil
}

func (s conditionSet) checkItem(item *storedItem) error {
	for _, condition := range s.conditions {
		mismatch := condition.describeMismatch(item)
		if mismatch != "" {
			return fmt.Errorf("%w: %s", ErrStale, mismatch)
		}
	}
	return nil
}

// checkMayEndLease is for an item that has passed checkItem.
func (s conditionSet) checkMayEndLease(item *storedItem) error {
	if item.lease == nil || s.hasLeaseToken || s.isForced {
		return nil
	}
	return fmt.Errorf("%w until %s; give the lease's token, or wait until it ends", ErrLeased, FormatTime(item.lease.ExpiresAt))
}
