//go:build linux || windows

package jsonl_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/jsonl"
)

func openAsOtherProgram(t *testing.T, path string) *os.File {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func TestRepair_RefusesFileOpenInOtherProgram(t *testing.T) {
	path := writeTempLog(t, one+"oops\n")
	writer := openAsOtherProgram(t, path)
	synctest.Test(t, func(t *testing.T) {
		_, err := jsonl.Repair(t.Context(), path)
		require.ErrorIs(t, err, agentstorage.ErrLocked)
		require.ErrorContains(t, err, "open for writing")
		require.NoFileExists(t, path+".damaged")
	})
	_, err := writer.WriteString(two)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	_, err = jsonl.Repair(t.Context(), path)
	require.NoError(t, err)
	require.Equal(t, one+two, readFile(t, path))
}

func TestReplace_RefusesFileOpenInOtherProgram(t *testing.T) {
	path := writeTempLog(t, one)
	openAsOtherProgram(t, path)
	synctest.Test(t, func(t *testing.T) {
		log := openRaw(t, path)
		at, err := agentstorage.AppendIf(t.Context(), log, agentstorage.End, secondEntry)
		require.NoError(t, err)
		require.ErrorIs(t, agentstorage.Compact(t.Context(), log, at), agentstorage.ErrLocked)
		require.ErrorIs(t, log.Clear(t.Context()), agentstorage.ErrLocked)
	})
	require.Equal(t, one+two, readFile(t, path))
}

func TestReplace_RefusesOpenWriterThatHasNotWrittenYet(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log.jsonl")
	synctest.Test(t, func(t *testing.T) {
		log := openRaw(t, path)
		require.NoError(t, log.Append(t.Context(), secondEntry))
		openAsOtherProgram(t, path)
		require.ErrorIs(t, log.Clear(t.Context()), agentstorage.ErrLocked)
	})
}

func TestAppend_KeepsLineOfBufferedWriter(t *testing.T) {
	path := writeTempLog(t, one+`{"n":`)
	openAsOtherProgram(t, path)
	synctest.Test(t, func(t *testing.T) {
		log := openRaw(t, path, jsonl.LockTimeout(5*time.Second))
		require.ErrorIs(t, log.Append(t.Context(), secondEntry), agentstorage.ErrLocked)
	})
	require.Equal(t, one+`{"n":`, readFile(t, path))
}
