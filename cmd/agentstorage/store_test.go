package main

import (
	"context"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/internal/terminal"
	"github.com/agentstorage/agentstorage/itemstore"
)

// A commandStore runs "agentstorage store" on one store.
type commandStore struct {
	t         *testing.T
	dir, name string
}

func newCommandStore(t *testing.T) commandStore { return commandStore{t, newProject(t), "jobs"} }

func (s commandStore) buildArgs(command string, args ...string) []string {
	return append([]string{"store", command, s.name, "-C", s.dir}, args...)
}

func (s commandStore) runSubcommand(command string, args ...string) commandResult {
	return runCommand(s.t, s.buildArgs(command, args...)...)
}

func (s commandStore) runForItem(command string, args ...string) itemstore.Item {
	s.t.Helper()
	return decodeJSON[itemstore.Item](s.t, s.runSubcommand(command, append(args, "--json")...).requireSuccess(s.t))
}

func (s commandStore) createItem(args ...string) string {
	s.t.Helper()
	return s.runForItem("create", args...).ID
}

func (s commandStore) listIDs(args ...string) (ids []string) {
	s.t.Helper()
	for _, item := range decodeJSON[toolResult](s.t, s.runSubcommand("list", append(args, "--json")...).requireSuccess(s.t)).Items {
		ids = append(ids, item.ID)
	}
	return ids
}

func TestStore_ItemLifecycle(t *testing.T) {
	t.Parallel()
	s := newCommandStore(t)
	file := writeTestFile(t, filepath.Join(s.dir, "job.json"), "\ufeff{\r\n \"z\": 9007199254740995, \"a\": 1\r\n}\r\n")
	created := s.runForItem("create", "--type", "job", "--status", "ready", "--title", "One", "--tags", "a, b,",
		"--parentId", "P", "--data", "@"+file, "--key", "k", "--agent", "me")
	assert.Equal(t, itemstore.Item{
		ID: created.ID, CreatedAt: created.CreatedAt, UpdatedAt: created.UpdatedAt, Type: "job", Status: "ready", Title: "One",
		Tags: []string{"a", "b"}, ParentID: "P", Data: []byte(`{"z":9007199254740995,"a":1}`), Key: "k", CreatedBy: "me", UpdatedBy: "me",
	}, created)
	assert.Equal(t, created, s.runForItem("create", "--key", "k"))
	assert.Regexp(t, `(?m)^tags +a, b$[^$]*^ +"z": 9007199254740995,$`, s.runSubcommand("get", created.ID).requireSuccess(t))
	assert.Equal(t, `{"a":1}`, string(s.runForItem("get", created.ID, "--fields", "a,none").Data))

	then := itemstore.FormatTime(created.UpdatedAt)
	runWithStdin(t, `{"b":2}`, s.buildArgs("update", created.ID, "--data", "-", "--tags=", "--unset", "title,data.z", "--if-updated-at", then)...).requireSuccess(t)
	s.runSubcommand("update", created.ID, "--status", "done", "--if-updated-at", then).requireFailure(t, exitNoMatch)
	s.runSubcommand("update", created.ID, "--status", "done", "--if-where", "b=3").requireFailure(t, exitNoMatch)
	s.runSubcommand("delete", created.ID, "--if-status", "done").requireFailure(t, exitNoMatch)
	actual := s.runForItem("get", created.ID)
	assert.Equal(t, created.Tags, actual.Tags)
	assert.Equal(t, []string{"ready", "", `{"a":1,"b":2}`}, []string{actual.Status, actual.Title, string(actual.Data)})

	assert.Equal(t, "Deleted "+created.ID+".\n", s.runSubcommand("delete", created.ID, "--if-where", "b=2").requireSuccess(t))
	s.runSubcommand("get", created.ID).requireFailure(t, exitFailure, "no such item")
}

func TestStoreClaim_OrderAndLease(t *testing.T) {
	t.Parallel()
	s := newCommandStore(t)
	oldest, _, newest := s.createItem("--status", "ready"), s.createItem("--status", "ready"), s.createItem("--status", "ready")
	claim := []string{"--status", "ready", "--update-status", "mine"}
	assert.Equal(t, newest, s.runForItem("claim", append(claim, "--order", "newest")...).ID)

	leased := s.runForItem("claim", append(claim, "--lease", "1h", "--update-data", `{"by":"me"}`)...)
	assert.Equal(t, oldest, leased.ID)
	assert.JSONEq(t, `{"by":"me"}`, string(leased.Data))
	assert.NotContains(t, s.runSubcommand("get", oldest).requireSuccess(t), leased.Lease.Token)
	s.runSubcommand("update", oldest, "--status", "done").requireFailure(t, exitFailure, "--if-lease", "--force")
	assert.True(t, s.runForItem("update", oldest, "--if-lease", leased.Lease.Token, "--renew", "2h").Lease.ExpiresAt.After(leased.Lease.ExpiresAt))
	s.runSubcommand("delete", oldest, "--force").requireSuccess(t)

	assert.Regexp(t, `(?m)^token +\S+$`, s.runSubcommand("claim", append(claim, "--lease", "1h")...).requireSuccess(t))
	none := s.runSubcommand("claim", append(claim, "--json", "--wait", "1ms")...)
	none.requireFailure(t, exitNoMatch, "no item to claim")
	assert.Empty(t, none.stdout)
}

func TestStoreList_FiltersAndColumns(t *testing.T) {
	t.Parallel()
	s := newCommandStore(t)
	a := s.createItem("--type", "topic", "--status", "done", "--title", "Kelp", "--tags", "sea", "--data", `{"score":5,"note":"a=b grows fast"}`)
	b := s.createItem("--type", "article", "--parent-id", a, "--data", `{"score":9007199254740995}`)
	for flags, expected := range map[string][]string{
		"": {b, a}, "--type topic": {a}, "--status done": {a}, "--tag sea": {a}, "--parent-id " + a: {b},
		"--ids " + a + ",x": {a}, "--ids=": nil, "--where score=5": {a}, "--where score=5 --where note=x": nil,
		`--where {"score":9007199254740995}`: {b}, "-q KELP": {a}, "--since 1d": {b, a}, "--older-than 1d": nil,
		"--limit 1": {b}, "--offset 1": {a},
	} {
		assert.Equal(t, expected, s.listIDs(strings.Fields(flags)...), flags)
	}
	assert.Regexp(t, `^ID +TYPE +STATUS +UPDATED +TITLE +\.note +MATCH\n`+a+` +topic +done +.* Kelp +a=b grows fast +.*grows fast.*\n$`,
		s.runSubcommand("list", "-q", "grows", "--fields", "note").requireSuccess(t))
	assert.Regexp(t, `Kelp +sea\n`, s.runSubcommand("list").requireSuccess(t))
	assert.Regexp(t, `Kelp +tag sea\n`, s.runSubcommand("list", "-q", "SEA").requireSuccess(t))
	assert.Equal(t, "1 of 2 items.\n", s.runSubcommand("list", "--limit", "1").stderr)
	assert.NotContains(t, s.runSubcommand("list", "--json").requireSuccess(t), "score")
	assert.Contains(t, s.runSubcommand("list", "--json", "--fields", "score").requireSuccess(t), `"data":{"score":5}`)
	assert.Contains(t, s.runSubcommand("list", "--json", "--fields", "score", "--include-data").requireSuccess(t), `"note"`)
	assert.Contains(t, s.runSubcommand("list", "--countOnly").requireSuccess(t), "1 (untyped), 1 done")
	assert.Equal(t, map[string]int{"done": 1, "(untyped)": 1}, decodeJSON[toolResult](t, s.runSubcommand("list", "--count-only", "--json").requireSuccess(t)).ByStatus)
}

func TestStore_UsageErrors(t *testing.T) {
	t.Parallel()
	s := newCommandStore(t)
	id := s.createItem("--status", "done")
	before := readRealStoreFiles(t, s.dir)
	for line, expected := range map[string]string{
		"get":                            "missing ID",
		"get a b":                        `unexpected argument "b"`,
		"update " + id:                   "nothing to change",
		"update " + id + " --renew 1h":   "--if-lease",
		"delete " + id + " --if-status=": "empty",
		"create --data {k:1}":            "JSON object",
		"create --data [1]":              "JSON object",
		"create --data null":             "JSON object",
		"prune -y --status done --older-than 0001-01-01": "zero time",
		"claim":                                                    "update-status",
		"claim --update-status x --order y":                        "oldest or newest",
		"list --since 2026-02-31":                                  "a real date",
		"list --where score":                                       "KEY=VALUE",
		"list --status a --status b":                               "only one value",
		"list --where score>":                                      "empty",
		"list --where n>1 --where n>2":                             "given twice",
		"list --status a,b --statuses c":                           "both lists",
		"prune --yes --status done --tags=":                        "empty",
		"create --upsert":                                          "--key",
		"update --status x":                                        "missing ID",
		"update --all --status x":                                  "needs a filter",
		"update --all --filter-type a --if-status done --status x": "--if-*",
		"update " + id + " --filter-type a --status x":             "either an ID",
		"update " + id + " --append [1]":                           "JSON object",
		"prune --yes":                                              "needs a filter",
		"prune --yes --status done --type=":                        "empty",
	} {
		args := strings.Fields(line)
		s.runSubcommand(args[0], args[1:]...).requireFailure(t, exitUsage, expected)
	}
	assert.Equal(t, before, readRealStoreFiles(t, s.dir))
}

func TestStore_MissingStoreFails(t *testing.T) {
	t.Parallel()
	s := newCommandStore(t)
	for _, line := range []string{"get x", "update x --title y", "delete x", "list", "claim --update-status x", "prune --status x --yes", "export", "reset --yes"} {
		args := strings.Fields(line)
		s.runSubcommand(args[0], args[1:]...).requireFailure(t, exitFailure, "no such store", "store ls")
	}
	assert.NoDirExists(t, getStoreFilePath(s.dir, "", ""))
}

func TestStore_EscapesControlCharacters(t *testing.T) {
	t.Parallel()
	s := newCommandStore(t)
	const text = "x\x1b[2J\u009b\u202e\r\x7fy"
	id := s.createItem("--type", text, "--status", text, "--title", text, "--tags", "\x1b", "--agent", text, "--data", "{\"k\":\"\\u001b\u009b\u202ey\"}")
	assert.Equal(t, text, s.runForItem("get", id).Title)
	for _, o := range []commandResult{
		s.runSubcommand("get", id), s.runSubcommand("get", id, "--json"), s.runSubcommand("list", "-q", "y", "--fields", "k"), s.runSubcommand("list", "--include-data"),
		s.runSubcommand("list", "--count-only"), s.runSubcommand("export"), s.runSubcommand("delete", id, "--if-status", "other"),
		runCommand(t, "store", "ls", "-C", s.dir), runCommand(t, "call", "-C", s.dir, s.name, "store_list"),
	} {
		all := strings.ReplaceAll(o.stdout+o.stderr, "\n", "")
		assert.NotEmpty(t, all)
		assert.Equal(t, terminal.EscapeText(all), all)
	}
}

// interruptingReader is a stdin at which the user presses Ctrl-C.
type interruptingReader struct {
	cancel context.CancelFunc
	end    <-chan struct{}
}

func (c interruptingReader) Read([]byte) (int, error) {
	c.cancel()
	<-c.end
	return 0, io.EOF
}

func TestStore_InterruptWhileReadingStdin(t *testing.T) {
	t.Parallel()
	s := newCommandStore(t)
	id := s.createItem()
	for _, args := range [][]string{s.buildArgs("reset"), s.buildArgs("import", "-"), s.buildArgs("create", "--data", "-")} {
		ctx, cancel := context.WithCancel(t.Context())
		runApp(ctx, &app{stdin: interruptingReader{cancel, t.Context().Done()}, interactive: true}, args).requireFailure(t, exitInterrupted, "interrupted")
	}
	require.Equal(t, []string{id}, s.listIDs())
}

func TestStore_CompletesNames(t *testing.T) {
	t.Parallel()
	s := newCommandStore(t)
	s.createItem()
	assert.Regexp(t, `^jobs\n:4\n`, runCommand(t, "__complete", "store", "list", "-C", s.dir, "").requireSuccess(t))
	assert.Regexp(t, `^jobs\n:4\n`, runCommand(t, "__complete", "mcp", "-C", s.dir, "--store", "").requireSuccess(t))
	assert.Contains(t, runCommand(t, "__complete", "call", "jobs", "").requireSuccess(t), "store_claim\n")
}

func TestStore_RejectsInvalidUTF8(t *testing.T) {
	t.Parallel()
	dir := newProject(t)
	create := []string{"store", "create", "work", "-C", dir}
	runWithStdin(t, "{\"k\":\"caf\xe9\"}", append(create, "--data", "-")...).requireFailure(t, exitFailure, "--data", "not UTF-8")
	for _, flag := range []string{"--title", "--tags", "--key", "--data"} {
		runCommand(t, append(create, flag, "caf\xe9")...).requireFailure(t, exitUsage, "not UTF-8")
	}
	for _, flag := range []string{"--q", "--where"} {
		runCommand(t, "store", "list", "work", "-C", dir, flag, "k=caf\xe9").requireFailure(t, exitUsage, "not UTF-8")
	}
	assert.NoDirExists(t, filepath.Join(dir, ".agentuse", "store", "work"))
}
