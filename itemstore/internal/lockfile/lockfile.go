// Package lockfile locks an items.json against this library and against AgentUse.
//
// This library's processes exclude one another with flock. AgentUse knows only a
// file or directory named "lock", so a writer creates that too, inside the flock.
//
// AgentUse 0.15 checks that "lock" does not exist and then writes it, so it can
// overwrite ours in place. A writer therefore checks [Lock.IsOverwritten] before
// its rename and [Lock.IsOwned] after it, and never removes another holder's lock.
package lockfile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/internal/syncutil"
)

const (
	// staleAge is the age at which AgentUse takes over a lock.
	staleAge       = 30 * time.Second
	maxContentSize = 2 << 20
)

var errDirectoryDeleted = errors.New("the directory of the lock is being deleted")

// Config describes who takes a lock.
type Config struct {
	Locker  *disk.Locker
	Agent   string
	Timeout time.Duration
	Logger  *slog.Logger
}

// A Lock is the right to replace an items.json.
type Lock struct {
	// Path is the path of items.json, with symbolic links resolved.
	Path    string
	config  Config
	flock   disk.Lock
	content []byte // of our "lock"
}

func (l *Lock) getFlockPath() string { return l.Path + ".lock" }

// getOwnerPath names a copy of "lock", by which the next writer recognizes one
// that a killed process of this library left.
func (l *Lock) getOwnerPath() string { return l.Path + ".owner" }

func (l *Lock) getLockPath() string { return disk.Dir(l.Path) + string(filepath.Separator) + "lock" }

// Acquire takes both locks of the items.json at path.
func Acquire(ctx context.Context, path string, config Config) (*Lock, error) {
	for {
		lock := &Lock{config: config}
		var err error
		lock.Path, err = disk.Resolve(path)
		if err != nil {
			return nil, err
		}
		if filepath.Base(lock.Path) == "lock" {
			return nil, base.Invalidf(`a store's file cannot be named "lock"`)
		}
		lock.flock, err = config.Locker.Exclusive(ctx, lock.getFlockPath())
		if err != nil {
			return nil, err
		}
		err = lock.acquireLockFile(ctx)
		if err == nil {
			return lock, nil
		}
		lock.Release()
		if !errors.Is(err, errDirectoryDeleted) {
			return nil, err
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
}

// IsFlockValid reports whether the flock still excludes other processes. It does
// not once the store's directory has been deleted.
func (l *Lock) IsFlockValid() bool {
	version, err := disk.Stat(l.getFlockPath())
	return err == nil && version.Exists() && version.ID == l.flock.Version.ID
}

// Release releases both locks.
func (l *Lock) Release() {
	defer l.flock.Unlock()
	if l.IsOwned() {
		if err := disk.Remove(l.getLockPath()); err != nil {
			return // the copy stays, by which the next writer recognizes the lock as ours
		}
		l.restoreOverwrittenLock()
	}
	if l.IsFlockValid() {
		_ = disk.Remove(l.getOwnerPath()) // otherwise the next writer removes it
		return
	}
	_ = l.removeLockFile(l.content) // the copy may now be another writer's
}

// restoreOverwrittenLock undoes the removal of a "lock" that AgentUse overwrote just
// before. The copy is a hard link, so it shows that write. Without this, the next
// writer would run beside a holder that it cannot see.
func (l *Lock) restoreOverwrittenLock() {
	content, version := readContent(l.getOwnerPath())
	if version.Exists() && !isOwnFormat(content) && l.IsFlockValid() {
		_ = Link(l.getOwnerPath(), l.getLockPath()) // fails if there is a new holder
	}
}

// isOwnFormat distinguishes this library's locks from those of AgentUse, which are indented.
func isOwnFormat(content []byte) bool { return bytes.HasPrefix(content, []byte(`{"pid":`)) }

// IsOwned reports whether "lock" is still the one that Acquire created.
func (l *Lock) IsOwned() bool {
	content, _ := readContent(l.getLockPath())
	return len(content) > 0 && bytes.Equal(content, l.content)
}

// IsOverwritten reports whether "lock" exists and is another holder's.
func (l *Lock) IsOverwritten() bool {
	if l.IsOwned() {
		return false
	}
	_, err := os.Lstat(l.getLockPath())
	return err == nil
}

// WaitForNextRelease returns once the current holder of "lock", if any, has
// released it or is stale. It does not wait for a later holder.
func (l *Lock) WaitForNextRelease(ctx context.Context) error {
	const pollInterval = time.Millisecond // short, so that few later writes can precede the return
	deadline := time.Now().Add(l.config.Timeout)
	var firstContent []byte
	for {
		holder, err := readHolder(l.getLockPath())
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case holder.isStale(), len(firstContent) > 0 && !bytes.Equal(holder.content, firstContent):
			return nil
		case time.Now().After(deadline):
			return l.newTimeoutError(holder)
		}
		firstContent = holder.content
		if err := syncutil.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}

func (l *Lock) newTimeoutError(holder lockHolder) error {
	return fmt.Errorf("%w: %s not acquired within LockTimeout (%v); check whether process %d is stuck",
		base.ErrLocked, l.getLockPath(), l.config.Timeout, holder.PID)
}

// removeLockFile removes "lock" and its copy if they have content. Comparing
// content needs neither hard links nor files that a recursive delete may have removed.
func (l *Lock) removeLockFile(content []byte) error {
	for _, path := range [...]string{l.getLockPath(), l.getOwnerPath()} {
		actual, _ := readContent(path)
		if !isOwnFormat(actual) || !bytes.Equal(actual, content) {
			continue
		}
		if err := disk.Remove(path); err != nil {
			return err
		}
	}
	return nil
}

// acquireLockFile creates "lock", after waiting for any other holder.
func (l *Lock) acquireLockFile(ctx context.Context) error {
	deadline := time.Now().Add(l.config.Timeout)
	for {
		err := l.tryCreateLockFile()
		if errors.Is(err, fs.ErrNotExist) {
			return errDirectoryDeleted
		}
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
		if err := l.waitForHolder(ctx, deadline); err != nil {
			return err
		}
		if !l.IsFlockValid() {
			return errDirectoryDeleted
		}
		if err := l.removeLockFile(l.content); err != nil {
			return err
		}
	}
}

// waitForHolder returns once no other process holds "lock".
func (l *Lock) waitForHolder(ctx context.Context, deadline time.Time) error {
	for {
		holder, err := readHolder(l.getLockPath())
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case bytes.Equal(holder.content, l.content): // linked by a writer whose flock was deleted
			return nil
		case holder.isStale():
			l.config.Logger.Warn("itemstore: removing a stale lock", "path", l.getLockPath(), "pid", holder.PID)
			return holder.removeLock(l.getLockPath())
		case time.Now().After(deadline):
			return l.newTimeoutError(holder)
		}
		if err := syncutil.Sleep(ctx, disk.PollInterval/2); err != nil {
			return err
		}
	}
}

// Link is os.Link. A test replaces it to simulate a file system without hard links.
var Link = os.Link

func (l *Lock) tryCreateLockFile() error {
	// The microseconds distinguish two handles of one process.
	l.content = append(rawjson.OpenObject(nil).AddInt("pid", os.Getpid()).AddString("agent", cmp.Or(l.config.Agent, "agentstorage")).
		AddTime("timestamp", time.Now().Truncate(time.Microsecond)).Close(), '\n')
	err := createFile(l.getOwnerPath(), l.content)
	if errors.Is(err, fs.ErrExist) { // a process of this library died holding the lock
		abandoned, _ := readContent(l.getOwnerPath())
		if err := l.removeLockFile(abandoned); err != nil {
			return err
		}
		if err := disk.Remove(l.getOwnerPath()); err != nil {
			return fmt.Errorf("remove %s: %v", l.getOwnerPath(), err) //nolint:errorlint // it must not match ErrExist
		}
		err = createFile(l.getOwnerPath(), l.content)
	}
	if err != nil {
		return err
	}
	// A hard link appears with its content. Without them, as on FAT, "lock" is briefly empty.
	err = Link(l.getOwnerPath(), l.getLockPath())
	if err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	return createFile(l.getLockPath(), l.content)
}

func createFile(path string, content []byte) error {
	file, err := disk.Open(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	file.Close()
	if err != nil {
		_ = disk.Remove(path) // otherwise it becomes stale
	}
	return err
}

// readContent returns the start of a file, and a zero version if it is unreadable.
func readContent(path string) ([]byte, disk.FileVersion) {
	file, err := disk.Open(path, os.O_RDONLY)
	if err != nil {
		return nil, disk.FileVersion{}
	}
	defer file.Close()
	version, _ := file.Version()
	content := make([]byte, min(version.Size, maxContentSize))
	size, _ := file.ReadAt(content, 0)
	return content[:size], version
}
