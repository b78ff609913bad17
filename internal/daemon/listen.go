package daemon

import (
	"net"

	"consoled/internal/config"
)

// sshListener is where SSH listens: on the sockets that the daemon was given, or at the config's address.
type sshListener struct {
	given   []net.Listener
	address config.Address
	own     net.Listener
}

func (s *sshListener) listeners() []net.Listener {
	if s.own != nil {
		return []net.Listener{s.own}
	}
	return s.given
}

// open moves to address, and returns the listeners that are new.
func (s *sshListener) open(address config.Address) ([]net.Listener, error) {
	if address == s.address || s.address != "" && len(s.given) > 0 {
		return nil, nil
	}
	if len(s.given) == 0 {
		s.close() // the two may overlap, as :22 and 10.0.0.1:22 do
		l, err := address.Listen("ssh.listen")
		if err != nil && s.address == "" {
			return nil, err
		} else if err != nil {
			s.own, _ = s.address.Listen("ssh.listen") // it was ours a moment ago
			return s.listeners(), err
		}
		s.own = l
	}
	s.address = address
	return s.listeners(), nil
}

func (s *sshListener) close() {
	for _, l := range s.listeners() {
		l.Close()
	}
}
