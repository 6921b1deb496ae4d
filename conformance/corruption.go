package conformance

import (
	"testing"

	"github.com/agentstorage/agentstorage"
)

var corruptionCases = []testCase{
	{"IsReported", withCorruptLog(func(c *fixture, s storage) {
		c.requireCorrupt("of a corrupt log", s)
		c.requireCorrupt("for a second time", s)
		_, err := c.collectAll(s)
		c.requireErrorIs("All of a corrupt log", err, agentstorage.ErrCorrupt)
		_, err = agentstorage.Tail(c.ctx, s, 1000)
		c.requireErrorIs("Tail over all of a corrupt log", err, agentstorage.ErrCorrupt)
	})},
	{"IsNotCopied", func(c *fixture) {
		withCorruptLog(func(_ *fixture, s storage) {
			dst := c.newSibling().open()
			c.requireErrorIs("Copy of a corrupt log", agentstorage.Copy(c.ctx, dst, s), agentstorage.ErrCorrupt)
			c.requireEntries("after a failed Copy", dst, nil)
		})(c)
	}},
	{"OnlyClearOverwrites", withCorruptLog(func(c *fixture, s storage) {
		if err := s.Append(c.ctx, newNote("new")); err != nil { // an append need not notice
			c.requireErrorIs("Append to a corrupt log", err, agentstorage.ErrCorrupt)
		}
		c.requireCorrupt("after Append", s)
		c.requireErrorIs("ResetEntries of a corrupt log", agentstorage.ResetEntries(c.ctx, s, newNote("new")), agentstorage.ErrCorrupt)
		s = c.reopen()
		c.requireCorrupt("after ResetEntries", s)
		c.clearLog(s)
		c.requireEntries("after clearing a corrupt log", s, nil)
		c.appendEntries(s, newNote("new"))
		c.requireEntriesByEveryRead("after Clear and Append", c.reopen(), newNotes("new"))
	})},
}

// withCorruptLog runs f on a corrupt log of each kind. Opening it must work, or
// there would be no handle to clear it with.
func withCorruptLog(f func(*fixture, storage)) func(*fixture) {
	return func(c *fixture) {
		c.skipIf(len(c.corrupters) == 0, "it needs the Damage option")
		for i, fresh := range c.corrupters {
			c.t.Logf("Damage option %d of %d", i+1, len(c.corrupters))
			var corruptData func() error
			d := c.newSibling()
			d.fresh = func(t *testing.T) (open Opener[entry]) {
				open, corruptData = fresh(t)
				return open
			}
			d.appendInBatches(d.open(), newSeries("corrupted", 250, 16), 50)
			d.closeAll()
			d.requireNoError("corrupt the log", corruptData())
			f(d, d.open())
		}
	}
}

func (c *fixture) requireCorrupt(when string, s storage) {
	_, err := s.Read(c.ctx)
	c.requireErrorIs("Read "+when, err, agentstorage.ErrCorrupt)
}
