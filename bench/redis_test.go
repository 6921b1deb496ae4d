package bench

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/internal/testproc"
	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/rediskv"

	gojson "github.com/goccy/go-json"
)

// redisClaimsPerRound is shared equally among the processes.
const redisClaimsPerRound = 640

func openRedisItems(backend *rediskv.Backend, prefix string) *itemstore.Store {
	return mustGet(itemstore.New(ctx, mustGet(kv.New[itemstore.Record](backend, kv.Prefix(prefix)))))
}

// redisClaimRole takes a kind, a URL, a prefix and the number of claims to make.
func redisClaimRole(args []string) error {
	kind, url, prefix := args[0], args[1], args[2]
	var claim func()
	if kind == "ours" {
		claim = newClaimCall(openRedisItems(mustGet(rediskv.Open(ctx, url)), prefix))
	} else {
		client := redis.NewClient(mustGet(redis.ParseURL(url)))
		must(client.Ping(ctx).Err())
		claim = func() {
			var draft itemstore.Draft
			must(gojson.Unmarshal(mustGet(client.LMove(ctx, prefix, prefix+":working", "LEFT", "RIGHT").Bytes()), &draft))
		}
	}
	fmt.Println("ready")
	testproc.AwaitGo()
	for range mustGet(strconv.Atoi(args[3])) {
		claim()
	}
	_, err := fmt.Println("done")
	return err
}

// newRedisClaimRound times claims of new jobs, through an item store or a list.
func newRedisClaimRound(b *testing.B, server *redistest.Server, kind string, processCount int) round {
	client, jobs := server.Client(), generateJobs(redisClaimsPerRound, "ready")
	return func() time.Duration {
		server.Run("FLUSHALL")
		if kind == "ours" {
			store := openRedisItems(rediskv.New(client), "jobs")
			createItems(store, jobs)
			must(store.Close())
		} else {
			for _, job := range jobs {
				must(client.RPush(ctx, "jobs", mustGet(gojson.Marshal(job))).Err())
			}
		}
		children := make([]*testproc.Child, processCount)
		for i := range children {
			children[i] = testproc.Start(b, "redis-claim", kind, server.URL, "jobs", strconv.Itoa(redisClaimsPerRound/processCount))
		}
		for _, child := range children {
			child.Line()
		}
		start := time.Now()
		for _, child := range children {
			child.Go()
		}
		for _, child := range children {
			mustEqual(child.Line(), "done")
		}
		elapsed := time.Since(start)
		for _, child := range children {
			child.Wait()
		}
		return elapsed / redisClaimsPerRound
	}
}

func BenchmarkRedisClaims(b *testing.B) {
	server := redistest.StartReal(b)
	compareRounds(b, "Redis claim, 4 processes", newRedisClaimRound(b, server, "ours", 4),
		peer{"LMOVE, which has no filter or lease", reported, newRedisClaimRound(b, server, "list", 4)})
	compareRounds(b, "Redis claim, 32 processes", newRedisClaimRound(b, server, "ours", 32),
		peer{"ours from 4", reported, newRedisClaimRound(b, server, "ours", 4)})
}

func BenchmarkRedisReplica(b *testing.B) {
	client := redistest.StartPair(b).Primary.Client()
	pushAndWait := func() {
		pipeline := client.Pipeline()
		pipeline.RPush(ctx, "list", mustGet(gojson.Marshal(getEntry())))
		ackCount := pipeline.Do(ctx, "wait", 1, 3000)
		mustGet(pipeline.Exec(ctx))
		mustEqual(mustGet(ackCount.Int()), 1)
	}
	compareRounds(b, "Redis append with a replica", repeat(500, kvHistory(b, rediskv.New(client), "a").newAppendCall(getEntry())),
		peer{"RPUSH and WAIT, pipelined", within(1.5), repeat(500, pushAndWait)})
}
