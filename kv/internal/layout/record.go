package layout

import (
	"bytes"
	"math"
	"strconv"

	"github.com/agentstorage/agentstorage/driver"
)

// Modulus bounds Position.Sum. It keeps the arithmetic exact in Lua's doubles.
const Modulus = 1<<31 - 1

// maxWindowSize is the most bytes that a read fetches again to verify a cursor.
const maxWindowSize = 2 << 10

// A Position is the end of an entry. The zero value is the start of the log.
type Position struct {
	Segment int
	Offset  int // of the byte after the entry
	Count   int // of the segment's entries up to here
	// Sum covers those entries: each one's checksum times its number, so that a
	// server can extend it without knowing the checksum's algorithm.
	Sum uint64
	// WindowSum is the checksum of the entry's last WindowSize bytes.
	WindowSize int
	WindowSum  uint32
}

// Advance returns the position after the segment's next entry, which ends at offset.
func (p Position) Advance(entry []byte, offset int) Position {
	checksum := driver.UpdateChecksum(0, entry)
	p.Offset = offset
	p.Count++
	p.Sum = (p.Sum + uint64(p.Count)*uint64(checksum)) % Modulus
	p.WindowSize = min(len(entry), maxWindowSize)
	p.WindowSum = checksum
	if p.WindowSize < len(entry) {
		p.WindowSum = driver.UpdateChecksum(0, entry[len(entry)-p.WindowSize:])
	}
	return p
}

// IsBefore reports whether fewer entries precede p than other.
func (p Position) IsBefore(other Position) bool {
	return p.Segment < other.Segment || p.Segment == other.Segment && p.Count < other.Count
}

// WindowOffset returns the offset of the first byte that WindowSum covers.
func (p Position) WindowOffset() int { return p.Offset - p.WindowSize }

// Fields returns p as numbers.
func (p Position) Fields() [6]uint64 {
	return [6]uint64{uint64(p.Segment), uint64(p.Offset), uint64(p.Count), p.Sum, uint64(p.WindowSize), uint64(p.WindowSum)}
}

// ParsePosition is the inverse of Fields. It reports whether fields are valid.
func ParsePosition(fields [6]uint64) (Position, bool) {
	if fields == [6]uint64{} {
		return Position{}, true
	}
	p := Position{int(fields[0]), int(fields[1]), int(fields[2]), fields[3], int(fields[4]), uint32(fields[5])}
	isInRange := max(fields[0], fields[1], fields[2], fields[3], fields[4]) <= math.MaxInt32 && fields[5] <= math.MaxUint32
	return p, isInRange && min(p.Segment, p.Count, p.WindowSize) > 0 && p.WindowSize < p.Offset
}

// A Record is the value of the State key. Apeira does not update it, so End is
// the log's end only while it agrees with the head and the last segment's size.
type Record struct {
	driver.Generation
	End      Position
	Modified int64 // Unix microseconds
}

const recordVersion = "1"

// Bytes returns the version and the fields in decimal, separated by spaces.
func (r Record) Bytes() []byte {
	end := r.End.Fields()
	text := append(make([]byte, 0, 112), recordVersion...)
	for _, field := range [...]uint64{r.Epoch, r.Nonce, end[0], end[1], end[2], end[3], end[4], end[5], uint64(r.Modified)} {
		text = strconv.AppendUint(append(text, ' '), field, 10)
	}
	return text
}

// ParseRecord is the inverse of Bytes. It reports whether text is valid.
func ParseRecord(text []byte) (Record, bool) {
	text, hasVersion := bytes.CutPrefix(text, []byte(recordVersion+" "))
	if !hasVersion {
		return Record{}, false
	}
	var fields [9]uint64
	for i := range fields {
		digits, rest, _ := bytes.Cut(text, []byte(" "))
		field, err := strconv.ParseUint(string(digits), 10, 64)
		if err != nil {
			return Record{}, false
		}
		fields[i], text = field, rest
	}
	end, isValid := ParsePosition([6]uint64(fields[2:8]))
	if !isValid || len(text) > 0 {
		return Record{}, false
	}
	return Record{driver.Generation{Epoch: fields[0], Nonce: fields[1]}, end, int64(fields[8])}, true
}
