package logsource

import (
	"context"
	"encoding/json"
	"errors"
	"os"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/rawmode"
	"github.com/agentstorage/agentstorage/logset"
)

// FromSet returns a source that borrows set.
func FromSet[T any](set *logset.Set[T]) Source { return setSource[T]{set} }

type setSource[T any] struct{ set *logset.Set[T] }

func (s setSource[T]) openLog(id string) (agentstorage.RawLog, error) {
	log, err := s.set.Log(id)
	if err != nil {
		return nil, err
	}
	return log.Raw(), nil
}

func (s setSource[T]) statLog(ctx context.Context, id string) (driver.Info, error) {
	info, err := s.set.Stat(ctx, id)
	return driver.Info{Modified: info.Modified, Metadata: info.Metadata}, err
}

// listLogs pages from the start, since only the set can make a token for query.After.
func (s setSource[T]) listLogs(ctx context.Context, query driver.Query) ([]driver.Info, error) {
	const maxBatchSize = 4096
	pageQuery := logset.Query{Prefix: query.Prefix, NewestFirst: query.NewestFirst, Limit: maxBatchSize}
	if query.After == nil && query.Limit > 0 {
		pageQuery.Limit = query.Limit
	}
	var logs []driver.Info
	for {
		page, err := s.set.ListPage(rawmode.With(ctx, rawmode.StoredForm), pageQuery)
		if err != nil {
			return nil, err
		}
		for _, log := range page.Logs {
			info := driver.Info{ID: log.ID, Modified: log.Modified}
			if query.After == nil || query.Compare(info, *query.After) > 0 {
				logs = append(logs, info)
			}
		}
		if page.Next == "" || query.Limit > 0 && len(logs) >= query.Limit {
			return query.SelectPage(logs), nil
		}
		pageQuery.After = page.Next
	}
}

func (setSource[T]) Close() error { return nil }

// A catalogSource owns a catalog, and reads its logs through a set, which decrypts them.
type catalogSource struct {
	setSource[json.RawMessage]
	catalog driver.Catalog
}

func newCatalogSource(catalog driver.Catalog, opts []logset.Option) (catalogSource, error) {
	set, err := logset.New[json.RawMessage](catalog, opts...)
	return catalogSource{setSource[json.RawMessage]{set}, catalog}, err
}

func (s catalogSource) listLogs(ctx context.Context, query driver.Query) ([]driver.Info, error) {
	logs, err := s.catalog.List(ctx, query)
	for i := range logs {
		logs[i].Metadata = nil
	}
	return logs, err
}

func (s catalogSource) Close() error { return errors.Join(s.set.Close(), s.catalog.Close()) }

// A singleLogSource is one log, whose ID is its short name.
type singleLogSource struct {
	*agentstorage.Handle[json.RawMessage]
	id   string
	path string // empty for a log on a server
}

func openSingleLog(ctx context.Context, location string, opts []logset.Option) (Source, string, error) {
	parsed, err := driver.Parse(location, driver.KindLog)
	if err != nil {
		return nil, "", err
	}
	handle, err := logset.OpenLog[json.RawMessage](ctx, location, opts...)
	if err != nil {
		return nil, "", err
	}
	name := getShortName(parsed)
	return singleLogSource{handle, name, parsed.Path}, name, nil
}

func (s singleLogSource) openLog(id string) (agentstorage.RawLog, error) {
	if id != s.id {
		return nil, newNotExistError(id)
	}
	return s.Raw(), nil
}

func (s singleLogSource) statLog(_ context.Context, id string) (driver.Info, error) {
	if id != s.id {
		return driver.Info{}, newNotExistError(id)
	}
	return s.getInfo(), nil
}

// getInfo leaves Modified zero if there is no file to stat.
func (s singleLogSource) getInfo() driver.Info {
	file, err := os.Stat(s.path)
	if err != nil {
		return driver.Info{ID: s.id}
	}
	return driver.Info{ID: s.id, Modified: file.ModTime()}
}

func (s singleLogSource) listLogs(_ context.Context, query driver.Query) ([]driver.Info, error) {
	return query.SelectPage([]driver.Info{s.getInfo()}), nil
}
