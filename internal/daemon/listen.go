package daemon

import (
	"context"
	"net"
	"time"

	"consoled/gateway"
	"consoled/internal/config"
	"consoled/internal/wake"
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

// serveLocal serves the local socket. On a disk that cannot hold it yet, SSH works meanwhile.
func (d *Daemon) serveLocal() {
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	d.onClose(func() {
		stop()
		<-stopped
	})
	local, err := gateway.ListenLocal(d.Dir)
	if err != nil {
		d.Log.Warn("local commands will not work until this is cured", "cause", err)
	}
	go func() {
		defer close(stopped)
		for ; err != nil; local, err = gateway.ListenLocal(d.Dir) {
			if !wake.After(ctx, time.Second) {
				return
			}
		}
		go d.server.Serve(local)
		<-ctx.Done()
		local.Close()
	}()
}
