//go:build unix

package main

import (
	"fmt"
	"os"
	"syscall"
)

// execCommand replaces this process with a command, which so gets its signals and
// its terminal, and gives its exit status.
func execCommand(path string, args []string) error {
	err := syscall.Exec(path, args, os.Environ())
	return exitError{exitCannotRun, fmt.Errorf("run %s: %w", path, err)}
}
