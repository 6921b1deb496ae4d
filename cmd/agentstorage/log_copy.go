package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/terminal"
	"github.com/agentstorage/agentstorage/logset"
)

// copyFlags are the flags of the commands that have a source and a destination.
type copyFlags struct {
	*logFlags
	sourceKeyFile, destinationKeyFile *keyFileFlag
	allowPlaintext                    bool
}

func (a *app) addCopyFlags(cmd *cobra.Command) *copyFlags {
	a.addJSONFlag(cmd)
	f := &copyFlags{
		logFlags:           a.addLogFlags(cmd),
		sourceKeyFile:      addNamedKeyFileFlag(cmd, "from-key-file", "only FROM is encrypted with the keys in `FILE`"),
		destinationKeyFile: addNamedKeyFileFlag(cmd, "to-key-file", "only TO is encrypted with the keys in `FILE`"),
	}
	cmd.Flags().BoolVar(&f.allowPlaintext, "allow-plaintext", false, "permit a copy of encrypted entries that is not encrypted")
	f.addKeyPrefixFlag()
	cmd.MarkFlagsMutuallyExclusive("key-file", "from-key-file")
	cmd.MarkFlagsMutuallyExclusive("key-file", "to-key-file")
	return f
}

// applyKeyFiles gives each side its own keys, if it has any.
func (f *copyFlags) applyKeyFiles(source, destination *logTarget) error {
	sourceKeys, err := f.sourceKeyFile.readKeyring()
	if err != nil {
		return err
	}
	destinationKeys, err := f.destinationKeyFile.readKeyring()
	if err != nil {
		return err
	}
	source.keys, destination.keys = cmp.Or(sourceKeys, source.keys), cmp.Or(destinationKeys, destination.keys)
	if source.keys != nil && destination.keys == nil && !f.allowPlaintext {
		return usageErrorf("the copy would not be encrypted; pass --to-key-file, or --allow-plaintext")
	}
	return nil
}

// getSourceMode opens the source to write if the destination is in the same
// file, since a file that is open read-only cannot also be opened to write.
func getSourceMode(source, destination logTarget) accessMode {
	sourceInfo, sourceErr := os.Stat(source.location.Path)
	destinationInfo, destinationErr := os.Stat(destination.location.Path)
	if sourceErr == nil && destinationErr == nil && os.SameFile(sourceInfo, destinationInfo) {
		return accessModify
	}
	return accessRead
}

func (a *app) logCopyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "copy FROM TO",
		Short: "Copy a log into a new or empty one",
		Long: `Copy every entry of one log into another, which must be new or empty. The two
may be on different backends. A failure leaves the destination empty.`,
		Example: `  agentstorage log copy session.json session.jsonl
  agentstorage log copy session.jsonl 'redis://127.0.0.1:6379/0?prefix=assistant'
  agentstorage log copy data/chats --from-id user-7/chat-42 backup.jsonl`,
	}
	flags := a.addCopyFlags(cmd)
	flags.addSkipCorruptFlag()
	flags.addIDFlag("from-id", "FROM")
	flags.addIDFlag("to-id", "TO")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		from, err := flags.parseLog(args[0], "from-id")
		if err != nil {
			return err
		}
		to, err := flags.parseLog(args[1], "to-id")
		if err != nil {
			return err
		}
		if err := flags.applyKeyFiles(&from, &to); err != nil {
			return err
		}
		ctx := cmd.Context()
		return from.withLog(ctx, getSourceMode(from, to), func(source openedLog) error {
			flags.applySkipCorrupt(source)
			return to.withLog(ctx, accessCreate, func(destination openedLog) error {
				return flags.suggestSkipCorrupt(source, a.copyLog(ctx, destination, source))
			})
		})
	}
	return cmd
}

func (a *app) copyLog(ctx context.Context, destination, source openedLog) error {
	progress := a.startProgress("Copying", "entry")
	defer progress.Stop()
	countedSource, err := agentstorage.WithTransform(source.Log, readCounter{progress})
	if err != nil {
		return err
	}
	// applyKeyFiles has checked --allow-plaintext.
	err = agentstorage.Copy[json.RawMessage](ctx, destination.Log, countedSource, agentstorage.AllowPlaintext())
	progress.Stop()
	if err != nil {
		return err
	}
	copiedCount := progress.Count()
	return a.printLogResult(map[string]int64{"copied": copiedCount}, "Copied %s to %s", terminal.FormatCount(copiedCount, "entry"), destination)
}

// A readCounter is the identity transform. It counts the entries that are read.
type readCounter struct{ progress *terminal.Progress }

func (readCounter) Encode(_ agentstorage.Scope, entry json.RawMessage) (json.RawMessage, error) {
	return entry, nil
}

func (c readCounter) Decode(_ agentstorage.Scope, stored json.RawMessage) (json.RawMessage, error) {
	c.progress.Add(1)
	return stored, nil
}

func (a *app) logCopySetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "copy-set FROM TO [ID-PREFIX]",
		Short: "Copy the logs of a set to another set",
		Long: `Copy the logs of one set to another, with their IDs, metadata and times: a backup,
or a move between backends. It is safe beside a live service. A second run sends
only what is new, and no log is ever deleted. A log that has diverged in TO is
skipped, and the command then fails, unless --overwrite is given.`,
		Example: `  agentstorage log copy-set data/chats backup/chats
  agentstorage log copy-set data/chats 'postgres://app@127.0.0.1/app?prefix=chats'
  agentstorage log copy-set data/chats encrypted/chats --to-key-file chats.key`,
	}
	flags := a.addCopyFlags(cmd)
	overwrite := cmd.Flags().Bool("overwrite", false, "replace the logs that have diverged in TO")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		from, err := flags.parseTarget(args[0], driver.KindSet)
		if err != nil {
			return err
		}
		to, err := flags.parseTarget(args[1], driver.KindSet)
		if err != nil {
			return err
		}
		if err := flags.applyKeyFiles(&from, &to); err != nil {
			return err
		}
		opts := []logset.BulkOption{logset.Prefix(getOptionalArg(args, 2)), logset.AllowPlaintext()}
		if *overwrite {
			opts = append(opts, logset.Overwrite())
		}
		ctx := cmd.Context()
		return from.withSet(ctx, getSourceMode(from, to), func(source openedSet) error {
			if err := source.requireLogs(ctx); err != nil {
				return err
			}
			return to.withSet(ctx, accessCreate, func(destination openedSet) error { return a.copySet(ctx, destination, source, opts) })
		})
	}
	return cmd
}

func (a *app) copySet(ctx context.Context, destination, source openedSet, opts []logset.BulkOption) error {
	progress := a.startProgress("Copying", "log")
	copiedCount, err := logset.Copy(ctx, destination.Set, source.Set, append(opts, logset.OnLog(func(logset.Info) { progress.Add(1) }))...)
	progress.Stop()
	if err != nil {
		a.printStatusf("Copied %s.", terminal.FormatCount(copiedCount, "log"))
		return suggestOverwrite(err)
	}
	if err := a.reportSkippedFiles(ctx, source); err != nil {
		return err
	}
	return a.printLogResult(map[string]int{"copied": copiedCount}, "Copied %s to %s", terminal.FormatCount(copiedCount, "log"), destination)
}

func suggestOverwrite(err error) error {
	if errors.Is(err, agentstorage.ErrConflict) {
		return fmt.Errorf("%w (the flag for Overwrite is --overwrite)", err)
	}
	return err
}
