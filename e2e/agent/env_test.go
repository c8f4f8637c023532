package agent_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/files"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

// environmentFiles returns one file for each rule, and seeded noise for the rest.
func environmentFiles() []string {
	contents := []string{
		"V_A=1\nV_B=\nV_C= \nV_A=2",
		"V_A=1\r\nV_B=\"2\"\r\n\r\nV_C=\r\n",
		"# V_A=1\n ; V_B=2\nV_C=3 # not a comment\n",
		"# continued \\\nV_A=1\nV_B=2\n",
		"V_A=one \\\n two\nV_B=\"one \\\n two\"\nV_C='one \\\n two'\n",
		`V_A="a\"b\\c\$d\ne"` + "\n" + `V_B='a'"b" c"d"` + "\n" + `V_C=$V_A ${V_B} %n`,
		"  V_A  =  1  \nexport V_B=2\nV_C\n=3\n",
		"V_A=\"never closed\nV_B=2\n",
		"\ufeffV_A=1\nV_B=é\n",
		"V_A=1\x00\nV_B=2\n",
		"V_A=\xff\n",
	}
	pieces := []string{"V_A=", "\nV_B=", "\nV_C=", "=", "x", " ", "\t", "\n", "\r\n", `"`, `'`, `\`, "#", ";", "$", "`", "é"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 150 {
		var content strings.Builder
		for range 3 + random.IntN(15) {
			content.WriteString(pieces[random.IntN(len(pieces))])
		}
		contents = append(contents, content.String())
	}
	return contents
}

// readBySystemd returns the variables that a unit gets from each file, and nil
// for a file that keeps the unit from starting.
func readBySystemd(t *testing.T, node *labtest.Node, contents []string) []map[string]string {
	t.Helper()
	var script strings.Builder
	script.WriteString(`try() {
		echo "$1" | base64 -d >/run/try.env
		if systemd-run -qG --wait -p Type=oneshot -p EnvironmentFile=/run/try.env -p StandardOutput=truncate:/run/try.out env -0 2>/dev/null
		then base64 -w0 /run/try.out; echo; else echo refused; fi
	}` + "\n")
	for _, content := range contents {
		fmt.Fprintf(&script, "try '%s'\n", base64.StdEncoding.EncodeToString([]byte(content)))
	}
	var results []map[string]string
	for line := range strings.SplitSeq(node.Sh(script.String()), "\n") {
		var vars map[string]string
		if environment, err := base64.StdEncoding.DecodeString(line); err == nil {
			vars = map[string]string{}
			for assignment := range strings.SplitSeq(string(environment), "\x00") {
				name, value, _ := strings.Cut(assignment, "=")
				vars[name] = value
			}
		}
		results = append(results, testVariables(vars))
	}
	if len(results) != len(contents) {
		t.Fatalf("%d results for %d files", len(results), len(contents))
	}
	return results
}

// testVariables leaves out the variables that systemd sets for every unit.
func testVariables(vars map[string]string) map[string]string {
	maps.DeleteFunc(vars, func(name, _ string) bool { return !strings.HasPrefix(name, "V_") })
	return vars
}

func TestEnvironmentFilesAreReadAndWrittenAsSystemdReadsThem(t *testing.T) {
	t.Parallel()
	node := labtest.Get(t).AddNode(lab.NodeSpec{Name: "reader"})
	contents := environmentFiles()

	var written []string
	var wanted []map[string]string
	for i, want := range readBySystemd(t, node, contents) {
		got, err := files.ParseEnv([]byte(contents[i]))
		if (err != nil) != (want == nil) || !maps.Equal(testVariables(got), want) {
			t.Errorf("%q: ParseEnv read %q, %v; systemd read %q", contents[i], got, err, want)
		}
		if err != nil || i%2 == 1 {
			continue
		}
		set := map[string]string{"V_B": ` "a" 'b' $c ${d} %n \ ` + "`e` #", "V_NEW": ""}
		content, err := files.SetEnv([]byte(contents[i]), set)
		if err != nil {
			t.Fatalf("%q: %v", contents[i], err)
		}
		maps.Copy(got, set)
		written, wanted = append(written, string(content)), append(wanted, got)
	}
	for i, got := range readBySystemd(t, node, written) {
		if !maps.Equal(got, wanted[i]) {
			t.Errorf("SetEnv wrote %q to mean %q; systemd read %q", written[i], wanted[i], got)
		}
	}
}
