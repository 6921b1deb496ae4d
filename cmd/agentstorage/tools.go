package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
	"github.com/agentstorage/agentstorage/itemstore/tools"
)

// toolFlags are the flags that call and mcp share.
type toolFlags struct {
	*projectFlags
	scheduling     *schedulingFlags
	outputCap      int
	browserAddress string
}

func (a *app) addToolFlags(cmd *cobra.Command) *toolFlags {
	f := &toolFlags{projectFlags: a.addProjectFlags(cmd), scheduling: addSchedulingFlags(cmd.Flags())}
	cmd.Flags().IntVar(&f.outputCap, "output-cap", tools.DefaultOutputCap, "fail a read whose result is over `BYTES`")
	cmd.Flags().StringVar(&f.browserAddress, "browser", "", "link each write to the store browser at `ADDR`, such as 127.0.0.1:12233")
	return f
}

// A toolFactory returns a new tool set on one open store.
type toolFactory func(extra ...tools.Option) (*tools.Set, error)

// openTools opens the named store until p is closed. It opens it lazily, so that
// a corrupt store fails each call with the cause until it is repaired.
func (f *toolFlags) openTools(ctx context.Context, p *project.Project, name string, extra ...itemstore.Option) (toolFactory, error) {
	store, err := p.Store(ctx, name, slices.Concat(f.scheduling.buildStoreOptions(), extra, []itemstore.Option{itemstore.Lazy()})...)
	if err != nil {
		return nil, err
	}
	options := []tools.Option{tools.OutputCap(f.outputCap), tools.Browser(f.browserAddress), tools.MaxAttempts(f.scheduling.maxAttempts)}
	if p.MockRun() != "" {
		options = append(options, tools.Mock())
	}
	return func(extra ...tools.Option) (*tools.Set, error) {
		return tools.New(store, name, slices.Concat(options, extra)...)
	}, nil
}
