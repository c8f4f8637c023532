package lab

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
)

// downloads names the directories in which two projects publish their releases.
type downloads struct{ kubernetes, etcd string }

var official = downloads{"https://dl.k8s.io/release", "https://github.com/etcd-io/etcd/releases/download"}

const etcdVersion = "v3.5.21"

// fetch checks each download against the checksum that is published beside it.
func (d downloads) fetch(ctx context.Context, version, dir string) error {
	for _, program := range kubernetesPrograms {
		url := fmt.Sprintf("%s/v%s/bin/linux/%s/%s", d.kubernetes, version, runtime.GOARCH, program)
		data, err := downloadChecked(ctx, url, url+".sha256")
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, program), data, 0o755); err != nil {
			return err
		}
	}
	release := d.etcd + "/" + etcdVersion
	archive, err := downloadChecked(ctx, fmt.Sprintf("%s/etcd-%s-linux-%s.tar.gz", release, etcdVersion, runtime.GOARCH), release+"/SHA256SUMS")
	if err != nil {
		return err
	}
	etcd, err := extract(archive, "etcd")
	if err != nil {
		return fmt.Errorf("looking for etcd in its archive: %w", err)
	}
	return os.WriteFile(filepath.Join(dir, "etcd"), etcd, 0o755)
}

// downloadChecked takes its checksum from a file that holds just that, or from
// the output of sha256sum.
func downloadChecked(ctx context.Context, url, sumsURL string) ([]byte, error) {
	sums, err := download(ctx, sumsURL)
	if err != nil {
		return nil, err
	}
	data, err := download(ctx, url)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(data)
	got := hex.EncodeToString(sum[:])
	for line := range strings.Lines(string(sums)) {
		fields := strings.Fields(line)
		if len(fields) == 1 || len(fields) == 2 && strings.TrimPrefix(fields[1], "*") == path.Base(url) {
			if fields[0] != got {
				return nil, fmt.Errorf("%s has the checksum %s, but %s was published", url, got, fields[0])
			}
			return data, nil
		}
	}
	return nil, fmt.Errorf("%s has no checksum for %s", sumsURL, path.Base(url))
}

func download(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("downloading %s: %s", url, response.Status)
	}
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, fmt.Errorf("downloading %s: %w", url, err)
	}
	return data, nil
}

func extract(archive []byte, name string) ([]byte, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	for entries := tar.NewReader(unzipped); ; {
		header, err := entries.Next()
		if err != nil {
			return nil, err
		}
		if header.Typeflag == tar.TypeReg && path.Base(header.Name) == name {
			return io.ReadAll(entries)
		}
	}
}
