package agentstorage

import (
	"encoding/json"
	"fmt"
	"time"
	"uuid"

	"github.com/agentstorage/agentstorage/internal/codec"
)

// Entry is one event in an agent's history, in Apeira's JSON form.
type Entry struct {
	ID        string          `json:"id"`
	Type      string          `json:"type"`
	ParentID  string          `json:"parentId,omitempty"`
	Data      json.RawMessage `json:"data"`
	Timestamp int64           `json:"timestamp"` // Unix milliseconds
}

// NewEntry returns an entry that holds data as JSON, with a random UUID and
// the current time.
func NewEntry(entryType string, data any) (Entry, error) {
	raw, err := codec.Marshal(data)
	if err != nil {
		return Entry{}, fmt.Errorf("new %q entry: %w", entryType, err)
	}
	return Entry{ID: uuid.NewV4().String(), Type: entryType, Data: raw, Timestamp: time.Now().UnixMilli()}, nil
}
