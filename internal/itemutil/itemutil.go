// Package itemutil holds the argument and output conventions that the store
// tools and the store commands share.
package itemutil

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/itemstore"
)

// MissingLabel stands for a missing type or status, as it does in AgentUse.
const MissingLabel = "(untyped)"

// LabelCounts returns a copy of counts with the key "" renamed to MissingLabel.
func LabelCounts(counts map[string]int) map[string]int {
	labeled := make(map[string]int, len(counts))
	for name, count := range counts {
		labeled[cmp.Or(name, MissingLabel)] += count
	}
	return labeled
}

// SplitStatuses returns text, followed by its elements if it is a comma-separated
// list or a JSON array. It keeps text because a status may contain any character.
func SplitStatuses(text string) []string {
	var parts []string
	if !strings.HasPrefix(text, "[") || json.Unmarshal([]byte(text), &parts) != nil || len(parts) == 0 {
		parts = strings.Split(text, ",")
		if len(parts) == 1 {
			return parts
		}
	}
	statuses := []string{text}
	for _, part := range parts {
		if status := strings.TrimSpace(part); status != "" {
			statuses = append(statuses, status)
		}
	}
	return statuses
}

// A Projection is a list of distinct top-level data keys.
type Projection struct {
	Keys       []string
	indexByKey map[string]int
}

// NewProjection returns the projection on keys, without their duplicates.
func NewProjection(keys []string) Projection {
	projection := Projection{indexByKey: make(map[string]int, len(keys))}
	for _, key := range keys {
		if _, isDuplicate := projection.indexByKey[key]; !isDuplicate {
			projection.indexByKey[key] = len(projection.Keys)
			projection.Keys = append(projection.Keys, key)
		}
	}
	return projection
}

// GetValues returns the value in data of each of p.Keys, or nil where it is missing.
func (p Projection) GetValues(data json.RawMessage) []json.RawMessage {
	values := make([]json.RawMessage, len(p.Keys))
	_, _ = rawjson.ScanObject(data, func(member rawjson.Member) { // stored data is a valid object
		if index, isSelected := p.indexByKey[string(member.Name())]; isSelected {
			values[index] = member.Value
		}
	})
	return values
}

// SelectKeys returns an object with only p.Keys of data, in that order, and the
// keys that data lacks.
func (p Projection) SelectKeys(data json.RawMessage) (selected json.RawMessage, missing []string) {
	selected = json.RawMessage("{")
	for index, value := range p.GetValues(data) {
		if value == nil {
			missing = append(missing, p.Keys[index])
			continue
		}
		selected = rawjson.Member{Quoted: rawjson.AppendQuoted(nil, p.Keys[index]), Value: value}.AppendTo(selected)
	}
	return append(selected, '}'), missing
}

// comparisons lists each symbol before its prefixes.
var comparisons = []struct{ symbol, operator string }{
	{">=", "$gte"}, {"<=", "$lte"}, {"!=", "$ne"}, {">", "$gt"}, {"<", "$lt"},
}

// CutOperator splits text such as ">=0.8" into a Filter.Where operator and its operand.
func CutOperator(text string) (operator, operand string, isComparison bool) {
	for _, comparison := range comparisons {
		if operand, hasSymbol := strings.CutPrefix(text, comparison.symbol); hasSymbol {
			return comparison.operator, strings.TrimSpace(operand), true
		}
	}
	return "", "", false
}

// EncodeOperand returns text as JSON: unchanged if it is a number or a quoted
// string, as a number if it is a decimal such as .5 or 05, and otherwise quoted.
func EncodeOperand(text string) json.RawMessage {
	if match := decimalPattern.FindStringSubmatch(text); match != nil && strings.ContainsAny(match[2]+match[3], "0123456789") {
		whole := cmp.Or(strings.TrimLeft(match[2], "0"), "0")
		return json.RawMessage(match[1] + whole + strings.TrimSuffix(match[3], ".") + match[4])
	}
	if strings.HasPrefix(text, `"`) && json.Valid([]byte(text)) {
		return json.RawMessage(text)
	}
	return rawjson.AppendQuoted(nil, text)
}

// decimalPattern captures the minus sign, integer part, fraction and exponent.
var decimalPattern = regexp.MustCompile(`^(?:\+|(-))?(\d*)(\.\d*)?([eE][+-]?\d+)?$`)

// CountMatches is Store.Count for a query, whose Search also narrows the items.
func CountMatches(ctx context.Context, store *itemstore.Store, query itemstore.Query) (itemstore.Counts, error) {
	if query.Search == "" {
		return store.Count(ctx, query.Filter)
	}
	page, err := store.List(ctx, itemstore.Query{Filter: query.Filter, Search: query.Search})
	if err != nil {
		return itemstore.Counts{}, err
	}
	ids := make([]string, len(page.Items))
	for index, item := range page.Items {
		ids[index] = item.ID
	}
	return store.Count(ctx, itemstore.Filter{IDs: ids})
}

// NewDraft returns a draft with the fields that patch sets.
func NewDraft(patch itemstore.Patch, key string, upsert bool) itemstore.Draft {
	return itemstore.Draft{
		Type: patch.Type, Status: patch.Status, Title: patch.Title, ParentID: patch.ParentID, Tags: patch.Tags, Data: patch.Data,
		Priority: patch.Priority, BlockedBy: patch.BlockedBy, NotBefore: patch.NotBefore, Key: key, Upsert: upsert,
	}
}

// EncodeBriefItem returns the ID, status, title and data of item as a JSON object.
func EncodeBriefItem(item itemstore.Item) json.RawMessage {
	return rawjson.OpenObject(nil).AddString("id", item.ID).AddString("status", item.Status).
		AddString("title", item.Title).AddRaw("data", item.Data).Close()
}

// EncodeScore returns the score of match as JSON, with three significant digits.
func EncodeScore(match itemstore.Match) json.RawMessage {
	return strconv.AppendFloat(nil, match.Score, 'g', 3, 64)
}
