package settings

import (
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/lintel/lintel/internal/testutil/golden"
)

func load(t *testing.T, file string, environ []string, args ...string) (Settings, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "s.yaml")
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	AddFlags(flags)
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	return Load(append(environ, "LINTEL_CONFIG="+path), flags)
}

func TestLayers(t *testing.T) {
	got, err := load(t,
		"\ufeffversion: 1\r\npolicy_inline: x\r\nlock_key: key.pem\r\npersist: Yes\r\nlisten: ':1'\r\ncache: {entries: 1}\r\n"+
			"dns.grace: 1s\r\ndns: {servers: [10.0.0.1, 10.0.0.2]}\r\njournal.size: 1 MiB\r\nlog.level: WARN\r\n",
		[]string{"LINTEL_CACHE_ENTRIES=2", "LINTEL_DNS_GRACE=\"2s\"\r", "LINTEL_STATE_DIR=", "LINTEL_POLICY=/p", "LINTEL_DNS_SERVERS=::1, 10.0.0.3:54",
			"LINTEL_PORT=tcp://10.0.0.1:80", "LINTEL_SERVICE_HOST=a", "LINTEL_METRICS_PORT_80_TCP_ADDR=a"},
		"--cache-entries=0", "--audit", "--watch=false", "--listen=")
	if err != nil {
		t.Fatal(err)
	}
	want, _ := load(t, "", nil)
	want.File, want.LockKey = got.File, Path(filepath.Join(filepath.Dir(got.File), "key.pem"))
	want.Policy, want.Persist, want.Audit, want.Watch, want.CacheEntries = "/p", true, true, false, 0
	want.DNSGrace, want.JournalSize, want.LogLevel, want.StateDir = 2*time.Second, 1<<20, slog.LevelWarn, "/var/lib/lintel"
	want.DNSServers = Servers{"[::1]:53", "10.0.0.3:54"}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestKeywordsIgnoreLetterCase(t *testing.T) {
	got, err := load(t, "cri_socket: OFF\nnri_socket: UNIX:///run/NRI.sock\naudit: TRUE\nlog.level: Error", []string{"LINTEL_DOCKER_SOCKET=Off"})
	if err != nil {
		t.Fatal(err)
	}
	if got.CRISocket != "off" || got.DockerSocket != "off" || got.NRISocket != "/run/NRI.sock" || !got.Audit || got.LogLevel != slog.LevelError {
		t.Errorf("got %+v", got)
	}
}

func TestAWrongValueForExportIsOnlyAWarning(t *testing.T) {
	got, err := load(t, "listen: ':1'\njournal.size: 99999999999GiB", []string{"LINTEL_LISTEN=9464"})
	if err != nil || got.Listen != ":1" || got.JournalSize != 128<<20 || len(got.Warnings) != 2 {
		t.Fatalf("got %+v, %v", got, err)
	}
	if !strings.Contains(got.Warnings[0], "a unit") || !strings.Contains(got.Warnings[1], "HOST:PORT") {
		t.Errorf("the warnings are %q", got.Warnings)
	}
}

func TestFaults(t *testing.T) {
	for _, test := range []struct{ file, variable, want string }{
		{"audti: true", "", `s.yaml:1:1: unknown key "audti"; the nearest known one is "audit"`},
		{"Cache: {entries: 1}", "", `unknown key "Cache.entries"; the nearest known one is "cache.entries"`},
		{"state_dir:", "", "1:11: expected a single value, found nothing"},
		{"cache: 5", "", "expected a mapping"},
		{"cache.entries: -1", "", `1:16: cache.entries cannot be "-1"`},
		{"cache.entries: 1.9", "", "whole number"},
		{"cache.entries: 1\ncache: {entries: 2}", "", "duplicate key"},
		{"dns.grace: 30", "", "with its unit"},
		{"state_dir: state", "", "absolute"},
		{"audit: true\n---\naudit: false", "", "3:1: a second YAML document"},
		{"version: 2", "", "unknown version"},
		{"rules: {}", "", "belongs in a policy"},
		{"policy_inline: {version: 1}", "", `"policy_inline: |"`},
		{"policy: /a\npolicy_inline: b", "", "both set"},
		{"", "LINTEL_CACHE_ENTRYS=1", "the nearest known one is LINTEL_CACHE_ENTRIES"},
		{"", "lintel_audit=1", "the nearest known one is LINTEL_AUDIT"},
		{"", "LINTEL_AUDIT=maybe", `LINTEL_AUDIT cannot be "maybe"; write true or false`},
		{"", "LINTEL_DNS_SERVERS=ns.example", "IP addresses"},
	} {
		if _, err := load(t, test.file, []string{test.variable}); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%q %q: got %v, want %s", test.file, test.variable, err, test.want)
		}
	}
}

func TestReferencePageIsCurrent(t *testing.T) {
	golden.Section(t, "../../docs/settings.md", Reference())
}

func FuzzLoad(f *testing.F) {
	f.Add("cache: {entries: 1}\ndns.servers: [10.0.0.1]\ndns.grace: 1s\n", "LINTEL_JOURNAL_SIZE=1MiB")
	f.Fuzz(func(t *testing.T, file, variable string) {
		got, err := load(t, file, []string{variable})
		if err == nil && (got.CacheEntries < 0 || got.JournalSize < 0 || got.DNSGrace < 0 || !filepath.IsAbs(string(got.StateDir))) {
			t.Errorf("accepted %+v", got)
		}
	})
}
