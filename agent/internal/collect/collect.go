// Package collect gathers a node's part of a bundle for a vendor. It only reads.
//
// The node alone knows its secrets, so they are struck out here, before anything leaves it.
//
// Of this module it imports files, systemd, bundle, and the agent's host, install and kubelet.
package collect

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/install"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/internal/fleet/bundle"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

const (
	// timeout leaves time to redact and send the rest before the plugin gives up.
	timeout = 20 * time.Second
	// journalLines is for each unit.
	journalLines = "2000"
	// maxOutput is what is kept of a command's output, in bytes from its end.
	maxOutput = 1 << 20
)

// Node returns what can be read, redacted, and lists the rest as missing.
func Node(ctx context.Context, manager *systemd.Client) *bundle.Bundle {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	b := bundle.New()
	units, err := addUnits(ctx, b, manager)
	if err != nil {
		// Any log line might then hold a secret that is not known as one.
		b.Add("everything", nil, fmt.Errorf("the node's secrets cannot be looked up: %w", err))
		b.Redact()
		return b
	}

	commands := map[string][]string{}
	for _, name := range []string{"diagnose", "status", "check"} {
		commands[name+".json"] = []string{"/proc/self/exe", name, "--output=json"}
	}
	for _, unit := range units {
		commands["journal/"+unit+".log"] = []string{"journalctl", "--unit", unit, "--lines", journalLines, "--output=short-iso-precise", "--no-hostname"}
	}
	addOutputs(ctx, b, commands)
	b.Redact()
	return b
}

// addUnits adds kubelet, the runtime, the agent, and each service that those need and that
// is in trouble, and returns their names. It learns the secrets of the healthy services too.
func addUnits(ctx context.Context, b *bundle.Bundle, manager *systemd.Client) (added []string, err error) {
	k, err := kubelet.ReadService(ctx, manager)
	if err != nil {
		return nil, err
	}
	layout := kubelet.ReadLayout(&host.Reader{FS: host.OS{}}, k, nil)
	addConfig(b, layout)

	roots := []string{kubelet.Unit, install.Unit}
	if runtime := layout.RuntimeUnit(); runtime != "" {
		roots = append(roots, runtime)
	} else {
		b.Add("journal/runtime", nil, fmt.Errorf("no unit is known to serve %s", layout.RuntimeEndpoint))
	}
	graph := systemd.Graph{}
	if err := manager.Walk(ctx, graph, systemd.Unit.Needs, roots...); err != nil {
		return nil, err
	}
	for name, unit := range graph {
		if !strings.HasSuffix(name, ".service") {
			continue
		}
		service, err := manager.Service(ctx, name)
		if err != nil {
			return nil, err
		}
		environment := hideEnvironment(b, service)
		if !slices.Contains(roots, name) && unit.ActiveState != systemd.Failed && unit.ActiveState != systemd.Activating {
			continue
		}
		added = append(added, name)
		b.Add("environment/"+name+".txt", environment, nil)
		for _, path := range append([]string{unit.FragmentPath}, unit.DropInPaths...) {
			if path != "" {
				content, err := os.ReadFile(path)
				b.Add("files"+path, withoutSecretSettings(content), err)
			}
		}
	}
	return added, nil
}

func addOutputs(ctx context.Context, b *bundle.Bundle, commands map[string][]string) {
	var (
		running sync.WaitGroup
		mu      sync.Mutex
	)
	for name, command := range commands {
		running.Go(func() {
			out, err := output(ctx, command)
			mu.Lock()
			defer mu.Unlock()
			b.Add(name, out, err)
		})
	}
	running.Wait()
}

// output takes what a command has printed for its result, since a finding has the exit status 1.
func output(ctx context.Context, command []string) ([]byte, error) {
	out, err := exec.CommandContext(ctx, command[0], command[1:]...).Output()
	var exit *exec.ExitError
	switch {
	case len(out) > maxOutput: // whole lines only: half a secret would not be recognised
		_, out, _ = bytes.Cut(out[len(out)-maxOutput:], []byte("\n"))
		return out, nil
	case len(out) > 0:
		return out, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("it took more than %s", timeout)
	case errors.As(err, &exit):
		return nil, fmt.Errorf("%w: %s", err, bytes.TrimSpace(exit.Stderr))
	}
	return nil, err
}
