package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/since"
	"github.com/agentstorage/agentstorage/internal/terminal"
	"github.com/agentstorage/agentstorage/logset"
)

func (a *app) logPruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune SET [ID-PREFIX]",
		Short: "Remove the idle logs of a set",
		Long: `Permanently remove every log of a set that has not been written for the given
time. A log that any process writes meanwhile is kept. An idle file that
agentstorage has never written is kept too, and the command then fails.`,
		Example: `  agentstorage log prune data/chats --older-than 30d
  agentstorage log prune 'redis://127.0.0.1:6379/0?prefix=chats' guest/ --older-than 12h --yes`,
	}
	a.addJSONFlag(cmd)
	a.addYesFlag(cmd)
	flags := a.addLogFlags(cmd)
	idleTime := addOlderThanFlag(cmd, "remove the logs not written for `SPAN`, such as 12h or 30d (required)")
	_ = cmd.MarkFlagRequired("older-than") // fails only for a flag that does not exist
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		prefix := getOptionalArg(args, 1)
		if len(args) > 1 && prefix == "" {
			return usageErrorf("ID-PREFIX is empty; to prune the whole set, omit it")
		}
		target, err := flags.parseTarget(args[0], driver.KindSet)
		if err != nil {
			return err
		}
		return a.pruneSet(cmd.Context(), target, prefix, *idleTime)
	}
	return cmd
}

func (a *app) pruneSet(ctx context.Context, target logTarget, prefix string, idleTime time.Duration) error {
	startTime := time.Now()
	if err := a.confirmPrune(ctx, target, prefix, idleTime); err != nil {
		return err
	}
	return target.withSet(ctx, accessModify, func(set openedSet) error {
		progress := a.startProgress("Pruning", "log")
		// The logs that became idle during the prompt were not confirmed. max guards against overflow.
		confirmedIdleTime := max(idleTime, idleTime+time.Since(startTime))
		removedCount, err := set.Prune(ctx, confirmedIdleTime, logset.Prefix(prefix), logset.OnLog(func(logset.Info) { progress.Add(1) }))
		progress.Stop()
		if err != nil {
			a.printStatusf("Removed %s.", terminal.FormatCount(removedCount, "log"))
			return err
		}
		return a.printLogResult(map[string]int{"removed": removedCount}, "Removed %s from %s", terminal.FormatCount(removedCount, "log"), set)
	})
}

// confirmPrune closes the set before it prompts, so that it holds no lock meanwhile.
func (a *app) confirmPrune(ctx context.Context, target logTarget, prefix string, idleTime time.Duration) error {
	var (
		idleCount int
		allLogs   []driver.Info
	)
	err := target.withSet(ctx, accessRead, func(set openedSet) (err error) {
		if a.assumeYes {
			return nil
		}
		defer a.startProgress("Listing", "").Stop()
		idleCount, err = set.Prune(ctx, idleTime, logset.Prefix(prefix), logset.DryRun())
		if err == nil || errors.Is(err, driver.ErrForeignLog) { // the real run reports those
			allLogs, err = set.catalog.List(ctx, driver.Query{Prefix: prefix})
		}
		return err
	})
	if err != nil || idleCount == 0 {
		return err
	}
	return a.confirmAction(ctx, "remove %s of the %s in %s", terminal.FormatNumber(idleCount), terminal.FormatCount(len(allLogs), "log"), target)
}

func (a *app) logRotateKeysCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate-keys SET",
		Short: "Encrypt a set again under its current key",
		Long: `Encrypt every entry and all metadata of a set under the first key in the key file.
The older keys follow it in that file, and can be removed afterwards. Give the new
file to every running service first. After a failure, a second run continues.`,
		Example: `  agentstorage log rotate-keys data/chats --key-file chats.key`,
	}
	a.addJSONFlag(cmd)
	flags := a.addLogFlags(cmd)
	_ = cmd.MarkFlagRequired("key-file") // fails only for a flag that does not exist
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		target, err := flags.parseTarget(args[0], driver.KindSet)
		if err != nil {
			return err
		}
		return target.withSet(cmd.Context(), accessModify, func(set openedSet) error { return a.rotateKeys(cmd.Context(), set) })
	}
	return cmd
}

func (a *app) rotateKeys(ctx context.Context, set openedSet) error {
	if err := set.requireLogs(ctx); err != nil {
		return err
	}
	progress := a.startProgress("Rotating keys", "")
	rotatedCount, err := set.RotateKeys(ctx)
	progress.Stop()
	if err != nil {
		return err
	}
	return a.printLogResult(map[string]int{"rotated": rotatedCount}, "Rotated the keys of %s in %s", terminal.FormatCount(rotatedCount, "log"), set)
}

// addOlderThanFlag adds --older-than to cmd. Its value is 0 unless it is set.
func addOlderThanFlag(cmd *cobra.Command, usage string) *time.Duration {
	idleTime := new(time.Duration)
	cmd.Flags().Func("older-than", usage, func(text string) (err error) {
		*idleTime, err = since.Duration(text)
		if err == nil && *idleTime == 0 {
			err = errors.New("it must be more than 0")
		}
		return err
	})
	return idleTime
}

// getOptionalArg returns args[index], or "" if it was omitted.
func getOptionalArg(args []string, index int) string {
	if index >= len(args) {
		return ""
	}
	return args[index]
}
