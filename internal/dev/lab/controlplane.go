package lab

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/files"
)

// controllers are those that workloads, drains, kubeadm and kubelet's certificate
// rotation need, under the names that every version knows.
var controllers = []string{
	"bootstrapsigner", "csrapproving", "csrsigning", "daemonset", "deployment", "disruption", "endpoint", "endpointslice",
	"garbagecollector", "job", "namespace", "nodelifecycle", "podgc", "replicaset",
	"root-ca-cert-publisher", "serviceaccount", "statefulset",
}

const etcdURL = "http://127.0.0.1:2379"

// startComponent starts a program of the control plane, unless it is running.
func (l *Lab) startComponent(name string, args ...string) error {
	p := process(l.path(name))
	if p.pid() != 0 {
		return nil
	}
	cmd := l.Command(context.Background(), filepath.Join(l.BinDir(), name), args...)
	cmd.Env = append(cmd.Env, "GOGC=300", "NO_PROXY=*", "no_proxy=*") // a lab is short of CPU, not of memory
	return p.start(cmd)
}

func (l *Lab) startControlPlane(ctx context.Context) error {
	err := l.startComponent("etcd", "--data-dir="+l.path("etcd.data"), "--unsafe-no-fsync",
		"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL, "--quota-backend-bytes=8000000000")
	if err != nil {
		return err
	}
	err = process(l.path("etcd")).awaitReady(ctx, "etcd", func() error {
		// An API server that finds no etcd waits a whole second before it tries again.
		conn, err := l.dial(ctx, "tcp", strings.TrimPrefix(etcdURL, "http://"))
		if err == nil {
			err = conn.Close()
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := l.StartAPI(ctx); err != nil {
		return err
	}
	return l.createBasics(ctx)
}

// StartAPI starts the API server, unless it is running, and waits until it is ready.
func (l *Lab) StartAPI(ctx context.Context) error {
	pki := func(name string) string { return l.path("pki", name) }
	audit, err := l.auditFlags()
	if err != nil {
		return err
	}
	admission, err := l.admissionFlags()
	if err != nil {
		return err
	}
	err = l.startComponent("kube-apiserver", append(append(audit, admission...),
		"--etcd-servers="+etcdURL, "--advertise-address="+Gateway, "--secure-port=443",
		"--service-cluster-ip-range="+serviceRange, "--enable-aggregator-routing",
		"--tls-cert-file="+pki("server.pem"), "--tls-private-key-file="+pki("server.pem"),
		"--client-ca-file="+pki("ca.crt"), "--enable-bootstrap-token-auth", "--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction", "--allow-privileged",
		"--kubelet-client-certificate="+pki("admin.pem"), "--kubelet-client-key="+pki("admin.pem"),
		"--kubelet-preferred-address-types=InternalIP",
		"--service-account-key-file="+pki("server.pem"), "--service-account-signing-key-file="+pki("server.pem"),
		"--service-account-issuer=https://kubernetes.default.svc",
		"--enable-priority-and-fairness=false", "--profiling=false")...)
	if err != nil {
		return err
	}
	return process(l.path("kube-apiserver")).awaitReady(ctx, "the API server", func() error {
		return l.Client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
}

// StopAPI kills the API server. Everything else runs on.
func (l *Lab) StopAPI() error { return process(l.path("kube-apiserver")).kill() }

// createBasics lets pods be created before any controller runs, and lets
// kubelets renew their certificates.
func (l *Lab) createBasics(ctx context.Context) error {
	_, err := l.Client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "lab:renew-node-certificates"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: nodesGroup}},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return Await(ctx, "the default namespace", func() error {
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
		_, err := l.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Create(ctx, account, metav1.CreateOptions{})
		return err
	})
}

// StartControllers starts the controller manager and the scheduler, unless they
// are running. Adding a node does so too.
func (l *Lab) StartControllers() error {
	unlock, err := files.Lock(l.dir)
	if err != nil {
		return err
	}
	defer unlock()
	common := []string{"--kubeconfig=" + l.Kubeconfig(), "--leader-elect=false", "--secure-port=0"}
	return errors.Join(
		l.startComponent("kube-scheduler", common...),
		l.startComponent("kube-controller-manager", append(common,
			"--controllers="+strings.Join(controllers, ","), "--root-ca-file="+l.path("pki", "ca.crt"),
			"--cluster-signing-cert-file="+l.path("pki", "ca.crt"), "--cluster-signing-key-file="+l.path("pki", "ca.pem"),
			"--kube-api-qps=200", "--kube-api-burst=200")...))
}

// BinDir holds etcd and the programs of the control plane's version of Kubernetes.
func (l *Lab) BinDir() string { return binaryDir(l.Options.Kubernetes) }
