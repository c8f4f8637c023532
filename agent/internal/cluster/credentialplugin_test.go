package cluster

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestACredentialPluginRunsWithKubeletsEnvironment(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"metadata": {"name": %q}}`, r.Header.Get("Authorization"))
	}))
	defer server.Close()
	dir := t.TempDir()
	for name, content := range map[string]string{
		"get-token": `#!/bin/sh
echo '{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": {"token": "'$1.$PROFILE.$REGION'"}}'`,
		"kubeconfig": `{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
clusters: [{name: a, cluster: {insecure-skip-tls-verify: true, server: "` + server.URL + `"}}],
users: [{name: a, user: {exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: get-token, args: [arg], env: [{name: REGION, value: own}]}}}]}`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	conn, _, err := dial(Target{Kubeconfig: filepath.Join(dir, "kubeconfig"), Env: map[string]string{"PATH": dir, "PROFILE": "unit", "REGION": "unit"}})
	if err != nil {
		t.Fatal(err)
	}
	echoed, err := call[corev1.Node](t.Context(), conn, request{})
	if want := "Bearer arg.unit.own"; err != nil || echoed.Name != want {
		t.Errorf("got %+v and %v, want %q", echoed, err, want)
	}
}
