package itemstore

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/par"
	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/itemstore/internal/statefile"
)

// markerField is at the top level of an items.json that has a side file. AgentUse
// drops it together with the extension fields, so its absence shows that they
// must be restored. While it is present, items.json has the last word on them.
var markerField = rawjson.Member{Quoted: []byte(`"agentstorage"`), Value: []byte("1")}

func isMarker(member rawjson.Member) bool {
	return string(member.Name()) == string(markerField.Name()) && string(member.Value) == string(markerField.Value)
}

func (b *fileBackend) needsMarker(entries []*entry) bool {
	return b.stateFile.ItemCount() > 0 || slices.ContainsFunc(entries, func(e *entry) bool { return e.rendering.record.Fields != "" })
}

// newStateRecord returns the zero Record for an item without extension fields.
func newStateRecord(e *entry) statefile.Record {
	fields := e.encodeExtensionFields()
	if fields == nil {
		return statefile.Record{}
	}
	record := newEmptyStateRecord(e)
	record.Fields = string(fields)
	return record
}

func newEmptyStateRecord(e *entry) statefile.Record {
	return statefile.Record{ID: e.ID, CreatedAt: FormatTime(e.CreatedAt), UpdatedAt: FormatTime(e.UpdatedAt), Status: e.Status}
}

// applyStateFile replaces each of entries by one with the fields of its record.
func (b *fileBackend) applyStateFile(entries []*entry, hasMarker bool) error {
	statePath := b.resolvedPath + statefile.Suffix
	if b.stateFile.HasUnknownVersion {
		return driver.WrapError("read", statePath, 1, fmt.Errorf("%w of the side file; upgrade agentstorage", ErrVersion))
	}
	_, err := par.Each(len(entries), b.stateFile.Size(), func(i int) (err error) {
		entries[i], err = b.applyStateRecord(entries[i], hasMarker)
		return err
	})
	corruptLine := b.stateFile.FirstCorruptLine
	if err == nil && corruptLine > 0 && hasMarker {
		b.logger.Warn("itemstore: skipping corrupt lines of the side file; some history may be lost", "path", statePath, "line", corruptLine)
		return nil
	}
	if err == nil && corruptLine > 0 {
		err = fmt.Errorf("%w: not a record, and items.json lacks the fields that it may have held", agentstorage.ErrCorrupt)
	}
	if err != nil {
		return driver.WrapError("read", statePath, corruptLine, fmt.Errorf("%w; restore the file from a backup, or delete its corrupt lines", err))
	}
	return nil
}

// applyStateRecord returns e, or a copy with the fields of its record. e may be shared.
func (b *fileBackend) applyStateRecord(e *entry, hasMarker bool) (*entry, error) {
	var record statefile.Record
	if _, hasRecord := b.stateFile.FindLast(e.ID); hasRecord {
		record = b.stateFile.Select(e.ID, FormatTime(e.CreatedAt), FormatTime(e.UpdatedAt))
	}
	restoresPublicFields := record.Fields != "" && !hasMarker && !e.hasPublicExtensionFields()
	if e.rendering.hasPrivateFields || !restoresPublicFields && e.rendering.record.HasSameContent(record) {
		return e, nil
	}

	next := &entry{storedItem: e.storedItem}
	fields := []byte(record.Fields)
	if record.Fields == "" {
		fields = []byte("{}")
	}
	if err := next.restoreExtensionFields(fields, restoresPublicFields); err != nil {
		return e, fmt.Errorf("the record of item %.60q: %w", e.ID, err)
	}
	// Another program has changed the item since the record was written.
	if record.Fields != "" && record.UpdatedAt != FormatTime(e.UpdatedAt) {
		next.UpdatedBy = ""
	}
	if record.Status != e.Status {
		next.claim = nil
	}
	if record.Status != e.Status && restoresPublicFields {
		next.lease = nil
	}
	next.rendering = &rendering{record: record}
	if !restoresPublicFields {
		next.rendering.source, next.rendering.text, next.rendering.hash = e.rendering.source, e.rendering.text, e.rendering.hash
	}
	return next, nil
}

// hasPublicExtensionFields reports whether the item has a field of items.json that AgentUse drops.
func (s *storedItem) hasPublicExtensionFields() bool {
	return s.Key != "" || s.Priority != 0 || s.BlockedBy != nil || !s.NotBefore.IsZero() || s.Attempts != 0 || s.Failures != 0 || s.lease != nil
}

// appendStateRecords writes, without an fsync, the records that the side file lacks.
// Comparing every entry also covers the writes of programs that keep no side file.
func (b *fileBackend) appendStateRecords(c fileCommit) (*statefile.Pending, error) {
	records := b.listMissingRecords(c)
	if len(records) == 0 && b.stateFile.ItemCount() == 0 {
		return nil, nil
	}
	if !b.stateFile.CanAppend(b.heldLock.Path) {
		if err := b.replaceStateFile(c.listPreviousRecords()); err != nil {
			return nil, err
		}
		records = b.listMissingRecords(c)
	}
	if len(records) == 0 {
		return nil, nil
	}
	return b.stateFile.Append(b.heldLock.Path, records)
}

func (b *fileBackend) listMissingRecords(c fileCommit) (records []statefile.Record) {
	for _, e := range c.entries {
		record := e.rendering.record
		last, _ := b.stateFile.FindLast(e.ID)
		if last.HasSameContent(record) || last.Fields == "" && record.Fields == "" {
			continue
		}
		if record.Fields == "" {
			record = newEmptyStateRecord(e)
		}
		if previous := c.previous[e.ID]; previous != nil && !previous.UpdatedAt.Equal(e.UpdatedAt) {
			record.Replaces = FormatTime(previous.UpdatedAt)
		}
		records = append(records, record)
	}
	return records
}

// listPreviousRecords returns the records of the state before the commit.
func (c fileCommit) listPreviousRecords() (records []statefile.Record) {
	for _, e := range c.entries {
		if _, isChanged := c.previous[e.ID]; !isChanged {
			records = append(records, e.rendering.record)
		}
	}
	for _, previous := range c.previous {
		if previous != nil {
			records = append(records, newStateRecord(previous))
		}
	}
	return slices.DeleteFunc(records, func(record statefile.Record) bool { return record.Fields == "" })
}

// isCompactionDue reports whether the side file is mostly superseded, or has the
// records of a deleted item.
func (b *fileBackend) isCompactionDue(entries []*entry) bool {
	recordedCount, fieldsSize := 0, 0
	for _, e := range entries {
		if last, isRecorded := b.stateFile.FindLast(e.ID); isRecorded {
			recordedCount, fieldsSize = recordedCount+1, fieldsSize+len(last.Fields)
		}
	}
	return recordedCount < b.stateFile.ItemCount() || b.stateFile.NeedsCompaction(fieldsSize)
}

// compactStateFile keeps only the records of entries, which must be committed and rendered.
func (b *fileBackend) compactStateFile(entries []*entry) error {
	records := fileCommit{entries: entries}.listPreviousRecords()
	if len(records) == 0 {
		return b.stateFile.Remove(b.heldLock.Path)
	}
	return b.replaceStateFile(records)
}

func (b *fileBackend) replaceStateFile(records []statefile.Record) error {
	err := b.stateFile.Replace(b.heldLock.Path, records)
	if cause, isPathError := errors.AsType[*fs.PathError](err); isPathError && errors.Is(err, agentstorage.ErrOutcomeUnknown) {
		// The old and the new side file describe the same items, so the outcome is known.
		return cause
	}
	return err
}
