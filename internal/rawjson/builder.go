package rawjson

import (
	"strconv"
	"time"
)

// A Builder appends a compact JSON object to a buffer. Member names must need
// no escaping. The Add methods omit a member whose value is zero.
type Builder []byte

// OpenObject starts an object at the end of dst.
func OpenObject(dst []byte) Builder { return append(dst, '{') }

// Close ends the object and returns the buffer.
func (b Builder) Close() []byte { return append(b, '}') }

// AppendName starts a member. The caller appends the value.
func (b Builder) AppendName(name string) []byte {
	if b[len(b)-1] != '{' {
		b = append(b, ',')
	}
	return append(append(append(b, '"'), name...), '"', ':')
}

// AddString adds a string member.
func (b Builder) AddString(name, value string) Builder {
	if value == "" {
		return b
	}
	return AppendQuoted(b.AppendName(name), value)
}

// AddStrings adds an array of strings.
func (b Builder) AddStrings(name string, values []string) Builder {
	if len(values) == 0 {
		return b
	}
	b = append(b.AppendName(name), '[')
	for _, value := range values {
		b = append(AppendQuoted(b, value), ',')
	}
	b[len(b)-1] = ']'
	return b
}

// AddInt adds an integer member.
func (b Builder) AddInt(name string, value int) Builder {
	if value == 0 {
		return b
	}
	return strconv.AppendInt(b.AppendName(name), int64(value), 10)
}

// AddBool adds a member that is true.
func (b Builder) AddBool(name string, value bool) Builder {
	if !value {
		return b
	}
	return append(b.AppendName(name), "true"...)
}

// AddRaw adds a member whose value is already JSON.
func (b Builder) AddRaw(name string, value []byte) Builder {
	if len(value) == 0 {
		return b
	}
	return append(b.AppendName(name), value...)
}

// AddTime adds a time in the format of [AppendTime], even a zero one.
func (b Builder) AddTime(name string, value time.Time) Builder {
	return append(AppendTime(append(b.AppendName(name), '"'), value), '"')
}

// AppendTime appends value as RFC 3339 in UTC, with milliseconds, and with
// microseconds or nanoseconds only if they are not zero.
func AppendTime(dst []byte, value time.Time) []byte {
	// This layout has a fast path, which layouts with a fixed fraction lack.
	dst = value.UTC().AppendFormat(dst, time.RFC3339)
	fraction, unit := value.Nanosecond(), int(1e9)
	for unit > 1e3 && fraction%1e3 == 0 {
		fraction, unit = fraction/1e3, unit/1e3
	}
	point := len(dst) - len("Z")
	dst = strconv.AppendInt(dst[:point], int64(unit+fraction), 10) // a 1, then the zero-padded digits
	dst[point] = '.'
	return append(dst, 'Z')
}
