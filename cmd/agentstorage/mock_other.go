//go:build !unix

package main

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
)

// execCommand runs a command in place of this process, and passes on its exit status.
func execCommand(path string, args []string) error {
	// The console sends Ctrl-C to the command too, which decides what it means.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	cmd := &exec.Cmd{Path: path, Args: args, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exitError{code: exit.ExitCode()}
	}
	if err != nil {
		return exitError{exitCannotRun, err}
	}
	return nil
}
