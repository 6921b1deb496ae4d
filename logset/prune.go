package logset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
)

// Prune removes the logs that nobody has written for the given time, which
// must be positive, and returns how many it removed. Each check and removal is
// one atomic step, so a log that any process writes meanwhile stays. It takes
// the options [Prefix], [OnLog] and [DryRun], and needs no key.
//
// It skips a log that is locked or write-protected, and one that only other
// programs have written ([driver.ErrForeignLog]). It removes the rest, and then
// returns an error with the number skipped.
func (s *Set[T]) Prune(ctx context.Context, idle time.Duration, opts ...BulkOption) (int, error) {
	config := newBulkConfig(opts)
	switch {
	case idle <= 0:
		return 0, base.Invalidf("Prune: idle must be > 0, got %v", idle)
	case config.overwrite || config.allowPlaintext:
		return 0, base.Invalidf("Prune: Overwrite and AllowPlaintext are options of Copy")
	case s.readOnly && !config.dryRun:
		return 0, errReadOnly
	}
	return s.pruneBefore(ctx, time.Now().Add(-idle), config)
}

func (s *Set[T]) pruneBefore(ctx context.Context, idleSince time.Time, config bulkConfig) (removedCount int, err error) {
	var foreign, unavailable skippedLogs
	for info, err := range s.streamStored(ctx, config.prefix) {
		if err != nil {
			return removedCount, err
		}
		if !info.Modified.Before(idleSince) {
			continue
		}
		isRemoved, err := s.pruneLog(ctx, info.ID, idleSince, config.dryRun)
		switch {
		case errors.Is(err, driver.ErrForeignLog):
			foreign.addLog(info.ID, err)
		case errors.Is(err, agentstorage.ErrLocked), errors.Is(err, fs.ErrPermission):
			unavailable.addLog(info.ID, err)
		case err != nil:
			return removedCount, err
		case isRemoved:
			removedCount++
			config.reportLog(info)
		}
	}
	if !config.dryRun {
		err = s.removeOrphans(ctx, config.prefix, idleSince)
	}
	return removedCount, errors.Join(err,
		foreign.getError("prune", "agentstorage has no record of writing them; if they belong to the set, "+
			"restore their .lock files or remove them by ID, and otherwise move them out of it"),
		unavailable.getError("prune", "they are locked or write-protected"))
}

func (s *Set[T]) pruneLog(ctx context.Context, id string, idleSince time.Time, dryRun bool) (isRemoved bool, err error) {
	if !dryRun {
		return s.removeLog(ctx, id, idleSince)
	}
	info, err := s.statStored(ctx, id)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err == nil && info.Foreign:
		return false, driver.ErrForeignLog
	}
	return err == nil, err
}

func (s *Set[T]) removeOrphans(ctx context.Context, prefix string, idleSince time.Time) error {
	sweeper, ok := s.catalog.(driver.Sweeper)
	if !ok {
		return nil
	}
	if err := s.acquireForWrite(ctx); err != nil {
		return err
	}
	defer s.guard.Release()
	return sweeper.RemoveOrphans(ctx, prefix, idleSince)
}

// skippedLogs counts the logs that a bulk call could not process for one reason.
type skippedLogs struct {
	count      int
	firstID    string
	firstError error
}

func (s *skippedLogs) addLog(id string, err error) {
	s.count++
	s.firstID = cmp.Or(s.firstID, id)
	s.firstError = cmp.Or(s.firstError, err)
}

// getError returns nil if no log was skipped.
func (s *skippedLogs) getError(operation, reason string) error {
	if s.count == 0 {
		return nil
	}
	return fmt.Errorf("%s skipped %d of the logs: %s; the first is %q: %w", operation, s.count, reason, s.firstID, s.firstError)
}
