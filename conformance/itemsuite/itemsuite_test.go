package itemsuite_test

import (
	"context"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/conformance"
	"github.com/agentstorage/agentstorage/conformance/itemsuite"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/mem"
)

type storage = agentstorage.Storage[itemstore.Record]

type neverClears struct{ storage }

func (neverClears) Clear(context.Context) error { return nil }

type keepsFirstOnly struct{ storage }

func (s keepsFirstOnly) Append(ctx context.Context, records ...itemstore.Record) error {
	return s.storage.Append(ctx, records[0])
}

// Each backend comes with a case that must fail on it. The item store's own
// tests run the suite on the correct ones.
var brokenBackends = map[string]struct {
	failingCase string
	open        func(shared storage) storage
}{
	"handles share nothing": {"Items/Create_GetAndDelete", func(storage) storage { return mem.New[itemstore.Record]() }},
	"Clear does nothing":    {"Concurrency/Reset", func(s storage) storage { return neverClears{s} }},
	"Append is not atomic":  {"Bulk/Batch_LargerThanRecord", func(s storage) storage { return keepsFirstOnly{s} }},
}

func TestRun_CatchesBrokenBackends(t *testing.T) {
	const variable = "ITEMSUITE_BROKEN"
	if b, ok := brokenBackends[os.Getenv(variable)]; ok {
		itemsuite.Run(t, func(*testing.T) conformance.Opener[itemstore.Record] {
			shared := mem.New[itemstore.Record]()
			return func() (storage, error) { return b.open(shared), nil }
		})
		return
	}
	for name, b := range brokenBackends {
		only := t.Name() + "/" + b.failingCase
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run", only)
		cmd.Env = append(os.Environ(), variable+"="+name)
		out, err := cmd.CombinedOutput()
		require.Error(t, err, name)
		require.Contains(t, string(out), "--- FAIL: "+only, name)
	}
}
