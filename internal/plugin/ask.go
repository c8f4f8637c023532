package plugin

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubelet-agent/kubelet-agent/internal/fleet"
)

// noAnswer are the words by which a script finds the nodes that said nothing.
const noAnswer = "no answer"

// answerTimeout is the value of --timeout for a command that asks nodes.
type answerTimeout time.Duration

func addAnswerTimeout(cmd *cobra.Command) *answerTimeout {
	timeout := answerTimeout(fleet.DefaultTimeout)
	cmd.Flags().Var(&timeout, "timeout", "how long a node has to answer")
	return &timeout
}

func (t *answerTimeout) Set(text string) error {
	d, err := time.ParseDuration(text)
	if *t = answerTimeout(d); err == nil && d <= 0 {
		return errors.New("it must be positive")
	}
	return err
}

func (t *answerTimeout) String() string { return time.Duration(*t).String() }

func (*answerTimeout) Type() string { return "duration" }

func (c *clients) fleet(timeout answerTimeout) fleet.Client {
	return fleet.Client{Config: c.config, Core: c.core.CoreV1(), Timeout: time.Duration(timeout)}
}

// fleetFor shows its progress on a command's terminal.
func (c *clients) fleetFor(cmd *cobra.Command, timeout answerTimeout) fleet.Client {
	asker := c.fleet(timeout)
	asker.Progress = counting(newPrinter(cmd.ErrOrStderr()))
	return asker
}

func toAsk(nodes []node) []fleet.Node {
	asked := make([]fleet.Node, len(nodes))
	for i, n := range nodes {
		asked[i] = n.toAsk
	}
	return asked
}

// counting shows on a terminal how many nodes are still to answer.
func counting(p printer) func(done, total int) {
	if p.width() == 0 {
		return nil
	}
	line := &progress{printer: p}
	return func(done, total int) {
		if done < total {
			line.rewrite(fmt.Sprintf("waiting for %d of %d nodes", total-done, total))
		} else {
			line.end()
		}
	}
}
