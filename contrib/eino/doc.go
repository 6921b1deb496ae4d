// Package eino connects agentstorage to github.com/cloudwego/eino.
//
// [CheckPointStore] keeps the checkpoints of interrupted graphs and agents in a
// logset.Set, so that any process can resume them. [NewTools] offers an item
// store's tools to an eino model.
package eino
