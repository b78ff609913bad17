//go:build interop

package test

import (
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"consoled/gateway"
	"consoled/ports"
	"consoled/test/rig"
)

func program(t *testing.T, argv ...string) *exec.Cmd {
	return exec.CommandContext(t.Context(), argv[0], argv[1:]...)
}

func TestOpenSSHPassesEveryByteBothWays(t *testing.T) {
	r, wire := oneWire(t)
	wire.Print(allBytes())
	r.Await("sw1", "read", func(info ports.Info) bool { return info.Received == 256 })
	wantEqual(t, rig.Finish(t, program(t, r.OpenSSH("ann", "log", "sw1", "--raw")...)), rig.Result{Stdout: allBytes()})

	client, received := program(t, r.OpenSSH("ann:sw1", "-T")...), rig.NewBuffer(t)
	client.Stdout = received
	stdin, err := client.StdinPipe()
	rig.Check(t, err)
	rig.Check(t, client.Start())
	sent := "\n~." + allBytes() + "\x14q"
	_, err = io.WriteString(stdin, sent)
	rig.Check(t, err)
	wantEqual(t, wire.Expect(sent), "")
	wire.Print(allBytes())
	received.Expect(allBytes())
	stdin.Close()
	rig.Check(t, client.Wait())
	wantEqual(t, received.String(), allBytes())
}

func TestOpenSSHBreak(t *testing.T) {
	r, u := withUART(t)
	keyboard, screen := onTerminal(t, program(t, r.OpenSSH("bob+sw1")...))
	screen.Expect("helps]")
	_, err := keyboard.WriteString("~B")
	rig.Check(t, err)
	screen.Expect("BREAK sent")
	wantEqual(t, u.breaks.Load(), 1)
	wantEqual(t, r.Wire("sw1").String(), "")
}

func TestOpenSSHAsEachRole(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"sw1"}, Config: "[agents]\nenabled = true"})
	for command, allowed := range map[string]string{"ports": "ann bob vic bot", "doctor": "ann bob vic", "resume sw1": "ann bob", "user list": "ann"} {
		for user := range strings.FieldsSeq("ann bob vic bot") {
			if got := rig.Finish(t, program(t, r.OpenSSH(user, command)...)); (got.Status == 0) != strings.Contains(allowed, user) {
				t.Errorf("%s as %s: %+v", command, user, got)
			}
		}
	}
}

func TestOpenSSHCertificate(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Tables: map[string]string{"ssh": "ca_keys = ['" + rig.PublicKey("ca") + "']"}})
	key := filepath.Join(t.TempDir(), "id_rsa")
	rig.Check(t, program(t, "ssh-keygen", "-q", "-t", "rsa", "-N", "", "-f", key).Run())
	rig.Check(t, program(t, "ssh-keygen", "-q", "-s", r.KeyFile("ca"), "-I", "laptop", "-n", "sam", "-V", "-1m:+1h", key).Run())
	r.Must("ann", "user add sam role=viewer ports=*")
	wantIn(t, rig.Finish(t, program(t, r.OpenSSH("sam", "-i", key, "version")...)).Stdout, "consoled test")
}

func TestAsciinemaPlaysACast(t *testing.T) {
	r, wire := oneWire(t)
	wire.Print("\x1b[1mcafé\x1b[m\r\nsw1#")
	awaitLog(r, "sw1", "sw1#")
	_, screen := onTerminal(t, program(t, "asciinema", "cat", writeFile(t, "sw1.cast", r.Must("ann", "log sw1 --cast"))))
	screen.Expect("\x1b[1mcafé\x1b[m")
}

func TestDeadAndSilentConnectionsEndAndAnIdleOneStays(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"sw1", "sw2"}})
	silent, err := net.Dial("tcp", r.Addr().String())
	rig.Check(t, err)
	defer silent.Close()
	idle, frozen := r.Attach("bob:sw2"), program(t, r.OpenSSH("ann:sw1")...)
	_, screen := onTerminal(t, frozen)
	screen.Expect("helps]")
	rig.Check(t, frozen.Process.Signal(unix.SIGSTOP))
	awaitClients(r, "sw1", 0)

	rig.Check(t, silent.SetDeadline(time.Now().Add(gateway.HandshakeTime)))
	_, err = io.ReadAll(silent)
	rig.Check(t, err)
	idle.Send("still here")
	r.Wire("sw2").Expect("still here")
}

// asNobody has a program run without root's powers, in a directory that it may use.
func asNobody(t *testing.T, cmd *exec.Cmd) *exec.Cmd {
	if os.Geteuid() == 0 {
		cmd.Path = "/proc/self/exe" // its directory is closed to others
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	dir := t.TempDir()
	rig.Check(t, os.Chmod(filepath.Dir(dir), 0o755))
	rig.Check(t, os.Chmod(dir, 0o777))
	cmd.Dir = dir
	return cmd
}

func TestAnUnprivilegedDaemonSaysWhatItMayNotOpen(t *testing.T) {
	t.Parallel()
	serve, log := asNobody(t, rig.Consoled(t, "serve", "--config", "c.toml", "--state", "state")), rig.NewBuffer(t)
	wire := rig.NewWire(t, filepath.Join(serve.Dir, "tty"))
	rig.Check(t, os.Chmod(wire.Path, 0))
	toml := "[ssh]\nlisten = '127.0.0.1:0'\n[discovery]\nenabled = false\n[ports.sw1]\ndevice = '" + wire.Path + "'\n"
	rig.Check(t, os.WriteFile(filepath.Join(serve.Dir, "c.toml"), []byte(toml), 0o644))
	serve.Stderr = log
	rig.Check(t, serve.Start())
	log.Expect("no permission to open")
	rig.Check(t, os.Chmod(wire.Path, 0o666))
	log.Expect("msg=connected")
	rig.Check(t, serve.Process.Signal(unix.SIGTERM))
	rig.Check(t, serve.Wait())
}

func TestTheLocalSocketKnowsItsCaller(t *testing.T) {
	r, _ := oneWire(t)
	local := func(args ...string) rig.Result {
		return rig.Finish(t, asNobody(t, rig.Consoled(t, append(args, "--state", r.StateDir)...)))
	}
	wantEqual(t, r.Local("user", "list").Status, 0)
	if os.Geteuid() != 0 {
		return // there is no other account to be
	}
	wantIn(t, local("ports").Stderr, "use sudo")
	rig.Check(t, os.Chmod(r.Root, 0o755))
	rig.Check(t, os.Chmod(r.StateDir, 0o755))
	wantIn(t, local("ports").Stderr, "is not a user")
	r.Must("ann", "user add nobody role=viewer ports=*")
	wantIn(t, local("ports").Stdout, "sw1")
	wantIn(t, local("user", "list").Stderr, "denied")
}
