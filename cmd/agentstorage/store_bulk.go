package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage/internal/terminal"
	"github.com/agentstorage/agentstorage/itemstore"
)

func (c storeCommands) pruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune NAME",
		Short: "Remove the items that match a filter",
		Long: `Remove the items that match a filter, except those under a lease and unfinished
blockers. "store list" with the same flags shows the matches.`,
		Example: `  agentstorage store prune jobs --status done --older-than 30d
  agentstorage store prune jobs --type scratch --yes`,
	}
	filterFlags := addFilterFlags(cmd, "")
	c.addYesFlag(cmd)
	return c.setStoreAction(cmd, openExisting, func(ctx context.Context, store *itemstore.Store, args []string) error {
		if filterFlags.isEmpty() {
			return usageErrorf("prune needs a filter, such as --status done; 'store reset' removes every item")
		}
		filter, err := filterFlags.buildFilter()
		if err == nil && !c.assumeYes {
			filter.IDs, err = c.confirmPrune(ctx, store, args[0], filter)
		}
		if err != nil {
			return err
		}
		progress := c.startProgress("Pruning", "")
		deletedCount, err := store.Prune(ctx, filter, 0)
		progress.Stop()
		if err != nil {
			return err
		}
		if c.jsonOutput {
			return c.printJSON(map[string]int{"deleted": deletedCount})
		}
		return c.printResultf("Deleted %s.", terminal.FormatCount(deletedCount, "item"))
	})
}

// confirmPrune returns the IDs that the user agreed to delete, so that an item
// that starts to match during the prompt is kept.
func (c storeCommands) confirmPrune(ctx context.Context, store *itemstore.Store, name string, filter itemstore.Filter) ([]string, error) {
	page, err := store.List(ctx, itemstore.Query{Filter: filter})
	if err != nil {
		return nil, err
	}
	ids := []string{}
	for _, item := range page.Items {
		if item.Lease == nil {
			ids = append(ids, item.ID)
		}
	}
	if len(ids) == 0 {
		return ids, nil
	}
	return ids, c.confirmAction(ctx, "delete %s from %q, except any unfinished blocker", terminal.FormatCount(len(ids), "item"), name)
}

func (c storeCommands) compactCommand() *cobra.Command {
	return c.setStoreAction(&cobra.Command{
		Use:     "compact NAME",
		Short:   "Erase deleted and overwritten data from the store's log now",
		Example: `  agentstorage store compact content`,
	}, openExisting, func(ctx context.Context, store *itemstore.Store, args []string) error {
		progress := c.startProgress("Compacting", "")
		err := store.Compact(ctx)
		progress.Stop()
		if err != nil {
			return err
		}
		if c.jsonOutput {
			return c.printJSON(map[string]bool{"compacted": true})
		}
		return c.printResultf("Compacted %q.", args[0])
	})
}

func (c storeCommands) resetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reset NAME",
		Short: "Remove every item, even from a corrupt store",
		Example: `  agentstorage store reset content
  agentstorage store reset content --yes`,
	}
	c.addYesFlag(cmd)
	return c.setStoreAction(cmd, openLazily, func(ctx context.Context, store *itemstore.Store, args []string) error {
		if err := c.confirmReset(ctx, store, args[0]); err != nil {
			return err
		}
		if err := store.Reset(ctx); err != nil {
			return err
		}
		if c.jsonOutput {
			return c.printJSON(map[string]bool{"reset": true})
		}
		return c.printResultf("Store %q is empty.", args[0])
	})
}

func (c storeCommands) confirmReset(ctx context.Context, store *itemstore.Store, name string) error {
	if c.assumeYes {
		return nil
	}
	info, err := store.Info(ctx)
	contents := terminal.FormatCount(info.Items, "item")
	if err != nil {
		c.printStatusf("The store cannot be read: %v", err)
		contents = "all of its contents"
	}
	return c.confirmAction(ctx, "empty %q, deleting %s", name, contents)
}
