package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	gojson "github.com/goccy/go-json"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/postgrestest"
	"github.com/agentstorage/agentstorage/internal/testproc"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/postgres"
)

// startPostgres returns the URL of a server that fsyncs, and a pool with a connection for each of 64 goroutines.
func startPostgres(b *testing.B) (url string, pool *pgxpool.Pool) {
	url = postgrestest.Start(b, "fsync=on").URL
	pool = mustGet(pgxpool.New(ctx, url+"&pool_max_conns=66"))
	b.Cleanup(pool.Close)
	return url, pool
}

func openPostgresLog[T any](catalog *postgres.Catalog, id string) agentstorage.Log[T] {
	return mustGet(agentstorage.Typed[T](mustGet(catalog.OpenLog(id))))
}

func BenchmarkPostgresAppend(b *testing.B) {
	_, pool := startPostgres(b)
	catalog := mustGet(postgres.New(ctx, pool))
	b.Cleanup(func() { must(catalog.Close()) })
	newHistory := func() history[entry] {
		return wrapStorage[entry](openPostgresLog[entry](catalog, postgrestest.NewName()))
	}
	mustGet(pool.Exec(ctx, `CREATE TABLE messages (log bigint, seq bigint GENERATED ALWAYS AS IDENTITY, entry text, PRIMARY KEY (log, seq))`))
	insert := func() {
		mustGet(pool.Exec(ctx, `INSERT INTO messages (log, entry) VALUES (1, $1)`, mustGet(gojson.Marshal(getEntry()))))
	}
	compareCloseRounds(b, "PostgreSQL append", repeat(300, newHistory().newAppendCall(getEntry())),
		peer{"INSERT", within(1.4), repeat(300, insert)})
	compareRounds(b, "PostgreSQL append, 64 goroutines", repeatConcurrently(64, 50, newHistory().newAppendCall(getEntry())),
		peer{"INSERT", faster(3), repeatConcurrently(64, 50, insert)})
	compareRounds(b, "PostgreSQL append at 100,000", repeat(300, newHistory().prefill().newAppendCall(getEntry())),
		peer{"ours at 0", within(1.25), repeat(300, newHistory().newAppendCall(getEntry()))})

	snapshot := mustGet(pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}))
	defer func() { must(snapshot.Rollback(ctx)) }()
	mustGet(snapshot.Exec(ctx, `SELECT 1`))
	appendToAged := newHistory().newAppendCall(getEntry())
	repeat(10_000, appendToAged)()
	compareRounds(b, "PostgreSQL append, 10,000 commits after an open snapshot", repeat(300, appendToAged),
		peer{"INSERT", within(1.4), repeat(300, insert)})
}

// A postgresQueue is one way to keep jobs in PostgreSQL. Each claim is a commit
// of its own that returns one job.
type postgresQueue struct {
	claim   func()
	addJobs func([]itemstore.Draft)
	close   func()
}

func openPostgresQueue(kind string, pool *pgxpool.Pool) postgresQueue {
	switch kind {
	case "skip locked":
		return openSkipLockedQueue(pool)
	case "river":
		return openRiverQueue(pool)
	}
	catalog := mustGet(postgres.New(ctx, pool))
	store := mustGet(itemstore.New(ctx, openPostgresLog[itemstore.Record](catalog, "jobs")))
	return postgresQueue{
		claim:   newClaimCall(store),
		addJobs: func(drafts []itemstore.Draft) { createItems(store, drafts) },
		close:   func() { must(store.Close()); must(catalog.Close()) },
	}
}

// skipLockedSchema orders jobs by a column of its own. Ordered by id, the planner can pick
// the primary key and scan past every claimed job.
const skipLockedSchema = `
	CREATE TABLE jobs (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, position bigserial,
		type text, status text, title text, tags text[], data text, updated timestamptz);
	CREATE INDEX ON jobs (type, position) WHERE status = 'ready'`

func openSkipLockedQueue(pool *pgxpool.Pool) postgresQueue {
	return postgresQueue{
		claim: func() {
			var (
				item itemstore.Item
				data []byte
			)
			must(pool.QueryRow(ctx, `
				UPDATE jobs SET status = 'working', updated = now()
				WHERE id = (SELECT id FROM jobs WHERE type = 'job' AND status = 'ready' ORDER BY position LIMIT 1 FOR UPDATE SKIP LOCKED)
				RETURNING title, tags, data`).Scan(&item.Title, &item.Tags, &data))
		},
		addJobs: func(drafts []itemstore.Draft) {
			mustGet(pool.CopyFrom(ctx, pgx.Identifier{"jobs"}, []string{"type", "status", "title", "tags", "data"},
				pgx.CopyFromSlice(len(drafts), func(i int) ([]any, error) {
					d := drafts[i]
					return []any{d.Type, d.Status, d.Title, d.Tags, mustGet(json.Marshal(d.Data))}, nil
				})))
			mustGet(pool.Exec(ctx, `VACUUM ANALYZE jobs`))
		},
		close: func() {},
	}
}

type riverJob struct{ payload }

func (riverJob) Kind() string { return "job" }

// openRiverQueue claims with the driver call that River's own workers fetch with.
func openRiverQueue(pool *pgxpool.Pool) postgresQueue {
	driver := riverpgxv5.New(pool)
	client := mustGet(river.NewClient(driver, &river.Config{}))
	return postgresQueue{
		claim: func() {
			params := &riverdriver.JobGetAvailableParams{ClientID: "bench", MaxAttemptedBy: 100, MaxToLock: 1, Queue: river.QueueDefault}
			mustEqual(len(mustGet(driver.GetExecutor().JobGetAvailable(ctx, params)).Jobs), 1)
		},
		addJobs: func(drafts []itemstore.Draft) {
			params := make([]river.InsertManyParams, len(drafts))
			for i, draft := range drafts {
				params[i].Args = riverJob{draft.Data.(payload)}
			}
			mustGet(client.InsertManyFast(ctx, params))
			mustGet(pool.Exec(ctx, `VACUUM ANALYZE river_job`))
		},
		close: func() {},
	}
}

const (
	postgresBacklog            = 10_000
	postgresContentionDuration = 300 * time.Millisecond
)

// postgresClaimRole claims for a fixed time, and prints how often it did.
func postgresClaimRole(args []string) error {
	queue := openPostgresQueue(args[0], mustGet(pgxpool.New(context.Background(), args[1])))
	queue.claim() // connects and prepares
	measureHeap()
	fmt.Println("ready")
	testproc.AwaitGo()
	claimCount := 0
	for start := time.Now(); time.Since(start) < postgresContentionDuration; claimCount++ {
		queue.claim()
	}
	_, err := fmt.Println(claimCount)
	return err
}

// runClaimProcesses returns how many jobs each of eight processes claimed.
func runClaimProcesses(b *testing.B, kind, url string) (claimCounts []int) {
	var children []*testproc.Child
	for range 8 {
		children = append(children, testproc.Start(b, "postgres-claim", kind, url))
	}
	for _, child := range children {
		child.Line()
	}
	for _, child := range children {
		child.Go()
	}
	for _, child := range children {
		claimCounts = append(claimCounts, mustGet(strconv.Atoi(child.Wait()[0])))
	}
	return claimCounts
}

func BenchmarkPostgresClaim(b *testing.B) {
	url, pool := startPostgres(b)
	mustGet(pool.Exec(ctx, skipLockedSchema))
	mustGet(mustGet(rivermigrate.New(riverpgxv5.New(pool), nil)).Migrate(ctx, rivermigrate.DirectionUp, nil))
	queues, shareRatios := map[string]postgresQueue{}, map[string][]float64{}
	for _, kind := range []string{"ours", "skip locked", "river"} {
		queues[kind] = openPostgresQueue(kind, pool)
		queues[kind].addJobs(generateJobs(postgresBacklog, "ready"))
		b.Cleanup(queues[kind].close)
	}
	compareKinds := func(title string, target goal, newRound func(kind string) round) {
		compareRounds(b, title, newRound("ours"), peer{"SKIP LOCKED", target, newRound("skip locked")}, peer{"River", reported, newRound("river")})
	}
	claimConcurrently := func(goroutineCount, callCount int) func(string) round {
		return func(kind string) round {
			refill := func() { queues[kind].addJobs(generateJobs(goroutineCount*callCount, "ready")) }
			return repeatConcurrently(goroutineCount, callCount, queues[kind].claim).withSetup(refill)
		}
	}
	compareKinds("PostgreSQL claim", level, claimConcurrently(1, 200))
	compareKinds("PostgreSQL claim, 16 goroutines", faster(4), claimConcurrently(16, 50))
	compareKinds("PostgreSQL claim, 8 processes", reported, func(kind string) round {
		return func() time.Duration {
			claimCounts, total := runClaimProcesses(b, kind, url), 0
			for _, count := range claimCounts {
				total += count
			}
			shareRatios[kind] = append(shareRatios[kind], float64(slices.Max(claimCounts))/float64(slices.Min(claimCounts)))
			queues[kind].addJobs(generateJobs(total, "ready"))
			return postgresContentionDuration / time.Duration(total)
		}
	})
	if len(shareRatios["skip locked"]) > 0 {
		table = append(table, row{"their largest share over the least", formatNumber(median(shareRatios["ours"])) + "×",
			"SKIP LOCKED", formatNumber(median(shareRatios["skip locked"])) + "×", "", ""})
	}
}
