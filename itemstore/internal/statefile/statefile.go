// Package statefile keeps the side file of an items.json: the fields of its
// items that AgentUse drops when it rewrites that file.
//
// The file is JSON Lines: a header, then one [Record] for each version of an
// item. A writer appends and fsyncs its records before it renames items.json, so
// the last records of an item may belong to a commit that never happened. Each
// record therefore names the version that it replaces, and [File.Select] skips it
// while items.json still has that version.
package statefile

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"slices"

	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// Suffix is added to the path of items.json.
const Suffix = ".state"

const (
	headerPrefix = `{"itemstoreState":`
	header       = headerPrefix + "1}"
	// minGarbageSize is the bytes of superseded records below which the file is not compacted.
	minGarbageSize = 64 << 10
)

// A Record is one version of an item. Its times are in the form of items.json.
type Record struct {
	ID, CreatedAt, UpdatedAt, Status string
	// Fields is a compact JSON object, or empty if the item has only AgentUse's fields.
	Fields string
	// Replaces is the UpdatedAt of the version that the record's commit replaces, if any.
	Replaces string
}

// HasSameContent compares two records except for Replaces.
func (r Record) HasSameContent(other Record) bool {
	r.Replaces = other.Replaces
	return r == other
}

func (r Record) appendLine(dst []byte) []byte {
	object := rawjson.OpenObject(dst).AddString("id", r.ID).AddString("createdAt", r.CreatedAt).AddString("updatedAt", r.UpdatedAt).
		AddString("replaces", r.Replaces).AddString("status", r.Status)
	return append(object.AddRaw("fields", []byte(r.Fields)).Close(), '\n')
}

func parseRecord(line []byte) (r Record, isValid bool) {
	var decoded struct {
		ID        string         `json:"id"`
		CreatedAt string         `json:"createdAt"`
		UpdatedAt string         `json:"updatedAt"`
		Replaces  string         `json:"replaces"`
		Status    string         `json:"status"`
		Fields    jsontext.Value `json:"fields"`
	}
	err := json.Unmarshal(line, &decoded, jsontext.AllowInvalidUTF8(true))
	r = Record{decoded.ID, decoded.CreatedAt, decoded.UpdatedAt, decoded.Status, string(decoded.Fields), decoded.Replaces}
	return r, err == nil && r.ID != "" && r.CreatedAt != "" && (r.Fields == "" || r.Fields[0] == '{')
}

// A File is the content of a side file as it was last read or written. The zero
// File is a missing one. Select may be called concurrently, but not with the other methods.
type File struct {
	// FirstCorruptLine is the number of the first complete line that is not a record, or 0.
	FirstCorruptLine int
	// HasUnknownVersion reports the header of another version of the format.
	HasUnknownVersion bool

	records  map[string][]Record // by ID, oldest first
	version  disk.FileVersion
	size     int    // of the lines that records holds
	checksum uint32 // of those lines
	// hasInvalidLine is set for a torn tail too. The next write replaces the file.
	hasInvalidLine bool
}

// Load reads the side file of the items.json at itemsPath. It parses only the lines
// that are new since the last call.
func (f *File) Load(itemsPath string) error {
	version, err := disk.Stat(itemsPath + Suffix)
	var content []byte
	if err == nil && version.Exists() {
		content, err = os.ReadFile(itemsPath + Suffix)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if f.hasInvalidLine || len(content) < f.size || crc32.ChecksumIEEE(content[:f.size]) != f.checksum {
		*f = File{}
	}
	for line := range bytes.Lines(content[f.size:]) {
		if !f.parseLine(line) && f.FirstCorruptLine == 0 {
			f.FirstCorruptLine = 1 + bytes.Count(content[:f.size], []byte("\n"))
		}
		f.addContent(line)
	}
	f.version = version
	return nil
}

// parseLine adds a line's record. It reports false for a corrupt line, which a torn tail is not.
func (f *File) parseLine(line []byte) bool {
	text := rawjson.TrimLine(line)
	isComplete := line[len(line)-1] == '\n'
	record, isRecord := parseRecord(text)
	switch {
	case isRecord:
		f.addRecords(record)
	case len(text) == 0 || string(text) == header:
	case bytes.HasPrefix(text, []byte(headerPrefix)) && jsontext.Value(text).IsValid():
		f.HasUnknownVersion = true
	default:
		f.hasInvalidLine = true
		return !isComplete
	}
	f.hasInvalidLine = f.hasInvalidLine || !isComplete
	return true
}

func (f *File) addRecords(records ...Record) {
	if f.records == nil {
		f.records = map[string][]Record{}
	}
	for _, record := range records {
		f.records[record.ID] = append(f.records[record.ID], record)
	}
}

func (f *File) addContent(lines []byte) {
	f.size += len(lines)
	f.checksum = crc32.Update(f.checksum, crc32.IEEETable, lines)
}

// ItemCount returns the number of IDs that have a record.
func (f *File) ItemCount() int { return len(f.records) }

// Size returns the size of the file in bytes.
func (f *File) Size() int { return f.size }

// IsCurrent reports whether the file on disk is the one that f holds.
func (f *File) IsCurrent(itemsPath string) bool {
	version, err := disk.Stat(itemsPath + Suffix)
	return err == nil && version == f.version
}

// Select returns the record for an item as items.json has it, or the zero Record
// if the item has no fields here.
func (f *File) Select(id, createdAt, updatedAt string) Record {
	for _, record := range slices.Backward(f.records[id]) {
		if record.CreatedAt != createdAt || record.Replaces == updatedAt {
			continue
		}
		if record.Fields == "" {
			break
		}
		return record
	}
	return Record{}
}

// FindLast returns the last record with an ID, whether or not it was committed.
func (f *File) FindLast(id string) (record Record, isFound bool) {
	records := f.records[id]
	if len(records) == 0 {
		return Record{}, false
	}
	return records[len(records)-1], true
}

// CanAppend reports whether the file on disk is the one that f holds, is valid,
// and is not shared with a hard-linked backup.
func (f *File) CanAppend(itemsPath string) bool {
	return f.size > 0 && !f.hasInvalidLine && f.version.Links <= 1 && f.IsCurrent(itemsPath)
}

// NeedsCompaction reports whether most of the file is superseded, given the
// total size of the current records' fields.
func (f *File) NeedsCompaction(fieldsSize int) bool {
	const recordOverhead = 200
	return f.size > 2*(fieldsSize+recordOverhead*len(f.records))+minGarbageSize
}

func appendLines(dst []byte, records []Record) []byte {
	for _, record := range records {
		dst = record.appendLine(dst)
	}
	return dst
}

// Remove deletes the file, and any staging file that a crash left. The caller
// holds the lock of items.json.
func (f *File) Remove(itemsPath string) error {
	*f = File{}
	return errors.Join(disk.Remove(itemsPath+Suffix), disk.Remove(itemsPath+Suffix+disk.StagingSuffix))
}

// Replace atomically and durably makes records the file's content. The caller
// holds the lock of items.json.
func (f *File) Replace(itemsPath string, records []Record) error {
	staged, err := disk.NewAtomicSideFile(itemsPath, Suffix, true)
	if err != nil {
		return err
	}
	defer staged.Discard()
	content := appendLines([]byte(header+"\n"), records)
	_, err = staged.Write(content)
	if err == nil {
		err = staged.Commit()
	}
	if err != nil {
		return err
	}
	*f = File{version: staged.CommittedVersion()}
	f.addContent(content)
	f.addRecords(records...)
	return nil
}

// Append adds records to a file for which CanAppend is true. The caller holds the
// lock of items.json, and must call exactly one of the result's Commit and RollBack.
func (f *File) Append(itemsPath string, records []Record) (*Pending, error) {
	file, err := disk.Open(itemsPath+Suffix, os.O_WRONLY)
	if err != nil {
		return nil, err
	}
	pending := &Pending{parent: f, file: file, records: records, lines: appendLines(nil, records)}
	err = file.WriteAt(pending.lines, int64(f.size))
	if err != nil {
		pending.RollBack()
		return nil, err
	}
	return pending, nil
}

// Pending is the appended records of a commit that is in progress. A nil Pending has none.
type Pending struct {
	parent  *File
	file    disk.File
	records []Record
	lines   []byte
}

// StartSync starts the fsync of the records, and returns a function that waits for it.
func (p *Pending) StartSync() (wait func() error) {
	if p == nil {
		return func() error { return nil }
	}
	result := make(chan error, 1)
	go func() { result <- p.file.Sync() }()
	return func() error { return <-result }
}

// Commit keeps the records.
func (p *Pending) Commit() {
	if p == nil {
		return
	}
	defer p.file.Close()
	p.parent.addContent(p.lines)
	p.parent.addRecords(p.records...)
	p.parent.version, _ = p.file.Version() // a zero version makes the next write replace the file
}

// RollBack removes the records. If that fails they stay, as after a crash.
func (p *Pending) RollBack() {
	if p == nil {
		return
	}
	defer p.file.Close()
	err := p.file.Truncate(int64(p.parent.size))
	version, versionErr := p.file.Version()
	if cmp.Or(err, versionErr) == nil {
		p.parent.version = version
	}
}
