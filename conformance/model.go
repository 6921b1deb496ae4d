package conformance

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/agentstorage/agentstorage"
)

var modelCases = []testCase{{"Seed1", newRandomWalk(1)}, {"Seed2", newRandomWalk(2)}}

// A model is what the log should hold while random calls go to its handles.
type model struct {
	*fixture
	rand         *rand.Rand
	handles      []storage
	expected     []entry
	savedCursors []savedCursor
	history      []string
}

// A savedCursor is a saved cursor.
type savedCursor struct {
	at    agentstorage.Cursor
	index int
	stale bool
}

func newRandomWalk(seed uint64) func(*fixture) {
	return func(c *fixture) {
		m := &model{fixture: c, rand: rand.New(rand.NewPCG(seed, 0)), handles: c.openMany(3)}
		err := recoverFailure(func() {
			for range 150 {
				m.runStep()
			}
			c.requireEntriesByEveryRead("at the end", c.reopen(), m.expected)
		})
		if err != nil {
			panic(caseFailure(fmt.Sprintf("%v\nafter these calls:\n\t%s", err, strings.Join(m.history, "\n\t"))))
		}
	}
}

func (m *model) recordCall(format string, args ...any) {
	m.history[len(m.history)-1] += fmt.Sprintf(format, args...)
}

// generateEntries returns entries from a small set, so that logs often look alike.
func (m *model) generateEntries() []entry {
	n := m.rand.IntN(4)
	if m.rand.IntN(12) == 0 {
		n = m.rand.IntN(130)
	}
	return newSeries("ab"[m.rand.IntN(2):], n, 8)
}

func (m *model) runStep() {
	h := m.rand.IntN(len(m.handles))
	s := m.handles[h]
	m.history = append(m.history, fmt.Sprintf("handle %d, %d entries: ", h, len(m.expected)))
	log, isLog := s.(agentstorage.Log[entry])
	switch choice := m.rand.IntN(100); {
	case choice < 2:
		m.recordCall("reopen all")
		m.closeAll()
		m.handles = m.openMany(len(m.handles))
	case choice < 5:
		m.recordCall("Clear")
		m.clearLog(s)
		m.recordReplacement(nil)
	case choice < 20:
		m.recordCall("Read")
		m.requireEntries("in a random sequence", s, m.expected)
	case choice < 28:
		n := m.rand.IntN(len(m.expected) + 2)
		m.recordCall("Tail %d", n)
		m.requireEqual("Tail", m.readTail(s, n), m.expected[max(0, len(m.expected)-n):])
	case choice < 32:
		m.recordCall("All")
		m.requireEqual("All", m.readAll(s), m.expected)
	case choice < 55 || !isLog:
		entries := m.generateEntries()
		m.recordCall("Append %d", len(entries))
		m.appendEntries(s, entries...)
		m.expected = slices.Concat(m.expected, entries)
	case choice < 70 || len(m.savedCursors) == 0:
		m.recordCall("Snapshot")
		actual, at, err := log.Snapshot(m.ctx)
		m.requireNoError("Snapshot", err)
		m.requireEqual("Snapshot", actual, m.expected)
		m.savedCursors = append(m.savedCursors, savedCursor{at: at, index: len(actual)})
		if choice%2 == 0 { // most older marks are behind the end, and only test refusals
			m.recordCall(", then ")
			m.useSavedCursor(log, m.savedCursors[len(m.savedCursors)-1])
		}
	default:
		recent := m.savedCursors[max(0, len(m.savedCursors)-2):]
		m.useSavedCursor(log, recent[m.rand.IntN(len(recent))])
	}
}

func (m *model) useSavedCursor(log agentstorage.Log[entry], k savedCursor) {
	m.recordCall("with a cursor at %d (stale: %t), ", k.index, k.stale)
	atEnd := !k.stale && k.index == len(m.expected)
	requireOutcome := func(subject string, isAllowed bool, err error) bool {
		m.recordCall("%s", subject)
		if isAllowed {
			m.requireNoError(subject, err)
		} else {
			m.requireErrorIs(subject, err, agentstorage.ErrConflict)
		}
		return isAllowed
	}
	entries := m.generateEntries()
	switch m.rand.IntN(5) {
	case 0:
		if requireOutcome("Compact", !k.stale, agentstorage.Compact(m.ctx, log, k.at, entries...)) {
			m.recordReplacement(slices.Concat(entries, m.expected[k.index:]))
		}
	case 1:
		keep := m.rand.IntN(k.index + 1)
		if requireOutcome("Rewind", atEnd, agentstorage.Rewind(m.ctx, log, k.at, keep)) {
			m.recordReplacement(m.expected[:keep])
		}
	case 2:
		if page, err := log.Raw().Next(m.ctx, k.at, 0); requireOutcome("RawLog.Next", !k.stale, err) {
			m.requireEqual("RawLog.Next", m.decodeEntries(page.Entries), m.expected[k.index:])
		}
	default:
		if at, err := agentstorage.AppendIf(m.ctx, log, k.at, entries...); requireOutcome("AppendIf", atEnd, err) {
			m.expected = slices.Concat(m.expected, entries)
			m.savedCursors = append(m.savedCursors, savedCursor{at: at, index: len(m.expected)})
		}
	}
}

func (m *model) recordReplacement(with []entry) {
	if len(m.expected) == 0 && len(with) == 0 { // a backend may take this for no change
		m.savedCursors = slices.DeleteFunc(m.savedCursors, func(k savedCursor) bool { return !k.stale })
	}
	for i := range m.savedCursors {
		m.savedCursors[i].stale = true
	}
	m.expected = with
}
