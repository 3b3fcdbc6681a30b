package sensor

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/lintel/lintel/internal/bpf"
)

// maxSurveys bounds the rounds, each of which reaches one more generation of children.
const maxSurveys = 32

// hastySurveys bounds the wait for an exec when a container may be waiting too, since any user can stall one.
const hastySurveys = 10

// adoptProcesses identifies the running processes by the staged policy, until a survey finds nothing left to do.
// From then on, fork and exec keep them right. It returns those that have no room for a program which confines them.
func (s *Sensor) adoptProcesses(isNewPolicy bool) (unconfinable []*os.Process, _ error) {
	in := s.install
	texts := textStore{exemption: &s.exemption}
	offered := map[process]bpf.CAdoption{}
	defer func() {
		for id := range offered {
			_ = in.maps[bpf.CMapAdoptions].Delete(id.task) // An exec may have given one task two ids.
		}
		texts.close()
	}()
	// early holds the execs that were under way at the first survey, and so may have missed the staged policy.
	early := map[process]bool{}
	// No survey shows a change of user that began before the staging, or a fork that began before its parent changed.
	mustWait := in.has(bpf.CProgUserChanges)
	for round, unsettled := 0, true; unsettled && round < maxSurveys; round++ {
		if mustWait {
			if err := in.awaitReaders(); err != nil {
				return nil, err
			}
		}
		// An exec may be waiting for a disk. All the pauses come to a second.
		time.Sleep(time.Duration(round*round) * 100 * time.Microsecond)
		surveys, err := in.runSurvey()
		if err != nil {
			return nil, err
		}
		unsettled, mustWait, unconfinable = false, false, nil
		for _, survey := range surveys {
			id, state := process{survey.Task, survey.Stamp}, bpf.CSurveyState(survey.State)
			mustWait = mustWait || state == bpf.CSurveyStateSURVEY_CHANGED
			// A later exec sees the staged policy for itself, but not what only the predecessor knows.
			if state == bpf.CSurveyStateSURVEY_BUSY {
				early[id] = early[id] || round == 0
				unsettled = unsettled || early[id] && (isNewPolicy || round < hastySurveys) || s.predecessor != nil && s.predecessor.knows(survey.Task) != bpf.CProcess{}
				continue
			}
			if state == bpf.CSurveyStateSURVEY_UNCONFINABLE {
				// On Linux this cannot fail, and holds on to the process rather than to its number.
				found, _ := os.FindProcess(int(survey.Pid))
				unconfinable = append(unconfinable, found)
			}
			adoption, old := offered[id]
			if !old && s.predecessor != nil {
				adoption.Inherited = s.predecessor.knows(survey.Task)
			}
			if state == bpf.CSurveyStateSURVEY_NEEDS_TEXT && adoption.Args == 0 {
				if err := texts.read(survey.Pid, &adoption); err != nil {
					return nil, fmt.Errorf("identify process %d: %w", survey.Pid, err)
				}
				s.showDigest(survey.Pid)
			}
			if adoption != offered[id] {
				offered[id], unsettled = adoption, true
				adoption.Stamp = survey.Stamp
				if err := in.maps[bpf.CMapAdoptions].Put(&survey.Task, &adoption); err != nil {
					return nil, fmt.Errorf("identify process %d: %w", survey.Pid, err)
				}
			}
		}
		unsettled = unsettled || mustWait
	}
	return unconfinable, nil
}

// showDigest has the kernel side note the digest of a running process's executable, where it cannot look that up.
func (s *Sensor) showDigest(pid uint32) {
	if s.install.has(bpf.CProgFileRead) {
		_, _ = readOfProcess(&s.exemption, pid, "exe", 1) // Without it, there are no grants.
	}
}

// process is a process between two execs.
type process struct{ task, stamp uint64 }

func (in *install) runSurvey() ([]bpf.CSurvey, error) {
	output, err := in.survey.Open()
	if err != nil {
		return nil, fmt.Errorf("survey the processes: %w", err)
	}
	defer output.Close()
	packed, err := io.ReadAll(output)
	if err != nil {
		return nil, fmt.Errorf("survey the processes: %w", err)
	}
	surveys := make([]bpf.CSurvey, len(packed)/binary.Size(bpf.CSurvey{}))
	_, err = binary.Decode(packed, binary.NativeEndian, surveys)
	return surveys, err
}

// knows returns what the predecessor has for a process. Its entries start with the fields that this build has.
func (p *predecessor) knows(task uint64) (known bpf.CProcess) {
	packed, err := p.processes.LookupBytes(&task)
	if err != nil || packed == nil {
		return known
	}
	packed = append(packed, make([]byte, binary.Size(known))...)
	_, _ = binary.Decode(packed, binary.NativeEndian, &known)
	// This install may not see the script being opened.
	for i, membership := range known.Memberships {
		if awaits := uint32(bpf.CMembershipMEMBER_AWAITS); membership&awaits != 0 && known.Flags&uint32(bpf.CProcessFlagPROCESS_AWAITS) != 0 {
			known.Memberships[i] = membership&^awaits | uint32(bpf.CMembershipMEMBER_HOLDS)
		}
	}
	return known
}
