package jsonl

import (
	"errors"
	"fmt"
	"math"
	"os"
	"sync"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/logfile"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

var errIsArray = fmt.Errorf("%w: the file is a JSON array, not JSON Lines; open it with the jsonfile backend", agentstorage.ErrCorrupt)

// locateError adds to err the line of the entry that ends at offset, and the remedy.
func (v *view) locateError(op string, entry []byte, offset int64, err error) error {
	line := v.countLines(0, offset, math.MaxInt64)
	isCorrupt := errors.Is(err, agentstorage.ErrCorrupt)
	formatErr := v.diagnoseFormat()
	switch {
	case errors.Is(err, agentstorage.ErrTooLarge):
	case isCorrupt && v.checkEntry(entry) == nil:
		// The caller objects to a valid line, which a repair would keep.
	case formatErr != nil:
		err = formatErr
	case line == 1 && entry[0] == '[':
		err = fmt.Errorf("%w; if the file is one JSON array, open it with the jsonfile backend", err)
	case errors.Is(err, codec.ErrNotUTF8):
		err = fmt.Errorf("%w; save the file as UTF-8, or run jsonl.Repair to quarantine such lines", err)
	case isCorrupt:
		err = fmt.Errorf("%w; if the file is a JSON Lines log, run jsonl.Repair (agentstorage log repair) to quarantine corrupt lines", err)
	}
	return driver.WrapError(op, v.Name(), line, err)
}

// newLineTooLongError reports a line that has exceeded the limit at offset. It names
// the first such line, so as not to read all of a huge one.
func (v *view) newLineTooLongError(offset int64) error {
	line := v.countLines(0, offset, int64(v.MaxEntrySize)+maxPadding)
	return driver.WrapError("read", v.Name(), line, base.NewEntrySizeError(v.MaxEntrySize))
}

// diagnoseFormat returns an error if the file's start shows that it is not JSON Lines.
func (v *view) diagnoseFormat() error {
	return rawjson.DiagnoseFormat(logfile.ReadHead(v.path), rawjson.FormatLines, v.Name())
}

// countLines opens the file again, since an error may be located after the view is
// closed. Counting only for errors lets reads begin anywhere.
func (v *view) countLines(start, end, maxLength int64) int {
	file, err := disk.Open(v.path, os.O_RDONLY)
	if err != nil {
		return 0
	}
	defer file.Close()
	return logfile.CountLines(file, start, end, maxLength)
}

// A corruptLineSkipper is the state of [log.SkipCorrupt].
type corruptLineSkipper struct {
	report func(error)

	mutex    sync.Mutex
	fileID   uint64         // of the file that the other fields describe
	reported map[int64]bool // by the offset of the line
	offset   int64          // of the line that was last reported
	line     int            // its number
}

// SkipCorrupt implements [logfile.Inspector].
func (l *log) SkipCorrupt(report func(error)) { l.corruptLines = &corruptLineSkipper{report: report} }

// skipIfCorrupt reports whether the line at offset is to be omitted. In a file of
// another format none is, so that the read fails with an error that names the format.
func (v *view) skipIfCorrupt(entry []byte, offset int64) bool {
	err := v.checkEntry(entry)
	if err == nil {
		return false
	}
	s := v.skipper
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.reported == nil || s.fileID != v.version.ID {
		if v.diagnoseFormat() != nil {
			return false
		}
		s.fileID, s.reported, s.offset, s.line = v.version.ID, map[int64]bool{}, 0, 1
	}
	if s.reported[offset] {
		return true
	}
	if offset < s.offset {
		s.offset, s.line = 0, 1
	}
	s.line += v.countLines(s.offset, offset, math.MaxInt64) - 1
	s.offset, s.reported[offset] = offset, true
	s.report(driver.WrapError("read", v.Name(), s.line, err))
	return true
}
