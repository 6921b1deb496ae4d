//go:build unix

package faulttest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/logfile"
)

// corruptState is the state of data that reads as ErrCorrupt.
var corruptState = []string{"(corrupt)"}

func isCorruptState(state []string) bool { return slices.Equal(state, corruptState) }

var repairedHoleCount int

// requireState checks that the data opens in one of the states and accepts a write,
// and returns the state after that write.
func (tr *trial) requireState(when string, states ...[]string) []string {
	tr.Helper()
	ctx := tr.Context()
	tr.requireCorruptTextsKept(when)
	actual, err := tr.subject.readWords(ctx)
	wasCorrupt := slices.ContainsFunc(states, isCorruptState)
	if errors.Is(err, agentstorage.ErrCorrupt) && tr.repair != nil && (wasCorrupt || tr.mayHaveHole) {
		require.NoError(tr, tr.repair(ctx, tr.directory), when)
		actual, err = tr.subject.readWords(ctx)
		if wasCorrupt {
			states = [][]string{tr.after}
		} else if tr.isAppend && isSubsequence(tr.before, actual) && isSubsequence(actual, tr.after) {
			states = [][]string{actual}
		}
		if !wasCorrupt {
			repairedHoleCount++
		}
	}
	require.NoError(tr, err, when)
	require.True(tr, slices.ContainsFunc(states, func(state []string) bool { return slices.Equal(state, actual) }),
		"%s: got %q, expected one of %q", when, actual, states)
	if slices.Equal(actual, tr.after) {
		tr.requireStaleCursors(when)
	}

	word := fmt.Sprint("next", len(actual))
	require.NoError(tr, tr.subject.addWords(ctx, word), when)
	extended, err := tr.subject.readWords(ctx)
	require.NoError(tr, err, when)
	require.Equal(tr, append(actual, word), extended, when)
	tr.requireCorruptTextsKept(when)
	return extended
}

func isSubsequence(part, whole []string) bool {
	for _, word := range whole {
		if len(part) > 0 && part[0] == word {
			part = part[1:]
		}
	}
	return len(part) == 0
}

// collectCursors records every position in the log. That of an empty log matters
// most: it covers no bytes, so only the lock file's record makes it stale.
func (tr *trial) collectCursors() {
	if !tr.invalidatesCursors {
		return
	}
	s, err := tr.open(tr.directory) // so that the subject has cached nothing
	require.NoError(tr, err)
	defer s.Close()
	page, err := s.(wordLog).Raw().Next(tr.Context(), agentstorage.Start, 0)
	if isCorruptState(tr.before) && errors.Is(err, agentstorage.ErrCorrupt) {
		return
	}
	require.NoError(tr, err)
	tr.cursors = append(tr.cursors, page.End)
	for i := range page.Entries {
		tr.cursors = append(tr.cursors, page.After(i))
	}
}

func (tr *trial) requireStaleCursors(when string) {
	tr.Helper()
	for i, cursor := range tr.cursors {
		_, err := tr.subject.(wordLog).Raw().Next(tr.Context(), cursor, 0)
		require.ErrorIs(tr, err, agentstorage.ErrConflict, "%s: cursor %d is still valid", when, i)
	}
}

// requireCorruptTextsKept checks that corrupt bytes are in the log or its quarantine file.
func (tr *trial) requireCorruptTextsKept(when string) {
	tr.Helper()
	for _, text := range tr.corruptTexts {
		var kept []byte
		for _, suffix := range []string{"", logfile.DamagedSuffix} {
			content, err := os.ReadFile(getLogPath(tr.directory) + suffix)
			require.NoError(tr, ignoreError(err, fs.ErrNotExist), when)
			kept = append(kept, content...)
		}
		require.Contains(tr, string(kept), text, "%s: corrupt bytes are lost", when)
	}
}
