package itemstore

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"iter"
	"slices"
	"time"

	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// A Record is one commit in a store's log. It is opaque, and encodes to JSON.
type Record struct{ text string }

// MarshalJSON implements json.Marshaler.
func (r Record) MarshalJSON() ([]byte, error) {
	if r.text == "" {
		return []byte("null"), nil
	}
	return []byte(r.text), nil
}

// UnmarshalJSON implements json.Unmarshaler. It accepts any JSON; a store validates it.
func (r *Record) UnmarshalJSON(text []byte) error {
	text, err := rawjson.AppendCompact(nil, text)
	if err == nil {
		r.text = toValidUTF8(string(text))
	}
	return err
}

const (
	// A record has the lowest version that can express it.
	maxRecordVersion = 3
	// maxPartSize is where a commit continues in another record. It keeps records far
	// below any entry limit, and lets them decode on all cores.
	maxPartSize = 64 << 10
	// maxFirstPartSize keeps a log's first record short, since a backend may verify
	// that record before every append.
	maxFirstPartSize = 2 << 10
	// recordOverhead and deleteSize approximate the bytes of a header and of a delete.
	recordOverhead = 160
	deleteSize     = 40
	// logStartID is what the first commit of a log comes after.
	logStartID = "start"
)

// A recordHeader is the part of a record that precedes its changes.
type recordHeader struct {
	commitID string
	// afterID, if not empty, is the commit that this one must directly follow.
	afterID string
	// rootID, with afterID, is the first commit of the log that the writer read.
	rootID string
	time   time.Time
	// A commit of several records numbers them from 1, and sets hasMore in all but the last.
	partNumber int
	hasMore    bool
	// unsyncedSize, if positive, lets the log fsync a commit of one record without its lock.
	// It is the bytes before the record that may not be durable. A replay ignores it.
	unsyncedSize int
}

func newCommitID() string {
	var id [12]byte
	_, _ = rand.Read(id[:]) // never fails
	return base64.RawURLEncoding.EncodeToString(id[:])
}

// A changeKind is the name of a change in a record.
type changeKind string

const (
	// changePut has a whole item.
	changePut changeKind = "put"
	// changeSet keeps the item's data, history and unknown fields.
	changeSet changeKind = "set"
	// changeMark keeps its description too. It is the most common kind, and the shortest.
	changeMark   changeKind = "mark"
	changeDelete changeKind = "delete"
)

// A recordChange is the effect of a commit on one item.
type recordChange struct {
	kind  changeKind
	entry *entry // only the fields that kind stores are meaningful
	// A set or a mark then applies dataPatches and adds events.
	dataPatches []*dataPatch
	events      eventList
}

// newRecordChange returns the shortest change from old to next. Either may be nil.
func newRecordChange(old, next *entry, dataPatches []*dataPatch) recordChange {
	if next == nil {
		return recordChange{kind: changeDelete, entry: old}
	}
	put := recordChange{kind: changePut, entry: next}
	if old == nil {
		return put
	}
	update := recordChange{kind: changeSet, entry: next, dataPatches: dataPatches, events: next.history.getLast(next.eventTotal - old.eventTotal)}
	if hasSameDescription(&old.storedItem, &next.storedItem) {
		update.kind = changeMark
	}
	if !bytes.Equal(old.verbatimFields, next.verbatimFields) || put.estimateSize() < update.estimateSize() {
		return put
	}
	return update
}

// hasSameDescription compares the fields that a patch can change and a mark does not store.
func hasSameDescription(a, b *storedItem) bool {
	return a.Type == b.Type && a.Title == b.Title && a.ParentID == b.ParentID && a.Priority == b.Priority &&
		slices.Equal(a.Tags, b.Tags) && slices.Equal(a.BlockedBy, b.BlockedBy)
}

// estimateSize approximates the bytes of the change in a record. It ignores escapes, as
// storedItem.estimateSize does, so that a log and its live items are comparable.
func (c *recordChange) estimateSize() int {
	size := itemOverhead + len(c.events)
	switch c.kind {
	case changeDelete:
		return deleteSize
	case changePut:
		return c.entry.estimateSize()
	case changeSet:
		size += c.entry.getMetadataSize()
	default:
		size += len(c.entry.ID) + len(c.entry.Status) + c.entry.getClaimSize()
	}
	for _, patch := range c.dataPatches {
		size += patch.estimateSize()
	}
	return size
}

func (c *recordChange) needsVersion2() bool {
	e := c.entry
	switch {
	case c.kind == changeDelete:
		return false
	case c.kind == changePut && len(e.history)+len(e.verbatimFields) > 0:
		return true
	}
	return len(c.dataPatches)+len(c.events)+len(e.BlockedBy) > 0 || e.Priority != 0 || e.Failures != 0 ||
		e.claim != nil || !e.NotBefore.IsZero() || e.getStoredUpdater() != ""
}

func (c *recordChange) appendJSON(dst []byte) []byte {
	object, e := rawjson.OpenObject(dst), c.entry
	if c.kind == changeDelete {
		return object.AddString(string(changeDelete), e.ID).Close()
	}
	item := rawjson.OpenObject(object.AppendName(string(c.kind)))
	switch c.kind {
	case changePut:
		object = e.addPrivateFields(e.addSchedule(e.addDescription(item, e.Data))).Close()
		return object.AddRaw("extra", e.unknownFields).AddRaw("verbatim", e.verbatimFields).Close()
	case changeSet:
		item = e.addDescription(item, nil)
	default:
		item = item.AddString("id", e.ID).AddTime("updatedAt", e.UpdatedAt).AddString("status", e.Status)
	}
	object = e.addClaim(e.addSchedule(item).AddString("updatedBy", e.UpdatedBy)).Close()
	if len(c.dataPatches) > 0 {
		object = append(object.AppendName("patches"), '[')
		for _, patch := range c.dataPatches {
			object = append(patch.appendJSON(object), ',')
		}
		object[len(object)-1] = ']'
	}
	return c.events.addTo(object, "events").Close()
}

// splitChanges groups changes into at least one record's worth, and yields each group with
// whether it is the last. A group is valid until the next.
func splitChanges(changes iter.Seq[recordChange], startsLog bool) iter.Seq2[[]recordChange, bool] {
	return func(yield func([]recordChange, bool) bool) {
		var part []recordChange
		size, limit := 0, maxPartSize
		if startsLog {
			limit = maxFirstPartSize
		}
		for c := range changes {
			changeSize := c.estimateSize()
			if len(part) > 0 && size+changeSize > limit {
				if !yield(part, false) {
					return
				}
				part, size, limit = part[:0], 0, maxPartSize
			}
			part = append(part, c)
			size += changeSize
		}
		yield(part, true)
	}
}

// encodeCommit returns the records of one commit, and their estimated size.
func encodeCommit(header recordHeader, changes []recordChange, startsLog bool) (records []json.RawMessage, size int) {
	for part, isLast := range splitChanges(slices.Values(changes), startsLog) {
		if len(part) < len(changes) {
			header.partNumber, header.hasMore, header.unsyncedSize = len(records)+1, !isLast, 0
		}
		records = append(records, encodeRecord(header, part))
		size += estimateRecordSize(part)
	}
	return records, size
}

func estimateRecordSize(changes []recordChange) int {
	size := recordOverhead
	for i := range changes {
		size += changes[i].estimateSize()
	}
	return size
}

func encodeRecord(header recordHeader, changes []recordChange) []byte {
	version := 1
	switch {
	case header.unsyncedSize > 0:
		version = 3
	case slices.ContainsFunc(changes, func(c recordChange) bool { return c.needsVersion2() }):
		version = 2
	}
	object := rawjson.OpenObject(make([]byte, 0, estimateRecordSize(changes))).AddInt("itemstore", version).
		AddInt("unsynced", header.unsyncedSize).AddString("id", header.commitID).AddString("after", header.afterID).AddString("root", header.rootID).
		AddTime("at", header.time).AddInt("part", header.partNumber).AddBool("more", header.hasMore)
	object = append(object.AppendName("changes"), '[')
	for i := range changes {
		if i > 0 {
			object = append(object, ',')
		}
		object = changes[i].appendJSON(object)
	}
	return append(object, ']').Close()
}
