package controller

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/kubelet-agent/kubelet-agent/internal/controller/catalog"
	"github.com/kubelet-agent/kubelet-agent/internal/controller/webhook"
	"github.com/kubelet-agent/kubelet-agent/internal/names"
)

func run(ctx context.Context, config *rest.Config, o options, log *zap.Logger) error {
	var ready atomic.Bool
	stopHealth, err := serveHealth(o.healthAddress, &ready, log)
	if err != nil {
		return err
	}
	defer stopHealth()

	detector, err := newDetector(config, log)
	if err != nil {
		return err
	}
	besideMCO, known := detector.await(ctx)
	if !known {
		return nil // stopped while waiting
	}
	log.Info("found the kind of cluster", zap.String("kind", describeKind(besideMCO)))

	mgr, guard, err := newManager(config, o)
	if err == nil {
		err = setUpReconcilers(ctx, mgr, besideMCO, o)
	}
	if err != nil {
		return fmt.Errorf("setting up: %w", err)
	}
	hooks, err := webhook.Setup(ctx, mgr, besideMCO)
	if err != nil {
		return fmt.Errorf("setting up the webhooks: %w", err)
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return detector.watch(ctx, besideMCO) })
	group.Go(func() error { return guard.wait(ctx) })
	group.Go(func() error { return hooks.Serve(ctx, o.webhookAddress) })
	group.Go(func() error {
		// An upgrade keeps the old replica until the new one could take its place.
		ready.Store(mgr.GetCache().WaitForCacheSync(ctx) && hooks.AwaitCertificate(ctx))
		return nil
	})
	group.Go(func() error {
		err := mgr.Start(ctx)
		if err != nil && err.Error() == "leader election lost" { // the error has no type
			return fmt.Errorf("%w; %w", err, errStartOver)
		}
		return err
	})
	return group.Wait()
}

func newManager(config *rest.Config, o options) (manager.Manager, *restoreGuard, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), mcfgv1.Install(scheme)); err != nil {
		return nil, nil, err
	}
	lock, err := newLeaseLock(config)
	if err != nil {
		return nil, nil, err
	}
	guard := newRestoreGuard(lock)
	mgr, err := manager.New(config, manager.Options{
		Scheme:  scheme,
		Cache:   cacheOptions(),
		Client:  client.Options{FieldOwner: names.Controller},
		Metrics: metricsserver.Options{BindAddress: o.metricsAddress},

		LeaderElection:                      true,
		LeaderElectionID:                    names.Controller,
		LeaderElectionResourceLockInterface: guard,
		LeaderElectionReleaseOnCancel:       true,
		LeaseDuration:                       new(leaseDuration),
		RenewDeadline:                       new(leaseRenewDeadline),
		RetryPeriod:                         new(leaseRetryPeriod),
	})
	if err != nil {
		return nil, nil, err
	}
	lock.LockConfig.EventRecorder = electionEvents{mgr.GetEventRecorder(names.Controller)}
	return mgr, guard, nil
}

func setUpReconcilers(ctx context.Context, mgr manager.Manager, besideMCO bool, o options) error {
	if err := warmCaches(ctx, mgr.GetCache()); err != nil {
		return err
	}
	configs := catalog.New(mgr.GetCache(), besideMCO)
	return errors.Join(
		setUpPools(mgr, configs, besideMCO, o),
		setUpConfigs(mgr, configs, besideMCO),
		setUpCleaner(mgr),
	)
}
