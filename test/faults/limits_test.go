//go:build faults

package faults

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"consoled/ai/guard"
	"consoled/ai/model/modeltest"
	"consoled/gateway"
	"consoled/internal/sim"
	"consoled/ports"
	"consoled/test/rig"
)

// capped has the kernel end a program that takes over 512 MiB, which is the smallest Pi's, or 30 s of CPU.
func capped(cmd *exec.Cmd) *exec.Cmd {
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -d 524288 && ulimit -t 30 && exec "$@"`, "sh"}, cmd.Args...)
	return cmd
}

// endless repeats its text for ever.
type endless string

func (e endless) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte(e), max(1, len(p)/len(e)))), nil
}

func wantRefusal(t *testing.T, what string, got rig.Result, why string) {
	t.Helper()
	if said := got.Stdout + got.Stderr; got.Status == 0 || !regexp.MustCompile(why).MatchString(said) {
		t.Errorf("%.60s: got the status %d and %.300q, want %s", what, got.Status, said, why)
	}
}

func TestEndlessFilesAreRefused(t *testing.T) {
	for _, args := range [][]string{{"check", "--config", "/dev/zero"}, {"import", "/dev/zero"}} {
		wantRefusal(t, args[0], rig.Finish(t, capped(rig.Consoled(t, args...))), `4(\.0)? MiB`)
	}
}

func TestEachLimitRefusesWithinACap(t *testing.T) {
	model := modeltest.Start(t, modeltest.Endless)
	r := rig.Start(t, rig.Options{
		Sim: sim.Options{Devices: []string{"core1"}}, Wires: []string{"deaf"}, Tables: map[string]string{"discovery": "enabled = false"},
		Config: fmt.Sprintf("[agents]\nenabled = true\n[ai]\nprofile = 'test'\n[ai.profiles.test]\nbase_url = %q\nmodel = 'test'", model.URL),
	})
	r.Close()
	serve, log := capped(rig.Consoled(t, "serve", "--config", r.ConfigPath, "--state", r.StateDir)), rig.NewBuffer(t)
	serve.Stderr = log
	rig.Check(t, serve.Start())
	log.Expect("msg=listening address=")
	address := log.Expect("\n")
	defer func() {
		if _, crash, crashed := strings.Cut(log.String(), "fatal error"); crashed {
			t.Errorf("the daemon died%.1000s", crash)
		}
	}()
	dial := func(user string) *ssh.Client {
		conn, err := ssh.Dial("tcp", address, &ssh.ClientConfig{
			User: user, Auth: []ssh.AuthMethod{ssh.PublicKeys(rig.Key(user))}, HostKeyCallback: ssh.FixedHostKey(r.HostKey.Signer().PublicKey()),
		})
		rig.Check(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	run := func(user, command string, input io.Reader) rig.Result {
		c := rig.Open(t, dial(user), "", command)
		go io.Copy(c.Stdin, input) //nolint:errcheck // ends with the command
		return c.Wait()
	}
	none := strings.NewReader("")
	rig.Eventually(t, "core1 is at its prompt", func() bool {
		r.Rack.Device("core1").Greet()
		return strings.Contains(run("ann", "ports core1", none).Stdout, "exec")
	})
	for range guard.MaxPending {
		run("bot", "exec core1 --timeout 1ms show clock", none)
	}

	for _, c := range []struct {
		user, command string
		input         endless
		why           string
	}{
		{"ann", "send core1", "description x\n", `4(\.0)? MiB`},
		{"ann", "exec core1 --stdin", "x", `4(\.0)? MiB`},
		{"ann", "exec core1 " + strings.Repeat("x", 5000), " ", `4,?095`},
		{"ann", "port set core1", " ", `4(\.0)? MiB`},
		{"ann", "restore", "[", `not a whole backup`},
		{"ann", "upload core1", "x", `256 MiB`},
		{"bot", "mcp", " ", `maximum line length`},
		{"ann", "search " + strings.Repeat("x", 100_000), " ", `over 65536 bytes`},
		{"ann", "search " + strings.Repeat("x", 5000), " ", `4096 bytes`},
		{"ann", "search " + strings.Repeat("x{1000}", 100), " ", `repeats too much`},
		{"ann", "search x -C 1000", " ", `at most 100`},
		{"ann", "log core1 -n 999999999", " ", `at most 100000`},
		{"ann", "ask core1 --accept-notice " + strings.Repeat("why ", 5000), " ", `16 KiB|16384`},
		{"ann", "ask core1 --accept-notice why", " ", `128 KiB|too long|does not end`},
		{"bot", "exec core1 --timeout 1ms show clock", " ", `32`},
	} {
		wantRefusal(t, c.command, run(c.user, c.command, c.input), c.why)
	}

	r.Wire("deaf").Deaf.Lock()
	defer r.Wire("deaf").Deaf.Unlock()
	paster := rig.Open(t, dial("ann"), "xterm", "attach deaf")
	_, err := io.CopyN(paster.Stdin, endless("x"), 256<<20)
	rig.Check(t, err)
	paster.Expect("is dropped")

	huge := rig.Open(t, dial("ann"), "xterm-256color", "")
	rig.Check(t, huge.Session.WindowChange(math.MaxInt32, math.MaxInt32))
	huge.Expect("core1")
	huge.Send("o")
	huge.Expect("policy")

	crowd := dial("vic")
	for range ports.MaxClients - 1 {
		rig.Open(t, crowd, "xterm", "attach deaf").Expect("helps]")
	}
	wantRefusal(t, "attach", run("vic", "attach deaf", none), `64 clients`)
	for range gateway.MaxChannels - (ports.MaxClients - 1) {
		_, err := crowd.NewSession()
		rig.Check(t, err)
	}
	if _, err := crowd.NewSession(); err == nil || !strings.Contains(err.Error(), "512 channels") {
		t.Errorf("one channel too many: %v", err)
	}

	status, err := os.ReadFile("/proc/" + strconv.Itoa(serve.Process.Pid) + "/status")
	rig.Check(t, err)
	t.Logf("%s", regexp.MustCompile(`VmHWM.*`).Find(status))
	rig.Check(t, serve.Process.Signal(unix.SIGTERM))
	rig.Check(t, serve.Wait())
}
