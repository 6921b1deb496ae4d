package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/logfile"
	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/internal/terminal"
	"github.com/agentstorage/agentstorage/jsonl"
)

// applySkipCorrupt makes the reads of log skip corrupt lines, if the flag is set.
func (f *logFlags) applySkipCorrupt(log openedLog) {
	if inspector := log.getInspector(); f.skipCorrupt && inspector != nil {
		inspector.SkipCorrupt(f.app.printSkippedLine)
	}
}

func (a *app) printSkippedLine(err error) { a.printStatusf("Skipped: %v", err) }

// suggestSkipCorrupt adds --skip-corrupt to the remedies of err, where it would help.
func (f *logFlags) suggestSkipCorrupt(log openedLog, err error) error {
	_, isOtherFormat := errors.AsType[*rawjson.FormatError](err)
	if !errors.Is(err, agentstorage.ErrCorrupt) || isOtherFormat || f.cmd.Flags().Lookup("skip-corrupt") == nil {
		return err
	}
	switch isJSONLines := log.getInspector() != nil; {
	case isJSONLines && !f.skipCorrupt && log.keys == nil:
		return fmt.Errorf("%w; or pass --skip-corrupt to read the valid lines without changing the file", err)
	case !isJSONLines && f.skipCorrupt:
		return fmt.Errorf("%w; --skip-corrupt applies only to JSON Lines", err)
	}
	return err
}

// reportTornTail notes on stderr that a file ends in an unfinished write.
func (a *app) reportTornTail(ctx context.Context, log openedLog) error {
	inspector := log.getInspector()
	if inspector == nil {
		return nil
	}
	hasTornTail, err := inspector.HasTornTail(ctx)
	if hasTornTail {
		a.printStatusf("%s ends in an unfinished write, which is not an entry; the next append or repair quarantines it", log)
	}
	return err
}

func (a *app) logVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify LOCATION",
		Short: "Check that every entry can be read",
		Long:  "Read a whole log, and fail with the position of its first corruption. Nothing is changed.",
		Example: `  agentstorage log verify session.jsonl
  agentstorage log verify 'bolt:agent.db?prefix=assistant' --json`,
	}
	a.addJSONFlag(cmd)
	return a.addLogFlags(cmd).setLogAction(accessRead, a.verifyLog)
}

func (a *app) verifyLog(ctx context.Context, log openedLog) error {
	var totals struct {
		Entries int64 `json:"entries"`
		Bytes   int64 `json:"bytes"`
	}
	progress := a.startProgress("Verifying", "entry")
	err := scanLog(ctx, log, func(entries []json.RawMessage) error {
		for _, entry := range entries {
			totals.Bytes += int64(len(entry))
		}
		totals.Entries += int64(len(entries))
		progress.Add(len(entries))
		return nil
	})
	progress.Stop()
	if err == nil {
		err = a.reportTornTail(ctx, log)
	}
	if err != nil {
		return err
	}
	return a.printLogResult(totals, "%s is valid: %s, %s", log, terminal.FormatCount(totals.Entries, "entry"), terminal.FormatBytes(totals.Bytes))
}

func (a *app) logRepairCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "repair LOCATION",
		Short: "Quarantine the corrupt lines of a JSON Lines log",
		Long: `Keep every valid entry of a JSON Lines log, and move the corrupt lines to a side
file whose name ends in ` + logfile.DamagedSuffix + `. Other processes may keep using the log.`,
		Example: `  agentstorage log repair session.jsonl
  agentstorage log repair data/chats --id user-7/chat-42`,
	}
	a.addJSONFlag(cmd)
	return a.addLogFlags(cmd).setLogAction(accessModify, a.repairLog)
}

func (a *app) repairLog(ctx context.Context, log openedLog) error {
	if log.getInspector() == nil {
		return fmt.Errorf("only a JSON Lines file can be repaired, and %s is not one; log verify shows where it is corrupt", log)
	}
	path, err := disk.Resolve(agentstorage.GetCapabilities(log.stored).Path)
	if err != nil {
		return err
	}
	progress := a.startProgress("Repairing", "")
	movedCount, err := jsonl.Repair(ctx, path, jsonl.MaxEntrySize(log.options.MaxEntrySize), jsonl.Logger(log.options.Logger))
	progress.Stop()
	if err != nil {
		return err
	}
	result := struct {
		Moved int    `json:"moved"`
		To    string `json:"to,omitempty"`
	}{Moved: movedCount}
	if movedCount == 0 {
		return a.printLogResult(result, "%s needs no repair", log)
	}
	result.To = path + logfile.DamagedSuffix
	return a.printLogResult(result, "Moved %s to %s", terminal.FormatCount(movedCount, "corrupt line"), result.To)
}
