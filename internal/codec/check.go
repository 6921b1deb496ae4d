package codec

import (
	"encoding/json"
	"fmt"

	gojson "github.com/goccy/go-json"
	"github.com/segmentio/asm/utf8"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/rawjson"
)

var (
	errTooDeepOrCyclic = fmt.Errorf("%w: the value contains itself or is nested deeper than %d levels; flatten it", base.ErrTooLarge, base.MaxDepth)
	// ErrNotUTF8 is the ErrCorrupt for text in another encoding.
	ErrNotUTF8 = fmt.Errorf("%w: the text is not UTF-8", base.ErrCorrupt)
)

// Check returns ErrTooLarge or ErrCorrupt unless raw is a valid stored entry.
func Check(raw []byte, maxSize int) error {
	if err := CheckText(raw, maxSize); err != nil {
		return err
	}
	return checkSyntax(raw)
}

// Normalize returns a compact, valid UTF-8 copy of JSON that is about to be
// stored. Key order, digits and escapes stay as they are.
func Normalize(raw json.RawMessage, maxSize int) (json.RawMessage, error) {
	if raw == nil {
		raw = json.RawMessage{} // refused, where nil would be taken for null
	}
	s := inspector{remainingSize: maxSize - getMinCompactedSize(raw)}
	return s.marshalEntry(raw, maxSize)
}

// CheckText is Check without the syntax check.
func CheckText(raw []byte, maxSize int) error {
	if err := checkBounds(raw, maxSize); err != nil {
		return err
	}
	if !utf8.Valid(raw) {
		return ErrNotUTF8
	}
	return nil
}

func checkSyntax(raw []byte) error {
	if gojson.Valid(raw) {
		return nil
	}
	var discard json.RawMessage
	if err := json.Unmarshal(raw, &discard); err != nil {
		return fmt.Errorf("%w: not JSON: %w", base.ErrCorrupt, err)
	}
	return nil
}

func checkBounds(raw []byte, maxSize int) error {
	if len(raw) > maxSize {
		return base.NewEntrySizeError(maxSize)
	}
	if rawjson.ExceedsDepth(raw, base.MaxDepth) {
		return base.ErrTooDeep
	}
	return nil
}
