// Package keycheck stops a writer that has no key, or a wrong one, from adding a
// log to an encrypted set. A set stores no flag for its encryption, so its logs decide.
package keycheck

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/envelope"
)

const (
	// sampleSize is the number of logs that RequireMatchingKey lists.
	sampleSize = 8
	// readTimeout keeps a locked log from blocking writes to the others.
	readTimeout = time.Second
)

// A Writer describes how a writer stores its logs.
type Writer struct {
	Transform agentstorage.Transform // may be nil
	KeyPrefix string                 // of the IDs that share the writer's key
}

// ValidateID refuses an ID that does not start with w.KeyPrefix.
func (w Writer) ValidateID(id string) error {
	if !strings.HasPrefix(id, w.KeyPrefix) {
		return base.Invalidf("write log %q: its ID must start with the key prefix %q", id, w.KeyPrefix)
	}
	return nil
}

// RequireMatchingKey samples the log with this ID and the first logs under
// w.KeyPrefix. It fails if w can read none of them, and one is encrypted. It
// ignores a log that is empty, corrupt, locked or unreadable.
func (w Writer) RequireMatchingKey(ctx context.Context, catalog driver.Catalog, id string) error {
	if err := w.ValidateID(id); err != nil {
		return err
	}
	own, _ := catalog.Stat(ctx, id) // without its metadata, the last entry is read
	own.ID = id
	if isReadable, _ := w.checkLog(ctx, catalog, own); isReadable {
		return nil
	}
	infos, err := catalog.List(ctx, driver.Query{Prefix: w.KeyPrefix, Limit: sampleSize})
	if err != nil && !envelope.IsInconclusive(err) && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	var refusal error
	for _, info := range infos {
		isReadable, err := w.checkLog(ctx, catalog, info)
		if isReadable {
			return nil
		}
		if err != nil {
			refusal = fmt.Errorf("write log %q of an encrypted set: %w", id, err)
		}
	}
	if refusal != nil {
		return refusal
	}
	return ctx.Err()
}

// checkLog reports whether w can read a log's metadata, or else its last entry.
// It returns an error only if that is encrypted and w lacks the key.
func (w Writer) checkLog(ctx context.Context, catalog driver.Catalog, info driver.Info) (isReadable bool, err error) {
	stored := info.Metadata
	if stored == nil {
		stored = readLastEntry(ctx, catalog, info.ID)
	}
	if !envelope.IsEncrypted(stored) {
		_, isCipher := w.Transform.(agentstorage.Cipher)
		return stored != nil && !isCipher, nil
	}
	if w.Transform != nil {
		stored, err = w.Transform.Decode(agentstorage.Scope{LogID: info.ID, IsMetadata: info.Metadata != nil}, stored)
	}
	switch {
	case envelope.IsInconclusive(err):
		return false, nil
	case err == nil && envelope.IsEncrypted(stored):
		return false, envelope.ErrEncrypted
	}
	return err == nil, err
}

// readLastEntry returns nil if the log is empty or cannot be read.
func readLastEntry(ctx context.Context, catalog driver.Catalog, id string) []byte {
	log, err := catalog.OpenLog(id)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	page, err := log.Last(ctx, 1)
	if err != nil || len(page.Entries) == 0 {
		return nil
	}
	return page.Entries[0]
}
