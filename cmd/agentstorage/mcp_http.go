package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/agentstorage/agentstorage/internal/mcpserver"
	"github.com/agentstorage/agentstorage/internal/webaccess"
	"github.com/agentstorage/agentstorage/itemstore/tools"
)

const maxTokensFileSize = 1 << 20

// validateHTTPFlags rejects settings that would expose the store without a token.
func (f *mcpFlags) validateHTTPFlags() error {
	address, hasTokens := string(f.httpAddress), f.tokensFile != ""
	_, _, addressErr := net.SplitHostPort(address)
	switch {
	case address == "" && (hasTokens || f.hosts != nil):
		return usageErrorf("--tokens and --host need --http")
	case address == "":
		return nil
	case addressErr != nil:
		return usageErrorf("--http must be HOST:PORT, such as 127.0.0.1:12234, got %q", address)
	case hasTokens && f.agent != "":
		return usageErrorf("--agent cannot be used with --tokens, whose file names each agent")
	case !hasTokens && !webaccess.IsLoopback(address):
		return usageErrorf("%s is not a loopback address, so it needs --tokens", address)
	case !hasTokens && f.hosts != nil:
		return usageErrorf("--host needs --tokens")
	}
	return nil
}

func (f *mcpFlags) serveStreamableHTTP(ctx context.Context, newToolSet toolFactory, storeName, root string) error {
	hosts, err := webaccess.NewHostList(append(webaccess.GetListenHosts(string(f.httpAddress)), f.hosts...)...)
	if err != nil {
		return err
	}
	endpoints, err := f.buildEndpoints(ctx, newToolSet)
	if err != nil {
		return err
	}
	handler, mux := mcpserver.NewHTTPHandler(hosts, endpoints...), http.NewServeMux()
	mux.Handle("/mcp", handler)
	mux.Handle("/{$}", handler)

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", string(f.httpAddress))
	if err != nil {
		return fmt.Errorf("%w; choose another address with --http", err)
	}
	defer listener.Close()
	f.app.printStatusf("Serving store %q of %s over MCP on HTTP. Press Ctrl-C to stop.", storeName, root)
	if f.tokensFile == "" {
		f.app.printStatusf("Without --tokens, any local program can connect, and each must pass its own lease tokens.")
	}
	if err := f.app.printResultf("%s/mcp", formatListenURL(listener.Addr())); err != nil {
		return err
	}
	return f.app.serveHTTP(ctx, listener, mux)
}

// buildEndpoints gives each agent its own tool set, and therefore its own leases.
// Without tokens callers cannot be told apart, so the one set remembers no lease.
func (f *mcpFlags) buildEndpoints(ctx context.Context, newToolSet toolFactory) ([]mcpserver.Endpoint, error) {
	if f.tokensFile == "" {
		server, err := f.newServer(newToolSet, tools.Shared())
		return []mcpserver.Endpoint{{Server: server}}, err
	}
	credentials, err := f.readCredentials(ctx)
	if err != nil {
		return nil, fmt.Errorf("--tokens %s: %w", f.tokensFile, err)
	}
	var endpoints []mcpserver.Endpoint
	for _, credential := range credentials {
		server, err := f.newServer(newToolSet, tools.Agent(credential.Agent))
		if err != nil {
			return nil, err
		}
		endpoints = append(endpoints, mcpserver.Endpoint{Token: credential.Token, Server: server})
	}
	return endpoints, nil
}

func (f *mcpFlags) readCredentials(ctx context.Context) ([]mcpserver.Credential, error) {
	file, err := f.app.openTextInput(ctx, string(f.tokensFile))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxTokensFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxTokensFileSize {
		return nil, fmt.Errorf("the file is over the limit of %d bytes", maxTokensFileSize)
	}
	return mcpserver.ParseTokens(string(text))
}
