package forecast

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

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
