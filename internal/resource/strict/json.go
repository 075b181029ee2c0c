package strict

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// jsonReader makes YAML nodes of JSON, so that all else is written once.
type jsonReader struct {
	decoder      *jsontext.Decoder
	text         string
	offset, line int
}

func parseJSON(file, text string) (documents []Value, _ error) {
	// Decode reports duplicates, with both lines.
	r := jsonReader{decoder: jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowDuplicateNames(true)), text: text, line: 1}
	for {
		node, err := r.node()
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			return documents, &Error{file, r.lineAt(syntax.ByteOffset), fmt.Sprintf("not valid JSON: %v", syntax.Err)}
		} else if errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return documents, &Error{file, r.line, fmt.Sprintf("not valid JSON: %v", err)}
		}
		if document := (Value{file: file}).part(node); !document.isNull() {
			documents = append(documents, document)
		}
	}
}

// lineAt only moves forward, so that a file's lines are counted once.
func (r *jsonReader) lineAt(offset int64) int {
	end := min(max(int(offset), r.offset), len(r.text))
	r.line, r.offset = r.line+strings.Count(r.text[r.offset:end], "\n"), end
	return r.line
}

func (r *jsonReader) node() (*yaml.Node, error) {
	token, err := r.decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.lineAt(r.decoder.InputOffset())}
	switch token.Kind() {
	case '{':
		node.Kind = yaml.MappingNode
	case '[':
		node.Kind = yaml.SequenceNode
	case '"':
		node.Tag, node.Style, node.Value = "!!str", yaml.DoubleQuotedStyle, token.String()
		return node, nil
	default:
		node.Value = token.String()
		return node, nil
	}
	for kind := r.decoder.PeekKind(); kind != '}' && kind != ']'; kind = r.decoder.PeekKind() {
		child, err := r.node()
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, child)
	}
	_, err = r.decoder.ReadToken()
	return node, err
}
