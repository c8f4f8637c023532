package forecast

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/api"
)

const fstabPath = "/etc/fstab"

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
