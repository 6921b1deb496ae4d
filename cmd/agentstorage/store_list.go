package main

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage/internal/itemutil"
	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/internal/terminal"
	"github.com/agentstorage/agentstorage/itemstore"
)

// The characters shown around a match. The prefix is short, so that the match is
// still visible when the column is truncated.
const (
	matchPrefixLength = 8
	matchSuffixLength = 40
)

// listOptions are the flags of "store list".
type listOptions struct {
	query                         itemstore.Query
	projection                    itemutil.Projection
	includeData, brief, countOnly bool
}

func (c storeCommands) listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list NAME",
		Short: "List, search or count a store's items, newest first",
		Example: `  agentstorage store list content --type topic --status pending,review --limit 20
  agentstorage store list content --search "which tide pools are protected"
  agentstorage store list content --where 'score>0.8' --sort -data.score --fields url,score
  agentstorage store list content --count-only
  agentstorage store list content --include-data --json | jq '.items[].data'`,
	}
	var options listOptions
	filterFlags, flags := addFilterFlags(cmd, ""), cmd.Flags()
	flags.Var((*textValue)(&options.query.Search), "search", "only items with any of `WORDS`, best match first")
	flags.Var((*textValue)(&options.query.Sort), "sort", "sort by `FIELD`: createdAt, updatedAt, priority, title or data.KEY; -FIELD is descending")
	flags.IntVar(&options.query.Limit, "limit", 0, "show at most `N` items")
	flags.IntVar(&options.query.Offset, "offset", 0, "skip the first `N` items")
	fields := flags.StringSlice("fields", nil, "show the data keys `KEY,...`")
	flags.BoolVar(&options.includeData, "include-data", false, "show all of the data")
	flags.BoolVar(&options.brief, "brief", false, "show only the ID, status and title")
	flags.BoolVar(&options.countOnly, "count-only", false, "show counts by type and status, and no items")
	return c.setStoreAction(cmd, openForQuery, func(ctx context.Context, store *itemstore.Store, _ []string) (err error) {
		options.query.Filter, err = filterFlags.buildFilter()
		if err != nil {
			return err
		}
		if !options.includeData {
			options.projection = itemutil.NewProjection(*fields)
		}
		return c.listItems(ctx, store, options)
	})
}

func (c storeCommands) listItems(ctx context.Context, store *itemstore.Store, options listOptions) error {
	if options.countOnly {
		counts, err := itemutil.CountMatches(ctx, store, options.query)
		if err != nil {
			return err
		}
		return c.printCounts(counts)
	}
	page, err := store.List(ctx, options.query)
	if err != nil {
		return err
	}
	if c.jsonOutput {
		return c.printPageJSON(page, options)
	}
	return c.printPageTable(page, options)
}

func (a *app) printPageJSON(page itemstore.Page, options listOptions) error {
	rows := make([]json.RawMessage, len(page.Items))
	for index, item := range page.Items {
		if options.projection.Keys != nil {
			item.Data, _ = options.projection.SelectKeys(item.Data)
		} else if !options.includeData {
			item.Data = nil
		}
		row, err := encodeListRow(item, options.brief)
		if err != nil {
			return err
		}
		if page.Matches != nil {
			match := page.Matches[index]
			row = rawjson.Builder(row[:len(row)-1]).AddRaw("score", itemutil.EncodeScore(match)).AddString("match", match.Hit.String()).Close()
		}
		rows[index] = row
	}
	return a.printJSON(struct {
		Count int               `json:"count"`
		Total int               `json:"total"`
		Items []json.RawMessage `json:"items"`
	}{len(rows), page.Total, rows})
}

func encodeListRow(item itemstore.Item, isBrief bool) ([]byte, error) {
	if !isBrief {
		return item.MarshalJSON()
	}
	return itemutil.EncodeBriefItem(item), nil
}

// printPageTable leaves the cells of an omitted column empty, which hides it.
func (a *app) printPageTable(page itemstore.Page, options listOptions) error {
	textColumns := []string{"TITLE", "TAGS"}
	for _, key := range options.projection.Keys {
		textColumns = append(textColumns, "."+terminal.EscapeText(key))
	}
	textColumns = append(textColumns, "MATCH", "DATA")
	table := terminal.NewTable(slices.Concat([]string{"ID", "TYPE", "STATUS", "PRIORITY", "UPDATED"}, textColumns)...)
	table.AllowTruncation(append(textColumns, "TYPE", "STATUS")...)

	// Tags give way to the data or matches that were requested.
	showsTags := options.query.Q == "" && page.Matches == nil && options.projection.Keys == nil && !options.includeData
	now := time.Now()
	for index, item := range page.Items {
		var itemType, priority, age, tags, match, data string
		if !options.brief {
			itemType, priority, age = item.Type, formatNonZero(item.Priority), terminal.FormatAge(item.UpdatedAt, now)
		}
		if showsTags && !options.brief {
			tags = strings.Join(item.Tags, ", ")
		}
		switch {
		case options.includeData:
			data = string(item.Data)
		case page.Matches != nil:
			match = formatHit(page.Matches[index].Hit)
		case options.query.Q != "":
			hit, _ := item.Find(options.query.Q, matchSuffixLength)
			match = formatHit(hit)
		}
		cells := []string{item.ID, itemType, item.Status, priority, age, item.Title, tags}
		for _, value := range options.projection.GetValues(item.Data) {
			cells = append(cells, formatCell(value))
		}
		table.AddRow(append(cells, match, data)...)
	}
	if err := table.Print(a.stdout); err != nil {
		return err
	}
	switch {
	case page.Total == 0:
		a.printStatusf("No items.")
	case len(page.Items) < page.Total:
		a.printStatusf("%s of %s.", terminal.FormatNumber(len(page.Items)), terminal.FormatCount(page.Total, "item"))
	}
	return nil
}

// formatHit returns "" for a hit in a field that the row already shows.
func formatHit(hit itemstore.Hit) string {
	if hit.Field == "title" || hit.Field == "type" {
		return ""
	}
	if prefix := []rune(hit.Before); len(prefix) > matchPrefixLength {
		hit.Before = "…" + string(prefix[len(prefix)-matchPrefixLength:])
	}
	if hit.Field == "tags" {
		return "tag " + hit.String()
	}
	return hit.String()
}

// formatCell returns a JSON string without its quotes, and any other value as JSON.
func formatCell(value json.RawMessage) string {
	if len(value) > 0 && value[0] == '"' {
		return string(rawjson.Unquote(value))
	}
	return string(value)
}
