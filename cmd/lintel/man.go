package main

import (
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

func newMan() *cobra.Command {
	return &cobra.Command{
		Use:    "man DIR",
		Short:  "Write the man pages",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: action(func(command *cobra.Command, args []string) error {
			if err := os.MkdirAll(args[0], 0o755); err != nil {
				return err
			}
			command.Root().DisableAutoGenTag = true
			return doc.GenManTree(command.Root(), &doc.GenManHeader{Section: "8", Source: "Lintel " + currentVersion()}, args[0])
		}),
	}
}
