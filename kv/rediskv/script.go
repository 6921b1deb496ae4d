package rediskv

import (
	"context"
	"embed"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"
)

//go:embed lua/*.lua
var luaFiles embed.FS

var (
	getScript     = loadScript("common", "size", "require_primary", "get")
	listScript    = loadScript("common", "require_primary", "list")
	writeScript   = loadScript("common", "size", "turn", "write_begin", "write", "write_end")
	extendScript  = loadScript("common", "write_begin", "extend", "write_fast_path", "turn", "write_end")
	confirmScript = loadScript("common", "turn", "write_begin", "confirm", "write_end")
	turnScript    = loadScript("turn", "change_turn")
	timeScript    = loadScript("time")
)

// A script is always routed to the primary, whatever the client's settings.
type script struct{ source, hash string }

// loadScript concatenates files of the directory lua.
func loadScript(names ...string) *script {
	var source strings.Builder
	for _, name := range names {
		text, err := luaFiles.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		source.Write(text)
	}
	return &script{source.String(), redis.NewScript(source.String()).Hash()}
}

// newCall returns the start of a command, to which the caller appends the keys
// and then the arguments.
func (s *script) newCall(keyCount, argCount int) []any {
	return append(make([]any, 0, 3+keyCount+argCount), "evalsha", s.hash, keyCount)
}

// withSource returns call for a server that may not have cached the script.
func (s *script) withSource(call []any) []any {
	return append([]any{"eval", s.source}, call[2:]...)
}

func isNoScriptError(err error) bool {
	return err != nil && (errors.Is(err, redis.ErrNoScript) || redis.HasErrorPrefix(err, "NOSCRIPT"))
}

// A singleAttemptCmd is a command that go-redis does not retry, which leaves
// that to this package's one policy.
type singleAttemptCmd struct{ *redis.Cmd }

func (singleAttemptCmd) NoRetry() bool { return true }

func newCommand(ctx context.Context, args ...any) singleAttemptCmd {
	return singleAttemptCmd{redis.NewCmd(ctx, args...)}
}

func (b *Backend) sendCommand(ctx context.Context, args ...any) (any, error) {
	cmd := newCommand(ctx, args...)
	err := b.client.Process(ctx, cmd)
	return cmd.Val(), err
}

func (b *Backend) sendScript(ctx context.Context, s *script, call []any) (any, error) {
	reply, err := b.sendCommand(ctx, call...)
	if isNoScriptError(err) {
		return b.sendCommand(ctx, s.withSource(call)...)
	}
	return reply, err
}

// runScripts makes calls of a script that is safe to repeat, in one round trip
// to each node, and returns their replies.
func (b *Backend) runScripts(ctx context.Context, s *script, calls ...[]any) ([]any, error) {
	return b.runWithRetry(ctx, func(ctx context.Context) ([]any, error) {
		if len(calls) == 1 {
			reply, err := b.sendScript(ctx, s, calls[0])
			return []any{reply}, err
		}
		replies, err := b.sendPipeline(ctx, calls)
		if !isNoScriptError(err) {
			return replies, err
		}
		callsWithSource := make([][]any, len(calls))
		for i, call := range calls {
			callsWithSource[i] = s.withSource(call)
		}
		return b.sendPipeline(ctx, callsWithSource)
	})
}

func (b *Backend) sendPipeline(ctx context.Context, calls [][]any) ([]any, error) {
	pipeline := b.client.Pipeline()
	cmds := make([]singleAttemptCmd, len(calls))
	for i, call := range calls {
		cmds[i] = newCommand(ctx, call...)
		_ = pipeline.Process(ctx, cmds[i]) // it only queues
	}
	_, err := pipeline.Exec(ctx)
	replies := make([]any, len(cmds))
	for i, cmd := range cmds {
		replies[i] = cmd.Val()
	}
	return replies, err
}
