//go:build unix && !linux

package disk

import (
	"os"
	"time"
)

func syncData(file *os.File) error { return file.Sync() }

func setModified(file *os.File, unixNano int64) error {
	return os.Chtimes(file.Name(), time.Time{}, time.Unix(0, unixNano))
}

// IsOpenForWriting reports false: these systems have no file leases to ask with.
func IsOpenForWriting(string) bool { return false }
