package lab

import (
	"slices"
	"testing"
)

func TestOwnCgroupsOnEachKindOfHost(t *testing.T) {
	for membership, want := range map[string][]string{
		"0::/user.slice/a.scope\n":                    {"/sys/fs/cgroup/user.slice/a.scope"},
		"3:cpu,cpuacct:/a\n1:name=systemd:/\n0::/b\n": {"/sys/fs/cgroup/cpu,cpuacct/a", "/sys/fs/cgroup/systemd", "/sys/fs/cgroup/unified/b"},
	} {
		if got := ownCgroups(membership); !slices.Equal(got, want) {
			t.Errorf("%q: got %v, want %v", membership, got, want)
		}
	}
}
