package mem_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/conformance"
	"github.com/agentstorage/agentstorage/mem"
)

func newOpener[TB testing.TB](TB) conformance.Opener[agentstorage.Entry] {
	s := mem.New[agentstorage.Entry]()
	return func() (agentstorage.Storage[agentstorage.Entry], error) { return s, nil }
}

func TestConformance(t *testing.T) {
	conformance.Run(t, newOpener, conformance.RequireLog(), conformance.RequireExtensions(), conformance.SameHandle(), conformance.LargeEntries())
}

func Benchmark(b *testing.B) { conformance.Benchmark(b, newOpener, conformance.SameHandle()) }

func TestNew_Options(t *testing.T) {
	s := mem.New[string](agentstorage.MaxEntrySize(5))
	assert.NoError(t, s.Append(t.Context(), "abc"))
	assert.ErrorIs(t, s.Append(t.Context(), "abcd"), agentstorage.ErrTooLarge)
	assert.Panics(t, func() { mem.New[string](agentstorage.MaxEntrySize(0)) })
}

func TestAppend_LockTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := mem.New[int]()
		_, err := s.Raw().Append(t.Context(), agentstorage.End, func(agentstorage.Page) ([]json.RawMessage, error) {
			return nil, s.Append(t.Context(), 1)
		})
		assert.ErrorIs(t, err, agentstorage.ErrLocked)
	})
}

func Example() {
	ctx := context.Background()
	history := mem.New[string]()
	if err := history.Append(ctx, "hello", "world"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(history.Read(ctx))
	// Output: [hello world] <nil>
}
