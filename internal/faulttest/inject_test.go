//go:build unix

package faulttest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/disk"
)

var cutCount = flag.Int("cuts", 0, "power cuts to try at each change to the disk, each keeping other unsynced parts; 0 runs a sample")

var oldTime = time.Unix(1e9, 0)

// A subject is a handle on a log, a set or a store, seen as a list of words.
type subject interface {
	addWords(ctx context.Context, words ...string) error
	readWords(ctx context.Context) ([]string, error)
	Close() error
}

// A step is an operation on the subject in a directory.
type step = func(ctx context.Context, directory string, s subject) error

// A scenario is one operation to inject faults into.
type scenario struct {
	name             string
	open             func(directory string) (subject, error)
	prepare, operate step
	before, after    []string
	// intermediate lists the other states that a failure may leave, in an operation of several writes.
	intermediate [][]string
	// isAppend allows what the contract does: that a power cut keeps part of a call that never returned.
	isAppend bool
	// invalidatesCursors states that the operation makes a log's cursors stale.
	invalidatesCursors bool
	// corruptTexts may move to the quarantine file, but must never be lost.
	corruptTexts []string
	// repair, if set, is what a user does about ErrCorrupt.
	repair func(ctx context.Context, directory string) error
}

// A trial is one run of a scenario, on files of its own.
type trial struct {
	*testing.T
	scenario
	directory string
	subject   subject
	cursors   []agentstorage.Cursor // from before the operation
	// mayHaveHole is set after a power cut that reordered the blocks of an unacknowledged append.
	mayHaveHole bool

	mutex       sync.Mutex // guards the rest against a store's background writes
	simulator   *simulator
	changeCount int
	shouldFail  func(change int) bool
}

// createTempDirectory prefers a memory file system, since durability is simulated.
func createTempDirectory() (string, error) {
	directory, err := os.MkdirTemp("/dev/shm", "faulttest")
	if err != nil {
		return os.MkdirTemp("", "faulttest")
	}
	return directory, nil
}

func (s scenario) runTrial(t *testing.T, test func(*trial)) {
	t.Helper()
	base, err := createTempDirectory()
	require.NoError(t, err)
	defer os.RemoveAll(base)
	root := filepath.Join(base, "root")
	require.NoError(t, os.Mkdir(root, 0o700))

	tr := &trial{T: t, scenario: s, directory: filepath.Join(root, "new", "directory"), shouldFail: failNever}
	tr.reopenSubject()
	tr.collectCursors()
	if s.prepare != nil {
		require.NoError(t, s.prepare(t.Context(), tr.directory, tr.subject))
	}
	tr.collectCursors()
	tr.simulator = newSimulator(t, root, base)
	defer disk.Intercept(tr.interceptChange)()
	defer func() { require.NoError(t, tr.subject.Close()) }()
	test(tr)
}

func (tr *trial) interceptChange(event disk.Event) error {
	tr.mutex.Lock()
	defer tr.mutex.Unlock()
	if tr.simulator == nil {
		return nil
	}
	tr.changeCount++
	if !tr.shouldFail(tr.changeCount) {
		tr.simulator.recordSuccess(event)
		return nil
	}
	tr.simulator.recordFailure(event)
	return fmt.Errorf("%s %s: %w", event.Op, filepath.Base(event.Path), syscall.EIO)
}

func failNever(int) bool { return false }

func failOnly(n int) func(int) bool { return func(change int) bool { return change == n } }

func failFrom(n int) func(int) bool { return func(change int) bool { return change >= n } }

func (tr *trial) setFailures(shouldFail func(int) bool) {
	tr.mutex.Lock()
	defer tr.mutex.Unlock()
	tr.shouldFail = shouldFail
}

func (tr *trial) reopenSubject() {
	if tr.subject != nil {
		require.NoError(tr, tr.subject.Close())
	}
	var err error
	tr.subject, err = tr.open(tr.directory)
	require.NoError(tr, err)
}

// runOperation returns the states that the operation's result allows.
func (tr *trial) runOperation(shouldFail func(int) bool) ([][]string, error) {
	tr.setFailures(shouldFail)
	err := tr.operate(tr.Context(), tr.directory, tr.subject)
	tr.setFailures(failNever)
	if err == nil {
		return [][]string{tr.after}, nil
	}
	require.ErrorIs(tr, err, syscall.EIO)
	states := append([][]string{tr.before}, tr.intermediate...)
	if errors.Is(err, agentstorage.ErrOutcomeUnknown) {
		// The next append would wait to see whether a recent torn tail is still growing.
		require.NoError(tr, ignoreError(os.Chtimes(getLogPath(tr.directory), oldTime, oldTime), os.ErrNotExist))
		states = append(states, tr.after)
	}
	return states, err
}

// cutPower restarts the machine. Seed 0 drops all that was not fsynced, and seed 1 only
// the last change to each file and name, such as a rollback. Other even seeds reorder blocks.
func (tr *trial) cutPower(seed int) {
	require.NoError(tr, tr.subject.Close()) // a store may be compacting
	choose, recoverContent := chooser(rand.New(rand.NewPCG(uint64(seed), uint64(tr.changeCount))).IntN), recoverInOrder
	switch {
	case seed == 0:
		choose = func(int) int { return 0 }
	case seed == 1:
		choose = func(count int) int { return max(count-2, 0) }
	case isReorderingSeed(seed):
		recoverContent = recoverReordered
	}
	tr.simulator.cutPower(choose, recoverContent)
	tr.simulator = nil
	tr.reopenSubject()
}

func isReorderingSeed(seed int) bool { return seed > 0 && seed%2 == 0 }

// listUnacknowledgedStates returns the states in which a power cut may leave a call.
func (s scenario) listUnacknowledgedStates() [][]string {
	states := append([][]string{s.before, s.after}, s.intermediate...)
	for n := len(s.before); s.isAppend && n < len(s.after); n++ {
		states = append(states, s.after[:n])
	}
	return states
}

// testFailure fails one change, or all from it on as if the process had died.
func (tr *trial) testFailure(change int, isFatal bool) {
	shouldFail := failOnly(change)
	if isFatal {
		shouldFail = failFrom(change)
	}
	states, err := tr.runOperation(shouldFail)
	when := fmt.Sprintf("change %d fails, fatally: %v (%v)", change, isFatal, err)
	if isFatal {
		tr.reopenSubject()
	}
	states = [][]string{tr.requireState(when, states...)}
	// An append does not commit metadata that was never acknowledged.
	if errors.Is(err, agentstorage.ErrOutcomeUnknown) && len(tr.after) > 0 {
		states = append(states, restoreTitle(states[0], tr.before))
	}
	tr.cutPower(0)
	tr.requireState(when+", then a write and a power cut", states...)
}

func (tr *trial) testPowerCut(change, seed int) {
	states, err := tr.runOperation(failFrom(change))
	if err != nil {
		states = tr.listUnacknowledgedStates()
		tr.mayHaveHole = isReorderingSeed(seed)
	}
	tr.cutPower(seed)
	tr.requireState(fmt.Sprintf("power cut %d at change %d (%v)", seed, change, err), states...)
}

// testPowerCutAfterFailure makes no write in between, whose fsync would cover the failed call.
func (tr *trial) testPowerCutAfterFailure(change, seed int) {
	states, err := tr.runOperation(failOnly(change))
	tr.cutPower(seed)
	tr.requireState(fmt.Sprintf("change %d fails (%v), then power cut %d", change, err, seed), states...)
}

// listTrials returns every test of one change or, without -cuts, one that depends on the change.
func listTrials(change int) []func(*trial) {
	trials := []func(*trial){
		func(tr *trial) { tr.testFailure(change, false) },
		func(tr *trial) { tr.testFailure(change, true) },
	}
	for seed := range max(*cutCount, 4) {
		trials = append(trials,
			func(tr *trial) { tr.testPowerCut(change, seed) },
			func(tr *trial) { tr.testPowerCutAfterFailure(change, seed) })
	}
	if *cutCount > 0 {
		return trials
	}
	return []func(*trial){trials[3*change%len(trials)]}
}

func TestFaults_EveryChangeToTheDisk(t *testing.T) {
	var totalChanges, trialCount int
	scenarios := slices.Concat(listLogScenarios("jsonl", openJSONL), listLogScenarios("jsonfile", openJSONFile),
		listRecoveryScenarios(), listSetScenarios(), listStoreScenarios())
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			var changeCount int
			for seed := range max(*cutCount, 1) {
				s.runTrial(t, func(tr *trial) {
					_, err := tr.runOperation(failNever)
					require.NoError(t, err)
					tr.cutPower(seed)
					changeCount = tr.changeCount
					tr.requireState("power cut after the call", s.after)
				})
				trialCount++
			}
			require.NotZero(t, changeCount)
			totalChanges += changeCount
			for change := 1; change <= changeCount; change++ {
				for _, test := range listTrials(change) {
					s.runTrial(t, test)
					trialCount++
				}
			}
		})
	}
	t.Logf("%d scenarios, %d changes to the disk, %d trials, %d of which needed a repair after reordered blocks",
		len(scenarios), totalChanges, trialCount, repairedHoleCount)
}
