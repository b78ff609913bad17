package config

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/crypto/bcrypt"
)

// A Role says what kind of things a user may do.
type Role string

// The roles.
const (
	Admin    Role = "admin"
	Operator Role = "operator"
	Viewer   Role = "viewer"
	Agent    Role = "agent"
)

// A User holds one user's settings.
type User struct {
	Role         Role     `toml:"role" oneof:"admin,operator,viewer,agent" doc:"An operator types and approves, a viewer reads, an agent proposes."`
	Keys         []Key    `toml:"keys" doc:"Public keys, in OpenSSH's or PuTTY's form."`
	KeysFile     Path     `toml:"keys_file" file:"only" doc:"A file of further public keys, read at start and on reload."`
	PasswordHash string   `toml:"password_hash" doc:"A bcrypt hash. Without one, no password is accepted."`
	Ports        Patterns `toml:"ports" doc:"Names, globs or @groups. Required for every role but admin."`
	AllowAuto    bool     `toml:"allow_auto" doc:"Allow this user the guard's auto policy."`
	Escape       Escape   `toml:"escape" doc:"This user's escape keys. Default: ssh.escape."`
	Keywords     []string `toml:"keywords" doc:"Words to highlight in the log viewer."`
}

func (u *User) check() error {
	if u.Role == "" {
		return errors.New("needs a role: admin, operator, viewer or agent")
	}
	if u.Role != Admin && len(u.Ports) == 0 {
		return fmt.Errorf(`the %s role needs ports: names, globs or @groups, or "*" for all`, u.Role)
	}
	if u.Role == Admin && len(u.Ports) > 0 && !slices.Contains(u.Ports, "*") {
		return errors.New("an admin has every port: remove ports, or choose the operator role")
	}
	if _, err := bcrypt.Cost([]byte(u.PasswordHash)); u.PasswordHash != "" && err != nil {
		return errors.New("password_hash is not a bcrypt hash: make one with `consoled hash-password`")
	}
	return nil
}

// Patterns choose ports by name, glob or @group.
type Patterns []Pattern

// A Pattern is one of Patterns.
type Pattern string

// UnmarshalText refuses a broken glob, which would match nothing.
func (p *Pattern) UnmarshalText(text []byte) error {
	if _, err := path.Match(string(text), ""); err != nil {
		return errors.New("want a port's name, a glob such as core*, or @group")
	}
	*p = Pattern(text)
	return nil
}

// Match reports whether the patterns choose a port with this name and these groups.
func (ps Patterns) Match(name string, groups []string) bool {
	return slices.ContainsFunc(ps, func(p Pattern) bool {
		if group, ok := strings.CutPrefix(string(p), "@"); ok {
			return slices.ContainsFunc(groups, func(g string) bool { return strings.EqualFold(g, group) })
		}
		ok, _ := path.Match(strings.ToLower(string(p)), strings.ToLower(name))
		return ok
	})
}
