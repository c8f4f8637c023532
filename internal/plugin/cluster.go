package plugin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // the kubeconfigs that kubectl takes
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// cluster connects to the API server that the flags name.
type cluster struct {
	flags *genericclioptions.ConfigFlags
}

func newCluster(root *cobra.Command) *cluster {
	c := &cluster{flags: genericclioptions.NewConfigFlags(false)}
	c.flags.Namespace = nil // nothing here is in a namespace of the user's choice
	flags := root.PersistentFlags()
	c.flags.AddFlags(flags)
	// As in kubectl, the rarer flags work but do not bury a command's own in its help.
	flags.VisitAll(func(f *pflag.Flag) { f.Hidden = f.Name != "kubeconfig" && f.Name != "context" })
	cobra.CheckErr(root.RegisterFlagCompletionFunc("context", c.completeContexts))
	return c
}

// clients reach one API server.
type clients struct {
	config  *rest.Config
	core    kubernetes.Interface
	dynamic dynamic.Interface
}

func (c *cluster) connect() (*clients, error) {
	config, err := c.flags.ToRESTConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	if config.Host == clientcmd.ClusterDefaults.Server && *c.flags.APIServer == "" && len(c.contexts()) == 0 {
		return nil, errors.New("no cluster is configured: set KUBECONFIG or --kubeconfig; validate and render need none")
	}
	config.QPS = -1 // the commands bound how many requests they make at a time
	core, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", config.Host, err)
	}
	untyped, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", config.Host, err)
	}
	return &clients{config: config, core: core, dynamic: untyped}, nil
}

// connectToPool also checks that the pool exists.
func (c *cluster) connectToPool(ctx context.Context, pool string) (*clients, error) {
	clients, err := c.connect()
	if err != nil {
		return nil, err
	}
	pools, err := poolNames(ctx, clients, nil)
	if err != nil {
		return nil, err
	}
	return clients, requirePool(pool, pools)
}

func (c *cluster) contexts() []string {
	raw, _ := c.flags.ToRawKubeConfigLoader().RawConfig() // one that cannot be read has none
	return slices.Sorted(maps.Keys(raw.Contexts))
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
