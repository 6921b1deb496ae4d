package catalogsuite_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/conformance/catalogsuite"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/mem"
)

// A brokenCatalog has one fault, named by the case that must detect it.
type brokenCatalog struct {
	driver.Catalog
	failingCase string
}

func (c brokenCatalog) OpenLog(id string) (agentstorage.RawLog, error) {
	if c.failingCase == "IDsAreDistinct" {
		id = strings.ToLower(id)
	}
	return c.Catalog.OpenLog(id)
}

func (c brokenCatalog) List(ctx context.Context, query driver.Query) ([]driver.Info, error) {
	if c.failingCase == "ListPages" && query.After != nil {
		query.After = &driver.Info{ID: "\xff", Modified: query.After.Modified} // skips logs with equal times
	}
	return c.Catalog.List(ctx, query)
}

func (c brokenCatalog) UpdateInfo(ctx context.Context, id string, update func(driver.Info) (driver.Info, error)) error {
	return c.Catalog.UpdateInfo(ctx, id, func(info driver.Info) (driver.Info, error) {
		info, err := update(info)
		var decoded any
		if c.failingCase == "UpdateInfoCreatesLog" && json.Unmarshal(info.Metadata, &decoded) == nil {
			info.Metadata, err = json.Marshal(decoded)
		}
		return info, err
	})
}

func (c brokenCatalog) Remove(ctx context.Context, id string, idleSince time.Time) (bool, error) {
	if c.failingCase == "RemoveIfIdle" {
		idleSince = time.Time{}
	}
	return c.Catalog.Remove(ctx, id, idleSince)
}

func TestRun_BrokenCatalogsFail(t *testing.T) {
	const caseVariable = "CATALOGSUITE_FAILING_CASE"
	if failingCase := os.Getenv(caseVariable); failingCase != "" {
		catalogsuite.Run(t, func(*testing.T) catalogsuite.Opener {
			return func() (driver.Catalog, error) { return brokenCatalog{mem.NewCatalog(), failingCase}, nil }
		}, catalogsuite.SameCatalog())
		return
	}
	for _, failingCase := range []string{"IDsAreDistinct", "ListPages", "UpdateInfoCreatesLog", "RemoveIfIdle"} {
		name := t.Name() + "/" + failingCase
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+name)
		child.Env = append(os.Environ(), caseVariable+"="+failingCase)
		output, err := child.CombinedOutput()
		require.Error(t, err)
		assert.Contains(t, string(output), "--- FAIL: "+name)
	}
}

// An exclusiveCatalog releases its lock on Close, and keeps its data.
type exclusiveCatalog struct {
	driver.Catalog
	lock *sync.Mutex
}

func (c exclusiveCatalog) Close() error {
	c.lock.Unlock()
	return nil
}

func TestRun_OneCatalogAtATime(t *testing.T) {
	var caseCount, openCount int
	catalogsuite.Run(t, func(*testing.T) catalogsuite.Opener {
		caseCount++
		catalog := exclusiveCatalog{mem.NewCatalog(), &sync.Mutex{}}
		return func() (driver.Catalog, error) {
			openCount++
			if !catalog.lock.TryLock() {
				return nil, agentstorage.ErrLocked
			}
			return catalog, nil
		}
	}, catalogsuite.OneCatalogAtATime())
	assert.Greater(t, openCount, caseCount, "the suite must still reopen the catalog")
}
