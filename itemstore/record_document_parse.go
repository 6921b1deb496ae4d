package itemstore

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/par"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

const (
	// elementBatchSize is the bytes of elements that are parsed together, on all cores.
	elementBatchSize = 1 << 20
	// maxWindowSize bounds one element with its indentation, and the fields outside "items".
	maxWindowSize = base.DefaultMaxEntrySize
)

var (
	errNotDocument    = errors.New(`not an item store, which is {"version": 1, "items": [...]}`)
	errWindowTooLarge = fmt.Errorf("%w: one item, or the text outside the items, is over %d bytes", ErrTooLarge, maxWindowSize)
)

// A windowReader keeps the input from a recent offset, for slicing and for line numbers.
type windowReader struct {
	source    io.Reader
	window    []byte
	offset    int64 // of window in the input
	lineCount int   // before window
	err       error // other than io.EOF
}

func (r *windowReader) Read(buffer []byte) (int, error) {
	if len(r.window) > maxWindowSize {
		r.err = errWindowTooLarge
		return 0, r.err
	}
	size, err := r.source.Read(buffer[:min(len(buffer), elementBatchSize)])
	r.window = append(r.window, buffer[:size]...)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return size, err
}

func (r *windowReader) getLineNumber(offset int64) int {
	size := min(max(offset-r.offset, 0), int64(len(r.window)))
	return 1 + r.lineCount + bytes.Count(r.window[:size], []byte("\n"))
}

func (r *windowReader) discardBefore(offset int64) {
	r.lineCount = r.getLineNumber(offset) - 1
	r.window = append(r.window[:0], r.window[offset-r.offset:]...)
	r.offset = offset
}

// A documentParser reads a document as a stream, so it rejects invalid input early.
type documentParser struct {
	document
	input        windowReader
	decoder      *jsontext.Decoder
	parseElement func(element []byte) (*entry, error)
	seenIDs      map[string]struct{}
	errorOffset  int64

	hasVersion, hasItems bool
}

// parseDocument returns the document in source, or an error with its line. It calls
// parseElement concurrently, with bytes that are valid only during the call. An error
// for corrupt data ends in advice.
func parseDocument(source io.Reader, advice string, parseElement func([]byte) (*entry, error)) (_ document, line int, err error) {
	buffered := bufio.NewReader(source)
	head, err := buffered.Peek(len(rawjson.BOM))
	if err != nil && !errors.Is(err, io.EOF) {
		return document{}, 0, err
	}
	_, _ = buffered.Discard(len(head) - len(rawjson.TrimBOM(head))) // they are buffered
	p := &documentParser{input: windowReader{source: buffered}, parseElement: parseElement, seenIDs: map[string]struct{}{}}
	p.decoder = jsontext.NewDecoder(&p.input, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	err = p.parseRoot()
	if err == nil {
		return p.document, 0, nil
	}
	if syntaxErr, isSyntaxErr := errors.AsType[*jsontext.SyntacticError](err); isSyntaxErr {
		p.errorOffset, err = syntaxErr.ByteOffset, fmt.Errorf("not JSON: %w", syntaxErr.Err)
	}
	switch {
	case p.input.err != nil:
		err = p.input.err
	case !errors.Is(err, ErrVersion) && !errors.Is(err, codec.ErrNotUTF8):
		err = fmt.Errorf("%w; %s", wrapCorrupt(err), advice)
	}
	return document{}, p.input.getLineNumber(p.errorOffset), err
}

func (p *documentParser) parseRoot() error {
	kind := p.decoder.PeekKind()
	if kind != '{' {
		if len(bytes.Trim(p.input.window, rawjson.Space)) == 0 {
			return errors.New("the file is empty, as a crash or a stray > can leave it")
		}
		return cmp.Or(rawjson.DiagnoseFormat(p.input.window, rawjson.FormatObject, ""), errors.New("not a JSON object"))
	}
	_, err := p.decoder.ReadToken()
	for err == nil && p.decoder.PeekKind() != '}' {
		err = p.parseMember()
	}
	if err == nil {
		_, err = p.decoder.ReadToken()
	}
	if err != nil {
		return err
	}
	p.errorOffset = p.decoder.InputOffset()
	kind = p.decoder.PeekKind()
	switch {
	case kind == '{' && !p.hasItems:
		return ErrJSONLines
	case len(bytes.Trim(p.decoder.UnreadBuffer(), rawjson.Space)) > 0 || p.input.err != nil:
		return errors.New("text follows the JSON object")
	case !p.hasVersion || !p.hasItems:
		p.errorOffset = 0
		return errNotDocument
	}
	return nil
}

func (p *documentParser) parseMember() error {
	name, err := p.decoder.ReadValue()
	if err != nil {
		return err
	}
	member := rawjson.Member{Quoted: bytes.Clone(name)}
	p.errorOffset = p.decoder.InputOffset()
	if string(member.Name()) == "items" {
		return p.parseItems()
	}
	value, err := p.decoder.ReadValue()
	if err != nil {
		return err
	}
	if string(member.Name()) == "version" {
		p.hasVersion = true
		return checkVersion(value, 1)
	}
	if !utf8.Valid(member.Quoted) || !utf8.Valid(value) {
		return errNotUTF8
	}
	member.Value = bytes.Clone(value)
	p.unknownFields = append(p.unknownFields, member)
	return nil
}

type byteRange struct{ start, end int64 }

func (p *documentParser) parseItems() error {
	if p.hasItems { // as a merge can leave it; a write would drop the first
		return errors.New(`"items" appears twice`)
	}
	p.hasItems = true
	token, err := p.decoder.ReadToken()
	if err != nil {
		return err
	}
	if token.Kind() != '[' {
		return errors.New(`"items" is not a JSON array`)
	}
	var pending []byteRange
	for p.decoder.PeekKind() != ']' {
		element, err := p.decoder.ReadValue()
		if err != nil {
			return err
		}
		end := p.decoder.InputOffset()
		pending = append(pending, byteRange{end - int64(len(element)), end})
		if end-pending[0].start < elementBatchSize {
			continue
		}
		if err := p.parseElements(pending); err != nil {
			return err
		}
		pending = pending[:0]
		p.input.discardBefore(end)
	}
	if _, err := p.decoder.ReadToken(); err != nil {
		return err
	}
	return p.parseElements(pending)
}

func (p *documentParser) parseElements(ranges []byteRange) error {
	entries := make([]*entry, len(ranges))
	failedIndex, err := par.Each(len(ranges), len(p.input.window), func(i int) (err error) {
		entries[i], err = p.parseElement(p.input.window[ranges[i].start-p.input.offset : ranges[i].end-p.input.offset])
		return err
	})
	if err != nil {
		p.errorOffset = ranges[failedIndex].start
		return err
	}
	for i, e := range entries {
		if _, isDuplicate := p.seenIDs[e.ID]; isDuplicate {
			p.errorOffset = ranges[i].start
			return fmt.Errorf("two items have the id %.60q", e.ID)
		}
		p.seenIDs[e.ID] = struct{}{}
	}
	p.entries = append(p.entries, entries...)
	return nil
}
