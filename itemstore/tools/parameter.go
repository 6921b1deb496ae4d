package tools

import (
	"encoding/json"
	"slices"
	"strings"
)

// A parameter defines one argument, for both the schema and the decoder.
type parameter struct {
	name, description string
	isRequired        bool
	kind              parameterKind

	// A valueParameter has these.
	typeSchema  string // the members of its JSON Schema that give its type
	decodeValue func(d *decoder, target *arguments, raw json.RawMessage, path string) error

	// The other kinds have these. Nested fields decode into the same arguments.
	fields []parameter
}

type parameterKind int

const (
	valueParameter      parameterKind = iota
	objectParameter                   // an object with fields
	conditionsParameter               // an object in which an empty field would weaken a check
	operationsParameter               // a list of objects with fields
)

// A valueType is a JSON Schema type, and the decoder of its values.
type valueType[T any] struct {
	schema string
	decode func(d *decoder, raw json.RawMessage, path string) (T, error)
}

// newParameter returns a parameter that is decoded into the result of getField.
func (v valueType[T]) newParameter(name string, getField func(*arguments) *T, description string) parameter {
	return parameter{
		name: name, description: description, typeSchema: v.schema,
		decodeValue: func(d *decoder, target *arguments, raw json.RawMessage, path string) (err error) {
			*getField(target), err = v.decode(d, raw, path)
			return err
		},
	}
}

func (p parameter) asRequired() parameter {
	p.isRequired = true
	return p
}

// withoutDescriptions copies parameters that another tool describes, since a
// model is charged for every byte of every schema.
func withoutDescriptions(parameters ...parameter) []parameter {
	parameters = slices.Clone(parameters)
	for index := range parameters {
		parameters[index].description = ""
		parameters[index].fields = withoutDescriptions(parameters[index].fields...)
	}
	return parameters
}

func findParameter(parameters []parameter, name string) int {
	return slices.IndexFunc(parameters, func(p parameter) bool { return p.name == name })
}

func hasParameter(parameters []parameter, name string) bool {
	return findParameter(parameters, name) >= 0
}

// joinNames lists parameters for an error message, which never suggests force.
func joinNames(parameters []parameter) string {
	var names []string
	for _, p := range parameters {
		if p.name != forceParameter.name {
			names = append(names, p.name)
		}
	}
	return strings.Join(names, ", ")
}

// buildSchema uses no $ref, union or type array, which some providers reject.
func (r *restrictions) buildSchema(p parameter) json.RawMessage {
	schema := newObject()
	switch p.kind {
	case valueParameter:
		schema = append(schema, p.typeSchema...)
	case operationsParameter:
		schema = schema.addString("type", "array").addRaw("items", r.buildSchema(parameter{kind: objectParameter, fields: p.fields}))
	default:
		schema = r.addProperties(schema.addString("type", "object"), p.fields)
	}
	if p.name == operationParameter.name {
		schema = schema.addStrings("enum", r.operationNames)
	}
	if p.description != "" {
		schema = schema.addString("description", p.description)
	}
	return schema.close()
}

func (r *restrictions) addProperties(schema object, fields []parameter) object {
	properties := newObject()
	var required []string
	for _, field := range fields {
		if r.disabledParameters[field.name] {
			continue
		}
		properties = properties.addRaw(field.name, r.buildSchema(field))
		if field.isRequired {
			required = append(required, field.name)
		}
	}
	schema = schema.addRaw("properties", properties.close())
	if required != nil {
		schema = schema.addStrings("required", required)
	}
	return schema
}
