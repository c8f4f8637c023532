package labtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/mco"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

// StartController runs a build of the controller as a child process until the test ends, so
// that the test can freeze it, or ask the kernel what it costs.
func StartController(t testing.TB, program string, args ...string) *os.Process {
	t.Helper()
	output, err := os.Create(filepath.Join(t.TempDir(), "controller.log"))
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), "GOMEMLIMIT=100MiB") // as in its Deployment
	cmd.Stderr, cmd.SysProcAttr = output, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGCONT) // it may have died, which its log shows
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
		if log, err := os.ReadFile(output.Name()); t.Failed() && err == nil {
			t.Logf("the controller's log ends:\n%s", log[max(0, len(log)-6000):])
		}
	})
	return cmd.Process
}

// Record returns a pool's rollout record.
func (l *Lab) Record(pool string) (*record.Record, error) {
	cm, err := l.Client.CoreV1().ConfigMaps(api.Namespace).Get(ctx, record.Name(pool), metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return record.Read(cm)
}

// WaitPool waits until a pool's condition, written as "Updated=True", has all the
// phrases in its reason and message.
func (l *Lab) WaitPool(name, condition string, phrases ...string) {
	l.t.Helper()
	pools := l.Dynamic.Resource(schema.GroupVersionResource{Group: mco.Group, Version: "v1", Resource: "machineconfigpools"})
	Eventually(l.t, condition+" on pool "+name, func() error {
		object, err := pools.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		var pool struct {
			Status struct {
				Conditions []metav1.Condition `json:"conditions"`
			} `json:"status"`
		}
		l.must(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &pool))
		for _, c := range pool.Status.Conditions {
			if c.Type+"="+string(c.Status) == condition {
				return Says(c.Reason+": "+c.Message, phrases...)
			}
		}
		return fmt.Errorf("its conditions are %+v", pool.Status.Conditions)
	})
}

// ControllerLog returns the last lines that the controller's pods have logged, or
// why it cannot.
func (l *Lab) ControllerLog() string {
	out, err := l.TryKubectl("--namespace", api.Namespace, "logs", "deployment/kubelet-agent-controller", "--all-pods", "--tail=60")
	if err != nil {
		return err.Error()
	}
	return out
}
