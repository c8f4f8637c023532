package forecast

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/fleet/bundle"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// Timeout bounds one check, which takes about a second on a machine with time to spare.
const Timeout = time.Minute

// Revision is a revision that kubelet will be started with. The zero Revision is the base config.
type Revision struct {
	Name    string       `json:"name"`
	Content api.Revision `json:"content"`
	// Kubelet is the version whose defaults the revision's files hold.
	Kubelet string `json:"kubelet"`
}

// Question is what a check is asked.
type Question struct {
	Revision Revision `json:"revision"`
	// RestartOnly leaves the reboot out.
	RestartOnly bool `json:"restartOnly"`
}

// Answer is the outcome of a check.
type Answer struct {
	api.Forecast
	// Failure says why something essential was not checked. Without findings, such an Answer says nothing.
	Failure string `json:"failure"`
	// Sources are what the Answer rests on.
	Sources Fingerprints `json:"sources"`
}

// check is one call of [Check].
type check struct {
	Question
	answer  Answer
	began   time.Time
	systemd kubelet.Units
	// running is kubelet's unit as it is loaded now.
	running kubelet.Service
	// disk has the files as they are.
	disk *view
	// rehearsed holds the command lines that kubelet has been tried with.
	rehearsed [][]string
}

// occasion is the node as one restart or reboot will find it.
type occasion struct {
	*check
	when  api.Occasion
	plan  plan
	view  *view
	files *host.Reader // reads from view
}

// Check looks at the real node. It needs root, and changes nothing.
func Check(ctx context.Context, units kubelet.Units, q Question) Answer {
	c := &check{Question: q, began: time.Now(), systemd: units}
	c.answer = Answer{Forecast: api.Forecast{Findings: []api.Finding{}}, Sources: Fingerprints{}}
	c.disk = &view{seen: c.answer.Sources}
	if err := c.run(ctx); err != nil {
		c.answer.Failure = bundle.RedactShapes(err.Error())
		c.unchecked("%s", c.answer.Failure)
	}
	c.answer.Sources.distrustSince(c.began)
	return c.answer
}

func (c *check) run(ctx context.Context) (err error) {
	if c.running, err = kubelet.ReadService(ctx, c.systemd); err != nil {
		return fmt.Errorf("asking systemd for %s: %w", kubelet.Unit, err)
	}
	restart, err := c.examine(ctx, api.OnRestart, c.disk)
	if err != nil {
		return err
	}
	// Until the next reload, systemd starts what it has loaded, whatever has been fixed on disk.
	if c.running.NeedsReload && len(c.running.ExecStart) > 0 {
		c.note("the files of %s have changed since systemd loaded them; both versions were checked", kubelet.Unit)
		if err := restart.checkKubelet(ctx, c.running); err != nil {
			return err
		}
	}
	if c.RestartOnly {
		return nil
	}
	afterBoot, err := restart.viewAfterBoot(ctx)
	if err == nil {
		_, err = c.examine(ctx, api.OnReboot, afterBoot)
	}
	return err
}

func (c *check) examine(ctx context.Context, when api.Occasion, v *view) (occasion, error) {
	o := occasion{check: c, when: when, view: v, files: &host.Reader{FS: v}}
	var err error
	if o.plan, err = o.askSystemd(ctx); err != nil {
		return o, err
	}
	err = o.checkUnit(ctx, kubelet.Unit, api.CodeDependencyFailed)
	if k := o.plan.unit(kubelet.Unit); k.loaded() {
		err = errors.Join(err, o.checkKubelet(ctx, k.service()))
	}
	return o, errors.Join(err, o.files.Err)
}

// find adds a finding, unless an earlier occasion has it already. It may quote a file, and goes on the Node.
// If it names no fix, that is to correct its subject.
func (o occasion) find(f api.Finding) {
	f.Fix = cmp.Or(f.Fix, "correct "+f.Subject)
	f.When, f.Message = o.when, api.Reason{Message: bundle.RedactShapes(f.Message)}.String()
	if !slices.ContainsFunc(o.answer.Findings, func(g api.Finding) bool { return g.Code == f.Code && g.Subject == f.Subject }) {
		o.answer.Findings = append(o.answer.Findings, f)
	}
}

func (c *check) note(format string, args ...any) {
	c.answer.Notes = appendNew(c.answer.Notes, fmt.Sprintf(format, args...))
}

func (c *check) unchecked(format string, args ...any) {
	c.answer.Unchecked = appendNew(c.answer.Unchecked, fmt.Sprintf(format, args...))
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// timeOf converts a time on systemd's clock.
func timeOf(i systemd.Instant) time.Time { return time.Now().Add(i.Sub(systemd.Now())) }

// editedSinceStart reports whether a file has changed since the running kubelet could have read it.
func (c *check) editedSinceStart(path string) bool {
	return c.running.MainPID != 0 && changedAt(path).After(timeOf(c.running.Main.Started))
}
