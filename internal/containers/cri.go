package containers

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lintel/lintel/sensor"
)

var usualCRISockets = []string{
	"/run/k3s/containerd/containerd.sock",
	"/run/k0s/containerd.sock",
	"/var/snap/microk8s/common/run/containerd.sock",
	"/run/crio/crio.sock",
	"/run/cri-dockerd.sock",
	"/run/containerd/containerd.sock",
}

const criTimeout = 10 * time.Second

var errUnknownToCRI = errors.New("no runtime of pods knows it")

// askCRI asks every runtime that the host has, since several may run side by side.
func (t *Tracker) askCRI(ctx context.Context, id string) (Announcement, error) {
	var failures error
	for _, socket := range sockets(t.options.CRISocket, usualCRISockets...) {
		a, err := t.askRuntime(ctx, socket, id)
		switch code := status.Code(err); {
		case err == nil:
			return a, nil
		// Docker's containerd has no CRI.
		case code != codes.NotFound && code != codes.Unimplemented && code != codes.Unavailable:
			failures = errors.Join(failures, err)
		}
	}
	if failures == nil {
		failures = errUnknownToCRI
	}
	return Announcement{}, failures
}

func (t *Tracker) askRuntime(ctx context.Context, socket, id string) (Announcement, error) {
	if !t.options.exists(socket) {
		return Announcement{}, status.Error(codes.Unavailable, socket)
	}
	conn, err := grpc.NewClient("passthrough:///localhost", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return t.options.dial(ctx, socket) }))
	if err != nil {
		return Announcement{}, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, criTimeout)
	defer cancel()
	runtime := cri.NewRuntimeServiceClient(conn)
	listed, err := runtime.ListContainers(ctx, &cri.ListContainersRequest{Filter: &cri.ContainerFilter{Id: id}})
	if err != nil {
		return Announcement{}, err
	}
	if len(listed.GetContainers()) == 0 {
		return Announcement{}, status.Error(codes.NotFound, id)
	}
	version, err := runtime.Version(ctx, &cri.VersionRequest{})
	if err != nil {
		return Announcement{}, err
	}
	a, err := inspectInPod(ctx, runtime, listed.GetContainers()[0])
	a.Engine = version.GetRuntimeName()
	t.links.set(a.Engine, viaCRI, err)
	return a, err
}

func inspectInPod(ctx context.Context, runtime cri.RuntimeServiceClient, c *cri.Container) (Announcement, error) {
	details, err := runtime.ContainerStatus(ctx, &cri.ContainerStatusRequest{ContainerId: c.GetId(), Verbose: true})
	if err != nil {
		return Announcement{}, err
	}
	sandbox, err := runtime.PodSandboxStatus(ctx, &cri.PodSandboxStatusRequest{PodSandboxId: c.GetPodSandboxId()})
	if err != nil {
		return Announcement{}, err
	}
	var info struct {
		RuntimeSpec struct{ Annotations map[string]string }
	}
	_ = json.Unmarshal([]byte(details.GetInfo()["info"]), &info)
	pod := sandbox.GetStatus().GetMetadata()
	a := Announcement{
		Workload: sensor.Workload{ID: c.GetId(), Name: c.GetMetadata().GetName(), Namespace: pod.GetNamespace(), Pod: pod.GetName(), PodUID: pod.GetUid()},
		Labels:   c.GetLabels(), PodLabels: sandbox.GetStatus().GetLabels(), Source: viaCRI,
	}
	a.Image, a.ImageAliases = imageOf(info.RuntimeSpec.Annotations, details.GetStatus().GetImage().GetImage(), details.GetStatus().GetImageRef())
	return a, nil
}
