package healthz

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestAComplaintIsAnAnswerAndARefusalIsNotSilence(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/unhealthy" {
			http.Error(w, "[-]syncloop failed", http.StatusInternalServerError)
		}
	}))
	if err := Ask(t.Context(), server.URL); err != nil {
		t.Error(err)
	}
	if err := Ask(t.Context(), server.URL+"/unhealthy"); err == nil || !strings.Contains(err.Error(), "syncloop") || !Answered(err) || Silent(err) {
		t.Errorf("a complaint gives %v", err)
	}
	server.Close()
	if err := Ask(t.Context(), server.URL); Answered(err) || Silent(err) {
		t.Errorf("a closed port gives %v", err)
	}
}

func TestAQuestionThatIsTakenAndNotAnsweredIsSilence(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer server.Close()
	defer func(timeout time.Duration) { transport.ResponseHeaderTimeout = timeout }(transport.ResponseHeaderTimeout)
	transport.ResponseHeaderTimeout = time.Millisecond
	if err := Ask(t.Context(), server.URL); Answered(err) || !Silent(err) {
		t.Errorf("got %v", err)
	}
}
