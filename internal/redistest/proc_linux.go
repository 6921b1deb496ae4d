package redistest

import (
	"os/exec"
	"syscall"
)

// killWithParent keeps a test that panics or times out from leaving servers.
func killWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
