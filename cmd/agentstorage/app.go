package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/internal/terminal"
)

// An app holds the streams and shared flags of one invocation. Results go to
// stdout; status messages, prompts and errors go to stderr.
type app struct {
	stdin           io.Reader // read it through openStdin
	stdout, stderr  io.Writer
	interactive     bool // stdin is a terminal
	argumentsParsed bool // cobra accepted the command line, so a later error is not a usage error

	jsonOutput bool // see addJSONFlag
	assumeYes  bool // see addYesFlag
}

// addJSONFlag adds --json to cmd. It sets a.jsonOutput.
func (a *app) addJSONFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.jsonOutput, "json", false, "print JSON")
}

// addYesFlag adds --yes to cmd. It makes confirmAction succeed without a prompt.
func (a *app) addYesFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&a.assumeYes, "yes", "y", false, "do not prompt for confirmation")
}

// confirmAction prompts for confirmation of an action such as "delete 3 items".
// It returns an error unless the answer is yes.
func (a *app) confirmAction(ctx context.Context, format string, args ...any) error {
	action := terminal.EscapeText(fmt.Sprintf(format, args...))
	if a.assumeYes {
		return nil
	}
	if !a.interactive {
		return fmt.Errorf("this would %s; stdin is not a terminal, so pass --yes to confirm", action)
	}
	fmt.Fprintf(a.stderr, "This will %s. Continue? [y/N] ", action)
	answer, err := bufio.NewReader(a.openStdin(ctx)).ReadString('\n')
	if err != nil {
		fmt.Fprintln(a.stderr)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}

// openStdin returns a reader of stdin whose reads fail once ctx is canceled. It
// reads ahead, so call it at most once.
func (a *app) openStdin(ctx context.Context) io.ReadCloser {
	r, w := io.Pipe()
	stop := context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		_, err := io.Copy(w, a.stdin)
		w.CloseWithError(err)
	}()
	return r
}

// printResultf writes one line to stdout, with control characters escaped.
func (a *app) printResultf(format string, args ...any) error {
	_, err := fmt.Fprintln(a.stdout, terminal.EscapeText(fmt.Sprintf(format, args...)))
	return err
}

// printStatusf writes one line to stderr, with control characters escaped.
func (a *app) printStatusf(format string, args ...any) {
	fmt.Fprintln(a.stderr, terminal.EscapeText(fmt.Sprintf(format, args...)))
}

// printJSON writes v to stdout: indented on a terminal, and otherwise as one line.
func (a *app) printJSON(v any) error {
	text, err := codec.Marshal(v)
	if err == nil && terminal.IsTerminal(a.stdout) {
		text, err = rawjson.AppendIndented(nil, text, "")
	}
	if err != nil {
		return err
	}
	_, err = a.stdout.Write(append(terminal.AppendEscapedJSON(nil, text), '\n'))
	return err
}

// startProgress shows a progress line on stderr until Stop is called; see terminal.StartProgress.
func (a *app) startProgress(label, noun string) *terminal.Progress {
	return terminal.StartProgress(a.stderr, label, noun)
}

// newLogger returns a logger that writes to stderr without timestamps.
func (a *app) newLogger() *slog.Logger {
	return slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{
		ReplaceAttr: func(groups []string, attr slog.Attr) slog.Attr {
			if len(groups) == 0 && attr.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return attr
		},
	}))
}
