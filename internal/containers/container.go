package containers

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/sensor"
)

// Announcement is what a runtime says of a container.
type Announcement struct {
	sensor.Workload
	Labels map[string]string
	// PID is the container's first process, and Started is when that began, which tells it from a later one.
	PID     int
	Started uint64
	// RootFS is the container's root as that process sees it, if it has yet to make it its own.
	RootFS string
}

func (a Announcement) container() policy.Container {
	return policy.Container{ID: a.ID, Namespace: a.Namespace, Pod: a.Pod, Name: a.Name, Image: a.Image, Labels: a.Labels}
}

type container struct {
	policy.Container
	announced Announcement
	cgroup    cgroup
	view      *view
}

func open(hostRoot string, a Announcement) (*container, error) {
	started, err := startTime(a.PID)
	if err != nil {
		return nil, fmt.Errorf("the container's process is not visible, which needs the host's PID namespace: %w", err)
	}
	if cmp.Or(a.Started, started) != started {
		return nil, errors.New("the container has ended")
	}
	c := &container{Container: a.container(), announced: a}
	if c.cgroup, err = findCgroup(hostRoot, a.PID, a.ID); err != nil {
		return nil, err
	}
	if c.view, err = openView(a.PID, a.RootFS); err != nil {
		return nil, err
	}
	c.Cgroup, c.Files = c.cgroup.id, c.view
	c.announced.Started, c.announced.RootFS = started, ""
	return c, nil
}

// mergeLabels lets the pod's labels win, since those are the ones that cluster policy governs.
func mergeLabels(pod, container map[string]string) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, container)
	maps.Copy(labels, pod)
	return labels
}

func (o Options) sockets(setting string, usual []string) (paths []string) {
	switch setting {
	case Off:
		return nil
	case "":
	default:
		usual = []string{setting}
	}
	for _, path := range usual {
		paths = append(paths, filepath.Join(o.HostRoot, path))
	}
	return paths
}

func isSocket(path string) bool {
	status, err := os.Stat(path)
	return err == nil && status.Mode().Type() == os.ModeSocket
}
