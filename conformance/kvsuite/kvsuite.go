// Package kvsuite checks a [kv.Backend] and, where it has that extension,
// [kv.Atomic]. To check the log on top of it too, give [kv.New] to package
// conformance.
package kvsuite

import (
	"cmp"
	"context"
	"fmt"
	"testing"

	"github.com/agentstorage/agentstorage/kv"
)

// Run checks a backend in subtests of t. Each call of newBackend must return a
// backend that holds no keys.
func Run(t *testing.T, newBackend func(t *testing.T) kv.Backend) {
	t.Helper()
	for _, test := range cases {
		t.Run(test.name, func(t *testing.T) {
			b := newBackend(t)
			if _, ok := b.(kv.Atomic); test.needsAtomic && !ok {
				t.Skip("unchecked: the backend is not a kv.Atomic")
			}
			if err := test.runOn(t.Context(), b); err != nil {
				t.Error(err)
			}
		})
	}
}

type testCase struct {
	name        string
	needsAtomic bool
	run         func(*checker)
}

var cases = []testCase{
	{"SetAndRemove", false, checkSetAndRemove},
	{"Keys", false, checkKeys},
	{"Values", false, checkValues},
	{"Owned", false, checkValueOwnership},
	{"Concurrent", false, checkConcurrentCalls},
	{"Spans", true, checkSpans},
	{"Ops", true, checkOps},
	{"Checks", true, checkConditions},
	{"Isolation", true, checkIsolation},
	{"Index", true, checkIndex},
	{"IndexRange", true, checkIndexRange},
}

// A checker runs one case. Its methods end the case at the first failure.
type checker struct {
	ctx     context.Context
	backend kv.Backend
	atomic  kv.Atomic
}

type failure struct{ error }

func (test testCase) runOn(ctx context.Context, b kv.Backend) error {
	c := &checker{ctx: ctx, backend: b}
	c.atomic, _ = b.(kv.Atomic)
	return recoverFailure(func() { test.run(c) })
}

func recoverFailure(f func()) (err error) {
	defer func() {
		switch v := recover().(type) {
		case nil:
		case failure:
			err = v.error
		default:
			panic(v)
		}
	}()
	f()
	return nil
}

func (c *checker) require(ok bool, format string, args ...any) {
	if !ok {
		panic(failure{fmt.Errorf(format, args...)})
	}
}

func (c *checker) requireNoError(what string, err error) { c.require(err == nil, "%s: %w", what, err) }

func (c *checker) runConcurrently(n int, f func(i int)) {
	errs := make(chan error)
	for i := range n {
		go func() { errs <- recoverFailure(func() { f(i) }) }()
	}
	var firstErr error
	for range n {
		firstErr = cmp.Or(firstErr, <-errs)
	}
	c.requireNoError("among concurrent calls", firstErr)
}

func (c *checker) setItem(key, value string) {
	c.requireNoError("SetItem", c.backend.SetItem(c.ctx, key, []byte(value)))
}

func (c *checker) getItem(key string) ([]byte, bool) {
	value, ok, err := c.backend.GetItem(c.ctx, key)
	c.requireNoError("GetItem", err)
	return value, ok
}

func (c *checker) requireValue(key, expected string) {
	actual, ok := c.getItem(key)
	c.require(ok && string(actual) == expected, "GetItem(%q): actual %.40q (%d bytes) and %t, expected %.40q (%d bytes)", key, actual, len(actual), ok, expected, len(expected))
}

func (c *checker) requireAbsent(key string) {
	actual, ok := c.getItem(key)
	c.require(!ok, "GetItem(%q): actual %.40q, expected no value", key, actual)
}
