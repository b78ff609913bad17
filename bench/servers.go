package main

import (
	"bufio"
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"
)

// A contender is a console server, and how to set it up and reach its ports.
type contender struct {
	name  string
	start func(*server) error
	// dial attaches to a port: as a person's terminal or, where the server tells them apart, as a pipe.
	dial func(s *server, port int, terminal bool) (io.ReadWriteCloser, error)
}

func consoled() contender {
	return contender{"consoled", (*server).startConsoled, func(s *server, port int, terminal bool) (io.ReadWriteCloser, error) {
		return s.ssh(fmt.Sprint("ann:p", port), "", terminal)
	}}
}

func conserver() contender {
	return contender{"conserver", (*server).startConserver, (*server).dialConserver}
}

func ser2net() contender {
	return contender{"ser2net", (*server).startSer2net, func(s *server, port int, _ bool) (io.ReadWriteCloser, error) {
		return net.Dial("tcp", s.address(fmt.Sprint("p", port)))
	}}
}

func sshdConserver() contender {
	start := func(s *server) error { return errors.Join(s.startConserver(), s.startSSHD()) }
	return contender{"sshd + conserver", start, func(s *server, port int, _ bool) (io.ReadWriteCloser, error) {
		return s.ssh(s.account, fmt.Sprintf("exec console -n -C /dev/null -U -M 127.0.0.1 -p %s p%d", s.port("conserver"), port), true)
	}}
}

func sshdTio() contender {
	return contender{"sshd + tio", (*server).startSSHD, func(s *server, port int, _ bool) (io.ReadWriteCloser, error) {
		return s.ssh(s.account, fmt.Sprintf("exec tio -b 115200 --log --log-file %s/p%d %s", s.recordings, port, s.ttys[port]), true)
	}}
}

// A server is a contender that runs, with the ports p0, p1 and so on.
type server struct {
	contender
	processes
	binary, dir, recordings, account string
	ttys                             []string
	baud                             int
	key                              ssh.Signer
	ports                            map[string]string
	clients                          []io.Closer
}

// serve starts c on the devices, calls use, and stops it. It does nothing for a contender that was not asked for.
func (b *bench) serve(c contender, devices rack, baud int, use func(*server) error) (err error) {
	if !b.peers.MatchString(c.name) {
		return nil
	}
	s := &server{contender: c, binary: b.binary, baud: baud, ports: map[string]string{}}
	for _, d := range devices {
		s.ttys = append(s.ttys, d.tty.Name())
		d.flush()
	}
	me, err := user.Current()
	if err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp(b.dir, ""); err != nil {
		return err
	}
	defer os.RemoveAll(s.dir)
	s.account, s.recordings = me.Username, filepath.Join(s.dir, "state", "recordings")
	_, private, _ := ed25519.GenerateKey(nil) // none of these can fail
	block, _ := ssh.MarshalPrivateKey(private, "")
	s.key, _ = ssh.NewSignerFromKey(private)
	defer s.close()
	if err = errors.Join(os.MkdirAll(s.recordings, 0o700), s.write("key", "%s", pem.EncodeToMemory(block)), c.start(s)); err == nil {
		err = use(s)
	}
	if errors.Is(err, errLost) && c.name != consoled().name {
		log.Printf("%s lost output, so this round of it does not count", c.name)
	} else if err != nil {
		said := readAll(filepath.Join(s.dir, "stderr"))
		return fmt.Errorf("%s: %w\n%s", c.name, err, said[max(0, len(said)-500):])
	}
	return nil
}

func (s *server) hangUp() {
	for _, client := range s.clients {
		client.Close()
	}
	s.clients = nil
}

func (s *server) close() {
	s.hangUp()
	s.stop()
}

// expectRecorded checks that each port's recording holds its text.
func (s *server) expectRecorded(texts [][]byte) error {
	for port, text := range texts {
		err := await(func() error {
			recorded, err := os.ReadFile(fmt.Sprint(s.recordings, "/p", port))
			if s.name == consoled().name {
				recorded, err = s.local("log", fmt.Sprint("p", port), "--raw").Output()
			}
			if err == nil && !bytes.Contains(recorded, text) {
				err = fmt.Errorf("the recording of port %d: %w", port, errLost)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// local is a consoled command on the server itself.
func (s *server) local(args ...string) *exec.Cmd {
	return exec.Command(s.binary, append([]string{"--state", filepath.Dir(s.recordings)}, args...)...)
}

// attach is dial for a server that may still be starting. The client lasts as long as the server.
func (s *server) attach(port int, terminal bool) (client io.ReadWriteCloser, err error) {
	err = await(func() error {
		client, err = s.dial(s, port, terminal)
		return err
	})
	if err == nil {
		s.clients = append(s.clients, client)
	}
	return client, err
}

func (s *server) write(name, format string, args ...any) error {
	return os.WriteFile(filepath.Join(s.dir, name), fmt.Appendf(nil, format, args...), 0o600)
}

// port returns a free TCP port that the kernel picked for this purpose.
func (s *server) port(purpose string) string {
	if s.ports[purpose] == "" {
		if l, err := net.Listen("tcp", "127.0.0.1:0"); err == nil { // the server reports an empty one
			_, s.ports[purpose], _ = net.SplitHostPort(l.Addr().String())
			l.Close()
		}
	}
	return s.ports[purpose]
}

func (s *server) address(purpose string) string { return "127.0.0.1:" + s.port(purpose) }

func (s *server) eachPort(stanza func(name, tty string) string) (all string) {
	for i, tty := range s.ttys {
		all += stanza(fmt.Sprint("p", i), tty)
	}
	return all
}

func (s *server) startConsoled() error {
	ports := s.eachPort(func(name, tty string) string { return fmt.Sprintf("[ports.%s]\ndevice = %q\n", name, tty) })
	return errors.Join(
		s.write("consoled.toml", "[ssh]\nlisten = %q\n[discovery]\nenabled = false\nbaud = %d\n[users.ann]\nrole = 'admin'\nkeys = [%q]\n%s",
			s.address("ssh"), s.baud, ssh.MarshalAuthorizedKey(s.key.PublicKey()), ports),
		s.processes.start(s.dir, s.binary, "serve", "--config", "consoled.toml", "--state", "state"))
}

func (s *server) startConserver() error {
	ports := s.eachPort(func(name, tty string) string { return fmt.Sprintf("console %s { device %s; }\n", name, tty) })
	err := errors.Join(
		s.write("conserver.cf", "config * { sslrequired no; }\naccess * { trusted 127.0.0.1; }\n"+
			"default * { master 127.0.0.1; type device; baud %d; parity none; options !ixon,!ixoff; rw *; logfile %s/&; }\n%s", s.baud, s.recordings, ports),
		s.processes.start(s.dir, "conserver", "-C", "conserver.cf", "-M", "127.0.0.1", "-p", s.port("conserver"), "-n"))
	if err != nil {
		return err
	}
	return await(func() error {
		client, err := s.dialConserver(len(s.ttys)-1, true)
		if err != nil {
			return err
		}
		return client.Close()
	})
}

// dialConserver speaks conserver's protocol itself, so that no client program slows it.
func (s *server) dialConserver(port int, _ bool) (io.ReadWriteCloser, error) {
	for address := s.address("conserver"); ; {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return nil, err
		}
		replies, reply := bufio.NewReader(conn), ""
		for _, request := range []string{"", "login ann\r\n", fmt.Sprintf("call p%d\r\n", port)} {
			fmt.Fprint(conn, request)
			if reply, err = replies.ReadString('\n'); err != nil {
				return nil, errors.Join(err, conn.Close())
			}
		}
		if strings.HasPrefix(reply, "[") {
			_, err := fmt.Fprint(conn, "\x05c;") // ends the login
			return conn, err
		}
		conn.Close()
		address = "127.0.0.1:" + strings.TrimSpace(reply) // of the process that has this console
	}
}

func (s *server) startSer2net() error {
	return errors.Join(s.write("ser2net.yaml", "%s", s.eachPort(func(name, tty string) string {
		return fmt.Sprintf("connection: &%s\n  accepter: tcp(nodelay),127.0.0.1,%s\n  connector: serialdev(nouucplock),%s,%dn81,local\n"+
			"  options:\n    chardelay: false\n    max-connections: 4\n    trace-read: %s/%[1]s\n", name, s.port(name), tty, s.baud, s.recordings)
	})), s.processes.start(s.dir, "ser2net", "-n", "-c", "ser2net.yaml", "-P", "pid"))
}

// startSSHD gives logins an empty home, so that no shell start-up file is timed.
func (s *server) startSSHD() error {
	_ = os.MkdirAll("/run/sshd", 0o755) // only root needs it
	return errors.Join(
		s.write("authorized_keys", "%s", ssh.MarshalAuthorizedKey(s.key.PublicKey())),
		s.write("sshd_config", "ListenAddress %s\nHostKey %[2]s/key\nAuthorizedKeysFile %[2]s/authorized_keys\nSetEnv HOME=%[2]s\n"+
			"PidFile none\nStrictModes no\nUsePAM no\nPermitUserRC no\nMaxStartups 200\n", s.address("ssh"), s.dir),
		s.processes.start(s.dir, "/usr/sbin/sshd", "-D", "-e", "-f", filepath.Join(s.dir, "sshd_config")))
}

// ssh starts a command or, where that is empty, a shell.
func (s *server) ssh(login, command string, terminal bool) (io.ReadWriteCloser, error) {
	conn, err := ssh.Dial("tcp", s.address("ssh"), &ssh.ClientConfig{
		User: login, Auth: []ssh.AuthMethod{ssh.PublicKeys(s.key)}, HostKeyCallback: ssh.InsecureIgnoreHostKey(),
	})
	if err != nil {
		return nil, err
	}
	session, err := conn.NewSession()
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	in, _ := session.StdinPipe() // these fail only after the start
	out, _ := session.StdoutPipe()
	if terminal {
		err = session.RequestPty("xterm-256color", 24, 80, ssh.TerminalModes{ssh.ECHO: 0})
	}
	if command == "" {
		err = errors.Join(err, session.Shell())
	} else {
		err = errors.Join(err, session.Start(command))
	}
	return struct {
		io.Reader
		io.Writer
		io.Closer
	}{out, in, conn}, err
}
