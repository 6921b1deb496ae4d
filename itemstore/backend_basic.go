package itemstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

const (
	// basicPollInterval is how often a waiter reads a log that cannot report changes.
	basicPollInterval = 50 * time.Millisecond
	// readBackTimeout bounds the read that a writer makes even after it was canceled.
	readBackTimeout = 30 * time.Second
)

// A basicBackend keeps a store in a log that has only the three methods. Having no lock
// to decide under, each commit names the one that it must follow. Replay rejects a
// commit that lost a conflict, and its writer reads back to find that out.
type basicBackend struct {
	*replayer
	log      agentstorage.Storage[Record]
	position basicPosition
}

type basicPosition struct {
	recordCount int
	lastRecord  Record
}

// isPrefixOf reports whether records start with those that were replayed.
func (p basicPosition) isPrefixOf(records []Record) bool {
	return p.recordCount == 0 || len(records) >= p.recordCount && records[p.recordCount-1] == p.lastRecord
}

// getCapabilities allows no group commit: the log may take a transaction from the context.
func (*basicBackend) getCapabilities() agentstorage.Capabilities { return agentstorage.Capabilities{} }

func (b *basicBackend) checkForChanges(ctx context.Context) (func(context.Context) error, error) {
	records, err := b.log.Read(ctx)
	position := b.position
	if err != nil || b.replica.isLoaded && len(records) == position.recordCount && position.isPrefixOf(records) {
		return nil, err
	}
	return func(ctx context.Context) error {
		if b.position == position {
			return b.applyRecords(records)
		}
		return b.catchUp(ctx)
	}, nil
}

func (b *basicBackend) catchUp(ctx context.Context) error {
	records, err := b.log.Read(ctx)
	if err != nil {
		return err
	}
	return b.applyRecords(records)
}

func (b *basicBackend) rewind() {
	b.discardState()
	b.position = basicPosition{}
}

// applyRecords takes the whole log.
func (b *basicBackend) applyRecords(records []Record) error {
	if !b.position.isPrefixOf(records) {
		b.rewind()
	}
	var texts []json.RawMessage
	for _, record := range records[b.position.recordCount:] {
		texts = append(texts, json.RawMessage(record.text))
	}
	if len(texts) == 0 {
		return nil
	}
	decoded, failedIndex, err := decodeRecords(texts)
	if err == nil {
		failedIndex, err = b.replayRecords(decoded)
	}
	if err != nil {
		err = fmt.Errorf("record %d of the log: %w", b.position.recordCount+failedIndex+1, err)
		b.rewind()
		return err
	}
	b.publishReplayed()
	b.position = basicPosition{len(records), records[len(records)-1]}
	return nil
}

func (*basicBackend) newChangeWaiter() func(context.Context) error {
	return func(ctx context.Context) error { return syncutil.Sleep(ctx, basicPollInterval) }
}

func (*basicBackend) lock(context.Context) (func(), error) { return func() {}, nil }

func (b *basicBackend) commit(ctx context.Context, attempt *commitAttempt) error {
	if err := b.catchUp(ctx); err != nil {
		return err
	}
	changes, now := attempt.decide()
	if len(changes) == 0 {
		return nil
	}
	header := recordHeader{commitID: newCommitID(), afterID: b.getPredecessorID(), rootID: b.rootID, time: now}
	texts, _ := encodeCommit(header, changes, false)
	records := make([]Record, len(texts))
	for i, text := range texts {
		records[i].text = string(text)
	}
	attempt.rollBack() // reading back applies the changes, if they are accepted
	if err := b.log.Append(ctx, records...); err != nil {
		return err
	}
	return b.confirmCommit(ctx, header.commitID)
}

func (b *basicBackend) confirmCommit(ctx context.Context, commitID string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readBackTimeout)
	defer cancel()
	if err := b.catchUp(ctx); err != nil {
		return fmt.Errorf("%w: reading it back: %w", agentstorage.ErrOutcomeUnknown, err)
	}
	isAccepted, isInLog := b.isAccepted[commitID]
	if !isInLog {
		return fmt.Errorf("%w: %T did not return the record that was just appended; an item store needs a log that keeps its entries",
			agentstorage.ErrOutcomeUnknown, b.log)
	}
	if !isAccepted {
		return errConflict
	}
	return nil
}

func (*basicBackend) startMaintenance(bool) {}

func (b *basicBackend) compact(context.Context) error {
	return fmt.Errorf("%w: compaction needs an atomic replace, and %T is not an agentstorage.Log", errors.ErrUnsupported, b.log)
}

func (b *basicBackend) reset(ctx context.Context) error {
	b.rewind()
	return b.log.Clear(ctx)
}
