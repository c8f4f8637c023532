package webhook

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/controller/catalog"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/names"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/schedule"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// controllerUser is the controller's service account in deploy/.
const controllerUser = "system:serviceaccount:" + api.Namespace + ":" + names.Controller

// validator says of an object what `kubectl kubelet validate` says of its file,
// and what follows from the pools and configs that the cluster already has.
type validator struct {
	read      func(context.Context) (*catalog.Snapshot, error)
	besideMCO bool
}

func (v validator) Handle(ctx context.Context, request admission.Request) admission.Response {
	w, err := decodeWrite(request)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if !w.matters() || w.new.GetDeletionTimestamp() != nil {
		return admission.Allowed("")
	}
	switch w.new.GetKind() {
	case catalog.MachineConfig.Kind:
		return judgeMachineConfig(w, request.UserInfo.Username)
	case resource.KindPool:
		p := resource.ParsePool(request.Object.Raw, resource.Options{})
		return respond(p.Source(), slices.Concat(p.Problems, schedule.CheckSettings(p), v.poolEffects(ctx, p)))
	}
	config := resource.ParseConfig(request.Object.Raw, resource.Options{OpenShift: v.besideMCO})
	problems := slices.Concat(config.Problems, v.configEffects(ctx, config))
	if (pool.Cluster{BesideMCO: v.besideMCO}).Operated(config) {
		return respond(config.Source(), asWarnings(problems)) // only the Machine Config Operator may refuse it
	}
	return respond(config.Source(), slices.Concat(problems, strayFinalizers(w.new.GetFinalizers())))
}

// cluster gives up in time for the object's own problems still to be told.
func (v validator) cluster(ctx context.Context) (pool.Cluster, kubeletconfig.Problems) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout/2)
	defer cancel()
	snapshot, err := v.read(ctx)
	if err != nil {
		return pool.Cluster{BesideMCO: v.besideMCO}, warning(kubeletconfig.CodeNotChecked, "",
			"not checked against the other configs and the pools: "+err.Error(), "")
	}
	return snapshot.Cluster, nil
}

// configEffects returns the config's problems among the others, and the errors that it would cause in them.
func (v validator) configEffects(ctx context.Context, config resource.Config) kubeletconfig.Problems {
	before, problems := v.cluster(ctx)
	after := before
	after.Configs = slices.DeleteFunc(slices.Clone(before.Configs), func(c resource.Config) bool { return c.Source() == config.Source() })
	after.Configs = append(after.Configs, config)

	verdicts := after.Review()
	own, others := verdicts[len(verdicts)-1], verdicts[:len(verdicts)-1]
	if own.Pools == nil && config.Selector != nil && problems == nil {
		problems = warning(kubeletconfig.CodeNoPoolSelected, resource.SelectorPath, own.Unselected, "")
	}
	problems = slices.Concat(problems, own.Problems, newErrors(before, others))
	if own.Frozen != nil && config.Valid() && !problems.HasErrors() {
		problems = append(problems, warning(kubeletconfig.CodePoolFrozen, "",
			"this will not reach "+strings.Join(own.Frozen, ", ")+" while another config there is invalid", "the pool's status names it")...)
	}
	return problems
}

// poolEffects checks the pool's place in the order, and warns of configs that it would bring into conflict.
// Those refuse nothing: the fault is in the configs, and only freezes this pool or those that inherit from it.
func (v validator) poolEffects(ctx context.Context, p resource.Pool) kubeletconfig.Problems {
	before, problems := v.cluster(ctx)
	after := before
	after.Pools = slices.DeleteFunc(slices.Clone(before.Pools), func(other resource.Pool) bool { return other.Name == p.Name })
	after.Pools = append(after.Pools, p)
	if problems == nil {
		problems = orderProblems(p, before.Pools)
	}
	return slices.Concat(problems, asWarnings(newErrors(before, after.Review())))
}

// orderProblems only warns of those that the pool already has, as after the deletion of
// another. They must not keep an admin from pausing it.
func orderProblems(p resource.Pool, pools []resource.Pool) kubeletconfig.Problems {
	pools = slices.Concat(pool.Builtin(), pools) // just after an install they are yet to be created
	_, old := schedule.NewOrder(pools).Before(p)
	_, problems := schedule.NewOrder(append(pools, p)).Before(p)
	if slices.Equal(old, problems) {
		return asWarnings(problems)
	}
	return problems
}

// newErrors leaves out those that the cluster already has, which must not bar other changes.
func newErrors(before pool.Cluster, after []pool.Verdict) kubeletconfig.Problems {
	old := sets.New[kubeletconfig.Problem]()
	for _, verdict := range before.Review() {
		old.Insert(verdict.Problems.Errors()...)
	}
	var errs kubeletconfig.Problems
	for _, verdict := range after {
		errs = append(errs, slices.DeleteFunc(verdict.Problems.Errors(), old.Has)...)
	}
	return errs
}

// strayFinalizers spots those that come along with a config exported from OpenShift.
func strayFinalizers(finalizers []string) kubeletconfig.Problems {
	i := slices.IndexFunc(finalizers, func(f string) bool { return strings.Contains(f, "-generated-kubelet") })
	if i < 0 {
		return nil
	}
	return warning(kubeletconfig.CodeStrayFinalizer, "metadata.finalizers",
		fmt.Sprintf("nothing here will remove the Machine Config Operator's finalizer %q, so a deletion would hang", finalizers[i]), "remove it")
}

func judgeMachineConfig(w write, user string) admission.Response {
	if user == controllerUser {
		return admission.Allowed("")
	}
	if w.old != nil {
		if owner := metav1.GetControllerOf(w.old); owner != nil && w.old.GetLabels()[api.LabelPool] != "" {
			return admission.Denied(fmt.Sprintf("this MachineConfig is a read-only view of %s/%s; edit that instead", owner.Kind, owner.Name))
		}
	}
	return admission.Allowed("").WithWarnings(
		"this MachineConfig will not be applied: there is no Machine Config Operator in this cluster, and kubelet-agent applies only KubeletConfigs")
}

func warning(code kubeletconfig.Code, path, message, hint string) kubeletconfig.Problems {
	return kubeletconfig.Problems{{Severity: kubeletconfig.Warning, Code: code, Path: path, Message: message, Hint: hint}}
}

func asWarnings(problems kubeletconfig.Problems) kubeletconfig.Problems {
	warnings := slices.Clone(problems)
	for i := range warnings {
		warnings[i].Severity = kubeletconfig.Warning
	}
	return warnings
}

// respond denies on any error, with a line for each. A problem that is not the
// source's own begins with the name of the config that has it.
func respond(source string, problems kubeletconfig.Problems) admission.Response {
	lines := func(problems kubeletconfig.Problems) (lines []string) {
		for _, p := range problems {
			line := p.String()
			if p.Source != "" && p.Source != source {
				line = p.Source + ": " + line
			}
			lines = append(lines, resource.Printable(line))
		}
		return lines
	}
	response := admission.Allowed("")
	if problems.HasErrors() {
		response = admission.Denied(strings.Join(lines(problems.Errors()), "\n"))
	}
	return response.WithWarnings(lines(problems.Warnings())...)
}
