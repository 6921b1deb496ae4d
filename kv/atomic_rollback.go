package kv

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/agentstorage/agentstorage/driver"
)

func isRollback(err error) bool { return errors.Is(err, ErrRolledBack) }

func (e *atomicEngine) detectRollback(ctx context.Context, previous, current *view) error {
	isRolledBack, err := e.hasLostEntries(ctx, previous, current)
	if !isRolledBack {
		return err
	}
	remedy := "read the log again, and repeat the writes that are missing"
	if !current.exists() && e.mayBeInCatalog() {
		// A removal leaves no key, so on a new server it looks the same as a loss.
		remedy = "unless the log was removed from its set, " + remedy
	}
	return fmt.Errorf("%w that this handle had read or written, as after a restart without persistence or a failover; %s", ErrRolledBack, remedy)
}

// mayBeInCatalog reports whether the prefix has a colon, as that of a catalog's log does.
func (e *atomicEngine) mayBeInCatalog() bool { return strings.Contains(e.prefix, ":") }

func (e *atomicEngine) hasLostEntries(ctx context.Context, previous, current *view) (bool, error) {
	isNewServer := previous.incarnation != current.incarnation
	switch {
	case !previous.statePart.Found:
		return false, nil
	case !current.exists():
		// Only a catalog removes the state key.
		return previous.head > 0 && (isNewServer || !e.mayBeInCatalog()), nil
	case !current.statePart.Found:
		return false, nil // the entries remain, and only cursors are stale
	case previous.Generation != current.Generation:
		return isNewServer && current.Modified < previous.Modified, nil
	case current.End.IsBefore(previous.End):
		return true, nil
	case !isNewServer || current.End == previous.End || !current.isStateRecordCurrent():
		return false, nil
	}
	// Other writers may have appended past the loss.
	s := scanner{log: e.log, view: current, position: previous.End}
	_, err := s.readSegmentPrefix(ctx)
	if errors.Is(err, driver.ErrStaleCursor) {
		return true, nil
	}
	return false, err
}
