package strict

import "strings"

// maxWord keeps the search short whatever a file holds.
const maxWord = 128

// Suggest ends a message with "; did you mean X?" if a choice is close to word, and is otherwise "".
func Suggest(word string, choices []string) string {
	if len(word) > maxWord {
		return ""
	}
	word = fold(word)
	suggestion, least := "", min(len(word)/3, 2)+1
	for _, choice := range choices {
		if d := distance(word, fold(choice)); d < least {
			suggestion, least = "; did you mean "+choice+"?", d
		}
	}
	return suggestion
}

// fold makes save_empty and save-empty the same as saveEmpty.
func fold(word string) string {
	return strings.ReplaceAll(strings.ReplaceAll(strings.ToLower(word), "_", ""), "-", "")
}

// distance counts the letters added, dropped, replaced or swapped with their neighbour.
func distance(a, b string) int {
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for i := range len(a) + 1 {
		for j := range row {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = last[j-1]
			default:
				row[j] = 1 + min(last[j-1], last[j], row[j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					row[j] = min(row[j], 1+older[j-2])
				}
			}
		}
		older, last, row = last, row, older
	}
	return last[len(b)]
}
