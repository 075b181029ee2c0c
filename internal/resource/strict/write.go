package strict

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxFlow is the most text in a list that is written on one line.
const maxFlow = 60

var (
	// yaml11 is what older readers take for a boolean or a number in base 60, unless it is quoted.
	yaml11 = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|=|<<|[-+]?[\d_]+(:[\d_.]+)+)$`)
	// lossy is what does not survive in a block: space at its start, and breaks other than \n.
	lossy = regexp.MustCompile(`^\s|[\r\x{85}\x{2028}\x{2029}\x{feff}]`)
)

// ToYAML writes a JSON value as a person would write it in YAML, with its fields in order.
func ToYAML(json []byte) (string, error) {
	documents, err := parseJSON("", string(json))
	if err != nil {
		return "", err
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	for _, document := range documents {
		restyle(document.node)
		if err := encoder.Encode(document.node); err != nil {
			return "", err
		}
	}
	err = encoder.Close()
	return text.String(), err
}

func restyle(node *yaml.Node) {
	switch {
	case node.Tag != "!!str", yaml11.MatchString(node.Value), lossy.MatchString(node.Value):
	case strings.Contains(node.Value, "\n"):
		node.Style = yaml.LiteralStyle
	default:
		node.Style = 0 // the encoder adds the quotes that are needed
	}
	short, width := node.Kind == yaml.SequenceNode, 0
	for _, child := range node.Content {
		restyle(child)
		width += len(child.Value)
		short = short && child.Kind == yaml.ScalarNode && !strings.ContainsAny(child.Value, " \n") && width <= maxFlow
	}
	if short {
		node.Style = yaml.FlowStyle
	}
}
