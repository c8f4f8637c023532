// Command summary reads the output of "go test -json". It prints a line for each
// package and the output of each failure, and ends with all that was skipped or failed, and why.
package main

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
)

// failedMarker is the line with which the Makefile passes on an exit status of "go test".
const failedMarker = "FAILED"

type event struct {
	Action, Package, Test, Output string
	Elapsed                       float64
}

type key struct{ pkg, test string }

type summary struct {
	out     io.Writer
	output  map[key][]string    // of what has not ended yet
	skipped map[string][]string // tests by reason
	failed  []string
	passed  int
	broken  bool
}

func main() {
	var notRun []string
	flag.Func("skip", "something that was not run at all, and why", func(s string) error {
		notRun = append(notRun, s)
		return nil
	})
	flag.Parse()
	if !summarize(os.Stdin, os.Stdout, notRun) {
		os.Exit(1)
	}
}

// summarize reports whether every test passed or was skipped.
func summarize(in io.Reader, out io.Writer, notRun []string) bool {
	s := summary{out: out, output: map[key][]string{}, skipped: map[string][]string{}}
	for lines := bufio.NewReader(in); ; {
		line, err := lines.ReadString('\n')
		var e event
		switch {
		case strings.TrimSpace(line) == failedMarker:
			s.broken = true
		case json.Unmarshal([]byte(line), &e) == nil:
			s.add(e)
		default:
			fmt.Fprint(out, line)
		}
		if err != nil {
			return s.conclude(notRun)
		}
	}
}

func (s *summary) add(e event) {
	_, pkg, _ := strings.Cut(e.Package, "/kubelet-agent/kubelet-agent/")
	k := key{pkg, e.Test}
	switch {
	case e.Action == "build-output":
		fmt.Fprint(s.out, e.Output)
	case e.Action == "output" && !strings.HasPrefix(e.Output, "=== "):
		s.output[k] = append(s.output[k], e.Output)
	case e.Action != "pass" && e.Action != "fail" && e.Action != "skip":
	case e.Test == "":
		s.endPackage(pkg, e)
	default:
		s.endTest(k, e.Action)
	}
}

func (s *summary) endTest(k key, action string) {
	switch action {
	case "pass":
		s.passed++
	case "skip":
		reason := skipReason(s.output[k])
		s.skipped[reason] = append(s.skipped[reason], k.pkg)
	case "fail":
		s.failed = append(s.failed, k.pkg+" "+k.test+lastMessages(s.output[k]))
		fmt.Fprint(s.out, strings.Join(s.output[k], ""))
	}
	delete(s.output, k)
}

func (s *summary) endPackage(pkg string, e event) {
	took := time.Duration(e.Elapsed * float64(time.Second)).Round(100 * time.Millisecond)
	switch e.Action {
	case "pass":
		fmt.Fprintf(s.out, "ok    %-36s %v\n", pkg, took)
	case "fail":
		s.broken = true
		for k, lines := range s.output { // a panic or a timeout leaves tests that never ended
			if k.pkg == pkg {
				fmt.Fprint(s.out, strings.Join(lines, ""))
			}
		}
		fmt.Fprintf(s.out, "FAIL  %-36s %v\n", pkg, took)
	}
}

var logPrefix = regexp.MustCompile(`^\s+\S+\.go:\d+: `)

// lastMessages returns the first line of a failed test's last messages, for the reader of
// a CI log's end: its whole output may be thousands of lines up.
func lastMessages(output []string) string {
	const most, width = 6, 400
	lines := slices.DeleteFunc(slices.Clone(output), func(line string) bool { return !logPrefix.MatchString(line) })
	var b strings.Builder
	for _, line := range lines[max(0, len(lines)-most):] {
		fmt.Fprintf(&b, "\n    %.*s", width, strings.TrimSpace(line))
	}
	return b.String()
}

// skipReason is the last thing that the test logged.
func skipReason(output []string) string {
	for _, line := range slices.Backward(output) {
		if prefix := logPrefix.FindString(line); prefix != "" {
			return strings.TrimSpace(line[len(prefix):])
		}
	}
	return "no reason given"
}

func (s *summary) conclude(notRun []string) bool {
	fmt.Fprintln(s.out)
	for _, what := range notRun {
		fmt.Fprintln(s.out, "SKIPPED", what)
	}
	skipped := 0
	for _, reason := range slices.Sorted(maps.Keys(s.skipped)) {
		packages := s.skipped[reason]
		skipped += len(packages)
		fmt.Fprintf(s.out, "SKIPPED %d in %s: %s\n",
			len(packages), strings.Join(slices.Compact(slices.Sorted(slices.Values(packages))), ", "), reason)
	}
	for _, test := range s.failed {
		fmt.Fprintln(s.out, "FAILED", test)
	}
	if s.broken && len(s.failed) == 0 {
		fmt.Fprintln(s.out, "FAILED outside any test: see above")
	}
	fmt.Fprintf(s.out, "%d passed, %d failed, %d skipped\n", s.passed, len(s.failed), skipped)
	return !s.broken && len(s.failed) == 0
}
