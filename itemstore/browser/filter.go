package browser

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agentstorage/agentstorage/internal/since"
	"github.com/agentstorage/agentstorage/internal/web"
	"github.com/agentstorage/agentstorage/itemstore"
)

const (
	// sortByRelevance is the sort parameter that makes q a ranked search.
	sortByRelevance = "relevance"
	maxPickerValues = 100
)

// tableParams are named after the arguments of store_list.
var tableParams = []string{"q", "type", "status", "tag", "parentId", "blockedBy", "ready", "where", "since", "sort"}

// getTableLink returns the link to a store's table with the request's filters and order.
func (r request) getTableLink(storeName string) web.Link {
	table := web.NewLink(r.getStoreLink(storeName).Path, r.Query, tableParams...)
	if words := r.Query.Get("search"); words != "" {
		table.Params.Set("q", words)
		table.Params.Set("sort", sortByRelevance)
	}
	return table
}

func (r request) parseQuery(table web.Link) (itemstore.Query, error) {
	query := itemstore.Query{
		Q: strings.TrimSpace(table.Get("q")), Type: table.Get("type"), Status: table.Get("status"), Tag: table.Get("tag"),
		ParentID: table.Get("parentId"), BlockedBy: table.Get("blockedBy"), Ready: table.Get("ready") == "true",
		Sort: table.Get("sort"),
	}
	if query.Sort == sortByRelevance {
		query.Search, query.Q, query.Sort = query.Q, "", ""
	}
	var err error
	query.Where, err = parseConditions(table.Get("where"))
	if text := table.Get("since"); err == nil && text != "" {
		query.Since, err = since.Parse(text, r.Now)
	}
	return query, err
}

var (
	conditionPattern = regexp.MustCompile(`(?s)^([^=<>]+?)(>=|<=|!=|=|>|<)(.*)$`)
	numberPattern    = regexp.MustCompile(`^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?$`)
	operatorNames    = map[string]string{"=": "$eq", "!=": "$ne", ">": "$gt", ">=": "$gte", "<": "$lt", "<=": "$lte"}
)

// parseConditions parses a list such as "score>0.5, score<=0.9, stage=review".
func parseConditions(text string) (map[string]any, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var conditions []string
	for part := range strings.SplitSeq(text, ",") {
		if len(conditions) > 0 && !conditionPattern.MatchString(part) {
			conditions[len(conditions)-1] += "," + part // the comma is part of a value
		} else {
			conditions = append(conditions, part)
		}
	}
	where := map[string]any{}
	for _, condition := range conditions {
		match := conditionPattern.FindStringSubmatch(condition)
		if match == nil {
			return nil, fmt.Errorf("%.60q is not a condition on a data key, such as stage=review or score>0.8", condition)
		}
		key, operator, operand := strings.TrimSpace(match[1]), match[2], strings.TrimSpace(match[3])
		operators, exists := where[key].(map[string]any)
		if !exists {
			operators = map[string]any{}
			where[key] = operators
		}
		operators[operatorNames[operator]] = operand
		// Equality matches a number by its text, but a range compares within one JSON type.
		if strings.ContainsAny(operator, "<>") && numberPattern.MatchString(operand) {
			operators[operatorNames[operator]] = json.Number(operand)
		}
	}
	return where, nil
}

// A picker selects one of a field's values. If there are too many to list, it
// suggests the most frequent and accepts any text.
type picker struct {
	facetList
	Param, Value string
}

func buildPicker(table web.Link, param string, counts map[string]int) *picker {
	return &picker{buildFacets(table, param, counts, maxPickerValues), param, table.Get(param)}
}

// A selectOption is an option of a select element.
type selectOption struct {
	Value, Text string
	IsSelected  bool
}

var (
	sinceOptions = []selectOption{
		{Text: "Any time"}, {Value: "15m", Text: "Last 15 minutes"}, {Value: "1h", Text: "Last hour"},
		{Value: "24h", Text: "Last 24 hours"}, {Value: "7d", Text: "Last 7 days"}, {Value: "30d", Text: "Last 30 days"},
	}
	sortOptions = []selectOption{
		{Text: "Newest first"}, {Value: sortByRelevance, Text: "Best match"}, {Value: "-priority", Text: "Priority"},
		{Value: "-updatedAt", Text: "Last updated"}, {Value: "createdAt", Text: "Oldest first"}, {Value: "title", Text: "Title"},
	}
)

// selectValue returns options with value selected. An unlisted value is added, with textPrefix.
func selectValue(options []selectOption, value, textPrefix string) []selectOption {
	options = slices.Clone(options)
	index := slices.IndexFunc(options, func(option selectOption) bool { return option.Value == value })
	if index < 0 {
		return append(options, selectOption{value, textPrefix + web.FormatLine(web.MaxLabelLength, value), true})
	}
	options[index].IsSelected = true
	return options
}

// listSortOptions adds the data keys of the where filter to sortOptions.
func listSortOptions(table web.Link, where map[string]any) []selectOption {
	options := slices.Clone(sortOptions)
	for _, key := range slices.Sorted(maps.Keys(where)) {
		text := web.FormatLine(web.MaxLabelLength, key)
		options = append(options, selectOption{Value: "-data." + key, Text: "Highest " + text}, selectOption{Value: "data." + key, Text: "Lowest " + text})
	}
	return selectValue(options, table.Get("sort"), "By ")
}

// A sortHeader is a column header that sorts the table.
type sortHeader struct {
	web.Label
	Order string // the aria-sort value, or "" if the table has another order
}

// buildSortHeader returns a header that sorts by firstSort, and then by its reverse.
func buildSortHeader(table web.Link, text, firstSort string) sortHeader {
	current := table.Get("sort")
	field := strings.TrimPrefix(firstSort, "-")
	switch current {
	case field:
		return sortHeader{web.Label{Text: text, URL: table.With("sort", "-"+field)}, "ascending"}
	case "-" + field:
		return sortHeader{web.Label{Text: text, URL: table.With("sort", field)}, "descending"}
	}
	return sortHeader{Label: web.Label{Text: text, URL: table.With("sort", firstSort)}}
}
