package controller

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

func TestOnlyOldRevisionsThatNothingNamesAreDeleted(t *testing.T) {
	var configMaps []corev1.ConfigMap
	add := func(name, pool string) {
		configMaps = append(configMaps, corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{api.LabelPool: pool}, ResourceVersion: strconv.Itoa(len(configMaps)),
		}})
	}
	for pool, count := range map[string]int{"worker": keptRevisions + 6, "gone": 2, "unreadable": keptRevisions + 1} {
		for i := range count {
			add(fmt.Sprintf("rendered-%s-%d", pool, i), pool)
		}
	}
	add("somebodys-notes", "gone")
	add(record.Name("unreadable"), "unreadable")
	add(record.Name("worker"), "worker")
	if err := (&record.Record{Target: "rendered-worker-0"}).Write(&configMaps[len(configMaps)-1]); err != nil {
		t.Fatal(err)
	}
	nodes := []corev1.Node{
		{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{
			api.AnnotationCurrentConfig: "rendered-gone-0", api.AnnotationDesiredConfig: "rendered-worker-1",
		}}},
	}
	pools := []mcfgv1.MachineConfigPool{{ObjectMeta: metav1.ObjectMeta{Name: "worker"}}, {ObjectMeta: metav1.ObjectMeta{Name: "unreadable"}}}
	pools[0].Status.Configuration.Name = "rendered-worker-3"

	var got []string
	for _, cm := range unneeded(configMaps, nodes, pools) {
		got = append(got, cm.Name)
	}
	slices.Sort(got)
	if want := []string{"rendered-gone-1", "rendered-worker-2", "rendered-worker-4", "rendered-worker-5"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
