package importer

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// Both match strings too, so as to pass over what is in them.
var (
	comments       = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|(?://|#)[^\n]*|(?s:/\*.*?\*/)`)
	trailingCommas = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|,\s*[}\]]`)
)

// jsonParser reads JSON into YAML's nodes, so that one reader serves both.
type jsonParser struct {
	*jsontext.Decoder
	found *findings
	path  string
	// lineStarts has the offset in the decoder's text at which each line of the file begins.
	lineStarts []int
}

// parseJSON reads osquery's dialect, in which a backslash joins two lines before anything else is read.
func (f *findings) parseJSON(path, text string) (nodes []*yaml.Node, err error) {
	p := jsonParser{found: f, path: path}
	var joined strings.Builder
	for line := range strings.Lines(text) {
		p.lineStarts = append(p.lineStarts, joined.Len())
		joined.WriteString(strings.TrimSuffix(line, "\\\n"))
	}
	text = blank(comments, joined.String(), func(comment string) string { return strings.Repeat(" ", len(comment)) })
	text = blank(trailingCommas, text, func(end string) string { return " " + end[1:] })
	p.Decoder = jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowDuplicateNames(true))
	for {
		node, err := p.node()
		switch {
		case errors.Is(err, io.EOF):
			return nodes, nil
		case err != nil:
			return nil, p.explain(err)
		}
		nodes = append(nodes, node)
	}
}

// blank replaces the matches that are not strings, with text as long, so that offsets stay.
func blank(pattern *regexp.Regexp, text string, with func(string) string) string {
	return pattern.ReplaceAllStringFunc(text, func(match string) string {
		if match[0] == '"' {
			return match
		}
		return with(match)
	})
}

func (p *jsonParser) place(offset int64) Place {
	return Place{p.path, sort.SearchInts(p.lineStarts, int(offset)+1)}
}

func (p *jsonParser) explain(err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s: invalid JSON: the file ends before a closing quote or bracket", Place{p.path, len(p.lineStarts)})
	case ok:
		return fmt.Errorf("%s: invalid JSON: %w", p.place(syntax.ByteOffset), syntax.Err)
	}
	return fmt.Errorf("%s: %w", p.path, err)
}

// node recurses no deeper than the decoder allows.
func (p *jsonParser) node() (*yaml.Node, error) {
	token, err := p.ReadToken()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.place(p.InputOffset() - 1).Line}
	switch token.Kind() {
	case '{':
		node.Kind = yaml.MappingNode
	case '[':
		node.Kind = yaml.SequenceNode
	case '"':
		node.Tag, node.Value = "!!str", token.String()
		return node, nil
	default:
		node.Value = token.String()
		return node, nil
	}
	for p.PeekKind() != '}' && p.PeekKind() != ']' {
		child, err := p.node()
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, child)
	}
	if _, err = p.ReadToken(); err == nil && node.Kind == yaml.MappingNode {
		node.Content = p.firstOfEachKey(node.Content)
	}
	return node, err
}

func (p *jsonParser) firstOfEachKey(pairs []*yaml.Node) (kept []*yaml.Node) {
	lines := map[string]int{}
	for i := 0; i < len(pairs); i += 2 {
		key := pairs[i]
		if first, repeated := lines[key.Value]; repeated {
			p.found.notes = append(p.found.notes, Note{Place{p.path, key.Line},
				fmt.Sprintf("this second %q is left out, since osquery takes the one on line %d: rename it to import both", key.Value, first)})
			continue
		}
		lines[key.Value], kept = key.Line, append(kept, key, pairs[i+1])
	}
	return kept
}
