package conformance

import (
	"context"
	"iter"
	"sync/atomic"
	"time"

	"github.com/agentstorage/agentstorage"
)

var followCases = []testCase{
	{"Follow", func(c *fixture) {
		reader, writer := c.openLog(), c.open()
		c.appendEntries(writer, newNotes("a b")...)
		f := c.startFollowing(reader, agentstorage.Start)
		afterA := f.expectEntry("a")
		f.expectEntry("b")
		c.runWhileWaiting(func() { f.expectEntry("c") }, func() { c.appendEntries(writer, newNotes("c d")...) })
		c.appendIf(writer, f.expectEntry("d"), newNote("e"))
		c.startFollowing(c.open(), afterA).expectEntry("b")
		f.expectEntry("e")
		c.runWhileWaiting(func() {
			_, err := f.pullEvent()
			c.requireErrorIs("Follow whose context ended", err, context.Canceled)
		}, f.cancel)
	}},
	{"FollowAnEmptyLog", func(c *fixture) {
		f, writer := c.startFollowing(c.openLog(), agentstorage.Start), c.open()
		c.runWhileWaiting(func() { f.expectEntry("a") }, func() { c.appendEntries(writer, newNote("a")) })
	}},
	{"FollowFromEnd", func(c *fixture) {
		reader, writer := c.openLog(), c.open()
		c.appendEntries(writer, newNote("old"))
		var seen atomic.Bool
		c.runWhileWaiting(func() {
			defer seen.Store(true)
			c.startFollowing(reader, agentstorage.End).expectEntry("new")
		}, func() {
			for ; !seen.Load(); time.Sleep(time.Millisecond) { // there is no telling when it began
				c.appendEntries(writer, newNote("new"))
			}
		})
	}},
	{"FollowAReplacedLog", func(c *fixture) {
		reader, writer := c.openLog(), c.open()
		c.appendEntries(writer, newNote("a"))
		f := c.startFollowing(reader, agentstorage.Start)
		at := f.expectEntry("a")
		c.runWhileWaiting(f.expectReplaced, func() { c.requireNoError("Compact", agentstorage.Compact(c.ctx, writer, at, newNote("b"))) })
		f.expectEntry("b")
		late := c.startFollowing(reader, at)
		late.expectReplaced()
		late.expectEntry("b")
		c.runWhileWaiting(f.expectReplaced, func() { c.clearLog(writer) })
	}},
}

// runWhileWaiting runs act, most likely once wait is blocked. Either order must work.
func (c *fixture) runWhileWaiting(wait, act func()) {
	c.runConcurrently(2, func(i int) {
		if i == 0 {
			wait()
			return
		}
		time.Sleep(2 * time.Millisecond)
		act()
	})
}

type follower struct {
	fixture *fixture
	next    func() (agentstorage.Event[entry], error, bool)
	cancel  context.CancelFunc
}

func (c *fixture) startFollowing(s storage, from agentstorage.Cursor) follower {
	ctx, cancel := context.WithCancel(c.ctx)
	next, stop := iter.Pull2(agentstorage.Follow(ctx, s, from))
	c.t.Cleanup(stop)
	return follower{c, next, cancel}
}

func (f follower) pullEvent() (agentstorage.Event[entry], error) {
	event, err, ok := f.next()
	if !ok {
		f.fixture.failf("Follow ended without an error")
	}
	return event, err
}

func (f follower) expectEntry(id string) agentstorage.Cursor {
	event, err := f.pullEvent()
	f.fixture.requireNoError("Follow, waiting for "+id, err)
	if event.Replaced {
		f.fixture.failf("Follow reports a replacement, expected the entry %q", id)
	}
	f.fixture.requireEqual("Follow", []entry{event.Item}, newNotes(id))
	return event.Cursor
}

func (f follower) expectReplaced() {
	event, err := f.pullEvent()
	f.fixture.requireNoError("Follow, waiting for a replacement", err)
	if !event.Replaced {
		f.fixture.failf("Follow yields the entry %q, expected a Replaced event", event.Item.ID)
	}
}
