package driver_test

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
)

func init() { driver.Register("gob", parseGobLocation) }

// parseGobLocation reads "gob:PATH".
func parseGobLocation(location string, _ driver.Kind) (driver.Location, error) {
	_, path, _ := strings.Cut(location, ":")
	if path == "" {
		return driver.Location{}, errors.New("gob: needs the path of a file")
	}
	return driver.Location{
		Name:    "gob:" + path,
		Sharing: driver.MultiProcess,
		OpenCatalog: func(context.Context, driver.Options) (driver.Catalog, error) {
			return gobCatalog{path: path}, nil
		},
	}, nil
}

// A gobCatalog keeps all its logs in one gob file, which every write replaces.
type gobCatalog struct{ path string }

// A storedLog is one log. The zero value is a log that does not exist.
type storedLog struct {
	Info       driver.Info
	Generation driver.Generation
	Entries    []json.RawMessage
}

func (l storedLog) exists() bool { return l.Info.ID != "" }

func (c gobCatalog) loadLogs() (map[string]storedLog, error) {
	logs := map[string]storedLog{}
	file, err := os.Open(c.path)
	if errors.Is(err, fs.ErrNotExist) {
		return logs, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return logs, gob.NewDecoder(file).Decode(&logs)
}

// updateLog stores what update leaves in the log, under a lock that excludes other processes.
func (c gobCatalog) updateLog(ctx context.Context, id string, update func(*storedLog) error) error {
	lock := flock.New(c.path + ".lock")
	if _, err := lock.TryLockContext(ctx, time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	logs, err := c.loadLogs()
	if err != nil {
		return err
	}
	log := logs[id]
	if err := update(&log); err != nil {
		return err
	}
	logs[id] = log
	if !log.exists() {
		delete(logs, id)
	}
	file, err := os.Create(c.path + ".new")
	if err != nil {
		return err
	}
	if err := errors.Join(gob.NewEncoder(file).Encode(logs), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), c.path)
}

func (c gobCatalog) OpenLog(id string) (agentstorage.RawLog, error) {
	return gobLog{catalog: c, id: id}, nil
}

func (c gobCatalog) Stat(_ context.Context, id string) (driver.Info, error) {
	logs, err := c.loadLogs()
	if err == nil && !logs[id].exists() {
		err = fmt.Errorf("log %q: %w", id, fs.ErrNotExist)
	}
	return logs[id].Info, err
}

func (c gobCatalog) List(_ context.Context, query driver.Query) ([]driver.Info, error) {
	logs, err := c.loadLogs()
	var infos []driver.Info
	for _, log := range logs {
		infos = append(infos, log.Info)
	}
	return query.SelectPage(infos), err
}

func (c gobCatalog) UpdateInfo(ctx context.Context, id string, update func(driver.Info) (driver.Info, error)) error {
	return c.updateLog(ctx, id, func(log *storedLog) error {
		if !log.exists() {
			log.Info = driver.Info{ID: id, Modified: time.Now()}
		}
		updated, err := update(log.Info)
		log.Info.Metadata = updated.Metadata
		log.Info.Modified = updated.Modified
		return err
	})
}

func (c gobCatalog) Remove(ctx context.Context, id string, idleSince time.Time) (isRemoved bool, err error) {
	err = c.updateLog(ctx, id, func(log *storedLog) error {
		isRemoved = log.exists() && (idleSince.IsZero() || log.Info.Modified.Before(idleSince))
		if isRemoved {
			*log = storedLog{}
		}
		return nil
	})
	return isRemoved, err
}

func (gobCatalog) Close() error { return nil }
