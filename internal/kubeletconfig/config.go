package kubeletconfig

import (
	"fmt"

	kjson "k8s.io/apimachinery/pkg/util/json"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
)

// Config is a complete configuration as kubelet would run it: its files, defaults
// and flags. It does not change, and marshals to and from JSON.
type Config struct {
	fields object
	typed  *kubeletv1beta1.KubeletConfiguration
}

func newConfig(fields object) (Config, error) {
	c := Config{fields: fields, typed: &kubeletv1beta1.KubeletConfiguration{}}
	// Kubernetes' decoder is case-sensitive, as kubelet is.
	if err := kjson.Unmarshal([]byte(valueOf(fields)), c.typed); err != nil {
		return Config{}, fmt.Errorf("reading kubelet's config: %w", err)
	}
	return c, nil
}

// Typed returns the fields that this release knows. It is shared: do not change it.
func (c Config) Typed() *kubeletv1beta1.KubeletConfiguration {
	if c.typed == nil {
		return &kubeletv1beta1.KubeletConfiguration{}
	}
	return c.typed
}

// MarshalJSON returns every field, known or not.
func (c Config) MarshalJSON() ([]byte, error) { return valueOf(c.fields).MarshalJSON() }

// UnmarshalJSON reads what MarshalJSON wrote, or the config in kubelet's configz.
// It fills in no defaults.
func (c *Config) UnmarshalJSON(data []byte) error {
	fields, err := decodeObject(data)
	if err == nil {
		*c, err = newConfig(pruned(withoutType(fields)))
	}
	return err
}

func withoutType(fields object) object {
	return patched(fields, object{"apiVersion": nil, "kind": nil})
}
