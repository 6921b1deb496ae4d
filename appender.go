package agentstorage

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/agentstorage/agentstorage/internal/group"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// maxGroupCommitSize is the size at which a group commit takes no more callers,
// so that one who fills the disk does not fail many others.
const maxGroupCommitSize = 4 << 20

// An appender makes a handle's unconditional appends.
type appender struct {
	log RawLog
	// transform, if not nil, runs before a call joins a group commit, so that
	// its error fails that call alone.
	transform func([]json.RawMessage) ([]json.RawMessage, error)
	queue     *group.Queue[[]json.RawMessage] // nil without Capabilities.GroupCommit
}

func newAppender(log RawLog, transform func([]json.RawMessage) ([]json.RawMessage, error)) *appender {
	a := &appender{log: log, transform: transform}
	if GetCapabilities(log).GroupCommit {
		a.queue = group.New(maxGroupCommitSize, a.commitBatch)
	}
	return a
}

func (a *appender) appendEntries(ctx context.Context, entries []json.RawMessage) (err error) {
	if a.transform != nil {
		entries, err = a.transform(entries)
		if err != nil {
			return err
		}
	}
	if a.queue != nil {
		err = a.queue.Do(ctx, entries, rawjson.GetTotalSize(entries))
		if !errors.Is(err, ErrTooLarge) || errors.Is(err, ErrOutcomeUnknown) {
			return err
		}
		// The backend has a lower limit, and the entry over it may be another caller's, so retry alone.
	}
	return a.commitBatch(ctx, func() [][]json.RawMessage { return [][]json.RawMessage{entries} })
}

func (a *appender) commitBatch(ctx context.Context, takeBatch func() [][]json.RawMessage) error {
	if a.transform != nil {
		ctx = withStoredEntries(ctx)
	}
	_, err := a.log.Append(ctx, End, func(Page) ([]json.RawMessage, error) {
		batch := takeBatch()
		if len(batch) == 1 {
			return batch[0], nil
		}
		return slices.Concat(batch...), nil
	})
	return err
}
