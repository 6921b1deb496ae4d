package logfile

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/disk"
)

// ReadMetadata returns the metadata of the log at path, or nil if it has none.
// Metadata counts only while its log exists, so creating or removing the log commits both.
func ReadMetadata(path string) (json.RawMessage, error) {
	metadata, err := os.ReadFile(path + MetadataSuffix)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil && !json.Valid(metadata) {
		return nil, fmt.Errorf("%w: the metadata file %s is not JSON; correct it or delete it", agentstorage.ErrCorrupt, path+MetadataSuffix)
	}
	return metadata, err
}

// ReadInfo returns the modification time and metadata of the log at path, or fs.ErrNotExist.
func ReadInfo(path string) (driver.Info, error) {
	path, err := disk.Resolve(path)
	if err != nil {
		return driver.Info{}, err
	}
	version, err := disk.Stat(path)
	if err != nil {
		return driver.Info{}, err
	}
	if !version.Exists() {
		return driver.Info{}, fs.ErrNotExist
	}
	metadata, err := ReadMetadata(path)
	return driver.Info{Modified: time.Unix(0, version.Modified), Metadata: metadata}, err
}

// UpdateInfo implements driver.Catalog.UpdateInfo for the log with an ID.
func (f *File) UpdateInfo(ctx context.Context, id string, update func(driver.Info) (driver.Info, error)) error {
	const op = "update metadata"
	tx, err := f.BeginWrite(ctx)
	if err != nil {
		return f.WrapError(op, err)
	}
	defer tx.Close()
	current := driver.Info{ID: id, Modified: time.Now()}
	if tx.Version.Exists() {
		current.Modified = time.Unix(0, tx.Version.Modified)
		current.Metadata, err = ReadMetadata(tx.Path)
	}
	if err != nil {
		return f.WrapError(op, err)
	}
	updated, err := update(current)
	if err != nil {
		return err
	}
	if !tx.Version.Exists() {
		return f.WrapError(op, tx.createWithInfo(updated))
	}
	return f.WrapError(op, tx.replaceInfo(current, updated))
}

func (tx *Tx) createWithInfo(info driver.Info) error {
	if err := tx.writeMetadata(info.Metadata); err != nil {
		return err
	}
	record, err := tx.ReadRecord()
	if err != nil {
		return err
	}
	if err := tx.WriteRecord(Record{Generation: record.Generation}, true); err != nil {
		return err
	}
	staging, err := disk.NewAtomicFile(tx.Path, !tx.file.NoSync)
	if err != nil {
		return err
	}
	defer staging.Discard()
	if _, err := staging.Finish(); err != nil {
		return err
	}
	if err := tx.setModified(staging.File, info.Modified); err != nil {
		return err
	}
	return staging.Commit()
}

// replaceInfo sets the time first, since that can be undone.
func (tx *Tx) replaceInfo(current, updated driver.Info) error {
	if updated.Modified.Equal(current.Modified) {
		return tx.writeMetadata(updated.Metadata)
	}
	file, err := tx.OpenForAppend(false)
	if err != nil {
		return err
	}
	err = tx.setModified(file, updated.Modified)
	if err == nil {
		err = tx.writeMetadata(updated.Metadata)
	}
	if err != nil && !errors.Is(err, agentstorage.ErrOutcomeUnknown) {
		_ = file.SetModified(current.Modified.UnixNano()) // fails only where the first call did
	}
	return err
}

func (tx *Tx) setModified(file disk.File, modified time.Time) error {
	if err := file.SetModified(modified.UnixNano()); err != nil || tx.file.NoSync {
		return err
	}
	return file.SyncMetadata()
}

func (tx *Tx) writeMetadata(metadata json.RawMessage) error {
	if metadata == nil {
		return tx.removeMetadata()
	}
	staging, err := disk.NewAtomicSideFile(tx.Path, MetadataSuffix, !tx.file.NoSync)
	if err != nil {
		return err
	}
	defer staging.Discard()
	if _, err := staging.Write(metadata); err != nil {
		return err
	}
	return staging.Commit()
}

// removeMetadata syncs even if the file is gone, since a failed call may have removed it.
func (tx *Tx) removeMetadata() error {
	err := disk.Remove(tx.Path + MetadataSuffix)
	if err != nil {
		return err
	}
	err = tx.SyncDirectory()
	if err != nil && tx.Version.Exists() {
		return fmt.Errorf("%w: %w", agentstorage.ErrOutcomeUnknown, err)
	}
	return err
}

// RemoveOrphanMetadata deletes the metadata of a log that does not exist, so that a
// new log does not inherit it.
func (tx *Tx) RemoveOrphanMetadata() error {
	if tx.Version.Exists() {
		return nil
	}
	version, err := disk.Stat(tx.Path + MetadataSuffix)
	if err != nil || !version.Exists() {
		return err
	}
	// A power cut must not restore the log without its metadata.
	if err := tx.SyncDirectory(); err != nil {
		return err
	}
	return tx.removeMetadata()
}
