package kv_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/testproc"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/internal/kvtest"
)

func TestMain(m *testing.M) { testproc.Main(m, map[string]testproc.Role{"append": appendAsChild}) }

// A directoryBackend has only the three methods, and keeps each key in a file.
type directoryBackend string

func (b directoryBackend) getPath(key string) string {
	return filepath.Join(string(b), url.QueryEscape(key))
}

func (b directoryBackend) GetItem(_ context.Context, key string) ([]byte, bool, error) {
	value, err := os.ReadFile(b.getPath(key))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	return value, err == nil, err
}

func (b directoryBackend) SetItem(_ context.Context, key string, value []byte) error {
	temporaryPath := fmt.Sprint(b.getPath(key), ".", os.Getpid())
	if err := os.WriteFile(temporaryPath, value, 0o600); err != nil {
		return err
	}
	return os.Rename(temporaryPath, b.getPath(key))
}

func (b directoryBackend) RemoveItem(_ context.Context, key string) error {
	return os.RemoveAll(b.getPath(key))
}

const appendsPerProcess = 40

// appendAsChild prints each entry that it has appended. args are the directory and its own name.
func appendAsChild(args []string) error {
	log, err := kv.New[string](directoryBackend(args[0]))
	if err != nil {
		return err
	}
	fmt.Println("ready")
	testproc.AwaitGo()
	for i := range appendsPerProcess {
		entry := fmt.Sprint(args[1], "/", i)
		if err := log.Append(context.Background(), entry); err != nil {
			return err
		}
		fmt.Println(entry)
	}
	return nil
}

func TestBasic_TwoRealProcessesLoseNoAppend(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("directoryBackend renames over files that another process has open")
	}
	directory := t.TempDir()
	children := []*testproc.Child{testproc.Start(t, "append", directory, "a"), testproc.Start(t, "append", directory, "b")}
	for _, child := range children {
		require.Equal(t, "ready", child.Line())
	}
	for _, child := range children {
		child.Go()
	}
	acknowledged := slices.Concat(children[0].Wait(), children[1].Wait())
	require.Len(t, acknowledged, 2*appendsPerProcess)
	stored, err := kvtest.Strings(t, directoryBackend(directory)).Read(t.Context())
	require.NoError(t, err)
	require.Equal(t, slices.Sorted(slices.Values(acknowledged)), slices.Sorted(slices.Values(stored)))
}
