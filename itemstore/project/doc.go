// Package project opens item stores by name, where AgentUse keeps them:
// <root>/.agentuse/store/<name>/items.json.
//
// [Open] finds the root. [Project.Store] opens a store that agents share, and
// [Project.AgentStore] the one that an agent file names. [Backend] keeps new
// stores in a JSON Lines file or on a server instead. Agents that request
// different backends either use the same location or get an error. A linked git
// worktree uses the stores of the main worktree. Under [Mock], every store is a
// scratch copy of the real one.
package project

import _ "github.com/agentstorage/agentstorage/kv/rediskv" // Redis URLs need no import by the caller
