package strict

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// maxRepeated bounds the bytes that all aliases of a file stand for.
	maxRepeated = 64 << 20
	// nodeSize is what a node counts as besides its text, so that empty ones are not free.
	nodeSize = 64
)

// vetter refuses the YAML that would exhaust memory, or mean something else than it seems to.
type vetter struct {
	file     string
	lines    []string
	sizes    map[*yaml.Node]int // of the anchors that have ended, with their aliases expanded
	repeated int
	errs     []error
}

func (v *vetter) refuse(node *yaml.Node, format string, args ...any) {
	v.errs = append(v.errs, &Error{v.file, node.Line, fmt.Sprintf(format, args...)})
}

func (v *vetter) walk(node *yaml.Node) (size int) {
	if v.repeated > maxRepeated {
		return 0
	}
	if node.Kind == yaml.AliasNode {
		size, ended := v.sizes[node.Alias]
		if !ended {
			size = maxRepeated + 1 // it is inside its own anchor
		}
		if v.repeated += size; v.repeated > maxRepeated {
			v.refuse(node, "with *%s, aliases stand for over %d MiB: use fewer, and none inside its own anchor", node.Value, maxRepeated>>20)
		}
		return size
	}
	if v.tagged(node) {
		v.refuse(node, "YAML reads a leading ! as a tag, and Muster has none: put quotes around the value")
	}
	size = nodeSize + len(node.Value)
	for _, child := range node.Content {
		size += v.walk(child)
	}
	if node.Anchor != "" {
		v.sizes[node] = size
	}
	return size
}

// tagged catches `target: !os:linux`, which YAML reads as an empty target, and so as every node.
func (v *vetter) tagged(node *yaml.Node) bool {
	if node.Style&yaml.TaggedStyle != 0 {
		return node.Tag != "!!str" && node.Tag != "!!merge"
	}
	// The parser drops a lone !, so only the text shows it. The column bounds the search in a long line.
	const maxColumn = 200
	if node.Kind != yaml.ScalarNode || node.Line < 1 || node.Line > len(v.lines) || node.Column > maxColumn {
		return false
	}
	line, column := v.lines[node.Line-1], 0
	for i := range line {
		if column++; column == node.Column {
			return strings.HasPrefix(line[i:], "! ")
		}
	}
	return false
}
