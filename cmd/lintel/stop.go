package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lintel/lintel/internal/control"
	"github.com/lintel/lintel/internal/settings"
)

func newStop(env environment) *cobra.Command {
	command := &cobra.Command{
		Use:   "stop",
		Short: "Stop the running sensor",
		Long:  "Stop the running sensor, and return once another could start. Enforcement ends, unless persist is set.",
		Args:  cobra.NoArgs,
	}
	sign := env.addSignerFlags(command)
	settings.AddFlags(command.Flags(), "control_socket")
	command.RunE = env.withSettings(func(command *cobra.Command, s settings.Settings, _ []string) error {
		reply, err := control.Client{Socket: string(s.ControlSocket), Sign: sign}.Call(command.Context(), control.Stop)
		if err != nil {
			return err
		}
		outcome := "Nothing is enforced."
		if reply.Persists {
			outcome = `Its policy stays in force until "lintel unload".`
		}
		_, err = fmt.Fprintln(env.stdout, "The sensor has stopped.", outcome)
		return err
	})
	return command
}
