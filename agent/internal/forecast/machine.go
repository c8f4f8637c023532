package forecast

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// checkMachine checks what kubelet does only after the point at which its rehearsal ends, or that a
// boot changes.
func (s start) checkMachine() {
	// What only a change needs is left out, such as the list of pods' logs.
	facts := kubelet.ReadFacts(s.files, s.base.Layout, kubelet.Overlay{}).Facts
	s.checkSwap()
	s.checkSysctls(facts)
	s.checkCheckpoints()

	c := s.overlay.Effective.Typed()
	var problems []string
	for _, p := range kubeletconfig.Misfits(s.overlay.Effective, s.answer.Uses.Version, facts) {
		problems = append(problems, p.String())
	}
	for _, enforced := range c.EnforceNodeAllocatable {
		cgroup := map[string]string{"system-reserved": c.SystemReservedCgroup, "kube-reserved": c.KubeReservedCgroup}[strings.TrimSuffix(enforced, "-compressible")]
		if cgroup != "" && !kubelet.CgroupExists(s.files, cgroup) && !s.plan.boots(filepath.Base(cgroup)) {
			problems = append(problems, fmt.Sprintf("it enforces %s on the cgroup %s, which does not exist", enforced, cgroup))
		}
	}
	for _, problem := range problems {
		s.reject(problem)
	}
}

// reject is for a fault of kubelet's config that the agent has found, and not kubelet.
func (s start) reject(problem string) {
	s.find(api.Finding{Code: api.CodeConfigRejected, Subject: s.suspect(""), Message: "kubelet will exit: " + problem})
}

func (s start) checkSwap() {
	if !ptr.Deref(s.overlay.Effective.Typed().FailSwapOn, true) {
		return
	}
	fault := func(subject, why, fix string) {
		s.find(api.Finding{Code: api.CodeSwapEnabled, Subject: subject, Message: "kubelet will exit, because " + why, Fix: fix + ", or set failSwapOn: false"})
	}
	if turnsSwapOff(s.plan.unit(kubelet.Unit)) {
		return
	}
	if s.when == api.OnRestart {
		if strings.Contains(s.files.Text(swapsPath), "\n") { // the first line is a heading
			fault(swapsPath, "swap is on", "run `swapoff -a`")
		}
		return
	}
	atBoot := s.plan.atBoot
	if slices.ContainsFunc(atBoot, turnsSwapOff) {
		return
	}
	for _, u := range atBoot {
		if strings.HasSuffix(u.name, ".swap") && u.get("Source Path") != fstabPath || runs(u, "swapon") {
			fault(u.name, u.name+" turns swap on at boot", "run `systemctl mask "+u.name+"`")
		}
	}
	// Systemd's generator passes over these lines in a container, so they are read here.
	for _, device := range swapDevices(s.files.Text(fstabPath)) {
		if s.plan.boots("swap.target") && !s.isMasked(device) {
			fault(fstabPath, fstabPath+" turns swap on at boot, on "+device, "remove that line")
		}
	}
}

const fstabPath = "/etc/fstab"

var swapoffAll = regexp.MustCompile(`\bswapoff\b[^;&|]* ["']?(-[a-z]*a[a-z]*|--all)\b`)

// turnsSwapOff reports whether a start of the unit leaves no swap on.
func turnsSwapOff(u unit) bool {
	return slices.ContainsFunc(u.commandLines(), swapoffAll.MatchString) && !runs(u, "swapon")
}

// runs reports whether a start of the unit runs a program, directly or in a shell's line.
func runs(u unit, program string) bool {
	return slices.ContainsFunc(u.commandLines(), func(line string) bool {
		return slices.ContainsFunc(strings.Fields(line), func(word string) bool { return filepath.Base(strings.Trim(word, `"';`)) == program })
	})
}

// swapDevices returns the swap that an fstab turns on at boot.
func swapDevices(fstab string) (devices []string) {
	for line := range strings.Lines(fstab) {
		fields := append(strings.Fields(line), "", "", "", "")
		if fields[2] == "swap" && !strings.HasPrefix(fields[0], "#") && !slices.Contains(strings.Split(fields[3], ","), "noauto") {
			devices = append(devices, fields[0])
		}
	}
	return devices
}

// isMasked reports whether the unit for a line of fstab is masked.
func (s start) isMasked(device string) bool {
	if tag, value, isTag := strings.Cut(device, "="); isTag {
		device = "/dev/disk/by-" + strings.ToLower(tag) + "/" + strings.Trim(value, `"`)
	}
	name := strings.NewReplacer("-", `\x2d`, "/", "-").Replace(strings.Trim(device, "/")) + ".swap"
	target, _ := os.Readlink("/etc/systemd/system/" + name) // what is no link is no mask
	return target == os.DevNull
}

func (s start) checkSysctls(facts kubeletconfig.Facts) {
	if !s.overlay.Effective.Typed().ProtectKernelDefaults {
		return
	}
	for _, name := range kubeletconfig.KernelSysctls() {
		want := kubeletconfig.KernelDefault(name)
		value, subject, is := facts.Sysctls[name], "/proc/sys/"+strings.ReplaceAll(name, ".", "/"), "is"
		fix := fmt.Sprintf("run `sysctl %s=%s`", name, want)
		if s.when == api.OnReboot {
			value, subject, is = facts.BootSysctls[name], s.lastToSet(name), "will be"
			fix = fmt.Sprintf("set %s = %s in %s", name, want, subject)
			if value == "" && name == "kernel.panic_on_oops" {
				value = s.panicOnOops()
			}
		}
		if cmp.Or(value, want) != want {
			s.find(api.Finding{
				Code: api.CodeSysctlMismatch, Subject: subject, Fix: fix + ", or set protectKernelDefaults: false",
				Message: fmt.Sprintf("kubelet will exit: %s %s %s, and protectKernelDefaults insists on %s", name, is, value, want),
			})
		}
	}
}

// panicOnOops returns the value that the kernel boots with, which depends on its build, or "".
func (s start) panicOnOops() string {
	release := s.files.Text("/proc/sys/kernel/osrelease")
	switch build := s.files.Text("/boot/config-"+release) + s.files.Text("/usr/lib/modules/"+release+"/config"); {
	case strings.Contains(build, "CONFIG_PANIC_ON_OOPS=y"), slices.Contains(strings.Fields(s.files.Text("/proc/cmdline")), "oops=panic"):
		return "1"
	case build != "":
		return "0"
	}
	s.unchecked("kernel.panic_on_oops after a boot: no file sets it, and the kernel's config is not installed")
	return ""
}

// lastToSet returns the file that has the last word on a sysctl, or the directory for one if none has.
func (s start) lastToSet(name string) string {
	for _, path := range slices.Backward(kubelet.SysctlFiles(s.files)) {
		for line := range strings.Lines(s.files.Text(path)) {
			if key, _, _ := strings.Cut(line, "="); strings.ReplaceAll(strings.Trim(key, "- \t"), "/", ".") == name {
				target, _ := filepath.EvalSymlinks(path)
				return cmp.Or(target, path)
			}
		}
	}
	return "/etc/sysctl.d"
}

// checkCheckpoints compares the policies with those that kubelet has noted. It rewrites these files
// as pods come and go, so they are not among the sources.
func (s start) checkCheckpoints() {
	c := s.overlay.Effective.Typed()
	for _, checkpoint := range []struct{ name, policy string }{
		{kubelet.CPUCheckpoint, c.CPUManagerPolicy}, {kubelet.MemoryCheckpoint, c.MemoryManagerPolicy},
	} {
		path := filepath.Join(s.base.RootDir, checkpoint.name)
		content, err := os.ReadFile(path)
		var noted struct {
			Policy string `json:"policyName"`
		}
		if err != nil || s.service.DeletesAtStart(checkpoint.name) || json.Unmarshal(content, &noted) == nil && noted.Policy == checkpoint.policy {
			continue
		}
		s.find(api.Finding{
			Code: api.CodeCheckpointMismatch, Subject: path, Healed: true, Fix: "drain the node, and remove " + path + " just before the restart",
			Message: fmt.Sprintf("kubelet will exit: %s is damaged, or not for the policy %s", path, checkpoint.policy),
		})
	}
}
