package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/cli"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

// agentAnswersWithin is far more than an agent needs to acknowledge a change to its Node.
const agentAnswersWithin = 20 * time.Second

type logLevelResult struct {
	Node string `json:"node"`
	// Level and Ends are absent after --reset. Ends is by the node's clock.
	Level *int32    `json:"level,omitempty"`
	Ends  time.Time `json:"ends,omitzero"`
}

func logLevelCommand(c *cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "log-level NODE (LEVEL --for DURATION | --reset)",
		Short: "Run one node's kubelet at another log level for a limited time",
		Long: `Run one node's kubelet at another log level (--v, from 0 to 10) for a limited time.

The agent restarts kubelet to set the level, and again when it expires. The level
expires by itself, also with no API server and across a reboot. The node's revision
does not change. The agent refuses a restart that would need a drain.

The exit status is 0 only once kubelet runs the level, or with --reset its usual one.
You need the rights to get and patch the Node.`,
		Example: `  kubectl kubelet log-level worker-0 6 --for 30m
  kubectl kubelet log-level worker-0 --reset`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: c.complete(nodeNames),
	}
	output := cli.AddOutputFlag(cmd)
	duration := cmd.Flags().Duration("for", 0, "how long the level lasts, from 10s to 24h")
	reset := cmd.Flags().Bool("reset", false, "end the level now")
	timeout := cmd.Flags().Duration("timeout", 5*time.Minute, "how long to wait for kubelet")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request, err := parseLogLevel(args[1:], *duration, *reset)
		if err != nil {
			return err
		}
		if *timeout <= 0 {
			return cli.Usagef("--timeout must be positive")
		}
		clients, err := c.connect()
		if err != nil {
			return err
		}
		l := logLevelChange{clients: clients, name: strings.TrimPrefix(args[0], nodePrefix), request: request, timeout: *timeout}
		run := l.set
		if *reset {
			run = l.reset
		}
		result, err := run(cmd.Context())
		if err != nil {
			return fmt.Errorf("node %s: %w", l.name, err)
		}
		return show(cmd, output, result, true)
	}
	return cmd
}

// parseLogLevel returns the zero request for a reset.
func parseLogLevel(args []string, duration time.Duration, reset bool) (none api.LogLevelRequest, _ error) {
	switch {
	case reset && len(args) == 0 && duration == 0:
		return none, nil
	case reset || len(args) == 0 || duration == 0:
		return none, cli.Usagef("give either a level and --for, as in '6 --for 30m', or --reset")
	}
	level, err := strconv.ParseInt(args[0], 10, 32)
	if err != nil {
		return none, cli.Usagef("%q is not a log level; give a number from 0 to %d", args[0], api.MaxLogLevel)
	}
	request, err := api.NewLogLevelRequest(int32(level), duration, time.Now())
	if err != nil {
		return none, cli.Usagef("%v", err)
	}
	return request, nil
}

// logLevelChange is one run of the command.
type logLevelChange struct {
	*clients
	name    string
	request api.LogLevelRequest
	timeout time.Duration
}

func (l logLevelChange) set(ctx context.Context) (logLevelResult, error) {
	n, err := l.node(ctx, l.name)
	if err == nil {
		err = n.cannotRestart()
	}
	if err == nil {
		err = l.annotate(ctx, new(l.request.String()))
	}
	if err != nil {
		return logLevelResult{}, fmt.Errorf("%w; nothing has changed", err)
	}
	if n, err = l.await(ctx); err == nil {
		err = l.confirm(ctx, n)
	}
	if err != nil {
		return logLevelResult{}, fmt.Errorf("%w%s", err, l.withdraw(ctx))
	}
	return logLevelResult{l.name, &l.request.Level, n.logLevel.Ends}, nil
}

// reset removes the request even from a node that cannot act on that yet.
func (l logLevelChange) reset(ctx context.Context) (logLevelResult, error) {
	if err := l.annotate(ctx, nil); err != nil {
		return logLevelResult{}, err
	}
	if _, err := l.await(ctx); err != nil {
		return logLevelResult{}, fmt.Errorf("the request has been removed, but %w", err)
	}
	return logLevelResult{Node: l.name}, nil
}

// annotate removes the annotation for nil.
func (l logLevelChange) annotate(ctx context.Context, value *string) error {
	patch, err := json.Marshal(map[string]map[string]map[string]*string{"metadata": {"annotations": {api.AnnotationLogLevel: value}}})
	if err == nil {
		_, err = l.core.CoreV1().Nodes().Patch(ctx, l.name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}

// withdraw keeps a request that has failed from taking effect later, and returns what there is to say of that.
func (l logLevelChange) withdraw(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), optionalRequestTimeout)
	defer cancel()
	n, err := l.node(ctx, l.name)
	if err == nil && n.logLevelRequest != l.request {
		return ""
	}
	if err != nil || l.annotate(ctx, nil) != nil {
		return "; the request could not be withdrawn, and expires at " + l.request.Until.Format(time.RFC3339)
	}
	return "; the request has been withdrawn"
}

// await outlasts an API server that is away for a while, as it may be when a control-plane node's kubelet restarts.
func (l logLevelChange) await(ctx context.Context) (node, error) {
	ctx, cancel := withTimeout(ctx, l.timeout)
	defer cancel()
	var last string
	for began := time.Now(); ; {
		n, err := l.node(ctx, l.name)
		if err == nil {
			if done, err := judgeLogLevel(n, l.request, time.Since(began)); done || err != nil {
				return n, err
			}
			last = n.logLevel.Summary()
		} else if ctx.Err() == nil && !isTransient(err) {
			return n, err
		}
		if !wake.Sleep(ctx, pollInterval) {
			if last == "" {
				return n, context.Cause(ctx)
			}
			return n, fmt.Errorf("%w: %s", context.Cause(ctx), last)
		}
	}
}

// judgeLogLevel reports whether the node has done what request asks, or else why it will not. The zero request is a reset.
func judgeLogLevel(n node, request api.LogLevelRequest, waited time.Duration) (done bool, _ error) {
	status, reset := n.logLevel, request == api.LogLevelRequest{}
	answered, obstacle := status.Request == request, n.cannotRestart()
	switch {
	case n.logLevelRequest != request:
		return false, errors.New("somebody else has changed the annotation " + api.AnnotationLogLevel + " meanwhile")
	case reset && status.Summary() == "":
		return true, nil
	case answered && status.Failure != "":
		return false, errors.New(status.Failure)
	case answered && reset && status.Waiting != "":
		return false, errors.New(status.Summary())
	case obstacle != nil:
		return false, obstacle
	case !answered && waited > agentAnswersWithin:
		return false, fmt.Errorf("its agent has not answered in %v: it is not running, or is of a release that has no log-level", agentAnswersWithin)
	case !answered || reset || status.Phase == api.LogLevelApplying:
		return false, nil
	case status.Phase != api.LogLevelInForce:
		return false, errors.New("the level has expired already")
	}
	return true, nil
}

// cannotRestart says why the agent will not restart kubelet now. A kubelet that runs and reports
// NotReady is no obstacle: that is when its log is wanted.
func (n node) cannotRestart() error {
	switch {
	case !n.HasAgent():
		return errors.New("no agent has reported from it")
	case n.Held:
		return errors.New("it is on hold, by the annotation " + api.AnnotationHold)
	case n.Blocked != "":
		return fmt.Errorf("kubelet is down (%s); see 'kubectl kubelet diagnose %s'", n.Blocked, n.name)
	case n.ready.Status == corev1.ConditionUnknown:
		return fmt.Errorf("it is down, or cannot reach the API server; see 'kubectl kubelet diagnose %s'", n.name)
	}
	return nil
}

// confirm asks kubelet itself, where the user may. A wrapper script can add a --v that the agent does not see.
func (l logLevelChange) confirm(ctx context.Context, n node) error {
	got, known := l.running(ctx, n.toAsk, answerTimeout(optionalRequestTimeout))[kubeletconfig.VerbosityPath]
	if known && got.String() != strconv.Itoa(int(l.request.Level)) {
		return fmt.Errorf("the agent has set log level %d, but kubelet reports %s; a script that starts kubelet may add its own --v", l.request.Level, got)
	}
	return nil
}

func (r logLevelResult) print(p printer) {
	if r.Level == nil {
		p.linef(plain, "node %s: no temporary log level is in force", r.Node)
		return
	}
	p.linef(green, "node %s: kubelet runs at log level %d until %s, by the node's clock", r.Node, *r.Level, r.Ends.Format(time.RFC3339))
	p.linef(plain, "End it early with: kubectl kubelet log-level %s --reset", r.Node)
}
