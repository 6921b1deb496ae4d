package itemstore

import (
	"crypto/rand"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/oklog/ulid/v2"

	"github.com/agentstorage/agentstorage/internal/base"
)

type operationKind int

const (
	operationCreate operationKind = iota + 1
	operationUpdate
	operationUpdateMany
	operationDelete
)

// An operation is an Op that has been validated and encoded, outside any lock.
type operation struct {
	kind       operationKind
	id         string // or, for a create, the key
	patch      *compiledPatch
	filter     *compiledFilter
	conditions conditionSet
	isUpsert   bool

	outcome // of the last execution
}

type outcome struct {
	entry *entry
	// editor holds entry's data instead, if encoding it was deferred.
	editor    *dataEditor
	omitsData bool
	existed   bool
	counts    *UpdateCounts
}

func (o *operation) compile(op Op) (err error) {
	o.kind, o.id = op.kind, op.id
	switch op.kind {
	case operationCreate:
		return o.compileCreate(op.draft)
	case operationUpdateMany:
		if op.filter.isEmpty() {
			return base.Invalidf("updating many items needs a filter")
		}
		o.filter, err = op.filter.compile()
	case operationUpdate, operationDelete:
		o.conditions, err = newConditionSet(op.conditions)
	default:
		return base.Invalidf("the operation is empty")
	}
	if err != nil || op.patch == nil {
		return err
	}
	if op.patch.Renew != 0 && !o.conditions.hasLeaseToken {
		return base.Invalidf("renewing a lease needs its token")
	}
	o.patch, err = op.patch.compile()
	return err
}

// compileCreate treats the draft as a patch to an empty item, or to the existing one.
func (o *operation) compileCreate(draft *Draft) (err error) {
	if !utf8.ValidString(draft.Key) { // replacing invalid bytes could merge two keys
		return base.Invalidf("the key %.60q is not UTF-8; convert it, or write it in hex", draft.Key)
	}
	if draft.Upsert && draft.Key == "" {
		return base.Invalidf("upsert needs a key")
	}
	o.id, o.isUpsert = draft.Key, draft.Upsert
	patch := Patch{
		Type: draft.Type, Status: draft.Status, Title: draft.Title, ParentID: draft.ParentID, Tags: draft.Tags,
		Data: draft.Data, Priority: draft.Priority, BlockedBy: draft.BlockedBy, NotBefore: draft.NotBefore,
	}
	o.patch, err = patch.compile()
	return err
}

func (o *operation) estimateWeight() int {
	if o.patch == nil || o.patch.data == nil {
		return defaultRequestWeight
	}
	return max(defaultRequestWeight, o.patch.data.estimateSize())
}

// A batch is the operations of one request.
type batch []operation

func (b batch) execute(tx *transaction) error {
	tx.isBatch = len(b) > 1
	var lastOutcomes map[string]*outcome // of the items with large data
	for i := range b {
		o := &b[i]
		if err := o.execute(tx); err != nil {
			return &BatchError{Index: i, Err: err}
		}
		if o.entry == nil || !tx.isBatch {
			continue
		}
		o.editor = tx.dataEditors[o.entry.ID]
		previous := lastOutcomes[o.entry.ID]
		if previous != nil {
			previous.omitsData = true
			tx.requestSize -= len(previous.entry.Data)
			delete(lastOutcomes, o.entry.ID)
		}
		if len(o.entry.Data) > largeDataSize {
			if lastOutcomes == nil {
				lastOutcomes = map[string]*outcome{}
			}
			lastOutcomes[o.entry.ID] = &o.outcome
		}
		if o.kind != operationCreate || o.existed {
			if err := tx.addRequestSize(len(o.entry.Data)); err != nil {
				return &BatchError{Index: i, Err: err}
			}
		}
	}
	tx.flushAllData()
	return nil
}

func (b batch) copyResults() []Result {
	results := make([]Result, len(b))
	for i := range b {
		o, result := &b[i], &results[i]
		result.Existed, result.Counts = o.existed, o.counts
		if o.entry == nil {
			continue
		}
		result.Item = o.entry.copySummary()
		switch {
		case o.omitsData:
		case o.editor != nil:
			result.Item.Data = slices.Clone(o.editor.encode())
		default:
			result.Item.Data = slices.Clone(o.entry.Data)
		}
	}
	return results
}

func (o *operation) execute(tx *transaction) (err error) {
	o.outcome = outcome{}
	switch o.kind {
	case operationCreate:
		return o.executeCreate(tx)
	case operationUpdateMany:
		return o.executeUpdateMany(tx)
	}
	old := tx.findByIDOrKey(o.id)
	if old == nil {
		return newNotFoundError(o.id)
	}
	if o.kind == operationDelete {
		old = tx.flushData(old)
	}
	checked := &old.storedItem
	if editor := tx.dataEditors[old.ID]; editor != nil {
		checked = new(old.storedItem)
		checked.Data = editor.encodeKeys(o.conditions.dataKeys)
	}
	if err := o.conditions.checkItem(checked); err != nil {
		return err
	}
	if o.kind == operationDelete {
		return o.executeDelete(tx, old)
	}
	o.entry, err = tx.updateItem(old, o.patch, o.conditions)
	return err
}

func (o *operation) executeCreate(tx *transaction) (err error) {
	at, exists := tx.locateByKey(o.id)
	switch {
	case !exists:
		o.entry, err = tx.createItem(o.id, o.patch)
	case o.isUpsert:
		o.entry, err = tx.updateItem(at.loadEntry(), o.patch, conditionSet{})
	default:
		o.entry = at.loadEntry()
	}
	o.existed = exists
	if err == nil && o.id != "" && tx.isBatch {
		if tx.batchKeys == nil {
			tx.batchKeys = map[string]string{}
		}
		tx.batchKeys[o.id] = o.entry.ID
	}
	return err
}

func (o *operation) executeDelete(tx *transaction, old *entry) error {
	if err := o.conditions.checkMayEndLease(&old.storedItem); err != nil {
		return err
	}
	if !o.conditions.isForced && tx.isUnfinishedBlocker(&old.storedItem) {
		return fmt.Errorf("%w (dependents: %d); finish it, or remove it from their blockedBy", ErrBlocking, tx.countDependents(old.ID))
	}
	o.entry = old
	tx.deleteItem(old)
	return nil
}

func (o *operation) executeUpdateMany(tx *transaction) error {
	tx.flushAllData()
	locations := tx.findLocations(o.filter, tx.now)
	o.counts = &UpdateCounts{Matched: len(locations)}
	for _, at := range locations {
		old := at.loadEntry()
		if old.lease != nil {
			o.counts.Leased++
			continue
		}
		updated, err := tx.updateItem(old, o.patch, conditionSet{})
		if err == nil && updated != old {
			o.counts.Updated++
			err = tx.addRequestSize(len(old.Data))
		}
		if err != nil {
			return fmt.Errorf("item %.60q: %w", old.ID, err)
		}
	}
	return nil
}

// idEntropy makes the IDs of one millisecond sort in the order of their creation.
var idEntropy = &ulid.LockedMonotonicReader{MonotonicReader: ulid.Monotonic(rand.Reader, 0)}

func (tx *transaction) createItem(key string, patch *compiledPatch) (*entry, error) {
	id, err := ulid.New(uint64(max(0, tx.now.UnixMilli())), idEntropy)
	if err != nil {
		return nil, fmt.Errorf("generate an ID: %w", err)
	}
	created := new(entry)
	created.Item = Item{
		ID: id.String(), CreatedAt: tx.now, UpdatedAt: tx.now, CreatedBy: tx.agent, UpdatedBy: tx.agent,
		Key: key, Data: emptyData, ParentID: tx.resolveParent(patch.parentID.value),
	}
	patch.applyMetadata(&created.storedItem)
	created.Tags = slices.Clone(created.Tags) // packStrings writes to it
	if patch.data != nil {
		created.Data = patch.data.Set
	}
	created.BlockedBy, err = tx.resolveBlockers(patch.blockedBy.value, nil)
	if err != nil {
		return nil, err
	}
	if err := created.checkMetadataSize(); err != nil {
		return nil, err
	}
	created.packStrings()
	tx.insertItem(created)
	return created, nil
}

func (tx *transaction) resolveParent(reference string) string {
	id, isBatchKey := tx.batchKeys[reference]
	if !isBatchKey {
		return reference
	}
	if _, isID := tx.locateByID(reference); isID {
		return reference
	}
	return id
}

// updateItem returns old itself if the patch changes nothing.
func (tx *transaction) updateItem(old *entry, patch *compiledPatch, conditions conditionSet) (*entry, error) {
	next := old.storedItem
	appliedData, err := tx.applyPatch(&next, patch)
	if err != nil {
		return nil, err
	}
	switch {
	case patch.renewal > 0:
		next.lease = new(*old.lease)
		next.lease.ExpiresAt = tx.now.Add(patch.renewal)
	case patch.isRetry:
		err = tx.failClaim(&next, patch, conditions)
	case next.Status != old.Status:
		err = conditions.checkMayEndLease(&next)
		next.lease, next.claim, next.Failures = nil, nil, 0
	}
	if err != nil {
		return nil, err
	}
	if appliedData == nil && patch.note == "" && hasSameDescription(&old.storedItem, &next) && hasSameSchedule(&old.storedItem, &next) {
		return old, nil
	}
	return tx.reviseItem(old, &next, appliedData, patch.note)
}

func hasSameSchedule(a, b *storedItem) bool {
	return a.Status == b.Status && a.NotBefore.Equal(b.NotBefore) && (a.lease == nil || a.lease.ExpiresAt.Equal(b.lease.ExpiresAt))
}

func (tx *transaction) failClaim(item *storedItem, patch *compiledPatch, conditions conditionSet) error {
	if item.claim == nil && item.lease == nil {
		return fmt.Errorf("%w: its status is %.60q; to queue it again, set its status", ErrNotClaimed, item.Status)
	}
	if err := conditions.checkMayEndLease(item); err != nil {
		return err
	}
	status, isFinal := tx.retryPolicy.getFailureStatus(item)
	item.Status, item.lease, item.claim = status, nil, nil
	item.Failures++
	if !isFinal && !patch.notBefore.isSet {
		item.NotBefore = tx.now.Add(tx.retryPolicy.computeDelay(item.Failures))
	}
	return nil
}

// applyPatch applies the fields of patch to item. It returns patch.data if the data changed.
func (tx *transaction) applyPatch(item *storedItem, patch *compiledPatch) (*dataPatch, error) {
	oldSize := item.getMetadataSize()
	patch.applyMetadata(item)
	if patch.parentID.isSet {
		item.ParentID = tx.resolveParent(patch.parentID.value)
	}
	if patch.blockedBy.isSet {
		if err := tx.replaceBlockers(item, patch.blockedBy.value); err != nil {
			return nil, err
		}
	}
	// An item that was stored over a limit can still shrink.
	if item.getMetadataSize() > oldSize {
		if err := item.checkMetadataSize(); err != nil {
			return nil, err
		}
	}
	if patch.data == nil {
		return nil, nil
	}
	return tx.patchData(item, patch.data)
}

func (tx *transaction) replaceBlockers(item *storedItem, references []string) error {
	ids, err := tx.resolveBlockers(references, item.BlockedBy)
	if err != nil {
		return err
	}
	addedIDs := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return slices.Contains(item.BlockedBy, id) })
	item.BlockedBy = ids
	return tx.checkAcyclic(item.ID, addedIDs)
}
