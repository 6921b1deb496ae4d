package itemstore

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage/internal/rawjson"
)

// FormatTime returns t as in an item's JSON: in UTC with milliseconds, and more
// digits only when needed. time.RFC3339 parses it back exactly.
func FormatTime(t time.Time) string { return string(rawjson.AppendTime(nil, t)) }

// maxYear is the last year that RFC 3339 can represent.
const maxYear = 9999

func isEncodableTime(t time.Time) bool {
	year := t.UTC().Year()
	return 0 <= year && year <= maxYear
}

// otherTimeLayouts are the other forms of ISO 8601 that imported files use. A time
// without a zone is UTC.
var otherTimeLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05",
	"2006-01-02T15:04Z07:00", "2006-01-02T15:04", time.DateOnly,
}

func parseTime(field, text string) (time.Time, error) {
	parsed, err := time.Parse(time.RFC3339, text)
	for i := 0; err != nil && i < len(otherTimeLayouts); i++ {
		parsed, err = time.Parse(otherTimeLayouts[i], strings.ToUpper(strings.Replace(text, " ", "T", 1)))
	}
	if err != nil || !isEncodableTime(parsed) {
		return time.Time{}, fmt.Errorf("%s is %.40q, not a time such as 2026-03-01T09:30:00.000Z", field, text)
	}
	return parsed.UTC(), nil
}

// addDescription adds the fields that a claim does not change, and the status. It
// writes data in place of the item's own.
func (s *storedItem) addDescription(object rawjson.Builder, data []byte) rawjson.Builder {
	object = rawjson.AppendQuoted(object.AppendName("id"), s.ID)
	return object.AddTime("createdAt", s.CreatedAt).AddTime("updatedAt", s.UpdatedAt).
		AddString("type", s.Type).AddString("status", s.Status).AddString("title", s.Title).AddString("createdBy", s.CreatedBy).
		AddRaw("data", data).AddString("parentId", s.ParentID).AddStrings("tags", s.Tags).AddString("key", s.Key).
		AddInt("priority", s.Priority).AddStrings("blockedBy", s.BlockedBy)
}

// addSchedule adds the fields that claims and retries change.
func (s *storedItem) addSchedule(object rawjson.Builder) rawjson.Builder {
	if !s.NotBefore.IsZero() {
		object = object.AddTime("notBefore", s.NotBefore)
	}
	object = object.AddInt("attempts", s.Attempts).AddInt("failures", s.Failures)
	if s.lease == nil {
		return object
	}
	return rawjson.OpenObject(object.AppendName("lease")).
		AddString("token", s.lease.Token).AddString("holder", s.lease.Holder).AddTime("expiresAt", s.lease.ExpiresAt).
		AddString("tokenHash", s.lease.tokenHash).AddString("fallback", s.lease.fallback).Close()
}

func (s *storedItem) addClaim(object rawjson.Builder) rawjson.Builder {
	if s.claim == nil {
		return object
	}
	return rawjson.OpenObject(object.AppendName("claim")).AddString("from", s.claim.PreviousStatus).
		AddInt("maxAttempts", s.claim.MaxAttempts).AddString("failStatus", s.claim.FailStatus).Close()
}

// getStoredUpdater returns UpdatedBy, or "" for a new item, where CreatedBy implies it.
func (s *storedItem) getStoredUpdater() string {
	if s.UpdatedBy == s.CreatedBy && s.UpdatedAt.Equal(s.CreatedAt) {
		return ""
	}
	return s.UpdatedBy
}

// addPrivateFields adds the fields that an export has and items.json does not.
func (s *storedItem) addPrivateFields(object rawjson.Builder) rawjson.Builder {
	return s.history.addTo(s.addClaim(object.AddString("updatedBy", s.getStoredUpdater())), "history")
}

// MarshalJSON implements json.Marshaler.
func (it Item) MarshalJSON() ([]byte, error) {
	stored := storedItem{Item: it}
	if it.Lease != nil {
		stored.lease = &storedLease{Lease: *it.Lease}
	}
	object := stored.addDescription(rawjson.OpenObject(make([]byte, 0, stored.estimateSize())), it.Data)
	return stored.addSchedule(object).AddString("updatedBy", stored.getStoredUpdater()).Close(), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (it *Item) UnmarshalJSON(text []byte) error {
	var decoded *itemJSON
	if err := json.Unmarshal(text, &decoded); err != nil || decoded == nil {
		return err
	}
	var stored storedItem
	err := decoded.convert(&stored)
	if err == nil && stored.Data != nil {
		stored.Data, err = rawjson.AppendCompact(nil, stored.Data)
	}
	if err != nil {
		return err
	}
	*it = stored.copyItem()
	if decoded.Lease != nil {
		it.Lease.Token = decoded.Lease.Token
	}
	return nil
}

// itemJSON is the decoded JSON of an item, in a record or a document.
type itemJSON struct {
	ID        string          `json:"id"`
	CreatedAt string          `json:"createdAt"`
	UpdatedAt string          `json:"updatedAt"`
	Type      string          `json:"type"`
	Status    string          `json:"status"`
	Title     string          `json:"title"`
	CreatedBy string          `json:"createdBy"`
	Data      json.RawMessage `json:"data"`
	ParentID  string          `json:"parentId"`
	Tags      []string        `json:"tags"`
	Key       string          `json:"key"`
	Attempts  int             `json:"attempts"`
	Lease     *struct {
		Token     string `json:"token"`
		Holder    string `json:"holder"`
		ExpiresAt string `json:"expiresAt"`
		TokenHash string `json:"tokenHash"`
		Fallback  string `json:"fallback"`
	} `json:"lease"`

	// These are new in version 2 of the records.
	Priority  int32           `json:"priority"`
	BlockedBy []string        `json:"blockedBy"`
	NotBefore string          `json:"notBefore"`
	Failures  int             `json:"failures"`
	UpdatedBy string          `json:"updatedBy"`
	Claim     *storedClaim    `json:"claim"`
	History   json.RawMessage `json:"history"`
}

// convert validates the item and stores it in item, whose Data is nil if there was none.
func (j *itemJSON) convert(item *storedItem) error {
	if j.ID == "" {
		return errors.New("an item has no id")
	}
	item.Item = Item{
		ID: j.ID, Type: j.Type, Status: j.Status, Title: j.Title, CreatedBy: j.CreatedBy, UpdatedBy: j.UpdatedBy,
		ParentID: j.ParentID, Key: j.Key, Priority: int(j.Priority), Attempts: j.Attempts, Failures: j.Failures,
	}
	item.claim = j.Claim
	if len(j.Tags) > 0 {
		item.Tags = j.Tags
	}
	if len(j.BlockedBy) > 0 {
		item.BlockedBy = j.BlockedBy
	}
	if len(j.Data) > 0 && string(j.Data) != "null" {
		item.Data = j.Data
		if j.Data[0] != '{' {
			return fmt.Errorf("item %.60q: data is %s, not an object", j.ID, describeJSONType(j.Data))
		}
	}
	err := j.convertTimes(item)
	if err == nil {
		item.history, err = parseEventList(j.History)
	}
	if err != nil {
		return fmt.Errorf("item %.60q: %w", j.ID, err)
	}
	if item.UpdatedBy == "" && item.UpdatedAt.Equal(item.CreatedAt) {
		item.UpdatedBy = item.CreatedBy
	}
	return nil
}

func (j *itemJSON) convertTimes(item *storedItem) (err error) {
	item.CreatedAt, err = parseTime("createdAt", j.CreatedAt)
	item.UpdatedAt = item.CreatedAt
	if err == nil && j.UpdatedAt != j.CreatedAt {
		item.UpdatedAt, err = parseTime("updatedAt", j.UpdatedAt)
	}
	if err == nil && j.NotBefore != "" {
		item.NotBefore, err = parseTime("notBefore", j.NotBefore)
	}
	if err == nil && j.Lease != nil {
		item.lease = &storedLease{Holder: j.Lease.Holder, tokenHash: j.Lease.TokenHash, fallback: j.Lease.Fallback}
		item.lease.ExpiresAt, err = parseTime("lease.expiresAt", j.Lease.ExpiresAt)
	}
	return err
}

// explainTypeError names the field of text that does not fit a T, or returns cause.
func explainTypeError[T any](text []byte, cause error) error {
	typeErr, isTypeErr := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(text, new(T)))
	if isTypeErr {
		return fmt.Errorf("%s cannot be a JSON %s", typeErr.Field, typeErr.Value)
	}
	return cause
}
