package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

// exitNoMatch lets a script distinguish an empty queue or a conflict from a failure.
const exitNoMatch = 3

// storeCommands builds the subcommands of "store".
type storeCommands struct {
	*app
	flags      *projectFlags
	scheduling *schedulingFlags
}

func (a *app) storeCommand() *cobra.Command {
	cmd := newCommandGroup("store", "Read and change a project's work items")
	cmd.Example = `  agentstorage store ls
  agentstorage store create jobs --type job --status ready --data '{"url": "https://example.com"}'
  agentstorage store claim jobs --status ready --update-status in_progress
  agentstorage store list jobs --status in_progress --json`
	c := storeCommands{a, a.addProjectFlags(cmd), addSchedulingFlags(cmd.PersistentFlags())}
	cmd.AddCommand(c.lsCommand(), c.createCommand(), c.getCommand(), c.updateCommand(), c.claimCommand(),
		c.deleteCommand(), c.listCommand(), c.historyCommand(), c.pruneCommand(), c.compactCommand(),
		c.exportCommand(), c.importCommand(), c.resetCommand())
	cmd.SetGlobalNormalizationFunc(normalizeKebabCase)
	return cmd
}

// An openMode is how a command opens its store. Every mode but openOrCreate
// requires the store to exist, so that a mistyped name does not look empty.
type openMode int

const (
	openExisting openMode = iota
	openOrCreate
	openForQuery // writes only the expiry of leases
	openReadOnly
	openLazily // the store may be corrupt
)

// A storeAction implements a command. args starts with the store's name.
type storeAction func(ctx context.Context, store *itemstore.Store, args []string) error

// setStoreAction makes cmd run action on the store that its first argument names.
func (c storeCommands) setStoreAction(cmd *cobra.Command, mode openMode, action storeAction) *cobra.Command {
	cmd.Args = validateNamedArgs
	cmd.ValidArgsFunction = c.flags.completeStoreName
	c.addJSONFlag(cmd)
	cmd.Flags().SortFlags = false // keep filters, fields and conditions together
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var options []project.Option
		// A query must not change a mock run, or start one for a mistyped name.
		if mode == openReadOnly || mode == openForQuery && c.flags.mockRun != "" {
			options = append(options, project.ReadOnly())
		}
		return c.flags.withProject(func(p *project.Project) error {
			store, err := c.openStore(cmd.Context(), p, args[0], mode)
			if err == nil {
				err = action(cmd.Context(), store, args)
			}
			return addStoreRemedy(err)
		}, options...)
	}
	return cmd
}

func (c storeCommands) openStore(ctx context.Context, p *project.Project, name string, mode openMode) (*itemstore.Store, error) {
	defer c.startProgress("Opening "+name, "").Stop()
	if mode != openOrCreate {
		if _, err := p.Stat(ctx, name); err != nil {
			return nil, err
		}
	}
	options := c.scheduling.buildStoreOptions()
	if mode == openLazily {
		options = append(options, itemstore.Lazy())
	}
	return p.Store(ctx, name, options...)
}

// addStoreRemedy gives err its exit status, or the flag or command that resolves it.
func addStoreRemedy(err error) error {
	switch {
	case errors.Is(err, itemstore.ErrStale), errors.Is(err, itemstore.ErrNoMatch):
		return exitError{exitNoMatch, err}
	case errors.Is(err, itemstore.ErrLeased):
		return fmt.Errorf("%w (--if-lease TOKEN, or --force)", err)
	case errors.Is(err, itemstore.ErrBlocking):
		return fmt.Errorf("%w (--force deletes it, and unblocks them)", err)
	case errors.Is(err, project.ErrNoStore):
		return fmt.Errorf("%w\n'agentstorage store ls' lists the stores, and -C selects another project", err)
	}
	return err
}
