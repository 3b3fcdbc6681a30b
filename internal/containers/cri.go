package containers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lintel/lintel/sensor"
)

// Distributions' own runtimes come first: Docker's containerd may run beside them, with CRI off.
var usualCRISockets = []string{
	"/run/k3s/containerd/containerd.sock",
	"/run/k0s/containerd.sock",
	"/var/snap/microk8s/common/run/containerd.sock",
	"/run/crio/crio.sock",
	"/run/cri-dockerd.sock",
	"/run/containerd/containerd.sock",
}

const (
	criTimeout = 3 * time.Second
	// criRest keeps a hung runtime from delaying every record.
	criRest = 30 * time.Second
)

var errNoCRI = errors.New("no CRI runtime answers")

type criClient struct {
	sockets []string

	mutex     sync.Mutex
	restUntil time.Time
}

// call tries each socket that exists. Calls are rare, so no connection is kept.
func (c *criClient) call(do func(context.Context, cri.RuntimeServiceClient) error) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if time.Now().Before(c.restUntil) {
		return errNoCRI
	}
	for _, socket := range c.sockets {
		if !isSocket(socket) {
			continue
		}
		conn, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(context.Background(), criTimeout)
		err = do(ctx, cri.NewRuntimeServiceClient(conn))
		cancel()
		_ = conn.Close()
		switch status.Code(err) {
		case codes.Unavailable, codes.Unimplemented:
			continue
		case codes.DeadlineExceeded:
			c.restUntil = time.Now().Add(criRest)
		}
		return err
	}
	return errNoCRI
}

// describe returns only the id for a container that the runtime does not have, such as one of Docker's.
func (c *criClient) describe(id string) (sensor.Workload, error) {
	workload := sensor.Workload{ID: id}
	err := c.call(func(ctx context.Context, runtime cri.RuntimeServiceClient) error {
		found, err := list(ctx, runtime, &cri.ContainerFilter{Id: id}, func(string) bool { return true })
		if len(found) > 0 {
			workload = found[0].Workload
		}
		return err
	})
	return workload, err
}

// discover adds the running containers that nobody announced.
func (t *Tracker) discover() {
	var found []Announcement
	err := t.cri.call(func(ctx context.Context, runtime cri.RuntimeServiceClient) (err error) {
		running := &cri.ContainerFilter{State: &cri.ContainerStateValue{State: cri.ContainerState_CONTAINER_RUNNING}}
		found, err = list(ctx, runtime, running, func(id string) bool { return !t.knows(id) })
		return err
	})
	if err != nil && !errors.Is(err, errNoCRI) {
		t.options.Log.Warn("could not list containers through CRI", "error", err)
	}
	t.addRunning(found)
}

func (t *Tracker) addRunning(running []Announcement) {
	for _, a := range running {
		_, seen := t.names.get(a.ID)
		if err := t.add(a); err != nil && !seen {
			t.options.Log.Warn("no container rule applies to a container", "container", a.ID, "error", err)
		}
	}
}

func list(ctx context.Context, runtime cri.RuntimeServiceClient, filter *cri.ContainerFilter, wanted func(id string) bool) ([]Announcement, error) {
	response, err := runtime.ListContainers(ctx, &cri.ListContainersRequest{Filter: filter})
	if err != nil {
		return nil, err
	}
	var found []Announcement
	for _, c := range response.GetContainers() {
		if !wanted(c.GetId()) {
			continue
		}
		a, err := inspect(ctx, runtime, c)
		if status.Code(err) == codes.NotFound {
			continue
		}
		if err != nil {
			return found, err
		}
		found = append(found, a)
	}
	return found, nil
}

func inspect(ctx context.Context, runtime cri.RuntimeServiceClient, c *cri.Container) (Announcement, error) {
	details, err := runtime.ContainerStatus(ctx, &cri.ContainerStatusRequest{ContainerId: c.GetId(), Verbose: true})
	if err != nil {
		return Announcement{}, err
	}
	sandbox, err := runtime.PodSandboxStatus(ctx, &cri.PodSandboxStatusRequest{PodSandboxId: c.GetPodSandboxId()})
	if err != nil {
		return Announcement{}, err
	}
	// CRI has no field for the process, but containerd and CRI-O both put it here.
	var info struct {
		PID         int
		RuntimeSpec struct{ Annotations map[string]string }
	}
	_ = json.Unmarshal([]byte(details.GetInfo()["info"]), &info)
	pod := sandbox.GetStatus().GetMetadata()
	return Announcement{
		Workload: sensor.Workload{
			ID: c.GetId(), Name: c.GetMetadata().GetName(),
			Image:     cmp.Or(first(info.RuntimeSpec.Annotations, imageKeys), details.GetStatus().GetImage().GetImage()),
			Namespace: pod.GetNamespace(), Pod: pod.GetName(), PodUID: pod.GetUid(),
		},
		Labels: mergeLabels(sandbox.GetStatus().GetLabels(), c.GetLabels()),
		PID:    info.PID,
	}, nil
}
