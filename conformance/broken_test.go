package conformance

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/mem"
)

type (
	cursor = agentstorage.Cursor
	page   = agentstorage.Page
	edit   = agentstorage.Edit
	decide = func(page) ([]json.RawMessage, error)
)

// A backingLog is the data of a correct backend, which can be corrupt until it is cleared.
type backingLog struct {
	agentstorage.RawLog
	isCorrupt bool
}

func newBackingLog() *backingLog { return &backingLog{RawLog: mem.New[entry]().Raw()} }

func (d *backingLog) Next(ctx context.Context, from cursor, limit int) (page, error) {
	if d.isCorrupt {
		return page{}, agentstorage.ErrCorrupt
	}
	return d.RawLog.Next(ctx, from, limit)
}

func (d *backingLog) Last(ctx context.Context, n int) (page, error) {
	if d.isCorrupt {
		return page{}, agentstorage.ErrCorrupt
	}
	return d.RawLog.Last(ctx, n)
}

func (d *backingLog) Replace(ctx context.Context, e edit) error {
	if d.isCorrupt && e.Clear {
		d.isCorrupt = false
	}
	return d.RawLog.Replace(ctx, e)
}

func newHandle(raw agentstorage.RawLog) *agentstorage.Handle[entry] {
	h, err := agentstorage.Typed[entry](raw)
	if err != nil {
		panic(err)
	}
	return h
}

// A backend opens a handle on a disk.
type backend func(*backingLog) storage

func correctBackend(d *backingLog) storage { return newHandle(d) }

func volatileBackend(*backingLog) storage { return newHandle(newBackingLog()) }

// methods is a Storage, each of whose methods can be replaced.
type methods struct {
	append func(context.Context, ...entry) error
	read   func(context.Context) ([]entry, error)
	clear  func(context.Context) error
}

func (m methods) Append(ctx context.Context, items ...entry) error { return m.append(ctx, items...) }
func (m methods) Read(ctx context.Context) ([]entry, error)        { return m.read(ctx) }
func (m methods) Clear(ctx context.Context) error                  { return m.clear(ctx) }

func breakStorage(change func(m *methods, s storage, d *backingLog)) backend {
	return func(d *backingLog) storage {
		s := correctBackend(d)
		m := methods{s.Append, s.Read, s.Clear}
		change(&m, s, d)
		return m
	}
}

func onAppend(f func(ctx context.Context, s storage, items []entry) error) backend {
	return breakStorage(func(m *methods, s storage, _ *backingLog) {
		m.append = func(ctx context.Context, items ...entry) error { return f(ctx, s, items) }
	})
}

func onRead(f func(items []entry, err error) ([]entry, error)) backend {
	return breakStorage(func(m *methods, s storage, _ *backingLog) {
		m.read = func(ctx context.Context) ([]entry, error) { return f(s.Read(ctx)) }
	})
}

// rawMethods is methods for a RawLog.
type rawMethods struct {
	*backingLog
	next    func(context.Context, cursor, int) (page, error)
	last    func(context.Context, int) (page, error)
	append  func(context.Context, cursor, decide) (cursor, error)
	replace func(context.Context, edit) error
}

func (m rawMethods) Next(ctx context.Context, from cursor, limit int) (page, error) {
	return m.next(ctx, from, limit)
}

func (m rawMethods) Append(ctx context.Context, from cursor, f decide) (cursor, error) {
	return m.append(ctx, from, f)
}
func (m rawMethods) Last(ctx context.Context, n int) (page, error) { return m.last(ctx, n) }
func (m rawMethods) Replace(ctx context.Context, e edit) error     { return m.replace(ctx, e) }

func breakRaw(change func(m *rawMethods, d *backingLog)) backend {
	return func(d *backingLog) storage {
		m := rawMethods{d, d.Next, d.Last, d.Append, d.Replace}
		change(&m, d)
		return newHandle(m)
	}
}

// brokenBackends lists a fault, the case that must catch it, and words of its report.
var brokenBackends = []struct {
	fault, caughtBy, report string
	backend                 backend
}{
	{"Clear does nothing", "Basics/Clear", "after Clear", breakStorage(func(m *methods, _ storage, _ *backingLog) {
		m.clear = func(context.Context) error { return nil }
	})},
	{"repeats are dropped", "Basics/KeepsOrderAndRepeats", "got 4 entries", onRead(func(items []entry, err error) ([]entry, error) {
		return slices.CompactFunc(items, isSameEntry), err
	})},
	{"nothing reaches the disk", "Durable/Reopen", "after reopening", volatileBackend},
	{"entries are written one by one", "AllOrNothing/InvalidEntry", "after a failed append", onAppend(func(ctx context.Context, s storage, items []entry) error {
		for _, e := range items {
			if err := s.Append(ctx, e); err != nil {
				return err
			}
		}
		return nil
	})},
	{"readers see part of a call", "AllOrNothing/ReadersSeeWholeCalls", "not whole", onRead(func(items []entry, err error) ([]entry, error) {
		return items[:max(0, len(items)-1)], err
	})},
	{"a cancelled append commits and fails", "AllOrNothing/CancelledBefore", "has it 1 times", onAppend(func(ctx context.Context, s storage, items []entry) error {
		return errors.Join(s.Append(context.WithoutCancel(ctx), items...), ctx.Err())
	})},
	{"a handle writes back its own copy", "Shared/ManyWriters", "one writer's entries", breakStorage(func(m *methods, s storage, _ *backingLog) {
		var mu sync.Mutex
		var own []entry
		m.append = func(ctx context.Context, items ...entry) error {
			mu.Lock()
			defer mu.Unlock()
			own = append(own, items...)
			return agentstorage.ResetEntries(ctx, s, own...)
		}
	})},
	{"the cache is never refreshed", "Fresh/AlternatingHandles", "append", breakStorage(func(m *methods, s storage, _ *backingLog) {
		first := sync.OnceValues(func() ([]entry, error) { return s.Read(context.Background()) })
		m.read = func(context.Context) ([]entry, error) { return first() }
	})},
	{"the cache trusts the length", "Fresh/SeesSameSizeReplacement", "refilled", breakStorage(cacheByLength)},
	{"results share the cache", "Owned/Results", "after changing", breakStorage(cacheByLength)},
	{"Append modifies its arguments", "Owned/Arguments", "the arguments", onAppend(func(ctx context.Context, s storage, items []entry) error {
		defer clear(items)
		return s.Append(ctx, items...)
	})},
	{"each Read fetches everything", "CheapToRepeat/RepeatedRead", "a repeated Read allocates", func(d *backingLog) storage { return uncached{newHandle(d), d} }},
	{"Append reads the log", "CheapToRepeat/AtAnyLength", "appending allocates", onAppend(func(ctx context.Context, s storage, items []entry) error {
		_, err := s.Read(ctx)
		return errors.Join(err, s.Append(ctx, items...))
	})},
	{"data passes through a map", "Faithful/RawJSON", "at index 0", onRead(func(items []entry, err error) ([]entry, error) {
		for i := range items {
			var v any
			if json.Unmarshal(items[i].Data, &v) == nil {
				items[i].Data, err = json.Marshal(v)
			}
		}
		return items, err
	})},
	{"corruption reads as empty", "HonestAboutDamage/IsReported", "Read of a corrupt log", onRead(func(items []entry, _ error) ([]entry, error) {
		return items, nil
	})},
	{"Append clears a corrupt log", "HonestAboutDamage/OnlyClearOverwrites", "Read after Append", breakStorage(func(m *methods, s storage, d *backingLog) {
		m.append = func(ctx context.Context, items ...entry) error {
			if d.isCorrupt {
				return errors.Join(s.Clear(ctx), s.Append(ctx, items...))
			}
			return s.Append(ctx, items...)
		}
	})},
	{"deep entries are dropped in silence", "Bounded/Depth", "nested too deeply", onAppend(func(ctx context.Context, s storage, items []entry) error {
		return s.Append(ctx, slices.DeleteFunc(items, func(e entry) bool { return bytes.HasPrefix(e.Data, []byte("[[")) })...)
	})},
	{"Last returns one too many", "Helpers/Tail", "got 1 entries, expected 0", breakRaw(func(m *rawMethods, d *backingLog) {
		m.last = func(ctx context.Context, n int) (page, error) { return d.Last(ctx, n+1) }
	})},
	{"Append ignores its cursor", "Cursors/AppendIf", "has passed", breakRaw(func(m *rawMethods, d *backingLog) {
		m.append = func(ctx context.Context, _ cursor, f decide) (cursor, error) {
			return d.Append(ctx, agentstorage.End, f)
		}
	})},
	{"a stale cursor means the start", "Cursors/Stale", "RawLog.Next from", breakRaw(func(m *rawMethods, d *backingLog) {
		m.next = func(ctx context.Context, from cursor, limit int) (page, error) {
			if p, err := d.Next(ctx, from, limit); err == nil {
				return p, nil
			}
			return d.Next(ctx, agentstorage.Start, limit)
		}
	})},
	{"Replace ignores Exact", "RawLog/Replace", "RawLog.Replace", breakRaw(func(m *rawMethods, d *backingLog) {
		m.replace = func(ctx context.Context, e edit) error {
			e.Exact = false
			return d.Replace(ctx, e)
		}
	})},
	{"Replace drops the entries after its cursor", "Conversations/RewriteKeepsConcurrentAppends", "after Rewrite", breakRaw(func(m *rawMethods, d *backingLog) {
		m.replace = func(ctx context.Context, e edit) error {
			last, err := d.Last(ctx, 0)
			e.At = last.End
			return errors.Join(err, d.Replace(ctx, e))
		}
	})},
	{"Before ignores its cursor", "Conversations/ReadBefore", "ReadBefore", func(d *backingLog) storage { return newHandle(tailOnlyReader{d}) }},
	{"ReadDuringReplace is not true", "Extensions/ReadDuringReplace", "Page.More", func(d *backingLog) storage { return newHandle(&exclusiveReplacer{backingLog: d}) }},
	{"Replace ignores Keep", "Model/Seed1", "after these calls", breakRaw(func(m *rawMethods, d *backingLog) {
		m.replace = func(ctx context.Context, e edit) error {
			e.Keep = 0
			return d.Replace(ctx, e)
		}
	})},
}

func cacheByLength(m *methods, s storage, _ *backingLog) {
	var cache []entry
	m.read = func(ctx context.Context) ([]entry, error) {
		items, err := s.Read(ctx)
		if len(items) != len(cache) {
			cache = items
		}
		return slices.Clone(cache), err
	}
}

type uncached struct {
	*agentstorage.Handle[entry]
	backingLog *backingLog
}

func (u uncached) Read(ctx context.Context) ([]entry, error) {
	p, err := u.backingLog.Next(ctx, agentstorage.Start, 0)
	items := make([]entry, len(p.Entries))
	for i, e := range p.Entries {
		err = errors.Join(err, json.Unmarshal(bytes.Clone(e), &items[i]))
	}
	return items, err
}

// A tailOnlyReader always reads backward from the end.
type tailOnlyReader struct{ *backingLog }

func (r tailOnlyReader) Before(ctx context.Context, _ cursor, n int) (page, cursor, error) {
	return r.RawLog.(agentstorage.BackwardReader).Before(ctx, agentstorage.End, n)
}

// An exclusiveReplacer reports ReadDuringReplace, but refuses such reads.
type exclusiveReplacer struct {
	*backingLog
	isReplacing bool
}

func (*exclusiveReplacer) Capabilities() agentstorage.Capabilities {
	return agentstorage.Capabilities{ReadDuringReplace: true}
}

func (r *exclusiveReplacer) Replace(ctx context.Context, e edit) error {
	r.isReplacing = true
	return r.backingLog.Replace(ctx, e)
}

func (r *exclusiveReplacer) Next(ctx context.Context, from cursor, limit int) (page, error) {
	p, err := r.backingLog.Next(ctx, from, limit)
	if more := p.More; more != nil {
		p.More = func(ctx context.Context) (page, error) {
			if r.isReplacing {
				return page{}, agentstorage.ErrLocked
			}
			return more(ctx)
		}
	}
	return p, err
}
