package test

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"consoled/test/rig"
)

func TestServeUnderSystemdWithABadPin(t *testing.T) {
	t.Parallel()
	state, wire := t.TempDir(), rig.NewWire(t, filepath.Join(t.TempDir(), "tty"))
	settings := fmt.Sprintf("ssh.listen = '127.0.0.1:0'\ndiscovery.enabled = false\nleds.status = 'none'\n[ports.sw1]\ndevice = %q\n", wire.Path)
	config := writeFile(t, "consoled.toml", settings+"led = 'no-such-pin'")

	systemd, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: filepath.Join(state, "n")})
	rig.Check(t, err)
	defer systemd.Close()
	told := rig.NewBuffer(t)
	go io.Copy(told, systemd) //nolint:errcheck // ends with the test

	serve := rig.Consoled(t, "serve", "--config", config, "--state", state)
	serve.Env = append(serve.Env, "NOTIFY_SOCKET="+systemd.LocalAddr().String())
	rig.Check(t, serve.Start())
	told.Expect("STATUS=1 of 1 ports connected, 0 attached, SSH on 127.0.0.1:")
	told.Expect("no users yet")
	wantIn(t, consoled(t, "", "--state", state, "doctor").Stdout, `the LED of sw1 ("no-such-pin") does not work`)
	wantIn(t, consoled(t, "", "--state", state, "locate", "sw1").Stderr, "no LED works for sw1")

	rig.Check(t, os.WriteFile(config, []byte(settings), 0o600))
	rig.Check(t, serve.Process.Signal(unix.SIGHUP))
	wantIn(t, told.String(), "READY=1", "FDSTORE=1")
	told.Expect("RELOADING=1")
	told.Expect("READY=1")
	wantNotIn(t, consoled(t, "", "--state", state, "doctor").Stdout, "LED")

	rig.Check(t, serve.Process.Signal(unix.SIGTERM))
	rig.Check(t, serve.Wait())
	told.Expect("STOPPING=1")
	wantNotIn(t, told.String(), "FDSTOREREMOVE")
}
