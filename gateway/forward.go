package gateway

import (
	"errors"

	"golang.org/x/crypto/ssh"

	"consoled/gateway/session"
	"consoled/gateway/tcp"
	"consoled/ports"
)

// serveForward answers ssh -L (RFC 4254, section 7.2). The destination is only ever a port's name:
// nothing is resolved or dialled.
func (c *conn) serveForward(request ssh.NewChannel) {
	s := c.session.Child()
	defer s.Close()
	p, protocol, err := destination(s, request.ExtraData())
	if err != nil {
		_ = request.Reject(ssh.Prohibited, err.Error()) // fails only where the client has gone
		return
	}
	if channel, requests, err := request.Accept(); err == nil {
		go ssh.DiscardRequests(requests)
		tcp.Serve(s, p, protocol, channel)
	}
}

func destination(s *session.Session, data []byte) (*ports.Port, tcp.Protocol, error) {
	var to struct {
		Name       string
		Number     uint32
		From       string
		FromNumber uint32
	}
	if err := ssh.Unmarshal(data, &to); err != nil {
		return nil, "", err
	}
	if err := s.Require(session.Watch); err != nil {
		s.Audit("denied", "", "forward")
		return nil, "", err
	}
	// Any other number is a mistake, such as ssh -J, which would type its greeting at the device.
	protocol, known := map[uint32]tcp.Protocol{23: tcp.Telnet, 2217: tcp.RFC2217, 4000: tcp.Raw}[to.Number]
	if !known {
		return nil, "", errors.New("only a port's name can be forwarded to, as NAME:23 for telnet, NAME:2217 for RFC 2217 or NAME:4000 for raw")
	}
	p, err := s.Port(to.Name)
	return p, protocol, err
}
