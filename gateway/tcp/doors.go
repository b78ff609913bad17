package tcp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"consoled/gateway/session"
	"consoled/internal/config"
	"consoled/internal/event"
	"consoled/ports"
)

// A door is one listener of the config file.
type door struct {
	port     string
	protocol Protocol
	address  config.Address
}

func doorsOf(name string, port config.Port) []door {
	return []door{{name, Raw, port.Raw}, {name, Telnet, port.Telnet}, {name, RFC2217, port.RFC2217}}
}

// credential makes whoever comes from an allowed address an operator of this one port, for as
// long as the config says so. No real user's name has a colon.
func (d door) credential(from netip.Addr) session.Credential {
	return func(h *session.Hub) (session.User, error) {
		port := h.Config().Ports[d.port]
		switch {
		case !slices.Contains(doorsOf(d.port, port), d):
			return session.User{}, errors.New("this door has been closed")
		case !port.Allows(from):
			return session.User{}, fmt.Errorf("%s is not in the allow list of %s", from.Unmap(), d.port)
		}
		user := config.User{Role: config.Operator, Ports: config.Patterns{config.Pattern(d.port)}}
		return session.User{Name: "tcp:" + string(d.protocol), User: user}, nil
	}
}

// Doors listens wherever the config file's ports ask for it.
type Doors struct {
	hub      *session.Hub
	ctx      context.Context
	stop     context.CancelCauseFunc
	refusals *rate.Limiter // a scan must not push real entries out of the audit trail
	serving  sync.WaitGroup

	mu        sync.Mutex
	listeners map[door]net.Listener
}

// New returns Doors with none open.
func New(hub *session.Hub) *Doors {
	d := &Doors{hub: hub, refusals: rate.NewLimiter(rate.Every(10*time.Second), 10), listeners: map[door]net.Listener{}}
	d.ctx, d.stop = context.WithCancelCause(context.Background())
	return d
}

// Apply opens and closes doors to match cfg. One that cannot open leaves the others running.
func (d *Doors) Apply(cfg *config.Config) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for open, listener := range d.listeners {
		if !slices.Contains(doorsOf(open.port, cfg.Ports[open.port]), open) {
			listener.Close()
			delete(d.listeners, open)
		}
	}
	for _, name := range cfg.PortNames() {
		for _, want := range doorsOf(name, cfg.Ports[name]) {
			if want.address == "" || d.listeners[want] != nil {
				continue
			}
			listener, listenErr := want.address.Listen("ports." + name + "." + string(want.protocol))
			if listenErr != nil {
				err = errors.Join(err, listenErr)
				continue
			}
			d.listeners[want] = listener
			d.hub.Log.Info("listening", "port", name, "protocol", want.protocol, "address", listener.Addr().String())
			d.serving.Go(func() { d.accept(want, listener) })
		}
	}
	return err
}

// Close closes every door, and waits for its clients to go.
func (d *Doors) Close() error {
	d.stop(ports.ErrStopping)
	err := d.Apply(&config.Config{})
	d.serving.Wait()
	return err
}

func (d *Doors) accept(at door, listener net.Listener) {
	for {
		switch conn, err := listener.Accept(); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // out of descriptors
			time.Sleep(100 * time.Millisecond)
		default:
			d.serving.Go(func() { d.admit(at, conn) })
		}
	}
}

func (d *Doors) admit(at door, conn net.Conn) {
	defer conn.Close()
	from := conn.RemoteAddr().(*net.TCPAddr)
	s, err := d.hub.Open(d.ctx, at.credential(from.AddrPort().Addr()), from.String())
	if err != nil {
		if d.refusals.Allow() {
			d.hub.Trail.Record(event.Actor{From: from.String()}, "refused", at.port, err.Error())
		}
		return
	}
	defer s.Close()
	if p, err := s.Port(at.port); err == nil {
		Serve(s, p, at.protocol, conn)
	}
}
