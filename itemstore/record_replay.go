package itemstore

import (
	"errors"
	"log/slog"
	"time"
)

// A replayer applies records to a replica. It never reads a clock, so every handle
// arrives at the same state.
type replayer struct {
	replica *replica
	logger  *slog.Logger
	replayProgress
}

// changeReplayCost is the cost of finding and indexing an item, in bytes of parsing.
const changeReplayCost = 512

// replayProgress is what a replayer knows of the records so far.
type replayProgress struct {
	lastCommitID string // of the last accepted commit
	// logSize is the log's size by the estimate that tables use for theirs.
	logSize int

	// manifestID identifies the checkpoint that the replay started from, or is 0.
	manifestID uint64
	// tailCost approximates the cost of replaying the records since then, in bytes.
	tailCost int
	// The next checkpoint waits for this time and, after a failure, for this tailCost.
	nextCheckpointTime  time.Time
	checkpointRetryCost int

	// rootID and isAccepted track the commits that name a predecessor.
	rootID     string
	isAccepted map[string]bool

	pendingParts []decodedRecord // of a commit that has more
	// dataEditors holds the current data of the large items patched since publishReplayed.
	dataEditors     map[string]*dataEditor
	unpublishedTime *time.Time // of the last commit, until publishReplayed
}

func newReplayer(r *replica, logger *slog.Logger) *replayer {
	return &replayer{replica: r, logger: logger}
}

// discardState empties the replica, for a replay from the start.
func (r *replayer) discardState() {
	r.replica.isLoaded = false
	if r.logSize > 0 || r.manifestID != 0 || r.replica.state.hasFault.Load() {
		r.replica.replaceState(newState(r.replica.state.doneStatuses))
		r.replica.publish(time.Time{})
	}
	r.replayProgress = replayProgress{}
}

// getPredecessorID returns what the next commit comes after.
func (r *replayer) getPredecessorID() string {
	if r.lastCommitID == "" {
		return logStartID
	}
	return r.lastCommitID
}

// replayRecords applies records; the caller then calls publishReplayed. With an error it
// returns the index of the invalid record, and the caller must call discardState.
func (r *replayer) replayRecords(records []decodedRecord) (failedIndex int, err error) {
	for i, record := range records {
		size := estimateRecordSize(record.changes)
		r.logSize += size
		r.tailCost += size + changeReplayCost*len(record.changes)
		parts := r.assembleCommit(record)
		if parts == nil {
			continue
		}
		isAccepted, err := r.isCommitAccepted(parts[0].recordHeader)
		if err != nil {
			return i, err
		}
		if !isAccepted {
			continue
		}
		for _, part := range parts {
			for j := range part.changes {
				r.applyChange(&part.changes[j])
			}
		}
		r.lastCommitID, r.unpublishedTime = record.commitID, new(record.time)
	}
	return 0, nil
}

// publishReplayed may sort many items, so it is called once for all the pages of a log.
func (r *replayer) publishReplayed() {
	st := r.replica.state
	for id, editor := range r.dataEditors {
		next := &entry{storedItem: st.findByID(id).storedItem}
		next.Data = editor.encode()
		st.putEntry(next)
	}
	r.dataEditors = nil
	if r.unpublishedTime != nil {
		r.replica.publish(*r.unpublishedTime)
		r.unpublishedTime = nil
	}
}

// assembleCommit returns the records of a commit once it has them all. A power failure
// can leave only the first few, which are dropped.
func (r *replayer) assembleCommit(record decodedRecord) []decodedRecord {
	parts := r.pendingParts
	r.pendingParts = nil
	if record.partNumber <= 1 {
		parts = nil
	} else if len(parts) != record.partNumber-1 || parts[0].commitID != record.commitID {
		r.logger.Warn("itemstore: skipping a commit that has lost a part", "commit", record.commitID)
		return nil
	}
	parts = append(parts, record)
	if record.hasMore {
		r.pendingParts = parts
		return nil
	}
	return parts
}

// isCommitAccepted reports false for a commit that lost a conflict with another writer.
func (r *replayer) isCommitAccepted(header recordHeader) (bool, error) {
	if header.afterID == "" {
		r.rootID = ""
		return true, nil
	}
	// No writer follows a rejected commit, so that commit had been accepted and its
	// predecessor is lost. Nor does a writer follow a commit that was never in the log,
	// unless it read a log that has since been cleared, which has another root.
	wasAccepted, isKnown := r.isAccepted[header.afterID]
	if isKnown && !wasAccepted || !isKnown && header.rootID != "" && header.rootID == r.rootID {
		return false, wrapCorrupt(errors.New("an earlier record is missing; restore the log from a backup"))
	}
	if r.isAccepted == nil {
		r.isAccepted = map[string]bool{}
	}
	isAccepted := header.afterID == r.getPredecessorID()
	if isAccepted && header.afterID == logStartID {
		r.rootID = header.commitID
	}
	r.isAccepted[header.commitID] = r.isAccepted[header.commitID] || isAccepted
	return isAccepted, nil
}

func (r *replayer) applyChange(c *recordChange) {
	st, next := r.replica.state, c.entry
	switch c.kind {
	case changeDelete:
		delete(r.dataEditors, next.ID)
		st.removeEntry(next.ID)
		return
	case changePut:
		delete(r.dataEditors, next.ID)
		st.putEntry(next)
		return
	}
	old := st.findByID(next.ID)
	if old == nil { // a repair removed the record that created it
		r.logger.Warn("itemstore: skipping a change to an item that is not in the log", "item", next.ID)
		return
	}
	if c.kind == changeMark {
		marked := old.storedItem
		marked.Status, marked.UpdatedAt, marked.UpdatedBy, marked.NotBefore = next.Status, next.UpdatedAt, next.UpdatedBy, next.NotBefore
		marked.Attempts, marked.Failures, marked.lease, marked.claim = next.Attempts, next.Failures, next.lease, next.claim
		next.storedItem = marked
	}
	next.unknownFields, next.verbatimFields = old.unknownFields, old.verbatimFields
	next.history = old.history.concat(c.events)
	next.Data = r.patchData(old, c.dataPatches)
	st.putEntry(next)
}

// patchData returns the item's data after patches, unless it defers them to publishReplayed.
func (r *replayer) patchData(old *entry, patches []*dataPatch) []byte {
	if len(patches) == 0 {
		return old.Data
	}
	editor := r.dataEditors[old.ID]
	if editor == nil {
		editor = newDataEditor(old.Data)
	}
	for _, patch := range patches {
		if _, err := editor.applyPatch(patch); err != nil { // a repair removed an earlier patch
			r.logger.Warn("itemstore: skipping part of a data patch", "item", old.ID, "error", err)
		}
	}
	if len(old.Data) <= largeDataSize {
		return editor.encode()
	}
	if r.dataEditors == nil {
		r.dataEditors = map[string]*dataEditor{}
	}
	r.dataEditors[old.ID] = editor
	return old.Data
}
