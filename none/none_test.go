package none_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/conformance"
	"github.com/agentstorage/agentstorage/none"
)

func TestConformance(t *testing.T) {
	conformance.Run(t, func(*testing.T) conformance.Opener[agentstorage.Entry] {
		return func() (agentstorage.Storage[agentstorage.Entry], error) { return none.New[agentstorage.Entry](), nil }
	}, conformance.Discards())
}

func TestStorage_CanceledContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	s := none.New[int]()
	assert.ErrorIs(t, s.Append(ctx, 1), context.Canceled)
	assert.ErrorIs(t, s.Clear(ctx), context.Canceled)
	_, err := s.Read(ctx)
	assert.ErrorIs(t, err, context.Canceled)
}

func Example() {
	ctx := context.Background()
	history := none.New[string]()
	if err := history.Append(ctx, "forgotten"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(history.Read(ctx))
	// Output: [] <nil>
}
