package checkpoint

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"os"
	"time"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/itemstore/internal/bitset"
)

// formatID starts a manifest. The text index depends on the Unicode tables, so a build
// with other tables ignores the checkpoint, as it does one of another version.
const formatID = "agentstorage item checkpoint 3, Unicode " + unicode.Version + " " + norm.Version + "\n"

const maxManifestSize = 256 << 20

var errInvalidManifest = errors.New("the checkpoint's manifest is corrupt or has another version")

// A Manifest describes the items of a log as of a cursor.
type Manifest struct {
	// ID is random.
	ID           uint64
	Cursor       string
	LastCommitID string
	ChangedAt    time.Time
	LogSize      int
	LastSequence uint64
	// DoneStatuses are those for which the Blocked sets were computed.
	DoneStatuses []string
	// NextWriteTime is when the writers' shared time budget allows the next checkpoint.
	NextWriteTime time.Time
	Segments      []SegmentState
}

// A SegmentState is a segment with what has changed since it was written.
type SegmentState struct {
	Layout
	SlotCount    int
	LiveByteSize int
	// Dead has the slots whose items were deleted or are in another segment.
	Dead, Blocked *bitset.Set
}

// WriteManifest replaces the manifest, and deletes the segments that it does not list.
// The caller holds the lock.
func (d Directory) WriteManifest(manifest *Manifest) error {
	file, err := disk.NewAtomicSideFile(d.logPath, getSuffix(manifestName), false)
	if err != nil {
		return err
	}
	defer file.Discard()
	if _, err := file.Write(manifest.encode()); err != nil {
		return err
	}
	if err := commitFile(file); err != nil {
		return err
	}
	return d.removeUnlisted(manifest)
}

// ReadManifest needs no lock.
func (d Directory) ReadManifest() (*Manifest, error) {
	file, err := disk.Open(d.getPath(manifestName), os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	version, err := file.Version()
	if err != nil {
		return nil, err
	}
	data := make([]byte, min(version.Size, maxManifestSize))
	if _, err := file.ReadAt(data, 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return decodeManifest(data)
}

func (m *Manifest) encode() []byte {
	e := Encoder(formatID).AddUint(m.ID).AddString(m.Cursor).AddString(m.LastCommitID).AddTime(m.ChangedAt).AddInt(m.LogSize).
		AddUint(m.LastSequence).AddStrings(m.DoneStatuses).AddTime(m.NextWriteTime).AddUint(uint64(len(m.Segments)))
	for _, segment := range m.Segments {
		e = e.AddUint(segment.ID).AddUint(uint64(len(segment.sectionEnds)))
		for _, end := range segment.sectionEnds {
			e = e.AddUint(uint64(end))
		}
		e = e.AddInt(segment.SlotCount).AddInt(segment.LiveByteSize).AddBytes(segment.Dead.Encode(nil)).AddBytes(segment.Blocked.Encode(nil))
	}
	return binary.LittleEndian.AppendUint32(e, crc32.Checksum(e, castagnoli))
}

func decodeManifest(data []byte) (manifest *Manifest, err error) {
	size := len(data) - checksumSize
	if size < len(formatID) || string(data[:len(formatID)]) != formatID ||
		binary.LittleEndian.Uint32(data[size:]) != crc32.Checksum(data[:size], castagnoli) {
		return nil, errInvalidManifest
	}
	err = CatchFault(func() {
		d := Decoder(data[len(formatID):size])
		manifest = &Manifest{
			ID: d.ReadUint(), Cursor: string(d.ReadBytes()), LastCommitID: string(d.ReadBytes()), ChangedAt: d.ReadTime(),
			LogSize: d.ReadInt(), LastSequence: d.ReadUint(), DoneStatuses: d.ReadStrings(nil), NextWriteTime: d.ReadTime(),
		}
		for range d.readLength() {
			manifest.Segments = append(manifest.Segments, decodeSegmentState(&d))
		}
	})
	if err != nil {
		return nil, err
	}
	return manifest, nil
}

func decodeSegmentState(d *Decoder) SegmentState {
	const maxBodySize = 1 << 48
	segment := SegmentState{ID: d.ReadUint()}
	for range d.readLength() {
		end := d.ReadUint()
		Require(end <= maxBodySize && int64(end) >= segment.getBodySize(), "a section's end is out of order")
		segment.sectionEnds = append(segment.sectionEnds, int64(end))
	}
	segment.SlotCount, segment.LiveByteSize = d.ReadInt(), d.ReadInt()
	Require(segment.SlotCount > 0 && int64(segment.SlotCount) <= min(math.MaxInt32, segment.getBodySize()), "the slot count is out of range")
	segment.Dead, segment.Blocked = DecodeSlots(d.ReadBytes(), segment.SlotCount), DecodeSlots(d.ReadBytes(), segment.SlotCount)
	return segment
}

// DecodeSlots decodes a set of slots below slotCount, or faults.
func DecodeSlots(data []byte, slotCount int) *bitset.Set {
	slots, isValid := bitset.Decode(data, slotCount)
	Require(isValid, "a set of slots is malformed")
	return slots
}
