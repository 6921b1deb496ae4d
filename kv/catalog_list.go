package kv

import (
	"context"
	"slices"

	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/kv/internal/layout"
)

// One Get of a listing reads at most this many state records, or metadata values.
const (
	stateBatchSize    = 4096
	metadataBatchSize = 256
)

// List implements [driver.Catalog]. A page in ID order reads only its own
// logs. A page in time order reads the state record of each log that has the
// query's prefix.
func (c *RawCatalog) List(ctx context.Context, query driver.Query) ([]driver.Info, error) {
	infos, err := c.listWithoutMetadata(ctx, query)
	if err != nil {
		return nil, c.wrapListError(err)
	}
	for batch := range slices.Chunk(infos, metadataBatchSize) {
		spans := make([]Span, len(batch))
		for i, info := range batch {
			spans[i].Key = c.getLogPrefix(info.ID) + layout.Metadata
		}
		parts, err := c.backend.Get(ctx, spans, 0)
		if err != nil {
			return nil, c.wrapListError(err)
		}
		for i, part := range parts {
			if len(part.Data) > 0 {
				batch[i].Metadata = part.Data
			}
		}
	}
	return infos, nil
}

func (c *RawCatalog) wrapListError(err error) error {
	return driver.WrapError("list", c.indexKey, 0, err)
}

func (c *RawCatalog) listWithoutMetadata(ctx context.Context, query driver.Query) ([]driver.Info, error) {
	if query.NewestFirst || query.Limit <= 0 {
		ids, err := c.backend.List(ctx, c.indexKey, query.Prefix)
		if err != nil {
			return nil, err
		}
		infos, err := c.describeLogs(ctx, ids)
		return query.SelectPage(infos), err
	}
	after := ""
	if query.After != nil {
		after = query.After.ID
	}
	// A log that is removed after the index was read leaves the page short, so
	// the loop reads on until the page is full or the index ends.
	var page []driver.Info
	for {
		missingCount := query.Limit - len(page)
		ids, err := c.listIDRange(ctx, query.Prefix, after, missingCount)
		if err != nil {
			return nil, err
		}
		infos, err := c.describeLogs(ctx, ids)
		if err != nil {
			return nil, err
		}
		page = append(page, infos...)
		if len(ids) < missingCount || len(page) == query.Limit {
			return page, nil
		}
		after = ids[len(ids)-1]
	}
}

func (c *RawCatalog) listIDRange(ctx context.Context, prefix, after string, limit int) ([]string, error) {
	if lister, ok := c.backend.(RangeLister); ok {
		return lister.ListRange(ctx, c.indexKey, prefix, after, limit)
	}
	ids, err := c.backend.List(ctx, c.indexKey, prefix)
	ids = slices.DeleteFunc(ids, func(id string) bool { return id <= after })
	return ids[:min(limit, len(ids))], err
}

// describeLogs returns the Info, without metadata, of the logs that still exist.
func (c *RawCatalog) describeLogs(ctx context.Context, ids []string) ([]driver.Info, error) {
	infos := make([]driver.Info, 0, len(ids))
	for batch := range slices.Chunk(ids, stateBatchSize) {
		spans := make([]Span, len(batch))
		for i, id := range batch {
			spans[i].Key = c.getLogPrefix(id) + layout.State
		}
		states, err := c.backend.Get(ctx, spans, 0)
		if err != nil {
			return nil, err
		}
		for i, state := range states {
			info, exists, err := c.describeLog(ctx, batch[i], state)
			if err != nil {
				return nil, err
			}
			if exists {
				infos = append(infos, info)
			}
		}
	}
	return infos, nil
}
