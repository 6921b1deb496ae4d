package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/agentstorage/agentstorage/internal/terminal"
	"github.com/agentstorage/agentstorage/itemstore/project"
)

// newMockRun is the value of a bare --mock.
const newMockRun = "new"

// projectFlags are the flags of every command that works on a project's stores.
type projectFlags struct {
	app                                          *app
	cmd                                          *cobra.Command
	directory, backend, worktree, agent, mockRun string
}

// addProjectFlags adds -C, --backend, --worktree, --agent and --mock to cmd and its subcommands.
func (a *app) addProjectFlags(cmd *cobra.Command) *projectFlags {
	f := &projectFlags{app: a, cmd: cmd}
	flags := cmd.PersistentFlags()
	flags.StringVarP(&f.directory, "directory", "C", ".", "find the project from `DIR`")
	flags.StringVar(&f.backend, "backend", "", "keep new stores in `BACKEND`: json, jsonl or a server's URL (default $"+project.EnvBackend+", or json)")
	flags.StringVar(&f.worktree, "worktree", "", "in a linked git worktree, use the stores of `WHICH`: main or linked (default $"+project.EnvWorktree+")")
	flags.StringVar(&f.agent, "agent", "", "act as the agent `NAME`")
	flags.StringVar(&f.mockRun, "mock", "", "work on scratch copies of the stores, in a new mock run or in `RUN`")
	flags.Lookup("mock").NoOptDefVal = newMockRun
	// These fail only for a flag that does not exist.
	_ = cmd.MarkPersistentFlagDirname("directory")
	_ = cmd.RegisterFlagCompletionFunc("backend", completeFromList("json", "jsonl"))
	_ = cmd.RegisterFlagCompletionFunc("worktree", completeFromList(project.MainWorktree, project.LinkedWorktree))
	return f
}

// openProject opens the project that the flags name. The caller closes it.
func (f *projectFlags) openProject(extra ...project.Option) (*project.Project, error) {
	opts := []project.Option{project.Backend(f.backend), project.Worktree(f.worktree), project.Agent(f.agent), project.Logger(f.app.newLogger())}
	switch {
	case f.mockRun == newMockRun:
		opts = append(opts, project.Mock())
	case f.cmd.PersistentFlags().Changed("mock"):
		// An empty name, as from --mock=$UNSET, is refused and never means the real stores.
		opts = append(opts, project.JoinMock(f.mockRun))
	}
	return project.Open(f.directory, append(opts, extra...)...)
}

// withProject opens the project that the flags name, calls action and closes it.
func (f *projectFlags) withProject(action func(*project.Project) error, extra ...project.Option) error {
	p, err := f.openProject(extra...)
	if err != nil {
		return err
	}
	if _, err := os.Stat(p.MockDir()); err == nil && f.mockRun == newMockRun { // a read-only run has no directory
		f.app.printMockRun(p)
	}
	return errors.Join(action(p), p.Close())
}

// completeStoreName completes a first argument with the names of the project's stores.
func (f *projectFlags) completeStoreName(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	p, err := project.Open(f.directory, project.Backend(f.backend), project.Worktree(f.worktree), project.ReadOnly())
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	defer p.Close()
	stores, _ := p.Stores(cmd.Context()) // shell completion cannot show an error
	var names []string
	for _, store := range stores {
		if terminal.EscapeText(store.Name) == store.Name {
			names = append(names, store.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// completeFromList completes a flag or an argument from a fixed list.
func completeFromList(values ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
}
