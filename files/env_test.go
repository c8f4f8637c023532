package files_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/files"
)

type vars = map[string]string

var envFiles = []struct {
	name, file string
	want       vars
}{
	{"plain", "A=1\nB=two words\n", vars{"A": "1", "B": "two words"}},
	{"CRLF", "A=1\r\nB=\"2\"\r\n", vars{"A": "1", "B": "2"}},
	{"no last newline", "A=1", vars{"A": "1"}},
	{"empty values", "A=\nB=\"\"\nC= ", vars{"A": "", "B": "", "C": ""}},
	{"blanks around", "  A \t=  1 \t\n", vars{"A": "1"}},
	{"comments", "# A=1\n; B=2\nC=3 # kept\n", vars{"C": "3 # kept"}},
	{"continued comment", "# one \\\nA=1\nB=2\n", vars{"B": "2"}},
	{"continued value", "A=one \\\n  two\n", vars{"A": "one   two"}},
	{"CRLF breaks a continuation", "A=one\\\r\nB=2\r\n", vars{"A": "one", "B": "2"}},
	{"escapes", `A=a\ b\\c\n\ `, vars{"A": `a b\cn `}},
	{"single quotes", `A='a\"$b '`, vars{"A": `a\"$b `}},
	{"double quotes", `A="a\"\$b\n\\"`, vars{"A": `a"$b\n\`}},
	{"quotes over lines", "A=\"a\nb\\\nc\"", vars{"A": "a\nbc"}},
	{"quoted parts join", `A="a" 'b' c "d"`, vars{"A": `abc "d"`}},
	{"open quote", "A=\"a\nB=2\n", vars{"A": "a\nB=2\n"}},
	{"last wins", "A=1\nA=2\n", vars{"A": "2"}},
	{"not assignments", "word\nexport A=1\n1A=1\n=x\n\ufeffB=2\nC==3\n", vars{"C": "=3"}},
}

func TestParseEnv(t *testing.T) {
	for _, tc := range envFiles {
		if got, err := files.ParseEnv([]byte(tc.file)); err != nil || !maps.Equal(got, tc.want) {
			t.Errorf("%s: got %q, %v; want %q", tc.name, got, err, tc.want)
		}
	}
}

func TestParseEnvRefusesWhatIsNotText(t *testing.T) {
	for file, want := range (vars{"A=1\n\x00\x00": "NUL", "A=1\nB=\xff\n": "line 2 is not UTF-8"}) {
		if _, err := files.ParseEnv([]byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}

func TestSetEnvChangesOnlyWhatItMust(t *testing.T) {
	got, err := files.SetEnv([]byte("# sizing\r\nB = old\r\nKEEP='as is'\nSAME='1'"), vars{"B": "new", "SAME": "1", "Z": "", "A": `"$x"`})
	must(t, err)
	if want := "# sizing\r\nB=new\r\nKEEP='as is'\nSAME='1'\nA=\"\\\"\\$x\\\"\"\nZ=\n"; string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSetEnvRefusesWhatWouldBecomeSyntax(t *testing.T) {
	for name, value := range (vars{"A": "1\nB=2", "A=1\nB": "2", "": "x"}) {
		if got, err := files.SetEnv(nil, vars{name: value}); err == nil {
			t.Errorf("%q=%q gave %q", name, value, got)
		}
	}
}

// Whatever the file holds, setting a variable sets that one and no other.
func FuzzEnv(f *testing.F) {
	for _, tc := range envFiles {
		f.Add([]byte(tc.file), `a "b" \ $c`)
	}
	for _, cutShort := range []string{"B=1\\", "B=1\\\n", "B=1\\\r", "# c\\", "# c\\\r", "B='", "1='", "B"} {
		f.Add([]byte(cutShort), "1")
	}
	f.Fuzz(func(t *testing.T, file []byte, value string) {
		want, err := files.ParseEnv(file)
		if err != nil {
			return
		}
		changed, err := files.SetEnv(file, vars{"A": value})
		if err != nil {
			if _, err := files.SetEnv(nil, vars{"A": value}); err == nil {
				t.Fatalf("a valid value was refused for %q", file)
			}
			return
		}
		want["A"] = value
		if got, err := files.ParseEnv(changed); err != nil || !maps.Equal(got, want) {
			t.Fatalf("%q became %q, which reads as %q, %v; want %q", file, changed, got, err, want)
		}
	})
}
