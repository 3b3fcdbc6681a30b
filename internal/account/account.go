// Package account lets a policy be examined on a host that lacks the users it names, such as a CI runner.
package account

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/lintel/lintel/policy"
)

// Users maps the names in a host's /etc/passwd to their ids.
type Users map[string]string

// Read returns the users of the host that is mounted at root.
func Read(root string) Users {
	users := Users{}
	text, _ := os.ReadFile(filepath.Join(root, "/etc/passwd")) // then every name is unknown
	for line := range strings.Lines(string(text)) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && users[fields[0]] == "" {
			users[fields[0]] = fields[2]
		}
	}
	return users
}

// ID takes a name or a number. For an unknown name it makes up an id, in a range that no tool hands out.
func (u Users) ID(user string) (id uint32, known bool) {
	parsed, err := strconv.ParseUint(cmp.Or(u[user], user), 10, 32)
	if err != nil {
		return 1<<31 | crc32.ChecksumIEEE([]byte(user))>>2, false
	}
	return uint32(parsed), true
}

// StandIn gives each of a policy's unknown users a made-up id, so that it compiles, and warns of each.
func (u Users) StandIn(p *policy.Policy) (warnings []policy.Problem) {
	for _, program := range p.Programs {
		if id, known := u.ID(program.User); !known && program.User != "" {
			warnings = append(warnings, policy.Problem{
				Position: program.Position,
				Message:  fmt.Sprintf("the user %q is not in /etc/passwd, so a sensor on this host would refuse the policy", program.User),
				Fix:      "create the user, or write its numeric id",
			})
			program.User = fmt.Sprint(id)
		}
	}
	return warnings
}
