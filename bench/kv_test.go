package bench

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/boltkv"
	"github.com/agentstorage/agentstorage/kv/rediskv"
)

func kvHistory(b *testing.B, backend kv.Backend, prefix string) history[entry] {
	log := mustGet(kv.New[entry](backend, kv.Prefix(prefix)))
	b.Cleanup(func() { must(log.Clear(ctx)) })
	return wrapStorage(log)
}

// prefill is a history that has many entries already.
func (h history[T]) prefill() history[T] {
	batch := generateEntries[T](1000, kib)
	for range standardItemCount / len(batch) {
		h.add(batch...)
	}
	return h
}

func BenchmarkBolt(b *testing.B) {
	fresh := func() history[entry] {
		db := mustGet(boltkv.Open(tempPath(b, "log.db")))
		b.Cleanup(func() { must(db.Close()) })
		return kvHistory(b, db, "log")
	}
	compareRounds(b, "bbolt append", repeat(300, fresh().newAppendCall(getEntry())),
		peer{"Update, a key an entry", within(1.3), repeat(300, boltAppend(b, getEntry(), 1))})
	compareRounds(b, "bbolt append at 100,000", repeat(300, fresh().prefill().newAppendCall(getEntry())),
		peer{"ours at 0", within(1.25), repeat(300, fresh().newAppendCall(getEntry()))})
	compareCloseRounds(b, "bbolt append, 64 goroutines", repeatConcurrently(64, 200, fresh().newAppendCall(getEntry())),
		peer{"Batch of 64", level, repeatConcurrently(64, 200, boltAppend(b, getEntry(), 64))})
}

func BenchmarkRedis(b *testing.B) {
	server := redistest.StartReal(b)
	backend, client := mustGet(rediskv.Open(ctx, "redis://"+server.Addr)), newPooledClient(b, server)
	b.Cleanup(func() { must(backend.Close()) })
	compareCloseRounds(b, "Redis append", repeat(1000, kvHistory(b, backend, "a").newAppendCall(getEntry())),
		peer{"RPUSH", within(1.5), repeat(1000, redisHistory[entry](b, client, "a").newAppendCall(getEntry()))})
	compareRounds(b, "Redis append at 100,000", repeat(1000, kvHistory(b, backend, "b").prefill().newAppendCall(getEntry())),
		peer{"ours at 0", within(1.25), repeat(1000, kvHistory(b, backend, "c").newAppendCall(getEntry()))})
	compareRounds(b, "Redis append, 64 goroutines", repeatConcurrently(64, 300, kvHistory(b, backend, "d").newAppendCall(getEntry())),
		peer{"RPUSH", faster(2), repeatConcurrently(64, 300, redisHistory[entry](b, client, "d").newAppendCall(getEntry()))})
	past := generateEntries[entry](2000, kib)
	compareRounds(b, "Redis agent turn", kvHistory(b, backend, "e").newTurnRound(20, past),
		peer{"RPUSH, LRANGE, goccy", faster(3), redisHistory[entry](b, client, "e").newTurnRound(20, past)})
}

// newPooledClient returns a client with a connection for each of 64 goroutines.
func newPooledClient(b *testing.B, server *redistest.Server) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: server.Addr, PoolSize: 64})
	b.Cleanup(func() { must(client.Close()) })
	return client
}
