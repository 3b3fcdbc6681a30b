package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lintel/lintel/internal/cli/unload"
	"github.com/lintel/lintel/internal/control"
	"github.com/lintel/lintel/internal/settings"
)

func newStatus(env environment) *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the policy in force, containers, the cache, latencies, violations and exporters",
		Long:  "Show the running sensor's state. Exits 0 only while a sensor is running and its policy is in force.",
		Args:  cobra.NoArgs,
	}
	asJSON := command.Flags().Bool("json", false, "Print JSON.")
	timeout := durationFlag(command, "timeout", 30*time.Second, "How long to wait for the sensor.")
	settings.AddFlags(command.Flags(), "control_socket", "pin_dir")
	command.RunE = env.withSettings(func(command *cobra.Command, s settings.Settings, _ []string) error {
		ctx, cancel := context.WithTimeoutCause(command.Context(), *timeout, fmt.Errorf("no answer within %s", *timeout))
		defer cancel()
		reply, err := control.Client{Socket: string(s.ControlSocket)}.Call(ctx, control.GetStatus)
		if errors.Is(err, control.ErrNotRunning) {
			reply.Status = unload.Status(s, err)
		} else if err != nil {
			return err
		}
		if *asJSON {
			err = env.output().JSON(reply.Status)
		} else {
			err = env.output().Status(reply.Status)
		}
		if err != nil || !reply.Status.Enforcing {
			return exitError{exitFailure, err}
		}
		return nil
	})
	return command
}
