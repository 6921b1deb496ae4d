package jsonfile

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/logfile"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// The largest file is minFileSizeLimit or fileSizeFactor times MaxEntrySize, whichever is more.
const (
	minFileSizeLimit = 1 << 30
	fileSizeFactor   = 8
)

func (l *log) checkFileSize(size int64) error {
	if size <= minFileSizeLimit || size/fileSizeFactor <= int64(l.MaxEntrySize) {
		return nil
	}
	return fmt.Errorf("%w: a file of %d bytes is over the limit of %d; use the jsonl backend, or raise MaxEntrySize",
		agentstorage.ErrTooLarge, size, max(minFileSizeLimit, fileSizeFactor*int64(l.MaxEntrySize)))
}

// checkBeforeLoading refuses a file that is too large or, if large, is not an array.
func (l *log) checkBeforeLoading(tx *logfile.Tx) error {
	if tx.Version.Size <= 16*rawjson.HeadSize {
		return nil
	}
	head := logfile.ReadHead(tx.Path)
	text := bytes.TrimLeft(rawjson.TrimBOM(head), rawjson.Space)
	if len(text) == 0 || text[0] == '[' {
		return l.checkFileSize(tx.Version.Size)
	}
	_, line, err := document{}.parseFile(head, l.MaxEntrySize)
	return driver.WrapError("read", l.Name(), line, l.addRemedy(head, err))
}

// addRemedy adds what to do about an error in parsing the file that starts with text.
func (l *log) addRemedy(text []byte, err error) error {
	if !errors.Is(err, agentstorage.ErrCorrupt) {
		return err
	}
	if formatErr := rawjson.DiagnoseFormat(text[:min(len(text), rawjson.HeadSize)], rawjson.FormatArray, l.Name()); formatErr != nil {
		return formatErr
	}
	if errors.Is(err, codec.ErrNotUTF8) {
		return fmt.Errorf("%w; save the file as UTF-8", err)
	}
	return fmt.Errorf("%w; check the path, then correct the file or restore a backup", err)
}
