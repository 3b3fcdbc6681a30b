package check

import (
	"fmt"
	"os"
	"strconv"

	"github.com/prometheus/procfs"

	"github.com/lintel/lintel/internal/eval"
	"github.com/lintel/lintel/internal/host"
	"github.com/lintel/lintel/policy"
)

// withheldGrants tries the policy on the processes that run now, which is how its services will start again.
func (s subject) withheldGrants() (warnings []policy.Problem) {
	executables := map[string]bool{}
	for _, path := range s.paths {
		executables[path.Real] = executables[path.Real] || path.Trusted
	}
	processes, _ := procfs.AllProcs() // Without /proc there is nobody to try.
	said := map[eval.Withheld]bool{}
	for _, running := range processes {
		if exe, _ := os.Readlink("/proc/" + strconv.Itoa(running.PID) + "/exe"); !executables[exe] {
			continue
		}
		process, err := host.Process(running.PID)
		if err != nil || process.ContainerID != "" {
			continue
		}
		for _, withheld := range s.compiled.Identify(process).Withheld {
			if !said[withheld] && withheld.Program != nil {
				said[withheld] = true
				warnings = append(warnings, policy.Problem{
					Position: withheld.Program.Position,
					Message:  fmt.Sprintf("%q gets no grants as process %d runs it, because %s", withheld.Program.Name, running.PID, withheld.Reason),
					Fix:      `start it in another way, or list the variable under its "env"`,
				})
			}
		}
	}
	return warnings
}
