package strict

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/internal/textfile"
)

// maxSize holds an export of tens of thousands of schedules.
const maxSize = 64 << 20

// DecodeFile decodes a file that must hold exactly one document. See Value.Decode.
func DecodeFile(path string, into any) error {
	documents, err := Read(path)
	switch {
	case err != nil:
		return err
	case len(documents) == 0:
		return &Error{File: displayName(path), Message: "the file is empty"}
	case len(documents) > 1:
		return documents[1].Errorf("a second document begins here, but the file may have only one")
	}
	return documents[0].Decode(into)
}

// Read parses a file, or standard input for "-".
func Read(path string) ([]Value, error) {
	text, err := textfile.ReadUpTo(path, maxSize)
	if err != nil {
		return nil, err
	}
	return Parse(displayName(path), text)
}

func displayName(path string) string {
	if path == "-" {
		return "stdin"
	}
	return path
}

// Parse gives the documents of YAML, JSON or JSON Lines that are not empty. With an error, it
// still gives those that it could read.
func Parse(file, text string) ([]Value, error) {
	// YAML readers refuse some JSON, such as the escapes of an emoji, so JSON is tried first.
	documents, err := parseJSON(file, text)
	if err == nil || strings.EqualFold(filepath.Ext(file), ".json") {
		return documents, err
	}
	return parseYAML(file, text)
}

func parseYAML(file, text string) (documents []Value, _ error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	check := vetter{file: file, lines: strings.Split(text, "\n"), sizes: map[*yaml.Node]int{}}
	for {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return documents, errors.Join(check.errs...)
		} else if err != nil {
			return documents, errors.Join(append(check.errs, syntaxError(file, check.lines, err))...)
		}
		known := len(check.errs)
		check.walk(&root)
		if check.repeated > maxRepeated {
			return documents, errors.Join(check.errs...)
		}
		if document := (Value{file: file}).part(root.Content[0]); len(check.errs) == known && !document.isNull() {
			documents = append(documents, document)
		}
	}
}

var yamlMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// syntaxError adds the usual cause to the parser's words, which name only the symptom.
func syntaxError(file string, lines []string, err error) error {
	match := yamlMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1]) // 0 if it names none
	message := match[2]
	has := func(words string) bool { return strings.Contains(message, words) }
	var advice string
	switch {
	case has("tab character"), line > 0 && line <= len(lines) && strings.HasPrefix(strings.TrimLeft(lines[line-1], " "), "\t"):
		advice = "indent with spaces, not tabs"
	case has("mapping values are not allowed"):
		advice = `check the indentation, and put quotes around a value that has ": " in it`
	case has("cannot start any token"), has("alphabetic or numeric"), has("unknown anchor"):
		advice = "put quotes around a value that begins with *, &, @, % or `"
	case has("unknown escape"), has("hexdecimal"):
		advice = "put single quotes around a value with backslashes"
	default:
		advice = "check the indentation, quotes and brackets from here on"
	}
	return &Error{file, line, fmt.Sprintf("not valid YAML (%s): %s", message, advice)}
}
