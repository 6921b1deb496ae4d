package logset

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/rotation"
)

// rotationTimeStep is added to the Modified time of a rotated log. Backup tools
// that compare whole seconds then see the change, while the order of the logs
// and their age for pruning stay as they were.
const rotationTimeStep = time.Second

// getCipher returns the set's transform if it encrypts, and otherwise nil.
func (s *Set[T]) getCipher() agentstorage.Cipher {
	cipher, _ := s.transform.(agentstorage.Cipher)
	return cipher
}

// RotateKeys encrypts under the current key every entry, and all metadata, that
// is under an older one, and returns the number of logs that it changed. Each
// log's entries change atomically, as with agentstorage.Rewrite, and keep their
// position in the newest-first order. After an error, a second call continues.
// It takes the options [Prefix] and [OnLog].
//
// It is safe beside other writers. Give all of them the new keyring first: it
// fails with agentstorage.ErrConflict if one of them wrote under an older key
// to a log that it had already processed.
func (s *Set[T]) RotateKeys(ctx context.Context, opts ...BulkOption) (rotated int, err error) {
	config := newBulkConfig(opts)
	if config.dryRun || config.overwrite || config.allowPlaintext {
		return 0, base.Invalidf("RotateKeys: the only options are Prefix and OnLog")
	}
	if s.getCipher() == nil {
		return 0, base.Invalidf("RotateKeys: the set has no key; open it with logset.Transform(keyring)")
	}
	var logs []driver.Info
	for info, err := range s.streamStored(ctx, config.prefix) {
		if err != nil {
			return 0, err
		}
		logs = append(logs, driver.Info{ID: info.ID, Modified: info.Modified})
	}
	// The oldest go first, which keeps the order of logs too recent for the time step.
	slices.SortFunc(logs, driver.Query{NewestFirst: true}.Compare)
	var failed skippedLogs
	modifiedByID := make(map[string]time.Time, len(logs))
	for _, info := range slices.Backward(logs) {
		modifiedByID[info.ID] = info.Modified
		isChanged, err := s.rotateLog(ctx, info.ID)
		switch {
		case errors.Is(err, agentstorage.ErrCorrupt), errors.Is(err, agentstorage.ErrConflict):
			failed.addLog(info.ID, err)
		case err != nil:
			return rotated, fmt.Errorf("rotate log %q: %w", info.ID, err)
		case isChanged:
			rotated++
			config.reportLog(info)
		}
	}
	if failed.count > 0 {
		return rotated, failed.getError("key rotation", "they are corrupt or were replaced meanwhile, and still need the older keys")
	}
	return rotated, s.verifyRotation(ctx, config.prefix, modifiedByID)
}

// verifyRotation fails if anything was written under an older key during the
// rotation. It reads only the logs that were written since modifiedByID was listed.
func (s *Set[T]) verifyRotation(ctx context.Context, prefix string, modifiedByID map[string]time.Time) error {
	for info, err := range s.streamStored(ctx, prefix) {
		if err != nil {
			return err
		}
		modified := modifiedByID[info.ID]
		err := s.verifyMetadataKey(info)
		if err == nil && !info.Modified.Equal(modified) && !info.Modified.Equal(modified.Add(rotationTimeStep)) {
			err = rotation.VerifyLog(ctx, setLog[T]{s, info.ID}, s.getCipher())
		}
		if err != nil {
			return fmt.Errorf("verify the rotation of log %q: %w", info.ID, err)
		}
	}
	return nil
}

func (s *Set[T]) verifyMetadataKey(info driver.Info) error {
	metadata, err := s.reencryptMetadata(info)
	if err == nil && !bytes.Equal(metadata, info.Metadata) {
		return rotation.ErrOlderKeyInUse
	}
	return err
}

func (s *Set[T]) rotateLog(ctx context.Context, id string) (isChanged bool, err error) {
	log := setLog[T]{s, id}
	lastBefore, err := rotation.ReadLastEntry(ctx, log)
	if err != nil {
		return false, err
	}
	before, err := s.statStored(ctx, id)
	if err != nil {
		return false, ignoreNotExist(err)
	}
	result, err := rotation.RotateLog(ctx, log, s.getCipher())
	if err != nil {
		return false, err
	}
	metadata, err := s.reencryptMetadata(before)
	if err != nil || result.ChangedCount == 0 && bytes.Equal(metadata, before.Metadata) {
		return false, err
	}
	restoredTime := before.Modified.Add(rotationTimeStep)
	isTimeRestored := result.ChangedCount > 0 && bytes.Equal(result.LastInput, lastBefore) && restoredTime.Before(time.Now())
	err = s.updateExistingInfo(ctx, id, func(info driver.Info) (driver.Info, error) {
		if isTimeRestored {
			info.Modified = restoredTime
		}
		metadata, err := s.reencryptMetadata(info)
		info.Metadata = metadata
		return info, err
	})
	if err != nil || !isTimeRestored {
		return true, err
	}
	return true, s.touchIfAppended(ctx, id, result.LastOutput)
}

// touchIfAppended keeps a log that was appended to during its rotation from
// looking idle.
func (s *Set[T]) touchIfAppended(ctx context.Context, id string, lastRotated json.RawMessage) error {
	last, err := rotation.ReadLastEntry(ctx, setLog[T]{s, id})
	if err != nil || bytes.Equal(last, lastRotated) {
		return err
	}
	return s.updateExistingInfo(ctx, id, func(info driver.Info) (driver.Info, error) {
		info.Modified = time.Now()
		return info, nil
	})
}

// updateExistingInfo is updateInfo, except that it does not recreate a removed log.
// A catalog presents a missing log as one with the current time and no metadata,
// so it also skips a log without metadata that was just written. Such a log has
// nothing to encrypt again, and must keep its new time.
func (s *Set[T]) updateExistingInfo(ctx context.Context, id string, update func(driver.Info) (driver.Info, error)) error {
	existing, err := s.statStored(ctx, id)
	if err != nil {
		return ignoreNotExist(err)
	}
	errSkipped := errors.New("the log was removed or written since Stat")
	err = s.updateInfo(ctx, id, func(info driver.Info) (driver.Info, error) {
		if info.Metadata == nil && !info.Modified.Equal(existing.Modified) {
			return info, errSkipped
		}
		return update(info)
	})
	if errors.Is(err, errSkipped) {
		return nil
	}
	return err
}

func (s *Set[T]) reencryptMetadata(info driver.Info) (json.RawMessage, error) {
	if info.Metadata == nil {
		return nil, nil
	}
	metadata, err := s.getCipher().Reencrypt(getMetadataScope(info.ID), info.Metadata)
	return metadata, wrapMetadataError(info.ID, err)
}

func ignoreNotExist(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
