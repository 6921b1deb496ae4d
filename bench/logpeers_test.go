package bench

import (
	"bufio"
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	gojson "github.com/goccy/go-json"
	"github.com/gofrs/flock"
	_ "github.com/mattn/go-sqlite3"
	"github.com/redis/go-redis/v9"
	"github.com/tidwall/wal"
	"go.etcd.io/bbolt"

	"github.com/agentstorage/agentstorage"
)

// A history is a log as its peer's users would write it, with T encoded and decoded.
type history[T any] struct {
	add  func(items ...T)
	read func() []T
}

type library struct {
	marshal   func(any) ([]byte, error)
	unmarshal func([]byte, any) error
}

var (
	standard = library{json.Marshal, json.Unmarshal}
	goccy    = library{gojson.Marshal, gojson.Unmarshal}
)

func wrapStorage[T any](s agentstorage.Storage[T]) history[T] {
	return history[T]{
		add:  func(items ...T) { must(s.Append(ctx, items...)) },
		read: func() []T { return mustGet(s.Read(ctx)) },
	}
}

func appendDecoded[T any](all []T, lib library, text []byte) []T {
	var zero T
	all = append(all, zero)
	must(lib.unmarshal(text, &all[len(all)-1]))
	return all
}

const appendFlag = os.O_WRONLY | os.O_APPEND | os.O_CREATE

func bareFile(b *testing.B) *os.File {
	f := mustGet(os.OpenFile(tempPath(b, "bare.jsonl"), appendFlag, 0o600))
	b.Cleanup(func() { must(f.Close()) })
	return f
}

// bareAppend is the floor: encode, write and fsync, on a file that stays open.
func bareAppend[T any](b *testing.B, item T, lib library) func() {
	f := bareFile(b)
	return func() {
		mustGet(f.Write(append(mustGet(lib.marshal(item)), '\n')))
		must(f.Sync())
	}
}

func lockedAppend[T any](f *os.File, item T, sync bool) func() {
	lock := flock.New(f.Name() + ".lock")
	return func() {
		line := append(mustGet(gojson.Marshal(item)), '\n')
		must(lock.Lock())
		mustGet(f.Write(line))
		if sync {
			must(f.Sync())
		}
		must(lock.Unlock())
	}
}

func bareRead[T any](path string, lib library) (all []T) {
	f := mustGet(os.Open(path))
	defer f.Close()
	lines := bufio.NewScanner(f)
	lines.Buffer(make([]byte, 1<<20), 64<<20)
	for lines.Scan() {
		all = appendDecoded(all, lib, lines.Bytes())
	}
	must(lines.Err())
	return all
}

// bareReplace is the floor for a format that is rewritten whole: it durably
// replaces a file with bytes that are ready, and as many as those at like.
func bareReplace(b *testing.B, like string, n int) round {
	path := tempPath(b, "bare.json")
	var content []byte
	replace := repeat(n, func() {
		f := mustGet(os.Create(path + ".new"))
		mustGet(f.Write(content))
		must(f.Sync())
		must(f.Close())
		must(os.Rename(f.Name(), path))
		dir := mustGet(os.Open(filepath.Dir(path)))
		must(dir.Sync())
		must(dir.Close())
	})
	return replace.withSetup(func() { content = mustGet(os.ReadFile(like)) })
}

func walHistory[T any](b *testing.B, lib library) history[T] {
	log := mustGet(wal.Open(b.TempDir(), &wal.Options{NoCopy: true, SegmentCacheSize: 64}))
	b.Cleanup(func() { must(log.Close()) })
	var last uint64
	var batch wal.Batch
	return history[T]{
		add: func(items ...T) {
			for _, item := range items {
				last++
				batch.Write(last, mustGet(lib.marshal(item)))
			}
			must(log.WriteBatch(&batch))
		},
		read: func() []T {
			all := make([]T, 0, last)
			for i := range last {
				all = appendDecoded(all, lib, mustGet(log.Read(i+1)))
			}
			return all
		},
	}
}

// openSQLite uses one connection, which queues writers better than SQLite's lock does.
func openSQLite(path, synchronous string) *sql.DB {
	db := mustGet(sql.Open("sqlite3", "file:"+path+"?_journal_mode=WAL&_busy_timeout=60000&_cache_size=-262144&_synchronous="+synchronous))
	db.SetMaxOpenConns(1)
	return db
}

func sqliteHistory[T any](b *testing.B, synchronous string) history[T] {
	db := openSQLite(tempPath(b, "log.db"), synchronous)
	b.Cleanup(func() { must(db.Close()) })
	mustGet(db.Exec(`CREATE TABLE log (seq INTEGER PRIMARY KEY, entry BLOB)`))
	insert := mustGet(db.Prepare(`INSERT INTO log (entry) VALUES (?)`))
	scan := mustGet(db.Prepare(`SELECT entry FROM log ORDER BY seq`))
	return history[T]{
		add: func(items ...T) {
			if len(items) == 1 {
				mustGet(insert.Exec(mustGet(gojson.Marshal(items[0]))))
				return
			}
			tx := mustGet(db.Begin())
			insert := tx.Stmt(insert)
			for _, item := range items {
				mustGet(insert.Exec(mustGet(gojson.Marshal(item))))
			}
			must(tx.Commit())
		},
		read: func() (all []T) {
			eachRow(mustGet(scan.Query()), func(rows *sql.Rows) {
				var text sql.RawBytes
				must(rows.Scan(&text))
				all = appendDecoded(all, goccy, text)
			})
			return all
		},
	}
}

func eachRow(rows *sql.Rows, scan func(*sql.Rows)) {
	for rows.Next() {
		scan(rows)
	}
	must(rows.Err())
}

// boltAppend puts a key an entry: in its own Update or, if batchSize > 1, in a Batch.
func boltAppend[T any](b *testing.B, item T, batchSize int) func() {
	db := mustGet(bbolt.Open(tempPath(b, "log.bolt"), 0o600, &bbolt.Options{NoFreelistSync: true, FreelistType: bbolt.FreelistMapType}))
	b.Cleanup(func() { must(db.Close()) })
	commit := db.Update
	if db.MaxBatchSize = batchSize; batchSize > 1 {
		commit = db.Batch
	}
	return func() {
		value := mustGet(gojson.Marshal(item))
		must(commit(func(tx *bbolt.Tx) error {
			bucket := mustGet(tx.CreateBucketIfNotExists([]byte("log")))
			bucket.FillPercent = 1
			return bucket.Put(binary.BigEndian.AppendUint64(nil, mustGet(bucket.NextSequence())), value)
		}))
	}
}

func redisHistory[T any](b *testing.B, client *redis.Client, key string) history[T] {
	b.Cleanup(func() { must(client.Del(ctx, key).Err()) })
	return history[T]{
		add: func(items ...T) {
			values := make([]any, len(items))
			for i, item := range items {
				values[i] = mustGet(gojson.Marshal(item))
			}
			must(client.RPush(ctx, key, values...).Err())
		},
		read: func() []T {
			values := mustGet(client.LRange(ctx, key, 0, -1).Result())
			all := make([]T, 0, len(values))
			for _, v := range values {
				all = appendDecoded(all, goccy, []byte(v))
			}
			return all
		},
	}
}
