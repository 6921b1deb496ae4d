//go:build !unix || aix || solaris

package boltkv

import "os"

// unlockFile has nothing to do where the lock ends with Close.
func unlockFile(*os.File) {}
