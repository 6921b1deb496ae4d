package main

import (
	"context"
	"errors"
	"reflect"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage/internal/itemutil"
	"github.com/agentstorage/agentstorage/internal/terminal"
	"github.com/agentstorage/agentstorage/itemstore"
)

func (c storeCommands) createCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Add an item, and the store if it is new",
		Example: `  agentstorage store create content --type topic --status pending --title "Tide pools" --tags urgent,sea
  agentstorage store create jobs --type job --status ready --data @job.json --key build
  agentstorage store create jobs --type job --status ready --key deploy --blocked-by build --priority 2`,
	}
	fields := addFieldFlags(cmd, "")
	var key textValue
	cmd.Flags().Var(&key, "key", "add nothing if an item has this `KEY`, and print that one")
	upsert := cmd.Flags().Bool("upsert", false, "merge into the item that has --key, if there is one")
	return c.setStoreAction(cmd, openOrCreate, func(ctx context.Context, store *itemstore.Store, _ []string) error {
		if *upsert && key == "" {
			return usageErrorf("--upsert needs --key")
		}
		patch, err := fields.readPatch(ctx, c.app)
		if err != nil {
			return err
		}
		item, existed, err := store.CreateOrGet(ctx, itemutil.NewDraft(patch, string(key), *upsert))
		if err != nil {
			return err
		}
		if existed && !*upsert {
			c.printStatusf("An item already has the key %q, so nothing was added.", key)
		}
		return c.printItem(item)
	})
}

func (c storeCommands) getCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get NAME ID",
		Short: "Show an item, by its ID or key",
		Example: `  agentstorage store get content 01JQ8Z5W3N7R2K4M6P9T0V1XYB
  agentstorage store get content 01JQ8Z5W3N7R2K4M6P9T0V1XYB --fields url,score --json`,
	}
	fields := cmd.Flags().StringSlice("fields", nil, "show only the data keys `KEY,...`")
	return c.setStoreAction(cmd, openForQuery, func(ctx context.Context, store *itemstore.Store, args []string) error {
		item, err := store.Get(ctx, args[1])
		if err != nil {
			return err
		}
		if len(*fields) > 0 {
			item.Data, _ = itemutil.NewProjection(*fields).SelectKeys(item.Data)
		}
		return c.printItem(item)
	})
}

func (c storeCommands) historyCommand() *cobra.Command {
	return c.setStoreAction(&cobra.Command{
		Use:     "history NAME ID",
		Short:   "Show who changed an item's status, when and why",
		Example: `  agentstorage store history jobs "$id"`,
	}, openForQuery, func(ctx context.Context, store *itemstore.Store, args []string) error {
		events, err := store.History(ctx, args[1])
		if err != nil {
			return err
		}
		if c.jsonOutput {
			return c.printJSON(events)
		}
		if len(events) == 0 {
			c.printStatusf("No events.")
		}
		table := terminal.NewTable("AT", "BY", "FROM", "TO", "NOTE")
		for _, event := range events {
			table.AddRow(itemstore.FormatTime(event.At), event.By, event.From, event.To, event.Note)
		}
		return table.Print(c.stdout)
	})
}

func (c storeCommands) updateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "update NAME [ID]",
		Short: "Change an item, or every match of a filter",
		Long: `Change an item. Data is merged by top-level key, lists are replaced, and the
rest is unchanged. If an --if-* condition does not hold, nothing changes and
the exit status is 3.

With --all in place of an ID, change every item that the --filter-* flags match,
in one commit. Items under a lease are skipped.`,
		Example: `  agentstorage store update content "$id" --status done --data '{"words": 1200}'
  agentstorage store update content "$id" --unset title,data.draft
  agentstorage store update jobs "$id" --if-lease "$token" --renew 15m
  agentstorage store update jobs "$id" --if-lease "$token" --retry "connection refused"
  agentstorage store update jobs --all --filter-status failed --status ready`,
	}
	fields := addPatchFlags(cmd, "")
	var renew durationValue
	cmd.Flags().Var((*textValue)(&fields.patch.Retry), "retry", "end the claim because of `ERROR`, and requeue the item after a backoff")
	cmd.Flags().Var(&renew, "renew", "make the lease end `DURATION` from now, under any new status; needs --if-lease")
	conditions := addConditionFlags(cmd)
	updateAll := cmd.Flags().Bool("all", false, "change every item that the --filter-* flags match")
	filter := addFilterFlags(cmd, "filter-")
	return c.setStoreAction(cmd, openExisting, func(ctx context.Context, store *itemstore.Store, args []string) error {
		hasID := len(args) == 2
		switch {
		case hasID && (*updateAll || !filter.isEmpty()):
			return usageErrorf("give either an ID, or --all with --filter-* flags")
		case !hasID && !*updateAll:
			return usageErrorf("missing ID; to change every match of --filter-* flags, pass --all")
		case *updateAll && (filter.isEmpty() || conditions.buildConditions() != nil):
			return usageErrorf("--all needs a filter, such as --filter-status failed, and takes no --if-* flag or --force")
		case renew.Duration != 0 && conditions.leaseToken == "":
			return usageErrorf("--renew needs --if-lease")
		}
		patch, err := fields.readPatch(ctx, c.app)
		if err != nil {
			return err
		}
		patch.Renew = renew.Duration
		if reflect.ValueOf(patch).IsZero() {
			return usageErrorf("nothing to change; give a flag such as --status, --data or --unset")
		}
		if *updateAll {
			return c.updateMatches(ctx, store, filter, patch)
		}
		item, err := store.Update(ctx, args[1], patch, conditions.buildConditions()...)
		if err != nil {
			return err
		}
		return c.printItem(item)
	})
}

func (c storeCommands) updateMatches(ctx context.Context, store *itemstore.Store, flags *filterFlags, patch itemstore.Patch) error {
	filter, err := flags.buildFilter()
	if err != nil {
		return err
	}
	counts, err := store.UpdateMany(ctx, filter, patch)
	if err != nil {
		return err
	}
	if c.jsonOutput {
		return c.printJSON(counts)
	}
	return c.printResultf("Updated %s of %s; skipped %s under a lease.",
		terminal.FormatNumber(counts.Updated), terminal.FormatCount(counts.Matched, "matching item"), terminal.FormatNumber(counts.Leased))
}

func (c storeCommands) claimCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "claim NAME",
		Short: "Take one matching item, which no other claim gets",
		Long: `Take a matching item and change its status, atomically: the one with the highest
priority, then the oldest. Blocked and delayed items are skipped. With nothing
to claim, the exit status is 3.

Under --lease the item returns to its previous status unless it is finished in
time, by "store update --if-lease" with the token that only this command shows.`,
		Example: `  agentstorage store claim jobs --type job --status ready --update-status in_progress
  agentstorage store claim jobs --status ready --update-status in_progress --lease 15m --wait 1h --json`,
	}
	var lease, wait durationValue
	filterFlags, fields := addFilterFlags(cmd, ""), addPatchFlags(cmd, "update-")
	order := cmd.Flags().String("order", "oldest", "take the `oldest|newest` match of the highest priority")
	sortField := cmd.Flags().String("sort", "", "take the first match by `FIELD`, as in store list")
	cmd.Flags().Var(&lease, "lease", "release the item after `DURATION`, such as 15m")
	cmd.Flags().Var(&wait, "wait", "wait up to `DURATION` for a match")
	// These fail only for a flag that does not exist.
	_ = cmd.MarkFlagRequired("update-status")
	_ = cmd.RegisterFlagCompletionFunc("order", completeFromList("oldest", "newest"))
	return c.setStoreAction(cmd, openExisting, func(ctx context.Context, store *itemstore.Store, _ []string) error {
		if *order != "oldest" && *order != "newest" {
			return usageErrorf("--order must be oldest or newest, got %q", *order)
		}
		filter, err := filterFlags.buildFilter()
		if err != nil {
			return err
		}
		patch, err := fields.readPatch(ctx, c.app)
		if err != nil {
			return err
		}
		progress := c.startProgress("Waiting for an item", "")
		item, err := store.Claim(ctx, itemstore.ClaimRequest{
			Filter: filter, Patch: patch, Sort: *sortField, Newest: *order == "newest",
			Lease: lease.Duration, Wait: wait.Duration, MaxAttempts: c.scheduling.maxAttempts,
		})
		progress.Stop()
		if err != nil {
			return err
		}
		return c.printItem(item)
	})
}

func (c storeCommands) deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete NAME ID",
		Short: "Remove an item",
		Example: `  agentstorage store delete content "$id"
  agentstorage store delete content "$id" --if-status done`,
	}
	conditions := addConditionFlags(cmd)
	return c.setStoreAction(cmd, openExisting, func(ctx context.Context, store *itemstore.Store, args []string) error {
		// Unlike Delete, Batch returns the item, whose ID differs from a key in args.
		results, err := store.Batch(ctx, itemstore.DeleteOp(args[1], conditions.buildConditions()...))
		if batchErr, isBatchErr := errors.AsType[*itemstore.BatchError](err); isBatchErr {
			err = batchErr.Err
		}
		if err != nil {
			return err
		}
		if c.jsonOutput {
			return c.printJSON(struct {
				ID      string `json:"id"`
				Deleted bool   `json:"deleted"`
			}{results[0].Item.ID, true})
		}
		return c.printResultf("Deleted %s.", args[1])
	})
}
