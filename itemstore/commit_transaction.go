package itemstore

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// maxRequestSize bounds the bytes of existing items that one request copies.
const maxRequestSize = 1 << 30

// A transaction changes the state in place, so that each operation of a commit sees
// those before it, and rolls back unless the changes are written. It runs under the
// replica's exclusive lock.
type transaction struct {
	*state
	now         time.Time // in whole milliseconds
	retryPolicy retryPolicy
	undoLog     []change

	requestScope
}

// A requestScope is the part of a transaction that is reset for each request.
type requestScope struct {
	agent       string
	isBatch     bool
	requestSize int
	batchKeys   map[string]string // the ID for the key of each create so far
	// dataEditors holds the current data of the large items that a batch has patched.
	// Their entries keep the earlier data until flushData.
	dataEditors map[string]*dataEditor
}

// A change is a create if old is nil, and a delete if next is nil.
type change struct {
	old, next *entry
	dataPatch *dataPatch
	oldRank   rank // of a deleted item
}

// executeRequest runs one request, and rolls it back if it fails.
func (tx *transaction) executeRequest(request *commitRequest) {
	savepoint := len(tx.undoLog)
	tx.requestScope = requestScope{agent: request.agent}
	request.err = request.execute(tx)
	if request.err != nil {
		tx.rollBackTo(savepoint)
	}
	tx.normalize()
}

func (tx *transaction) addRequestSize(size int) error {
	tx.requestSize += size
	if tx.requestSize > maxRequestSize {
		return fmt.Errorf("%w: the request changes or returns more than %d bytes of items; split it", ErrTooLarge, maxRequestSize)
	}
	return nil
}

func (tx *transaction) insertItem(created *entry) {
	tx.putEntry(created)
	tx.undoLog = append(tx.undoLog, change{next: created})
}

func (tx *transaction) replaceItem(old *entry, item *storedItem, appliedData *dataPatch) *entry {
	next := &entry{storedItem: *item}
	tx.putEntry(next)
	tx.undoLog = append(tx.undoLog, change{old: old, next: next, dataPatch: appliedData})
	return next
}

func (tx *transaction) deleteItem(old *entry) {
	oldRank := tx.removeEntry(old.ID)
	tx.undoLog = append(tx.undoLog, change{old: old, oldRank: oldRank})
}

// reviseItem replaces an item on behalf of the request's agent, and records a status
// change or a note in its history.
func (tx *transaction) reviseItem(old *entry, next *storedItem, appliedData *dataPatch, note string) (*entry, error) {
	next.UpdatedAt, next.UpdatedBy = getNextUpdateTime(old.UpdatedAt, tx.now), tx.agent
	copiedSize := itemOverhead
	if next.Status != old.Status || note != "" {
		event := Event{At: next.UpdatedAt, By: tx.agent, Note: note}
		if next.Status != old.Status {
			event.From, event.To = old.Status, next.Status
		}
		next.addEvent(event)
		copiedSize += len(next.history)
	}
	if !hasSameDescription(&old.storedItem, next) {
		next.dropChangedVerbatimFields()
		copiedSize += next.getMetadataSize()
	}
	if err := tx.addRequestSize(copiedSize); err != nil {
		return nil, err
	}
	return tx.replaceItem(old, next, appliedData), nil
}

// getNextUpdateTime returns now, or else the earliest time that is after previous.
func getNextUpdateTime(previous, now time.Time) time.Time {
	if now.After(previous) {
		return now
	}
	next := previous.Add(time.Microsecond)
	if !isEncodableTime(next) {
		return previous
	}
	return next
}

// patchData applies patch to item, and returns patch if that changed the data.
func (tx *transaction) patchData(item *storedItem, patch *dataPatch) (*dataPatch, error) {
	editor, isDeferred := tx.dataEditors[item.ID]
	if !isDeferred {
		editor = newDataEditor(item.Data)
	}
	oldSize := editor.getSize()
	isChanged, err := editor.applyPatch(patch)
	if err != nil || !isChanged {
		return nil, err
	}
	if editor.getSize() > max(oldSize, MaxDataSize) {
		return nil, errDataTooLarge
	}
	if isDeferred {
		return patch, nil
	}
	if tx.isBatch && len(item.Data) > largeDataSize {
		if tx.dataEditors == nil {
			tx.dataEditors = map[string]*dataEditor{}
		}
		tx.dataEditors[item.ID] = editor
	} else {
		item.Data = editor.encode()
	}
	return patch, tx.addRequestSize(editor.getSize())
}

// flushData returns the entry of an item with any deferred patches applied.
func (tx *transaction) flushData(current *entry) *entry {
	editor := tx.dataEditors[current.ID]
	if editor == nil {
		return current
	}
	delete(tx.dataEditors, current.ID)
	next := current.storedItem
	next.Data = editor.encode()
	return tx.replaceItem(current, &next, nil)
}

func (tx *transaction) flushAllData() {
	for id := range maps.Keys(tx.dataEditors) {
		tx.flushData(tx.findByID(id))
	}
}

// rollBackTo undoes the changes after the first savepoint ones.
func (tx *transaction) rollBackTo(savepoint int) {
	for _, c := range slices.Backward(tx.undoLog[savepoint:]) {
		switch {
		case c.old == nil:
			tx.removeEntry(c.next.ID)
		case c.next == nil:
			tx.insertEntry(c.old, c.oldRank)
		default:
			tx.putEntry(c.old)
		}
	}
	tx.undoLog = tx.undoLog[:savepoint]
	tx.normalize()
}

// collectChanges returns the net effect of the transaction: one change for each
// item, in the order of its first change.
func (tx *transaction) collectChanges() []recordChange {
	type netChange struct {
		old, next   *entry
		dataPatches []*dataPatch
	}
	netChanges := make([]netChange, 0, len(tx.undoLog))
	indexes := map[string]int{}
	for _, c := range tx.undoLog {
		index, isSeen := 0, false
		if c.old != nil {
			index, isSeen = indexes[c.old.ID]
		}
		if !isSeen { // an item that is deleted and imported again gets two changes
			index = len(netChanges)
			netChanges = append(netChanges, netChange{old: c.old})
		}
		if !isSeen && c.next != nil && len(tx.undoLog) > 1 {
			indexes[c.next.ID] = index
		}
		netChanges[index].next = c.next
		if c.dataPatch != nil {
			netChanges[index].dataPatches = append(netChanges[index].dataPatches, c.dataPatch)
		}
	}
	changes := make([]recordChange, 0, len(netChanges))
	for _, c := range netChanges {
		if c.old != nil || c.next != nil {
			changes = append(changes, newRecordChange(c.old, c.next, c.dataPatches))
		}
	}
	return changes
}
