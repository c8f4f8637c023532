package heal

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/healthz"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// recorded reads a snapshot that e2e/heal took of a real node.
func recorded(t *testing.T, name string) observe.Snapshot {
	t.Helper()
	data, err := os.ReadFile("testdata/snapshots/" + name + ".json")
	if err != nil {
		t.Fatal(err)
	}
	var s observe.Snapshot
	if err := json.Unmarshal(data, &s); err != nil {
		t.Fatal(err)
	}
	return s
}

// verdict is what a test expects: the code, words of the summary, and the action.
type verdict struct {
	code     api.Code
	words    string
	action   string
	handsOff bool
}

func (want verdict) check(t *testing.T, d Diagnosis) {
	t.Helper()
	if d.Code != want.code || !strings.Contains(d.Summary(), want.words) || d.Action.String() != want.action || d.HandsOff != want.handsOff {
		t.Errorf("got  %+v\nwant %+v", verdict{d.Code, d.Summary(), d.Action.String(), d.HandsOff}, want)
	}
	if d.Code != "" && d.Advice == "" {
		t.Error("there is no next step")
	}
}

const (
	second = systemd.Instant(1e6)

	starting   = "start kubelet.service"
	restarting = "restart kubelet.service"
	onChange   = restarting + " as soon as one of its files or the network changes"
	hostname   = "node-valid-hostname.service"
	containerd = "containerd.service"
)

var verdicts = map[string]verdict{
	"running":     {"", "kubelet is running", "", false},
	"slow-boot":   {"", hostname + ", which is starting", "", false},
	"shutdown":    {"", "the node shuts down", "", true},
	"first-crash": {"", "systemd is about to restart it", onChange, false},

	"failed-once-at-boot":         {api.CodeDependencyFailed, "needs ovsdb-server.service, which failed when kubelet was to start", starting, false},
	"failing":                     {api.CodeDependencyFailed, hostname + ", which exited with status 1 (no default route)", starting, false},
	"mount":                       {api.CodeDependencyFailed, "needs mnt-data.mount, which failed", starting, false},
	"missing-unit":                {api.CodeDependencyFailed, "x-absent.service, which does not exist", starting, false},
	"requisite":                   {api.CodeDependencyFailed, "x-requisite.service, which is not running", "", false},
	"bound-unit-exited":           {api.CodeDependencyFailed, "x-bound.service, which went away", starting, false},
	"runtime-died":                {api.CodeDependencyFailed, "is running, but kubelet.service needs containerd.service", "start " + containerd, true},
	"runtime-stopped-and-started": {api.CodeDependencyRestarted, containerd, starting, false},
	"dependency-start-limit":      {api.CodeStartLimitHit, "x-limited.service, which ran /usr/bin/test first", starting, false},
	"hung":                        {"", "x-precious.service, which is starting", "", false},
	"cycle":                       {api.CodeOrderingCycle, "kubelet.service after x-a.service after kubelet.service", starting, false},
	"dropped-at-boot":             {api.CodeStartSkipped, "its start was dropped", starting, false},
	"condition":                   {api.CodeStartSkipped, "ConditionPathExists=/run/x-joined is not met", starting, false},
	"bad-unit":                    {api.CodeUnitInvalid, "cannot be loaded", "", false},

	"stopped":                        {api.CodeStoppedByOperator, "kubelet.service was stopped by somebody", "", true},
	"stopped-by-force":               {api.CodeStoppedByOperator, "kubelet.service was stopped by somebody", "", true},
	"kubelet-stopped-before-runtime": {api.CodeStoppedByOperator, "kubelet.service was stopped by somebody", "", true},
	"runtime-stopped":                {api.CodeStoppedByOperator, containerd + ", which was stopped by somebody", "", true},
	"disabled":                       {api.CodeStoppedByOperator, "is disabled", "", true},
	"masked":                         {api.CodeMasked, "kubelet.service is masked", "", true},

	"clean-exit":           {api.CodeKubeletExited, "exited with status 0", starting, false},
	"sizing-missing":       {api.CodeEnvironmentInvalid, "/etc/node-sizing.env, which is missing", "repair the file and " + restarting, false},
	"checkpoint":           {api.CodeCheckpointMismatch, "dra_manager_state", "move the checkpoint aside and " + restarting, false},
	"suspended":            {api.CodeUnresponsive, "suspended", restarting, false},
	"swap":                 {api.CodeSwapEnabled, "swap is on", onChange, false},
	"certificate":          {api.CodeCertificateExpired, "expired client certificate", onChange, false},
	"runtime-not-required": {api.CodeRuntimeUnavailable, "cannot reach its container runtime", onChange, false},
}

func TestTheDiagnosisOfEachRecordedNode(t *testing.T) {
	if paths, _ := filepath.Glob("testdata/snapshots/*.json"); len(paths) != len(verdicts) {
		t.Errorf("there are %d snapshots and %d verdicts", len(paths), len(verdicts))
	}
	for name, want := range verdicts {
		t.Run(name, func(t *testing.T) { want.check(t, Diagnose(recorded(t, name), Policy{})) })
	}
}

func TestNothingIsEverDoneInAShutdownOrToAMaskedKubelet(t *testing.T) {
	for name := range verdicts {
		for _, change := range []func(*observe.Snapshot){
			func(s *observe.Snapshot) { s.System = systemd.SystemStopping },
			func(s *observe.Snapshot) { s.System = systemd.SystemMaintenance },
			unit(kubelet.Unit, func(u *systemd.Unit) { u.LoadState = systemd.Masked }),
		} {
			s := recorded(t, name)
			later(24 * time.Hour)(&s)
			change(&s)
			if d := Diagnose(s, Policy{}); d.Action.Job != "" || !d.HandsOff {
				t.Errorf("%s: %s; the agent would %s", name, d.Summary(), d.Action)
			}
		}
	}
}

func TestAStopOfKubeletIsRespectedWhateverElseIsWrong(t *testing.T) {
	for name := range verdicts {
		s := recorded(t, name)
		unit(kubelet.Unit, func(u *systemd.Unit) { u.ActiveState, u.SubState, u.JobID = systemd.Inactive, "dead", 0 })(&s)
		s.Queue = slices.DeleteFunc(s.Queue, func(q observe.Queued) bool { return q.Unit == kubelet.Unit })
		// Of no known type, as is the stop of a unit that was down already.
		s.Jobs = s.Jobs.With(observe.Job{ID: 1 << 30, Unit: kubelet.Unit, Result: systemd.JobDone, Began: s.Now + second, Ended: s.Now + second})
		later(time.Hour)(&s)
		if d := Diagnose(s, Policy{}); d.Action.Job != "" {
			t.Errorf("%s: %s; the agent would %s", name, d.Summary(), d.Action)
		}
	}
}

func TestAStopThatEndsAfterTheLookOvertakesIt(t *testing.T) {
	s := recorded(t, "failing")
	for job, want := range map[observe.Job]bool{
		{Unit: kubelet.Unit, Result: systemd.JobDone}:                       true,
		{Unit: containerd, Result: systemd.JobDone, Type: systemd.JobStop}:  true,
		{Unit: hostname, Result: systemd.JobFailed}:                         false,
		{Unit: containerd, Result: systemd.JobDone, Type: systemd.JobStart}: false,
		{Unit: "multi-user.target", Result: systemd.JobDone}:                false,
	} {
		job.ID, job.Ended = 1<<30, s.Now+1
		if got := s.StoppedIn(s.Jobs.With(job)); got != want || s.StoppedIn(s.Jobs) {
			t.Errorf("%+v overtakes the snapshot: %t", job, got)
		}
	}
}

func later(by time.Duration) func(*observe.Snapshot) {
	return func(s *observe.Snapshot) { s.Now += systemd.Instant(by.Microseconds()) }
}

func unit(name string, change func(*systemd.Unit)) func(*observe.Snapshot) {
	return func(s *observe.Snapshot) {
		u := s.Units[name]
		change(&u)
		s.Units[name] = u
	}
}

// renamed gives a unit another name, and so another kind.
func renamed(t *testing.T, from, to string) func(*observe.Snapshot) {
	return func(s *observe.Snapshot) {
		data, err := json.Marshal(s)
		if *s = (observe.Snapshot{}); err == nil {
			err = json.Unmarshal([]byte(strings.ReplaceAll(string(data), from, to)), s)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func kubeletSaid(quote string, fatal bool) func(*observe.Snapshot) {
	return func(s *observe.Snapshot) { s.Logs[kubelet.Unit] = observe.Log{Quote: quote, Fatal: fatal} }
}

func health(of func(now systemd.Instant) observe.Health) func(*observe.Snapshot) {
	return func(s *observe.Snapshot) { s.Health = of(s.Now) }
}

// These are the states that the lab cannot reach, or only after a long wait.
func TestTheDiagnosisOfAlteredNodes(t *testing.T) {
	type changes = []func(*observe.Snapshot)
	noJournal := func(s *observe.Snapshot) { s.Jobs, s.Logs = nil, nil }
	noJobIDs := func(s *observe.Snapshot) {
		for i := range s.Jobs {
			s.Jobs[i].ID = 0
		}
	}
	restartedOnce := func(s *observe.Snapshot) {
		service := s.Services[kubelet.Unit]
		service.Restarts = 1
		s.Services[kubelet.Unit] = service
	}
	queued := func(kind systemd.JobType) func(*observe.Snapshot) {
		return func(s *observe.Snapshot) {
			unit(kubelet.Unit, func(u *systemd.Unit) { u.JobID = 1 })(s)
			s.Queue = append(s.Queue, observe.Queued{QueuedJob: systemd.QueuedJob{ID: 1, Unit: kubelet.Unit, Type: kind}, Since: s.Now})
		}
	}
	silent := health(func(now systemd.Instant) observe.Health { return observe.Health{SilentSince: now} })
	runtimeGone := health(func(now systemd.Instant) observe.Health {
		return observe.Health{RuntimeGone: now, RuntimeSocket: "/run/crio/crio.sock"}
	})
	runtimeSilent := func(s *observe.Snapshot) {
		s.Runtime, s.Health = containerd, observe.Health{RuntimeFault: observe.RuntimeSilent, RuntimeFaultSince: s.Now}
	}
	frozenRuntime := verdict{api.CodeRuntimeUnavailable, containerd + ", which does not answer", "", true}
	runtimeRestarted := func(s *observe.Snapshot) { unit(containerd, func(u *systemd.Unit) { u.ActiveEnter = s.Now })(s) }
	neverEnabled := unit(kubelet.Unit, func(u *systemd.Unit) { u.FileState, u.WantedBy = "disabled", nil })
	starterRan := unit(kubelet.StarterUnit, func(u *systemd.Unit) { u.LoadState = systemd.Loaded })
	starterFailed := unit(kubelet.StarterUnit, func(u *systemd.Unit) { u.LoadState, u.ActiveState = systemd.Loaded, systemd.Failed })
	starterQueued := func(s *observe.Snapshot) {
		unit(kubelet.StarterUnit, func(u *systemd.Unit) { u.LoadState, u.JobID = systemd.Loaded, 1 })(s)
		s.Queue = append(s.Queue, observe.Queued{QueuedJob: systemd.QueuedJob{ID: 1, Unit: kubelet.StarterUnit, Type: systemd.JobStart}, Since: s.Now})
	}
	starterStopped := func(s *observe.Snapshot) {
		s.Jobs = s.Jobs.With(observe.Job{ID: 1 << 30, Unit: kubelet.StarterUnit, Type: systemd.JobStop, Result: systemd.JobDone, Ended: s.Now})
	}

	for _, c := range []struct {
		name, snapshot string
		changes        changes
		want           verdict
	}{
		{"a slow unit is reported", "slow-boot", changes{later(patience)}, verdict{api.CodeDependencyStuck, hostname, "", false}},
		{"a unit that waits a quarter of an hour is not restarted", "slow-boot", changes{later(16 * time.Minute)},
			verdict{api.CodeDependencyStuck, hostname, "", false}},
		{"one that waits longer is", "slow-boot", changes{later(DefaultStuckAfter)}, verdict{api.CodeDependencyStuck, hostname, "restart " + hostname, false}},
		{"but not one that may be updating the system", "slow-boot", changes{later(time.Hour), renamed(t, hostname, "rpm-ostreed.service")},
			verdict{api.CodeDependencyStuck, "rpm-ostreed.service", "", false}},
		{"nor a device that does not appear", "slow-boot", changes{later(time.Hour),
			unit(hostname, func(u *systemd.Unit) { u.ActiveState = systemd.Inactive }), renamed(t, hostname, "dev-sdb.device")},
			verdict{api.CodeDependencyStuck, "dev-sdb.device", "", false}},
		{"nor one that is stuck stopping", "slow-boot", changes{later(time.Hour), unit(hostname, func(u *systemd.Unit) { u.ActiveState = systemd.Deactivating })},
			verdict{api.CodeDependencyStuck, "taking long stopping", "", false}},
		{"a mount that somebody unmounted is not mounted again", "bound-unit-exited", changes{renamed(t, "x-bound.service", "data.mount")},
			verdict{api.CodeStoppedByOperator, "stopped by somebody", "", true}},

		{"with no journal a failing unit is still found", "failing", changes{func(s *observe.Snapshot) { s.Logs = nil }},
			verdict{api.CodeDependencyFailed, hostname, starting, false}},
		{"with no journal a failed boot is still healed", "failed-once-at-boot", changes{noJournal}, verdict{api.CodeStartSkipped, "", starting, false}},
		{"with no journal a clean exit may have been a stop", "clean-exit", changes{noJournal}, verdict{api.CodeStoppedByOperator, "does not say", "", true}},
		{"with no journal a stop that had to kill may have been a crash", "stopped-by-force", changes{noJournal},
			verdict{api.CodeStoppedByOperator, "does not say", "", true}},
		{"with no job IDs a runtime's stop may have been kubelet's", "runtime-stopped-and-started", changes{noJobIDs},
			verdict{api.CodeStoppedByOperator, "kubelet.service was stopped", "", true}},
		{"a kubelet that no active unit wants is not started", "dropped-at-boot",
			changes{unit("multi-user.target", func(u *systemd.Unit) { u.ActiveState, u.JobID = systemd.Inactive, 0 })},
			verdict{api.CodeStoppedByOperator, "no active unit wants it", "", true}},

		{"a kubelet that is not enabled, but was asked for, is healed", "failing", changes{neverEnabled, starterRan}, verdict{api.CodeDependencyFailed, hostname, starting, false}},
		{"but not where no unit is there to ask", "failing", changes{neverEnabled}, verdict{api.CodeStoppedByOperator, "is disabled", "", true}},
		{"unless somebody has stopped it", "stopped-by-force", changes{neverEnabled, starterFailed}, verdict{api.CodeStoppedByOperator, "was stopped", "", true}},
		{"the unit that starts kubelet is waited for", "disabled", changes{starterQueued}, verdict{"", kubelet.StarterUnit, "", false}},
		{"and reported if it hangs", "disabled", changes{starterQueued, later(patience)}, verdict{api.CodeDependencyStuck, kubelet.StarterUnit, "", false}},
		{"and run again if it fails", "disabled", changes{starterFailed}, verdict{api.CodeDependencyFailed, kubelet.StarterUnit, "start " + kubelet.StarterUnit, false}},
		{"nor if it is disabled", "disabled", changes{starterFailed, unit(kubelet.StarterUnit, func(u *systemd.Unit) { u.FileState = "disabled" })},
			verdict{api.CodeStoppedByOperator, "is disabled", "", true}},
		{"nor if somebody has stopped it", "disabled", changes{starterFailed, starterStopped}, verdict{api.CodeStoppedByOperator, "is disabled", "", true}},

		{"a checkpoint that is only mentioned is not moved", "checkpoint", changes{kubeletSaid("saved dra_manager_state", false)},
			verdict{"", "about to restart it", onChange, false}},
		{"nor one that cannot be written", "checkpoint", changes{kubeletSaid("write dra_manager_state: no space left on device", true)},
			verdict{api.CodeDiskFull, "cannot write", onChange, false}},
		{"a checkpoint of other CPUs is, though the error does not name it", "checkpoint",
			changes{kubeletSaid("start cpu manager error: the available CPUs have changed", true), func(s *observe.Snapshot) {
				s.Exit.Checkpoints = append(s.Exit.Checkpoints, "/var/lib/kubelet/cpu_manager_state")
			}},
			verdict{api.CodeCheckpointMismatch, "cpu_manager_state", "move the checkpoint aside and " + restarting, false}},
		{"the restart that systemd has queued for a first exit is no loop", "first-crash", changes{restartedOnce, queued(systemd.JobRestart)},
			verdict{"", "is being restarted", "", false}},
		{"but it is reported if it hangs", "first-crash", changes{queued(systemd.JobRestart), later(patience)},
			verdict{api.CodeDependencyStuck, "taking long starting", "", false}},
		{"a start that waits out RestartSec does not hide one", "first-crash", changes{restartedOnce, queued(systemd.JobStart)},
			verdict{api.CodeCrashLooping, "keeps ending", onChange, false}},
		{"an early exit after a restart is one", "first-crash", changes{restartedOnce}, verdict{api.CodeCrashLooping, "keeps ending", onChange, false}},
		{"a second early exit is a loop", "first-crash", changes{func(s *observe.Snapshot) { s.Exit.Count = 2 }},
			verdict{api.CodeCrashLooping, "imageGCLowThresholdPercent", onChange, false}},

		{"one missed probe is nothing", "running", changes{silent, later(healthz.Timeout)}, verdict{"", "is running", "", false}},
		{"a longer silence is reported", "running", changes{silent, later(observe.SilenceAlarm)}, verdict{api.CodeUnresponsive, "healthz", "", false}},
		{"and then cured", "running", changes{silent, later(DefaultUnresponsiveAfter)}, verdict{api.CodeUnresponsive, "healthz", restarting, false}},
		{"unless somebody froze kubelet", "running", changes{silent, later(time.Hour), unit(kubelet.Unit, func(u *systemd.Unit) { u.Frozen = true })},
			verdict{api.CodeStoppedByOperator, "frozen", "", true}},
		{"a runtime's restart only holds changes back", "running", changes{runtimeGone}, verdict{"", "is running", "", true}},
		{"its longer absence is reported", "running", changes{runtimeGone, later(observe.SilenceAlarm)}, verdict{api.CodeRuntimeUnavailable, "crio.sock", "", true}},

		{"a silent runtime is reported", "running", changes{runtimeSilent, later(observe.SilenceAlarm)}, frozenRuntime},
		{"and then restarted", "running", changes{runtimeSilent, later(DefaultUnresponsiveAfter)},
			verdict{api.CodeRuntimeUnavailable, "does not answer", "restart " + containerd, true}},
		{"but not for the silence of an earlier run", "running", changes{runtimeSilent, later(time.Hour), runtimeRestarted}, frozenRuntime},
		{"nor while somebody stops it", "running", changes{runtimeSilent, later(time.Hour), unit(containerd, func(u *systemd.Unit) { u.JobID = 1 })}, frozenRuntime},
		{"nor while it starts", "running", changes{runtimeSilent, later(time.Hour), unit(containerd, func(u *systemd.Unit) { u.ActiveState = systemd.Activating })},
			verdict{api.CodeRuntimeUnavailable, "is activating", "", true}},
		{"nor if somebody froze it", "running", changes{runtimeSilent, later(time.Hour), unit(containerd, func(u *systemd.Unit) { u.Frozen = true })},
			verdict{api.CodeRuntimeUnavailable, "systemctl freeze", "", true}},
		{"nor if that would stop an update of the system", "running", changes{runtimeSilent, later(time.Hour), func(s *observe.Snapshot) {
			s.Units["rpm-ostreed.service"] = systemd.Unit{ActiveState: systemd.Active}
			unit(containerd, func(u *systemd.Unit) { u.RequiredBy = []string{"rpm-ostreed.service"} })(s)
		}}, frozenRuntime},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := recorded(t, c.snapshot)
			for _, change := range c.changes {
				change(&s)
			}
			c.want.check(t, Diagnose(s, Policy{}))
		})
	}
}

func TestAPolicyThatMakesNoSenseIsRefused(t *testing.T) {
	for _, policy := range []Policy{{LeaveAlone: []string{"a[.service"}}, {StuckAfter: -time.Second}} {
		if policy.Check() == nil {
			t.Errorf("%+v was accepted", policy)
		}
	}
}
