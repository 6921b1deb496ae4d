package itemstore

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/agentstorage/agentstorage/internal/rawjson"
)

const (
	// MaxHistoryEvents is the number of most recent events that an item keeps.
	MaxHistoryEvents = 50
	// MaxNoteSize is the limit on Patch.Note, in bytes. The cause of a retry is truncated to it.
	MaxNoteSize = 4096
)

// An Event is a status change, a claim, a lease expiry, a retry or a note.
type Event struct {
	At   time.Time `json:"at"`
	By   string    `json:"by,omitempty"`   // the writer; for an expiry, the lease's holder
	From string    `json:"from,omitempty"` // From and To are empty for a note alone
	To   string    `json:"to,omitempty"`
	Note string    `json:"note,omitempty"` // Patch.Note, the cause of a retry, or "lease expired"
}

// MarshalJSON implements json.Marshaler. At has the format of [FormatTime].
func (e Event) MarshalJSON() ([]byte, error) { return e.appendJSON(nil), nil }

func (e Event) appendJSON(dst []byte) []byte {
	return rawjson.OpenObject(dst).AddTime("at", e.At).AddString("by", e.By).
		AddString("from", e.From).AddString("to", e.To).AddString("note", e.Note).Close()
}

// History returns an item's most recent events, oldest first, or ErrNotFound.
func (s *Store) History(ctx context.Context, id string) ([]Event, error) {
	found, err := s.getEntry(ctx, id)
	if err != nil {
		return nil, err
	}
	events := []Event{}
	if err := json.Unmarshal(found.history.appendArray(nil), &events); err != nil {
		return nil, wrapCorrupt(fmt.Errorf("the history of item %.60q: %w", found.ID, err))
	}
	return events, nil
}

// An eventList is immutable JSON Lines: each event is compact and ends in a newline.
type eventList []byte

// parseEventList converts a compact JSON array, or nothing.
func parseEventList(array []byte) (list eventList, err error) {
	if len(array) == 0 {
		return nil, nil
	}
	list = make(eventList, 0, len(array))
	_, err = rawjson.ScanArray(array, func(event json.RawMessage, _ int) { list = append(append(list, event...), '\n') })
	return list, err
}

// concat returns the last MaxHistoryEvents events of l followed by newer.
func (l eventList) concat(newer eventList) eventList {
	if len(newer) == 0 {
		return l
	}
	return slices.Concat(l, newer).getLast(MaxHistoryEvents)
}

func (l eventList) getLast(count int) eventList {
	for excess := bytes.Count(l, []byte("\n")) - count; excess > 0; excess-- {
		l = l[bytes.IndexByte(l, '\n')+1:]
	}
	return l
}

func (l eventList) appendArray(dst []byte) []byte {
	dst = append(dst, '[')
	for line := range bytes.Lines(l) {
		dst = append(dst, line...)
		dst[len(dst)-1] = ','
	}
	return append(bytes.TrimSuffix(dst, []byte(",")), ']')
}

// addTo adds the list to an object as an array, unless it is empty.
func (l eventList) addTo(object rawjson.Builder, name string) rawjson.Builder {
	if len(l) == 0 {
		return object
	}
	return l.appendArray(object.AppendName(name))
}

func (s *storedItem) addEvent(event Event) {
	var buffer [160]byte
	s.history = s.history.concat(append(event.appendJSON(buffer[:0]), '\n'))
	s.eventTotal++
}
