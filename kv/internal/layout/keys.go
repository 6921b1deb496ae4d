// Package layout is what package kv and its adapters agree on: the names of a
// log's keys, the record of where it ends, and the operations of a server.
package layout

import (
	"strconv"
	"strings"
)

// These suffixes follow a log's prefix in its keys. None ends as another does,
// so two prefixes never share a key.
const (
	Head = ":head"
	// State sorts just after the segments, so that in a B-tree an append
	// changes one leaf.
	State    = ":state"
	Metadata = ":meta"
	// Staging names the owner of the staged segments, and their count.
	Staging = ":drafts"

	// Redis only.
	Receipts = ":receipts"
	Turn     = ":turn"
	Queue    = ":queue"
	Grant    = ":grant:" // and a turn's token

	// Three-method backends only.
	LockCandidate = ":candidate"
	LockDoor      = ":door"
	LockLease     = ":lease"

	segmentInfix = ":seg:"
	stagedInfix  = ":draft:"
)

// Index follows a catalog's prefix in the key that lists its logs.
const Index = ":logs"

// Segment returns the key of a log's segment. Numbers start at 1.
func Segment(prefix string, number int) string {
	return formatNumberedKey(prefix, segmentInfix, number)
}

// StagedSegment returns the key of a segment whose replacement has not committed.
func StagedSegment(prefix string, number int) string {
	return formatNumberedKey(prefix, stagedInfix, number)
}

func formatNumberedKey(prefix, infix string, number int) string {
	const padding = "0000000"
	digits := strconv.Itoa(number)
	return prefix + infix + padding[min(len(digits), len(padding)):] + digits
}

var (
	fixedSuffixes   = []string{Head, State, Metadata, Staging, Receipts, Turn, Queue, LockCandidate, LockDoor, LockLease}
	numberedInfixes = []string{segmentInfix, stagedInfix}
)

// GetLogPrefix returns the prefix of the log that has key, or key if no log can.
func GetLogPrefix(key string) string {
	stem := strings.TrimRight(key, "0123456789")
	suffixes := numberedInfixes
	if stem == key {
		suffixes = fixedSuffixes
	}
	for _, suffix := range suffixes {
		if prefix, found := strings.CutSuffix(stem, suffix); found {
			return prefix
		}
	}
	return key
}
