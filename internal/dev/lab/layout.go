package lab

import (
	"bytes"
	"embed"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"github.com/rogpeppe/go-internal/txtar"
)

// Layout names the system whose units and files a node imitates.
type Layout string

// The layouts differ in how kubelet gets its configuration and its reservation.
const (
	RHCOS412 Layout = "rhcos-4.12" // --config, and --system-reserved from /etc/node-sizing.env
	RHCOS422 Layout = "rhcos-4.22" // the same, and --config-dir on workers
	RHCOS423 Layout = "rhcos-4.23" // the reservation is a drop-in in --config-dir
	Kubeadm  Layout = "kubeadm"    // the real kubeadm writes the config, and flags in an environment file
)

// These differ in how kubelet is started, or in what the system allows.
const (
	RHCOSTelco Layout = "rhcos-telco" // a shell starts kubelet in a mount namespace
	EKS        Layout = "eks"         // another unit starts kubelet, and a plugin has its credentials
	AKS        Layout = "aks"         // flags, and no config file
	Flatcar    Layout = "flatcar"     // kubeadm's files, programs in /opt/bin, and a read-only /usr/local
)

// Layouts lists them all.
var Layouts = []Layout{RHCOS412, RHCOS422, RHCOS423, Kubeadm, RHCOSTelco, EKS, AKS, Flatcar}

// archives names the files of a layout. A later archive replaces files of an earlier one.
func (l Layout) archives() []string {
	switch l {
	case RHCOS412, RHCOS422, RHCOS423:
		return []string{"rhcos"}
	case RHCOSTelco:
		return []string{"rhcos", "telco"}
	case Kubeadm:
		return []string{"kubeadm", "unjoined"}
	case Flatcar:
		return []string{"kubeadm", "flatcar"}
	}
	return []string{string(l)}
}

func (l Layout) isRHCOS() bool { return l.archives()[0] == "rhcos" }

// BootUnit is the unit that is enabled so that kubelet starts.
func (l Layout) BootUnit() string {
	if l == EKS {
		return "nodeadm-run.service"
	}
	return "kubelet.service"
}

// Check says what is wrong with the name of a layout.
func (l Layout) Check() error {
	if !slices.Contains(Layouts, l) {
		return fmt.Errorf("there is no layout %q; choose from %v", l, Layouts)
	}
	return nil
}

// Each file is a template of a txtar archive of a node's files.
//
//go:embed layouts/*.txtar
var layoutFiles embed.FS

// KubeletCertificate is the link to kubelet's client certificate and key, on every layout.
const KubeletCertificate = "/var/lib/kubelet/pki/kubelet-client-current.pem"

// layoutData is what the templates see.
type layoutData struct {
	*Node
	Image, CA, Kubeconfig, BootstrapKubeconfig, MachineID, APIServer string
}

// ConfigDir reports whether kubelet is started with --config-dir.
func (d layoutData) ConfigDir() bool {
	return d.Layout == RHCOS423 || d.Layout == RHCOS422 && !d.ControlPlane
}

// RemoteRuntimeFlag reports whether kubelet is one that OpenShift passes --container-runtime.
func (d layoutData) RemoteRuntimeFlag() bool { return strings.HasPrefix(d.Kubernetes, "1.25.") }

// OldContainerd reports whether the system's containerd is 1.4.
func (d layoutData) OldContainerd() bool { return d.lab.Options.System == Debian11 }

func renderLayout[Data layoutData | kubeadmData](data Data, archives ...string) (map[string][]byte, error) {
	content := map[string][]byte{}
	for _, name := range archives {
		t, err := template.ParseFS(layoutFiles, "layouts/"+name+".txtar")
		if err != nil {
			return nil, err
		}
		var archive bytes.Buffer
		if err := t.Execute(&archive, data); err != nil {
			return nil, err
		}
		for _, file := range txtar.Parse(archive.Bytes()).Files {
			content[file.Name] = file.Data
		}
	}
	return content, nil
}
