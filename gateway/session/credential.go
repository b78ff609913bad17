package session

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/crypto/ssh"

	"consoled/internal/config"
)

// A Credential is what someone proved at a door. It gives their user as things stand now, or says
// why it no longer holds.
type Credential func(*Hub) (User, error)

// Named is the credential of a user whom the operating system vouches for.
func Named(name string) Credential {
	return named(name, func(*Hub, User) bool { return true }, "")
}

// ErrAgentsOff refuses MCP and the agent role.
var ErrAgentsOff = errors.New("agents are off: an admin can set enabled = true under [agents] in the config file")

func named(name string, holds func(*Hub, User) bool, otherwise string) Credential {
	return func(h *Hub) (User, error) {
		switch user, ok := h.Lookup(name); {
		case !ok:
			return user, fmt.Errorf("%s has been removed, or is not a user", name)
		case !holds(h, user):
			return user, errors.New(otherwise)
		case user.Role == config.Agent && !h.Config().Agents.Enabled: // last, so that only its owner learns this
			return user, ErrAgentsOff
		default:
			return user, nil
		}
	}
}

// ByKey is the credential of a user's own key.
func ByKey(name string, key ssh.PublicKey) Credential {
	return named(name, func(_ *Hub, u User) bool { return among(u.Keys, key) }, "your key has been removed")
}

// ByAuthority is the credential of a certificate, which the caller has checked, from this authority.
func ByAuthority(name string, authority ssh.PublicKey) Credential {
	return named(name, func(h *Hub, _ User) bool { return among(h.Config().SSH.CAs, authority) },
		"your certificate's authority is no longer trusted")
}

// ByPassword is the credential of a password, which the caller has checked against hash.
func ByPassword(name, hash string) Credential {
	return named(name, func(_ *Hub, u User) bool { return u.PasswordHash == hash }, "your password has been changed")
}

// Owner is the credential of root, or of the daemon's own user, on this machine.
func Owner(name string) Credential {
	return func(*Hub) (User, error) { return User{Name: name, User: config.User{Role: config.Admin}}, nil }
}

func among(keys []config.Key, key ssh.PublicKey) bool {
	return slices.ContainsFunc(keys, func(k config.Key) bool { return k.Is(key) })
}
