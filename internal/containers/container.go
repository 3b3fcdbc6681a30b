package containers

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"

	"github.com/lintel/lintel/policy"
)

var errEnded = errors.New("the container has ended")

// container is one run of a container. Docker and Podman start another under the same id.
type container struct {
	identity identity
	// known is the merged identity.
	known          Announcement
	pid            int
	started        uint64
	late           bool
	cgroup         cgroup
	view           *view
	mountNamespace uint32
	// lacksLabels is set until Podman has been asked for them.
	lacksLabels atomic.Bool
	// isAdmitted belongs to the publisher.
	isAdmitted bool
	id         string
}

// keyOf keeps a user from taking the place of another's container by using its id.
func keyOf(id string, group cgroup) string {
	if group.owner == 0 {
		return id
	}
	return fmt.Sprint(id, "@", group.owner)
}

func (c *container) key() string { return keyOf(c.id, c.cgroup) }

func open(hostRoot string, a Announcement) (*container, error) {
	started, err := startTime(a.PID)
	if err != nil {
		return nil, fmt.Errorf("the container's process is not visible, which needs the host's PID namespace: %w", err)
	}
	if cmp.Or(a.Started, started) != started {
		return nil, errEnded
	}
	c := &container{identity: identity{}, id: a.ID, pid: a.PID, started: started, late: a.Late}
	c.lacksLabels.Store(true)
	if c.mountNamespace, err = mountNamespace(a.PID); err != nil {
		return nil, err
	}
	if c.cgroup, err = findCgroup(hostRoot, a.PID, a.ID); err != nil {
		return nil, err
	}
	if c.view, err = openView(hostRoot, a.PID, a); err == nil {
		return c, nil
	}
	// The first thread may have ended, or have left part of the container out of its sight.
	for _, thread := range c.cgroup.threads() {
		if namespace, _ := mountNamespaceOfThread(thread); namespace == c.mountNamespace {
			if c.view, _ = openView(hostRoot, thread, a); c.view != nil {
				return c, nil
			}
		}
	}
	return nil, err
}

// hear reports whether it is news to the policy.
func (c *container) hear(a Announcement) (changed bool) {
	before := c.known
	c.known = c.identity.hear(a)
	c.known.ID, c.known.PID, c.known.Started, c.known.Late, c.known.RootFS = c.id, c.pid, c.started, c.late, ""
	return before.PID == 0 || !reflect.DeepEqual(before.container(), c.known.container())
}

func (c *container) forPolicy() policy.Container {
	described := c.known.container()
	described.ID, described.Cgroup, described.Owner = c.key(), c.cgroup.id, c.cgroup.owner
	described.Files, described.MountNamespace = c.view, c.mountNamespace
	return described
}

func (c *container) isRunning() bool {
	started, err := startTime(c.pid)
	return err == nil && started == c.started
}
