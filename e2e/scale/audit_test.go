package scale

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
)

// BenchmarkAudit runs the plugin against the real API server, which reaches each simulated
// kubelet over a connection of its own. The goals are a ratio of 1.5 at 500 nodes, and 300 MB at 5,000.
func BenchmarkAudit(b *testing.B) {
	kubelets := newKubelets(b)
	b.Run("500", func(b *testing.B) {
		kubelets.grow(b, 500)
		const rounds = 11
		var fetches, listsAndFetches, audits []time.Duration
		for range 1 + rounds { // in the first, the API server dials the kubelets
			list, fetch := kubelets.fetch(b)
			audit, _ := kubelets.audit(b)
			fetches, listsAndFetches, audits = append(fetches, fetch), append(listsAndFetches, list+fetch), append(audits, audit)
		}
		fetch, audit := labtest.Median(fetches[1:]), labtest.Median(audits[1:])
		b.ReportMetric(fetch.Seconds(), "fetch-s")
		b.ReportMetric(audit.Seconds(), "audit-s")
		b.ReportMetric(audit.Seconds()/fetch.Seconds(), "audit/fetch")
		b.ReportMetric(audit.Seconds()/labtest.Median(listsAndFetches[1:]).Seconds(), "audit/list-and-fetch")
		b.ReportMetric(0, "ns/op")
	})
	b.Run("5000", func(b *testing.B) {
		kubelets.grow(b, 5000)
		took, peakMB := kubelets.audit(b)
		if peakMB == 0 {
			b.Fatal("the plugin ended before its memory was read")
		}
		b.ReportMetric(took.Seconds(), "audit-s")
		b.ReportMetric(peakMB, "peak-MB")
		b.ReportMetric(0, "ns/op")
	})
}

// kubelets are Node objects, and one server that answers on the address of each.
type kubelets struct {
	lab    *labtest.Lab
	client kubernetes.Interface
	port   int
	size   int
}

// oddEvery is how seldom a simulated kubelet has a value of its own, besides its providerID.
const oddEvery = 50

func newKubelets(b *testing.B) *kubelets {
	l := labtest.Get(b)
	// The API server refuses to proxy to loopback addresses. This route is in the lab's own network.
	route := func(verb string) {
		must(b, l.Raw.Command(context.Background(), "ip", "route", verb, "local", "10.90.0.0/16", "dev", "lo").Run())
	}
	route("replace")
	b.Cleanup(func() { route("delete") })

	configz, err := os.ReadFile("../../internal/audit/testdata/v1.34.3.json")
	must(b, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ip := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr).IP.To4()
		i, maxPods := int(ip[2])<<8|int(ip[3]), 250
		if i%oddEvery == 0 {
			maxPods += 1 + i
		}
		_, _ = w.Write(bytes.Replace(configz, []byte(`"maxPods":250`), fmt.Appendf(nil, `"maxPods":%d,"providerID":"aws:///i-%017x"`, maxPods, i), 1))
	}))
	must(b, server.Listener.Close())
	server.Listener, err = net.Listen("tcp4", ":0")
	must(b, err)
	server.EnableHTTP2 = true
	server.StartTLS()
	b.Cleanup(server.Close)

	config := rest.CopyConfig(l.Config)
	config.ContentType = runtime.ContentTypeProtobuf
	k := &kubelets{lab: l, client: kubernetes.NewForConfigOrDie(config), port: server.Listener.Addr().(*net.TCPAddr).Port}
	b.Cleanup(func() {
		inParallel(b, k.size, func(i int) error {
			return k.client.CoreV1().Nodes().Delete(context.Background(), nodeName(i), metav1.DeleteOptions{})
		})
	})
	return k
}

func (k *kubelets) grow(b *testing.B, size int) {
	inParallel(b, size-k.size, func(added int) error {
		i := k.size + added
		node := realisticNode(i)
		node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: fmt.Sprintf("10.90.%d.%d", i>>8, i&0xff)})
		node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(k.port)
		_, err := k.client.CoreV1().Nodes().Create(b.Context(), node, metav1.CreateOptions{})
		return err
	})
	k.size = size
}

// fetch lists the Nodes, and then gets each configz, as many at a time as the plugin. Unlike
// the plugin, it starts no process, is connected already, and decodes no answer.
func (k *kubelets) fetch(b *testing.B) (list, fetch time.Duration) {
	began := time.Now()
	nodes, err := k.client.CoreV1().Nodes().List(b.Context(), metav1.ListOptions{})
	must(b, err)
	list = time.Since(began)
	var group errgroup.Group
	group.SetLimit(64)
	for i := range nodes.Items {
		group.Go(func() error {
			_, err := k.client.CoreV1().RESTClient().Get().AbsPath("/api/v1/nodes", nodes.Items[i].Name, "proxy/configz").DoRaw(b.Context())
			return err
		})
	}
	must(b, group.Wait())
	return list, time.Since(began) - list
}

// audit also makes sure that the plugin did the whole job.
func (k *kubelets) audit(b *testing.B) (took time.Duration, peakMB float64) {
	cmd := exec.Command(labtest.Program(b, "kubectl-kubelet"), "audit", "--output=json")
	cmd.Stderr = os.Stderr
	pipe, err := cmd.StdoutPipe()
	must(b, err)
	began := time.Now()
	must(b, cmd.Start())
	// A child's rusage would include this process's memory. The plugin writes once, when its work is
	// done, and lives on while a large result waits in the pipe.
	stdout := bufio.NewReader(pipe)
	_, err = stdout.Peek(1)
	must(b, err)
	peakMB = peakResidentMB(b, cmd.Process.Pid)
	output, err := io.ReadAll(stdout)
	must(b, err)
	_ = cmd.Wait() // its findings give it the status 1
	took = time.Since(began)

	var result struct {
		Pools []struct {
			Groups []struct{ NoAnswer string }
		}
	}
	must(b, json.Unmarshal(output, &result))
	groups := result.Pools[0].Groups
	if want := 1 + k.size/oddEvery; len(groups) != want || groups[len(groups)-1].NoAnswer != "" {
		b.Fatalf("want %d groups that all answer, got %+v", want, groups)
	}
	return took, peakMB
}
