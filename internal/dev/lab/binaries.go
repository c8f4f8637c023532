package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	// requiredPrograms are what every lab needs. Only one layout needs kubeadm too.
	requiredPrograms   = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "kubelet"}
	allPrograms        = slices.Concat(requiredPrograms, []string{"kubeadm"})
	kubernetesPrograms = allPrograms[1:]
	validVersion       = regexp.MustCompile(`^1\.\d+\.\d+$`)
)

// binaryDir is K8S_BIN if that holds this version, else a directory of the cache.
func binaryDir(version string) string {
	if dir := os.Getenv("K8S_BIN"); dir != "" {
		if out, err := Output(exec.Command(filepath.Join(dir, "kubelet"), "--version")); err == nil &&
			strings.TrimSpace(out) == "Kubernetes v"+version {
			if dir, err := filepath.Abs(dir); err == nil {
				return dir
			}
		}
	}
	return cacheEntry("kubernetes-"+version, strings.Join(allPrograms, " "))
}

func (l *Lab) fetchBinaries(ctx context.Context, version string) error {
	if !validVersion.MatchString(version) {
		return fmt.Errorf("%q is not a version of Kubernetes such as %s", version, DefaultKubernetes)
	}
	if given := os.Getenv("K8S_BIN"); given != "" {
		if err := checkPrograms(given, requiredPrograms...); err != nil {
			return fmt.Errorf("K8S_BIN: %w", err)
		}
	}
	return cached(binaryDir(version), func(dir string) error {
		var condaErr error
		if _, err := exec.LookPath("micromamba"); err == nil {
			l.sayf("fetching Kubernetes %s and etcd from conda-forge into %s (once)", version, cacheDir())
			if condaErr = fetchFromConda(ctx, version, dir); condaErr == nil {
				return nil
			}
		}
		l.sayf("downloading Kubernetes %s and etcd from their projects into %s (once)", version, cacheDir())
		if err := official.fetch(ctx, version, dir); err != nil {
			return fmt.Errorf("cannot get Kubernetes %s; you can put %s in a directory and name it in K8S_BIN: %w",
				version, strings.Join(allPrograms, ", "), errors.Join(condaErr, err))
		}
		return nil
	})
}

func checkPrograms(dir string, programs ...string) error {
	var missing []string
	for _, program := range programs {
		if _, err := os.Stat(filepath.Join(dir, program)); err != nil {
			missing = append(missing, program)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("%s lacks %s", dir, strings.Join(missing, ", "))
	}
	return nil
}

func fetchFromConda(ctx context.Context, version, dir string) error {
	prefix := filepath.Join(dir, "conda")
	defer os.RemoveAll(prefix)
	err := run(exec.CommandContext(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge",
		"etcd>=3.4.10", "kubernetes-server="+version, "kubernetes-node="+version, "kubernetes-client="+version))
	if err != nil {
		return err
	}
	for _, program := range allPrograms {
		if err := os.Rename(filepath.Join(prefix, "bin", program), filepath.Join(dir, program)); err != nil {
			return err
		}
	}
	return nil
}
