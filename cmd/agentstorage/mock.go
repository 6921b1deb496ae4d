package main

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage/itemstore/project"
)

// A shell's exit statuses for a command that it cannot start.
const (
	exitCannotRun = 126
	exitNotFound  = 127
)

func (a *app) mockCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mock -- COMMAND...",
		Short: "Run a command on scratch copies of the stores",
		Long: `Run a command so that every named store that it or its children open is a
scratch copy, seeded from the real one. The copies stay for inspection, and a
later mock run removes those idle for 7 days. The exit status is the command's.`,
		Example: `  agentstorage mock -- ./run-agents.sh
  agentstorage store list content --mock=1767225600000-4242   # what that run wrote`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("missing COMMAND")
			}
			return nil
		},
		DisableFlagsInUseLine: true,
	}
	dir := cmd.Flags().StringP("directory", "C", ".", "find the project from `DIR`")
	cmd.Flags().SetInterspersed(false)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		path, err := exec.LookPath(args[0])
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return exitError{exitNotFound, err}
		} else if err != nil {
			return exitError{exitCannotRun, err}
		}
		p, err := project.Open(*dir, project.Mock(), project.Logger(a.newLogger()))
		if err != nil {
			return err
		}
		err = p.Close()
		for _, setting := range p.MockEnv() {
			key, value, _ := strings.Cut(setting, "=")
			err = errors.Join(err, os.Setenv(key, value))
		}
		if err != nil {
			return err
		}
		a.printMockRun(p)
		return execCommand(path, args)
	}
	return cmd
}

func (a *app) printMockRun(p *project.Project) {
	a.printStatusf("Mock run %s: scratch stores are in %s", p.MockRun(), p.MockDir())
}
