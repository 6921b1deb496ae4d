package postgrestest

import (
	"os"
	"os/exec"
	"syscall"
)

const (
	immediateShutdownSignal = syscall.SIGQUIT
	// nobodyID is the user and group of servers that root starts, since they refuse to run as root.
	nobodyID = 65534
)

// newCommand returns a command that ends with this process, even after a panic.
func newCommand(path string, arguments ...string) *exec.Cmd {
	command := exec.Command(path, arguments...)
	command.Dir = os.TempDir()
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: immediateShutdownSignal}
	if os.Geteuid() == 0 {
		command.SysProcAttr.Credential = &syscall.Credential{Uid: nobodyID, Gid: nobodyID}
	}
	return command
}

func chownToServerUser(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(path, nobodyID, nobodyID)
}
