package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file stores a versioned JSON document in a ConfigMap: a record, a pin or a history.

const version = 1

// ErrNewer marks a document that a later release wrote.
var ErrNewer = errors.New("written by a newer release")

// Format opens each document that the product keeps in a ConfigMap.
type Format struct {
	Version int `json:"version"`
}

// Current is the Format that this release writes.
var Current = Format{version}

// Decode reads the document under a key of a ConfigMap. T embeds [Format].
func Decode[T any](cm *corev1.ConfigMap, key string) (document T, err error) {
	var format Format
	data := []byte(cm.Data[key])
	switch err = json.Unmarshal(data, &format); {
	case err != nil:
	case format.Version > version:
		err = fmt.Errorf("%w: its format version is %d, and this one reads %d", ErrNewer, format.Version, version)
	case format.Version < 1:
		err = errors.New("it has no format version")
	default:
		err = json.Unmarshal(data, &document)
	}
	if err != nil {
		return *new(T), fmt.Errorf("reading %s of ConfigMap %s: %w", key, cm.Name, err)
	}
	return document, nil
}

// Encode replaces a ConfigMap's data with one document.
func Encode[T any](cm *corev1.ConfigMap, key string, document T) error {
	data, err := json.Marshal(document)
	if err != nil {
		return fmt.Errorf("encoding ConfigMap %s: %w", cm.Name, err)
	}
	cm.Data = map[string]string{key: string(data)}
	return nil
}

// Writer is the part of a client that writes the namespace's ConfigMaps.
type Writer interface {
	Create(context.Context, *corev1.ConfigMap, metav1.CreateOptions) (*corev1.ConfigMap, error)
	Update(context.Context, *corev1.ConfigMap, metav1.UpdateOptions) (*corev1.ConfigMap, error)
}

// Put stores a ConfigMap, on condition of its resource version. With none, it must not exist yet.
func Put(ctx context.Context, w Writer, cm *corev1.ConfigMap) (stored *corev1.ConfigMap, err error) {
	if cm.ResourceVersion == "" {
		stored, err = w.Create(ctx, cm, metav1.CreateOptions{})
	} else {
		stored, err = w.Update(ctx, cm, metav1.UpdateOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("writing ConfigMap %s: %w", cm.Name, err)
	}
	return stored, nil
}

// Overtaken reports whether [Put] has failed only because somebody else wrote first.
func Overtaken(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
