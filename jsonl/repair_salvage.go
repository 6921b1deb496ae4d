package jsonl

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"

	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// A lineClassifier sorts the lines of a log into entries and corrupt lines.
type lineClassifier struct {
	keep, quarantine func([]byte)
	maxEntrySize     int

	lastEntry []byte
	// closer is the byte that would end the last truncated line's value, or 0. Until
	// it is found, lines are pending: they may be part of a record that was
	// written with raw newlines.
	closer      byte
	pending     [][]byte
	pendingSize int
}

var closerByOpener = map[byte]byte{'{': '}', '[': ']', '"': '"'}

func (c *lineClassifier) isEntry(text []byte) bool { return codec.Check(text, c.maxEntrySize) == nil }

func (c *lineClassifier) addLine(line []byte) {
	isEntry := c.isEntry(line)
	isTruncated := !isEntry && rawjson.IsTruncated(line)
	// Quotes inside a string are escaped, so an object with members starts a new record.
	startsRecord := line[0] == '{' && bytes.IndexByte(line, '"') >= 0 && (isEntry || isTruncated)
	if startsRecord || c.pendingSize > c.maxEntrySize {
		c.flushPending(false)
	}
	if c.closer == 0 {
		c.emitLine(line, isEntry)
		if isTruncated {
			c.closer = closerByOpener[line[0]]
		}
		return
	}
	if isEntry || line[len(line)-1] != c.closer {
		c.pending = append(c.pending, line)
		c.pendingSize += len(line)
		return
	}
	c.flushPending(true)
	c.emitLine(line, false)
}

// flushPending emits the pending lines, as fragments of one record or each on its own.
func (c *lineClassifier) flushPending(areFragments bool) {
	for _, line := range c.pending {
		c.emitLine(line, !areFragments && c.isEntry(line))
	}
	c.closer, c.pending, c.pendingSize = 0, nil, 0
}

func (c *lineClassifier) emitLine(line []byte, isEntry bool) {
	if isEntry {
		c.keepEntry(line)
		return
	}
	c.quarantine(line)
	for _, entry := range c.salvageEntries(line) {
		c.keepEntry(entry)
	}
}

func (c *lineClassifier) keepEntry(entry []byte) {
	c.lastEntry = entry
	c.keep(entry)
}

// salvageEntries returns the whole entries in a corrupt line.
func (c *lineClassifier) salvageEntries(line []byte) (entries [][]byte) {
	firstNUL := bytes.IndexByte(line, 0)
	if firstNUL < 0 || len(c.lastEntry) == 0 || c.lastEntry[0] == '{' {
		return c.salvageObjects(line)
	}
	// In a log of other values, only a lost block shows where an entry may start or end.
	for _, side := range [][]byte{line[:firstNUL], line[bytes.LastIndexByte(line, 0)+1:]} {
		side = bytes.Trim(side, rawjson.Space)
		if c.isEntry(side) {
			entries = append(entries, side)
		}
	}
	return entries
}

// salvageObjects finds records that were written without a newline between them, or
// behind a truncated record or a lost block.
//
// An object that could also be a value inside another record, or part of a line of
// prose, counts only if it has the same member names as the last entry.
func (c *lineClassifier) salvageObjects(line []byte) (entries [][]byte) {
	// budget keeps the work linear where many nested objects are all truncated.
	budget := 64 * len(line)
	parsedEnd := 0 // how far a truncated record was still valid JSON
	for start := 0; start < len(line) && budget > 0; {
		skipped := bytes.IndexByte(line[start:], '{')
		if skipped < 0 {
			break
		}
		start += skipped
		length, isComplete := measureValue(line[start:])
		budget -= length + 1
		end := start + length
		if !isComplete {
			parsedEnd = max(parsedEnd, end)
			start++
			continue
		}
		object, rest := line[start:end], bytes.TrimLeft(line[end:], rawjson.Space)
		isDelimited := len(rest) == 0 || rest[0] == '{' || rest[0] == 0
		isTopLevel := len(object) > len("{}") && parsedEnd < end && (line[0] == '{' || bytes.IndexByte(line[:start], 0) >= 0)
		if isDelimited && c.isEntry(object) && (isTopLevel || hasSameMemberNames(object, c.lastEntry)) {
			entries = append(entries, object)
		}
		start = end
	}
	return entries
}

// measureValue returns the length of the JSON value that starts text or, if there is
// none, of the longest prefix that could start one.
func measureValue(text []byte) (length int, isComplete bool) {
	value, err := rawjson.NewDecoder(text).ReadValue()
	if syntaxErr, isSyntax := errors.AsType[*jsontext.SyntacticError](err); isSyntax {
		return int(syntaxErr.ByteOffset), false
	}
	return len(value), err == nil
}

func hasSameMemberNames(object, other []byte) bool {
	names := joinMemberNames(object)
	return len(names) > 0 && bytes.Equal(names, joinMemberNames(other))
}

func joinMemberNames(object []byte) (names []byte) {
	_, _ = rawjson.ScanObject(object, func(member rawjson.Member) { names = append(names, member.Quoted...) }) // other values have none
	return names
}
