package main

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage/internal/mcpserver"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
	"github.com/agentstorage/agentstorage/itemstore/tools"
)

// mcpFlags are the flags of "mcp".
type mcpFlags struct {
	*toolFlags
	storeName, agentFile    string
	lease                   durationValue
	toolNames, hosts        listValue
	readOnly, noForce       bool
	httpAddress, tokensFile textValue
}

func (a *app) mcpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Serve a store's tools to MCP clients",
		Long: `Serve the store_* tools to one agent over stdio, until stdin closes. Any number
of servers can share a store. A store that does not exist is empty.

With --http, serve many agents over Streamable HTTP instead. --tokens gives each
its own name and leases, and is required on any address but loopback. The server
speaks plain HTTP: use a trusted network, a tunnel or a TLS proxy.`,
		Example: `  agentstorage mcp --store content --agent writer -C /path/to/project
  agentstorage mcp --agent-file writer.agentuse --lease 15m --no-force
  echo "writer $(openssl rand -hex 16)" >> tokens.txt
  agentstorage mcp --store content --lease 15m --http :12234 --tokens tokens.txt`,
		Args: validateNamedArgs,
	}
	f, flags := &mcpFlags{toolFlags: a.addToolFlags(cmd)}, cmd.Flags()
	flags.StringVar(&f.storeName, "store", "", "serve the store `NAME`")
	flags.StringVar(&f.agentFile, "agent-file", "", "serve the store that the agent `FILE` names, as that agent")
	flags.Var(&f.lease, "lease", "put every claim under a lease of `DURATION`, such as 15m")
	flags.BoolVar(&f.readOnly, "read-only", false, "offer only store_get and store_list, and never write")
	flags.Var(&f.toolNames, "tools", "offer only the tools `NAME,...`")
	flags.BoolVar(&f.noForce, "no-force", false, "remove the force argument, which overrides leases")
	flags.Var(&f.httpAddress, "http", "serve Streamable HTTP on `HOST:PORT`; port 0 selects a free one")
	flags.Var(&f.tokensFile, "tokens", "admit the agents in `FILE`, which has a line NAME TOKEN for each")
	flags.Var(&f.hosts, "host", "also answer to the host `NAME`; needs --tokens")
	// These fail only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("store", f.completeStoreName)
	_ = cmd.RegisterFlagCompletionFunc("tools", completeFromList(tools.Names()...))
	_ = cmd.MarkFlagFilename("agent-file", "agentuse")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if (f.storeName == "") == (f.agentFile == "") {
			return usageErrorf("give either --store or --agent-file")
		}
		if err := f.validateHTTPFlags(); err != nil {
			return err
		}
		if f.agentFile != "" && !flags.Changed("directory") {
			// An agent belongs to the project of its file, in any working directory.
			f.directory, f.agentFile = filepath.Dir(f.agentFile), filepath.Base(f.agentFile)
		}
		return f.withProject(func(p *project.Project) error { return f.serveProject(cmd.Context(), p) })
	}
	return cmd
}

func (f *mcpFlags) serveProject(ctx context.Context, p *project.Project) (err error) {
	agent := project.AgentFile{Store: f.storeName}
	if f.agentFile != "" {
		agent, err = p.ReadAgentFile(f.agentFile)
		if err != nil {
			return err
		}
	}
	options := []itemstore.Option{itemstore.Agent(cmp.Or(f.agent, agent.Agent))}
	if f.readOnly {
		options = append(options, itemstore.ReadOnly())
	}
	newToolSet, err := f.openTools(ctx, p, agent.Store, options...)
	if err != nil {
		return err
	}
	if f.httpAddress != "" {
		return f.serveStreamableHTTP(ctx, newToolSet, agent.Store, p.Root())
	}
	server, err := f.newServer(newToolSet)
	if err != nil {
		return err
	}
	// Clients log stderr, and start servers in arbitrary directories.
	f.app.printStatusf("Serving store %q of %s over MCP on stdio.", agent.Store, p.Root())
	return server.Serve(ctx, f.app.stdin, f.app.stdout)
}

// newServer returns a server with a tool set of its own, restricted as the flags say.
func (f *mcpFlags) newServer(newToolSet toolFactory, options ...tools.Option) (mcpserver.Server, error) {
	options = append(options, tools.Lease(f.lease.Duration))
	if f.readOnly {
		options = append(options, tools.ReadOnly())
	}
	if f.toolNames != nil {
		options = append(options, tools.Only(f.toolNames...))
	}
	if f.noForce {
		options = append(options, tools.NoForce())
	}
	set, err := newToolSet(options...)
	if err != nil {
		return mcpserver.Server{}, err
	}
	return mcpserver.Server{Version: readBuildVersion(), Tools: set.Tools(), Logger: f.app.newLogger()}, nil
}
