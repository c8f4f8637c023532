package agent

import (
	"testing"

	"github.com/kubelet-agent/kubelet-agent/internal/dev/reference"
)

func TestReferenceListsTheCommands(t *testing.T) { reference.CheckCommands(t, "..", rootCommand()) }
