package kubeletconfig

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/api"
)

// showRisks gives each risk as its field, its value and the checks that it fails.
func showRisks(risks []Risk) string {
	var shown []string
	for _, r := range risks {
		shown = append(shown, fmt.Sprintf("%s=%s%s", r.Field, r.Value, r.Fails))
	}
	return strings.Join(shown, " ")
}

func TestHarmfulValuesAreRisks(t *testing.T) {
	covered := map[string]bool{}
	for fields, want := range map[string]string{
		`serverTLSBootstrap: true`:       "serverTLSBootstrap=true[logs]",
		`enableDebuggingHandlers: false`: "enableDebuggingHandlers=false[logs]",
		`enableServer: false`:            "enableServer=false[logs]",
		`address: 127.0.0.53`:            "address=127.0.0.53[logs]",
		`address: "::1"`:                 "address=::1[logs]",
		`podPidsLimit: 1`:                "podPidsLimit=1[new pod]",
		`podPidsLimit: 99`:               "podPidsLimit=99[new pod]",

		`nodeLeaseDurationSeconds: 154`:                                                                 "nodeLeaseDurationSeconds=154[heartbeat]",
		`nodeLeaseDurationSeconds: 600, nodeStatusUpdateFrequency: 5m`:                                  "nodeLeaseDurationSeconds=600[heartbeat]",
		`nodeLeaseDurationSeconds: 600, nodeStatusUpdateFrequency: 10s`:                                 "nodeLeaseDurationSeconds=600[heartbeat]",
		`nodeLeaseDurationSeconds: 600, nodeStatusUpdateFrequency: 20s, nodeStatusReportFrequency: 30s`: "nodeLeaseDurationSeconds=600[heartbeat]",

		`authorization: {mode: AlwaysAllow}, authentication: {anonymous: {enabled: true}}`: "authentication.anonymous.enabled=true[] authorization.mode=AlwaysAllow[]",

		`authentication: {webhook: {enabled: false}}`:       "authentication.webhook.enabled=false[]",
		`readOnlyPort: 10255`:                               "readOnlyPort=10255[]",
		`RotateCertificates: "false"`:                       "rotateCertificates=false[]",
		`staticPodURL: "http://example.com/pods"`:           "staticPodURL=http://example.com/pods[]",
		`resolvConf: ""`:                                    "resolvConf=[]",
		`resolvConf: /run/systemd/resolve/stub-resolv.conf`: "resolvConf=/run/systemd/resolve/stub-resolv.conf[]",
		`enableControllerAttachDetach: false`:               "enableControllerAttachDetach=false[]",
		`registerNode: false`:                               "registerNode=false[]",
		`providerID: one-machine`:                           "providerID=one-machine[]",
		`nodeStatusUpdateFrequency: 10m`:                    "nodeStatusUpdateFrequency=10m[]",
		`syncFrequency: 1h`:                                 "syncFrequency=1h[]",
		`containerLogMaxSize: "0"`:                          "containerLogMaxSize=0[]",
		`containerLogMaxSize: 50`:                           "containerLogMaxSize=50[]",
		`containerLogMaxSize: 15Ki`:                         "containerLogMaxSize=15Ki[]",
	} {
		risks := RisksOf(revisionOf(t, inConfig(fields)))
		if got := showRisks(risks); got != want {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
		for _, r := range risks {
			covered[r.Field] = true
		}
	}
	for _, row := range table {
		if row.hazard != nil && !covered[row.Field] {
			t.Errorf("no case shows the hazard of %s", row.Field)
		}
	}
}

func TestTheirHarmlessNeighboursAreNot(t *testing.T) {
	for _, fields := range []string{
		``,
		`serverTLSBootstrap: false, rotateCertificates: true, readOnlyPort: 0`,
		`address: "::"`, `address: 10.0.0.1`,
		`podPidsLimit: 0`, `podPidsLimit: -1`, `podPidsLimit: 100`,
		`nodeLeaseDurationSeconds: 0`, `nodeLeaseDurationSeconds: 153`,
		`nodeLeaseDurationSeconds: 600, nodeStatusUpdateFrequency: 10s, nodeStatusReportFrequency: 10s`,
		`nodeStatusUpdateFrequency: 5m, nodeStatusReportFrequency: 24h, syncFrequency: 10m`,
		`resolvConf: /run/systemd/resolve/resolv.conf`,
		`containerLogMaxSize: 16Ki`, `containerLogMaxSize: "-1"`, `containerLogMaxSize: ""`,
		`staticPodURL: "", providerID: "", authentication: {anonymous: {}}`,
	} {
		if risks := RisksOf(revisionOf(t, inConfig(fields))); risks != nil {
			t.Errorf("%s: got %s", fields, showRisks(risks))
		}
	}
}

func TestKubeletsDefaultsAreNoRisk(t *testing.T) {
	if risks := RisksOf(api.Revision{KubeletConfig: defaultsJSON}); risks != nil {
		t.Errorf("got %s", showRisks(risks))
	}
}

func TestAnInvalidFieldHidesNoRisk(t *testing.T) {
	revision := api.Revision{KubeletConfig: json.RawMessage(`{"maxPods": "many", "readOnlyPort": 1}`)}
	if got := showRisks(RisksOf(revision)); got != "readOnlyPort=1[]" {
		t.Errorf("got %q", got)
	}
}

func TestAnAcceptanceIsReadAsPeopleTypeIt(t *testing.T) {
	const field = "authentication.anonymous.enabled"
	for annotation, want := range map[string]bool{
		field:                                 true,
		" readOnlyPort ,\n  " + field + ",\n": true,
		"readOnlyPort " + field:               true,
		"spec.kubeletConfig." + field:         true,
		"authentication":                      true,
		"Authentication.Anonymous":            true,
		"":                                    false,
		" , ":                                 false,
		"authentication.webhook":              false,
		"logLevel, featureGates.Some, evictionHard.memory.available": false,
	} {
		accepted := ParseAcceptance(annotation)
		if got := accepted.Covers(field); got != want {
			t.Errorf("%q: got %t", annotation, got)
		}
		expect(t, accepted.Check("", ""))
	}
}

func TestANameThatIsNoFieldAcceptsNothingAndGetsAHint(t *testing.T) {
	for name, hint := range map[string]string{
		"authentication.anonymous.enable": `did you mean "authentication.anonymous.enabled"?`,
		"anonymous.enabled":               `did you mean "authentication.anonymous.enabled"?`,
		"--anonymous-auth":                `did you mean "authentication.anonymous.enabled"?`,
		"readOnlyPort.10255":              `did you mean "readOnlyPort"?`,
		"auth":                            "",
		"*":                               "with commas between",
		"spec.":                           "with commas between",
		"spec.kubeletConfig":              "",
	} {
		accepted := ParseAcceptance(name)
		if accepted.Covers("authentication.anonymous.enabled") || accepted.Covers("readOnlyPort") {
			t.Errorf("%q accepts a risk", name)
		}
		expect(t, accepted.Check("", ""), "warning: is not a field … "+hint)
	}
}
