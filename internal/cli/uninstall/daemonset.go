// Package uninstall ends enforcement on every node of a Helm release. A Job, which Helm runs before it deletes anything,
// rolls the DaemonSet out once more, with pods that unload in place of the sensors. Nothing else that ends a pod unloads.
//
// It is in layer 7, for commands alone. It may import internal/cli, telemetry and the layers beneath.
package uninstall

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/lintel/lintel/internal/kubeapi"
)

// unloadPatch replaces all pods at once. They need no policy, whose ConfigMap may be gone already.
const unloadPatch = `{"spec": {
	"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "100%"}},
	"template": {"spec": {
		"containers": [{"name": "lintel", "args": ["uninstall", "node"]}],
		"volumes": [{"name": "policy", "configMap": {"optional": true}}]
	}}
}}`

type daemonSet struct {
	Metadata struct {
		Generation  int64
		Annotations map[string]string
	}
	Status struct {
		ObservedGeneration                                          int64
		DesiredNumberScheduled, UpdatedNumberScheduled, NumberReady int
	}
}

// unloaded holds once every pod is a new one and ready, which it is only after its node has unloaded.
func (d daemonSet) unloaded() bool {
	s := d.Status
	allNew := s.ObservedGeneration >= d.Metadata.Generation && s.UpdatedNumberScheduled == s.DesiredNumberScheduled
	return allNew && s.NumberReady == s.DesiredNumberScheduled
}

// DaemonSet returns once every node that it runs on has unloaded. It must run in a pod of the same cluster.
func DaemonSet(ctx context.Context, namespace, name string, log *slog.Logger) error {
	server, err := kubeapi.InCluster()
	if err != nil {
		return fmt.Errorf(`this runs in a pod, for "helm uninstall": %w`, err)
	}
	path := fmt.Sprintf("/apis/apps/v1/namespaces/%s/daemonsets/%s", namespace, name)
	patched, logged := false, ""
	for {
		var set daemonSet
		err := server.Call(ctx, http.MethodGet, path, "", &set)
		switch {
		case errors.Is(err, kubeapi.ErrNotFound):
			log.Warn("the DaemonSet is gone, so no node can be unloaded")
			return nil
		case err != nil:
		case set.Metadata.Annotations["meta.helm.sh/release-name"] == "":
			return errors.New("the DaemonSet was not installed by Helm, so this is no uninstall, and enforcement stays")
		case !patched:
			err = server.Call(ctx, http.MethodPatch, path, unloadPatch, &set)
			patched = err == nil
		case set.unloaded():
			log.Info("enforcement is removed", "nodes", set.Status.DesiredNumberScheduled)
			return nil
		default:
			err = fmt.Errorf("of %d nodes, %d have a new pod and %d a ready one",
				set.Status.DesiredNumberScheduled, set.Status.UpdatedNumberScheduled, set.Status.NumberReady)
		}
		if err != nil && err.Error() != logged {
			logged = err.Error()
			log.Info("waiting", "reason", logged)
		}
		// Even a refusal is tried again, since the Job's rights are new and may not have reached every API server.
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			advice := fmt.Sprintf(`"kubectl -n %s get pods -o wide" shows which nodes may still enforce`, namespace)
			return fmt.Errorf("%w; %s", errors.Join(context.Cause(ctx), err), advice)
		}
	}
}
