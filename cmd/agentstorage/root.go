package main

import (
	"fmt"
	"net"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

func (a *app) rootCommand() *cobra.Command {
	root := newCommandGroup("agentstorage", "Logs and work items that AI agents must not lose")
	root.Example = `  agentstorage log tail -f session.jsonl
  agentstorage store create content --type topic --status pending --title "Tide pools"
  agentstorage store list content --status pending
  agentstorage mcp --store content
  agentstorage serve`
	root.Version = readBuildVersion()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		// Cobra would check these later, when a failure no longer counts as bad usage.
		if err := cmd.ValidateRequiredFlags(); err != nil {
			return err
		}
		if err := cmd.ValidateFlagGroups(); err != nil {
			return err
		}
		a.argumentsParsed = true
		return nil
	}
	root.AddCommand(
		a.logCommand(),
		a.storeCommand(),
		a.callCommand(),
		a.mcpCommand(),
		a.serveCommand(net.Listen),
		a.mockCommand(),
	)
	return root
}

// newCommandGroup returns a command that only has subcommands.
func newCommandGroup(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name,
		Short: short,
		// By default, cobra prints help and exits with status 0 for an unknown subcommand.
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if suggestions := cmd.SuggestionsFor(args[0]); len(suggestions) > 0 {
				return fmt.Errorf("unknown command %q; did you mean %s?", args[0], strings.Join(suggestions, " or "))
			}
			return fmt.Errorf("unknown command %q", args[0])
		},
		RunE:                       func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		SuggestionsMinimumDistance: 2,
		DisableFlagsInUseLine:      true,
	}
	cmd.AddCommand(commands...)
	return cmd
}

// validateNamedArgs checks the arguments against the names in cmd.Use, such as
// "call NAME TOOL [JSON]", so that its error names the missing argument.
func validateNamedArgs(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	if len(args) > len(names) && !strings.Contains(cmd.Use, "...") {
		return fmt.Errorf("unexpected argument %q", args[len(names)])
	}
	if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
		return fmt.Errorf("missing %s", strings.TrimSuffix(names[len(args)], "..."))
	}
	return nil
}

// readBuildVersion returns the module version from the build information.
func readBuildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
