package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// An entryBatch is the entries that were available without waiting for input.
type entryBatch struct {
	entries    []json.RawMessage
	memorySize int
	lastLine   int
	isLast     bool
	err        error // of the line after entries
}

// An entryReader reads JSON Lines from stdin.
type entryReader struct {
	input        *bufio.Reader
	maxEntrySize int
	allowsArrays bool // the first entry may be an array
	// onInvalidLine, if not nil, receives the errors of lines that are then skipped.
	onInvalidLine func(error)

	lineNumber   int
	hasReadEntry bool
}

func newEntryReader(input io.Reader, maxEntrySize int) *entryReader {
	return &entryReader{input: bufio.NewReaderSize(input, rawjson.HeadSize), maxEntrySize: maxEntrySize}
}

// startReading reads in the background, up to a batch that is the last or has an error.
func (r *entryReader) startReading(ctx context.Context) <-chan entryBatch {
	batches := make(chan entryBatch)
	go func() {
		for {
			batch := r.readBatch()
			select {
			case batches <- batch:
			case <-ctx.Done():
				return
			}
			if batch.isLast || batch.err != nil {
				return
			}
		}
	}()
	return batches
}

func (r *entryReader) readBatch() (batch entryBatch) {
	const entryOverhead = 64 // the memory that an entry takes beyond its bytes
	for {
		line, err := r.readLine()
		batch.isLast = errors.Is(err, io.EOF)
		var entry []byte
		if err == nil || batch.isLast {
			entry, err = r.parseOrSkipLine(line)
		}
		if err != nil {
			batch.err = r.wrapLineError(err)
			return batch
		}
		batch.lastLine = r.lineNumber
		if len(entry) > 0 {
			batch.entries = append(batch.entries, entry)
			batch.memorySize += len(entry) + entryOverhead
		}
		if batch.isLast || bytes.IndexByte(r.peekBuffered(), '\n') < 0 {
			return batch
		}
	}
}

func (r *entryReader) peekBuffered() []byte {
	buffered, _ := r.input.Peek(r.input.Buffered()) // cannot fail for this size
	return buffered
}

func (r *entryReader) wrapLineError(err error) error {
	return fmt.Errorf("stdin, line %d: %w", r.lineNumber, err)
}

func (r *entryReader) readLine() (line []byte, err error) {
	r.lineNumber++
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		if len(line)-r.input.Size() > r.maxEntrySize {
			return nil, base.NewEntrySizeError(r.maxEntrySize)
		}
		var part []byte
		part, err = r.input.ReadSlice('\n')
		line = append(line, part...)
	}
	return line, err
}

// parseOrSkipLine returns the entry on a line, or nil for one that is blank or skipped.
func (r *entryReader) parseOrSkipLine(line []byte) ([]byte, error) {
	entry := rawjson.TrimLine(line)
	if len(entry) == 0 {
		return nil, nil
	}
	isFirst := !r.hasReadEntry
	r.hasReadEntry = true
	if isFirst && entry[0] == '[' && !r.allowsArrays {
		return nil, errors.New("the input starts with a JSON array; for an entry per element, pipe it through jq -c '.[]'; for an entry per line, pass --arrays")
	}
	err := codec.Check(entry, r.maxEntrySize)
	if err == nil || errors.Is(err, agentstorage.ErrTooLarge) {
		return entry, err
	}
	if isFirst {
		formatErr := rawjson.DiagnoseFormat(append(line, r.peekBuffered()...), rawjson.FormatLines, "")
		if formatErr != nil {
			return nil, formatErr
		}
	}
	err = describeInvalidLine(entry, err)
	if r.onInvalidLine == nil {
		return nil, err
	}
	r.onInvalidLine(r.wrapLineError(err))
	return nil, nil
}

func describeInvalidLine(line []byte, err error) error {
	switch {
	case errors.Is(err, codec.ErrNotUTF8):
		return errNotUTF8
	case rawjson.IsTruncated(line):
		return errors.New("the JSON value is truncated; if it is indented over several lines, pipe it through jq -c")
	}
	if syntaxErr, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = syntaxErr
	}
	return fmt.Errorf("not one JSON value: %w", err)
}
