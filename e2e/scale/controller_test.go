package scale

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/names"
)

// controller is the real program as a child process, so that the kernel can say
// what it costs.
type controller struct {
	t   testing.TB
	pid int
	// host is a loopback address of its own, since a test may run two.
	host string
}

var controllersStarted int

func startController(t testing.TB) *controller {
	return startBuild(t, labtest.Program(t, names.Controller))
}

func startBuild(t testing.TB, program string) *controller {
	controllersStarted++
	host := fmt.Sprintf("127.0.0.%d", 1+controllersStarted%250)
	process := labtest.StartController(t, program, "--metrics-address="+host+":18080", "--health-address="+host+":18081", "--webhook-address="+host+":19443")
	return &controller{t: t, pid: process.Pid, host: host}
}

func (c *controller) signal(signal syscall.Signal) { must(c.t, syscall.Kill(c.pid, signal)) }

// cpu is the time that the controller's threads have run.
func (c *controller) cpu() time.Duration {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", c.pid))
	must(c.t, err)
	var total time.Duration
	for _, thread := range threads {
		data, err := os.ReadFile(thread)
		must(c.t, err)
		nanoseconds, err := strconv.ParseInt(strings.Fields(string(data))[0], 10, 64)
		must(c.t, err)
		total += time.Duration(nanoseconds)
	}
	return total
}

func (c *controller) peakMB() float64 { return peakResidentMB(c.t, c.pid) }

// peakResidentMB is the most that has been resident since a process started.
func peakResidentMB(t testing.TB, pid int) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	must(t, err)
	return sum(t, string(status), `(?m)^VmHWM:\s+(\d+) kB`) * 1024 / 1e6
}

// metrics waits until the controller leads, and has synced the pool.
func (c *controller) metrics() (text string) {
	labtest.Eventually(c.t, "the pool's metrics", func() error {
		response, err := http.Get("http://" + c.host + ":18080/metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		text = string(body)
		return errors.Join(err, labtest.Says(text, `kubelet_agent_pool_nodes{pool="worker"}`))
	})
	return text
}

// sum adds up the number that the pattern captures, wherever it matches.
func sum(t testing.TB, text, pattern string) float64 {
	total := 0.0
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		value, err := strconv.ParseFloat(match[1], 64)
		must(t, err)
		total += value
	}
	return total
}
