package logfile_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/testproc"
)

var roles = map[string]testproc.Role{"writer": runWriter, "compactor": runCompactor}

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	testproc.Main(m, roles)
}

func openChildLog(name, path string) (*handle, context.Context, error) {
	i := slices.IndexFunc(backends, func(b backend) bool { return b.name == name })
	h, err := backends[i].open(path, time.Minute)
	return h, context.Background(), err
}

const callSize = 3

// makeCall returns the entries of a writer's nth call. They span several pages, so
// that a kill can occur inside the write.
func makeCall(writer string, n int) []note {
	var texts []string
	for part := range callSize {
		texts = append(texts, fmt.Sprintf("%s %d %d %s", writer, n, part, strings.Repeat("x", 2000)))
	}
	return makeNotes(texts...)
}

// runWriter prints the number of each call that has returned.
func runWriter(args []string) error {
	h, ctx, err := openChildLog(args[0], args[1])
	if err != nil {
		return err
	}
	calls, err := strconv.Atoi(args[3])
	testproc.AwaitGo()
	for n := 0; n != calls && err == nil; n++ {
		if err = h.Append(ctx, makeCall(args[2], n)...); err == nil {
			fmt.Println(n)
		}
	}
	return err
}

// runCompactor replaces the log with itself until it is killed.
func runCompactor(args []string) error {
	h, ctx, err := openChildLog(args[0], args[1])
	for err == nil || errors.Is(err, agentstorage.ErrConflict) {
		var all []note
		var at agentstorage.Cursor
		if all, at, err = h.Snapshot(ctx); err == nil {
			err = agentstorage.Compact(ctx, h, at, all...)
			fmt.Println(len(all))
		}
	}
	return err
}

// countCalls checks that the log is whole calls in each writer's order, and counts them.
func (f fixture) countCalls(h *handle) map[string]int {
	f.Helper()
	all, err := h.Read(f.Context())
	require.NoError(f, err)
	count := map[string]int{}
	for actual := range slices.Chunk(all, callSize) {
		writer, _, _ := strings.Cut(actual[0].Text, " ")
		require.Equal(f, makeCall(writer, count[writer]), actual)
		count[writer]++
	}
	return count
}

func TestAppend_ProcessesDuringCompaction(t *testing.T) {
	const calls = 15
	runOnEachBackend(t, func(f fixture) {
		compactor := testproc.Start(f, "compactor", f.name, f.path)
		compactor.Line()
		expected := map[string]int{}
		var writers []*testproc.Child
		for _, name := range []string{"a", "b", "c", "d"} {
			writers = append(writers, testproc.Start(f, "writer", f.name, f.path, name, strconv.Itoa(calls)))
			expected[name] = calls
		}
		for _, w := range writers {
			w.Go()
		}
		h := f.openLog()
		for range calls {
			writers[0].Line()
			f.countCalls(h)
		}
		for _, w := range writers {
			w.Wait()
		}
		compactor.Kill()
		require.Equal(f, expected, f.countCalls(h))
	})
}

func TestAppend_KilledWriters(t *testing.T) {
	runOnEachBackend(t, func(f fixture) {
		h := f.openLog()
		for round := range 6 {
			children := map[string]*testproc.Child{}
			for _, name := range []string{fmt.Sprint("a", round), fmt.Sprint("b", round)} {
				children[name] = testproc.Start(f, "writer", f.name, f.path, name, "100")
				children[name].Go()
			}
			acknowledged := map[string]int{}
			for name, child := range children {
				child.Line()
				acknowledged[name] = 1 + len(child.Kill())
			}
			stored := f.countCalls(h)
			for name, n := range acknowledged {
				require.Contains(f, []int{n, n + 1}, stored[name])
			}
		}
		require.NoError(f, h.Append(f.Context(), makeCall("last", 0)...))
		require.Equal(f, 1, f.countCalls(f.openLog())["last"])
	})
}
