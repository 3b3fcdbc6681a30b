package learn

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/eval"
	"github.com/lintel/lintel/internal/host"
	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/sensor"
)

func TestIdentify(t *testing.T) {
	for commandLine, want := range map[string]identity{
		"/opt/server /etc/server.conf":   {},
		"/bin/bash /opt/a.sh x":          {script: "/opt/a.sh"},
		"/bin/bash -ec /opt/a.sh":        {},
		"/bin/bash":                      {},
		"/bin/bash -o pipefail /a.sh":    {script: "/a.sh", args: "-o\x00pipefail\x00/a.sh"},
		"/bin/python3.11 ./a.py secret":  {script: "/cwd/a.py", args: "./a.py", cwd: "/cwd"},
		"/bin/python3 -m app.main serve": {args: "-m\x00app.main", cwd: "/cwd"},
		"/bin/python3 -c secret":         {},
		"/bin/java -Xmx1g -jar /a.jar":   {script: "/a.jar", args: "-Xmx1g\x00-jar\x00/a.jar"},
		"/bin/busybox cat /a":            {},
		"/bin/awk {print} /a":            {},
	} {
		argv := strings.Fields(commandLine)
		want.exe = argv[0]
		if got := identify(sensor.Process{Executable: argv[0], Arguments: argv, WorkingDirectory: "/cwd"}); got != want {
			t.Errorf("%s: got %+v, want %+v", commandLine, got, want)
		}
	}
}

func TestLearntScriptsMatchHowTheyWereStarted(t *testing.T) {
	for _, firstLine := range []string{"#!/opt/python3", "#!/opt/python3 -I", "#!/usr/bin/env python3", "#!/usr/bin/env -S python3 -I", "import os"} {
		script := filepath.Join(t.TempDir(), "job.py")
		if err := os.WriteFile(script, []byte(firstLine+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, argv := range [][]string{{"python3", script}, {"python3", "-I", script, "more"}, {"python3", "job.py"}} {
			l, _ := New([]string{"/srv/data"})
			l.Observe(sensor.Event{Kind: sensor.Violation, Operation: policy.Read, Path: "/srv/data/a",
				Process: sensor.Process{Executable: "/opt/python3", Arguments: argv, WorkingDirectory: filepath.Dir(script)}})
			parsed, err := policy.Parse(policy.Source{Data: []byte(l.Policy())})
			if err != nil {
				t.Fatal(err)
			}
			compiled, err := policy.Compile(parsed, policy.Host{Files: host.New("/")}, policy.CompileOptions{})
			if err != nil {
				t.Fatal(err)
			}
			mayRead := func(args []string) bool {
				who := compiled.Identify(eval.Process{Executable: "/opt/python3", Args: args, Cwd: filepath.Dir(script)})
				return compiled.DecideFile(who, policy.Read, "/srv/data/a").Allowed
			}
			if !mayRead(argv) || mayRead([]string{"python3", "/tmp/other.py"}) {
				t.Errorf("%s, started as %q:\n%s", firstLine, argv, l.Policy())
			}
		}
	}
}

func TestEitherLineEnd(t *testing.T) {
	const record = `{"event":"lintel.policy.violation","lintel.operation":"read","file.path":"/a/b","process.executable.path":"/x`
	for _, end := range []string{"\n", "\r\n", "\r"} {
		l, _ := New([]string{"/a"})
		if err := l.ReadRecords(t.Context(), strings.NewReader(record+`1"}`+end+record+`2"}`+end)); err != nil || len(l.programs) != 2 {
			t.Errorf("%q: %d programs, %v", end, len(l.programs), err)
		}
	}
}

// Processes choose their own names and arguments, and must not be able to shape or break the policy with them.
func FuzzPolicyIsValid(f *testing.F) {
	f.Add("/bin/bash", "/opt/a.sh", "/", "/srv/a")
	f.Add("/bin/python3", "...", "/\xff", "/srv/\n  write: [everyone]")
	f.Add("/x]\n", "", "", "/srv/*")
	f.Add("/bin/sh", "//a/./b/", "", "/srv//a/")
	f.Fuzz(func(t *testing.T, exe, argument, cwd, path string) {
		for _, paths := range [][]string{nil, {"/srv"}} {
			l, _ := New(paths)
			l.Observe(sensor.Event{Kind: sensor.Violation, Rule: "r", Operation: policy.Read, Path: path,
				Process: sensor.Process{Executable: exe, Arguments: []string{exe, argument}, WorkingDirectory: cwd}})
			parsed, err := policy.Parse(policy.Source{Data: []byte(l.Policy())})
			if err != nil || len(parsed.Programs) != len(l.programs) || len(parsed.Rules) > 0 && parsed.Rules[0].Grantees(policy.Read).Everyone {
				t.Errorf("%v:\n%s", err, l.Policy())
			}
		}
	})
}

func TestASocketAmongThePathsIsLearntAsConnect(t *testing.T) {
	l, _ := New([]string{"/run/**/*.sock"})
	l.Observe(sensor.Event{Kind: sensor.Violation, Operation: policy.Connect, Path: "/run/a/b/db.sock", Process: sensor.Process{Executable: "/opt/client"}})
	if !strings.Contains(l.Policy(), "connect: [/opt/client]") {
		t.Error(l.Policy())
	}
}
