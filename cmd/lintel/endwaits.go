package main

import (
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/lintel/lintel/internal/containers"
	"github.com/lintel/lintel/internal/settings"
	"github.com/lintel/lintel/sensor"
)

func newEndWaits(env environment) *cobra.Command {
	return &cobra.Command{
		Use: "end-waits PIN_DIR SENSOR_PID", Short: "Once stdin ends, fail the containers that have waited too long for a sensor", Hidden: true, Args: cobra.ExactArgs(2),
		RunE: action(func(_ *cobra.Command, args []string) error {
			pid, err := strconv.Atoi(args[1])
			if err != nil {
				return err
			}
			signal.Ignore(syscall.SIGHUP)
			_, _ = io.Copy(io.Discard, env.stdin)
			return sensor.EndWaits(args[0], pid, func(hold sensor.Hold) {
				containers.Explain(hold.PID, `the policy selects containers, and no sensor is running to put this one's rules in force; start it, or run "lintel unload"`)
			})
		}),
	}
}

// startEndWaits leaves a process to outlive this one. In a container it would not.
func startEndWaits(s settings.Settings, log *slog.Logger) {
	if s.HostRoot != "/" {
		return
	}
	command := exec.Command("/proc/self/exe", "end-waits", string(s.PinDir), strconv.Itoa(os.Getpid()))
	command.Args[0], command.Dir, command.Env, command.SysProcAttr = "lintel", "/", []string{"GOMAXPROCS=1"}, &syscall.SysProcAttr{Setsid: true}
	// Run holds the pipe open.
	_, err := command.StdinPipe()
	if err == nil {
		err = command.Run()
	}
	log.Warn("if this sensor dies, a container that waits will do so until the next one starts", "error", err)
}
