package lab

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/kubelet-agent/kubelet-agent/files"
)

func cacheDir() string { return cmp.Or(os.Getenv("LAB_CACHE"), "/var/cache/kubelet-agent-lab") }

func lockCache() (unlock func(), err error) {
	if err := os.MkdirAll(cacheDir(), 0o755); err != nil {
		return nil, err
	}
	return files.Lock(cacheDir())
}

// cached calls fill to create dir, unless it exists. The directory appears
// complete or not at all, and labs that start together make it once.
func cached(dir string, fill func(dir string) error) error {
	exists := func() bool { _, err := os.Stat(dir); return err == nil }
	if exists() {
		return nil
	}
	unlock, err := lockCache()
	if err != nil {
		return err
	}
	defer unlock()
	if exists() {
		return nil
	}
	partial := filepath.Join(cacheDir(), "partial")
	if err := errors.Join(os.RemoveAll(partial), os.Mkdir(partial, 0o755)); err != nil {
		return err
	}
	if err := fill(partial); err != nil {
		return errors.Join(err, os.RemoveAll(partial))
	}
	return os.Rename(partial, dir)
}

// cacheEntry names a directory of the cache after the recipe that fills it, so
// that checkouts of any age can share a cache.
func cacheEntry(name, recipe string) string {
	sum := sha256.Sum256([]byte(recipe))
	return filepath.Join(cacheDir(), fmt.Sprintf("%s-%x", name, sum[:4]))
}
