package importer

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// value is a part of a document. The zero value is one that is absent. Reading it as what it is not
// records a fault and gives a zero.
type value struct {
	node  *yaml.Node
	key   string
	place Place
	found *findings
}

func (v value) child(key string, node *yaml.Node) value {
	place := Place{v.place.File, node.Line}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return value{node, key, place, v.found}
}

func (v value) failf(format string, args ...any) {
	v.found.faults = append(v.found.faults, fmt.Errorf("%s: %s", v.place, fmt.Sprintf(format, args...)))
}

func (v value) notef(format string, args ...any) Note {
	return Note{v.place, fmt.Sprintf(format, args...)}
}

func (v value) is(kind yaml.Kind) bool { return v.node != nil && v.node.Kind == kind }

func (v value) absent() bool { return v.node == nil || v.node.ShortTag() == "!!null" }

// empty is also true of "", [] and {}.
func (v value) empty() bool { return v.absent() || v.node.Value == "" && len(v.node.Content) == 0 }

func (v value) text() string {
	if v.absent() {
		return ""
	}
	if !v.is(yaml.ScalarNode) {
		v.failf("%s must be text", v.key)
	}
	return v.node.Value
}

// texts takes one text for a list of one.
func (v value) texts() (texts []string) {
	if !v.empty() && !v.is(yaml.SequenceNode) {
		return []string{v.text()}
	}
	for _, item := range v.list() {
		texts = append(texts, item.text())
	}
	return texts
}

func (v value) number() int64 {
	text := strings.TrimSpace(v.text())
	n, err := strconv.ParseFloat(cmp.Or(text, "0"), 64)
	if err != nil || n < 0 || n > math.MaxInt32 || n != math.Trunc(n) {
		v.failf("%s must be a whole number from 0 to %d, not %.40q", v.key, math.MaxInt32, text)
		return 0
	}
	return int64(n)
}

// flag takes the spellings of osquery and those of YAML 1.1, which Fleet reads.
func (v value) flag(otherwise bool) bool {
	switch text := v.text(); strings.ToLower(strings.TrimSpace(text)) {
	case "true", "t", "1", "yes", "y", "on":
		return true
	case "false", "f", "0", "no", "n", "off":
		return false
	case "":
	default:
		v.failf("%s must be true or false, not %.40q", v.key, text)
	}
	return otherwise
}

func (v value) list() (items []value) {
	if v.empty() {
		return nil
	}
	if !v.is(yaml.SequenceNode) {
		v.failf("%s must be a list", v.key)
		return nil
	}
	for _, node := range v.node.Content {
		items = append(items, v.child("an entry of "+v.key, node))
	}
	return items
}

// object is a mapping whose fields are taken out as they are understood, so that the rest can be listed.
type object struct {
	value
	// fields is nil if the value is at fault.
	fields map[string]value
}

func (v value) object() object {
	var nodes map[string]yaml.Node
	switch {
	case v.empty():
	case !v.is(yaml.MappingNode):
		v.failf("%s must have keys and values", v.key)
		return object{value: v}
	default:
		// Decoding resolves merge keys and refuses a repeated key.
		if err := v.node.Decode(&nodes); err != nil {
			v.found.faults = append(v.found.faults, yamlError(v.place, err))
			return object{value: v}
		}
	}
	o := object{v, map[string]value{}}
	for key, node := range nodes {
		o.fields[key] = v.child(key, &node)
	}
	return o
}

func (o object) has(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return o.fields[key].node != nil })
}

func (o object) take(key string) value {
	v := o.fields[key]
	delete(o.fields, key)
	return v
}

// remaining are the fields that have not been taken, in the file's order.
func (o object) remaining() []value {
	return slices.SortedFunc(maps.Values(o.fields), func(a, b value) int {
		return cmp.Or(cmp.Compare(a.place.Line, b.place.Line), cmp.Compare(a.key, b.key))
	})
}

// leftOver lists the remaining fields that say anything.
func (o object) leftOver() (notes []Note) {
	for _, field := range o.remaining() {
		if !field.empty() {
			notes = append(notes, field.notef("%q is not carried over", field.key))
		}
	}
	return notes
}
