package command

import (
	"fmt"
	"strings"

	"golang.org/x/crypto/ssh"

	"consoled/gateway/session"
	"consoled/internal/config"
)

func userCommands() Table {
	return Table{
		{Name: "user list", Summary: "List the users.", Examples: []string{""}, Need: session.Administer, New: Of[listUsers]},
		{
			Name: "user add", Summary: "Add a user.", Need: session.Administer, Audited: true, New: func() Runner { return &setUser{add: true} },
			Examples: []string{`ann role=admin keys="$(cat ann.pub)"`, `bob role=operator ports=@rack1,edge* keys="$(cat bob.pub)"`},
		},
		{
			Name: "user set", Summary: "Change a user. Whatever they may no longer do ends at once.", Need: session.Administer, Audited: true, New: Of[setUser],
			Examples: []string{"bob role=viewer", "bob < settings.json"},
		},
		{Name: "user remove", Summary: "Remove a user, and end their connections.", Examples: []string{"bob"}, Need: session.Administer, Audited: true, New: Of[removeUser]},
	}
}

type userView struct {
	Name     string          `json:"name"`
	Role     config.Role     `json:"role"`
	Ports    config.Patterns `json:"ports"`
	Keys     []string        `json:"keys"` // fingerprints
	Password bool            `json:"password"`
	InFile   bool            `json:"in_file"`
}

type listUsers struct{}

func (*listUsers) Run(c *Call) error {
	var views []userView
	for _, u := range c.Users() {
		view := userView{Name: u.Name, Role: u.Role, Ports: append(config.Patterns{}, u.Ports...), Keys: []string{}, Password: u.PasswordHash != "", InFile: u.InFile}
		for _, key := range u.Keys {
			view.Keys = append(view.Keys, strings.TrimSpace(ssh.FingerprintSHA256(key)+" "+key.Comment))
		}
		views = append(views, view)
	}
	return PrintTable(c, views, "USER ROLE PORTS FROM LOGIN", func(v userView) []string {
		if v.Password {
			v.Keys = append(v.Keys, "password")
		}
		from := either(v.InFile, "file", "command")
		return []string{v.Name, string(v.Role), strings.Trim(fmt.Sprint(v.Ports), "[]"), from, strings.Join(v.Keys, ", ")}
	})
}

// OnUser is the argument of a command that works on one user.
type OnUser struct {
	User string `arg:"" help:"The name that they log in with."`
}

type setUser struct {
	OnUser
	Changes
	add bool
}

func (s *setUser) Run(c *Call) error {
	changes, err := s.read(c)
	if c.Detail = s.User + " " + c.Detail; err != nil {
		return err
	}
	if err := c.SetUser(c.Context(), s.User, changes, s.add); err != nil {
		return err
	}
	user, _ := c.Lookup(s.User)
	if len(user.Keys) == 0 && user.PasswordHash == "" && len(c.Config().SSH.CAs) == 0 {
		c.Say("%[1]s cannot log in until they have a key: user set %[1]s keys=...", user.Name)
	}
	return c.Done(nil, "%s is set, as %s", user.Name, user.Role)
}

type removeUser struct{ OnUser }

func (r *removeUser) Run(c *Call) error {
	return c.Done(c.RemoveUser(c.Context(), r.User), "%s is removed", r.User)
}
