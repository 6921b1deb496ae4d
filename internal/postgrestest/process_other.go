//go:build !linux

package postgrestest

import (
	"os"
	"os/exec"
)

var immediateShutdownSignal = os.Kill

func newCommand(path string, arguments ...string) *exec.Cmd { return exec.Command(path, arguments...) }

func chownToServerUser(string) error { return nil }
