package itemstore_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/disk"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/internal/testproc"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/jsonl"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/rediskv"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	testproc.Main(m, map[string]testproc.Role{
		"idle":  func([]string) error { testproc.AwaitGo(); return nil },
		"race":  newStoreRole(claimAll),
		"lease": newStoreRole(claimAndBlock),
		"hang":  newStoreRole(blockBeforeRename),
	})
}

func openLocation(ctx context.Context, location string, opts ...itemstore.Option) (*itemstore.Store, error) {
	if strings.HasSuffix(location, ".json") {
		return itemstore.OpenFile(ctx, location, opts...)
	}
	if strings.HasPrefix(location, "redis:") {
		backend, err := rediskv.Open(ctx, location)
		if err != nil {
			return nil, err
		}
		log, err := kv.New[itemstore.Record](backend)
		if err != nil {
			return nil, err
		}
		return itemstore.New(ctx, log, append(opts, itemstore.OnClose(backend.Close))...)
	}
	log, err := jsonl.Open[itemstore.Record](location)
	if err != nil {
		return nil, err
	}
	return itemstore.New(ctx, log, append(opts, itemstore.OnClose(log.Close))...)
}

func newStoreRole(role func(ctx context.Context, s *itemstore.Store) error) testproc.Role {
	return func(args []string) error {
		s, err := openLocation(context.Background(), args[0])
		if err != nil {
			return err
		}
		return errors.Join(role(context.Background(), s), s.Close())
	}
}

// claimAll adds its PID to a shared item, and then prints the ID of every job that it claims.
func claimAll(ctx context.Context, s *itemstore.Store) error {
	fmt.Println("ready")
	testproc.AwaitGo()
	it, err := s.Create(ctx, draft{Key: "signatures"})
	if err == nil {
		_, err = s.Update(ctx, it.ID, patch{Data: object{fmt.Sprint(os.Getpid()): true}})
	}
	for err == nil {
		if it, err = s.Claim(ctx, jobClaim); err == nil {
			fmt.Println(it.ID)
		}
	}
	if errors.Is(err, itemstore.ErrNoMatch) {
		return nil
	}
	return err
}

func claimAndBlock(ctx context.Context, s *itemstore.Store) error {
	r := jobClaim
	r.Lease = time.Hour
	it, err := s.Claim(ctx, r)
	if err == nil {
		fmt.Println(it.Lease.Token)
		testproc.AwaitGo()
	}
	return err
}

func blockBeforeRename(ctx context.Context, s *itemstore.Store) error {
	disk.Intercept(func(e disk.Event) error {
		if e.Op == disk.OpRename {
			fmt.Println("locked")
			testproc.AwaitGo()
		}
		return nil
	})
	return getError(s.Create(ctx, draft{Title: "never"}))
}

func forEachSharedLocation(t *testing.T, test func(t *testing.T, location string, open func(...itemstore.Option) *itemstore.Store)) {
	for name, setUp := range map[string]func(testing.TB) string{
		"items.json": newItemsPath, "jsonl": newLogPath, "redis": func(t testing.TB) string { return redistest.Start(t).URL },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			location := setUp(t)
			test(t, location, func(opts ...itemstore.Option) *itemstore.Store {
				return mustOpen(t, func(...itemstore.Option) (*itemstore.Store, error) {
					return openLocation(t.Context(), location, opts...)
				})
			})
		})
	}
}

func TestClaim_SixteenProcesses(t *testing.T) {
	forEachSharedLocation(t, func(t *testing.T, location string, open func(...itemstore.Option) *itemstore.Store) {
		s := open()
		jobs, err := s.Batch(t.Context(), slices.Repeat([]itemstore.Op{itemstore.CreateOp(draft{Status: "ready"})}, 128)...)
		require.NoError(t, err)
		children, signatures := make([]*testproc.Child, 16), object{}
		for i := range children {
			children[i] = testproc.Start(t, "race", location)
			signatures[fmt.Sprint(children[i].PID())] = true
		}
		for _, c := range children {
			c.Line()
		}
		for _, c := range children {
			c.Go()
		}
		var expected, claimedIDs []string
		for _, c := range children {
			claimedIDs = append(claimedIDs, c.Wait()...)
		}
		for _, job := range jobs {
			expected = append(expected, job.Item.ID)
		}
		require.ElementsMatch(t, expected, claimedIDs)
		counts, err := s.Count(t.Context(), filter{Where: signatures})
		require.NoError(t, err)
		require.Equal(t, 1, counts.Total)
	})
}

func TestLease_KilledWorkersItemReturns(t *testing.T) {
	forEachSharedLocation(t, func(t *testing.T, location string, open func(...itemstore.Option) *itemstore.Store) {
		job := createTitled(t, open(), "a")
		worker := testproc.Start(t, "lease", location)
		token := worker.Line()
		worker.Kill()
		require.ErrorIs(t, getError(open().Claim(t.Context(), jobClaim)), itemstore.ErrNoMatch)
		later := open(itemstore.Clock(func() time.Time { return time.Now().Add(time.Hour) }))
		require.NoError(t, getError(later.Claim(t.Context(), jobClaim)))
		require.ErrorIs(t, open().Delete(t.Context(), job.ID, itemstore.IfLease(token)), itemstore.ErrStale)
	})
}

func TestFile_KilledWriterLeavesNoLock(t *testing.T) {
	path := writeFile(t, newItemsPath(t), formatDocument("a"))
	writer := testproc.Start(t, "hang", path)
	writer.Line()
	writer.Kill()
	// Its PID now belongs to a live process.
	writeFile(t, path+".owner", fmt.Sprintf(`{"pid": %d}`, os.Getpid()))
	s := openFile(t, path, itemstore.LockTimeout(5*time.Second))
	createTitled(t, s, "b")
	requireTitles(t, s, "b", "a")
}
