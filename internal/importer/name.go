package importer

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	maxName  = 128
	maxLabel = 63
)

var (
	notInName = regexp.MustCompile(`[^A-Za-z0-9_]+`)
	// plainLabel is the texts that can be told from their label, which has _ for each space.
	plainLabel = regexp.MustCompile(`^[A-Za-z0-9](?:[A-Za-z0-9 -]*[A-Za-z0-9])?$`)
)

// scheduleName depends on nothing but the names of the query and its pack or team.
func (q *query) scheduleName(prefix string) string {
	parts := []string{prefix, q.group, q.name}
	if q.policy {
		parts = slices.Insert(parts, 2, "policy")
	}
	var slugs []string
	for _, part := range parts {
		if part = slug(part); part != "" {
			slugs = append(slugs, part)
		}
	}
	name := strings.Join(slugs, "_")
	lostLetters := strings.ContainsFunc(q.group+q.name, func(r rune) bool { return r > unicode.MaxASCII && unicode.IsLetter(r) })
	if lostLetters || slug(q.name) == "" || len(name) > maxName {
		return hashed(name, q.origin(), maxName)
	}
	return name
}

// separateNames marks all that share a name, so that the order of the files decides nothing. It
// ignores case, as the SQL tables that are named after datasets do.
func separateNames(items []Item) {
	uses := map[string]int{}
	for _, item := range items {
		uses[strings.ToLower(item.Schedule.Name)]++
	}
	for _, item := range items {
		if s := item.Schedule; uses[strings.ToLower(s.Name)] > 1 {
			s.Name = hashed(s.Name, originOf(s), maxName)
		}
	}
}

func slug(text string) string { return strings.Trim(notInName.ReplaceAllString(text, "-"), "-_") }

// hashed ends name with a mark of identity, within limit bytes.
func hashed(name, identity string, limit int) string {
	sum := sha256.Sum256([]byte(identity))
	mark := fmt.Sprintf("-%x", sum[:4])
	return strings.TrimPrefix(name[:min(len(name), limit-len(mark))]+mark, "-")
}

// labelText makes a label's key or value. Different texts give different ones, or labelling the
// nodes of one team would give them the queries of another.
func labelText(text string) string {
	if len(text) <= maxLabel && plainLabel.MatchString(text) {
		return strings.ReplaceAll(text, " ", "_")
	}
	return hashed(slug(text), text, maxLabel)
}

func joinLabels(texts []string, between string) string {
	var labels []string
	for _, text := range texts {
		labels = append(labels, labelText(text))
	}
	joined := strings.Join(labels, between)
	if len(joined) > maxLabel {
		return hashed(joined, joined, maxLabel)
	}
	return joined
}
