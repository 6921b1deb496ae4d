package kvsuite

import (
	"strconv"
	"strings"
)

const (
	logPrefix           = "log"
	headKey             = logPrefix + ":head"
	firstKey, secondKey = logPrefix + ":seg:0000001", logPrefix + ":seg:0000002"
)

func checkSetAndRemove(c *checker) {
	c.requireAbsent(headKey)
	c.requireNoError("RemoveItem of a missing key", c.backend.RemoveItem(c.ctx, headKey))
	c.setItem(firstKey, "other")
	for _, value := range []string{"a long value", "short"} {
		c.setItem(headKey, value)
		c.requireValue(headKey, value)
	}
	c.requireNoError("RemoveItem", c.backend.RemoveItem(c.ctx, headKey))
	c.requireAbsent(headKey)
	c.requireValue(firstKey, "other")
}

func checkKeys(c *checker) {
	prefixes := []string{"x:y", "x_y", "x/y", "X/y", "../x", "x", "x:head", "x\x00", "{x}", "{}x", "x*", "x ", "x%3Ay", "é", "e\u0301"}
	for i, p := range prefixes {
		c.setItem(p+":head", strconv.Itoa(i))
	}
	for i, p := range prefixes {
		c.requireValue(p+":head", strconv.Itoa(i))
		c.requireNoError("RemoveItem", c.backend.RemoveItem(c.ctx, p+":head"))
	}
}

func checkValues(c *checker) {
	for _, value := range []string{"0", `[ 1.10,9007199254740995,"\ud83d" ]`, "東京\u2028🚀\r\n", strings.Repeat("0123456", 4<<20/7), ""} {
		c.setItem(firstKey, value)
		c.requireValue(firstKey, value)
	}
}

// checkValueOwnership checks that a later write does not change a value already returned.
func checkValueOwnership(c *checker) {
	c.setItem(headKey, "before")
	actual, _ := c.getItem(headKey)
	c.setItem(headKey, "after!")
	c.getItem(headKey)
	c.require(string(actual) == "before", "a value that GetItem returned has changed to %q", actual)
}

func checkConcurrentCalls(c *checker) {
	const size = 8 << 10
	c.setItem(firstKey, strings.Repeat("-", size))
	c.runConcurrently(6, func(i int) {
		for n := range 10 {
			own := strconv.Itoa(i) + ":head"
			c.setItem(own, strconv.Itoa(n))
			c.setItem(firstKey, strings.Repeat(strconv.Itoa(i), size))
			actual, _ := c.getItem(firstKey)
			c.require(len(actual) == size && strings.Count(string(actual), string(actual[:1])) == size, "GetItem saw part of a SetItem")
			c.requireValue(own, strconv.Itoa(n))
		}
	})
}
