package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"

	schedulev1 "github.com/muster/muster/gen/muster/schedule/v1"
	"github.com/muster/muster/internal/textfile"
)

// statementFlags is SQL as the command line gives it.
type statementFlags struct {
	sql, files, labelled []string
}

func (f *statementFlags) add(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.files, "sql-file", nil, "a `file` with the query, or - for standard input")
	flags.StringArrayVar(&f.labelled, "statement", nil, "one of several queries, as `LABEL=SQL`; may be repeated")
}

// statements gives several that have no label the labels 1, 2 and so on.
func (f *statementFlags) statements() (statements []*schedulev1.Statement, err error) {
	if len(f.sql) > 0 && len(f.files) > 0 {
		return nil, errors.New("give the query with either --sql or --sql-file")
	}
	for _, sql := range f.sql {
		statements = append(statements, &schedulev1.Statement{Sql: sql})
	}
	for _, file := range f.files {
		sql, err := textfile.Read(file)
		if err != nil {
			return nil, err
		}
		statements = append(statements, &schedulev1.Statement{Sql: sql})
	}
	if len(statements)+len(f.labelled) > 1 {
		for i, statement := range statements {
			statement.Label = strconv.Itoa(i + 1)
		}
	}
	for _, pair := range f.labelled {
		label, sql, ok := strings.Cut(pair, "=")
		if label = strings.TrimSpace(label); !ok || label == "" || strings.Contains(label, " ") {
			return nil, fmt.Errorf("--statement %.40q: write LABEL=SQL, as in users=\"SELECT * FROM users\"", pair)
		}
		statements = append(statements, &schedulev1.Statement{Label: label, Sql: sql})
	}
	if slices.ContainsFunc(statements, func(s *schedulev1.Statement) bool { return !utf8.ValidString(s.GetLabel() + s.GetSql()) }) {
		return nil, errors.New("the SQL is not UTF-8")
	}
	return statements, nil
}

// setKeys gives each statement its key columns, which among several are written LABEL.COLUMN.
func setKeys(statements []*schedulev1.Statement, columns []string) error {
	for _, statement := range statements {
		statement.Key = nil
	}
	for _, column := range columns {
		i, column := 0, strings.TrimSpace(column)
		if len(statements) > 1 {
			label, rest, _ := strings.Cut(column, ".")
			if i = slices.IndexFunc(statements, func(s *schedulev1.Statement) bool { return s.GetLabel() == label }); i < 0 || rest == "" {
				return fmt.Errorf("--key %s: with several statements, write LABEL.COLUMN", column)
			}
			column = rest
		}
		statements[i].Key = append(statements[i].Key, column)
	}
	return nil
}
