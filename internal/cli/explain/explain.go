// Package explain asks the reference evaluator about one operation, with no kernel involved.
//
// It is in layer 7, for commands alone. It may import internal/cli, telemetry and the layers beneath.
package explain

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/lintel/lintel/internal/cli/account"
	"github.com/lintel/lintel/internal/cli/workdir"
	"github.com/lintel/lintel/internal/dns"
	"github.com/lintel/lintel/internal/eval"
	"github.com/lintel/lintel/internal/host"
	"github.com/lintel/lintel/internal/kind"
	"github.com/lintel/lintel/internal/settings"
	"github.com/lintel/lintel/internal/suggest"
	"github.com/lintel/lintel/policy"
)

// The verdicts.
const (
	Allow = "allow"
	Deny  = "deny"
)

// Question names a process, by PID or by its facts, and an operation.
type Question struct {
	PID                             int
	Program, Cwd, User, Login, Unit string
	Args, Env, Groups               []string
	// UID is the user when User is empty.
	UID int
	// Operation is OP and TARGET, or empty to ask only who the process is.
	Operation []string
}

// Answer is the output of "lintel explain --json".
type Answer struct {
	Verdict  string        `json:"verdict,omitempty"`
	Reason   string        `json:"reason,omitempty"`
	Rule     string        `json:"rule,omitempty"`
	Layer    string        `json:"layer,omitempty"`
	Position string        `json:"position,omitempty"`
	Action   policy.Action `json:"action,omitempty"`
	Quiet    bool          `json:"quiet,omitempty"`

	Process  string   `json:"process"`
	Holds    []string `json:"holds,omitempty"`
	Bound    []string `json:"bound,omitempty"`
	Withheld []string `json:"withheld,omitempty"`
	Notes    []string `json:"notes,omitempty"`
}

// operations lists the rights of every kind of rule.
var operations = func() (names []string) {
	for _, of := range kind.Rules {
		for _, operation := range of.Operations() {
			if !slices.Contains(names, string(operation)) {
				names = append(names, string(operation))
			}
		}
	}
	return append(names, string(kind.Capability))
}()

// Ask answers a question about the policy that the settings name.
func Ask(ctx context.Context, s settings.Settings, q Question) (answer Answer, err error) {
	var operation policy.Operation
	switch {
	case len(q.Operation) == 1:
		return answer, errors.New("give both an operation and its target, as in: read /srv/keys/a.pem")
	case len(q.Operation) == 2 && !slices.Contains(operations, strings.ToLower(q.Operation[0])):
		return answer, fmt.Errorf("unknown operation %.32q; %s", q.Operation[0], suggest.Fix(q.Operation[0], operations))
	case len(q.Operation) == 2:
		operation = policy.Operation(strings.ToLower(q.Operation[0]))
	}
	parsed, err := parse(s)
	if err != nil {
		return answer, err
	}
	for _, warning := range account.StandIn(string(s.HostRoot), parsed) {
		answer.Notes = append(answer.Notes, warning.Message)
	}
	onHost := policy.Host{Files: host.New(string(s.HostRoot))}
	var peers []netip.AddrPort
	if isAddress(operation, q.Operation) {
		if peers, onHost.Names, err = answer.resolve(ctx, s, parsed, q.Operation[1]); err != nil {
			return answer, err
		}
	}
	// Forced, since asking what a dangerous policy would do is a fair question.
	compiled, err := policy.Compile(parsed, onHost, policy.CompileOptions{Audit: s.Audit, Force: true})
	if err != nil {
		return answer, err
	}
	identity, err := answer.identify(compiled, parsed, q, string(s.HostRoot))
	if err != nil || operation == "" {
		return answer, err
	}
	verdict, err := decide(compiled, identity, operation, q.Operation[1], peers)
	if err != nil {
		return answer, err
	}
	answer.Verdict, answer.Reason, answer.Rule, answer.Layer = Allow, verdict.Reason, verdict.Rule, verdict.Layer
	if !verdict.Allowed {
		answer.Verdict, answer.Action, answer.Quiet = Deny, verdict.Action, verdict.Quiet
	}
	if verdict.Position.Line > 0 {
		answer.Position = verdict.Position.String()
	}
	return answer, nil
}

// isAddress takes a target that starts with "/", "." or "@" for a Unix socket.
func isAddress(operation policy.Operation, words []string) bool {
	return operation.Target() == kind.Address && (operation == policy.Listen || strings.IndexAny(words[1], "/.@") != 0)
}

func decide(compiled *policy.Compiled, who eval.Identity, operation policy.Operation, target string, peers []netip.AddrPort) (verdict eval.Verdict, err error) {
	switch {
	case len(peers) > 0:
		judge := compiled.DecideConnect
		if operation == policy.Listen {
			judge = compiled.DecideListen
		}
		// A name is allowed only if each of its addresses is.
		for _, peer := range peers {
			if verdict = judge(who, peer); !verdict.Allowed {
				break
			}
		}
		return verdict, nil
	case operation == policy.Capability && kind.CapabilityNumber(target) < 0:
		return verdict, fmt.Errorf("unknown capability %.64q; %s", target, suggest.Fix(target, kind.CapabilityNames))
	case operation == policy.Capability:
		return compiled.DecideCapability(who, kind.CapabilityNumber(target)), nil
	case operation == policy.Connect && strings.HasPrefix(target, "@"):
		return compiled.DecideSocket(who, target), nil
	}
	if target, err = workdir.Abs(target); operation == policy.Connect {
		return compiled.DecideSocket(who, target), err
	}
	return compiled.DecideFile(who, operation, target), err
}

func parse(s settings.Settings) (*policy.Policy, error) {
	if err := s.RequirePolicy(); err != nil {
		return nil, err
	}
	sources, err := s.Sources()
	if err != nil {
		return nil, err
	}
	return policy.Parse(sources...)
}

// standIn is in the block that is reserved for discarding traffic, so no real name has it.
var standIn = netip.MustParseAddr("100::1")

// resolve returns the target's addresses, and those of the policy's names.
func (a *Answer) resolve(ctx context.Context, s settings.Settings, parsed *policy.Policy, target string) (
	peers []netip.AddrPort, answers map[string][]netip.Addr, err error,
) {
	name, portText, err := net.SplitHostPort(target)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil || name == "" {
		return nil, nil, fmt.Errorf("%.256q is not HOST:PORT, such as kms.example.com:443 or [fd00::1]:443", target)
	}
	name = strings.TrimSuffix(strings.ToLower(name), ".")
	wanted := dns.Of(parsed)
	literal, notLiteral := netip.ParseAddr(name)
	if notLiteral != nil {
		wanted = append(wanted, name)
	}
	resolver := dns.New(dns.Options{Servers: s.DNSServers.Addresses(), HostsFile: dns.HostsFile})
	resolver.Add(ctx, wanted)
	answers = resolver.Answers(wanted)
	for failed, reason := range resolver.Failures() {
		a.Notes = append(a.Notes, fmt.Sprintf("%s does not resolve here, so it is compared by name only: %s", failed, reason))
	}
	slices.Sort(a.Notes)
	addresses := []netip.Addr{literal.Unmap().WithZone("")}
	if notLiteral != nil {
		if len(answers[name]) == 0 {
			answers[name] = []netip.Addr{standIn}
		}
		addresses = answers[name]
	}
	for _, address := range addresses {
		peers = append(peers, netip.AddrPortFrom(address, uint16(port)))
	}
	return peers, answers, nil
}
