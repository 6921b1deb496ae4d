package browser_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/syncutil"
	"github.com/agentstorage/agentstorage/internal/webtest"
	"github.com/agentstorage/agentstorage/logset"
	"github.com/agentstorage/agentstorage/logset/browser"
	"github.com/agentstorage/agentstorage/mem"
)

// A slowCatalog takes ten seconds, one scan at a time, to scan each log.
type slowCatalog struct {
	driver.Catalog
	scanning  syncutil.Mutex
	scanCount atomic.Int64
}

func (c *slowCatalog) OpenLog(id string) (agentstorage.RawLog, error) {
	log, err := c.Catalog.OpenLog(id)
	return slowLog{log, log.(agentstorage.BackwardReader), c}, err
}

type slowLog struct {
	agentstorage.RawLog
	agentstorage.BackwardReader
	catalog *slowCatalog
}

func (l slowLog) Next(ctx context.Context, from agentstorage.Cursor, limit int) (agentstorage.Page, error) {
	if isScan := limit >= 1<<20; isScan {
		if err := l.catalog.scanning.Lock(ctx); err != nil {
			return agentstorage.Page{}, err
		}
		defer l.catalog.scanning.Unlock()
		if err := syncutil.Sleep(ctx, 10*time.Second); err != nil {
			return agentstorage.Page{}, err
		}
		l.catalog.scanCount.Add(1)
	}
	return l.RawLog.Next(ctx, from, limit)
}

func newSlowClient(t *testing.T, logCount int) (*webtest.Client, *slowCatalog) {
	catalog := &slowCatalog{Catalog: mem.NewCatalog()}
	set, err := logset.New[map[string]string](catalog)
	require.NoError(t, err)
	for i := range logCount {
		log, err := set.Log(fmt.Sprint(i))
		require.NoError(t, err)
		require.NoError(t, log.Append(t.Context(), map[string]string{"role": "user", "content": "backup"}))
	}
	return newClient(t, browser.Set("chats", set)), catalog
}

// pollUntilDone repeats a search, and returns its result and the progress pages' text.
func pollUntilDone(client *webtest.Client, target string) (result webtest.Page, progress string) {
	for {
		result = client.RequireOK(target)
		if !strings.Contains(result.Markup(), "aria-busy") {
			return result, progress
		}
		progress += result.Text()
	}
}

func TestSearch_ReportsProgressAndScansOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, catalog := newSlowClient(t, 3)
		result, progress := pollUntilDone(client, "/logs?q=backup")
		result.RequireText("3 matches")
		assert.Contains(t, progress, "2 of 3 conversations")
		client.RequireOK("/logs?q=backup").RequireText("3 matches")
		assert.EqualValues(t, 3, catalog.scanCount.Load())
	})
}

func TestSearch_StopsAtTimeLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := newSlowClient(t, 20)
		result, _ := pollUntilDone(client, "/logs?q=backup")
		result.RequireText("stopped at its time limit", "of 20 conversations", "matches")
	})
}

func TestSearch_CancelsAbandonedScan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, catalog := newSlowClient(t, 4)
		client.RequireOK("/logs?q=back")
		pollUntilDone(client, "/logs?q=backup&prefix=missing")
		time.Sleep(time.Minute)
		assert.EqualValues(t, 1, catalog.scanCount.Load())
	})
}
