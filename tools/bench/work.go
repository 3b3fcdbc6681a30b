package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/lintel/lintel/internal/pack"
	"github.com/lintel/lintel/internal/testutil/guest"
	"github.com/lintel/lintel/internal/testutil/toolcache"
)

const (
	workGroup  = cgroup("work")
	asPostgres = "/usr/bin/setpriv --reuid 1000 --regid 1000 --clear-groups /usr/lib/postgresql/15/bin/"
)

// jobs are real work. Only the script is counted.
var jobs = []struct{ name, before, script string }{
	{name: "git status", script: "git -C /work/tree status"},
	{name: "grep -r", script: "/usr/bin/grep -rc --exclude-dir=.git SOMETHING_RARE /work/tree >/dev/null || [ $? = 1 ]"},
	{name: "tar -x", before: "rm -rf /work/out; mkdir /work/out", script: "/usr/bin/tar -xf /work/tree.tar -C /work/out"},
	{name: "pgbench", before: asPostgres + "pgbench -iq -h /tmp postgres", script: asPostgres + "pgbench --random-seed=1 -t 1000 -h /tmp postgres"},
}

// workNeeds uses the source of Go's standard library as the large tree.
func workNeeds(options *guest.Options) error {
	dir, err := toolcache.Dir("bench-tree-"+runtime.Version(), func(dir string) error {
		return shell(`cd '` + dir + `'; cp -rL "$(go env GOROOT)/src" tree; chmod -R u+w tree; tar -cf tree.tar tree; cd tree
			git init -q; git add -A; git -c user.name=bench -c user.email= -c gc.auto=0 commit -qm tree; git gc -q`)
	})
	options.Files = map[string]string{"/work": dir}
	options.MemoryMiB = 3072
	options.Packages = append(options.Packages, "git", "grep", "tar", "util-linux", "postgresql-15")
	return err
}

func benchWork(r *report) error {
	err := toolcache.Run(workGroup.command(`
		install -d -o 1000 /var/lib/pg /home/user
		` + asPostgres + `initdb --no-sync --no-locale -D /var/lib/pg
		` + asPostgres + `pg_ctl -D /var/lib/pg -l /var/lib/pg/log -o '-k /tmp -c fsync=off -c autovacuum=off' start`))
	if err != nil {
		return err
	}
	defer shell(asPostgres + "pg_ctl -D /var/lib/pg stop") //nolint:errcheck // The guest is discarded anyway.
	r.begin("Real work", "bare, millions", "first run hits", "hits", "added", "target", "hits beside renames", "added", "target",
		"added under the packs", "target")
	for _, job := range jobs {
		// Each enforcer runs the job cold, then with every cache warm, then beside the renames.
		var runs [3][3]result
		for i, e := range []enforcer{bare, lintel(smallPolicy), lintel(withPacks())} {
			err := under(e, func(count counter) error {
				run := func(into *result) error { return runJob(job.before, job.script, count, into) }
				return errors.Join(run(&runs[i][0]), cheapest(run, &runs[i][1]), besideRenames(func() error { return run(&runs[i][2]) }))
			})
			if err != nil {
				return fmt.Errorf("%s: %w", job.name, err)
			}
		}
		added := func(run int) float64 { return runs[1][run].Typical/runs[0][run].Typical - 1 }
		packed := runs[2][1].Typical/runs[0][1].Typical - 1
		hits := runs[1][1].hitRatio()
		r.row(job.name, runs[0][1].Typical/1e6, percent(runs[1][0].hitRatio()), percent(hits), percent(added(1)),
			r.target(job.name, hits >= 0.95, "95%% hits")+", "+r.target(job.name, added(1) <= 0.02, "2%% added"),
			percent(runs[1][2].hitRatio()), percent(added(2)), r.target(job.name, runs[1][2].hitRatio() >= hits-0.02, "within 2 points"),
			percent(packed), r.target(job.name, packed <= 0.02, "2%% under the packs"))
	}
	return r.end()
}

// cheapest takes the best of three runs, since a job does some work only now and then, such as starting a log file.
func cheapest(run func(*result) error, best *result) error {
	for i := range 3 {
		var next result
		if err := run(&next); err != nil {
			return err
		}
		if i == 0 || next.Typical < best.Typical {
			*best = next
		}
	}
	return nil
}

// withPacks adds all the Debian packs, set to deny.
func withPacks() string {
	text := smallPolicy
	for _, p := range pack.All() {
		if strings.HasPrefix(p.Name, "debian-") {
			text += "---\n" + strings.Replace(p.Text, "action: audit", "action: deny", 1)
		}
	}
	return text
}

func runJob(before, script string, count counter, into *result) error {
	if err := shell(before + "\nsync"); err != nil {
		return err
	}
	return count(into, func() (err error) {
		into.Typical, err = workGroup.spent(func() error { return toolcache.Run(workGroup.command(script)) })
		return err
	})
}

func besideRenames(run func() error) error {
	renamer := exec.Command(self, "renamer")
	renamer.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 1000, Gid: 1000}}
	if err := renamer.Start(); err != nil {
		return err
	}
	err := run()
	_ = renamer.Process.Kill()
	if _ = renamer.Wait(); renamer.ProcessState.Exited() {
		return errors.New("the renamer failed")
	}
	return err
}

func renameForever([]string) error {
	const home = "/home/user"
	dir, err := os.MkdirTemp(home, "")
	for names := []string{dir, filepath.Join(home, "moved-"+filepath.Base(dir))}; err == nil; names[0], names[1] = names[1], names[0] {
		err = os.Rename(names[0], names[1])
		time.Sleep(time.Millisecond)
	}
	return err
}
