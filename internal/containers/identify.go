package containers

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lintel/lintel/sensor"
)

// errIgnored is for a pod's sandbox, and for a container of an engine that the settings turn off.
var errIgnored = errors.New("no selector applies to it")

// identify learns who the container in a cgroup is. It asks Podman for labels only if wantsLabels says so.
func (t *Tracker) identify(ctx context.Context, group cgroup, pid int, wantsLabels func(Announcement) bool) (Announcement, error) {
	a, err := t.readBundle(group, pid)
	if errors.Is(err, errNoBundle) {
		// The runtime has left, as after "runc run --detach", or its shim has been replaced.
		if a, err = t.askCRI(ctx, group.containerID()); errors.Is(err, errUnknownToCRI) || group.owner != 0 {
			a, err = Announcement{Workload: sensor.Workload{ID: group.containerID(), Name: group.containerID()}, Engine: bareRuntime}, nil
		}
		a.PID = pid
		return a, err
	}
	switch {
	case err != nil:
		return a, err
	case a.isSandbox(), a.Engine == docker && t.options.DockerSocket == Off, a.Engine == podman && t.options.PodmanSocket == Off:
		return a, errIgnored
	case a.Unnamed != "":
		return a, errors.New(a.Unnamed)
	case a.Engine == podman && wantsLabels(a):
		labels, err := t.podmanLabels(ctx, group, pid)
		if err != nil {
			return a, err
		}
		a.Labels = mergeLabels(labels, a.Labels)
	case a.Engine == podman:
		a.LacksLabels = true
	case group.owner != 0:
	case a.Engine == containerd || a.Engine == crio || a.isKubeletsUnderDocker():
		return t.identifyInPod(ctx, a)
	}
	return a, nil
}

func (t *Tracker) readBundle(group cgroup, pid int) (a Announcement, err error) {
	b, err := bundleOf(group, pid)
	if err != nil {
		return a, err
	}
	read := func() { a, err = b.describe(nil) }
	if group.owner == 0 {
		t.options.Gate.Exempt(read)
	} else {
		read()
	}
	a.Source, a.PID, a.RootFS = viaBundle, pid, ""
	return a, err
}

// identifyInPod asks the runtime, since a bundle lacks the pod's labels, and may have any annotation that the pod likes.
func (t *Tracker) identifyInPod(ctx context.Context, inBundle Announcement) (Announcement, error) {
	if t.options.CRISocket == Off && t.options.NRISocket == Off {
		return inBundle, errIgnored
	}
	a, err := t.askCRI(ctx, inBundle.ID)
	if errors.Is(err, errUnknownToCRI) {
		err = fmt.Errorf("no socket of %s knows it; set cri_socket", inBundle.Engine)
	}
	if err != nil {
		return inBundle, err
	}
	a.PID, a.ImageAliases = inBundle.PID, slices.Concat(a.ImageAliases, inBundle.ImageAliases)
	return a, nil
}

// turnsOnLabels reports whether a container's labels can decide if the policy selects it.
func (t *Tracker) turnsOnLabels(a Announcement) bool {
	return slices.ContainsFunc(selectors(t.policy.Load()), func(s selector) bool {
		a.Labels = s.Labels
		return len(s.Labels) > 0 && s.Matches(a.container())
	})
}
