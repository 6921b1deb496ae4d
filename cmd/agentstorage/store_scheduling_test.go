package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore"
)

func (s commandStore) claimItem(flags ...string) itemstore.Item {
	s.t.Helper()
	return s.runForItem("claim", append([]string{"--status", "ready", "--update-status", "working"}, flags...)...)
}

func TestStoreClaim_PriorityDependenciesAndDelays(t *testing.T) {
	t.Parallel()
	s := newCommandStore(t)
	s.createItem("--status", "ready", "--key", "build")
	s.createItem("--status", "ready", "--key", "hotfix", "--priority", "5")
	s.createItem("--status", "ready", "--key", "deploy", "--priority", "9", "--blocked-by", "build")
	s.createItem("--status", "ready", "--key", "report", "--not-before", "1h")
	assert.Len(t, s.listIDs("--ready"), 2)
	assert.Regexp(t, `(?m)^priority +9\nblockedBy +\w+$`, s.runSubcommand("get", "deploy").requireSuccess(t))
	s.runSubcommand("update", "build", "--blocked-by", "deploy").requireFailure(t, exitFailure, "cycle")
	s.runSubcommand("delete", "build").requireFailure(t, exitFailure, "--force")
	s.runSubcommand("prune", "--status", "ready").requireFailure(t, exitFailure, "4 items", "except any unfinished blocker")

	assert.Equal(t, []string{"hotfix", "build"}, []string{s.claimItem().Key, s.claimItem().Key})
	s.runSubcommand("update", "build", "--status", "shipped").requireSuccess(t)
	s.runSubcommand("claim", "--status", "ready", "--update-status", "working").requireFailure(t, exitNoMatch, "1 blocked", "1 delayed")
	assert.Equal(t, "deploy", s.claimItem("--done-status", "shipped").Key)
	assert.Zero(t, s.runForItem("update", "deploy", "--priority", "0").Priority)
}

func TestStoreUpdate_RetryAndHistory(t *testing.T) {
	t.Parallel()
	s := newCommandStore(t)
	s.createItem("--status", "ready", "--key", "k")
	for _, expectedStatus := range []string{"ready", "failed"} {
		token := s.claimItem("--lease", "1h", "--max-attempts", "2", "--agent", "worker").Lease.Token
		retried := s.runForItem("update", "k", "--if-lease", token, "--retry", "timeout", "--not-before", "2020-01-01", "--agent", "worker")
		require.Equal(t, expectedStatus, retried.Status)
	}
	s.runSubcommand("update", "k", "--note", "reported upstream").requireSuccess(t)
	assert.Regexp(t, `(?s)^AT +BY +FROM +TO +NOTE\n.* worker +working +failed +timeout\n.* reported upstream\n$`, s.runSubcommand("history", "k").requireSuccess(t))
	events := decodeJSON[[]itemstore.Event](t, s.runSubcommand("history", "k", "--json").requireSuccess(t))
	assert.Equal(t, "reported upstream", events[len(events)-1].Note)
}

func TestStoreUpdate_RenewUnderNewStatus(t *testing.T) {
	t.Parallel()
	s := newCommandStore(t)
	id := s.createItem("--status", "ready")
	token := s.claimItem("--lease", "1h").Lease.Token
	assert.NotNil(t, s.runForItem("update", id, "--status", "testing", "--renew", "10m", "--if-lease", token).Lease)
	assert.Nil(t, s.runForItem("update", id, "--status", "done", "--if-lease", token).Lease)
}

func TestStoreUpdate_AppendTagsUpsertAndAll(t *testing.T) {
	t.Parallel()
	s := newCommandStore(t)
	s.createItem("--status", "ready")
	s.claimItem("--lease", "1h")
	s.createItem("--status", "failed", "--key", "k", "--tags", "a,b")
	s.createItem("--status", "done")
	s.runSubcommand("update", "k", "--add-tags", "c", "--remove-tags", "a", "--append", `{"notes":["x"]}`).requireSuccess(t)
	merged := s.runForItem("create", "--key", "k", "--upsert", "--data", `{"n":1}`)
	assert.Equal(t, []string{"b", "c"}, merged.Tags)
	assert.Equal(t, `{"notes":["x"],"n":1}`, string(merged.Data))

	output := s.runSubcommand("update", "--all", "--filter-status", "failed,working", "--status", "ready", "--json").requireSuccess(t)
	assert.JSONEq(t, `{"matched":2,"updated":1,"leased":1}`, output)
	assert.Equal(t, []string{merged.ID}, s.listIDs("--status", "ready"))
}

func TestStoreList_QueryFlags(t *testing.T) {
	t.Parallel()
	s := newCommandStore(t)
	low := s.createItem("--status", "new", "--tags", "a,b", "--agent", "writer", "--data", `{"score":0.5,"stage":"a>b","text":"Tide pools"}`)
	high := s.createItem("--status", "review", "--tags", "a", "--key", "k", "--title", "Kelp", "--data", `{"score":0.8}`)
	s.createItem("--status", "done")
	for flags, expected := range map[string][]string{
		"--where score>=0.8": {high}, "--where score>0.8": nil, "--where score<.8": {low}, "--where score>0.1 --where score<=0.5": {low},
		"--tag a --where score!=0.8": {low}, "--where stage=a>b": {low}, `--where {"score":{"$in":[0.8]}}`: {high},
		"--status new,review": {high, low}, `--status ["new","review"]`: {high, low}, "--statuses new --statuses review": {high, low},
		"--tags a,b": {low}, "--key k": {high}, "--created-by writer": {low}, "--holder writer": nil,
		"--tag a --sort data.score": {low, high}, "--tag a --sort -data.score --limit 1": {high}, "--search pools,sand": {low},
	} {
		assert.Equal(t, expected, s.listIDs(strings.Fields(flags)...), flags)
	}
	assert.Regexp(t, `"score":[\d.]+,"match":".*Tide pools`, s.runSubcommand("list", "--search", "pools", "--json").requireSuccess(t))
	assert.Regexp(t, `MATCH\n.*Tide pools`, s.runSubcommand("list", "--search", "pools").requireSuccess(t))
	assert.Regexp(t, `^ID +STATUS +TITLE\n`+high+` +review +Kelp\n$`, s.runSubcommand("list", "--key", "k", "--brief").requireSuccess(t))
	assert.Contains(t, s.runSubcommand("list", "--brief", "--json").requireSuccess(t), `{"id":"`+high+`","status":"review","title":"Kelp"}`)
}

func TestStoreCompact_ErasesDeletedData(t *testing.T) {
	t.Parallel()
	s := newCommandStore(t)
	id := s.createItem("--backend", "jsonl", "--title", "leaked secret")
	s.runSubcommand("delete", id).requireSuccess(t)
	path := getStoreFilePath(s.dir, s.name, "items.jsonl")
	require.Contains(t, readTestFile(t, path), "leaked secret")
	s.runSubcommand("compact").requireSuccess(t)
	assert.NotContains(t, readTestFile(t, path), "leaked secret")
}

func TestStoreDelete_ByKeyPrintsID(t *testing.T) {
	t.Parallel()
	s := newCommandStore(t)
	id := s.createItem("--key", "build")
	assert.JSONEq(t, `{"id":"`+id+`","deleted":true}`, s.runSubcommand("delete", "build", "--json").requireSuccess(t))
}
