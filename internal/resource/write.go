package resource

import (
	"fmt"
	"io"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json"

	"github.com/muster/muster/internal/resource/strict"
)

// JSON is a resource's document on one line.
func JSON(r Resource) ([]byte, error) {
	fields, err := json.Marshal(r, json.Deterministic(true))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.Ref(), err)
	}
	// Every resource has a name, so a field follows the comma.
	return fmt.Appendf(nil, `{"kind":%q,%s`, r.Ref().Kind, fields[1:]), nil
}

// WriteYAML writes documents that Load reads back the same.
func WriteYAML(out io.Writer, resources ...Resource) error {
	for _, r := range resources {
		text, err := toYAML(r)
		if err == nil {
			// Also before the first, so that files can be concatenated.
			_, err = io.WriteString(out, "---\n"+text)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func toYAML(r Resource) (string, error) {
	if r == nil {
		return "", nil
	}
	document, err := JSON(r)
	if err != nil {
		return "", err
	}
	return strict.ToYAML(document)
}

// Diff is the change as a unified diff of YAML documents, or "".
func (c Change) Diff() (string, error) {
	if c.Action == Unchanged {
		return "", nil
	}
	before, err := toYAML(c.Before)
	if err != nil {
		return "", err
	}
	after, err := toYAML(c.After)
	return udiff.Unified(c.String()+" (server)", c.String()+" (files)", before, after), err
}
