//go:build unix

package lockfile

import (
	"errors"
	"syscall"
)

// isProcessAlive reports whether a process may still be running.
func isProcessAlive(pid int) bool { return !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) }
