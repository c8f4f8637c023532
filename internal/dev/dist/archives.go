package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing/fstest"
	"time"
)

// packedAt is the time of every archived file, so that equal programs produce equal
// archives. Zip has no earlier one.
var packedAt = time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC)

// writePlugins packs the plugin and the licence for each platform.
func (r release) writePlugins() error {
	licence, err := os.ReadFile(filepath.Join(r.source, "LICENSE"))
	if err != nil {
		return err
	}
	for _, platform := range r.platforms {
		name, suffix, pack := "kubectl-kubelet", ".tar.gz", packTar
		if strings.HasPrefix(platform, "windows/") {
			name, suffix, pack = "kubectl-kubelet.exe", ".zip", packZip
		}
		dir := r.programsFor(platform)
		program, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		content := fstest.MapFS{
			name:      {Data: program, Mode: 0o755, ModTime: packedAt},
			"LICENSE": {Data: licence, Mode: 0o644, ModTime: packedAt},
		}
		if suffix != ".zip" { // kubectl completes a plugin's arguments through a program of this name
			content["kubectl_complete-kubelet"] = &fstest.MapFile{Data: []byte(name), Mode: fs.ModeSymlink | 0o777, ModTime: packedAt}
		}
		var archive bytes.Buffer
		if err := pack(&archive, content); err != nil {
			return fmt.Errorf("packing the plugin for %s: %w", platform, err)
		}
		if err := r.put("kubectl-kubelet-"+filepath.Base(dir)+suffix, archive.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

func packTar(w io.Writer, content fs.FS) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	return errors.Join(archive.AddFS(content), archive.Close(), compressed.Close())
}

func packZip(w io.Writer, content fs.FS) error {
	archive := zip.NewWriter(w)
	return errors.Join(archive.AddFS(content), archive.Close())
}

// writeChecksums covers every file of the release, in the format of sha256sum.
func (r release) writeChecksums() error {
	const name = "SHA256SUMS"
	var sums []byte
	out := os.DirFS(r.out)
	err := fs.WalkDir(out, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || path == name {
			return err
		}
		content, err := fs.ReadFile(out, path)
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(content), path)
		return err
	})
	if err != nil {
		return fmt.Errorf("summing %s: %w", r.out, err)
	}
	return r.put(name, sums)
}
