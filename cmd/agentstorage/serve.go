package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage/internal/web"
	"github.com/agentstorage/agentstorage/internal/webaccess"
	storebrowser "github.com/agentstorage/agentstorage/itemstore/browser"
	"github.com/agentstorage/agentstorage/itemstore/project"
	logbrowser "github.com/agentstorage/agentstorage/logset/browser"
)

const envToken = "AGENTSTORAGE_TOKEN"

// serveFlags are the settings of serve.
type serveFlags struct {
	*projectFlags
	address, token string
	hosts          []string
	logLocations   []string
	doneStatuses   listValue
	keyFile        *keyFileFlag
}

func (a *app) serveCommand(listen func(network, address string) (net.Listener, error)) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Show stores and conversations in a web browser",
		Long: `Serve a live, read-only view of the project's stores until interrupted. With
--logs it also shows conversations: a set, one log, or a directory of another
agent's transcripts, such as those of Claude Code, Codex or pi.

On loopback it needs no setup. Any other address needs a token, which users
enter once. It speaks plain HTTP, so keep it to a network that you trust, or put
it behind a tunnel or a TLS proxy.`,
		Example: `  agentstorage serve
  agentstorage serve --logs ~/.claude/projects --logs ~/.codex/sessions
  agentstorage serve -C ~/newsroom --addr 127.0.0.1:8080
  export ` + envToken + `=$(openssl rand -hex 16)
  agentstorage serve --addr :12233 --host stores.example.com`,
		Args:              validateLogArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	f := &serveFlags{projectFlags: a.addProjectFlags(cmd), keyFile: addKeyFileFlag(cmd)}
	cmd.Flags().StringArrayVar(&f.logLocations, "logs", nil, "show the conversations at `LOCATION`; repeatable")
	cmd.Flags().StringVar(&f.address, "addr", "127.0.0.1:12233", "listen on `HOST:PORT`; port 0 takes a free one")
	cmd.Flags().StringVar(&f.token, "token", "", "require `SECRET` of every request (default $"+envToken+", which ps does not show)")
	cmd.Flags().StringSliceVar(&f.hosts, "host", nil, "also answer to `NAME`; needs a token")
	cmd.Flags().Var(&f.doneStatuses, "done-status", "show a blocker as finished with one of `STATUS,...` (default done,completed,closed)")
	shared := cmd.PersistentFlags()
	shared.Lookup("agent").Hidden = true
	shared.Lookup("backend").Usage = "read the stores on a server through `URL` (default $" + project.EnvBackend + ")"
	shared.Lookup("mock").Usage = "show the stores of the mock run `RUN`"
	shared.Lookup("mock").NoOptDefVal = ""
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return f.runServer(cmd.Context(), listen) }
	return cmd
}

func (f *serveFlags) runServer(ctx context.Context, listen func(network, address string) (net.Listener, error)) error {
	access, err := f.resolveAccess()
	if err != nil {
		return err
	}
	stores, err := f.openStoreBrowser(access)
	if err != nil {
		return err
	}
	defer stores.Close()
	var handler http.Handler = stores
	firstPath, description := "/stores", "the stores of "+stores.Root()

	if len(f.logLocations) > 0 {
		logs, err := f.openLogBrowser(ctx, access)
		if err != nil {
			return err
		}
		defer logs.Close()
		handler = web.JoinSections(stores, logs)
		firstPath, description = "/logs", "conversations, and "+description
	}

	listener, err := listen("tcp", f.address)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --addr", err)
	}
	defer listener.Close()
	f.app.printStatusf("Serving %s, read-only. Press Ctrl-C to stop.", description)
	if err := f.app.printResultf("%s%s", formatListenURL(listener.Addr()), firstPath); err != nil {
		return err
	}
	return f.app.serveHTTP(ctx, listener, handler)
}

// accessSettings is the token, if there is one, and the hosts that it permits.
type accessSettings struct {
	hasToken bool
	token    string
	hosts    []string
}

// resolveAccess refuses flags that would serve other machines without a token.
func (f *serveFlags) resolveAccess() (accessSettings, error) {
	_, _, addressErr := net.SplitHostPort(f.address)
	token := cmp.Or(f.token, os.Getenv(envToken))
	switch {
	case addressErr != nil:
		return accessSettings{}, usageErrorf("--addr must be HOST:PORT, such as 127.0.0.1:12233, got %q", f.address)
	case len(f.logLocations) == 0 && f.cmd.Flags().Changed("key-file"):
		return accessSettings{}, usageErrorf("--key-file needs --logs")
	case token != "" || f.cmd.Flags().Changed("token"):
		return accessSettings{true, token, append(webaccess.GetListenHosts(f.address), f.hosts...)}, nil
	case !webaccess.IsLoopback(f.address):
		return accessSettings{}, usageErrorf("%s is not a loopback address, so it needs a token: set %s or pass --token", f.address, envToken)
	case len(f.hosts) > 0:
		return accessSettings{}, usageErrorf("--host needs a token: set %s or pass --token", envToken)
	}
	return accessSettings{}, nil
}

func (f *serveFlags) openStoreBrowser(access accessSettings) (*storebrowser.Handler, error) {
	opts := []storebrowser.Option{
		storebrowser.Logger(f.app.newLogger()),
		storebrowser.Project(project.Backend(f.backend), project.Worktree(f.worktree)),
	}
	if f.cmd.Flags().Changed("mock") {
		opts = append(opts, storebrowser.Project(project.JoinMock(f.mockRun)))
	}
	if f.doneStatuses != nil {
		opts = append(opts, storebrowser.DoneStatuses(f.doneStatuses...))
	}
	if access.hasToken {
		opts = append(opts, storebrowser.Token(access.token), storebrowser.Hosts(access.hosts...))
	}
	return storebrowser.New(f.directory, opts...)
}

func (f *serveFlags) openLogBrowser(ctx context.Context, access accessSettings) (*logbrowser.Handler, error) {
	setOptions, err := f.keyFile.logsetOptions()
	if err != nil {
		return nil, err
	}
	opts := []logbrowser.Option{logbrowser.Logger(f.app.newLogger())}
	for _, location := range f.logLocations {
		if err := validateLogsLocation(location); err != nil {
			return nil, err
		}
		opts = append(opts, logbrowser.Location(location, setOptions...))
	}
	if access.hasToken {
		opts = append(opts, logbrowser.Token(access.token), logbrowser.Hosts(access.hosts...))
	}
	handler, err := logbrowser.New(ctx, opts...)
	if err != nil {
		return nil, fmt.Errorf("--logs: %w", err)
	}
	return handler, nil
}

// serveHTTP serves until ctx ends, and then closes every connection.
func (a *app) serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler:     handler,
		ReadTimeout: 30 * time.Second,
		IdleTimeout: time.Minute,
		ErrorLog:    slog.NewLogLogger(a.newLogger().Handler(), slog.LevelWarn),
	}
	stop := context.AfterFunc(ctx, func() { _ = server.Close() })
	defer stop()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// formatListenURL returns the URL at which this host reaches a listener.
func formatListenURL(address net.Addr) string {
	if tcp, isTCP := address.(*net.TCPAddr); isTCP && tcp.IP.IsUnspecified() {
		return fmt.Sprintf("http://localhost:%d", tcp.Port)
	}
	return fmt.Sprintf("http://%s", address)
}
