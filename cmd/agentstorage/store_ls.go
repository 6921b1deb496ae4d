package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage/internal/itemutil"
	"github.com/agentstorage/agentstorage/internal/terminal"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

// A storeRow describes one of a project's stores.
type storeRow struct {
	Name     string         `json:"name"`
	Backend  string         `json:"backend,omitempty"`
	Location string         `json:"location,omitempty"`
	Items    *int           `json:"items,omitempty"`
	ByStatus map[string]int `json:"byStatus,omitempty"`
	Changed  string         `json:"changed,omitempty"`
	Error    string         `json:"error,omitempty"`

	changed time.Time
}

func (c storeCommands) lsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ls",
		Short: "List the project's stores",
		Long:  "List the project's stores. An unreadable store is listed as an error, and makes the exit status 1.",
		Example: `  agentstorage store ls
  agentstorage store ls -C /path/to/project --json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unexpected argument %q; 'store list NAME' lists a store's items", args[0])
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	c.addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return c.flags.withProject(func(p *project.Project) error { return c.listStores(cmd.Context(), p) }, project.ReadOnly())
	}
	return cmd
}

func (c storeCommands) listStores(ctx context.Context, p *project.Project) error {
	stores, err := p.Stores(ctx)
	if err != nil {
		return err
	}
	progress := c.startProgress("Reading", "store")
	rows, readErrors := make([]storeRow, len(stores)), []error(nil)
	for i, store := range stores {
		rows[i] = storeRow{Name: store.Name, Backend: store.Backend, Location: store.Location}
		err := store.Err
		if err == nil {
			err = rows[i].readStatistics(ctx, p)
		}
		if err != nil {
			rows[i].Error = err.Error()
			readErrors = append(readErrors, err)
		}
		progress.Add(1)
	}
	progress.Stop()
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.jsonOutput {
		return errors.Join(append(readErrors, c.printJSON(rows))...)
	}
	if len(rows) == 0 {
		c.printStatusf("No stores in %s. 'agentstorage store create NAME' creates one.", p.Root())
	}
	table := terminal.NewTable("STORE", "BACKEND", "ITEMS", "CHANGED", "STATUSES").AllowTruncation("STATUSES")
	for _, row := range rows {
		if row.Items == nil {
			table.AddRow(row.Name, row.Backend, "error")
		} else {
			table.AddRow(row.Name, row.Backend, terminal.FormatNumber(*row.Items), terminal.FormatAge(row.changed, time.Now()), formatCounts(row.ByStatus))
		}
	}
	return errors.Join(append(readErrors, table.Print(c.stdout))...)
}

func (r *storeRow) readStatistics(ctx context.Context, p *project.Project) error {
	store, err := p.Store(ctx, r.Name)
	if err != nil {
		return err
	}
	defer store.Close()
	info, err := store.Info(ctx)
	if err != nil {
		return err
	}
	counts, err := store.Count(ctx, itemstore.Filter{})
	if err != nil {
		return err
	}
	r.Items, r.ByStatus = &counts.Total, itemutil.LabelCounts(counts.ByStatus)
	r.Changed, r.changed = formatTime(info.Changed), info.Changed
	return nil
}
