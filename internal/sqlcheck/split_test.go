package sqlcheck_test

import (
	"slices"
	"testing"

	"github.com/muster/muster/internal/sqlcheck"
)

func TestSplit(t *testing.T) {
	for sql, want := range map[string][]string{
		" ; -- nothing":                      nil,
		"SELECT 1;; -- done":                 {"SELECT 1;"},
		"SELECT 1;\nSELECT 2":                {"SELECT 1;", "SELECT 2"},
		`SELECT ';', ";" /* ; */; VALUES(1)`: {`SELECT ';', ";" /* ; */;`, "VALUES(1)"},
	} {
		if got := sqlcheck.Split(sql); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", sql, got, want)
		}
	}
}
