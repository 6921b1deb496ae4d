//go:build unix

package itemstore_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/itemstore"
)

// A snapshotHookLog runs hooks around the read that precedes a checkpoint's snapshot: the
// first Next once the checkpoint's directory exists. They run in a background goroutine.
type snapshotHookLog struct {
	agentstorage.RawLog
	beforeRead, afterRead func() error

	hasRun  atomic.Bool
	hookErr error
}

func (l *snapshotHookLog) Capabilities() agentstorage.Capabilities {
	return agentstorage.GetCapabilities(l.RawLog)
}

func (l *snapshotHookLog) Next(ctx context.Context, from agentstorage.Cursor, limit int) (agentstorage.Page, error) {
	_, statErr := os.Stat(l.Capabilities().Path + ".checkpoint")
	shouldRun := statErr == nil && !l.hasRun.Swap(true)
	if shouldRun && l.beforeRead != nil {
		l.hookErr = l.beforeRead()
	}
	page, err := l.RawLog.Next(ctx, from, limit)
	if shouldRun && l.afterRead != nil {
		l.hookErr = l.afterRead()
	}
	return page, err
}

// writeFirstCheckpoint opens the log at path, which has no checkpoint, and waits for an attempt to write one.
func writeFirstCheckpoint(t *testing.T, path string, hooks *snapshotHookLog) {
	t.Helper()
	require.NoDirExists(t, path+".checkpoint")
	log := openLog(t, path)
	hooks.RawLog = log.Raw()
	s := mustOpen(t, newBorrowingOpener(t, wrappedLog{log, hooks}), itemstore.CheckpointAfter(1))
	require.NoError(t, s.Close())
	require.True(t, hooks.hasRun.Load())
	require.NoError(t, hooks.hookErr)
}

const erasedText = "hunter2"

// openWithErasableItem returns a store without a checkpoint, whose item "k" has erasedText.
func openWithErasableItem(t *testing.T, path string) *itemstore.Store {
	s := openJSONL(t, path)
	createTitled(t, s, "other")
	require.NoError(t, getError(s.Create(t.Context(), draft{Key: "k", Data: object{"password": erasedText}})))
	return s
}

func TestCheckpoint_SnapshotBeforeErasureIsRemoved(t *testing.T) {
	for name, erase := range map[string]func(*itemstore.Store) error{
		"reset":   func(s *itemstore.Store) error { return s.Reset(t.Context()) },
		"compact": func(s *itemstore.Store) error { return errors.Join(s.Delete(t.Context(), "k"), s.Compact(t.Context())) },
	} {
		t.Run(name, func(t *testing.T) {
			path := newLogPath(t)
			eraser := openWithErasableItem(t, path)
			writeFirstCheckpoint(t, path, &snapshotHookLog{afterRead: func() error {
				// Any handle that starts a checkpoint of the new log creates the directory again.
				return errors.Join(erase(eraser), eraser.Close(), os.MkdirAll(path+".checkpoint", 0o700))
			}})
			require.NotContains(t, readTree(t, filepath.Dir(path)), erasedText)
		})
	}
}

func TestCheckpoint_CommittedDuringErasureIsRemoved(t *testing.T) {
	path := newLogPath(t)
	eraser := openWithErasableItem(t, path)
	// The other handle's checkpoint is written in advance, and appears just before the log is replaced.
	require.NoError(t, openJSONL(t, path, itemstore.CheckpointAfter(1)).Close())
	stagedDirectory := filepath.Join(t.TempDir(), "staged")
	require.NoError(t, os.Rename(path+".checkpoint", stagedDirectory))
	require.Contains(t, readTree(t, stagedDirectory), erasedText)
	require.NoError(t, eraser.Delete(t.Context(), "k"))

	commitCheckpoint := sync.OnceFunc(func() { assert.NoError(t, os.Rename(stagedDirectory, path+".checkpoint")) })
	defer disk.Intercept(func(event disk.Event) error {
		if event.Op == disk.OpRename && filepath.Base(event.To) == filepath.Base(path) {
			commitCheckpoint()
		}
		return nil
	})()
	// A store removes a stale checkpoint too, but another program may erase the log without one.
	require.NoError(t, openLog(t, path).Raw().Replace(t.Context(), agentstorage.Edit{Clear: true}))
	require.NoDirExists(t, stagedDirectory)
	require.NotContains(t, readTree(t, filepath.Dir(path)), erasedText)
}

func TestCheckpoint_FailedManifestLeavesNoNewSegment(t *testing.T) {
	for name, newLog := range map[string]func(*testing.T) string{
		"first checkpoint": func(t *testing.T) string { return newLogPath(t) },
		"later checkpoint": func(t *testing.T) string { return newCheckpointedLog(t, 20) },
	} {
		t.Run(name, func(t *testing.T) {
			path := newLog(t)
			listSegments := func() []string {
				paths, err := filepath.Glob(path + ".checkpoint/*.segment*")
				require.NoError(t, err)
				return paths
			}
			expected := listSegments()
			var segmentCount atomic.Int32
			defer disk.Intercept(func(event disk.Event) error {
				switch {
				case event.Op != disk.OpRename:
				case filepath.Ext(event.To) == ".segment":
					segmentCount.Add(1)
				case filepath.Base(event.To) == "manifest":
					return syscall.ENOSPC
				}
				return nil
			})()
			s := openJSONL(t, path, itemstore.CheckpointAfter(1), itemstore.Logger(slog.New(slog.DiscardHandler)))
			createTitled(t, s, "new")
			require.NoError(t, s.Close())
			require.Positive(t, segmentCount.Load())
			require.Equal(t, expected, listSegments())
		})
	}
}

func TestCheckpoint_CursorIsNeverInsideCommit(t *testing.T) {
	source := newLogPath(t)
	s := openJSONL(t, source)
	createTitled(t, s, "a")
	largeCreate := itemstore.CreateOp(draft{Title: "b", Data: newPadding(40 << 10)})
	require.NoError(t, getError(s.Batch(t.Context(), slices.Repeat([]itemstore.Op{largeCreate}, 3)...)))
	lines := slices.Collect(strings.Lines(readFile(t, source)))
	require.Len(t, lines, 4)

	path := writeFile(t, newLogPath(t), lines[0])
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	writeFirstCheckpoint(t, path, &snapshotHookLog{beforeRead: func() error { return getError(file.WriteString(lines[1])) }})
	require.NoError(t, getError(file.WriteString(lines[2]+lines[3])))
	require.NoError(t, file.Close())
	requireTitles(t, openJSONL(t, path, itemstore.ReadOnly()), "b", "b", "b", "a")
}
