// Package textfile reads the text files that people save.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxSize is far above any query or token.
const maxSize = 1 << 20

// Read is ReadUpTo with a limit that suits a query or a token.
func Read(path string) (string, error) { return ReadUpTo(path, maxSize) }

// ReadUpTo takes UTF-8, or UTF-16 with a byte-order mark, and ends each line with \n, which alone
// ends an SQL comment. The path "-" is standard input. The limit is in bytes of UTF-8.
func ReadUpTo(path string, limit int) (string, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return "", err
		}
		defer file.Close()
	}
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), int64(limit)+1))
	switch {
	case err != nil:
		return "", err
	case len(text) > limit:
		return "", fmt.Errorf("%s has over %g MiB: is it the right file?", path, float64(limit)/(1<<20))
	case !utf8.Valid(text), bytes.IndexByte(text, 0) >= 0: // UTF-16 without its mark is valid, but full of zeros
		return "", fmt.Errorf("%s is not UTF-8: save it in that encoding", path)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), nil
}
