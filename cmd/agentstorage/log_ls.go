package main

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/terminal"
	"github.com/agentstorage/agentstorage/logset"
)

func (a *app) logLsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ls SET [ID-PREFIX]",
		Short: "List the logs of a set",
		Long:  `List the logs of a set in order of ID, with their last write and the "title" of their metadata.`,
		Example: `  agentstorage log ls data/chats --newest --limit 20
  agentstorage log ls data/chats user-7/ --json
  agentstorage log ls 'redis://127.0.0.1:6379/0?prefix=chats' --older-than 30d   # what prune would remove`,
	}
	a.addJSONFlag(cmd)
	flags := a.addLogFlags(cmd)
	var query logset.Query
	cmd.Flags().BoolVar(&query.NewestFirst, "newest", false, "list the most recently written logs first")
	cmd.Flags().IntVarP(&query.Limit, "limit", "n", 0, "list at most `N` logs")
	idleTime := addOlderThanFlag(cmd, "list only the logs that prune would remove after `SPAN`, such as 12h or 30d")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("limit") && query.Limit <= 0 {
			return usageErrorf("--limit must be positive, got %d", query.Limit)
		}
		query.Prefix, query.Limit = getOptionalArg(args, 1), cmp.Or(query.Limit, math.MaxInt)
		target, err := flags.parseTarget(args[0], driver.KindSet)
		if err != nil {
			return err
		}
		return target.withSet(cmd.Context(), accessRead, func(set openedSet) error { return a.listLogs(cmd.Context(), set, query, *idleTime) })
	}
	return cmd
}

func (a *app) listLogs(ctx context.Context, set openedSet, query logset.Query, idleTime time.Duration) error {
	if err := set.requireLogs(ctx); err != nil {
		return err
	}
	progress := a.startProgress("Listing", "")
	infos, hasMore, err := selectLogs(ctx, set, query, idleTime)
	progress.Stop()
	if errors.Is(err, driver.ErrForeignLog) {
		a.printStatusf("Not listed: %v", err)
	} else if err != nil {
		return err
	}
	if err := a.printLogInfos(set, infos); err != nil {
		return err
	}
	if hasMore {
		a.printStatusf("More logs follow; raise --limit to list them.")
	}
	return a.reportSkippedFiles(ctx, set)
}

// selectLogs returns the logs of query or, if idleTime is not 0, those of them
// that prune would remove.
func selectLogs(ctx context.Context, set openedSet, query logset.Query, idleTime time.Duration) (infos []logset.Info, hasMore bool, err error) {
	if idleTime == 0 {
		page, err := set.ListPage(ctx, query)
		return page.Logs, page.Next != "", err
	}
	infos = []logset.Info{}
	_, err = set.Prune(ctx, idleTime, logset.Prefix(query.Prefix), logset.DryRun(), logset.OnLog(func(info logset.Info) { infos = append(infos, info) }))
	if query.NewestFirst {
		slices.SortStableFunc(infos, func(a, b logset.Info) int { return b.Modified.Compare(a.Modified) })
	}
	return infos[:min(len(infos), query.Limit)], len(infos) > query.Limit, err
}

func (a *app) printLogInfos(set openedSet, infos []logset.Info) error {
	for i := range infos {
		infos[i].Modified = infos[i].Modified.UTC()
	}
	if a.jsonOutput {
		return a.printJSON(infos)
	}
	if len(infos) == 0 {
		a.printStatusf("No such logs in %s.", set)
	}
	now := time.Now()
	table := terminal.NewTable("ID", "LAST WRITE", "AGE", "TITLE").AllowTruncation("TITLE")
	for _, info := range infos {
		var metadata struct {
			Title string `json:"title"`
		}
		_ = json.Unmarshal(info.Metadata, &metadata) // a log need not have a title that is a string
		table.AddRow(info.ID, info.Modified.Format(time.RFC3339), terminal.FormatAge(info.Modified, now), metadata.Title)
	}
	return table.Print(a.stdout)
}

// reportSkippedFiles notes on stderr the log files of a directory that are not logs of its set.
func (a *app) reportSkippedFiles(ctx context.Context, set openedSet) error {
	const maxNamesShown = 5
	lister, ok := set.catalog.(interface {
		ListSkippedFiles(context.Context) ([]string, error)
	})
	if !ok {
		return nil
	}
	names, err := lister.ListSkippedFiles(ctx)
	if len(names) == 0 {
		return err
	}
	shown := strings.Join(names[:min(len(names), maxNamesShown)], ", ")
	if len(names) > maxNamesShown {
		shown += ", …"
	}
	a.printStatusf("Skipped %s whose name is not that of a log in a set: %s. Give log cat or log copy the path of such a file.",
		terminal.FormatCount(len(names), "file"), shown)
	return err
}
