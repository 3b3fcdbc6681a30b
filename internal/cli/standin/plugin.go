package standin

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"

	"github.com/lintel/lintel/internal/lastrun"
	"github.com/lintel/lintel/internal/settings"
	"github.com/lintel/lintel/sensor"
)

// lingerTime keeps the plugin until the runtime has started, since some fail with a plugin that leaves earlier.
const lingerTime = 30 * time.Second

// IsLaunched reports whether a runtime has started this program as its plugin.
func IsLaunched() bool { return os.Getenv(api.PluginSocketEnvVar) != "" && len(os.Args) == 1 }

// Run lets the runtime create no container until start has returned, and returns once that sensor has stopped.
func Run(ctx context.Context, start func(settings.Settings) (wait func() error, err error)) error {
	gate := make(startGate)
	plugin, err := stub.New(gate, stub.WithOnClose(func() {}))
	if err != nil {
		return err
	}
	if err := plugin.Start(ctx); err != nil {
		return err
	}
	lingered := time.After(lingerTime)
	s, err := readSettings()
	var wait func() error
	if err == nil {
		wait, err = start(s)
	}
	// After a failure the pods start too, or the one that can mend it never would. It records the gap.
	close(gate)
	if err == nil {
		err = wait()
	}
	select {
	case <-lingered:
	case <-ctx.Done():
	}
	return err
}

func readSettings() (s settings.Settings, err error) {
	self, err := os.Executable()
	if err != nil {
		return s, err
	}
	encoded, err := os.ReadFile(self + settingsSuffix)
	if err != nil {
		return s, err
	}
	s.StandsIn = true
	if err := json.Unmarshal(encoded, &s); err != nil {
		return s, err
	}
	if earlier, _ := lastrun.Decode(sensor.Note(string(s.PinDir))); earlier.Lock != nil {
		return s, errors.New("the enforcement in force is locked to its pod's settings")
	}
	return s, nil
}

// startGate is closed once containers may be created.
type startGate chan struct{}

// CreateContainer fails before the runtime would go on without an answer. The kubelet tries again.
func (g startGate) CreateContainer(ctx context.Context, _ *api.PodSandbox, _ *api.Container) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	patience := time.Second
	if deadline, limited := ctx.Deadline(); limited {
		patience = time.Until(deadline) / 2
	}
	select {
	case <-g:
		return nil, nil, nil
	case <-time.After(patience):
		return nil, nil, errors.New("lintel is still putting the node's policy in force")
	}
}
