package jsonfile

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"

	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/memlog"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// A document is the log together with its text, so that a write formats, and
// a read parses, only the entries that are new.
type document struct {
	memlog.State
	text          []byte // the file up to the end of the rendered entries
	renderedCount int
	isVerbatim    bool // text is the file's own, in any layout, which suffices for a reader
}

const arrayEnd = "\n]\n"

// newVerbatimDocument returns the document of a file that is one array of state's entries.
func newVerbatimDocument(state memlog.State, file []byte) document {
	text := bytes.TrimRight(file[:bytes.LastIndexByte(file, ']')], rawjson.Space)
	return document{State: state, text: text, renderedCount: len(state.Entries()), isVerbatim: true}
}

// renderEntries extends the text to all the entries.
func (d *document) renderEntries() (err error) {
	if d.isVerbatim {
		d.text, d.renderedCount, d.isVerbatim = make([]byte, 0, len(d.text)), 0, false
	}
	for _, entry := range d.Entries()[d.renderedCount:] {
		separator := ",\n  "
		if d.renderedCount == 0 {
			separator = "[\n  "
		}
		d.text, err = rawjson.AppendIndented(append(d.text, separator...), entry, "  ")
		if err != nil {
			return err
		}
		d.renderedCount++
	}
	return nil
}

func (d *document) getFileText() []byte {
	if d.renderedCount == 0 {
		return []byte("[]\n")
	}
	return append(slices.Grow(d.text, len(arrayEnd)), arrayEnd...)
}

// parseFile returns the document in file, or the line of an error.
func (d document) parseFile(file []byte, maxEntrySize int) (parsed document, line int, err error) {
	if added, isExtension := d.parseExtension(file, maxEntrySize); isExtension {
		d.State = d.Append(added...)
		if d.isVerbatim {
			return newVerbatimDocument(d.State, file), 0, nil
		}
		err := d.renderEntries()
		return d, 0, err
	}
	text := rawjson.TrimBOM(file)
	if len(bytes.TrimLeft(text, rawjson.Space)) == 0 {
		return document{}, 0, nil
	}
	entries, offset, err := parseEntries(text, maxEntrySize)
	if err != nil {
		return document{}, findLine(text, offset), err
	}
	return newVerbatimDocument(memlog.State{}.Append(entries...), file), 0, nil
}

// parseExtension returns the entries that file adds to d, if it starts with d's text.
func (d document) parseExtension(file []byte, maxEntrySize int) (added []json.RawMessage, isExtension bool) {
	rest, hasPrefix := bytes.CutPrefix(file, d.text)
	if !hasPrefix || d.renderedCount == 0 || d.renderedCount != len(d.Entries()) {
		return nil, false
	}
	rest, hasComma := bytes.CutPrefix(rest, []byte(","))
	if !hasComma {
		return nil, string(bytes.Trim(rest, rawjson.Space)) == "]"
	}
	added, _, err := parseEntries(slices.Concat([]byte("["), rest), maxEntrySize)
	return added, err == nil && len(added) > 0
}

// parseEntries returns the compacted elements of an array, or the offset of an error.
func parseEntries(text []byte, maxEntrySize int) ([]json.RawMessage, int, error) {
	var (
		entries     []json.RawMessage
		buffer      = make([]byte, 0, len(text))
		entryErr    error
		entryOffset int
	)
	offset, err := rawjson.ScanArray(text, func(element json.RawMessage, offset int) {
		if entryErr != nil {
			return
		}
		start := len(buffer)
		entryOffset = offset
		buffer, entryErr = rawjson.AppendCompact(buffer, element)
		if entryErr == nil {
			entries = append(entries, slices.Clip(buffer[start:]))
			entryErr = codec.Check(buffer[start:], maxEntrySize)
		}
	})
	if entryErr != nil {
		return nil, entryOffset, entryErr
	}
	return entries, offset, err
}

func findLine(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

// findEntryLine returns the line on which the entry at index starts, or 0 if it is gone.
func findEntryLine(path string, index int) (line int) {
	file, _ := os.ReadFile(path)
	text := rawjson.TrimBOM(file)
	_, _ = rawjson.ScanArray(text, func(_ json.RawMessage, offset int) {
		if index == 0 {
			line = findLine(text, offset)
		}
		index--
	})
	return line
}
