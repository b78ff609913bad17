package gateway

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/bcrypt"
	"golang.org/x/crypto/ssh"

	"consoled/gateway/session"
	"consoled/internal/config"
)

// maxAuthTries leaves room for an agent with many keys.
const maxAuthTries = 32

var errRefused = errors.New("permission denied")

// splitLogin divides ann:core1 or ann+core1 into the user and the port. With no port it means the menu.
func splitLogin(login string) (user, target string) {
	i := strings.IndexAny(login, ":+")
	if i < 0 {
		return login, ""
	}
	if strings.EqualFold(login[i+1:], config.MenuTarget) {
		return login[:i], ""
	}
	return login[:i], login[i+1:]
}

func (c *conn) config() *ssh.ServerConfig {
	supported := ssh.SupportedAlgorithms()
	cfg := &ssh.ServerConfig{
		Config:                  ssh.Config{KeyExchanges: withoutSHA1(supported.KeyExchanges), MACs: withoutSHA1(supported.MACs), Ciphers: supported.Ciphers},
		PublicKeyAuthAlgorithms: supported.PublicKeyAuths,
		MaxAuthTries:            maxAuthTries,
		// The library turns NoClientAuth on, so without this callback everyone would get in.
		NoClientAuthCallback: func(ssh.ConnMetadata) (_ *ssh.Permissions, err error) {
			c.proven, err = peerCredential(c.Conn)
			return nil, err
		},
		PublicKeyCallback: func(meta ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			_, permissions, err := c.checkKey(meta, key)
			return permissions, err
		},
		VerifiedPublicKeyCallback: func(meta ssh.ConnMetadata, key ssh.PublicKey, _ *ssh.Permissions, _ string) (permissions *ssh.Permissions, err error) {
			c.proven, permissions, err = c.checkKey(meta, key)
			return permissions, err
		},
		AuthLogCallback: c.attempted,
	}
	if slices.ContainsFunc(c.server.hub.Users(), func(u session.User) bool { return u.PasswordHash != "" }) {
		cfg.PasswordCallback = c.checkPassword
	}
	return cfg
}

func (c *conn) checkKey(meta ssh.ConnMetadata, key ssh.PublicKey) (credential session.Credential, permissions *ssh.Permissions, err error) {
	name, _ := splitLogin(meta.User())
	credential = session.ByKey(name, key)
	if cert, ok := key.(*ssh.Certificate); ok {
		checker := ssh.CertChecker{SupportedCriticalOptions: []string{"source-address"}} // the library enforces it
		if cert.CertType != ssh.UserCert || checker.CheckCert(name, cert) != nil {
			return nil, nil, errRefused
		}
		credential, permissions = session.ByAuthority(name, cert.SignatureKey), &cert.Permissions
	}
	if _, err := credential(c.server.hub); err != nil && !errors.Is(err, session.ErrAgentsOff) { // which its owner is told
		return nil, nil, errRefused
	}
	return credential, permissions, nil
}

// passwordDelay is what a wrong password costs its address, over however many connections.
const passwordDelay = 2 * time.Second

// passwordGates lets each address try one password at a time. Addresses share a fixed number of gates.
type passwordGates struct {
	seed  maphash.Seed
	gates [64]chan struct{}
}

func newPasswordGates() *passwordGates {
	g := &passwordGates{seed: maphash.MakeSeed()}
	for i := range g.gates {
		g.gates[i] = make(chan struct{}, 1)
	}
	return g
}

func (g *passwordGates) of(origin netip.Prefix) chan struct{} {
	return g.gates[maphash.Comparable(g.seed, origin)%uint64(len(g.gates))]
}

func (c *conn) checkPassword(meta ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) {
	gate := c.server.passwords.of(c.origin)
	select {
	case gate <- struct{}{}:
		defer func() { <-gate }()
	case <-c.ctx.Done():
		return nil, errRefused
	}
	delay := time.After(passwordDelay) // from before the check, so that it does not tell who has a password
	name, _ := splitLogin(meta.User())
	user, _ := c.server.hub.Lookup(name)
	if bcrypt.CompareHashAndPassword([]byte(user.PasswordHash), password) != nil {
		<-delay
		return nil, errRefused
	}
	c.proven = session.ByPassword(name, user.PasswordHash)
	return nil, nil
}

// attempted hears the library's last word on each attempt, and opens the session after a good one.
func (c *conn) attempted(meta ssh.ConnMetadata, method string, err error) {
	name, target := splitLogin(meta.User())
	if err != nil {
		c.server.mu.Lock()
		defer c.server.mu.Unlock()
		c.proven, c.refused = nil, cmp.Or(name[:min(len(name), 64)], "-")
		return
	}
	c.target = target
	if c.session, c.refusal = c.server.hub.Open(c.ctx, c.proven, c.from); c.refusal == nil {
		c.refusal = c.server.seat(c, c.session.May(session.Administer))
	}
	if c.refusal != nil {
		c.end(c.refusal)
		return
	}
	context.AfterFunc(c.session.Context(), func() { c.end(context.Cause(c.session.Context())) })
	if !c.local() {
		c.session.Audit("login", "", method)
	}
}
