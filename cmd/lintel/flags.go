package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lintel/lintel/internal/settings"
)

// durationFlag adds a flag that reads a duration as a setting does.
func durationFlag(command *cobra.Command, name string, fallback time.Duration, usage string) *time.Duration {
	command.Flags().Var((*durationValue)(&fallback), name, usage)
	return &fallback
}

type durationValue time.Duration

func (d *durationValue) Type() string { return "duration" }

func (d *durationValue) Set(text string) error {
	duration, err := settings.ParseDuration(text)
	*d = durationValue(duration)
	return err
}

func (d *durationValue) String() string {
	if *d == 0 {
		return "0" // The help takes only this for no default.
	}
	return time.Duration(*d).String()
}

// refuseSecondValues makes it an error to give two values to a flag that would keep only the last.
func refuseSecondValues(command *cobra.Command) {
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if _, isList := flag.Value.(pflag.SliceValue); !isList && flag.Value.Type() != "bool" {
			flag.Value = &singleValue{Value: flag.Value}
		}
	})
	for _, child := range command.Commands() {
		refuseSecondValues(child)
	}
}

type singleValue struct {
	pflag.Value
	given *string
}

func (v *singleValue) Set(text string) error {
	if v.given != nil && *v.given != text {
		return fmt.Errorf("it takes one value, and has %.64q already", *v.given)
	}
	v.given = &text
	return v.Value.Set(text)
}
