package tools

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/itemstore"
)

// A Tool is one operation that a model can call.
type Tool struct {
	Name        string
	Description string
	// Schema is the JSON Schema of the arguments.
	Schema json.RawMessage
	// These are hints for a client that decides which calls need approval.
	ReadOnly, Destructive, Idempotent bool
	// Call runs the tool. Empty arguments are the same as {}.
	Call func(ctx context.Context, args json.RawMessage) Result
}

// A Result is the outcome of a call.
type Result struct {
	// JSON is a compact object for the model, whether or not the call succeeded.
	JSON json.RawMessage
	// Err is nil exactly when JSON has "success": true. Its text is JSON's "error".
	// It wraps the store's error, or itemstore.ErrInvalid for invalid arguments.
	Err error
}

// A Set is the tools of one store. It is safe for concurrent use.
//
// It remembers the lease tokens of its claims and applies them to later writes,
// so give each agent its own Set, or use [Shared].
type Set struct {
	options
	restrictions *restrictions
	store        *itemstore.Store
	storeName    string
	leases       leaseCache
}

// New returns the tools of store, which the caller closes. Every result has
// name as its "store".
func New(store *itemstore.Store, name string, opts ...Option) (*Set, error) {
	if store == nil {
		return nil, base.Invalidf("store must not be nil")
	}
	if name == "" {
		return nil, base.Invalidf("the store's name must not be empty")
	}
	o, err := newOptions(opts)
	if err != nil {
		return nil, err
	}
	r, err := newRestrictions(o)
	if err != nil {
		return nil, err
	}
	return &Set{options: o, restrictions: r, store: store, storeName: name, leases: leaseCache{byID: map[string]heldLease{}}}, nil
}

// Tools returns the tools that the set offers. The caller owns the result.
func (s *Set) Tools() []Tool {
	var tools []Tool
	for _, tool := range s.restrictions.definitions {
		canUpsert := hasParameter(tool.parameters, upsertParameterName) && !s.restrictions.disabledParameters[upsertParameterName]
		tools = append(tools, Tool{
			Name:        tool.name,
			Description: tool.description,
			Schema:      s.restrictions.buildSchema(parameter{kind: objectParameter, fields: tool.parameters}),
			ReadOnly:    tool.isReadOnly,
			Destructive: tool.isDestructive || canUpsert,
			Idempotent:  tool.isIdempotent,
			Call:        func(ctx context.Context, args json.RawMessage) Result { return s.executeTool(ctx, tool, args) },
		})
	}
	return tools
}

// Call runs the tool with this name. An unknown name is a failure that lists the offered tools.
func (s *Set) Call(ctx context.Context, name string, args json.RawMessage) Result {
	for _, tool := range s.restrictions.definitions {
		if tool.name == name {
			return s.executeTool(ctx, tool, args)
		}
	}
	offered := strings.Join(listNames(s.restrictions.definitions), ", ")
	return s.buildFailure(invalidCallf("There is no tool %.60q. Call one of: %s.", name, offered))
}

func (s *Set) executeTool(ctx context.Context, tool definition, text json.RawMessage) Result {
	d := decoder{restrictions: s.restrictions, now: s.now()}
	decoded, err := d.decodeArguments(text, tool.parameters)
	if err != nil {
		return s.buildFailure(err)
	}
	if s.agent != "" {
		ctx = itemstore.WithAgent(ctx, s.agent)
	}
	result, err := tool.execute(s, ctx, decoded, s.newResult(true))
	if err != nil {
		return s.buildFailure(err)
	}
	return Result{JSON: result.close()}
}

// newResult returns the members that every result has.
func (s *Set) newResult(isSuccess bool) object {
	result := newObject().addBool("success", isSuccess).addString("store", s.storeName)
	if s.isMock {
		result = result.addBool("mock", true)
	}
	return result
}

// fitsOutputCap reports whether result is within the limit once it is closed.
func (s *Set) fitsOutputCap(result object) bool { return len(result) < s.outputCap }
