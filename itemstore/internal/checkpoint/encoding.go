package checkpoint

import (
	"encoding/binary"
	"time"
	"unsafe"
)

// An Encoder appends varints and length-prefixed bytes to a buffer.
type Encoder []byte

// AddUint adds an unsigned integer.
func (e Encoder) AddUint(value uint64) Encoder { return binary.AppendUvarint(e, value) }

// AddInt adds a signed integer.
func (e Encoder) AddInt(value int) Encoder { return binary.AppendVarint(e, int64(value)) }

// AddBytes adds a byte string.
func (e Encoder) AddBytes(value []byte) Encoder {
	return append(e.AddUint(uint64(len(value))), value...)
}

// AddString adds a string.
func (e Encoder) AddString(value string) Encoder {
	return append(e.AddUint(uint64(len(value))), value...)
}

// AddStrings adds a list of strings.
func (e Encoder) AddStrings(values []string) Encoder {
	e = e.AddUint(uint64(len(values)))
	for _, value := range values {
		e = e.AddString(value)
	}
	return e
}

// AddTime adds an instant.
func (e Encoder) AddTime(value time.Time) Encoder {
	return Encoder(binary.AppendVarint(e, value.Unix())).AddUint(uint64(value.Nanosecond()))
}

// A Decoder reads what an Encoder wrote, and faults on malformed data. The bytes and
// strings that it returns share its memory.
type Decoder []byte

// ReadUint reads an unsigned integer.
func (d *Decoder) ReadUint() uint64 {
	if data := *d; len(data) > 0 && data[0] < 0x80 {
		*d = data[1:]
		return uint64(data[0])
	}
	value, size := binary.Uvarint(*d)
	Require(size > 0, "an integer is malformed")
	*d = (*d)[size:]
	return value
}

func (d *Decoder) readInt64() int64 {
	zigzag := d.ReadUint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// ReadInt reads a signed integer.
func (d *Decoder) ReadInt() int { return int(d.readInt64()) }

// readLength reads a count of things that each take at least one of the remaining bytes.
func (d *Decoder) readLength() int {
	length := d.ReadUint()
	Require(length <= uint64(len(*d)), "a length is out of range")
	return int(length)
}

// ReadBytes reads a byte string, and returns nil for an empty one.
func (d *Decoder) ReadBytes() []byte {
	size := d.readLength()
	if size == 0 {
		return nil
	}
	value := (*d)[:size:size]
	*d = (*d)[size:]
	return value
}

// ReadString reads a string.
func (d *Decoder) ReadString() string {
	value := d.ReadBytes()
	return unsafe.String(unsafe.SliceData(value), len(value))
}

// ReadStrings reads a list of strings into buffer if it fits, and returns nil for an empty one.
func (d *Decoder) ReadStrings(buffer []string) []string {
	count := d.readLength()
	if count == 0 {
		return nil
	}
	if count > len(buffer) {
		buffer = make([]string, count)
	}
	for i := range count {
		buffer[i] = d.ReadString()
	}
	return buffer[:count]
}

// ReadTime reads an instant, in UTC.
func (d *Decoder) ReadTime() time.Time { return time.Unix(d.readInt64(), int64(d.ReadUint())).UTC() }
