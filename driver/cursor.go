package driver

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"

	"github.com/agentstorage/agentstorage"
)

// The two ways in which a cursor can be out of date. Both match
// agentstorage.ErrConflict.
var (
	ErrStaleCursor = fmt.Errorf("%w: it was replaced after the cursor was taken, or the cursor is another log's; read it again",
		agentstorage.ErrConflict)
	ErrNotAtEnd = fmt.Errorf("%w: it no longer ends at the cursor; read it again", agentstorage.ErrConflict)
)

// A Generation distinguishes a log from those stored under its name before.
// It is random because counters and inode numbers repeat.
type Generation struct {
	// Epoch changes when the log is replaced.
	Epoch uint64
	// Nonce changes when an empty log gets its first entry, which detects a
	// log that another program deleted or truncated.
	Nonce uint64
}

// NewGeneration returns a generation that no log has had.
func NewGeneration() Generation { return Generation{Epoch: rand.Uint64(), Nonce: rand.Uint64()} }

// WithNewNonce returns the generation for an empty log's first entries.
func (g Generation) WithNewNonce() Generation {
	return Generation{Epoch: g.Epoch, Nonce: rand.Uint64()}
}

// TagAt returns the number that a cursor at position stores for the generation.
// The tag of position 0 omits the nonce, so that an empty log can be followed.
func (g Generation) TagAt(position int64) uint64 {
	if position == 0 {
		return g.Epoch
	}
	return g.Epoch ^ g.Nonce
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// UpdateChecksum extends a CRC-32C over data. The checksum of no data is 0.
func UpdateChecksum(checksum uint32, data []byte) uint32 {
	return crc32.Update(checksum, castagnoli, data)
}

const (
	// maxPackedSize bounds the buffers of eight fields, which keeps them on the stack.
	maxPackedSize = 8 * binary.MaxVarintLen64
	// cursorPrefix keeps a cursor distinct from Start, End and a command-line flag.
	cursorPrefix = 'c'
)

// EncodeCursor packs up to eight numbers into a cursor that is safe in URLs and JSON.
func EncodeCursor(fields ...uint64) agentstorage.Cursor {
	packed := make([]byte, 0, maxPackedSize)
	for _, field := range fields {
		packed = binary.AppendUvarint(packed, field)
	}
	text := append(make([]byte, 0, 2*maxPackedSize), cursorPrefix)
	return agentstorage.Cursor(base64.RawURLEncoding.AppendEncode(text, packed))
}

// DecodeCursor fills fields from cursor. Unless [EncodeCursor] made it from
// that many fields, the error matches both agentstorage.ErrConflict and
// fs.ErrInvalid, since a retry with the same cursor cannot succeed.
func DecodeCursor(cursor agentstorage.Cursor, fields []uint64) error {
	if unpackFields(cursor, fields) {
		return nil
	}
	if cursor == agentstorage.End {
		return malformedCursorError("the cursor End is not a fixed position; pass a cursor from Snapshot")
	}
	return malformedCursorError(fmt.Sprintf("the cursor %.40q is malformed or from another backend; pass one that this log returned", cursor))
}

func unpackFields(cursor agentstorage.Cursor, fields []uint64) bool {
	if cursor == "" || cursor[0] != cursorPrefix || len(cursor) > 2*maxPackedSize {
		return false
	}
	text := append(make([]byte, 0, 2*maxPackedSize), cursor[1:]...)
	packed, err := base64.RawURLEncoding.AppendDecode(make([]byte, 0, 2*maxPackedSize), text)
	if err != nil {
		return false
	}
	for i := range fields {
		field, size := binary.Uvarint(packed)
		if size <= 0 {
			return false
		}
		fields[i] = field
		packed = packed[size:]
	}
	return len(packed) == 0
}

type malformedCursorError string

func (e malformedCursorError) Error() string { return string(e) }

func (malformedCursorError) Unwrap() []error { return []error{agentstorage.ErrConflict, fs.ErrInvalid} }
