package keycheck_test

import (
	"context"
	"encoding/json"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/keycheck"
	"github.com/agentstorage/agentstorage/mem"
)

// A lockedCatalog has logs whose reads wait until their context ends.
type lockedCatalog struct{ driver.Catalog }

func (lockedCatalog) OpenLog(string) (agentstorage.RawLog, error) { return lockedLog{}, nil }

type lockedLog struct{ agentstorage.RawLog }

func (lockedLog) Last(ctx context.Context, _ int) (agentstorage.Page, error) {
	<-ctx.Done()
	return agentstorage.Page{}, ctx.Err()
}

func TestRequireMatchingKey_SkipsLockedLogs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		catalog := lockedCatalog{mem.NewCatalog()}
		createLog := func(id string, metadata json.RawMessage) {
			require.NoError(t, catalog.UpdateInfo(t.Context(), id, func(info driver.Info) (driver.Info, error) {
				info.Metadata = metadata
				return info, nil
			}))
		}
		createLog("locked", nil)
		require.NoError(t, keycheck.Writer{}.RequireMatchingKey(t.Context(), catalog, "new"))
		createLog("titled", json.RawMessage(`"$agentstorage-encrypted:v1"`))
		require.ErrorIs(t, keycheck.Writer{}.RequireMatchingKey(t.Context(), catalog, "new"), agentstorage.ErrEncrypted)
	})
}
