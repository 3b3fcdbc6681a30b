package agent

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/testutil/dnstest"
)

func (r *rig) metrics() string {
	page := httptest.NewRecorder()
	r.loop.telemetry.MetricsHandler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return page.Body.String()
}

func TestARuleOnANameThatHasNeverResolvedIsShownAsNotInForce(t *testing.T) {
	r := newRig(t)
	server := dnstest.Start(t)
	r.values["dns.servers"] = server.Address.String()
	r.write("policy.yaml", `{version: 1, programs: {app: {exe: /bin/true, only_connects: [closed.test]}},
  rules: {kms: {addresses: [192.0.2.8, kms.test:1, kms.test:2]}, db: {addresses: 192.0.2.9}}}`)
	shown := func() string {
		text, err := json.Marshal(r.status().Policy)
		r.check(err)
		return regexp.MustCompile(`"not_in_force":{.*?}`).FindString(string(text))
	}
	counted := func(want string) bool {
		return regexp.MustCompile(`(?m)^lintel_rules_unresolved\S* ` + want + `$`).MatchString(r.metrics())
	}

	if r.start(); shown() != `"not_in_force":{"kms":["kms.test"]}` {
		t.Errorf("the status has %q", shown())
	}
	if !counted("1") {
		t.Error("no metric counts the rule")
	}
	if !regexp.MustCompile(`level=ERROR msg="a rule is NOT in force.* rule=kms`).MatchString(r.log.String()) {
		t.Errorf("the log is:\n%s", &r.log)
	}
	r.awaitRecord(map[string]any{"lintel.cause": "dns", "error.type": "resolve"})
	if !strings.Contains(r.records.String(), "has never resolved") {
		t.Errorf("the records are:\n%s", &r.records)
	}

	server.Set(t, "kms.test 1 A 192.0.2.2")
	r.await("the rule is in force", func() bool { return shown() == "" && counted("0") })
	server.Set(t)
	r.await("the name fails again", func() bool { return r.status().Unresolved["kms.test"] != "" })
	if shown() != "" || !counted("0") {
		t.Errorf("with its last answers in force, the status has %q", shown())
	}
}
