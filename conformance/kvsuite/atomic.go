package kvsuite

import (
	"slices"
	"strconv"
	"strings"

	"github.com/agentstorage/agentstorage/kv"
)

func (c *checker) tryWrite(w kv.Write) bool {
	if w.Log == "" {
		w.Log = logPrefix
	}
	isCommitted, err := c.atomic.Write(c.ctx, w)
	c.requireNoError("Write", err)
	return isCommitted
}

func (c *checker) applyOps(ops ...kv.Op) {
	c.require(c.tryWrite(kv.Write{Ops: ops}), "a Write with no checks was refused")
}

func (c *checker) getParts(limit int, spans ...kv.Span) []kv.Part {
	parts, err := c.atomic.Get(c.ctx, spans, limit)
	c.requireNoError("Get", err)
	c.require(len(parts) == len(spans) || limit > 0 && len(parts) > 0, "Get returned %d parts for %d spans", len(parts), len(spans))
	return parts
}

func newSetOp(key, value string) kv.Op { return kv.Op{Key: key, Value: []byte(value)} }

func checkSpans(c *checker) {
	c.setItem(firstKey, "abcdef")
	c.setItem("other:head", "7")
	for from, expected := range map[int]string{kv.SizeOnly: "", 0: "abcdef", 4: "ef", 6: "", 9: ""} {
		p := c.getParts(0, kv.Span{Key: secondKey, From: from}, kv.Span{Key: firstKey, From: from}, kv.Span{Key: "other:head"})
		c.require(!p[0].Found && p[0].Size == 0 && p[1].Found && p[1].Size == 6 && string(p[1].Data) == expected && string(p[2].Data) == "7",
			"Get from %d: actual %+v, expected nothing, %q of 6 bytes, and 7", from, p, expected)
	}
	clear(c.getParts(1, kv.Span{Key: firstKey}, kv.Span{Key: firstKey})[0].Data)
	c.requireValue(firstKey, "abcdef")
}

func checkOps(c *checker) {
	expected := "[0]"
	c.applyOps(newSetOp(firstKey, expected), newSetOp(secondKey, strings.Repeat("old", 50_000)), newSetOp(headKey, "2"))
	for _, size := range []int{1, 100, 40_000, 1, 5000} {
		at, patch := len(expected)-1, ","+strings.Repeat("1", size)+"]"
		c.applyOps(kv.Op{Kind: kv.Patch, Key: firstKey, Offset: at, Value: []byte(patch)})
		expected = expected[:at] + patch
		for _, from := range []int{0, at - 1, at, at + 1} {
			actual := c.getParts(0, kv.Span{Key: firstKey, From: from})[0]
			c.require(string(actual.Data) == expected[from:] && actual.Size == len(expected), "Get from %d after a Patch at %d: actual %.40q", from, at, actual.Data)
		}
	}
	c.applyOps(kv.Op{Kind: kv.Move, Key: secondKey, Source: firstKey}, kv.Op{Kind: kv.Remove, Key: headKey})
	c.requireValue(secondKey, expected)
	c.requireAbsent(firstKey)
	c.requireAbsent(headKey)
}

func checkConditions(c *checker) {
	c.setItem(headKey, "12")
	trueChecks := []kv.Check{{Key: secondKey}, {Key: headKey, Found: true, Size: 2}, {Key: headKey, Found: true, Size: 2, Value: []byte("12")}}
	for _, falseCheck := range []kv.Check{
		{Key: headKey}, {Key: secondKey, Found: true}, {Key: headKey, Found: true, Size: 1}, {Key: headKey, Found: true, Size: 2, Value: []byte("13")},
	} {
		isCommitted := c.tryWrite(kv.Write{If: append(slices.Clip(trueChecks), falseCheck), Ops: []kv.Op{newSetOp(firstKey, "lost")}})
		c.require(!isCommitted, "Write passed the false check %+v", falseCheck)
		c.requireAbsent(firstKey)
	}
	c.require(c.tryWrite(kv.Write{If: trueChecks, Ops: []kv.Op{newSetOp(firstKey, "kept")}}), "Write refused true checks")
	c.requireValue(firstKey, "kept")
}

// checkIsolation counts up in two keys at once, from several goroutines.
func checkIsolation(c *checker) {
	const writers, rounds = 4, 15
	c.applyOps(newSetOp(headKey, "0"), newSetOp(firstKey, "0"))
	c.runConcurrently(writers, func(int) {
		for commitCount := 0; commitCount < rounds; {
			p := c.getParts(0, kv.Span{Key: headKey}, kv.Span{Key: firstKey})
			c.require(string(p[0].Data) == string(p[1].Data), "Get saw part of a Write")
			n, _ := strconv.Atoi(string(p[0].Data))
			next := strconv.Itoa(n + 1)
			if c.tryWrite(kv.Write{
				If:  []kv.Check{{Key: headKey, Found: true, Size: p[0].Size, Value: p[0].Data}},
				Ops: []kv.Op{newSetOp(headKey, next), newSetOp(firstKey, next)},
			}) {
				commitCount++
			}
		}
	})
	c.requireValue(headKey, strconv.Itoa(writers*rounds))
}

func checkIndex(c *checker) {
	updateIndex := func(index, name string, drop bool, checks ...kv.Check) {
		c.tryWrite(kv.Write{Log: name, Index: index, Name: name, Drop: drop, If: checks, Ops: []kv.Op{newSetOp(name+":head", "0")}})
	}
	for _, name := range []string{"b", "a\xff", "a*", "ab", "a", "gone", "ab"} {
		updateIndex("set:logs", name, false)
	}
	updateIndex("set:logs:logs", "another", false)
	updateIndex("set:logs", "gone", true)
	updateIndex("set:logs", "refused", false, kv.Check{Key: "refused:head", Found: true})
	for prefix, expected := range map[string][]string{
		"": {"a", "a*", "ab", "a\xff", "b"}, "a": {"a", "a*", "ab", "a\xff"}, "a*": {"a*"}, "a\xff": {"a\xff"}, "c": nil,
	} {
		actual, err := c.atomic.List(c.ctx, "set:logs", prefix)
		c.requireNoError("List", err)
		c.require(slices.Equal(actual, expected), "List(%q): actual %q, expected %q", prefix, actual, expected)
	}
}

// checkIndexRange checks the optional kv.RangeLister.
func checkIndexRange(c *checker) {
	lister, ok := c.atomic.(kv.RangeLister)
	if !ok {
		return
	}
	for _, name := range []string{"a", "b", "b1", "b2", "b3", "c"} {
		c.tryWrite(kv.Write{Log: name, Index: "set:logs", Name: name, Ops: []kv.Op{newSetOp(name+":head", "0")}})
	}
	for after, expected := range map[string][]string{"": {"b", "b1"}, "a": {"b", "b1"}, "b": {"b1", "b2"}, "b20": {"b3"}, "c": nil} {
		actual, err := lister.ListRange(c.ctx, "set:logs", "b", after, 2)
		c.requireNoError("ListRange", err)
		c.require(slices.Equal(actual, expected), "ListRange of 2 with prefix b after %q: actual %q, expected %q", after, actual, expected)
	}
}
