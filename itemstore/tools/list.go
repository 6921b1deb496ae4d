package tools

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/agentstorage/agentstorage/internal/itemutil"
	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/itemstore"
)

const (
	// matchMargin is how many characters a match of "q" shows on each side.
	matchMargin = 60
	// initialFetchCount suffices for most calls, and is cheap for one that fails.
	initialFetchCount = 64

	minRowSize      = len(`{"id":"x","createdAt":"2006-01-02T15:04:05.000Z","updatedAt":"2006-01-02T15:04:05.000Z"}`)
	minBriefRowSize = len(`{"id":"x"}`)
	// maxEnvelopeSize bounds the members that a list adds around its rows and keys.
	maxEnvelopeSize = len(`,"count":2147483647,"total":2147483647,"dataKeysByType":{},"items":[]}`)
)

func (s *Set) listItems(ctx context.Context, a *arguments, result object) (object, error) {
	filter, err := a.buildFilter()
	if err != nil {
		return nil, err
	}
	query := a.query
	query.Filter = filter
	if a.countOnly {
		return s.countItems(ctx, query, result)
	}

	// The store is never asked for more rows than could fit.
	requestedCount, maxRowCount := cmp.Or(query.Limit, math.MaxInt32), s.outputCap/minRowSize
	if a.brief {
		maxRowCount = s.outputCap / minBriefRowSize
	}
	query.Limit = min(requestedCount, initialFetchCount)
	for {
		page, err := s.store.List(ctx, query)
		if err != nil {
			return nil, err
		}
		rows := newRowBuilder(a)
		isComplete := rows.addPage(page, s.outputCap-len(result))
		expectedCount := min(requestedCount, page.Total-query.Offset)
		if !isComplete || expectedCount > maxRowCount {
			return nil, s.newTooManyRowsError(page.Total, rows)
		}
		if expectedCount > query.Limit {
			query.Limit = min(requestedCount, maxRowCount)
			continue
		}
		result = rows.addToResult(result, page.Total)
		if !s.fitsOutputCap(result) {
			return nil, s.newTooManyRowsError(page.Total, rows)
		}
		if page.Total == 0 {
			result = s.addEmptyResultHint(ctx, result, filter)
		}
		return result, nil
	}
}

func (s *Set) newTooManyRowsError(total int, rows *rowBuilder) error {
	remedy := `narrow it with "type", "status", "tag", "where", "q" or "since"; or see its shape with "countOnly".`
	switch {
	case rows.includeData || rows.projection.Keys != nil:
		remedy += ` For smaller rows, leave out "includeData" and name fewer "fields".`
	case !rows.isBrief:
		remedy += ` For smaller rows, set "brief".`
	}
	if rows.fittingCount == 0 {
		return s.newOutputCapError(`%d items match, and the first is too large by itself. Skip it with "offset"; %s`, total, remedy)
	}
	return s.newOutputCapError(`%d items match. Page through them with "limit": %d and "offset"; %s`, total, rows.fittingCount, remedy)
}

// A rowBuilder encodes the rows of a list until they exceed the output cap.
type rowBuilder struct {
	includeData, isBrief bool
	projection           itemutil.Projection
	substring            string // the "q" whose match each row shows

	rows           []object
	dataKeysByType map[string]map[string]bool // nil unless the rows are summaries
	minSize        int                        // a lower bound on the encoded rows and keys
	fittingCount   int                        // how many rows are certain to fit
}

func newRowBuilder(a *arguments) *rowBuilder {
	if a.includeData {
		return &rowBuilder{includeData: true}
	}
	builder := &rowBuilder{isBrief: a.brief, projection: itemutil.NewProjection(a.fields), substring: a.query.Q}
	if !a.brief && builder.projection.Keys == nil {
		builder.dataKeysByType = map[string]map[string]bool{}
	}
	return builder
}

// addPage reports whether every row of page may fit in capacity bytes.
func (b *rowBuilder) addPage(page itemstore.Page, capacity int) bool {
	for index, item := range page.Items {
		row := b.encodeRow(item)
		if page.Matches != nil {
			row = b.addSearchMatch(row, page.Matches[index])
		} else if b.substring != "" {
			row = b.addSubstringMatch(row, item)
		}
		b.rows = append(b.rows, row)
		b.minSize += len(row) + len("},")
		if b.minSize > capacity {
			return false
		}
		commaCount := len(b.dataKeysByType)
		if b.minSize+commaCount+maxEnvelopeSize <= capacity {
			b.fittingCount++
		}
	}
	return true
}

func (b *rowBuilder) encodeRow(item itemstore.Item) object {
	if b.dataKeysByType != nil {
		b.collectDataKeys(item)
		return encodeSummary(item)
	}
	if !b.isBrief {
		return encodeProjection(item, b.projection)
	}
	brief := itemstore.Item{ID: item.ID, Status: item.Status, Title: item.Title}
	var missingKeys []string
	if b.projection.Keys != nil {
		brief.Data, missingKeys = b.projection.SelectKeys(item.Data)
	}
	return addMissingFields(reopenObject(itemutil.EncodeBriefItem(brief)), missingKeys)
}

func (b *rowBuilder) addSearchMatch(row object, match itemstore.Match) object {
	row = row.addRaw("score", itemutil.EncodeScore(match))
	if b.includeData {
		return row
	}
	return row.addString("match", match.Hit.String())
}

func (b *rowBuilder) addSubstringMatch(row object, item itemstore.Item) object {
	hit, isFound := item.Find(b.substring, matchMargin)
	if !isFound {
		return row
	}
	return row.addString("match", hit.String())
}

func (b *rowBuilder) collectDataKeys(item itemstore.Item) {
	itemType := cmp.Or(item.Type, itemutil.MissingLabel)
	keys := b.dataKeysByType[itemType]
	if keys == nil {
		keys = map[string]bool{}
		b.dataKeysByType[itemType] = keys
		b.minSize += len(rawjson.AppendQuoted(nil, itemType)) + len(":[]")
	}
	for key := range iterateMembers(item.Data) {
		if !keys[string(key)] {
			keys[string(key)] = true
			b.minSize += len(rawjson.AppendQuoted(nil, string(key))) + len(",")
		}
	}
}

func (b *rowBuilder) addToResult(result object, total int) object {
	result = slices.Grow(result, b.minSize+maxEnvelopeSize).addInt("count", len(b.rows)).addInt("total", total)
	if b.dataKeysByType != nil {
		encoded := newObject()
		for _, itemType := range slices.Sorted(maps.Keys(b.dataKeysByType)) {
			encoded = encoded.addStrings(itemType, slices.Sorted(maps.Keys(b.dataKeysByType[itemType])))
		}
		result = result.addRaw("dataKeysByType", encoded.close())
	}
	return result.addObjects("items", b.rows)
}
