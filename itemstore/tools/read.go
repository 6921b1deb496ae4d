package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/itemutil"
	"github.com/agentstorage/agentstorage/itemstore"
)

func (s *Set) getItem(ctx context.Context, a *arguments, result object) (object, error) {
	item, err := s.store.Get(ctx, a.id)
	if err != nil {
		return nil, err
	}
	result = result.addString("id", item.ID).addRaw("item", encodeProjection(item, itemutil.NewProjection(a.fields)).close())
	if !s.fitsOutputCap(result) {
		return nil, s.newOutputCapError(`Ask for fewer keys of its data with "fields". Its largest are: %s.`, describeLargestKeys(item.Data))
	}
	if !a.history {
		return result, nil
	}
	events, err := s.store.History(ctx, item.ID)
	if err != nil {
		return nil, err
	}
	return s.addHistory(result, events)
}

// addHistory adds the newest events that fit, and the count of the others.
func (s *Set) addHistory(result object, events []itemstore.Event) (object, error) {
	for omittedCount := range len(events) + 1 {
		history, err := codec.Marshal(events[omittedCount:])
		if err != nil {
			return nil, err
		}
		candidate := slices.Clone(result).addRaw("history", history)
		if omittedCount > 0 {
			candidate = candidate.addInt("olderEventsOmitted", omittedCount)
		}
		if s.fitsOutputCap(candidate) {
			return candidate, nil
		}
	}
	return nil, s.newOutputCapError(`Ask for fewer keys of its data with "fields".`)
}

func describeLargestKeys(data json.RawMessage) string {
	const maxKeyCount = 10
	sizeByKey := map[string]int{}
	for key, value := range iterateMembers(data) {
		sizeByKey[string(key)] = len(value)
	}
	keys := slices.Sorted(maps.Keys(sizeByKey))
	slices.SortStableFunc(keys, func(a, b string) int { return sizeByKey[b] - sizeByKey[a] })
	var descriptions []string
	for _, key := range keys[:min(maxKeyCount, len(keys))] {
		descriptions = append(descriptions, fmt.Sprintf("%.40q (%d bytes)", key, sizeByKey[key]))
	}
	if len(keys) > maxKeyCount {
		descriptions = append(descriptions, fmt.Sprintf("and %d more", len(keys)-maxKeyCount))
	}
	return strings.Join(descriptions, ", ")
}

// encodeProjection encodes item with all of its data if projection is empty.
func encodeProjection(item itemstore.Item, projection itemutil.Projection) object {
	var missingKeys []string
	if projection.Keys != nil {
		item.Data, missingKeys = projection.SelectKeys(item.Data)
	}
	return addMissingFields(encodeItem(item), missingKeys)
}

func addMissingFields(row object, missingKeys []string) object {
	if missingKeys == nil {
		return row
	}
	return row.addStrings("missingFields", missingKeys)
}

func (s *Set) countItems(ctx context.Context, query itemstore.Query, result object) (object, error) {
	counts, err := itemutil.CountMatches(ctx, s.store, query)
	if err != nil {
		return nil, err
	}
	result = result.addInt("total", counts.Total).addRaw("byType", encodeCounts(counts.ByType)).addRaw("byStatus", encodeCounts(counts.ByStatus))
	if counts.Total == 0 {
		return s.addEmptyResultHint(ctx, result.addNull("oldest").addNull("newest"), query.Filter), nil
	}
	result = result.addString("oldest", itemstore.FormatTime(counts.Oldest)).addString("newest", itemstore.FormatTime(counts.Newest))
	if !s.fitsOutputCap(result) {
		return nil, s.newOutputCapError(`%d items match, with %d types and %d statuses. Narrow it with "type", "status" or "since".`,
			counts.Total, len(counts.ByType), len(counts.ByStatus))
	}
	return result, nil
}

func encodeCounts(counts map[string]int) json.RawMessage {
	labeled := itemutil.LabelCounts(counts)
	encoded := newObject()
	for _, label := range slices.Sorted(maps.Keys(labeled)) {
		encoded = encoded.addInt(label, labeled[label])
	}
	return encoded.close()
}
