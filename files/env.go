package files

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	plainValue   = regexp.MustCompile(`^[A-Za-z0-9_.,:/=+@-]*$`)
	quoter       = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "`", "\\`", `$`, `\$`)
)

// ParseEnv reads a file as systemd reads an EnvironmentFile. Like systemd, it
// passes over lines that assign nothing and names that no variable can have,
// lets the last assignment win, and refuses only what is not text.
//
// A comment that ends in a backslash takes in the next line, as it does before
// systemd 254.
func ParseEnv(data []byte) (map[string]string, error) {
	assignments, err := scanEnv(data)
	if err != nil {
		return nil, err
	}
	vars := make(map[string]string, len(assignments))
	for _, a := range assignments {
		if variableName.MatchString(a.name) {
			vars[a.name] = a.value
		}
	}
	return vars, nil
}

// SetEnv returns the environment file data with vars assigned: in place where
// the file has them, at its end in name order where not. Comments and other
// variables stay as they are. Whatever a value holds, it stays a value.
func SetEnv(data []byte, vars map[string]string) ([]byte, error) {
	names := slices.Sorted(maps.Keys(vars))
	for _, name := range names {
		if !variableName.MatchString(name) {
			return nil, fmt.Errorf("%q cannot be the name of a variable", name)
		}
		if value := vars[name]; !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl) {
			return nil, fmt.Errorf("the value of %s is not one line of text: %q", name, value)
		}
	}
	assignments, err := scanEnv(data)
	if err != nil {
		return nil, err
	}

	var out bytes.Buffer
	copied := 0
	for _, a := range assignments {
		value, set := vars[a.name]
		if !set {
			value = a.value
		}
		// An open quote or a last backslash would swallow whatever follows.
		if value != a.value || a.cutShort {
			out.Write(data[copied:a.start])
			out.WriteString(formatAssignment(a.name, value))
			copied = a.end
		}
		names = slices.DeleteFunc(names, func(name string) bool { return name == a.name })
	}
	out.Write(data[copied:])

	if len(names) > 0 && out.Len() > 0 && !bytes.HasSuffix(out.Bytes(), []byte("\n")) {
		out.WriteByte('\n')
	}
	if len(names) > 0 && bytes.HasSuffix(out.Bytes(), []byte("\\\n")) {
		out.WriteByte('\n') // ends a continued comment
	}
	for _, name := range names {
		out.WriteString(formatAssignment(name, vars[name]) + "\n")
	}
	return out.Bytes(), nil
}

func formatAssignment(name, value string) string {
	if plainValue.MatchString(value) {
		return name + "=" + value
	}
	return name + `="` + quoter.Replace(value) + `"`
}
