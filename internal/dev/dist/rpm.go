package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// rpmArchitectures holds those that rpm spells otherwise than Go.
var rpmArchitectures = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}

func (r release) writeRPMs(ctx context.Context) error {
	if _, err := exec.LookPath("rpmbuild"); err != nil {
		return errors.New("rpmbuild is missing: install the package rpm (Debian, Ubuntu) or rpm-build (Fedora, RHEL)")
	}
	for _, arch := range r.nodeArchitectures() {
		if err := r.writeRPM(ctx, arch); err != nil {
			return fmt.Errorf("building the RPM for %s: %w", arch, err)
		}
	}
	return nil
}

func (r release) writeRPM(ctx context.Context, arch string) error {
	top, err := os.MkdirTemp("", "kubelet-agent-rpm-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(top)
	for _, source := range []string{
		filepath.Join(r.programsFor("linux/"+arch), "kubelet-agent"),
		filepath.Join(r.source, "agent/internal/install/kubelet-agent.service"),
		filepath.Join(r.source, "rpm/80-kubelet-agent.preset"),
		filepath.Join(r.source, "LICENSE"),
	} {
		content, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(top, filepath.Base(source)), content, 0o644); err != nil {
			return err
		}
	}

	if spelt, ok := rpmArchitectures[arch]; ok {
		arch = spelt
	}
	version := rpmVersion(r.version)
	output, err := exec.CommandContext(ctx, "rpmbuild", "-bb", "--target", arch+"-linux",
		"--define", "_topdir "+top, "--define", "_sourcedir "+top, "--define", "_dbpath "+filepath.Join(top, "db"),
		"--define", "_buildhost localhost", "--define", "agent_version "+version,
		filepath.Join(r.source, "rpm/kubelet-agent.spec")).CombinedOutput()
	if err != nil {
		return fmt.Errorf("rpmbuild: %w\n%s", err, output)
	}
	name := fmt.Sprintf("kubelet-agent-%s-1.%s.rpm", version, arch)
	content, err := os.ReadFile(filepath.Join(top, "RPMS", arch, name))
	if err != nil {
		return err
	}
	return r.put(name, content)
}

// describedVersion splits what "git describe" or the Go tool makes of a tag into
// the release, its pre-release, and the commits since.
var describedVersion = regexp.MustCompile(`^v?(\d+\.\d+\.\d+)(?:-(.+?))??(?:-(\d+-g[0-9a-f]+))?([-+]dirty)?$`)

// rpmVersion returns a version that rpm sorts as the tags are sorted: a pre-release
// before its release, later commits after it, and an untagged build before all.
func rpmVersion(version string) string {
	dotted := strings.NewReplacer("-", ".", "+", ".").Replace
	parts := describedVersion.FindStringSubmatch(version)
	if parts == nil {
		return "0~" + dotted(version)
	}
	result := parts[1]
	if preRelease := parts[2]; preRelease != "" {
		result += "~" + dotted(preRelease)
	}
	if commits := parts[3]; commits != "" {
		result += "+" + dotted(commits)
	}
	return result + dotted(parts[4])
}
