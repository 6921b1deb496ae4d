// Agentstorage reads and writes agents' logs and item stores from a shell, and
// serves a store to any MCP client. Run "agentstorage --help" for its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/terminal"
	_ "github.com/agentstorage/agentstorage/postgres" // registers postgres://
)

const (
	exitFailure     = 1
	exitUsage       = 2
	exitInterrupted = 130
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal lets a write finish; the second ends the process.
	context.AfterFunc(ctx, stop)
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, interactive: terminal.IsTerminal(os.Stdin)}
	cobra.EnableCommandSorting = false
	slog.SetDefault(a.newLogger())
	redis.SetLogger(redisLogger{})
	os.Exit(a.runCommandLine(ctx, os.Args[1:]))
}

// A redisLogger sends go-redis's connection retry messages to the debug log. The
// call that failed returns an error as well.
type redisLogger struct{}

func (redisLogger) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, fmt.Sprintf(format, args...))
}

// An exitError ends the command with its own status. With a nil err it is silent.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }

func (e exitError) Unwrap() error { return e.err }

// usageErrorf returns the error for an invalid command line.
func usageErrorf(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

// runCommandLine runs one command line and returns its exit status.
func (a *app) runCommandLine(ctx context.Context, args []string) int {
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // to cobra, nil means os.Args
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[exitError](err)
	switch {
	case ok && exit.err == nil:
		return exit.code
	case ok:
	case !a.argumentsParsed:
		exit.code = exitUsage
	case errors.Is(err, context.Canceled) && !errors.Is(err, agentstorage.ErrOutcomeUnknown):
		exit.code, err = exitInterrupted, errors.New("interrupted")
	default:
		exit.code = exitFailure
	}
	fmt.Fprintln(a.stderr, "agentstorage:", terminal.EscapeLines(redactPasswords(err.Error(), args)))
	if exit.code == exitUsage {
		a.printStatusf("Run '%s --help' for usage.", cmd.CommandPath())
	}
	return exit.code
}
