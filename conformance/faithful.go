package conformance

import (
	"encoding/json"
	"math"
	"slices"

	"github.com/agentstorage/agentstorage"
)

var faithfulCases = []testCase{
	{"RawJSON", func(c *fixture) {
		var expected []entry
		for _, data := range []string{
			`{"z":1,"a":{"y":[],"b":{}},"z":2}`,
			`[9007199254740995,-123456789012345678901234567890,1.0,1.10,-0,1E+2,1e400,0.1234567890123456789]`,
			`"\ud83d"`, `"\ude00\ud83d"`, `"\ud83d\uDE00 \u00e9 \/ \u003c \u0000 \n \\"`,
			"\"<b>&</b> \u2028 \u2029 \u0085 \x7f \ufeff \U0001F600\"",
			`"]},\n[{\""`, `null`, `false`, `0`, `""`, `[]`, `{}`, `[[],{},null]`,
			"{\n\t\"spread\": [ 1,\r\n 2 ]\n}",
		} {
			expected = append(expected, newEntryWithData(data))
		}
		c.requireRoundTrip(expected, expected)
	}},
	{"Fields", func(c *fixture) {
		const text = "<&> \"quoted\" \\ \n\r\t \x00 \u2028 \u2029 \u0085 \ufeff \U0001F600"
		expected := []entry{
			{ID: text, Type: text, ParentID: text, Data: json.RawMessage(`1`), Timestamp: math.MaxInt64},
			{ID: "child", ParentID: "parent", Data: json.RawMessage(`2`), Timestamp: math.MinInt64},
		}
		c.requireRoundTrip(append(slices.Clone(expected), entry{}), append(expected, entry{Data: json.RawMessage(`null`)}))
	}},
	{"InvalidUTF8", func(c *fixture) {
		c.requireRoundTrip(
			[]entry{{ID: "a\xffb", Data: json.RawMessage("\"c\xc3 d\"")}},
			[]entry{{ID: "a\ufffdb", Data: json.RawMessage("\"c\ufffd d\"")}})
	}},
	{"LongEntry", func(c *fixture) {
		expected := slices.Concat(newNotes("a"), newSeries("long", 1, 1200<<10), newNotes("z"))
		c.requireRoundTrip(expected, expected)
	}},
	{"Entry64MiB", func(c *fixture) {
		c.skipIf(!c.largeEntries, "it needs the LargeEntries option")
		expected := slices.Concat(newNotes("a"), newSeries("large", 1, 64<<20))
		c.appendInBatches(c.open(), expected, 1)
		s := c.reopen()
		c.appendEntries(s, newNote("z"))
		c.requireEntriesByEveryRead("with a large entry", s, append(expected, newNote("z")))
	}},
	{"KeptEntriesKeepTheirBytes", func(c *fixture) {
		foreign := json.RawMessage(`{"unknown":[1.0,"\u00e9\ud83d"],"type":"note","id":"\u0061"}`)
		requireForeignKept := func(when string, log agentstorage.Log[entry]) {
			actual := c.readPage(log, agentstorage.Start, 0).Entries
			if len(actual) == 0 || !isSameJSON(actual[0], foreign) {
				c.failf("%s the log holds %s, expected it to start with %s", when, actual, foreign)
			}
		}
		log := c.openLog()
		c.appendEntries(log, newNote("dropped"))
		at := c.getEnd(log)
		c.appendRaw(log, foreign)
		c.requireNoError("Compact", agentstorage.Compact(c.ctx, log, at))
		requireForeignKept("after Compact", log)
		c.appendEntries(log, newNote("undone"))
		requireForeignKept("after Append", log)
		c.requireNoError("Rewind", agentstorage.Rewind(c.ctx, log, c.getEnd(log), 1))
		requireForeignKept("after Rewind", log)
		fork := c.newSibling().openLog()
		c.requireNoError("Copy", agentstorage.Copy(c.ctx, fork, log))
		requireForeignKept("after Copy", fork)
	}},
	{"WrongType", func(c *fixture) {
		log := c.openLog()
		c.appendEntries(log, newNote("a"))
		c.appendRaw(log, json.RawMessage(`{"id":["not","text"]}`))
		_, err := log.Read(c.ctx)
		c.requireErrorIs("Read of JSON that is no Entry", err, agentstorage.ErrDecode)
		_, err = c.collectAll(log)
		c.requireErrorIs("All of JSON that is no Entry", err, agentstorage.ErrDecode)
	}},
}

func (c *fixture) requireRoundTrip(given, expected []entry) {
	s := c.open()
	c.appendEntries(s, given...)
	c.requireEntries("on the writer's handle", s, expected)
	c.requireEntriesByEveryRead("after reopening", c.reopen(), expected)
}
