package kvtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/internal/layout"
	"github.com/agentstorage/agentstorage/mem"
)

// Layout checks what depends on the stored keys: alternating writes with Apeira,
// rewrites that are staged, and catalogs.
func Layout(t *testing.T, backend kv.Backend) {
	t.Run("Apeira", func(t *testing.T) { checkApeiraLayout(t, backend) })
	t.Run("Staging", func(t *testing.T) { checkStaging(t, backend) })
	if backend, ok := backend.(kv.Atomic); ok {
		t.Run("Catalog", func(t *testing.T) { checkCatalog(t, backend) })
	}
}

func checkApeiraLayout(t *testing.T, backend kv.Backend) {
	ctx, prefix := t.Context(), Prefix()
	setValue := func(key, value string) { require.NoError(t, backend.SetItem(ctx, key, []byte(value))) }
	log := Strings(t, backend, kv.Prefix(prefix), kv.SegmentSize(3))
	setValue(layout.Segment(prefix, 1), "\ufeff[\n  \"a\"\n]\n")
	setValue(prefix+layout.Head, "1")
	Holds(t, log, "a")
	require.NoError(t, log.Append(ctx, "b"))
	Holds(t, log, "a", "b")
	setValue(layout.Segment(prefix, 1), `["a","b","c"]`)
	setValue(layout.Segment(prefix, 2), `["d"]`)
	setValue(prefix+layout.Head, "2")
	require.NoError(t, log.Append(ctx, "e"))
	Holds(t, log, "a", "b", "c", "d", "e")
	value, _, err := backend.GetItem(ctx, layout.Segment(prefix, 2))
	require.NoError(t, err)
	require.Equal(t, `["d","e"]`, string(value))
	setValue(layout.Segment(prefix, 2), `["d","e","f"]`)
	Holds(t, log, "a", "b", "c", "d", "e", "f")

	for _, key := range []string{layout.Segment(prefix, 1), layout.Segment(prefix, 2), prefix + layout.Head} {
		require.NoError(t, backend.RemoveItem(ctx, key))
	}
	Holds(t, log)
	require.NoError(t, log.Append(ctx, "g"))
	Holds(t, log, "g")
	setValue(layout.Segment(prefix, 1), `["h"]`)
	Holds(t, log, "h")
}

func checkStaging(t *testing.T, backend kv.Backend) {
	ctx, prefix := t.Context(), Prefix()
	var expected []string
	for i := range 50 {
		expected = append(expected, fmt.Sprint(i, strings.Repeat("x", 100<<10)))
	}
	source, destination := mem.New[string](), Strings(t, backend, kv.Prefix(prefix), kv.SegmentSize(7))
	require.NoError(t, source.Append(ctx, expected...))
	checkDestination := func() {
		actual, err := destination.Read(ctx)
		require.NoError(t, err)
		require.True(t, slices.Equal(expected, actual))
		for _, key := range []string{prefix + layout.Staging, layout.StagedSegment(prefix, 1)} {
			_, found, err := backend.GetItem(ctx, key)
			require.NoError(t, err)
			require.False(t, found, key)
		}
	}
	require.NoError(t, agentstorage.Copy(ctx, destination, source))
	checkDestination()
	log, ok := destination.(agentstorage.Log[string])
	if !ok {
		return
	}
	require.NoError(t, agentstorage.Compact(ctx, destination, agentstorage.Start, "first"))
	expected = slices.Insert(expected, 0, "first")
	checkDestination()
	sourceErr := errors.New("the source failed")
	require.ErrorIs(t, log.Raw().Replace(ctx, agentstorage.Edit{Clear: true, With: func(yield func(json.RawMessage, error) bool) {
		for _, text := range expected {
			if !yield([]byte(`"`+text+`"`), nil) {
				return
			}
		}
		yield(nil, sourceErr)
	}}), sourceErr)
	checkDestination()
}

func checkCatalog(t *testing.T, backend kv.Atomic) {
	ctx, prefix := t.Context(), Prefix()
	catalog, err := kv.NewCatalog[string](backend, kv.Prefix(prefix))
	require.NoError(t, err)
	inner, err := kv.NewCatalog[string](backend, kv.Prefix(prefix+":x"))
	require.NoError(t, err)
	openLog := func(catalog *kv.Catalog[string], name string) agentstorage.Storage[string] {
		log, err := catalog.Log(name)
		require.NoError(t, err)
		return log
	}
	listNames := func(prefix string) (names []string, latest time.Time) {
		for info, err := range catalog.List(ctx, prefix) {
			require.NoError(t, err)
			if names = append(names, info.Name); info.Modified.After(latest) {
				latest = info.Modified
			}
		}
		return names, latest
	}
	removeLog := func(name string, idleSince time.Time) bool {
		removed, err := catalog.Remove(ctx, name, idleSince)
		require.NoError(t, err)
		return removed
	}
	names := []string{"../x", "X/y", "x%3Ay", "x*", "x/y", "x:y", "x_y", "{x}", "}{"}
	require.NoError(t, openLog(inner, "y").Append(ctx, "inner"))
	for _, name := range names {
		require.NoError(t, openLog(catalog, name).Append(ctx, name))
	}
	actual, latest := listNames("")
	require.Equal(t, names, actual)
	actual, _ = listNames("x*")
	require.Equal(t, []string{"x*"}, actual)

	require.False(t, removeLog("}{", latest), "it was written at that time")
	require.NoError(t, backend.SetItem(ctx, layout.Segment(prefix+":x_y", 1), []byte(`["x_y","Apeira's"]`)))
	require.False(t, removeLog("x_y", time.Now()), "nobody knows when Apeira wrote")
	Holds(t, openLog(catalog, "x_y"), "x_y", "Apeira's")
	require.NoError(t, openLog(catalog, "x_y").Clear(ctx))
	for _, name := range names {
		if name != "x_y" {
			Holds(t, openLog(catalog, name), name)
		}
		require.True(t, removeLog(name, time.Now().Add(time.Hour)), name)
		require.False(t, removeLog(name, time.Time{}), name)
		exists, err := catalog.Exists(ctx, name)
		require.NoError(t, err)
		require.False(t, exists, name)
	}
	actual, _ = listNames("")
	require.Empty(t, actual)
	Holds(t, openLog(inner, "y"), "inner")
	_, err = inner.Remove(ctx, "y", time.Time{})
	require.NoError(t, err)

	// An append that commits after the log was found idle must survive.
	require.NoError(t, openLog(catalog, "busy").Append(ctx, "a"))
	conflicting, err := kv.NewCatalog[string](&conflictingBackend{backend, func() { require.NoError(t, openLog(catalog, "busy").Append(ctx, "b")) }}, kv.Prefix(prefix))
	require.NoError(t, err)
	_, latest = listNames("")
	for !time.Now().After(latest.Add(time.Microsecond)) {
		continue
	}
	removed, err := conflicting.Remove(ctx, "busy", latest.Add(time.Microsecond))
	require.NoError(t, err)
	require.False(t, removed)
	Holds(t, openLog(catalog, "busy"), "a", "b")
	require.True(t, removeLog("busy", time.Time{}))
}

// A conflictingBackend runs another writer before each Write.
type conflictingBackend struct {
	kv.Atomic
	otherWrite func()
}

func (o *conflictingBackend) Write(ctx context.Context, w kv.Write) (bool, error) {
	o.otherWrite()
	return o.Atomic.Write(ctx, w)
}

// Golden checks the log in the adapters' testdata, and that it accepts appends.
func Golden(t *testing.T, backend kv.Atomic) {
	catalog, err := kv.NewCatalog[string](backend, kv.Prefix("chats"), kv.SegmentSize(2))
	require.NoError(t, err)
	log, err := catalog.Log("user:7")
	require.NoError(t, err)
	expected := []string{"a", "東京", strings.Repeat("long", 1100)}
	Holds(t, log, expected...)
	var infos []kv.Info
	for info, err := range catalog.List(t.Context(), "") {
		require.NoError(t, err)
		infos = append(infos, info)
	}
	require.Len(t, infos, 1)
	require.Equal(t, "user:7", infos[0].Name)
	require.Equal(t, 2027, infos[0].Modified.Year())
	require.NoError(t, log.Append(t.Context(), "z"))
	Holds(t, log, append(expected, "z")...)
}
