// Package webhook checks and stamps configs as they are written, taints the Nodes that
// join a waiting pool, and keeps what the API server needs in order to call it: a
// certificate, and the two webhook configurations.
//
// Every replica serves, and notes who deletes a config; only the leader writes the rest.
// The webhooks fail open, so nothing may rely on them: the controller and the agent
// check everything again.
package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/controller/catalog"
	"github.com/kubelet-agent/kubelet-agent/internal/names"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

const (
	serviceHost = names.WebhookService + "." + api.Namespace + ".svc"

	validatePath = "/validate"
	mutatePath   = "/mutate"
	deletePath   = "/delete"
	nodePath     = "/node"
)

const (
	// callTimeout is the longest that a hung controller delays a write.
	callTimeout = 5 * time.Second
	// lameDuck is how long a stopping replica still answers, while the API
	// server learns that it has left the Service.
	lameDuck = 2 * time.Second
)

// CachedObjects limits the manager's cache to the webhook's Secret and
// configurations, which are all that the controller may read of their kinds.
func CachedObjects() map[client.Object]cache.ByObject {
	named := func(name string) cache.ByObject {
		return cache.ByObject{Field: fields.OneTermEqualSelector("metadata.name", name)}
	}
	return map[client.Object]cache.ByObject{
		&corev1.Secret{}: named(names.WebhookService),
		&admissionregistrationv1.ValidatingWebhookConfiguration{}: named(names.Webhooks),
		&admissionregistrationv1.MutatingWebhookConfiguration{}:   named(names.Webhooks),
	}
}

// Server serves the webhooks with the certificate that the Secret holds.
type Server struct {
	handler     http.Handler
	certificate atomic.Pointer[tls.Certificate]
	certified   chan struct{} // closed by the first certificate
}

// Setup has the leader keep the certificate and the configurations, and every
// replica follow the Secret.
func Setup(ctx context.Context, mgr manager.Manager, besideMCO bool) (*Server, error) {
	// Not from the cache: kubectl sends a directory's files faster than a cache follows.
	v := validator{read: catalog.New(mgr.GetAPIReader(), besideMCO).Read, besideMCO: besideMCO}
	mux := http.NewServeMux()
	mux.Handle("POST "+validatePath, &admission.Webhook{Handler: v})
	mux.Handle("POST "+mutatePath, &admission.Webhook{Handler: admission.HandlerFunc(stamp)})
	mux.Handle("POST "+deletePath, &admission.Webhook{Handler: &deletionNoter{reader: mgr.GetAPIReader(), writer: mgr.GetClient()}})
	// From the cache: a Node's creation must not wait for another request.
	pools := func(ctx context.Context) ([]resource.Pool, error) { return catalog.Pools(ctx, mgr.GetCache()) }
	// A panic that is recovered would be answered with a refusal.
	mux.Handle("POST "+nodePath, &admission.Webhook{Handler: nodeTainter{pools: pools, besideMCO: besideMCO}, RecoverPanic: new(false)})
	s := &Server{handler: mux, certified: make(chan struct{})}

	secrets, err := mgr.GetCache().GetInformer(ctx, &corev1.Secret{})
	if err == nil {
		_, err = secrets.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc: s.load, UpdateFunc: func(_, object any) { s.load(object) },
		})
	}
	if err != nil {
		return nil, fmt.Errorf("watching Secret %s: %w", names.WebhookService, err)
	}
	return s, setUpKeeper(mgr, besideMCO)
}

// load leaves the last good certificate in service if the Secret is damaged.
func (s *Server) load(object any) {
	secret, ok := object.(*corev1.Secret)
	if !ok {
		return
	}
	p := readPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if p != nil && s.certificate.Swap(&p.Certificate) == nil {
		close(s.certified)
	}
}

// AwaitCertificate reports whether the Server got a certificate before ctx ended.
func (s *Server) AwaitCertificate(ctx context.Context) bool {
	select {
	case <-s.certified:
		return true
	case <-ctx.Done():
		return false
	}
}

// Serve returns a little after ctx has ended.
func (s *Server) Serve(ctx context.Context, address string) error {
	server := &http.Server{
		Addr:         address,
		Handler:      closingAfter(ctx, s.handler),
		ReadTimeout:  callTimeout,
		WriteTimeout: 2 * callTimeout,
		IdleTimeout:  2 * time.Minute, // longer than the API server keeps a connection
		Protocols:    new(http.Protocols),
		TLSConfig: &tls.Config{
			MinVersion: tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
				if certificate := s.certificate.Load(); certificate != nil {
					return certificate, nil
				}
				return nil, errors.New("the leader has not issued a certificate yet")
			},
		},
	}
	server.Protocols.SetHTTP1(true) // any pod can connect, and HTTP/2 would let it flood the server with streams

	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServeTLS("", "") }()
	select {
	case err := <-failed:
		return fmt.Errorf("serving the webhooks: %w", err)
	case <-ctx.Done():
	}
	time.Sleep(lameDuck)
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	if server.Shutdown(grace) != nil {
		return server.Close()
	}
	return nil
}

// closingAfter ends each connection with its next answer once ctx has ended. The
// API server picks a replica only when it connects. Left on one that is stopping,
// it could send a request just as the connection closes, and admit it unchecked.
func closingAfter(ctx context.Context, handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if ctx.Err() != nil {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	})
}
