package logset

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"
	"unicode/utf8"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/envelope"
)

// MaxMetadataSize is the limit on a log's metadata, in bytes of JSON.
const MaxMetadataSize = 64 << 10

var errMetadataTooLarge = fmt.Errorf("%w: a log's metadata is limited to %d bytes of JSON; keep large content in its entries",
	agentstorage.ErrTooLarge, MaxMetadataSize)

// Info describes a log in a set.
type Info struct {
	ID string `json:"id"`
	// Modified is when its entries last changed.
	Modified time.Time `json:"modified"`
	// Metadata is the JSON object that [Set.SetMetadata] has built, or nil.
	Metadata json.RawMessage `json:"metadata,omitempty"`
}

// Stat describes a log without reading its entries. The error for a log that
// does not exist matches fs.ErrNotExist.
func (s *Set[T]) Stat(ctx context.Context, id string) (Info, error) {
	if err := driver.ValidateID(id); err != nil {
		return Info{}, err
	}
	stored, err := s.statStored(ctx, id)
	if err != nil {
		return Info{}, err
	}
	return s.decodeInfo(stored)
}

func (s *Set[T]) statStored(ctx context.Context, id string) (driver.Info, error) {
	if err := s.guard.Acquire(ctx); err != nil {
		return driver.Info{}, err
	}
	defer s.guard.Release()
	return s.catalog.Stat(ctx, id)
}

// SetMetadata atomically merges fields into a log's metadata by key. A value
// that encodes as null removes its key. A result over [MaxMetadataSize] is
// agentstorage.ErrTooLarge, and changes nothing.
//
// Metadata is as durable as entries, survives Clear and compaction, and is
// deleted by [Set.Remove]. Setting it creates the log, and does not change the
// Modified time of an existing one.
func (s *Set[T]) SetMetadata(ctx context.Context, id string, fields map[string]any) error {
	if err := driver.ValidateID(id); err != nil {
		return err
	}
	patch, err := encodeFields(fields)
	if err != nil {
		return err
	}
	// The last entry shows a missing or wrong key where there is no metadata yet.
	if _, err := (rawSetLog[T]{s, id}).Last(ctx, 1); err != nil && !envelope.IsInconclusive(err) {
		return err
	}
	return s.updateInfo(ctx, id, func(stored driver.Info) (driver.Info, error) {
		info, err := s.decodeInfo(stored)
		if err != nil {
			return stored, err
		}
		merged, err := mergeMetadata(info.Metadata, patch)
		if err != nil {
			return stored, wrapMetadataError(id, err)
		}
		stored.Metadata, err = s.encodeMetadata(id, merged)
		return stored, err
	})
}

func (s *Set[T]) updateInfo(ctx context.Context, id string, update func(driver.Info) (driver.Info, error)) error {
	if err := s.acquireForWrite(ctx); err != nil {
		return err
	}
	defer s.guard.Release()
	if err := s.checkSetKey(ctx, id); err != nil {
		return err
	}
	return s.catalog.UpdateInfo(ctx, id, update)
}

func encodeFields(fields map[string]any) (map[string]json.RawMessage, error) {
	patch := make(map[string]json.RawMessage, len(fields))
	for key, value := range fields {
		if !utf8.ValidString(key) {
			return nil, base.Invalidf("the metadata key %.40q is not UTF-8 text", key)
		}
		encoded, err := codec.MarshalWithin(value, MaxMetadataSize)
		if err != nil {
			return nil, fmt.Errorf("the metadata key %.40q (limit: %d bytes): %w", key, MaxMetadataSize, err)
		}
		patch[key] = encoded
	}
	return patch, nil
}

// mergeMetadata returns nil if no key remains.
func mergeMetadata(metadata json.RawMessage, patch map[string]json.RawMessage) (json.RawMessage, error) {
	merged := map[string]json.RawMessage{}
	if metadata != nil && (json.Unmarshal(metadata, &merged) != nil || merged == nil) {
		return nil, fmt.Errorf("%w: it is not a JSON object", agentstorage.ErrCorrupt)
	}
	maps.Copy(merged, patch)
	maps.DeleteFunc(merged, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
	if len(merged) == 0 {
		return nil, nil
	}
	encoded, err := codec.Marshal(merged)
	if len(encoded) > MaxMetadataSize {
		return nil, errMetadataTooLarge
	}
	return encoded, err
}

func getMetadataScope(id string) agentstorage.Scope {
	return agentstorage.Scope{LogID: id, IsMetadata: true}
}

// encodeMetadata returns metadata, which may be nil, in its stored form.
func (s *Set[T]) encodeMetadata(id string, metadata json.RawMessage) (json.RawMessage, error) {
	if metadata == nil || s.transform == nil {
		return metadata, nil
	}
	stored, err := s.transform.Encode(getMetadataScope(id), metadata)
	if err == nil {
		stored, err = codec.Normalize(stored, 2*MaxMetadataSize)
	}
	return stored, wrapMetadataError(id, err)
}

func (s *Set[T]) decodeInfo(stored driver.Info) (info Info, err error) {
	info = Info{ID: stored.ID, Modified: stored.Modified, Metadata: stored.Metadata}
	if stored.Metadata != nil && s.transform != nil {
		info.Metadata, err = s.transform.Decode(getMetadataScope(stored.ID), stored.Metadata)
	}
	if err == nil && envelope.IsEncrypted(info.Metadata) {
		err = agentstorage.ErrEncrypted
	}
	if err != nil {
		return Info{}, wrapMetadataError(stored.ID, err)
	}
	return info, nil
}

func wrapMetadataError(id string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the metadata of log %q: %w", id, err)
}
