package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/envelope"
	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/internal/terminal"
)

// logPageSize bounds the memory of a streaming command.
const logPageSize = 1 << 20

// An entrySink receives a log's entries in order, a batch at a time.
type entrySink func(entries []json.RawMessage) error

func (a *app) logCatCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cat LOCATION",
		Short: "Print every entry, one a line",
		Long:  "Print every entry of a log, one a line. With - as the LOCATION, read JSON Lines from stdin.",
		Example: `  agentstorage log cat session.jsonl | jq -r .type
  agentstorage log cat data/chats --id user-7/chat-42 --format chat
  zstd -dc session.jsonl.zst | agentstorage log cat -`,
	}
	flags := a.addLogFlags(cmd)
	flags.addSkipCorruptFlag()
	printEntries := a.addFormatFlag(cmd)
	flags.setLogAction(accessRead, func(ctx context.Context, log openedLog) error {
		if err := scanLog(ctx, log, printEntries); err != nil {
			return err
		}
		return a.reportTornTail(ctx, log)
	})
	catLocation := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if args[0] == stdinArgument {
			return a.catStdin(cmd.Context(), flags, printEntries)
		}
		return catLocation(cmd, args)
	}
	return cmd
}

func (a *app) catStdin(ctx context.Context, flags *logFlags, printEntries entrySink) error {
	keys, err := flags.keyFile.readKeyring()
	if err != nil {
		return err
	}
	// --id gives the ID to which the entries of an encrypted set are bound.
	scope := agentstorage.Scope{LogID: flags.cmd.Flag("id").Value.String()}
	reader := newEntryReader(a.openStdin(ctx), flags.maxEntrySize)
	reader.allowsArrays = true
	if flags.skipCorrupt {
		reader.onInvalidLine = a.printSkippedLine
	}
	for {
		batch := reader.readBatch()
		for i, entry := range batch.entries {
			if keys != nil {
				batch.entries[i], err = keys.Decode(scope, entry)
			} else if envelope.IsEncrypted(entry) {
				err = agentstorage.ErrEncrypted
			}
			if err != nil {
				return err
			}
		}
		err = errors.Join(printEntries(batch.entries), batch.err)
		if err != nil || batch.isLast {
			return err
		}
	}
}

func (a *app) logTailCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tail LOCATION",
		Short: "Print the last entries, and follow new ones",
		Long: `Print the last entries of a log, one a line. With -f, continue with those that
any process appends. If the log is then cleared, compacted or rewound, a note
goes to stderr and the new log is printed from its start.`,
		Example: `  agentstorage log tail -n 5 session.jsonl
  agentstorage log tail -n 0 -f data/chats --id user-7/chat-42 --format chat`,
	}
	entryCount := cmd.Flags().IntP("lines", "n", 10, "print the last `N` entries")
	follow := cmd.Flags().BoolP("follow", "f", false, "wait for new entries")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *entryCount < 0 {
			return usageErrorf("-n %d is negative; to print a whole log, use log cat", *entryCount)
		}
		return nil
	}
	flags := a.addLogFlags(cmd)
	flags.addSkipCorruptFlag()
	printEntries := a.addFormatFlag(cmd)
	return flags.setLogAction(accessRead, func(ctx context.Context, log openedLog) error {
		if *follow && log.location.Sharing == driver.SingleProcess {
			return usageErrorf("%s cannot be followed, since no process can write it while this one has it open", log)
		}
		page, err := log.Raw().Last(ctx, *entryCount)
		if err == nil {
			err = printEntries(page.Entries)
		}
		if err != nil || !*follow {
			return err
		}
		return a.followLog(ctx, log, page.End, printEntries)
	})
}

func (a *app) followLog(ctx context.Context, log openedLog, from agentstorage.Cursor, printEntries entrySink) error {
	for event, err := range agentstorage.Follow(ctx, log.Log, from) {
		switch {
		case errors.Is(err, context.Canceled):
			return exitError{code: exitInterrupted} // the usual way to stop, so no message
		case err == nil && event.Replaced:
			a.printStatusf("%s was replaced; following it from its start", log)
		case err == nil:
			err = printEntries([]json.RawMessage{event.Item})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// scanLog passes all of a log to sink, a page at a time.
func scanLog(ctx context.Context, log openedLog, sink entrySink) error {
	page, err := log.Raw().Next(ctx, agentstorage.Start, logPageSize)
	for err == nil {
		err = sink(page.Entries)
		if err != nil || page.More == nil {
			break
		}
		page, err = page.More(ctx)
	}
	return err
}

// addFormatFlag adds --format to cmd, and returns the sink that prints in that format.
func (a *app) addFormatFlag(cmd *cobra.Command) entrySink {
	printEntries := newJSONLinesPrinter(a.stdout)
	cmd.Flags().Func("format", "print entries as `FORMAT`: json (the default) or chat", func(format string) error {
		switch format {
		case "json":
			printEntries = newJSONLinesPrinter(a.stdout)
		case "chat":
			printEntries = newChatPrinter(a.stdout)
		default:
			return errors.New("expected json or chat")
		}
		return nil
	})
	_ = cmd.RegisterFlagCompletionFunc("format", completeFromList("json", "chat")) // fails only for a flag that does not exist
	return func(entries []json.RawMessage) error { return printEntries(entries) }
}

// newJSONLinesPrinter returns a sink that writes entries as compact lines, with
// terminal controls escaped. It does not buffer, so a follower sees them at once.
func newJSONLinesPrinter(w io.Writer) entrySink {
	var compact, escaped []byte
	return func(entries []json.RawMessage) (err error) {
		compact = compact[:0]
		for _, entry := range entries {
			compact, err = rawjson.AppendCompact(compact, entry)
			if err != nil {
				return err
			}
			compact = append(compact, '\n')
		}
		escaped = terminal.AppendEscapedJSON(escaped[:0], compact)
		if len(escaped) > 0 {
			_, err = w.Write(escaped)
		}
		return err
	}
}
