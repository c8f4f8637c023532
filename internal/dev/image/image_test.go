package image

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

func shell(t *testing.T, modified time.Time) Spec {
	t.Helper()
	program := filepath.Join(t.TempDir(), "busybox")
	if err := os.WriteFile(program, []byte("program"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Chtimes(program, modified, modified); err != nil {
		t.Fatal(err)
	}
	return Spec{Arch: "amd64", Programs: map[string]string{"/usr/bin/busybox": program}, Links: map[string]string{"/usr/bin/sh": "busybox"}}
}

func TestAnyUserCanRunTheImagesPrograms(t *testing.T) {
	img, err := shell(t, time.Now()).Build()
	if err != nil {
		t.Fatal(err)
	}
	content := mutate.Extract(img)
	defer content.Close()
	var got []string
	for entries := tar.NewReader(content); ; {
		header, err := entries.Next()
		if err != nil {
			break
		}
		got = append(got, fmt.Sprint(header.FileInfo().Mode(), " ", header.Name))
	}
	want := []string{"drwxr-xr-x usr", "drwxr-xr-x usr/bin", "-rwxr-xr-x usr/bin/busybox", "Lrwxrwxrwx usr/bin/sh"}
	if !slices.Equal(got, want) {
		t.Errorf("the image holds %q, want %q", got, want)
	}
}

func TestEqualProgramsGiveEqualArchives(t *testing.T) {
	archive := func(spec Spec) []byte {
		file := filepath.Join(t.TempDir(), "image.tar")
		if err := WriteArchive(file, Name, spec); err != nil {
			t.Fatal(err)
		}
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		return content
	}
	if !bytes.Equal(archive(shell(t, time.Now())), archive(shell(t, time.Unix(1, 0)))) {
		t.Error("the archive depends on where or when its programs were built")
	}
}

func TestAMissingProgramIsNamed(t *testing.T) {
	if _, err := Product(t.TempDir(), "arm64", "v1").Build(); err == nil || !strings.Contains(err.Error(), "kubelet-agent: no such file") {
		t.Errorf("got %v", err)
	}
}
