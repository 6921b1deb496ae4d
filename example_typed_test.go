package agentstorage_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io/fs"
	"log"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage"
)

// A table is a whole RawLog, with a slice where a real one has a database.
type table struct {
	lock chan struct{} // unlike a mutex, it lets a context end the wait
	rows
}

// rows is the log at one moment.
type rows struct {
	generation string // random, and new at each replacement
	entries    []json.RawMessage
}

func newTable() *table { return &table{make(chan struct{}, 1), rows{generation: rand.Text()}} }

func (t *table) runTransaction(ctx context.Context, f func() error) error {
	select {
	case t.lock <- struct{}{}:
		defer func() { <-t.lock }()
		return f()
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(30 * time.Second):
		return agentstorage.ErrLocked
	}
}

func (r rows) encodeCursor(n int) agentstorage.Cursor {
	return agentstorage.Cursor(r.generation + "." + strconv.Itoa(n))
}

func (r rows) resolveCursor(c agentstorage.Cursor) (int, error) {
	if c == agentstorage.Start {
		return 0, nil
	}
	generation, digits, _ := strings.Cut(string(c), ".")
	n, err := strconv.Atoi(digits)
	if err != nil || n < 0 {
		return 0, fmt.Errorf("%w: the cursor is malformed (%w)", agentstorage.ErrConflict, fs.ErrInvalid)
	}
	if generation != r.generation || n > len(r.entries) {
		return 0, agentstorage.ErrConflict
	}
	return n, nil
}

// newPage returns all that follows the first n entries. A log that may outgrow
// memory would stop at Next's limit, and set More.
func (r rows) newPage(n int) agentstorage.Page {
	return agentstorage.Page{
		Entries: r.entries[n:],
		End:     r.encodeCursor(len(r.entries)),
		After:   func(i int) agentstorage.Cursor { return r.encodeCursor(n + i + 1) },
	}
}

func (t *table) Next(ctx context.Context, from agentstorage.Cursor, _ int) (page agentstorage.Page, err error) {
	err = t.runTransaction(ctx, func() error {
		n, err := t.resolveCursor(from)
		page = t.newPage(n)
		return err
	})
	return page, err
}

func (t *table) Last(ctx context.Context, n int) (page agentstorage.Page, err error) {
	err = t.runTransaction(ctx, func() error {
		page = t.newPage(max(0, len(t.entries)-n))
		return nil
	})
	return page, err
}

func (t *table) Wait(ctx context.Context, _ agentstorage.Cursor) error {
	select {
	case <-time.After(10 * time.Millisecond):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *table) Append(ctx context.Context, from agentstorage.Cursor,
	decide func(agentstorage.Page) ([]json.RawMessage, error),
) (end agentstorage.Cursor, err error) {
	err = t.runTransaction(ctx, func() error {
		var since agentstorage.Page
		if from != agentstorage.End {
			n, err := t.resolveCursor(from)
			if err != nil {
				return err
			}
			since = t.newPage(n)
		}
		entries, err := decide(since)
		if err != nil {
			return err
		}
		t.entries = append(t.entries, entries...)
		end = t.encodeCursor(len(t.entries))
		return nil
	})
	return end, err
}

func (t *table) Replace(ctx context.Context, edit agentstorage.Edit) error {
	var with []json.RawMessage
	if edit.With != nil {
		for e, err := range edit.With {
			if err != nil {
				return err
			}
			with = append(with, e)
		}
	}
	return t.runTransaction(ctx, func() error {
		if !edit.Clear {
			at, err := t.resolveCursor(edit.At)
			switch {
			case err != nil:
				return err
			case edit.Exact && at < len(t.entries):
				return agentstorage.ErrConflict
			case edit.Keep > at:
				return fmt.Errorf("%w: cannot keep %d entries of %d", fs.ErrInvalid, edit.Keep, at)
			}
			with = slices.Concat(t.entries[:edit.Keep], with, t.entries[at:])
		}
		t.rows = rows{rand.Text(), with}
		return nil
	})
}

func ExampleTyped() {
	ctx := context.Background()
	history, err := agentstorage.Typed[string](newTable())
	if err != nil {
		log.Fatal(err)
	}
	defer history.Close()
	fmt.Println(history.Append(ctx, "hello", "world"))
	fmt.Println(agentstorage.Tail(ctx, history, 1))
	// Output:
	// <nil>
	// [world] <nil>
}
