package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

func (a *app) logCommand() *cobra.Command {
	cmd := newCommandGroup("log", "Read, write and maintain logs",
		a.logCatCommand(), a.logTailCommand(), a.logAppendCommand(), a.logCopyCommand(),
		a.logRedactCommand(), a.logDropCommand(), a.logVerifyCommand(), a.logRepairCommand(), a.logClearCommand(),
		a.logLsCommand(), a.logSearchCommand(), a.logCopySetCommand(), a.logPruneCommand(), a.logRotateKeysCommand())
	cmd.Long = `Read, write and maintain logs. Entries are raw JSON, so any agent's log works.

A LOCATION is one of:
  x.jsonl, x.ndjson                    JSON Lines; under another name, jsonl:x.log
  x.json                               a JSON array; under another name, json:x.txt
  bolt:x.db?prefix=p                   a log in a bbolt file
  redis://host:port/0?prefix=p         a log in Redis
  postgres://user@host/db?prefix=p     a log in PostgreSQL

A SET holds many logs by ID. It is a directory, or one of the last three forms.
For one log of a set, give the SET as the LOCATION, and add --id.`
	cmd.Example = `  agentstorage log tail -f session.jsonl
  agentstorage log copy session.jsonl 'redis://127.0.0.1:6379/0?prefix=assistant'
  agentstorage log ls data/chats --newest --limit 20
  agentstorage log cat data/chats --id user-7/chat-42`
	return cmd
}

// validateLogArgs is validateNamedArgs, but does not quote a surplus argument that may hold a password.
func validateLogArgs(cmd *cobra.Command, args []string) error {
	redacted := slices.Clone(args)
	for i, arg := range args {
		scheme, _, hasColon := strings.Cut(arg, ":")
		if hasColon {
			redacted[i] = scheme + ":…"
		}
	}
	return validateNamedArgs(cmd, redacted)
}

// printLogResult prints value with --json, and otherwise a sentence.
func (a *app) printLogResult(value any, format string, args ...any) error {
	if a.jsonOutput {
		return a.printJSON(value)
	}
	return a.printResultf(format, args...)
}
