//go:build unix

package faulttest

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/disk"
)

// A simulator observes a directory tree, and records what has not been fsynced.
//
// It guarantees no more than POSIX does: a file's content is durable only after that
// file's fsync, a name only after its directory's, and other changes reach the disk in
// any order, even the blocks of one write.
type simulator struct {
	t    *testing.T
	root string
	// linkDirectory has a hard link to each file, so that a lost name can be restored with its inode.
	linkDirectory string

	// Each list starts with the durable version and ends with the current one.
	names    map[string][]inode
	contents map[inode][][]byte
	// lostRanges has the start and end of the bytes whose writeback has failed.
	lostRanges map[inode][2]int
}

type inode uint64

const (
	missingInode   inode = 0
	directoryInode inode = ^inode(0)
	// blockSize is the unit that a disk writes atomically.
	blockSize = 512
)

// A chooser returns one of count alternatives. Alternative 0 keeps nothing unsynced.
type chooser func(count int) int

// newSimulator takes everything under root to be durable.
func newSimulator(t *testing.T, root, linkDirectory string) *simulator {
	s := &simulator{t: t, root: root, linkDirectory: linkDirectory, names: map[string][]inode{}, contents: map[inode][][]byte{}}
	s.observeChanges()
	for name := range s.names {
		s.names[name] = keepLatest(s.names[name])
	}
	for id := range s.contents {
		s.contents[id] = keepLatest(s.contents[id])
	}
	return s
}

func keepLatest[T any](versions []T) []T { return versions[len(versions)-1:] }

func getInode(info fs.FileInfo) inode { return inode(info.Sys().(*syscall.Stat_t).Ino) }

func (s *simulator) getLinkPath(id inode) string {
	return filepath.Join(s.linkDirectory, strconv.FormatUint(uint64(id), 10))
}

// observeChanges records what has changed since its last call.
func (s *simulator) observeChanges() {
	current := map[string]inode{}
	require.NoError(s.t, filepath.Walk(s.root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == s.root {
			return ignoreError(err, fs.ErrNotExist)
		}
		if s.names[path] == nil {
			s.names[path] = []inode{missingInode}
		}
		if info.IsDir() {
			current[path] = directoryInode
			return nil
		}
		id := getInode(info)
		if s.contents[id] == nil {
			if err := os.Link(path, s.getLinkPath(id)); err != nil {
				return ignoreError(err, fs.ErrNotExist)
			}
			s.contents[id] = [][]byte{nil}
		}
		current[path] = id
		return nil
	}))
	for path, ids := range s.names {
		if current[path] != keepLatest(ids)[0] {
			s.names[path] = append(ids, current[path])
		}
	}
	for id, versions := range s.contents {
		content, err := os.ReadFile(s.getLinkPath(id))
		require.NoError(s.t, err)
		if !bytes.Equal(content, keepLatest(versions)[0]) {
			s.contents[id] = append(versions, content)
		}
	}
}

// recordSuccess records a change that is about to succeed.
func (s *simulator) recordSuccess(event disk.Event) {
	s.observeChanges()
	switch event.Op {
	case disk.OpSync:
		info, err := event.File.Stat()
		require.NoError(s.t, err)
		if versions := s.contents[getInode(info)]; versions != nil {
			s.contents[getInode(info)] = keepLatest(versions)
		}
	case disk.OpSyncDir:
		for path, ids := range s.names {
			if filepath.Dir(path) == filepath.Clean(event.Path) {
				s.names[path] = keepLatest(ids)
			}
		}
	}
}

// recordFailure lets a failing write store the first part of its bytes.
func (s *simulator) recordFailure(event disk.Event) {
	s.observeChanges()
	if event.Op != disk.OpWrite {
		return
	}
	var err error
	if part := event.Data[:len(event.Data)*2/3]; event.Offset < 0 {
		_, err = event.File.Write(part)
	} else {
		_, err = event.File.WriteAt(part, event.Offset)
	}
	require.NoError(s.t, err)
}

// loseUnsyncedBytes records a failed writeback of the file that event would fsync. As on
// Linux, the bytes stay readable, and a later fsync succeeds without storing them.
func (s *simulator) loseUnsyncedBytes(event disk.Event) {
	s.observeChanges()
	info, err := event.File.Stat()
	require.NoError(s.t, err)
	id := getInode(info)
	s.lostRanges = map[inode][2]int{id: {len(s.contents[id][0]), int(info.Size())}}
}

var lockYearPattern = regexp.MustCompile(`"timestamp":"\d{4}`)

// cutPower rebuilds the tree as the disk might hold it.
func (s *simulator) cutPower(choose chooser, recoverContent func([][]byte, chooser) []byte) {
	s.observeChanges()
	require.NoError(s.t, errors.Join(os.RemoveAll(s.root), os.Mkdir(s.root, 0o700)))
	isRestored := map[inode]bool{}
	for _, path := range slices.Sorted(maps.Keys(s.names)) {
		id := s.names[path][choose(len(s.names[path]))]
		if _, err := os.Stat(filepath.Dir(path)); err != nil || id == missingInode || isRestored[id] {
			continue
		}
		if id == directoryInode {
			require.NoError(s.t, os.Mkdir(path, 0o700))
			continue
		}
		isRestored[id] = true
		require.NoError(s.t, os.Rename(s.getLinkPath(id), path))
		// A restart takes time, so files and locks are old afterwards.
		content := recoverContent(s.contents[id], choose)
		lost := s.lostRanges[id]
		clear(content[min(lost[0], len(content)):min(lost[1], len(content))])
		if filepath.Base(path) == "lock" || filepath.Ext(path) == ".owner" {
			content = lockYearPattern.ReplaceAll(content, []byte(`"timestamp":"2001`))
		}
		require.NoError(s.t, errors.Join(os.WriteFile(path, content, 0o600), os.Chtimes(path, oldTime, oldTime)))
	}
}

// recoverInOrder returns one of a file's versions, perhaps with a part of the growth
// that came next, and perhaps with that growth's size but not its bytes.
func recoverInOrder(versions [][]byte, choose chooser) []byte {
	i := choose(len(versions))
	if i+1 == len(versions) || !bytes.HasPrefix(versions[i+1], versions[i]) {
		return versions[i]
	}
	next := versions[i+1]
	torn := bytes.Clone(next[:len(versions[i])+choose(len(next)-len(versions[i]))])
	if choose(2) == 1 {
		torn = append(torn, make([]byte, len(next)-len(torn))...)
	}
	return torn
}

// recoverReordered takes the size from one version, and each block from any. A block
// that its version did not have reads as zeros.
func recoverReordered(versions [][]byte, choose chooser) []byte {
	content := make([]byte, len(versions[max(choose(len(versions)), choose(len(versions)))]))
	for offset := 0; offset < len(content); offset += blockSize {
		version := versions[choose(len(versions))]
		copy(content[offset:min(offset+blockSize, len(content))], version[min(offset, len(version)):])
	}
	return content
}
