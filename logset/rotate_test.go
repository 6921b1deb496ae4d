package logset_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/encrypt"
	"github.com/agentstorage/agentstorage/logset"
)

// A removingCatalog removes the log just before or just after the first UpdateInfo.
type removingCatalog struct {
	driver.Catalog
	removesBefore bool
	hasRemoved    bool
}

func (c *removingCatalog) UpdateInfo(ctx context.Context, id string, update func(driver.Info) (driver.Info, error)) error {
	if c.hasRemoved {
		return c.Catalog.UpdateInfo(ctx, id, update)
	}
	c.hasRemoved = true
	if !c.removesBefore {
		if err := c.Catalog.UpdateInfo(ctx, id, update); err != nil {
			return err
		}
	}
	waitForClockTick()
	if _, err := c.Remove(ctx, id, time.Time{}); err != nil || !c.removesBefore {
		return err
	}
	return c.Catalog.UpdateInfo(ctx, id, update)
}

func TestRotateKeys_DoesNotRecreateRemovedLog(t *testing.T) {
	runOnBackends(t, persistentBackends, func(t *testing.T, location testLocation) {
		ctx, oldKey := t.Context(), encrypt.GenerateKey()
		parsed, err := driver.Parse(location.url, driver.KindSet)
		require.NoError(t, err)
		catalog, err := parsed.OpenCatalog(ctx, driver.DefaultOptions())
		require.NoError(t, err)
		defer catalog.Close()
		writer, err := logset.New[int](catalog, withKeys(t, oldKey))
		require.NoError(t, err)
		for _, removesBefore := range []bool{true, false} {
			appendItems(t, writer, "a", 1)
			require.NoError(t, catalog.UpdateInfo(ctx, "a", func(info driver.Info) (driver.Info, error) {
				info.Modified = info.Modified.Add(-time.Hour) // so that the rotation restores it
				return info, nil
			}))
			set, err := logset.New[int](&removingCatalog{Catalog: catalog, removesBefore: removesBefore}, withKeys(t, encrypt.GenerateKey(), oldKey))
			require.NoError(t, err)
			_, err = set.RotateKeys(ctx)
			require.NoError(t, err)
			require.Empty(t, listIDs(t, set, ""), "removesBefore: %v", removesBefore)
		}
	})
}
