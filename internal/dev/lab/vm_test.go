package lab

import (
	"runtime"
	"testing"
)

// The disk of a virtual machine has an empty file where a container has kubeadm mounted.
func TestAVirtualMachineRefusesALayoutThatNeedsMounts(t *testing.T) {
	for layout, valid := range map[Layout]bool{RHCOS412: runtime.GOARCH == "amd64", Kubeadm: false, Flatcar: false, RHCOSTelco: false} {
		if err := (&Node{NodeSpec: NodeSpec{Layout: layout, VM: true}}).checkVM(); (err == nil) != valid {
			t.Errorf("%s: %v", layout, err)
		}
	}
}
