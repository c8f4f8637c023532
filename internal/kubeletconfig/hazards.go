package kubeletconfig

import (
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
)

// hazard picks the values of one field that are a [Risk].
type hazard struct {
	// values names them for the manual.
	values string
	// applies judges the field's value. The layer holds whatever else is set.
	applies func(Value, Layer) bool
	harm    string
	fails   []api.Check
	// safeOnOpenShift says that OpenShift provides what the value needs.
	safeOnOpenShift bool
}

// The canary's checks see these hazards. They are listed so that their authors are
// warned beforehand, and so that an author who means one can waive the check.
var (
	servesNothing = hazard{
		values: "`false`", applies: is("false"), fails: []api.Check{api.CheckLogs},
		harm: "kubelet serves no logs, exec or metrics",
	}
	servesOnLoopback = hazard{
		values: "a loopback address", applies: isLoopback, fails: []api.Check{api.CheckLogs},
		harm: "the API server cannot reach kubelet, so kubectl logs and exec fail",
	}
	noDebuggingHandlers = hazard{
		values: "`false`", applies: is("false"), fails: []api.Check{api.CheckLogs},
		harm: "kubectl logs, exec, attach and port-forward fail for every pod on the node",
	}
	awaitsApproval = hazard{
		values: "`true`", applies: is("true"), fails: []api.Check{api.CheckLogs}, safeOnOpenShift: true,
		harm: "kubectl logs and exec fail until the node's certificate signing request is approved, which Kubernetes does not do by itself",
	}
	fewPIDs = hazard{
		values: "1 to " + strconv.Itoa(leastPodPIDs-1), applies: isFewPIDs, fails: []api.Check{api.CheckNewPod},
		harm: "new pods cannot start or fork, because each of their threads counts against the limit",
	}
	slowLease = hazard{
		values: strconv.Itoa(leastSlowLeaseSeconds) + " or more, unless the Node's status is posted often", applies: isSlowLease,
		fails: []api.Check{api.CheckHeartbeat},
		harm: "kubelet renews its Lease only every quarter of that time, and the Node becomes NotReady " +
			"once that outlasts the node controller's grace period (40s, or 50s from Kubernetes 1.32)",
	}
)

// No check sees these hazards in time. Each one stops a rollout before it starts,
// so a value belongs here only if it harms nearly every cluster that takes it.
var (
	anonymousAccess = hazard{
		values: "`true`", applies: is("true"),
		harm: "anyone who can reach the node may call kubelet's API with no credentials, and only authorization holds them back",
	}
	noAuthorization = hazard{
		values: "`AlwaysAllow`", applies: is("AlwaysAllow"),
		harm: "any caller that kubelet lets in, such as any pod's service account, can run commands in every container on the node",
	}
	readOnlyAccess = hazard{
		values: "any but 0", applies: isOtherThan("0"),
		harm: "anyone who can reach the node can read its pods' specs and environment variables with no credentials",
	}
	noTokens = hazard{
		values: "`false`", applies: is("false"),
		harm: "kubelet accepts no service account's token, so metrics-server and Prometheus lose the node's metrics",
	}
	noRotation = hazard{
		values: "`false`", applies: is("false"),
		harm: "kubelet no longer renews its client certificate, and the node drops out of the cluster when that expires",
	}
	podsFromURL = hazard{
		values: "any", applies: isOtherThan(""),
		harm: "whoever controls that URL can run any pod on the node, past the API server's admission",
	}
	noResolver = hazard{
		values: "`\"\"`, `/dev/null`, or systemd-resolved's `stub-resolv.conf`", applies: is("", "/dev/null", "/run/systemd/resolve/stub-resolv.conf"),
		harm: "new pods get no name server of the node's that they can reach, so the cluster's DNS loses its upstream when its pods are next replaced",
	}
	noAttachController = hazard{
		values: "`false`", applies: is("false"),
		harm: "nothing attaches CSI volumes to the node, so pods that need one cannot start there",
	}
	noRegistration = hazard{
		values: "`false`", applies: is("false"),
		harm: "a node whose Node is deleted never registers again, and no config can then reach it",
	}
	sharedProviderID = hazard{
		values: "any", applies: isOtherThan(""),
		harm: "each node of the pool that registers anew claims to be the same machine, and the cloud's controllers act on the wrong one",
	}
	staleStatus = hazard{
		values: "above `5m`", applies: isLongerThan(5 * time.Minute), // kubelet's default between two reports
		harm: "a pod with an attached volume waits up to that long to start, and pressure or a failed runtime goes unreported for as long",
	}
	staleVolumes = hazard{
		values: "above `10m`", applies: isLongerThan(10 * time.Minute), // a token of an hour is due in its last 12 minutes
		harm: "pods' volumes are refreshed so seldom that their service account tokens can expire, and ConfigMaps and Secrets go stale",
	}
	vanishingLogs = hazard{
		values: "0, or any size below `16Ki`", applies: isTinyLog,
		harm: "kubelet rotates a container's log within seconds of its first lines, after which kubectl logs shows nothing of them",
	}
)

func is(values ...string) func(Value, Layer) bool {
	return func(v Value, _ Layer) bool { return slices.Contains(values, v.String()) }
}

func isOtherThan(value string) func(Value, Layer) bool {
	return func(v Value, _ Layer) bool { return v.String() != value }
}

func isLongerThan(most time.Duration) func(Value, Layer) bool {
	return func(v Value, _ Layer) bool {
		d, _ := duration(v.decode())
		return d > most
	}
}

func isLoopback(v Value, _ Layer) bool { return net.ParseIP(v.String()).IsLoopback() }

// leastPodPIDs leaves room for a sandbox, the runtime's own threads as it starts a
// container, and one program with a pool of threads.
const leastPodPIDs = 100

// isFewPIDs passes zero and negative limits, which mean that there is none.
func isFewPIDs(v Value, _ Layer) bool {
	limit, _ := strconv.ParseInt(v.String(), 10, 64)
	return limit > 0 && limit < leastPodPIDs
}

// leastLogBytes is the longest line that containerd writes in one piece.
const leastLogBytes = 16 << 10

// isTinyLog passes negative sizes, which turn rotation off. Zero does not.
func isTinyLog(v Value, _ Layer) bool {
	size, ok := quantity(v.String())
	return ok && size.Sign() >= 0 && size.CmpInt64(leastLogBytes) < 0
}

const (
	// nodeGracePeriod is the shorter of the node controller's two defaults.
	nodeGracePeriod = 40 * time.Second
	// leastSlowLeaseSeconds is the shortest Lease whose renewals can be that far
	// apart: kubelet waits for a quarter of the Lease, and up to 4% more.
	leastSlowLeaseSeconds = 154
)

func isSlowLease(v Value, l Layer) bool {
	seconds, _ := strconv.ParseInt(v.String(), 10, 64)
	return seconds >= leastSlowLeaseSeconds && !l.postsStatusInTime()
}

// postsStatusInTime reports whether the Node's status alone keeps the Node Ready,
// since the node controller takes it for a heartbeat too. The layer has to set both
// periods, because a node's base config may hold a long one.
func (l Layer) postsStatusInTime() bool {
	var longestGap time.Duration // a report that is due waits for the next update
	for _, field := range []string{"nodeStatusReportFrequency", "nodeStatusUpdateFrequency"} {
		s, _ := l.setting(field)
		period, set := duration(s.Value.decode())
		if !set || period >= nodeGracePeriod {
			return false
		}
		longestGap += period
	}
	return longestGap < nodeGracePeriod
}
