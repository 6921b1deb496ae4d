package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"

	"github.com/agentstorage/agentstorage/internal/redistest"
)

func TestVersionAndCompletion(t *testing.T) {
	t.Parallel()
	assert.Regexp(t, `^agentstorage version \S+\n$`, runProcess(t, newProcess(t, t.TempDir(), "--version")).requireSuccess(t))
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		assert.Contains(t, runCommand(t, "completion", shell).requireSuccess(t), "agentstorage")
	}
}

func TestBadUsage(t *testing.T) {
	t.Parallel()
	runCommand(t, "stor").requireFailure(t, exitUsage, `unknown command "stor"; did you mean store?`, "Run 'agentstorage --help'")
	runCommand(t, "mock").requireFailure(t, exitUsage, "missing COMMAND", "Run 'agentstorage mock --help'")
	runCommand(t, "--\x1b[2J").requireFailure(t, exitUsage, `unknown flag: --\x1b[2J`)
}

func TestAMisplacedURLKeepsItsPassword(t *testing.T) {
	t.Parallel()
	dir := newProject(t)
	for _, url := range []string{
		"redis://user:secret@host/0",
		"rediss://:secret@host",
		`redis://user:a "b/@secret@host`,
		"redis://default:secret" + strings.Repeat("0", 100) + "@host",
		"redis://host?master_name=m&password=secret",
	} {
		for _, args := range [][]string{
			{url},
			{"store", "ls", url},
			{"store", "list", "jobs", url},
			{"store", "list", "jobs", "-backend=" + url},
			{"store", "list", "jobs", "--since", url},
			{"store", "list", "-C", dir, url},
			{"store", "list", "-C", dir, "jobs", "--mock=" + url},
			{"store", "import", "-C", dir, "jobs", url},
		} {
			out := runCommand(t, args...)
			assert.NotZero(t, out.exitCode, args)
			assert.Contains(t, out.stderr, "xxxxx", args)
			assert.NotContains(t, out.stderr, "secret", args)
		}
	}
}

func TestRedisBeingDownIsOneMessage(t *testing.T) {
	t.Parallel()
	server := redistest.StartReal(t)
	server.Kill()
	out := runProcess(t, newProcess(t, newProject(t), "store", "ls", "--backend", server.URL+"?prefix=p&max_retries=-1"))
	out.requireFailure(t, exitFailure)
	assert.Regexp(t, `^agentstorage: open Redis: .*\n$`, out.stderr)
}

func TestEveryCommandHasAnExample(t *testing.T) {
	t.Parallel()
	var check func(cmd *cobra.Command)
	check = func(cmd *cobra.Command) {
		assert.NotEmpty(t, cmd.Short, cmd.CommandPath())
		if !cmd.HasSubCommands() {
			assert.Contains(t, cmd.Example, cmd.CommandPath())
		}
		for _, child := range cmd.Commands() {
			check(child)
		}
	}
	check(new(app).rootCommand())
}
