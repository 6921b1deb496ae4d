package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentstorage/agentstorage/internal/itemutil"
	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/itemstore"
)

// buildFilter moves a list that was given as "status" or "tag" to the plural field.
func (a *arguments) buildFilter() (itemstore.Filter, error) {
	filter := a.query.Filter
	switch {
	case len(a.statusValues) == 1:
		filter.Status = a.statusValues[0]
	case len(a.statusValues) > 1 && len(filter.Statuses) > 0:
		return filter, invalidCallf(`"status" and "statuses" are both lists. Give only "statuses".`)
	case len(a.statusValues) > 1:
		filter.Statuses = a.statusValues
	}
	if len(a.tagValues) == 1 {
		filter.Tag = a.tagValues[0]
	} else {
		filter.Tags = append(filter.Tags, a.tagValues...)
	}
	return filter, nil
}

// addEmptyResultHint explains a filter that is valid, but is probably a mistake.
func (s *Set) addEmptyResultHint(ctx context.Context, result object, filter itemstore.Filter) object {
	for _, key := range slices.Sorted(maps.Keys(filter.Where)) {
		if hint := getWhereHint(key, filter.Where[key].(json.RawMessage)); hint != "" {
			return result.addString("hint", hint)
		}
	}
	switch {
	case strings.ContainsAny(filter.Type, ",["):
		return result.addString("hint", `"type" takes one value. Make one call for each type.`)
	case strings.Contains(filter.Tag, ","):
		return result.addString("hint", `"tag" takes one value. For items with several tags, send "tags" as a list.`)
	case filter.ParentID != "":
		parent, err := s.store.Get(ctx, filter.ParentID)
		if err == nil && parent.ID != filter.ParentID {
			return result.addString("hint", fmt.Sprintf(`"parentId" takes an id, not a key. Send %.200q.`, parent.ID))
		}
	}
	return result
}

// getWhereHint returns the correction of one member of "where", or "".
func getWhereHint(key string, value json.RawMessage) string {
	if dataKey, hasPrefix := strings.CutPrefix(key, "data."); hasPrefix {
		return fmt.Sprintf(`"where" takes the keys of data without a prefix. Send %.60q.`, dataKey)
	}
	if value[0] == '{' {
		return getOperandHint(key, value)
	}
	text, _ := getScalarText(value)
	if operator, operand, isComparison := itemutil.CutOperator(strings.TrimSpace(text)); isComparison {
		return fmt.Sprintf(`"where" compared with the text %.60q. For a comparison, send {%.60q:{%q:%.80s}}.`,
			text, key, operator, itemutil.EncodeOperand(operand))
	}
	if strings.HasPrefix(text, `{"$`) {
		return fmt.Sprintf(`"where" compared %.60q with a string. Send the operator as an object, without quotes.`, key)
	}
	return ""
}

// getOperandHint explains a comparison with a quoted number, which matches only strings.
func getOperandHint(key string, operators json.RawMessage) string {
	for operator, operand := range iterateMembers(operators) {
		if operand[0] != '"' || !slices.Contains([]string{"$gt", "$gte", "$lt", "$lte"}, string(operator)) {
			continue
		}
		if number := itemutil.EncodeOperand(string(rawjson.Unquote(operand))); number[0] != '"' {
			return fmt.Sprintf(`A comparison with a string matches only strings. For numbers, send {%.60q:{%q:%.80s}}.`, key, operator, number)
		}
	}
	return ""
}
