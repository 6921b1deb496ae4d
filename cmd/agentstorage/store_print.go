package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage/internal/itemutil"
	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/internal/terminal"
	"github.com/agentstorage/agentstorage/itemstore"
)

// printItem writes every non-empty field of item to stdout.
func (a *app) printItem(item itemstore.Item) error {
	if a.jsonOutput {
		return a.printJSON(item)
	}
	rows := [][2]string{
		{"id", item.ID}, {"type", item.Type}, {"status", item.Status}, {"title", item.Title},
		{"tags", strings.Join(item.Tags, ", ")}, {"parentId", item.ParentID}, {"key", item.Key},
		{"priority", formatNonZero(item.Priority)}, {"blockedBy", strings.Join(item.BlockedBy, ", ")},
		{"notBefore", formatTimeWithAge(item.NotBefore)},
		{"createdBy", item.CreatedBy}, {"createdAt", formatTimeWithAge(item.CreatedAt)},
		{"updatedBy", item.UpdatedBy}, {"updatedAt", formatTimeWithAge(item.UpdatedAt)},
		{"attempts", formatNonZero(item.Attempts)}, {"failures", formatNonZero(item.Failures)},
	}
	if lease := item.Lease; lease != nil {
		rows = append(rows, [][2]string{{"lease", "until " + formatTimeWithAge(lease.ExpiresAt)}, {"holder", lease.Holder}, {"token", lease.Token}}...)
	}
	data, err := rawjson.AppendIndented(nil, item.Data, "")
	if err != nil {
		return err
	}
	label := "data"
	for line := range strings.SplitSeq(string(terminal.AppendEscapedJSON(nil, data)), "\n") {
		rows = append(rows, [2]string{label, line})
		label = ""
	}
	table := terminal.NewTable()
	for _, row := range rows {
		if row[1] != "" {
			table.AddRow(row[:]...)
		}
	}
	return table.Print(a.stdout)
}

func (a *app) printCounts(counts itemstore.Counts) error {
	byType, byStatus := itemutil.LabelCounts(counts.ByType), itemutil.LabelCounts(counts.ByStatus)
	if a.jsonOutput {
		return a.printJSON(struct {
			Total    int            `json:"total"`
			ByType   map[string]int `json:"byType"`
			ByStatus map[string]int `json:"byStatus"`
			Oldest   string         `json:"oldest,omitempty"`
			Newest   string         `json:"newest,omitempty"`
		}{counts.Total, byType, byStatus, formatTime(counts.Oldest), formatTime(counts.Newest)})
	}
	table := terminal.NewTable()
	table.AddRow("total", terminal.FormatNumber(counts.Total))
	if counts.Total > 0 {
		table.AddRow("by type", formatCounts(byType))
		table.AddRow("by status", formatCounts(byStatus))
		table.AddRow("oldest", formatTime(counts.Oldest))
		table.AddRow("newest", formatTime(counts.Newest))
	}
	return table.Print(a.stdout)
}

// formatTime is itemstore.FormatTime, or "" for the zero time.
func formatTime(timestamp time.Time) string {
	if timestamp.IsZero() {
		return ""
	}
	return itemstore.FormatTime(timestamp)
}

// formatTimeWithAge appends the age to formatTime, unless the age is only a date.
func formatTimeWithAge(timestamp time.Time) string {
	age := terminal.FormatAge(timestamp, time.Now())
	if timestamp.IsZero() || age == timestamp.UTC().Format(time.DateOnly) {
		return formatTime(timestamp)
	}
	return fmt.Sprintf("%s (%s)", formatTime(timestamp), age)
}

func formatNonZero(number int) string {
	if number == 0 {
		return ""
	}
	return strconv.Itoa(number)
}

// formatCounts returns text such as "12 done, 3 ready", the largest count first.
func formatCounts(countByName map[string]int) string {
	names := slices.SortedFunc(maps.Keys(countByName), func(a, b string) int {
		return cmp.Or(countByName[b]-countByName[a], cmp.Compare(a, b))
	})
	for index, name := range names {
		names[index] = terminal.FormatNumber(countByName[name]) + " " + name
	}
	return strings.Join(names, ", ")
}
