package lockfile

import (
	"encoding/json"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/agentstorage/agentstorage/internal/disk"
)

// A lockHolder describes another process's lock.
type lockHolder struct {
	PID       int       `json:"pid"`
	Timestamp time.Time `json:"timestamp"`
	info      fs.FileInfo
	content   []byte
}

// readHolder reads a lock that is a file or, from newer AgentUse, a directory. An
// unreadable lock may be half written, so only its age counts.
func readHolder(path string) (holder lockHolder, err error) {
	holder.info, err = os.Lstat(path)
	if err != nil {
		return holder, err
	}
	modified := holder.info.ModTime()
	if holder.info.IsDir() {
		path += string(filepath.Separator) + "owner.json"
	}
	var version disk.FileVersion
	holder.content, version = readContent(path)
	if version.Exists() {
		modified = time.Unix(0, version.Modified)
		_ = json.Unmarshal(holder.content, &holder)
	}
	if holder.info.IsDir() || holder.Timestamp.IsZero() || holder.Timestamp.After(time.Now()) {
		holder.Timestamp = modified
	}
	return holder, nil
}

func (h lockHolder) isStale() bool {
	return time.Since(h.Timestamp).Abs() > staleAge || 0 < h.PID && h.PID <= math.MaxInt32 && !isProcessAlive(h.PID)
}

// removeLock deletes the lock, unless another has replaced it.
func (h lockHolder) removeLock(path string) error {
	current, err := os.Lstat(path)
	if err != nil || !os.SameFile(current, h.info) || !current.ModTime().Equal(h.info.ModTime()) {
		return nil //nolint:nilerr // the stale lock is gone
	}
	if h.info.IsDir() {
		// Remove only what a lock contains, in case this is a user's own directory.
		if err := disk.Remove(path + string(filepath.Separator) + "owner.json"); err != nil {
			return err
		}
	}
	return disk.Remove(path)
}
