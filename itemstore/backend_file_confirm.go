package itemstore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/disk"
)

// confirmCommit is stage 5. AgentUse 0.15 checks for "lock" and then overwrites it,
// so it may have read items.json before our rename, and replace it after. A holder
// that overwrites "lock" later than this check reads what we committed.
func (b *fileBackend) confirmCommit(ctx context.Context, c fileCommit, committed disk.FileVersion) error {
	if b.heldLock.IsOwned() {
		return nil
	}
	err := b.heldLock.WaitForNextRelease(ctx)
	if err != nil {
		return newUnconfirmedError(err)
	}
	content, identity, err := b.readFile()
	if err != nil {
		return newUnconfirmedError(err)
	}
	if identity.version == committed || !identity.version.Exists() {
		return nil
	}
	actual, err := b.parseContent(content)
	if err != nil {
		return newUnconfirmedError(err)
	}
	return c.checkSurvival(actual.entries)
}

func newUnconfirmedError(cause error) error {
	return fmt.Errorf("%w: another program overwrote the lock during the write, and %w; read before trying again", agentstorage.ErrOutcomeUnknown, cause)
}

// checkSurvival compares the commit with items.json after one write by AgentUse,
// which changes at most one item. It returns nil if that write kept the commit,
// errConflict if it provably did not, and otherwise ErrOutcomeUnknown.
func (c fileCommit) checkSurvival(actualEntries []*entry) error {
	committed, actual := indexByID(c.entries), indexByID(actualEntries)
	changedOtherItem := false
	for _, e := range slices.Concat(c.entries, actualEntries) {
		_, isOurChange := c.previous[e.ID]
		changedOtherItem = changedOtherItem || !isOurChange && !isSameVersion(committed[e.ID], actual[e.ID])
	}
	// AgentUse may itself have made the same update or deletion, or have deleted
	// our new item. Those prove nothing, unless its one change is to another item.
	isKept, isLost := false, false
	for id, previous := range c.previous {
		isCommitted, isPrevious := isSameVersion(committed[id], actual[id]), isSameVersion(previous, actual[id])
		switch {
		case isCommitted && isPrevious:
		case previous == nil && actual[id] != nil, isCommitted && changedOtherItem:
			isKept = true
		case isPrevious && (previous != nil || changedOtherItem):
			isLost = true
		}
	}
	switch {
	case isKept && !isLost:
		return nil
	case isLost && !isKept:
		return errConflict
	}
	return newUnconfirmedError(errors.New("its result does not show whether it kept ours"))
}

func indexByID(entries []*entry) map[string]*entry {
	index := make(map[string]*entry, len(entries))
	for _, e := range entries {
		index[e.ID] = e
	}
	return index
}

// isSameVersion reports whether two entries of one ID, or their absence, are the same version.
func isSameVersion(a, b *entry) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.UpdatedAt.Equal(b.UpdatedAt) && a.Status == b.Status
}
