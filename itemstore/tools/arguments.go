package tools

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/itemstore"
)

// maxOperationCount bounds a batch, and therefore its result.
const maxOperationCount = 1000

// arguments are the decoded arguments of one call or one batch operation. A
// zero field was not given.
type arguments struct {
	id, key string

	// The change to make, or the fields of a new item. See buildPatch.
	patch            itemstore.Patch
	data, appendData json.RawMessage
	conditions       conditionArguments
	hasUpdate        bool
	force, upsert    bool

	// The items to find. See buildFilter.
	query        itemstore.Query
	statusValues []string // of "status", which may be a list by mistake
	tagValues    []string // of "tag", likewise
	order        string
	lease, wait  time.Duration

	// The form of the result.
	fields                                 []string
	includeData, countOnly, brief, history bool

	operationName string
	operations    []*arguments
}

// conditionArguments are the fields of "if".
type conditionArguments struct {
	status, leaseToken string
	where              map[string]any
	updatedAt          time.Time
}

func (c conditionArguments) isEmpty() bool {
	return c.status == "" && c.leaseToken == "" && c.where == nil && c.updatedAt.IsZero()
}

// A decoder decodes the arguments of one call.
//
// A provider's strict mode makes a model send every argument, with "", 0, [] or
// {} for those that it does not mean. An empty string outside "if" identifies
// such a call. In it, an empty list is not given, and neither is an empty
// condition of an "if" that has every field or none.
type decoder struct {
	*restrictions
	now time.Time

	hasPlaceholder    bool
	emptyConditionErr error // reported unless hasPlaceholder
}

func (d *decoder) decodeArguments(text json.RawMessage, parameters []parameter) (*arguments, error) {
	raw, err := compactJSON(rawjson.TrimBOM(text))
	if err == nil {
		raw, err = unwrapString(raw)
	}
	switch {
	case err != nil:
		return nil, invalidCallf("The arguments are %v. Send one JSON object with some of: %s.", err, joinNames(parameters))
	case isAbsent(raw):
		raw = json.RawMessage("{}")
	case raw[0] == '[' && parameters[0].kind == operationsParameter:
		raw = newObject().addRaw(parameters[0].name, raw).close()
	case raw[0] != '{':
		return nil, invalidCallf("The arguments are %s. Send one JSON object with some of: %s.", describeValue(raw), joinNames(parameters))
	}
	decoded := &arguments{}
	if err := d.decodeFields(decoded, raw, "", parameters, nil); err != nil {
		return nil, err
	}
	if !d.hasPlaceholder {
		return decoded, d.emptyConditionErr
	}
	decoded.dropEmptyLists()
	return decoded, nil
}

// dropEmptyLists clears the lists for which empty differs from not given.
func (a *arguments) dropEmptyLists() {
	for _, list := range []*[]string{&a.patch.Tags, &a.patch.BlockedBy, &a.query.IDs} {
		if len(*list) == 0 {
			*list = nil
		}
	}
	for _, operation := range a.operations {
		operation.dropEmptyLists()
	}
}

// decodeFields decodes an object into target. A member that is not among fields
// is an error, unless it is among offered and its value is a placeholder.
func (d *decoder) decodeFields(target *arguments, raw json.RawMessage, prefix string, fields, offered []parameter) error {
	values := make([]json.RawMessage, len(fields))
	for nameBytes, value := range iterateMembers(raw) {
		name := string(nameBytes)
		d.hasPlaceholder = d.hasPlaceholder || string(value) == `""` && name != conditionsParameterName
		index := findParameter(fields, name)
		switch {
		case index < 0 && hasParameter(offered, name) && isPlaceholder(value):
		case index < 0:
			return newUnknownArgumentError(prefix, name, fields)
		case d.disabledParameters[name] && !isPlaceholder(value):
			return invalidCallf("The argument %q is disabled here. Leave it out.", prefix+name)
		case values[index] != nil && !bytes.Equal(values[index], value):
			return newDuplicateError(prefix + name)
		default:
			values[index] = value
		}
	}
	for index, field := range fields {
		isGiven, err := d.decodeField(target, values[index], prefix+field.name, field)
		if err != nil {
			return err
		}
		if field.isRequired && !isGiven {
			return invalidCallf("%q is missing. Add it. %s", prefix+field.name, field.description)
		}
	}
	return nil
}

func (d *decoder) decodeField(target *arguments, raw json.RawMessage, path string, field parameter) (isGiven bool, err error) {
	switch {
	case raw == nil || raw[0] == 'n':
		return false, nil
	case field.kind == conditionsParameter:
		return true, d.decodeConditions(target, raw, path, field.fields)
	case isAbsent(raw) || field.expectsContainer() && isAbsentWhenUnwrapped(raw):
		return false, nil
	case field.kind == valueParameter:
		return true, field.decodeValue(d, target, raw, path)
	case field.kind == operationsParameter:
		return true, d.decodeOperations(target, raw, path)
	}
	raw, err = decodeContainer(raw, path, '{', "an object with some of "+joinNames(field.fields))
	if err != nil {
		return false, err
	}
	target.hasUpdate = target.hasUpdate || field.name == "update"
	return true, d.decodeFields(target, raw, path+".", field.fields, nil)
}

func (p parameter) expectsContainer() bool {
	return p.kind != valueParameter || p.typeSchema == stringListType.schema || p.typeSchema == objectSchema
}

// decodeConditions rejects an empty condition, which would weaken the check.
func (d *decoder) decodeConditions(target *arguments, raw json.RawMessage, path string, fields []parameter) error {
	if isAbsent(raw) {
		raw = json.RawMessage("{}")
	}
	raw, err := decodeContainer(raw, path, '{', "an object with some of "+joinNames(fields))
	if err != nil {
		return err
	}
	// A copy of the decoder keeps an empty condition from setting d.hasPlaceholder.
	nested := *d
	if err := nested.decodeFields(target, raw, path+".", fields, nil); err != nil {
		return err
	}
	var emptyErr error
	if target.conditions.isEmpty() {
		emptyErr = newNoConditionError(path, fields)
	}
	memberCount := 0
	for name, value := range iterateMembers(raw) {
		memberCount++
		if value[0] != 'n' && isEmptyCondition(value, fields[findParameter(fields, string(name))]) {
			emptyErr = invalidCallf("%q is empty, so it would check nothing. Give it the value that you expect, or leave it out.", path+"."+string(name))
		}
	}
	if emptyErr == nil || memberCount > 0 && memberCount < len(fields) {
		return emptyErr
	}
	d.emptyConditionErr = emptyErr
	return nil
}

func isEmptyCondition(value json.RawMessage, field parameter) bool {
	if field.expectsContainer() {
		value, _ = unwrapString(value) // decodeFields has reported any error
	}
	return isAbsent(value) || string(value) == "{}"
}

func (d *decoder) decodeOperations(target *arguments, raw json.RawMessage, path string) error {
	const example = `{"op":"create","type":"task"}`
	list, err := decodeContainer(raw, path, '[', "a list such as ["+example+"]")
	if err != nil {
		return err
	}
	for element := range iterateElements(list) {
		if len(target.operations) == maxOperationCount {
			return invalidCallf("%q has more than %d operations. Send them in several batches.", path, maxOperationCount)
		}
		elementPath := fmt.Sprintf("%s[%d]", path, len(target.operations))
		element, err := decodeContainer(element, elementPath, '{', "an object such as "+example)
		if err != nil {
			return err
		}
		operation, err := d.decodeOperation(element, elementPath+".")
		if err != nil {
			return err
		}
		target.operations = append(target.operations, operation)
	}
	if target.operations == nil {
		return invalidCallf("%q is empty. Add at least one, such as %s.", path, example)
	}
	return nil
}

// decodeOperation decodes "op" first, since it selects the other parameters.
func (d *decoder) decodeOperation(raw json.RawMessage, prefix string) (*arguments, error) {
	operation := &arguments{}
	for name, value := range iterateMembers(raw) {
		if string(name) != operationParameter.name {
			continue
		}
		if _, err := d.decodeField(operation, value, prefix+operationParameter.name, operationParameter); err != nil {
			return nil, err
		}
	}
	if operation.operationName == "" {
		return nil, invalidCallf("%q is missing. Add one of: %s.", prefix+operationParameter.name, strings.Join(d.operationNames, ", "))
	}
	return operation, d.decodeFields(operation, raw, prefix, parametersByOperation[operation.operationName], allOperationParameters)
}

// misplacedArgumentHints covers arguments that models put into an update. In
// "data" they would be stored, and the call would succeed without their effect.
var misplacedArgumentHints = map[string]string{
	"update": `Give its fields directly, with no "update" around them.`,
	"if":     `Use store_update_if, with "if" beside "update".`,
	"where":  `A condition goes inside "if" of store_update_if, and a filter beside "update" of store_claim or inside "filter" of an updateMany.`,
	"lease":  `A token goes inside "if" of store_update_if, and a duration beside "update" of store_claim.`,
	"renew":  `Use store_update_if, with "renew" beside "id".`,
	"wait":   `Use store_claim, with "wait" beside "update".`,
}

var separatorRemover = strings.NewReplacer("_", "", "-", "", " ", "")

func normalizeName(name string) string {
	return strings.TrimSuffix(separatorRemover.Replace(strings.ToLower(name)), "s")
}

func newUnknownArgumentError(prefix, name string, parameters []parameter) error {
	similar := slices.IndexFunc(parameters, func(p parameter) bool {
		return normalizeName(p.name) == normalizeName(name) && p.name != forceParameter.name
	})
	parent := slices.IndexFunc(parameters, func(p parameter) bool { return hasParameter(p.fields, name) && name != forceParameter.name })
	var hint string
	switch {
	case similar >= 0:
		hint = fmt.Sprintf(" Did you mean %q?", parameters[similar].name)
	case parent >= 0:
		hint = fmt.Sprintf(" Does it belong inside %q?", parameters[parent].name)
	case hasParameter(parameters, "unset") && misplacedArgumentHints[name] != "":
		hint = " " + misplacedArgumentHints[name]
	case hasParameter(parameters, "data"):
		hint = ` If it is a field of your own, put it inside "data".`
	case hasParameter(parameters, "where"):
		hint = ` If it is a key of the item's data, put it inside "where".`
	}
	return invalidCallf("Unknown argument %.80q.%s Use only: %s.", prefix+name, hint, joinNames(parameters))
}

func newDuplicateError(path string) error {
	return invalidCallf("%.80q is given twice, with different values. Give it once.", path)
}

func newNoConditionError(path string, fields []parameter) error {
	return invalidCallf("%q has no condition. Give at least one of: %s.", path, joinNames(fields))
}
