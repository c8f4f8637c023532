package forecast

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// ChildFlag makes the command check read a [Question] as JSON, and print an [Answer].
const ChildFlag = "for-daemon"

// askChild runs this very program, which an upgrade may have replaced on disk.
func askChild(ctx context.Context, q Question) Answer {
	ctx, cancel := context.WithTimeout(ctx, Timeout+calmFor)
	defer cancel()
	var (
		answer Answer
		out    []byte
		stderr strings.Builder
	)
	question, err := json.Marshal(q)
	if err == nil {
		cmd := exec.CommandContext(ctx, "/proc/self/exe", "check", "--"+ChildFlag)
		cmd.Args[0], cmd.Env = os.Args[0], slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "NOTIFY_SOCKET=") })
		cmd.Stdin, cmd.Stderr, cmd.WaitDelay = bytes.NewReader(question), &stderr, time.Second
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		out, err = cmd.Output()
	}
	if err == nil {
		err = json.Unmarshal(out, &answer)
	}
	if err != nil {
		return Answer{Failure: strings.TrimSpace(fmt.Sprintf("running the check: %v %.200s", err, stderr.String()))}
	}
	return answer
}

// Yield makes this process and its children the first to go when memory is short: a child of the
// daemon has inherited its protection.
func Yield() {
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0) // without it the check still works
}
