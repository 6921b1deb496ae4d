package browser

import (
	"cmp"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"github.com/agentstorage/agentstorage/internal/web"
	"github.com/agentstorage/agentstorage/itemstore"
)

// maxLinkValueSize keeps a huge type or tag out of links, which no server would accept.
const maxLinkValueSize = 1 << 10

// A facet is one type or status, and how many items have it.
type facet struct {
	web.Label
	Value      string
	Count      int
	IsSelected bool
	ColorClass string // of a status
	X, Width   string // in a bar chart, as percentages
}

// A facetList is the most frequent values of a field.
type facetList struct {
	Top          []facet
	OmittedCount int
}

// buildFilterLabel returns value as a link that filters table by it.
func buildFilterLabel(table web.Link, param, value string) web.Label {
	label := web.Label{Text: web.FormatLine(web.MaxLabelLength, value)}
	if value != "" && len(value) <= maxLinkValueSize {
		label.URL = table.With(param, value)
	}
	return label
}

// buildFacets returns up to limit values of a parameter, most frequent first. The
// selected value is always included, and its link removes the filter.
func buildFacets(table web.Link, param string, counts map[string]int, limit int) facetList {
	compareFacets := func(a, b facet) int {
		if a.Count != b.Count {
			return b.Count - a.Count
		}
		return strings.Compare(a.Value, b.Value)
	}
	// There may be as many values as items, so only the top ones are kept sorted.
	top := make([]facet, 0, min(limit, len(counts))+1)
	for value, count := range counts {
		candidate := facet{Value: value, Count: count}
		if len(top) < limit || compareFacets(candidate, top[limit-1]) < 0 {
			index, _ := slices.BinarySearchFunc(top, candidate, compareFacets)
			top = slices.Insert(top, index, candidate)[:min(len(top)+1, limit)]
		}
	}
	omittedCount := len(counts) - len(top)
	selected := table.Get(param)
	if selected != "" && !slices.ContainsFunc(top, func(f facet) bool { return f.Value == selected }) {
		top = append(top, facet{Value: selected, Count: counts[selected]})
		omittedCount -= min(counts[selected], 1)
	}
	for i := range top {
		f := &top[i]
		f.Label = buildFilterLabel(table, param, f.Value)
		f.IsSelected = selected != "" && f.Value == selected
		if f.IsSelected {
			f.URL = table.With(param, "")
		}
	}
	return facetList{top, omittedCount}
}

// buildStatusFacets is buildFacets for statuses, laid out as a bar chart. They are
// in workflow order, so their positions are stable as their counts change.
func buildStatusFacets(table web.Link, counts itemstore.Counts, limit int) facetList {
	list := buildFacets(table, "status", counts.ByStatus, limit)
	for i := range list.Top {
		list.Top[i].ColorClass = getColorClass(list.Top[i].Value)
	}
	slices.SortFunc(list.Top, func(a, b facet) int {
		return cmp.Or(slices.Index(colorClasses, a.ColorClass)-slices.Index(colorClasses, b.ColorClass), strings.Compare(a.Value, b.Value))
	})
	// minWidth keeps one failure among thousands of items visible.
	const minWidth, gap = 1.0, 0.3
	x := 0.0
	freeWidth := 100 + gap - float64(len(list.Top))*(minWidth+gap)
	for i := range list.Top {
		if f := &list.Top[i]; f.Count > 0 {
			width := minWidth + freeWidth*float64(f.Count)/float64(counts.Total)
			f.X, f.Width = formatPercent(x), formatPercent(width)
			x += width + gap
		}
	}
	return list
}

func formatPercent(percent float64) string { return strconv.FormatFloat(percent, 'f', 2, 64) + "%" }

// colorClasses are the CSS classes of statuses, in workflow order.
var colorClasses = []string{"pending", "active", "on-hold", "custom-0", "custom-1", "custom-2", "succeeded", "failed", "unset"}

func getColorClass(status string) string {
	status = web.Truncate(web.MaxLabelLength, status)
	switch strings.ToLower(status) {
	case "":
		return "unset"
	case "new", "open", "pending", "queued", "ready", "todo":
		return "pending"
	case "active", "claimed", "in_progress", "in-progress", "in progress", "processing", "running", "working":
		return "active"
	case "blocked", "in_review", "needs_review", "paused", "review", "waiting":
		return "on-hold"
	case "approved", "closed", "complete", "completed", "done", "published", "resolved", "success":
		return "succeeded"
	case "error", "failed", "rejected":
		return "failed"
	}
	return "custom-" + strconv.Itoa(int(crc32.ChecksumIEEE([]byte(status))%3))
}
