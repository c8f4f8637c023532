// Package verdict says whether a node whose kubelet runs does its job. What it finds is
// only reported: nothing is restarted or rolled back for it.
//
// It reads no file and no clock. Of this module it imports api, cluster, kubelet, observe and nodeview.
package verdict

import (
	"crypto/tls"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/observe"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/nodeview"
)

// Facts are what is known of a node whose kubelet runs.
type Facts struct {
	Target  cluster.Target
	Cluster cluster.View
	BootID  string
	Lacks   observe.Lacks
	// LeaseOverdue tells of a silence before the node controller does.
	LeaseOverdue bool
	// HeartbeatError is from kubelet's log. It matters only if the facts are [Facts.Silent].
	HeartbeatError string
}

// Silent reports whether the API server hears from the agent, and not from kubelet.
func (f Facts) Silent() bool {
	v := f.Cluster
	if !v.Reachable || v.Node == nil {
		return v.Reachable
	}
	status := nodeview.Condition(v.Node, corev1.NodeReady).Status
	return f.LeaseOverdue || v.Observed.Boot != "" && v.Observed.Boot != f.BootID || status != corev1.ConditionTrue && status != corev1.ConditionFalse
}

// Of returns why the node does not do its job, or the zero Trouble. A kubelet that is given
// no kubeconfig has no job but its static pods.
func Of(f Facts) nodeview.Trouble {
	// What the machine lacks comes first: it can be why a static pod does not serve the API.
	if t := lacking(f.Lacks); t.Code != "" || f.Target.Kubeconfig == "" {
		return t
	}
	switch v, kubeconfig := f.Cluster, f.Target.Kubeconfig; {
	case !v.Configured:
		return trouble(api.CodeNodeNotRegistered, "it has no credentials yet: "+kubeconfig+" does not exist",
			"approve the node's pending certificate request (`kubectl get csr`); if there is none, see `journalctl -b -u kubelet`")
	case v.Refused():
		return trouble(api.CodeCredentialsRefused, "the API server refuses its credentials ("+v.Err.Error()+")",
			"see whether the client certificate in "+kubeconfig+" is this cluster's and this node's, and whether the clocks agree")
	case errors.As(v.Err, new(*tls.CertificateVerificationError)):
		return trouble(api.CodeAPIServerUnreachable, "the API server's certificate is not trusted ("+v.Err.Error()+")",
			"see the node's clock, and whether "+kubeconfig+" has the cluster's present CA and a name that is in the certificate")
	case v.Err != nil:
		return trouble(api.CodeAPIServerUnreachable, "the API server cannot be reached with its kubeconfig ("+v.Err.Error()+")",
			"see the server and the files that "+kubeconfig+" names, and the node's routes, DNS and proxy")
	case !v.Reachable:
		return trouble(api.CodeAPIServerUnreachable, "the API server has not answered yet", "ask again in a few seconds")
	case f.Silent():
		return silence(f)
	default:
		return nodeview.TroubleOf(v.Node)
	}
}

func trouble(code api.Code, problem, advice string) nodeview.Trouble {
	return nodeview.Trouble{Code: code, Problem: problem, Advice: advice}
}

func lacking(l observe.Lacks) nodeview.Trouble {
	switch {
	case l.ReadOnly != "":
		return trouble(api.CodeDiskReadOnly, "no pod can start, because "+l.ReadOnly+" is on a read-only file system",
			"see `dmesg` for an error of the disk, drain the node, and repair the file system")
	case l.ResolvConf != "":
		return trouble(api.CodeResolvConfMissing, "no pod can start, because its resolvConf, "+l.ResolvConf+", does not exist",
			"start what writes that file, usually systemd-resolved, or set resolvConf to another")
	case l.Kubeconfig != "":
		return trouble(api.CodeNodeNotRegistered, "it has no --kubeconfig, though "+l.Kubeconfig+" shows that the node belongs to a cluster",
			"see `systemctl cat kubelet` for a drop-in or an environment file that is gone")
	case l.NodeIP != "":
		return trouble(api.CodeNodeIPMissing, "no interface has its --node-ip, "+l.NodeIP+", so the Node's address is wrong or missing",
			"give the node that address again, or correct the flag and restart kubelet")
	}
	return nodeview.Trouble{}
}

// silence explains a kubelet that does not get through where the agent, with the same kubeconfig, does.
func silence(f Facts) nodeview.Trouble {
	t := trouble(api.CodeNodeNotReady, "it does not send the node's heartbeat", "see `journalctl -b -u kubelet` on the node")
	switch kubelet.HeartbeatCause(f.HeartbeatError) {
	case api.CodeNodeNameMismatch:
		t = trouble(api.CodeNodeNameMismatch, "it calls the node "+f.Target.NodeName+", and its credentials are for another name",
			"restore the host name, or set --hostname-override to the Node's name, and restart kubelet")
	case api.CodeCredentialsRefused:
		t = trouble(api.CodeCredentialsRefused, "the API server refuses the credentials that it has loaded",
			"run `systemctl restart kubelet`, since those in "+f.Target.Kubeconfig+" work")
	case api.CodeAPIServerUnreachable:
		t = trouble(api.CodeAPIServerUnreachable, "it cannot reach the API server, though the agent can",
			"see the proxy variables in `systemctl cat kubelet`; else run `systemctl restart kubelet`, which connects anew")
	default:
		if f.Cluster.Node == nil {
			t = trouble(api.CodeNodeNotRegistered, "the cluster has no Node for it",
				"if the Node was deleted, run `systemctl restart kubelet`, which registers it again; else see `journalctl -b -u kubelet`")
		}
	}
	if f.HeartbeatError != "" {
		t.Problem += " (" + f.HeartbeatError + ")"
	}
	return t
}
