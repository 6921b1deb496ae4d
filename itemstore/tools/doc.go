// Package tools offers an item store to a model as tools: store_create,
// store_get, store_update, store_update_if, store_claim, store_delete,
// store_list and store_batch. They extend AgentUse's arguments and results.
//
// A [Tool] is a name, a description, a JSON Schema and a function from JSON to
// JSON, so any agent framework can register it. Arguments of the wrong type are
// coerced where that is unambiguous, and every error tells the model how to
// correct its call.
package tools
