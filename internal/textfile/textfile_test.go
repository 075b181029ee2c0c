package textfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	for saved, want := range map[string]string{
		"é\n1":                              "é\n1",
		"\xef\xbb\xbfé\r\n1":                "é\n1",
		"é\r1":                              "é\n1",
		"\xff\xfe\xe9\x00\r\x00\n\x001\x00": "é\n1",
		"\xe9\n1":                           "not UTF-8",
		"1\x00\n\x00":                       "not UTF-8",
		strings.Repeat("x", maxSize+1):      "over 1 MiB",
	} {
		path := filepath.Join(t.TempDir(), "q.sql")
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := Read(path); got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%.20q: got %.20q, %v; want %q", saved, got, err, want)
		}
	}
}
