package kv

import (
	"bytes"
	"context"
	"io/fs"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/kv/internal/layout"
)

// A RawCatalog is a [driver.Catalog] of logs under one prefix, with an index
// of their IDs.
//
// A log's prefix is the catalog's, a colon, and its ID with % and : written as
// %25 and %3A, so no ID names a key of another catalog. A log joins the index
// when it is first written through a catalog.
type RawCatalog struct {
	backend  Atomic
	config   config
	indexKey string
}

var _ driver.Catalog = (*RawCatalog)(nil)

// NewRawCatalog returns the catalog at the [Prefix]. The other options apply
// to each log. It borrows backend, and does no I/O.
func NewRawCatalog(backend Atomic, opts ...Option) (*RawCatalog, error) {
	c, err := newConfig(backend, opts)
	if err != nil {
		return nil, err
	}
	return &RawCatalog{backend: backend, config: c, indexKey: c.prefix + layout.Index}, nil
}

var idEscaper = strings.NewReplacer("%", "%25", ":", "%3A")

func (c *RawCatalog) getLogPrefix(id string) string {
	return c.config.prefix + ":" + idEscaper.Replace(id)
}

func (c *RawCatalog) newEngine(id string) *atomicEngine {
	config := c.config
	config.prefix = c.getLogPrefix(id)
	e := newAtomicEngine(c.backend, config)
	e.address.Index, e.address.Name = c.indexKey, id
	return e
}

// OpenLog implements [driver.Catalog].
func (c *RawCatalog) OpenLog(id string) (agentstorage.RawLog, error) {
	if err := validateName(id); err != nil {
		return nil, err
	}
	return c.newEngine(id).log, nil
}

// Stat implements [driver.Catalog].
func (c *RawCatalog) Stat(ctx context.Context, id string) (driver.Info, error) {
	l := c.newEngine(id)
	parts, err := c.backend.Get(ctx, []Span{{Key: l.stateKey}, {Key: l.prefix + layout.Metadata}}, 0)
	if err != nil {
		return driver.Info{}, l.wrapError("stat", err)
	}
	info, exists, err := c.describeLog(ctx, id, parts[0])
	if err != nil {
		return driver.Info{}, l.wrapError("stat", err)
	}
	if !exists {
		return driver.Info{}, l.wrapError("stat", fs.ErrNotExist)
	}
	if len(parts[1].Data) > 0 {
		info.Metadata = parts[1].Data
	}
	return info, nil
}

// describeLog returns the Info, without metadata, of a log whose state key
// holds state. If that record is lost, the log's other keys decide whether it
// exists, and Modified is zero.
func (c *RawCatalog) describeLog(ctx context.Context, id string, state Part) (info driver.Info, exists bool, err error) {
	info.ID = id
	record, ok := layout.ParseRecord(state.Data)
	if ok {
		info.Modified = time.UnixMicro(record.Modified)
		return info, true, nil
	}
	exists, err = c.newEngine(id).exists(ctx)
	return info, exists, err
}

// UpdateInfo implements [driver.Catalog].
func (c *RawCatalog) UpdateInfo(ctx context.Context, id string, update func(driver.Info) (driver.Info, error)) error {
	e := c.newEngine(id)
	metadataKey := e.prefix + layout.Metadata
	var updateErr error
	err := e.runWrite(ctx, func(session *writeSession) (bool, error) {
		v, err := e.readValidView(ctx, anySegment, SizeOnly)
		if err != nil {
			return false, err
		}
		metadata, err := e.getValue(ctx, metadataKey)
		if err != nil {
			return false, err
		}
		info := driver.Info{ID: id, Modified: time.Now()}
		if v.Modified != 0 {
			info.Modified = time.UnixMicro(v.Modified)
		}
		if v.exists() && len(metadata.Data) > 0 {
			info.Metadata = bytes.Clone(metadata.Data)
		}
		info, updateErr = update(info)
		if updateErr != nil {
			return false, updateErr
		}
		record := v.Record
		record.Modified = info.Modified.UnixMicro()
		w := e.newWrite(v)
		w.requireUnchanged(metadataKey, metadata)
		w.addSet(e.stateKey, record.Bytes())
		if len(info.Metadata) > 0 {
			w.addSet(metadataKey, info.Metadata)
		} else {
			w.addRemove(metadataKey)
		}
		return e.commit(ctx, session, w)
	})
	if updateErr != nil {
		return updateErr
	}
	return e.wrapError("update metadata", err)
}

// Remove implements [driver.Catalog]. A write by Apeira counts as a
// modification from when Remove first sees it.
func (c *RawCatalog) Remove(ctx context.Context, id string, idleSince time.Time) (isRemoved bool, err error) {
	e := c.newEngine(id)
	err = e.runWrite(ctx, func(session *writeSession) (bool, error) {
		v, err := e.readView(ctx, anySegment, SizeOnly)
		if err != nil {
			return false, err
		}
		if !idleSince.IsZero() && v.exists() {
			if !time.UnixMicro(v.Modified).Before(idleSince.Truncate(time.Microsecond)) {
				return true, nil
			}
			if !v.isStateRecordCurrent() && v.corruptionErr == nil {
				return true, e.recordForeignWrite(ctx, session)
			}
		}
		obsolete, err := e.findObsoleteKeys(ctx, v, 0)
		if err != nil {
			return false, err
		}
		w := e.newWrite(v)
		w.Drop = true
		obsolete.addRemovals(&w, e.log, 0)
		w.addRemove(e.headKey)
		w.addRemove(e.stateKey)
		w.addRemove(e.prefix + layout.Metadata)
		isCommitted, err := e.commit(ctx, session, w)
		isRemoved = isCommitted && v.exists()
		return isCommitted, err
	})
	return isRemoved, e.wrapError("remove", err)
}

// recordForeignWrite sets Modified to the current time after another program's
// write, whose own time is unknown.
func (e *atomicEngine) recordForeignWrite(ctx context.Context, session *writeSession) error {
	t, err := e.findTail(ctx, false)
	if err != nil {
		return err
	}
	w := e.newWrite(t.view)
	if t.head > 0 && t.end.Offset+1 != t.lastSegment.Size {
		w.addSet(e.segmentKey(t.head), append(t.text, ']'))
	}
	w.addSet(e.stateKey, layout.Record{Generation: t.Generation, End: t.end, Modified: time.Now().UnixMicro()}.Bytes())
	_, err = e.commit(ctx, session, w) // after a conflict, the other writer has set Modified
	return err
}

// Close implements [driver.Catalog]. It does not close the backend.
func (c *RawCatalog) Close() error { return nil }
