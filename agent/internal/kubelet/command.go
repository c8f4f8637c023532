package kubelet

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// reference matches what systemd replaces inside a word of a command line.
var reference = regexp.MustCompile(`\$\$|\$\{[^}]*\}`)

// expand replaces variables as systemd does: ${NAME} anywhere with its exact
// value, and $NAME, only as a word of its own, with the words of its value.
func expand(words []string, env map[string]string) []string {
	var expanded []string
	for _, word := range words {
		if name, ok := strings.CutPrefix(word, "$"); ok && !strings.HasPrefix(name, "{") && !strings.HasPrefix(name, "$") {
			expanded = append(expanded, Words(env[name])...)
			continue
		}
		expanded = append(expanded, reference.ReplaceAllStringFunc(word, func(ref string) string {
			if ref == "$$" {
				return "$"
			}
			return env[ref[2:len(ref)-1]]
		}))
	}
	return expanded
}

// Words cuts a command line or a value at white space, but not inside quotes or after a backslash.
func Words(value string) []string {
	var (
		words           []string
		word            strings.Builder
		quote           rune
		inWord, escaped bool
	)
	for _, r := range value {
		switch {
		case escaped:
			word.WriteRune(r)
			escaped = false
		case r == '\\':
			escaped, inWord = true, true
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote, inWord = r, true
		case quote != 0 || !unicode.IsSpace(r):
			word.WriteRune(r)
			inWord = true
		case inWord:
			words = append(words, word.String())
			word.Reset()
			inWord = false
		}
	}
	if inWord {
		words = append(words, word.String())
	}
	return words
}

// resolve returns the command that a line of a unit comes to, which is not empty if the line is not.
func resolve(program string, args []string, env map[string]string) []string {
	return throughShell(append([]string{program}, expand(args, env)...), env)
}

// command returns what the service's ExecStart comes to, or nil if it has none.
func (s Service) command(env map[string]string) []string {
	if len(s.ExecStart) == 0 || len(s.ExecStart[0].Args) == 0 {
		return nil
	}
	return resolve(s.ExecStart[0].Path, s.ExecStart[0].Args[1:], env)
}

// cutWrappers finds kubelet in a command line that may begin with a wrapper,
// such as OpenShift's kubenswrapper. If no word names it, the program is taken
// to be kubelet under another name.
func cutWrappers(command []string) (binary string, flags []string) {
	program, args := command[0], command[1:]
	isKubelet := func(word string) bool { return filepath.Base(word) == "kubelet" && !strings.HasPrefix(word, "-") }
	// A later word can be a flag's value, as in --root-dir /var/lib/kubelet.
	i := slices.IndexFunc(args, func(word string) bool { return isKubelet(word) || strings.HasPrefix(word, "--config") })
	if isKubelet(program) || i < 0 || !isKubelet(args[i]) || i > 0 && strings.HasSuffix(args[i-1], "-dir") {
		return program, args
	}
	return args[i], args[i+1:]
}
