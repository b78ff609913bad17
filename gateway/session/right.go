package session

import (
	"errors"

	"consoled/internal/config"
)

// A Right is something that a role may do. Its text completes "may not".
type Right string

// The rights.
const (
	Read       Right = "read"
	Watch      Right = "attach to a port or ask the observer"
	SeeSecrets Right = "see output with its secrets"
	Type       Right = "type at a port or change it"
	Propose    Right = "propose commands"
	Approve    Right = "approve commands"
	Administer Right = "administer the server"
)

// Roles lists who has a right.
func (r Right) Roles() []config.Role {
	switch r {
	case Read:
		return []config.Role{config.Admin, config.Operator, config.Viewer, config.Agent}
	case Watch:
		return []config.Role{config.Admin, config.Operator, config.Viewer}
	case Propose:
		return []config.Role{config.Admin, config.Operator, config.Agent}
	case SeeSecrets, Type, Approve:
		return []config.Role{config.Admin, config.Operator}
	default:
		return []config.Role{config.Admin}
	}
}

// ErrDenied is wrapped by every refusal for want of a right.
var ErrDenied = errors.New("denied")
