package output

import (
	"bufio"
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// maxPadded is the widest that a column gets. A longer value is shown whole and pushes its line.
	maxPadded = 48
	// alignedLines is how many lines are aligned at a time.
	alignedLines = 1000
)

type tableRenderer struct {
	out     *bufio.Writer
	layout  Layout
	columns []string // of the rows under the last header
	begun   bool
	lines   []tableLine
	widths  []int // kept between flushes, so that a followed table stays aligned
}

// tableLine has a note, which no column makes room for, in place of a row.
type tableLine struct {
	cells []string
	note  string
}

func (r *tableRenderer) line(line []byte) error {
	var fields object
	var cells []string
	return spread(line, r.layout.Shape, func(these object) {
		fields = these
		for _, key := range r.fields() {
			cells = append(cells, field(fields.get(key)))
		}
	}, func(row object) error {
		if r.layout.Shape == Single {
			for i, key := range fields.keys {
				r.describe(strings.ReplaceAll(key, "_", " ")+":", fields.values[i])
			}
			return nil
		}
		if !r.begun || len(row.keys) > 0 && !slices.Equal(row.keys, r.columns) {
			r.header(row.keys)
		}
		next := tableLine{cells: append(make([]string, 0, len(cells)+len(row.values)), cells...)}
		for _, value := range row.values {
			if value.Kind() == 'n' {
				next.cells = append(next.cells, "NULL")
			} else {
				next.cells = append(next.cells, Printable(plain(value)))
			}
		}
		if r.layout.Shape == Results && len(row.keys) == 0 {
			next.note = "(" + strings.TrimSuffix(field(fields.get("outcome"))+": "+field(fields.get("error")), ": ") + ")"
		}
		if r.lines = append(r.lines, next); len(r.lines) >= alignedLines {
			return r.flush(false)
		}
		return nil
	})
}

// describe gives a field a line, unless it is empty, and a list of objects a line for each.
func (r *tableRenderer) describe(title string, value jsontext.Value) {
	if bytes.HasPrefix(value, []byte("[{")) {
		_ = each(value, func(part jsontext.Value) error { // the decoder has checked it
			r.describe(title, part)
			title = ""
			return nil
		})
	} else if text := field(value); text != "" {
		r.lines = append(r.lines, tableLine{cells: []string{title}, note: text})
	}
}

func (r *tableRenderer) fields() []string {
	if r.layout.Shape == Rows {
		return nil
	}
	return r.layout.Columns
}

func (r *tableRenderer) header(columns []string) {
	if r.begun {
		r.lines = append(r.lines, tableLine{})
	}
	var cells []string
	for _, key := range r.fields() {
		cells = append(cells, strings.ToUpper(strings.ReplaceAll(key, "_", " ")))
	}
	for _, column := range columns {
		cells = append(cells, Printable(column))
	}
	r.begun, r.columns, r.lines = true, columns, append(r.lines, tableLine{cells: cells})
}

func (r *tableRenderer) flush(bool) error {
	for _, line := range r.lines {
		for i, text := range line.cells {
			if i == len(r.widths) {
				r.widths = append(r.widths, 0)
			}
			r.widths[i] = max(r.widths[i], min(utf8.RuneCountInString(text), maxPadded))
		}
	}
	var text []byte
	padding := strings.Repeat(" ", 2+maxPadded)
	for _, line := range r.lines {
		text = text[:0]
		for i, cell := range line.cells {
			text = append(append(text, cell...), padding[:2+max(0, r.widths[i]-utf8.RuneCountInString(cell))]...)
		}
		if _, err := r.out.Write(append(bytes.TrimRight(append(text, line.note...), " "), '\n')); err != nil {
			return err
		}
	}
	r.lines = r.lines[:0]
	return nil
}

// field shows one of Muster's own fields: times to the second, and maps and lists with commas.
func field(value jsontext.Value) string {
	if kind := value.Kind(); kind == '{' || kind == '[' {
		var text []byte
		separators, i := map[jsontext.Kind]string{'{': ",=", '[': ",,"}[kind], 0
		_ = each(value, func(part jsontext.Value) error { // the decoder has checked it
			text = append(append(text, separators[i%2]), field(part)...)
			i++
			return nil
		})
		return strings.TrimPrefix(string(text), ",")
	}
	text := plain(value)
	if len(text) == len("2006-01-02T15:04:05.000Z") {
		if t, err := time.Parse(time.RFC3339, text); err == nil {
			return t.Format(time.RFC3339)
		}
	}
	return Printable(text)
}

// Printable escapes whatever in text could steer a terminal or pass for another line.
func Printable(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return text
	}
	var escaped strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return escaped.String()
}
