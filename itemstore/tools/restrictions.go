package tools

import (
	"slices"
	"strings"

	"github.com/agentstorage/agentstorage/internal/base"
)

// restrictions are the tools, batch operations and parameters that a Set offers.
// Both the schemas and the decoder follow them.
type restrictions struct {
	definitions        []definition
	operationNames     []string
	disabledParameters map[string]bool
}

// Names returns the name of every tool.
func Names() []string { return listNames(definitions) }

func listNames(definitions []definition) []string {
	names := make([]string, len(definitions))
	for index, tool := range definitions {
		names[index] = tool.name
	}
	return names
}

func newRestrictions(o options) (*restrictions, error) {
	for _, name := range o.toolNames {
		if !slices.Contains(Names(), name) {
			return nil, base.Invalidf("unknown tool %.60q; expected some of %s", name, strings.Join(Names(), ", "))
		}
	}
	r := &restrictions{}
	for _, tool := range definitions {
		if (o.toolNames == nil || slices.Contains(o.toolNames, tool.name)) && (tool.isReadOnly || !o.isReadOnly) {
			r.definitions = append(r.definitions, tool)
		}
	}
	offered := listNames(r.definitions)
	canUpdate := slices.Contains(offered, "store_update") || slices.Contains(offered, "store_update_if")
	if slices.Contains(offered, "store_create") {
		r.operationNames = append(r.operationNames, createOperation)
	}
	if canUpdate {
		r.operationNames = append(r.operationNames, updateOperation, updateManyOperation)
	}
	if slices.Contains(offered, "store_delete") {
		r.operationNames = append(r.operationNames, deleteOperation)
	}
	r.disabledParameters = map[string]bool{forceParameter.name: o.isForceDisabled, upsertParameterName: !canUpdate}

	switch {
	case len(offered) == 0:
		return nil, base.Invalidf("no tool is offered: the tool list is %q and read-only is %v", o.toolNames, o.isReadOnly)
	case slices.Contains(offered, "store_batch") && r.operationNames == nil:
		return nil, base.Invalidf("store_batch accepts only the operations of offered tools; add store_create, store_update or store_delete")
	}
	return r, nil
}
