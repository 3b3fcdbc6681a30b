package containers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	specs "github.com/opencontainers/runtime-spec/specs-go"
)

// RunHook does the work of an OCI hook, whose input is a container's state. At createRuntime it returns once
// the container's rules are in force, and at poststop once they are gone.
func RunHook(runDir string, input io.Reader) error {
	var state specs.State
	if err := json.NewDecoder(input).Decode(&state); err != nil {
		return fmt.Errorf("standard input is not an OCI container state: %w", err)
	}
	if state.Status == specs.StateStopped {
		_ = call(runDir, hookRequest{Stopped: true}) // With no sensor there is nobody to wait for.
		return nil
	}
	a, err := fromState(state)
	if err != nil {
		return err
	}
	return announce(runDir, a)
}

func fromState(state specs.State) (Announcement, error) {
	if state.ID == "" || state.Pid <= 0 || state.Bundle == "" {
		return Announcement{}, errors.New("the container state needs an id, a pid and a bundle; run the hook at the createRuntime stage")
	}
	a, err := bundle{id: state.ID, dir: state.Bundle, root: "/"}.describe(state.Annotations)
	if err != nil {
		return a, err
	}
	// A rootless Podman runs the host's hooks too, and cannot reach the sensor.
	if users, _ := os.ReadFile("/proc/self/uid_map"); a.Engine == podman && strings.Contains(string(users), "4294967295") {
		ctx, cancel := context.WithTimeout(context.Background(), hookTimeout)
		defer cancel()
		labels, err := askPodmanForLabels(ctx, "/", a.ID, os.Getpid(), 0)
		if a.Labels = mergeLabels(labels, a.Labels); err != nil {
			a.Unnamed = err.Error()
		}
	}
	a.PID = state.Pid
	a.Started, err = startTime(a.PID)
	return a, err
}
