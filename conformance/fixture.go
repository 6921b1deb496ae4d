package conformance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/agentstorage/agentstorage"
)

// A fixture is one case running on one log. It ends the case by panicking with
// a failure, which unlike t.Fatal works in any goroutine and lets the suite's
// own tests expect one.
type fixture struct {
	*config
	t             *testing.T
	ctx           context.Context
	cancel        context.CancelFunc
	fresh         func(*testing.T) Opener[entry]
	hideExtension bool // hand out handles with three methods only

	opener  Opener[entry]
	handles []storage
}

type (
	caseFailure string
	skipReason  string
)

func (f caseFailure) Error() string { return string(f) }
func (s skipReason) Error() string  { return string(s) }

func runCase(t *testing.T, cfg *config, fresh func(*testing.T) Opener[entry], tc testCase) error {
	ctx, cancel := context.WithTimeout(t.Context(), cfg.caseTimeout)
	defer cancel()
	return recoverFailure(func() { tc.run(&fixture{config: cfg, t: t, ctx: ctx, cancel: cancel, fresh: fresh}) })
}

func recoverFailure(f func()) (err error) {
	defer func() {
		switch v := recover().(type) {
		case nil:
		case caseFailure:
			err = v
		case skipReason:
			err = v
		default:
			panic(v)
		}
	}()
	f()
	return nil
}

func (c *fixture) failf(format string, args ...any) {
	panic(caseFailure(fmt.Sprintf(format, args...) + formatCallStack()))
}

// formatCallStack lists the lines of the suite that led to a failure.
func formatCallStack() string {
	var lines strings.Builder
	_, self, _, _ := runtime.Caller(0)
	for depth := 1; ; depth++ {
		_, file, line, ok := runtime.Caller(depth)
		if !ok {
			return lines.String()
		}
		if path.Dir(file) == path.Dir(self) && file != self {
			fmt.Fprintf(&lines, "\n\tat conformance/%s:%d", path.Base(file), line)
		}
	}
}

func (c *fixture) skipIf(condition bool, reason string) {
	if condition {
		panic(skipReason(reason))
	}
}

func (c *fixture) requireNoError(subject string, err error) {
	if err != nil {
		c.failf("%s: %v", subject, err)
	}
}

func (c *fixture) requireErrorIs(subject string, err, expected error) {
	if !errors.Is(err, expected) {
		c.failf("%s: got the error %v, expected one that is %q", subject, err, expected)
	}
}

// runConcurrently runs f(0) to f(n-1) at once, and reports the first to fail.
func (c *fixture) runConcurrently(n int, f func(i int)) {
	var wg sync.WaitGroup
	errs := make(chan error, n)
	for i := range n {
		wg.Go(func() {
			if err := recoverFailure(func() { f(i) }); err != nil {
				errs <- err
				c.cancel()
			}
		})
	}
	wg.Wait()
	if len(errs) > 0 {
		panic(<-errs)
	}
}

// newSibling returns a fixture on a second, empty log.
func (c *fixture) newSibling() *fixture {
	other := *c
	other.opener, other.handles = nil, nil
	return &other
}

// open returns a new handle, or the open one where there can be no second.
func (c *fixture) open() storage {
	if c.opener == nil {
		c.opener = c.fresh(c.t)
		c.t.Cleanup(func() { // registered after the backend's, to run before them
			if err := recoverFailure(c.closeAll); err != nil {
				c.t.Error(err)
			}
		})
	}
	if len(c.handles) == 0 || !c.oneHandle {
		s, err := c.opener()
		c.requireNoError("open", err)
		if _, ok := s.(agentstorage.Log[entry]); c.requireLog && !ok {
			c.failf("%T is not an agentstorage.Log", s)
		}
		c.handles = append(c.handles, s)
	}
	s := c.handles[len(c.handles)-1]
	if c.hideExtension {
		return threeMethods{s}
	}
	return s
}

type threeMethods struct{ storage }

func (c *fixture) openMany(n int) []storage {
	handles := make([]storage, n)
	for i := range handles {
		handles[i] = c.open()
	}
	return handles
}

// openLog is open for a case that needs the extension.
func (c *fixture) openLog() agentstorage.Log[entry] {
	log, ok := c.open().(agentstorage.Log[entry])
	c.skipIf(!ok, "the backend is not an agentstorage.Log")
	return log
}

func (c *fixture) closeAll() {
	handles := c.handles
	c.handles = nil
	for _, s := range handles {
		c.requireNoError("Close", c.closeHandle(s))
	}
}

func (cfg *config) closeHandle(s storage) error {
	if closer, ok := s.(io.Closer); ok && !cfg.sameHandle {
		return closer.Close()
	}
	return nil
}

func (c *fixture) reopen() storage {
	c.closeAll()
	return c.open()
}

// withThreeMethodVariants adds, for each case, one that hides the backend's extension.
func withThreeMethodVariants(cases []testCase) []testCase {
	var all []testCase
	for _, tc := range cases {
		all = append(all, tc, testCase{tc.name + "WithThreeMethods", func(c *fixture) {
			c.hideExtension = true
			tc.run(c)
		}})
	}
	return all
}
