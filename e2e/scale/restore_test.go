package scale

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/names"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

func TestRolloutsGoOnAfterEtcdIsRestored(t *testing.T) {
	c := newCluster(t, 10)
	c.stopWatching() // the restore would silence the test's own watch too
	startController(t)
	c.changeAndFollow()

	etcd := findEtcd(t, c.lab)
	backup, backedUp := etcd.backUp(), time.Now()
	c.changeAndFollow()
	labtest.Eventually(t, "a Lease that the standby can tell from the backup's", func() error {
		lease, err := c.client.CoordinationV1().Leases(api.Namespace).Get(t.Context(), names.Controller, metav1.GetOptions{})
		if err == nil && lease.Spec.RenewTime.Sub(backedUp) < 7*time.Second {
			err = fmt.Errorf("it was renewed at %v", lease.Spec.RenewTime)
		}
		return err
	})
	c.lab.StopAPI()
	etcd.restore(backup)
	c.lab.StartAPI()

	// This change gets the same generation as the one that was lost.
	c.changeAndFollow()
	c.controller.signal(syscall.SIGTERM)
	c.changeAndFollow()
}

// changeAndFollow writes a new config, and plays the agents until the pool is updated to it.
func (c *cluster) changeAndFollow() {
	c.t.Helper()
	c.change()
	ctx, core := c.t.Context(), c.client.CoreV1()
	labtest.Eventually(c.t, fmt.Sprint("the pool to have maxPods ", c.maxPods), func() error {
		nodes, err := core.Nodes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, node := range nodes.Items {
			if state := api.ReadNodeState(node.Annotations); state.Desired.Revision != state.Current {
				must(c.t, c.finish(ask{node: node.Name, revision: state.Desired.Revision}))
			}
		}
		rec, err := c.lab.Record("worker")
		if err != nil {
			return err
		}
		target, err := core.ConfigMaps(api.Namespace).Get(ctx, rec.Target, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return labtest.Says(string(rec.Status.Phase)+" "+target.Data[api.RevisionKey], string(record.PhaseUpdated), fmt.Sprint(`"maxPods":`, c.maxPods))
	})
}

// etcd is the lab's, as the lab has it on record.
type etcd struct {
	t *testing.T
	// path is that of its record and its data, less the extension.
	path    string
	process struct {
		PID     int    `json:"pid"`
		Started string `json:"started"`
		Boot    string `json:"boot"`
	}
}

func findEtcd(t *testing.T, l *labtest.Lab) *etcd {
	e := &etcd{t: t, path: filepath.Join(filepath.Dir(l.Raw.Kubeconfig()), "etcd")}
	data, err := os.ReadFile(e.path + ".pid")
	must(t, err)
	must(t, json.Unmarshal(data, &e.process))
	if _, started := e.stat(); started != e.process.Started {
		t.Fatalf("the lab's etcd no longer runs as process %d", e.process.PID)
	}
	return e
}

func (e *etcd) proc(name string) string { return "/proc/" + strconv.Itoa(e.process.PID) + "/" + name }

// stat returns the process's state and start time, which are empty once it has ended.
func (e *etcd) stat() (state, started string) {
	stat, _ := os.ReadFile(e.proc("stat"))
	threads, _ := os.ReadDir(e.proc("task"))
	fields := strings.Fields(string(stat))
	if len(fields) == 0 || fields[2] == "Z" && len(threads) <= 1 {
		return "", ""
	}
	return fields[2], fields[21]
}

func (e *etcd) signal(signal syscall.Signal, wantState string) {
	must(e.t, syscall.Kill(e.process.PID, signal))
	labtest.Eventually(e.t, "etcd to be "+signal.String(), func() error {
		if state, _ := e.stat(); state != wantState {
			return fmt.Errorf("its state is %q", state)
		}
		return nil
	})
}

func (e *etcd) backUp() (dir string) {
	dir = e.t.TempDir()
	e.signal(syscall.SIGSTOP, "T")
	defer func() { must(e.t, syscall.Kill(e.process.PID, syscall.SIGCONT)) }()
	must(e.t, os.CopyFS(dir, os.DirFS(e.path+".data")))
	return dir
}

// restore starts etcd again on the backup, and puts the new process on record for the lab to end.
func (e *etcd) restore(dir string) {
	commandLine, err := os.ReadFile(e.proc("cmdline"))
	must(e.t, err)
	e.signal(syscall.SIGKILL, "")
	must(e.t, os.RemoveAll(e.path+".data"))
	must(e.t, os.CopyFS(e.path+".data", os.DirFS(dir)))

	args := strings.Split(strings.TrimSuffix(string(commandLine), "\x00"), "\x00")
	cmd := exec.Command(args[0], args[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	must(e.t, cmd.Start())
	e.process.PID = cmd.Process.Pid
	_, e.process.Started = e.stat()
	data, err := json.Marshal(e.process)
	must(e.t, err)
	must(e.t, os.WriteFile(e.path+".pid", data, 0o600))
}
