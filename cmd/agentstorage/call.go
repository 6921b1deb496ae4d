package main

import (
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage/internal/mcpserver"
	"github.com/agentstorage/agentstorage/itemstore/project"
	"github.com/agentstorage/agentstorage/itemstore/tools"
)

func (a *app) callCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "call NAME TOOL [JSON]",
		Short: "Make one tool call, as a model would",
		Long: `Make one tool call, with its arguments here or on stdin. The result goes to
stdout as JSON, even if the call fails. A store that does not exist is empty.

The tools are store_create, store_get, store_update, store_update_if,
store_claim, store_delete, store_list and store_batch.`,
		Example: `  agentstorage call content store_list '{"status": "pending", "limit": 5}'
  agentstorage call content store_create < topic.json`,
		Args: validateNamedArgs,
	}
	flags := a.addToolFlags(cmd)
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 1 {
			return completeFromList(tools.Names()...)(cmd, args, prefix)
		}
		return flags.completeStoreName(cmd, args, prefix)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return flags.withProject(func(p *project.Project) error { return a.callTool(cmd.Context(), flags, p, args) })
	}
	return cmd
}

func (a *app) callTool(ctx context.Context, flags *toolFlags, p *project.Project, args []string) error {
	newToolSet, err := flags.openTools(ctx, p, args[0])
	if err != nil {
		return err
	}
	set, err := newToolSet()
	if err != nil {
		return err
	}
	arguments, err := a.readToolArguments(ctx, args[2:])
	if err != nil {
		return err
	}
	result := set.Call(ctx, args[1], arguments)
	if err := a.printJSON(result.JSON); err != nil {
		return err
	}
	return result.Err
}

// readToolArguments returns the optional last argument. It reads stdin instead
// if that is "-", or is missing and stdin is not a terminal.
func (a *app) readToolArguments(ctx context.Context, args []string) (json.RawMessage, error) {
	switch {
	case len(args) == 1 && args[0] != "-":
		return json.RawMessage(args[0]), nil
	case len(args) == 0 && a.interactive:
		return nil, nil
	}
	return a.readJSONInput(ctx, "-", mcpserver.MaxRequestSize)
}
