package conformance

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"time"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/base"
)

var boundedCases = []testCase{
	{"Depth", func(c *fixture) {
		s := c.open()
		var expected []entry
		for _, kind := range [][2]string{{`[`, `]`}, {`{"k":`, `}`}} {
			nested := func(depth int) entry { // the entry itself is one level
				return newEntryWithData(strings.Repeat(kind[0], depth-1) + "0" + strings.Repeat(kind[1], depth-1))
			}
			for _, depth := range []int{base.MaxDepth + 1, 100 * base.MaxDepth} {
				c.requireErrorIs("Append of an entry nested too deeply", s.Append(c.ctx, newNote("lost"), nested(depth)), agentstorage.ErrTooLarge)
			}
			expected = append(expected, nested(base.MaxDepth))
		}
		expected = append(expected, newEntryWithData(`"`+strings.Repeat("[{", 2*base.MaxDepth)+`"`))
		c.requireRoundTrip(expected, expected)
	}},
	{"Size", func(c *fixture) {
		c.skipIf(!c.largeEntries, "it needs the LargeEntries option")
		s := c.open()
		c.requireErrorIs("Append of an entry over 128 MiB", s.Append(c.ctx, newSeries("huge", 1, base.DefaultMaxEntrySize)...), agentstorage.ErrTooLarge)
		c.requireEntries("after the refusal", s, nil)
	}},
	{"WaitEndsWithTheContext", func(c *fixture) {
		holder, other := c.openLog(), c.open()
		c.appendEntries(holder, newNote("a"))
		at := c.getEnd(holder)
		isHolding, release := make(chan struct{}), make(chan struct{})
		signalHolding := sync.OnceFunc(func() { close(isHolding) })
		var errs [2]error
		c.runConcurrently(2, func(i int) {
			if i == 0 {
				defer signalHolding()
				_, err := holder.Raw().Append(c.ctx, at, func(agentstorage.Page) ([]json.RawMessage, error) {
					signalHolding()
					select {
					case <-release:
					case <-c.ctx.Done():
					}
					return nil, c.ctx.Err()
				})
				c.requireNoError("a write that kept its lock until two others timed out", err)
				return
			}
			defer close(release)
			<-isHolding
			for i, s := range []storage{holder, other} {
				ctx, cancel := context.WithTimeout(c.ctx, 10*time.Millisecond)
				errs[i] = s.Append(ctx, newNotes("same other")[i])
				cancel()
			}
		})
		c.appendEntries(other, newNote("z"))
		log := c.readEntries(other)
		c.assertOutcomeMatchesError(log, "same", errs[0])
		c.assertOutcomeMatchesError(log, "other", errs[1])
	}},
}
