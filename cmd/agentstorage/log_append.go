package main

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/terminal"
)

// Input is written once this many bytes are pending, or have waited this long.
const (
	appendBatchSize = 4 << 20
	appendDelay     = 100 * time.Millisecond
)

func (a *app) logAppendCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "append LOCATION",
		Short: "Append the JSON Lines on stdin",
		Long: `Append each line of stdin as an entry, and create the log if there is none.
Entries are written as they arrive, in batches. A line that is not JSON stops
the command, which then reports how far the input was appended.`,
		Example: `  echo '{"type":"note","data":"deployed"}' | agentstorage log append session.jsonl
  jq -c '.[]' old.json | agentstorage log append data/chats --id user-7/chat-42`,
	}
	a.addJSONFlag(cmd)
	allowsArrays := cmd.Flags().Bool("arrays", false, "accept a first line that is a JSON array as one entry")
	flags := a.addLogFlags(cmd)
	flags.addKeyPrefixFlag()
	return flags.setLogAction(accessCreate, func(ctx context.Context, log openedLog) error {
		return a.appendStdin(ctx, log, *allowsArrays)
	})
}

func (a *app) appendStdin(ctx context.Context, log openedLog, allowsArrays bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a.limitStdinToCurrentSize()
	reader := newEntryReader(a.openStdin(ctx), log.options.MaxEntrySize)
	reader.allowsArrays = allowsArrays
	progress := a.startProgress("Appending", "entry")
	if a.interactive {
		progress.Stop() // it would draw over the user's typing
		a.printStatusf("Type one JSON value a line, then Ctrl-D.")
	}
	totals, err := appendBatches(ctx, log, reader.startReading(ctx), progress)
	progress.Stop()
	if err != nil {
		a.printAppendedRange(totals, err)
		return err
	}
	return a.printLogResult(map[string]int{"appended": totals.entryCount}, "Appended %s to %s", terminal.FormatCount(totals.entryCount, "entry"), log)
}

// limitStdinToCurrentSize ends a file on stdin at its current size, in case it is the log itself.
func (a *app) limitStdinToCurrentSize() {
	file, ok := a.stdin.(*os.File)
	if !ok {
		return
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		a.stdin = io.LimitReader(file, info.Size())
	}
}

// appendTotals is how much of the input is in the log.
type appendTotals struct{ entryCount, lineCount int }

func appendBatches(ctx context.Context, log openedLog, batches <-chan entryBatch, progress *terminal.Progress) (totals appendTotals, err error) {
	var (
		pending    entryBatch
		flushTimer <-chan time.Time
	)
	for !pending.isLast {
		select {
		case batch := <-batches:
			if batch.err != nil {
				return totals, batch.err
			}
			batch.entries = append(pending.entries, batch.entries...)
			batch.memorySize += pending.memorySize
			pending = batch
			if flushTimer == nil {
				flushTimer = time.After(appendDelay)
			}
			if pending.memorySize < appendBatchSize && !pending.isLast {
				continue
			}
		case <-flushTimer:
		case <-ctx.Done():
			return totals, ctx.Err()
		}
		if err := log.Append(ctx, pending.entries...); err != nil {
			return totals, err
		}
		progress.Add(len(pending.entries))
		totals = appendTotals{entryCount: totals.entryCount + len(pending.entries), lineCount: pending.lastLine}
		pending, flushTimer = entryBatch{isLast: pending.isLast}, nil
	}
	return totals, nil
}

// printAppendedRange reports where to resume the input after err.
func (a *app) printAppendedRange(totals appendTotals, err error) {
	switch {
	case errors.Is(err, agentstorage.ErrOutcomeUnknown):
		a.printStatusf("The input was appended up to line %d, and possibly further.", totals.lineCount)
	case totals.entryCount == 0:
		a.printStatusf("Nothing was appended.")
	default:
		a.printStatusf("The input was appended up to line %d (%s), and no further.", totals.lineCount, terminal.FormatCount(totals.entryCount, "entry"))
	}
}
