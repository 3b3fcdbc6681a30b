package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lintel/lintel/internal/cli/display"
	"github.com/lintel/lintel/internal/control"
	"github.com/lintel/lintel/internal/settings"
	"github.com/lintel/lintel/internal/signing"
)

func newRelax(env environment) *cobra.Command {
	command := &cobra.Command{
		Use:   "relax --for DURATION --reason TEXT [--rule RULE]",
		Short: "Only audit for a while, when a policy breaks production",
		Long: "Turn refusals, kills and isolations into audit for a while, and record who asked and why.\n" +
			"The kernel ends it on time, even if the sensor has died. A new one replaces the one before.",
		Example: "  lintel relax --for 15m --rule deploy-key --reason 'deploys fail since the last policy'\n  lintel relax --for 0",
		Args:    cobra.NoArgs,
	}
	var terms control.Terms
	duration := durationFlag(command, "for", 0, "How long, up to 24h. 0 ends a relaxation.")
	command.Flags().StringVar(&terms.Reason, "reason", "", "Why. It goes in the record.")
	command.Flags().StringVar(&terms.Rule, "rule", "", "Relax only this rule, named as in its records.")
	cobra.CheckErr(command.MarkFlagRequired("for"))
	sign := env.addSignerFlags(command)
	settings.AddFlags(command.Flags(), "control_socket")
	command.RunE = env.withSettings(func(command *cobra.Command, s settings.Settings, _ []string) error {
		terms.For = *duration
		if err := terms.Check(); err != nil {
			return exitError{exitUsage, err}
		}
		// A script's unset variable must not widen one rule to all.
		if command.Flags().Changed("rule") && terms.Rule == "" {
			return exitError{exitUsage, errors.New("--rule is empty; leave it out to relax all rules")}
		}
		reply, err := control.Client{Socket: string(s.ControlSocket), Terms: terms, Sign: onlyFor(terms, sign)}.Call(command.Context(), control.Relax)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(env.stdout, relaxOutcome(terms, reply.Relaxation))
		return err
	})
	return command
}

// onlyFor keeps whatever answers on the socket from having other terms signed.
func onlyFor(terms control.Terms, sign signing.Signer) signing.Signer {
	return func(text string) (string, error) {
		if challenge, err := signing.ParseChallenge(text); err == nil && challenge.Terms != signing.Terms(terms) {
			return "", fmt.Errorf("the sensor asked for the approval of other terms. %s", describeTerms(challenge.Terms))
		}
		return sign(text)
	}
}

func relaxOutcome(terms control.Terms, changed *control.Relaxation) string {
	switch {
	case changed == nil:
		return "Nothing was relaxed."
	case terms.For == 0:
		return fmt.Sprintf("The relaxation of %s has ended.", display.RelaxedRules(changed.Rule))
	}
	return fmt.Sprintf(`Relaxed %s until %s. "lintel relax --for 0" ends it sooner.`, display.RelaxedRules(changed.Rule), changed.Until.Local().Format(time.DateTime))
}
