package containers

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/lintel/lintel/sensor"
)

// The annotations in which containerd, CRI-O and nerdctl name a container.
var (
	nameKeys      = []string{"io.kubernetes.cri.container-name", "io.kubernetes.container.name", "nerdctl/name"}
	imageKeys     = []string{"io.kubernetes.cri.image-name", "io.kubernetes.cri-o.ImageName"}
	namespaceKeys = []string{"io.kubernetes.cri.sandbox-namespace", "io.kubernetes.pod.namespace"}
	podKeys       = []string{"io.kubernetes.cri.sandbox-name", "io.kubernetes.pod.name"}
	podUIDKeys    = []string{"io.kubernetes.cri.sandbox-uid", "io.kubernetes.pod.uid"}
)

func first(annotations map[string]string, keys []string) (value string) {
	for _, key := range keys {
		value = cmp.Or(value, annotations[key])
	}
	return value
}

// FromOCIState reads what a runtime gives a createRuntime hook. The annotations serve as labels.
func FromOCIState(input io.Reader) (Announcement, error) {
	var state specs.State
	if err := json.NewDecoder(input).Decode(&state); err != nil {
		return Announcement{}, fmt.Errorf("standard input is not an OCI container state: %w", err)
	}
	if state.ID == "" || state.Pid <= 0 || state.Bundle == "" {
		return Announcement{}, errors.New("the container state needs an id, a pid and a bundle; run the hook at the createRuntime stage")
	}
	var spec specs.Spec
	path := filepath.Join(state.Bundle, "config.json")
	config, err := os.ReadFile(path)
	if err != nil {
		return Announcement{}, err
	}
	if err := json.Unmarshal(config, &spec); err != nil {
		return Announcement{}, fmt.Errorf("%s: %w", path, err)
	}
	if spec.Root == nil {
		return Announcement{}, fmt.Errorf("%s names no root", path)
	}
	labels := mergeLabels(state.Annotations, spec.Annotations)
	a := Announcement{
		Workload: sensor.Workload{
			ID: state.ID, Name: cmp.Or(first(labels, nameKeys), state.ID), Image: first(labels, imageKeys),
			Namespace: first(labels, namespaceKeys), Pod: first(labels, podKeys), PodUID: first(labels, podUIDKeys),
		},
		Labels: labels, PID: state.Pid, RootFS: spec.Root.Path,
	}
	if !filepath.IsAbs(a.RootFS) {
		a.RootFS = filepath.Join(state.Bundle, a.RootFS)
	}
	a.Started, err = startTime(a.PID)
	return a, err
}
