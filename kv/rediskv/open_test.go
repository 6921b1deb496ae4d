package rediskv_test

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/driver"
	"github.com/agentstorage/agentstorage/internal/redistest"
	"github.com/agentstorage/agentstorage/kv/internal/kvtest"
	"github.com/agentstorage/agentstorage/kv/rediskv"
)

func TestOpen_TLS(t *testing.T) {
	server := redistest.StartTLS(t)
	_, err := rediskv.Open(t.Context(), server.URL+"?dialer_retries=1&max_retries=-1")
	require.ErrorContains(t, err, "certificate")
	log := openLog(t, server.URL+"?skip_verify=true")
	require.NoError(t, log.Append(t.Context(), "a"))
	kvtest.Holds(t, log, "a")
}

func TestOpen_NoErrorQuotesThePassword(t *testing.T) {
	server := redistest.StartReal(t, "--requirepass", "right")
	require.NoError(t, openLog(t, "redis://:right@"+server.Addr).Append(t.Context(), "a"))
	_, err := rediskv.Open(t.Context(), "redis://:hunter2@"+server.Addr)
	require.True(t, redis.IsAuthError(err), err)
	require.NotContains(t, err.Error(), "hunter2")
	for _, url := range []string{
		"redis://:hunter2%@HOST", "redis://HOST/hunter2@HOST", "redis://HOST?hunter2@HOST", "redis://HOST#hunter2@HOST",
		"hunter2:x@HOST", "redis://:hunter2@HOST?typo=1", "redis://HOST?master_name=m&password=x&hunter2", "redis://:hunter2@HOST/x",
		"unix://:12/hunter2@/redis.sock",
	} {
		url = strings.ReplaceAll(url, "HOST", server.Addr)
		_, openErr := rediskv.Open(t.Context(), url)
		_, parseErr := driver.Parse(url, driver.KindSet)
		for _, err := range []error{openErr, parseErr} {
			require.ErrorIs(t, err, fs.ErrInvalid, url)
			require.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestOpen_ServerQuotesThePassword(t *testing.T) {
	server := redistest.StartReal(t, "--rename-command", "AUTH", "", "--rename-command", "HELLO", "")
	_, err := rediskv.Open(t.Context(), "redis://:hunter2@"+server.Addr)
	require.ErrorContains(t, err, "unknown command")
	require.NotContains(t, err.Error(), "hunter2")
	require.NoError(t, openLog(t, server.URL).Append(t.Context(), "a"))
}

func TestParse_Name(t *testing.T) {
	for _, test := range []struct {
		location string
		kind     driver.Kind
		expected string
	}{
		{"redis://user:secret@host", driver.KindLog, "redis://host?prefix=apeira"},
		{"REDISS://host:6380/2?pool_size=3&durability=none&prefix=a:b", driver.KindSet, "rediss://host:6380/2?prefix=a:b"},
		{"redis://:secret@HOST?prefix=a:b&replicas=1", driver.KindProject, "redis://host:6379/0?prefix=a%3Ab"},
		{"redis://?db=03&prefix=news", driver.KindProject, "redis://localhost:6379/3?prefix=news"},
		{"redis://host:26379/1?prefix=news&master_name=main&password=secret", driver.KindProject, "redis://host:26379/1?master_name=main&prefix=news"},
		{"unix:///run/redis.sock?prefix=news&db=2", driver.KindProject, "unix:///run/redis.sock?db=2&prefix=news"},
	} {
		location, err := driver.Parse(test.location, test.kind)
		require.NoError(t, err, test.location)
		require.Equal(t, test.expected, location.Name)
		require.Equal(t, driver.MultiProcess, location.Sharing)
	}
}

func TestParse_InvalidParameter(t *testing.T) {
	for suffix, expected := range map[string]string{
		"?typo=1": "typo", "?durability=yes": "durability", "?replicas=-1": "replicas", "?durability=replica&replicas=0": "at least 1",
		"?pool_size=many": "pool_size", "?read_only=true": "replica", "/1?addr=other:6379": "Cluster", "/chats": "database", "?prefix=": "prefix",
	} {
		_, err := driver.Parse("redis://host"+suffix, driver.KindSet)
		require.ErrorIs(t, err, fs.ErrInvalid, suffix)
		require.ErrorContains(t, err, expected)
	}
}

func TestOpenLog_MustExist(t *testing.T) {
	ctx, url := t.Context(), redistest.Start(t).URL
	location, err := driver.Parse(url, driver.KindLog)
	require.NoError(t, err)
	options := driver.DefaultOptions()
	options.MustExist = true
	_, _, err = location.OpenLog(ctx, options)
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.NoError(t, openLog(t, url).Append(ctx, "a"))
	log, release, err := location.OpenLog(ctx, options)
	require.NoError(t, err)
	require.NoError(t, release())
	_, err = log.Last(ctx, 1)
	require.ErrorIs(t, err, agentstorage.ErrClosed)
}

func TestACL_Documented(t *testing.T) { checkDocumentedACLs(t, redistest.StartReal(t)) }

// checkDocumentedACLs creates the users of the manual, and checks that the
// server denies them nothing that the backend needs.
func checkDocumentedACLs(t *testing.T, servers ...*redistest.Server) {
	manual, err := os.ReadFile("../../docs/redis.md")
	require.NoError(t, err)
	commands := regexp.MustCompile(`(?m)^ACL SETUSER .*$`).FindAllString(string(manual), -1)
	require.Len(t, commands, 2)
	for _, server := range servers {
		for _, command := range commands {
			if getInfoCounter(server, "server", "redis_version:") < 7 {
				command = strings.NewReplacer(" +spublish", "", " +ssubscribe +sunsubscribe", "", " +cluster|shards", "").Replace(command)
			}
			var args []any
			for field := range strings.FieldsSeq(command) {
				args = append(args, field)
			}
			server.Run(args...)
		}
	}
	ctx := t.Context()
	writer, reader := openBackend(t, "redis://agent:secret@"+servers[0].Addr), openBackend(t, "redis://reader:secret@"+servers[0].Addr)
	catalog, log := openCatalogLog(t, writer, "chats", "a")
	readerCatalog, readerLog := openCatalogLog(t, reader, "chats", "a")
	subscribed, stop := reader.Watch("chats:a")
	defer stop()
	<-subscribed
	require.NoError(t, log.Append(ctx, "a"))
	require.NoError(t, log.Append(ctx, "b"))
	kvtest.Holds(t, readerLog, "a", "b")
	for _, err := range readerCatalog.List(ctx, "") {
		require.NoError(t, err)
	}
	_, err = agentstorage.GetCapabilities(readerLog.Raw()).Now(ctx)
	require.NoError(t, err)
	large := strings.Repeat("x", 1<<20)
	require.NoError(t, agentstorage.Compact(ctx, log, agentstorage.Start, large, large, large, large, large))
	_, err = catalog.Remove(ctx, "a", time.Time{})
	require.NoError(t, err)
	for _, server := range servers {
		require.NotRegexp(t, `reason:(key|channel)|context:lua`, server.Run("ACL", "LOG"))
	}
	err = readerLog.Append(ctx, "denied")
	require.Error(t, err)
	require.NotErrorIs(t, err, agentstorage.ErrOutcomeUnknown)
	require.Error(t, kvtest.Strings(t, writer).Append(ctx, "outside the prefix"))
}
