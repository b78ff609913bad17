// Package demo owns the demo: the real daemon on loopback, in front of a simulated rack.
package demo

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"consoled/internal/config"
	"consoled/internal/daemon"
	"consoled/internal/sim"
	"consoled/ports"
	"consoled/ports/line"
)

// A Demo is a running demo.
type Demo struct {
	*daemon.Daemon
	key ssh.Signer
}

const user = "demo"

// Run starts a demo in a directory of its own, calls use, and cleans up.
func Run(version string, use func(*Demo) error) error {
	dir, err := os.MkdirTemp("", "consoled-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	rack, err := sim.Start(dir, sim.Options{Speed: 1, Lively: true})
	if err != nil {
		return err
	}
	defer rack.Close()

	_, private, _ := ed25519.GenerateKey(nil) // none of these can fail
	block, _ := ssh.MarshalPrivateKey(private, "")
	key, _ := ssh.NewSignerFromKey(private)
	in := func(name string) string { return filepath.Join(dir, name) }
	write := func(name, content string) error { return os.WriteFile(in(name), []byte(content), 0o600) }
	err = errors.Join(write("key", string(pem.EncodeToMemory(block))), write("consoled.toml", fmt.Sprintf(
		"[ssh]\nlisten = '127.0.0.1:0'\nname = 'demo'\n[discovery]\nenabled = false\n[users.%s]\nrole = 'admin'\nkeys = ['%s']\n%s",
		user, config.Key{PublicKey: key.PublicKey()}, Ports(rack))))
	if err != nil {
		return err
	}
	d, err := daemon.Start(daemon.Options{
		Config: daemon.Source{Path: in("consoled.toml")}, Dir: in("state"), Version: version, Log: slog.New(slog.DiscardHandler),
		DemoLogin: fmt.Sprintf("ssh -F %s %s@rack", in("ssh"), user), Open: Open(rack),
	})
	if err != nil {
		return err
	}
	defer d.Close()
	err = errors.Join(
		write("known_hosts", knownhosts.Line([]string{d.Addr().String()}, d.HostKey.Signer().PublicKey())+"\n"),
		write("ssh", fmt.Sprintf("HostName 127.0.0.1\nPort %d\nIdentityFile %q\nIdentitiesOnly yes\nUserKnownHostsFile %q\n",
			d.Addr().(*net.TCPAddr).Port, in("key"), in("known_hosts"))))
	if err != nil {
		return err
	}
	return use(&Demo{d, key})
}

// Dial logs in as the demo's user.
func (d *Demo) Dial() (*ssh.Client, error) {
	return ssh.Dial("tcp", d.Addr().String(), &ssh.ClientConfig{
		User: user, Auth: []ssh.AuthMethod{ssh.PublicKeys(d.key)}, HostKeyCallback: ssh.FixedHostKey(d.HostKey.Signer().PublicKey()),
	})
}

// Ports is the part of a config file that names a rack's devices.
func Ports(rack *sim.Rack) (toml string) {
	for _, device := range rack.Devices {
		toml += fmt.Sprintf("[ports.%s]\ndevice = %q\n", device.Name, device.Path)
		if device.Baud != 9600 {
			toml += fmt.Sprintf("baud = %d\n", device.Baud)
		}
	}
	return toml
}

// Open opens lines as the daemon does, and gives a rack's devices the BREAK that a pseudo-terminal cannot carry.
func Open(rack *sim.Rack) func(context.Context, string, config.Port) (line.Line, error) {
	return func(ctx context.Context, path string, settings config.Port) (line.Line, error) {
		l, err := ports.OpenLine(ctx, path, settings)
		for _, device := range rack.Devices {
			if err == nil && device.Path == path {
				return simulated{l.(line.Serial), device}, nil
			}
		}
		return l, err
	}
}

type simulated struct {
	line.Serial
	device *sim.Device
}

func (s simulated) Break() error {
	s.device.Break()
	return nil
}
