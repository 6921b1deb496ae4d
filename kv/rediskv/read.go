package rediskv

import (
	"context"
	"fmt"
	"slices"

	"github.com/agentstorage/agentstorage/kv"
	"github.com/agentstorage/agentstorage/kv/internal/layout"
)

// GetItem implements [kv.Backend].
func (b *Backend) GetItem(ctx context.Context, key string) ([]byte, bool, error) {
	parts, err := b.Get(ctx, []kv.Span{{Key: key}}, 0)
	if err != nil {
		return nil, false, err
	}
	return parts[0].Data, parts[0].Found, nil
}

// Get implements [kv.Atomic].
func (b *Backend) Get(ctx context.Context, spans []kv.Span, limit int) ([]kv.Part, error) {
	k, err := b.getKeyspace(ctx)
	if err != nil || len(spans) == 0 {
		return nil, err
	}
	getTag := func(span kv.Span) string { return k.getHashTag(layout.GetLogPrefix(span.Key)) }
	tag := getTag(spans[0])
	if k.isSharded && slices.ContainsFunc(spans, func(span kv.Span) bool { return getTag(span) != tag }) {
		return b.getAcrossShards(ctx, spans, getTag)
	}
	reply, err := b.runGet(ctx, newGetCall(tag, spans, limit, layout.Log{}))
	return reply.parts, err
}

func (s server) ReadEnd(ctx context.Context, log layout.Log, segment, offset int) (layout.End, error) {
	k, err := s.getKeyspace(ctx)
	if err != nil {
		return layout.End{}, err
	}
	spans := []kv.Span{{Key: log.Prefix + layout.Head}, {Key: log.Prefix + layout.State}, {Key: layout.Segment(log.Prefix, segment), From: offset}}
	reply, err := s.runGet(ctx, newGetCall(k.getHashTag(log.Prefix), spans, 0, log))
	if err != nil {
		return layout.End{}, err
	}
	return layout.End{
		Head: layout.Value(reply.parts[0]), State: layout.Value(reply.parts[1]), Segment: layout.Value(reply.parts[2]),
		IsOnlyIndexed: reply.isOnlyIndexed, Incarnation: reply.incarnation,
	}, nil
}

func (b *Backend) runGet(ctx context.Context, call []any) (getReply, error) {
	replies, err := b.runScripts(ctx, getScript, call)
	if err != nil {
		return getReply{}, err
	}
	return parseGetReply(replies[0])
}

// getAcrossShards makes one call for each hash tag among spans.
func (b *Backend) getAcrossShards(ctx context.Context, spans []kv.Span, getTag func(kv.Span) string) ([]kv.Part, error) {
	indexesByTag := map[string][]int{}
	for i, span := range spans {
		tag := getTag(span)
		indexesByTag[tag] = append(indexesByTag[tag], i)
	}
	var calls [][]any
	var indexesByCall [][]int
	for tag, indexes := range indexesByTag {
		shardSpans := make([]kv.Span, len(indexes))
		for i, index := range indexes {
			shardSpans[i] = spans[index]
		}
		calls = append(calls, newGetCall(tag, shardSpans, 0, layout.Log{}))
		indexesByCall = append(indexesByCall, indexes)
	}
	replies, err := b.runScripts(ctx, getScript, calls...)
	if err != nil {
		return nil, err
	}
	parts := make([]kv.Part, len(spans))
	for callIndex, rawReply := range replies {
		reply, err := parseGetReply(rawReply)
		if err != nil {
			return nil, err
		}
		for i, part := range reply.parts {
			parts[indexesByCall[callIndex][i]] = part
		}
	}
	return parts, nil
}

// newGetCall returns a call of get.lua, which also looks up log if that has an index.
func newGetCall(tag string, spans []kv.Span, limit int, log layout.Log) []any {
	keyCount := len(spans)
	if log.Index != "" {
		keyCount++
	}
	call := getScript.newCall(keyCount, 2+len(spans))
	for _, span := range spans {
		call = append(call, tag+span.Key)
	}
	if log.Index != "" {
		call = append(call, tag+log.Index)
	}
	call = append(call, limit, log.Name)
	for _, span := range spans {
		call = append(call, span.From)
	}
	return call
}

type getReply struct {
	incarnation   string
	isOnlyIndexed bool
	parts         []kv.Part
}

func parseGetReply(reply any) (getReply, error) {
	fields, _ := reply.([]any)
	if len(fields) < 4 {
		return getReply{}, fmt.Errorf("%w: %T", errUnexpectedReply, reply)
	}
	incarnation, _ := fields[0].(string)
	parsed := getReply{incarnation: incarnation, isOnlyIndexed: fields[1] == int64(1), parts: make([]kv.Part, len(fields)/2-1)}
	for i := range parsed.parts {
		size, isSize := fields[2*i+2].(int64)
		data, isData := fields[2*i+3].(string)
		if !isSize || !isData {
			return getReply{}, errUnexpectedReply
		}
		if size >= 0 {
			parsed.parts[i] = kv.Part{Found: true, Size: int(size), Data: []byte(data)}
		}
	}
	return parsed, nil
}

// List implements [kv.Atomic].
func (b *Backend) List(ctx context.Context, index, prefix string) ([]string, error) {
	const noLimit = -1
	return b.listNames(ctx, index, "["+prefix, getUpperBound(prefix), noLimit)
}

// ListRange implements [kv.RangeLister].
func (b *Backend) ListRange(ctx context.Context, index, prefix, after string, limit int) ([]string, error) {
	lowerBound := "[" + prefix
	if after >= prefix {
		lowerBound = "(" + after
	}
	names, err := b.listNames(ctx, index, lowerBound, getUpperBound(prefix), limit)
	return names[:min(limit, len(names))], err
}

// getUpperBound returns the ZRANGEBYLEX bound above the names that start with prefix.
func getUpperBound(prefix string) string {
	for bound := []byte(prefix); len(bound) > 0; bound = bound[:len(bound)-1] {
		last := len(bound) - 1
		if bound[last] < 0xff {
			bound[last]++
			return "(" + string(bound)
		}
	}
	return "+"
}

// listNames merges up to limit names from each shard's part of an index.
func (b *Backend) listNames(ctx context.Context, index, lowerBound, upperBound string, limit int) ([]string, error) {
	k, err := b.getKeyspace(ctx)
	if err != nil {
		return nil, err
	}
	tags := []string{""}
	if k.isSharded {
		tags = hashTags[:]
	}
	calls := make([][]any, len(tags))
	for i, tag := range tags {
		calls[i] = append(listScript.newCall(1, 3), tag+index, lowerBound, upperBound, limit)
	}
	replies, err := b.runScripts(ctx, listScript, calls...)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, reply := range replies {
		members, _ := reply.([]any)
		for _, member := range members {
			name, isString := member.(string)
			if !isString {
				return nil, fmt.Errorf("%w: %T", errUnexpectedReply, member)
			}
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}
