// Package itemstore keeps work items that agents share: create, merge-update,
// compare-and-swap, claim with a lease, schedule, list, search and count.
//
// [New] runs a store on any [agentstorage.Storage], and [OpenFile] on AgentUse's
// items.json. A handle catches up with its backend before every call, so calls
// are linearizable across goroutines, processes and hosts. An error means that
// nothing changed, unless it is [agentstorage.ErrOutcomeUnknown]. The caller owns
// every value that it passes or receives.
//
// Every parameter that identifies an item takes its ID or its [Draft.Key]. An ID
// takes precedence over an equal key.
package itemstore
