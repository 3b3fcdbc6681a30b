// Package passwd reads the names of users.
//
// It is in layer 1, and may import no other package of Lintel.
package passwd

import (
	"cmp"
	"strconv"
	"strings"
)

// Where a host lists its users and its groups. Both have the id in the same field.
const (
	Path      = "/etc/passwd"
	GroupPath = "/etc/group"
)

// Users maps names to ids.
type Users map[string]string

// Parse keeps the first id of each name, as the C library does.
func Parse(text []byte) Users {
	users := Users{}
	for line := range strings.Lines(string(text)) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && users[fields[0]] == "" {
			users[fields[0]] = fields[2]
		}
	}
	return users
}

// ID takes a name or a number.
func (u Users) ID(user string) (id uint32, known bool) {
	parsed, err := strconv.ParseUint(cmp.Or(u[user], user), 10, 32)
	return uint32(parsed), err == nil
}
