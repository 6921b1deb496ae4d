// Package itemrecord is the part of an item store's record that the jsonl backend
// reads too: its prefix, which says how much of the log before it may not be durable.
package itemrecord

import (
	"bytes"
	"strconv"
)

const (
	// Prefix starts every record, and precedes its version.
	Prefix = `{"itemstore":`
	// unsyncedPrefix starts a record that states an unsynced size.
	unsyncedPrefix = Prefix + `3,"unsynced":`
	// MaxUnsyncedSize bounds how far a reader searches for a hole that a power cut left.
	MaxUnsyncedSize = 256 << 10
	// MaxPrefixSize is enough of a record for every function of this package.
	MaxPrefixSize = 48
)

// HasPrefix reports whether text starts as a record does.
func HasPrefix(text []byte) bool { return bytes.HasPrefix(text, []byte(Prefix)) }

// ParseUnsyncedSize returns how many bytes of the log directly before record were not
// known to be durable when it was written. It reports false if the record does not say.
func ParseUnsyncedSize(record []byte) (size int64, ok bool) {
	rest, hasPrefix := bytes.CutPrefix(record[:min(len(record), MaxPrefixSize)], []byte(unsyncedPrefix))
	digits, _, isDelimited := bytes.Cut(rest, []byte(","))
	if !hasPrefix || !isDelimited {
		return 0, false
	}
	size, err := strconv.ParseInt(string(digits), 10, 64)
	if err != nil || size <= 0 || size > MaxUnsyncedSize {
		return 0, false
	}
	return size, true
}
