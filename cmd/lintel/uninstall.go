package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lintel/lintel/internal/cli/uninstall"
	"github.com/lintel/lintel/internal/settings"
	"github.com/lintel/lintel/telemetry"
)

func newUninstall(env environment) *cobra.Command {
	command := &cobra.Command{Use: "uninstall", Short: `What the chart runs for "helm uninstall"`, Hidden: true}
	command.AddCommand(newUninstallDaemonSet(env), newUninstallNode(env))
	return command
}

func newUninstallDaemonSet(env environment) *cobra.Command {
	// Helm's --timeout says how long a user waits. This only ends a Job that Helm has given up on.
	const limit = 30 * time.Minute
	command := &cobra.Command{Use: "daemonset NAMESPACE NAME", Short: "Have every node unload", Hidden: true, Args: cobra.ExactArgs(2)}
	wait := durationFlag(command, "wait", 0, "How long to leave for a scrape afterwards.")
	settings.AddFlags(command.Flags(), "log.level")
	command.RunE = env.withSettings(func(command *cobra.Command, s settings.Settings, args []string) error {
		log, closeLog := env.newLog(s)
		defer closeLog()
		ctx, cancel := context.WithTimeoutCause(command.Context(), limit, fmt.Errorf("not every node has unloaded in %s", limit))
		defer cancel()
		err := uninstall.DaemonSet(ctx, args[0], args[1], log)
		if err == nil {
			time.Sleep(*wait)
		}
		return err
	})
	return command
}

func newUninstallNode(env environment) *cobra.Command {
	command := &cobra.Command{Use: "node", Short: "Unload, and say so until stopped", Hidden: true, Args: cobra.NoArgs}
	settings.AddFlags(command.Flags(), "listen", "pin_dir", "state_dir", "host_root")
	command.RunE = env.withSettings(func(command *cobra.Command, s settings.Settings, _ []string) error {
		if s.Listen == "" {
			return exitError{exitUsage, errors.New(`listen is not set; outside a pod, use "lintel unload"`)}
		}
		if err := bracketNodeIP(); err != nil {
			return err
		}
		ctx, stop := untilInterrupted(command)
		defer stop()
		log, closeLog := env.newLog(s)
		defer closeLog()
		return uninstall.Node(ctx, s, telemetry.Options{Version: currentVersion(), Stdout: env.stdout, Log: log})
	})
	return command
}
