package itemstore_test

import (
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/conformance/itemsuite"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/jsonl"
)

// A wrappedLog is a Log with another RawLog.
type wrappedLog struct {
	agentstorage.Log[itemstore.Record]
	raw agentstorage.RawLog
}

func (l wrappedLog) Raw() agentstorage.RawLog { return l.raw }

// newCheckpointOpener opens stores that write a checkpoint after every few changes. With
// corrupts, it also corrupts the checkpoint at random: at each open, and as the log is read.
func newCheckpointOpener(t *testing.T, corrupts bool) itemsuite.Opener {
	path := newLogPath(t)
	corrupter := &checkpointCorrupter{directory: path + ".checkpoint", random: rand.New(rand.NewPCG(1, uint64(len(t.Name()))))}
	if corrupts {
		foreignPath := newLogPath(t)
		foreign := openJSONL(t, foreignPath, itemstore.CheckpointAfter(1))
		createTitled(t, foreign, "foreign")
		require.NoError(t, foreign.Close())
		corrupter.foreignDirectory = foreignPath + ".checkpoint"
	}
	return func(opts ...itemstore.Option) (*itemstore.Store, error) {
		log, err := jsonl.Open[itemstore.Record](path, jsonl.NoSync())
		if err != nil {
			return nil, err
		}
		var storage storage = log
		if corrupts {
			corrupter.corruptOneIn(2)
			storage = wrappedLog{log, &corruptingLog{log.Raw(), corrupter}}
		}
		return itemstore.New(t.Context(), storage, append(opts, itemstore.CheckpointAfter(1000), itemstore.OnClose(log.Close))...)
	}
}

type corruptingLog struct {
	agentstorage.RawLog
	corrupter *checkpointCorrupter
}

func (l *corruptingLog) Capabilities() agentstorage.Capabilities {
	return agentstorage.GetCapabilities(l.RawLog)
}

func (l *corruptingLog) Append(ctx context.Context, from agentstorage.Cursor, decide decideFunc) (agentstorage.Cursor, error) {
	l.corrupter.corruptOneIn(3)
	return l.RawLog.Append(ctx, from, decide)
}

type checkpointCorrupter struct {
	directory, foreignDirectory string

	mu     sync.Mutex
	random *rand.Rand
}

// corruptOneIn ignores errors, since stores replace the files at the same time.
func (c *checkpointCorrupter) corruptOneIn(callCount int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	paths, _ := filepath.Glob(filepath.Join(c.directory, "*[fm]e[sn]t")) // the manifest and the segments
	if len(paths) == 0 || c.random.IntN(callCount) > 0 {
		return
	}
	path := paths[c.random.IntN(len(paths))]
	data, _ := os.ReadFile(path)
	offset := c.random.IntN(len(data) + 1)
	switch kind := c.random.IntN(9); {
	case kind == 0:
		_ = os.Remove(path)
	case kind == 1:
		_ = os.Truncate(path, int64(offset))
	case kind == 2:
		_ = os.RemoveAll(c.directory)
		_ = os.CopyFS(c.directory, os.DirFS(c.foreignDirectory))
	case kind < 6: // stores seldom read a random offset before the file is replaced, but any read hits this
		for _, path := range paths {
			if filepath.Ext(path) == ".segment" {
				_ = os.Truncate(path, 0)
			}
		}
	case offset < len(data):
		if file, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
			_, _ = file.WriteAt([]byte{data[offset] ^ 1<<c.random.IntN(8)}, int64(offset))
			_ = file.Close()
		}
	}
}
