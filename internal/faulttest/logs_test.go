//go:build unix

package faulttest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/jsonfile"
	"github.com/agentstorage/agentstorage/jsonl"
	"github.com/agentstorage/agentstorage/mem"
)

// A word's padding makes it span two or three blocks.
type word struct{ Word, Padding string }

func makeWords(texts ...string) []word {
	words := make([]word, len(texts))
	for i, text := range texts {
		words[i] = word{text, strings.Repeat("x", blockSize+100)}
	}
	return words
}

func readTexts(ctx context.Context, log agentstorage.Storage[word]) (texts []string, err error) {
	words, err := log.Read(ctx)
	for _, w := range words {
		texts = append(texts, w.Word)
	}
	return texts, err
}

type wordLog struct{ *agentstorage.Handle[word] }

// logID names the log in a set too.
const logID = "log"

func getLogPath(directory string) string { return filepath.Join(directory, logID+".jsonl") }

func openJSONL(directory string) (subject, error) {
	handle, err := jsonl.Open[word](getLogPath(directory))
	return wordLog{handle}, err
}

func openJSONFile(directory string) (subject, error) {
	handle, err := jsonfile.Open[word](getLogPath(directory))
	return wordLog{handle}, err
}

func repairLog(ctx context.Context, directory string) error {
	_, err := jsonl.Repair(ctx, getLogPath(directory))
	return err
}

func (l wordLog) addWords(ctx context.Context, texts ...string) error {
	return l.Append(ctx, makeWords(texts...)...)
}

func (l wordLog) readWords(ctx context.Context) ([]string, error) { return readTexts(ctx, l) }

func newAddStep(texts string) step {
	return func(ctx context.Context, _ string, s subject) error { return s.addWords(ctx, strings.Fields(texts)...) }
}

func newLogStep(operate func(ctx context.Context, log *agentstorage.Handle[word], end agentstorage.Cursor) error) step {
	return func(ctx context.Context, _ string, s subject) error {
		log := s.(wordLog).Handle
		_, end, err := log.Snapshot(ctx)
		if err != nil {
			return err
		}
		return operate(ctx, log, end)
	}
}

var (
	clearStep = newLogStep(func(ctx context.Context, log *agentstorage.Handle[word], _ agentstorage.Cursor) error {
		return log.Clear(ctx)
	})
	compactStep = newLogStep(func(ctx context.Context, log *agentstorage.Handle[word], end agentstorage.Cursor) error {
		return agentstorage.Compact(ctx, log, end, makeWords("x", "y")...)
	})
	rewindStep = newLogStep(func(ctx context.Context, log *agentstorage.Handle[word], end agentstorage.Cursor) error {
		return agentstorage.Rewind(ctx, log, end, 1)
	})
	rewriteStep = newLogStep(func(ctx context.Context, log *agentstorage.Handle[word], _ agentstorage.Cursor) error {
		_, err := agentstorage.Rewrite(ctx, log, func(entry json.RawMessage) (json.RawMessage, error) {
			return bytes.ReplaceAll(entry, []byte("secret"), []byte("redacted")), nil
		})
		return err
	})
	appendOnceStep = newLogStep(func(ctx context.Context, log *agentstorage.Handle[word], _ agentstorage.Cursor) error {
		_, err := agentstorage.AppendOnce(ctx, log, func(w word) string { return w.Word }, makeWords("a", "b", "c")...)
		return err
	})
	copyNStep = newLogStep(func(ctx context.Context, log *agentstorage.Handle[word], _ agentstorage.Cursor) error {
		source := mem.New[word]()
		return errors.Join(source.Append(ctx, makeWords("a", "b", "c")...), agentstorage.CopyN[word](ctx, log, source, 2))
	})
)

func listLogScenarios(backend string, open func(string) (subject, error)) (scenarios []scenario) {
	for _, row := range []struct {
		name, before, after string
		operate             step
		isReplacement       bool
	}{
		{"first append", "", "a b", newAddStep("a b"), false},
		{"append one", "a", "a b", newAddStep("b"), false},
		{"append several", "a", "a b c d", newAddStep("b c d"), false},
		{"AppendOnce", "a", "a b c", appendOnceStep, false},
		{"Clear", "a b", "", clearStep, true},
		{"Compact", "a b c", "x y", compactStep, true},
		{"Rewind", "a b c", "a", rewindStep, true},
		{"Rewrite", "a secret c", "a redacted c", rewriteStep, true},
		{"CopyN", "", "a b", copyNStep, true},
	} {
		s := scenario{
			name: backend + "/" + row.name, open: open, prepare: newAddStep(row.before), operate: row.operate,
			before: strings.Fields(row.before), after: strings.Fields(row.after),
			// The cursor of a log that did not exist is as good as Start.
			invalidatesCursors: row.isReplacement && row.before != "",
		}
		if backend == "jsonl" && !row.isReplacement {
			s.isAppend, s.repair = true, repairLog
		}
		scenarios = append(scenarios, s)
	}
	return scenarios
}

// newWriteStep stores content as another program would.
func newWriteStep(content string) step {
	return func(_ context.Context, directory string, _ subject) error {
		path := getLogPath(directory)
		return errors.Join(os.MkdirAll(directory, 0o700), os.WriteFile(path, []byte(content), 0o600), os.Chtimes(path, oldTime, oldTime))
	}
}

func joinSteps(first, second step) step {
	return func(ctx context.Context, directory string, s subject) error {
		if err := first(ctx, directory, s); err != nil {
			return err
		}
		return second(ctx, directory, s)
	}
}

func listRecoveryScenarios() []scenario {
	const (
		lineA, lineB, tornTail = "{\"Word\":\"a\"}\n", "{\"Word\":\"b\"}\n", `{"Word":"tor`
		corruptLog             = lineA + "oops\n" + `{"Word":"cut` + lineB + tornTail
	)
	a, ab, abc := []string{"a"}, []string{"a", "b"}, []string{"a", "b", "c"}
	repairStep := func(ctx context.Context, directory string, _ subject) error { return repairLog(ctx, directory) }
	return []scenario{{
		name: "jsonl/append after a crash", open: openJSONL, prepare: newWriteStep(lineA + tornTail), operate: newAddStep("b c"),
		before: a, after: abc, isAppend: true, repair: repairLog, corruptTexts: []string{tornTail},
	}, {
		name: "jsonl/append after no newline", open: openJSONL, prepare: newWriteStep(strings.TrimSpace(lineA)), operate: newAddStep("b c"),
		before: a, after: abc, isAppend: true, repair: repairLog,
	}, {
		name: "jsonl/Compact after a crash", open: openJSONL, prepare: newWriteStep(lineA + tornTail), operate: compactStep,
		before: a, after: []string{"x", "y"}, invalidatesCursors: true, corruptTexts: []string{tornTail},
	}, {
		name: "jsonl/Repair", open: openJSONL, prepare: joinSteps(newAddStep("a"), newWriteStep(corruptLog)), operate: repairStep,
		before: corruptState, after: ab, repair: repairLog, invalidatesCursors: true, corruptTexts: []string{"oops", "cut", tornTail},
	}, {
		name: "jsonl/Repair of another program's log", open: openJSONL, prepare: newWriteStep(corruptLog), operate: repairStep,
		before: corruptState, after: ab, repair: repairLog, corruptTexts: []string{"oops", "cut", tornTail},
	}}
}

func TestSimulator_LosesUnsyncedAppends(t *testing.T) {
	s := scenario{prepare: newAddStep("a"), operate: newAddStep("b"), open: func(directory string) (subject, error) {
		handle, err := jsonl.Open[word](getLogPath(directory), jsonl.NoSync())
		return wordLog{handle}, err
	}}
	s.runTrial(t, func(tr *trial) {
		_, err := tr.runOperation(failNever)
		require.NoError(t, err)
		tr.cutPower(0)
		tr.requireState("after the power cut", []string{"a"})
	})
}

func TestSimulator_ReordersBlocks(t *testing.T) {
	durable := bytes.Repeat([]byte("d"), blockSize+1)
	written := append(bytes.Clone(durable), bytes.Repeat([]byte("w"), 3*blockSize)...)
	choose, hasHole := rand.New(rand.NewPCG(1, 2)).IntN, false
	for range 20 {
		content := recoverReordered([][]byte{durable, written}, choose)
		require.True(t, bytes.HasPrefix(content, durable))
		hasHole = hasHole || bytes.Contains(content, []byte("\x00w"))
	}
	require.True(t, hasHole)
}
