package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/logsource"
	"github.com/agentstorage/agentstorage/internal/terminal"
	"github.com/agentstorage/agentstorage/logset"
	"github.com/agentstorage/agentstorage/transcript"
)

func (a *app) logSearchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "search SET QUERY",
		Short: "Find messages by their words, best match first",
		Long: `Print the messages that have any word of QUERY, ranked by BM25. It searches text,
reasoning, tool arguments and tool results, ignoring case and accents.

SET may also be one log, or a directory of another agent's transcripts, with its
subdirectories. Nothing is written there. A log that cannot be read is reported,
the others are still searched, and the exit status is 1.`,
		Example: `  agentstorage log search data/chats 'staging backup' --prefix user-7/
  agentstorage log search ~/.claude/projects 'flaky test' --limit 5`,
	}
	var query transcript.Query
	cmd.Flags().StringVar(&query.Prefix, "prefix", "", "search only the logs whose IDs start with `PREFIX`")
	cmd.Flags().IntVar(&query.Limit, "limit", 10, "print at most `N` matches")
	a.addJSONFlag(cmd)
	flags := a.addLogFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if query.Limit <= 0 {
			return usageErrorf("--limit must be positive, got %d", query.Limit)
		}
		query.Text = args[1]
		opts, err := flags.keyFile.logsetOptions()
		if err != nil {
			return err
		}
		if err := validateLogsLocation(args[0]); err != nil {
			return err
		}
		source, _, err := logsource.Open(cmd.Context(), args[0], a.newLogger(), append(opts, logset.MaxEntrySize(flags.maxEntrySize))...)
		if err != nil {
			return err
		}
		return errors.Join(a.searchLogs(cmd.Context(), source, query), source.Close())
	}
	return cmd
}

// validateLogsLocation refuses a location in another program's memory.
func validateLogsLocation(location string) error {
	if parsed, err := driver.Parse(location, driver.KindSet); err == nil && parsed.Sharing == driver.InMemory {
		return usageErrorf("no command can read a %s: location, which is in the memory of one program", parsed.Scheme)
	}
	return nil
}

func (a *app) searchLogs(ctx context.Context, source logsource.Source, query transcript.Query) error {
	set, err := logsource.NewSet(source)
	if err != nil {
		return err
	}
	defer set.Close()

	var (
		searched  transcript.Progress
		logErrors []error
	)
	progress := a.startProgress("Searching", "entry")
	query.OnProgress = func(current transcript.Progress) {
		progress.Add(int(current.SearchedEntries - searched.SearchedEntries))
		searched = current
	}
	query.OnError = func(logID string, err error) { logErrors = append(logErrors, fmt.Errorf("log %q: %w", logID, err)) }
	matches, err := transcript.Search(ctx, set, query)
	progress.Stop()
	if errors.Is(err, fs.ErrInvalid) {
		return usageErrorf("%w", err)
	}
	if err != nil {
		return err
	}

	if err := a.printMatches(matches); err != nil {
		return err
	}
	if len(matches) == 0 {
		a.printStatusf("No message matches in %s.", terminal.FormatCount(searched.TotalLogs, "log"))
	}
	return errors.Join(logErrors...)
}

func (a *app) printMatches(matches []transcript.Match) error {
	if a.jsonOutput {
		return a.printJSON(append([]transcript.Match{}, matches...))
	}
	for _, match := range matches {
		err := errors.Join(
			a.printResultf("%s  #%d  %s  score %.2f", match.LogID, match.Index, match.Role, match.Score),
			a.printResultf("  %s", match.Snippet))
		if err != nil {
			return err
		}
	}
	return nil
}
