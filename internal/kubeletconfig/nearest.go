package kubeletconfig

import "strings"

// Nearest returns the name that word is most likely a typo for, or "" if none is close.
func Nearest(word string, names []string) string {
	const longestName = 64
	w := folded(word)
	if w == "" || len(w) > longestName {
		return ""
	}
	best, least := "", 1+max(1, len(w)/3)
	for _, name := range names {
		if d := editDistance(w, folded(name)); d < least {
			best, least = name, d
		}
	}
	if best != "" {
		return best
	}
	// A name cut short or run on, such as imageGCHighThreshold.
	const shortestStem = 5
	for _, name := range names {
		n := folded(name)
		if min(len(w), len(n)) >= shortestStem && (strings.HasPrefix(n, w) || strings.HasPrefix(w, n)) {
			return name
		}
	}
	return ""
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "", ".", "")

func folded(s string) string { return separators.Replace(strings.ToLower(s)) }

// editDistance counts insertions, deletions, substitutions and swaps of neighbours.
func editDistance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, old, row = old, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			substitution := old[j-1]
			if a[i-1] != b[j-1] {
				substitution++
			}
			row[j] = min(substitution, old[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
