package itemstore

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/itemrecord"
	"github.com/agentstorage/agentstorage/internal/par"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// A decodedRecord shares no memory with its text.
type decodedRecord struct {
	recordHeader
	changes []recordChange
}

type recordJSON struct {
	Version int          `json:"itemstore"`
	ID      string       `json:"id"`
	After   string       `json:"after"`
	Root    string       `json:"root"`
	At      string       `json:"at"`
	Part    int          `json:"part"`
	More    bool         `json:"more"`
	Changes []changeJSON `json:"changes"`
}

type changeJSON struct {
	Put      itemJSON        `json:"put"`
	Extra    json.RawMessage `json:"extra"`
	Verbatim json.RawMessage `json:"verbatim"`
	Set      *itemJSON       `json:"set"`
	Mark     *itemJSON       `json:"mark"`
	Patches  []*dataPatch    `json:"patches"`
	Events   json.RawMessage `json:"events"`
	Delete   string          `json:"delete"`
}

var recordJSONPool = sync.Pool{New: func() any { return new(recordJSON) }}

// decodeRecords decodes texts on all cores. With an error it returns the index of the
// first invalid one.
func decodeRecords(texts []json.RawMessage) (records []decodedRecord, failedIndex int, err error) {
	records = make([]decodedRecord, len(texts))
	failedIndex, err = par.Each(len(texts), rawjson.GetTotalSize(texts), func(i int) error { return records[i].decode(texts[i]) })
	return records, failedIndex, err
}

// decode is the only parse of a record, so it also checks the syntax.
func (r *decodedRecord) decode(text []byte) (err error) {
	if !hasKnownVersion(text) {
		text, err = normalizeRecord(text)
		if err != nil {
			return err
		}
	}
	decoded, _ := recordJSONPool.Get().(*recordJSON)
	if err := codec.Borrow(text, decoded); err != nil {
		if syntaxErr := codec.Check(text, math.MaxInt); syntaxErr != nil {
			return syntaxErr
		}
		return wrapCorrupt(explainTypeError[recordJSON](text, err))
	}
	if len(decoded.Changes) == 0 && !bytes.Contains(text, []byte(`"changes":[]`)) {
		return wrapCorrupt(errors.New("the record has no changes"))
	}
	if err := r.convert(decoded); err != nil {
		return wrapCorrupt(err)
	}
	clear(decoded.Changes)
	*decoded = recordJSON{Changes: decoded.Changes[:0]}
	recordJSONPool.Put(decoded)
	return nil
}

// hasKnownVersion reports whether text starts as this release writes a record.
func hasKnownVersion(text []byte) bool {
	rest, hasPrefix := bytes.CutPrefix(text, []byte(itemrecord.Prefix))
	return hasPrefix && len(rest) > 1 && '1' <= rest[0] && rest[0] <= '0'+maxRecordVersion && rest[1] == ','
}

// normalizeRecord accepts a record that a database or an editor has reformatted.
func normalizeRecord(text []byte) ([]byte, error) {
	if err := codec.Check(text, math.MaxInt); err != nil {
		return nil, err
	}
	version := findMember(text, "itemstore")
	if version == nil {
		return nil, fmt.Errorf("%w: not an item store's record; give the store a log of its own", agentstorage.ErrCorrupt)
	}
	if err := checkVersion(version, maxRecordVersion); err != nil {
		return nil, err
	}
	return rawjson.AppendCompact(nil, text)
}

// checkVersion accepts a JSON number from 1 to maxVersion.
func checkVersion(value []byte, maxVersion int) error {
	if value[0] < '1' || value[0] > '9' {
		return fmt.Errorf("%w %.20s; this release reads up to version %d, written as a number with no quotes", ErrVersion, value, maxVersion)
	}
	version, err := strconv.Atoi(formatNumber(string(value)))
	if err != nil || version > maxVersion {
		return fmt.Errorf("%w %.20s; this release reads up to version %d, so use a newer one", ErrVersion, value, maxVersion)
	}
	return nil
}

func (r *decodedRecord) convert(decoded *recordJSON) (err error) {
	if decoded.ID == "" || decoded.Part < 0 || decoded.More && decoded.Part == 0 {
		return errors.New("the record lacks its id or its part number")
	}
	r.recordHeader = recordHeader{
		commitID: strings.Clone(decoded.ID), afterID: strings.Clone(decoded.After), rootID: strings.Clone(decoded.Root),
		partNumber: decoded.Part, hasMore: decoded.More,
	}
	r.time, err = parseTime("at", decoded.At)
	r.changes = make([]recordChange, len(decoded.Changes))
	for i := 0; i < len(r.changes) && err == nil; i++ {
		err = decoded.Changes[i].convert(&r.changes[i])
	}
	return err
}

func (j *changeJSON) convert(c *recordChange) (err error) {
	c.entry = new(entry)
	item := &c.entry.storedItem
	switch [...]bool{j.Put.ID != "", j.Set != nil, j.Mark != nil, j.Delete != ""} {
	case [...]bool{true, false, false, false}:
		c.kind, item.unknownFields, item.verbatimFields = changePut, j.Extra, j.Verbatim
		err = j.Put.convert(item)
		if err == nil && (item.Data == nil || !isObjectOrEmpty(j.Extra) || !isObjectOrEmpty(j.Verbatim)) {
			err = fmt.Errorf("item %.60q is incomplete", item.ID)
		}
	case [...]bool{false, true, false, false}:
		c.kind = changeSet
		err = j.Set.convert(item)
	case [...]bool{false, false, true, false}:
		c.kind, j.Mark.CreatedAt = changeMark, j.Mark.UpdatedAt
		err = j.Mark.convert(item)
	case [...]bool{false, false, false, true}:
		c.kind, item.ID = changeDelete, j.Delete
	default:
		err = errors.New("a change is not one of put, set, mark and delete")
	}
	if err != nil {
		return err
	}
	item.packStrings()
	for _, patch := range j.Patches {
		if patch == nil || !isObjectOrEmpty(patch.Set) || !isObjectOrEmpty(patch.Append) {
			return fmt.Errorf("item %.60q has an invalid data patch", item.ID)
		}
		for i, key := range patch.Unset {
			patch.Unset[i] = strings.Clone(key)
		}
	}
	c.dataPatches = j.Patches
	c.events, err = parseEventList(j.Events)
	return err
}

func isObjectOrEmpty(value []byte) bool { return len(value) == 0 || value[0] == '{' }
