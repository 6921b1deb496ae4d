package itemstore

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/agentstorage/agentstorage/internal/base"
	"github.com/agentstorage/agentstorage/internal/codec"
	"github.com/agentstorage/agentstorage/internal/rawjson"
	"github.com/agentstorage/agentstorage/itemstore/internal/column"
)

type operator string

const (
	operatorEqual          operator = "$eq"
	operatorNotEqual       operator = "$ne"
	operatorGreater        operator = "$gt"
	operatorGreaterOrEqual operator = "$gte"
	operatorLess           operator = "$lt"
	operatorLessOrEqual    operator = "$lte"
	operatorIn             operator = "$in"
	operatorContains       operator = "$contains"

	operatorList = "$eq, $ne, $gt, $gte, $lt, $lte, $in or $contains"
)

// A predicate tests the value of one top-level data key.
type predicate struct {
	key      string
	operator operator
	// values are the sorted canonical operands of all operators but the comparisons.
	values []string
	// sortKey is the operand of a comparison.
	sortKey []byte
	// substring is the operand of $contains, if that is a string.
	substring []byte
}

// compileWhere returns the predicates, sorted by key.
func compileWhere(where map[string]any) (predicates []predicate, err error) {
	for key, value := range where {
		raw, err := codec.MarshalWithin(value, MaxDataSize)
		if err != nil {
			return nil, base.Invalidf("where %.60q: %w", key, err)
		}
		operands := []rawjson.Member{{Quoted: []byte(`"` + operatorEqual + `"`), Value: raw}}
		if raw[0] == '{' {
			operands = nil
			rawjson.VisitMembers(raw, func(member rawjson.Member) { operands = append(operands, member) })
		}
		if len(operands) == 0 {
			return nil, base.Invalidf("where %.60q is an empty object; give a value, or one of %s", key, operatorList)
		}
		for _, operand := range operands {
			compiled := predicate{key: toValidUTF8(key), operator: operator(operand.Name())}
			if err := compiled.compileOperand(operand.Value); err != nil {
				return nil, err
			}
			predicates = append(predicates, compiled)
		}
	}
	slices.SortStableFunc(predicates, func(a, b predicate) int { return cmp.Compare(a.key, b.key) })
	return predicates, nil
}

func (p *predicate) compileOperand(operand []byte) error {
	scalars := [][]byte{operand}
	switch p.operator {
	case operatorEqual, operatorNotEqual:
	case operatorContains:
		if operand[0] == '"' {
			p.substring = rawjson.Unquote(operand)
		}
	case operatorIn:
		scalars = nil
		_, err := rawjson.ScanArray(operand, func(element json.RawMessage, _ int) { scalars = append(scalars, element) })
		if err != nil {
			return base.Invalidf("where %.60q: $in needs an array, not %s", p.key, describeJSONType(operand))
		}
	case operatorGreater, operatorGreaterOrEqual, operatorLess, operatorLessOrEqual:
		p.sortKey = encodeSortKey(operand)
		if p.sortKey == nil || getSortClass(p.sortKey) == sortClassBoolean {
			return base.Invalidf("where %.60q: %s needs a number or a string, not %s", p.key, p.operator, describeJSONType(operand))
		}
		return nil
	default:
		return base.Invalidf("where %.60q: unknown operator %.60q; use %s (nested keys cannot be matched)", p.key, p.operator, operatorList)
	}
	for _, scalar := range scalars {
		value, isScalar := getCanonicalValue(scalar)
		if !isScalar {
			return base.Invalidf(`where %.60q is %s; only a string, a number or a boolean can be matched, or any of several with {"$in": [...]}`,
				p.key, describeJSONType(scalar))
		}
		p.values = append(p.values, value)
	}
	slices.Sort(p.values)
	p.values = slices.Compact(p.values)
	return nil
}

func (p *predicate) isComparison() bool { return p.sortKey != nil }

// matchesOnlyStrings reports whether every match has one of a few values as a JSON string.
// A value such as "5" also equals a number, which has several spellings.
func (p *predicate) matchesOnlyStrings() bool {
	const maxValueCount = 16
	isEquality := p.operator == operatorEqual || p.operator == operatorIn
	return isEquality && len(p.values) <= maxValueCount && !slices.ContainsFunc(p.values, func(value string) bool {
		isDigest := strings.HasPrefix(value, valueSeparator)
		return isDigest || json.Valid([]byte(value))
	})
}

// getRange returns the values that a comparison matches: one side of its operand,
// within the operand's type.
func (p *predicate) getRange() column.Range {
	const classShift = 56
	class, bound := uint64(getSortClass(p.sortKey)), column.FromBytes(p.sortKey)
	if p.operator == operatorGreater || p.operator == operatorGreaterOrEqual {
		return column.Range{Low: bound, ExcludesLow: p.operator == operatorGreater, High: column.Value{Key: (class + sortClassMask) << classShift}}
	}
	return column.Range{Low: column.Value{Key: class<<classShift - 1}, High: bound, ExcludesHigh: p.operator == operatorLess}
}

// matchValue tests a JSON value, which is nil for a missing key.
func (p *predicate) matchValue(value []byte) bool {
	switch p.operator {
	case operatorEqual, operatorIn:
		return p.hasOperand(value)
	case operatorNotEqual:
		return !p.hasOperand(value)
	case operatorContains:
		return p.matchContains(value)
	}
	key := encodeSortKey(value)
	if key == nil || getSortClass(key) != getSortClass(p.sortKey) {
		return false
	}
	order := bytes.Compare(key, p.sortKey)
	if order == 0 {
		return p.operator == operatorGreaterOrEqual || p.operator == operatorLessOrEqual
	}
	return order > 0 == (p.operator == operatorGreater || p.operator == operatorGreaterOrEqual)
}

func (p *predicate) hasOperand(value []byte) bool {
	canonical, isScalar := getCanonicalValue(value)
	_, found := slices.BinarySearch(p.values, canonical)
	return isScalar && found
}

func (p *predicate) matchContains(value []byte) (isMatch bool) {
	switch {
	case len(value) == 0:
	case value[0] == '"':
		isMatch = p.substring != nil && bytes.Contains(rawjson.Unquote(value), p.substring)
	case value[0] == '[':
		rawjson.VisitElements(value, func(element []byte) { isMatch = isMatch || p.hasOperand(element) })
	}
	return isMatch
}

// findFailedPredicate returns a predicate that data does not satisfy, or nil. The
// predicates are sorted by key. Of duplicate keys in data, the last counts.
func findFailedPredicate(data []byte, predicates []predicate) *predicate {
	values := make([][]byte, len(predicates))
	rawjson.VisitMembers(data, func(member rawjson.Member) {
		name := string(member.Name())
		i, _ := slices.BinarySearchFunc(predicates, name, func(p predicate, name string) int { return cmp.Compare(p.key, name) })
		for ; i < len(predicates) && predicates[i].key == name; i++ {
			values[i] = member.Value
		}
	})
	for i := range predicates {
		if !predicates[i].matchValue(values[i]) {
			return &predicates[i]
		}
	}
	return nil
}
