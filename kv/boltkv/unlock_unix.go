//go:build unix && !aix && !solaris

package boltkv

import (
	"os"
	"syscall"
)

// unlockFile drops the lock, which a mapping would keep alive after Close.
func unlockFile(file *os.File) { _ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN) }
