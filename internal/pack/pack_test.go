package pack_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/cli/interpreter"
	"github.com/lintel/lintel/internal/eval"
	"github.com/lintel/lintel/internal/host"
	"github.com/lintel/lintel/internal/pack"
	"github.com/lintel/lintel/policy"
)

func TestEachPackAuditsAndSaysWhatEachRuleIsFor(t *testing.T) {
	technique := regexp.MustCompile(`^T\d{4}(\.\d{3})?$`)
	for _, p := range pack.All() {
		parsed, err := policy.Parse(policy.Source{Name: p.Name, Data: []byte(p.Text)})
		if err != nil {
			t.Fatal(err)
		}
		if !strings.HasPrefix(p.Name, "debian-") && !strings.HasPrefix(p.Name, "kubernetes-") || strings.Contains(p.Summary, "version") {
			t.Errorf("%s: %s", p.Name, p.Summary)
		}
		for _, rule := range parsed.Rules {
			explained := regexp.MustCompile(`(?m)^  # Stops .*\n(  # .*\n)*  ` + rule.Name + `:$`).MatchString(p.Text)
			if rule.Action != policy.Audit || rule.Severity == "" || !technique.MatchString(rule.Labels["technique"]) || !explained {
				t.Errorf("%s: action %q, severity %q, labels %v, comment %t", rule.Name, rule.Action, rule.Severity, rule.Labels, explained)
			}
		}
	}
}

func TestThePacksLoadTogetherAndBesideEachExample(t *testing.T) {
	examples, err := filepath.Glob("../../examples/*/policy.yaml")
	if err != nil || len(examples) == 0 {
		t.Fatal(examples, err)
	}
	for _, example := range examples {
		text, err := os.ReadFile(example)
		if err != nil {
			t.Fatal(err)
		}
		// The user of one example need not exist here.
		sources := []policy.Source{{Name: example, Data: []byte(strings.ReplaceAll(string(text), "user: ci-build", "user: 4321"))}}
		for _, p := range pack.All() {
			sources = append(sources, policy.Source{Name: p.Name, Data: []byte(strings.Replace(p.Text, "action: audit", "action: deny", 1))})
		}
		parsed, err := policy.Parse(sources...)
		if err == nil {
			_, err = policy.Compile(parsed, policy.Host{Files: host.New("/")}, policy.CompileOptions{})
		}
		if err != nil {
			t.Errorf("beside %s: %v", example, err)
		}
	}
}

func parseAll(t *testing.T) *policy.Policy {
	t.Helper()
	var sources []policy.Source
	for _, p := range pack.All() {
		sources = append(sources, policy.Source{Name: p.Name, Data: []byte(p.Text)})
	}
	parsed, err := policy.Parse(sources...)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestNoPackGrantsOrSilencesAnInterpreter(t *testing.T) {
	for _, program := range parseAll(t).Programs {
		for _, exe := range program.Exes {
			if interpreter.Is(exe.Pattern) {
				t.Errorf("%s: whoever can start %s gets what the pack gives it", program.Position, exe.Pattern)
			}
		}
	}
}

// This reads the scripts of the Debian that it runs on.
func TestPerlIsReportedForThePasswordHashesExceptInDebiansOwnScripts(t *testing.T) {
	compiled, err := policy.Compile(parseAll(t), policy.Host{Files: host.New("/")}, policy.CompileOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for command, wantQuiet := range map[string]bool{
		"/usr/bin/perl -pe1 /etc/shadow":                        false,
		"/usr/bin/perl -pe1 /usr/sbin/dpkg-reconfigure":         false,
		"/usr/sbin/dpkg-preconfigure --apt":                     true,
		"/usr/sbin/dpkg-reconfigure tzdata":                     true,
		"/usr/share/debconf/frontend /usr/sbin/pam-auth-update": true,
	} {
		args := strings.Fields(command)
		who := compiled.Identify(eval.Process{Executable: args[0], Args: args})
		if got := compiled.DecideFile(who, policy.Read, "/etc/shadow"); got.Allowed || got.Quiet != wantQuiet {
			t.Errorf("%s: got %+v", command, got)
		}
	}
}
