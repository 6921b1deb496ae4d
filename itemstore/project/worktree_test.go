package project_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstorage/agentstorage/itemstore"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

func runGit(t *testing.T, directory string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	command := exec.CommandContext(t.Context(), "git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	command.Dir = directory
	command.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func commitAll(t *testing.T, directory string) {
	t.Helper()
	runGit(t, directory, "add", "--all")
	runGit(t, directory, "commit", "--allow-empty", "--message=update")
}

func createRepository(t *testing.T) string {
	t.Helper()
	directory := createTempDirectory(t)
	runGit(t, directory, "init", "--template=")
	return directory
}

// addWorktree commits the files of a repository, and returns a new linked worktree.
func addWorktree(t *testing.T, mainTop string) string {
	t.Helper()
	commitAll(t, mainTop)
	linkedTop := filepath.Join(createTempDirectory(t), "linked")
	runGit(t, mainTop, "worktree", "add", "--detach", linkedTop)
	return linkedTop
}

// seedLinkedCopy writes to a linked worktree's own copy of a store.
func seedLinkedCopy(t *testing.T, linkedTop, name, title string) {
	t.Helper()
	p := openProject(t, linkedTop, project.Worktree(project.LinkedWorktree))
	createItem(t, openStore(t, p, name), title)
	require.NoError(t, p.Close())
}

func TestWorktree_UsesMainStores(t *testing.T) {
	mainTop := createRepository(t)
	writeFile(t, filepath.Join(mainTop, "app", "package.json"), "{}")
	writeFile(t, filepath.Join(mainTop, "docs", "README"), "")
	linkedTop := addWorktree(t, mainTop)
	// This root is marked by an untracked directory, which the linked worktree lacks.
	require.NoError(t, os.Mkdir(filepath.Join(mainTop, "docs", ".agentuse"), 0o700))

	for _, relativeRoot := range []string{".", "app", "docs"} {
		mainRoot, linkedRoot := filepath.Join(mainTop, relativeRoot), filepath.Join(linkedTop, relativeRoot)
		seedStore(t, mainRoot, "json", "jobs", relativeRoot)
		seedStore(t, linkedRoot, "jsonl", "new", "a")
		assert.FileExists(t, getStorePath(mainRoot, "new", "items.jsonl"))
		assert.NoDirExists(t, filepath.Join(linkedRoot, ".agentuse"))
		for _, mode := range []project.Option{project.Agent(""), project.ReadOnly(), project.Mock()} {
			p := openProject(t, linkedRoot, mode)
			assert.Equal(t, linkedRoot, p.Root())
			assert.Equal(t, []string{relativeRoot}, listTitles(t, openStore(t, p, "jobs")))
		}
	}
}

func TestWorktree_CommittedItemIsClaimedOnce(t *testing.T) {
	for _, backend := range []string{"json", "jsonl"} {
		mainTop := createRepository(t)
		runGit(t, mainTop, "config", "core.autocrlf", "true") // the checkout then differs byte for byte
		seedStore(t, mainTop, backend, "jobs", "a")
		linkedTop := addWorktree(t, mainTop)
		require.FileExists(t, getStorePath(linkedTop, "jobs", "items."+backend))

		request := itemstore.ClaimRequest{Filter: itemstore.Filter{Status: "ready"}, Patch: itemstore.Patch{Status: "taken"}}
		_, err := openStore(t, openProject(t, mainTop), "jobs").Claim(t.Context(), request)
		require.NoError(t, err)
		_, err = openStore(t, openProject(t, linkedTop), "jobs").Claim(t.Context(), request)
		require.ErrorIs(t, err, itemstore.ErrNoMatch)
		assert.Empty(t, runGit(t, linkedTop, "status", "--porcelain"))
	}
}

func TestWorktree_CopyWrittenOnlyInLinkedStays(t *testing.T) {
	mainTop := createRepository(t)
	seedStore(t, mainTop, "json", "committed", "a")
	linkedTop := addWorktree(t, mainTop)
	seedLinkedCopy(t, linkedTop, "committed", "b")
	seedLinkedCopy(t, linkedTop, "own", "c")
	seedStore(t, mainTop, "json", "shared", "d")

	p := openProject(t, linkedTop)
	assert.Equal(t, []string{"b", "a"}, listTitles(t, openStore(t, p, "committed")))
	createItem(t, openStore(t, p, "own"), "e")
	infos, err := p.Stores(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []project.Info{
		{Name: "committed", Backend: "json", Location: getStorePath(linkedTop, "committed", "items.json")},
		{Name: "own", Backend: "json", Location: getStorePath(linkedTop, "own", "items.json")},
		{Name: "shared", Backend: "json", Location: getStorePath(mainTop, "shared", "items.json")},
	}, infos)
}

func TestWorktree_CopyWrittenInBothReturnsErrWorktree(t *testing.T) {
	mainTop := createRepository(t)
	seedStore(t, mainTop, "json", "committed", "base")
	linkedTop := addWorktree(t, mainTop)
	for _, name := range []string{"committed", "untracked"} {
		seedLinkedCopy(t, linkedTop, name, "linked")
		seedStore(t, mainTop, "json", name, "main")
		commitAll(t, mainTop) // a write still counts once it is committed

		_, err := openProject(t, linkedTop).Store(t.Context(), name)
		require.ErrorIs(t, err, project.ErrWorktree)
		for _, text := range []string{getStorePath(mainTop, name), getStorePath(linkedTop, name), "--worktree", project.EnvWorktree} {
			assert.ErrorContains(t, err, text)
		}
		for _, choice := range []string{project.MainWorktree, project.LinkedWorktree} {
			assert.Equal(t, choice, listTitles(t, openStore(t, openProject(t, linkedTop, project.Worktree(choice)), name))[0])
		}
	}
	t.Setenv(project.EnvWorktree, project.LinkedWorktree)
	assert.Equal(t, []string{"linked"}, listTitles(t, openStore(t, openProject(t, linkedTop), "untracked")))
}

func TestWorktree_BareRepositoryKeepsOwnStores(t *testing.T) {
	source := createRepository(t)
	commitAll(t, source)
	for _, name := range []string{"repository.git", ".git"} {
		top := createTempDirectory(t)
		runGit(t, top, "clone", "--bare", "--template=", source, name)
		linkedTop := filepath.Join(top, "linked")
		runGit(t, filepath.Join(top, name), "worktree", "add", "--detach", linkedTop)
		seedStore(t, linkedTop, "json", "jobs", "a")
		assert.FileExists(t, getStorePath(linkedTop, "jobs", "items.json"))
	}
}

func TestWorktree_OfSubmodule(t *testing.T) {
	library, superproject := createRepository(t), createRepository(t)
	commitAll(t, library)
	runGit(t, superproject, "-c", "protocol.file.allow=always", "submodule", "add", library, "library")
	mainTop := filepath.Join(superproject, "library")
	seedStore(t, addWorktree(t, mainTop), "json", "jobs", "a")
	assert.FileExists(t, getStorePath(mainTop, "jobs", "items.json"))
}

func TestGitIgnore_HidesLockFilesOnly(t *testing.T) {
	root := createRepository(t)
	createItem(t, openStore(t, openProject(t, root), "lock"), "a")
	createItem(t, openStore(t, openProject(t, root, project.Backend("jsonl")), "team/jobs"), "a")
	openStore(t, openProject(t, root, project.Mock()), "lock")
	for _, path := range []string{"lock/lock", "lock/items.json.state", "team/jobs/items.jsonl.checkpoint/manifest"} {
		writeFile(t, getStorePath(root, path), "")
	}
	assert.Equal(t,
		[]string{".agentuse/store/lock/items.json", ".agentuse/store/lock/items.json.state", ".agentuse/store/team/jobs/items.jsonl"},
		strings.Fields(runGit(t, root, "ls-files", "--others", "--exclude-standard")))
}
