package test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"consoled/internal/skill"
	"consoled/internal/xmodem"
	"consoled/ports"
	"consoled/test/rig"
)

// firmware holds every byte value, the escape that leaves a console, and a word to look for.
func firmware() string { return strings.Repeat(allBytes()+"\x14q\r\n~.FIRMWARE", 20) }

// A deviceEnd runs XMODEM at the far end of a wire.
type deviceEnd struct {
	*rig.Wire
	t    *testing.T
	read int
}

func (d *deviceEnd) Next(ctx context.Context) ([]byte, error) {
	rig.Eventually(d.t, "the device hears something", func() bool { return len(d.String()) > d.read || ctx.Err() != nil })
	heard := d.String()[d.read:]
	if d.read += len(heard); heard == "" {
		return nil, ctx.Err()
	}
	return []byte(heard), nil
}

func (d *deviceEnd) Send(_ context.Context, p []byte) error {
	d.Print(string(p))
	return nil
}

func ymodem() xmodem.Options {
	return xmodem.Options{Protocol: xmodem.YModem, Name: "a.bin", Size: int64(len(firmware())), Progress: func(_, _ int64) {}, Ready: func() error { return nil }, Rest: func([]byte) {}}
}

func TestFilesCrossTheLineButNotTheRecording(t *testing.T) {
	r, wire := oneWire(t)
	ann, device := r.Attach("ann:sw1"), &deviceEnd{Wire: wire, t: t}
	upload := r.Pipe("ann", "upload sw1 --run loady")
	upload.Send(firmware())
	upload.Stdin.Close()
	wire.Expect("loady\r")
	var stored bytes.Buffer
	rig.Check(t, xmodem.Receive(t.Context(), device, &stored, ymodem()))
	wantEqual(t, stored.String(), firmware())
	wantIn(t, upload.Wait().Stderr, "100%", "sent 5400 bytes to sw1")

	download := r.Pipe("ann", "download sw1")
	rig.Check(t, xmodem.Send(t.Context(), device, strings.NewReader(firmware()), ymodem()))
	wire.Print("\r\ndone\r\n")
	result := download.Wait()
	wantEqual(t, result.Stdout, firmware())
	wantEqual(t, result.Status, 0)

	ann.Expect("done")
	ann.Send("mine again")
	wire.Expect("mine again")
	log := r.Must("ann", "log sw1")
	wantIn(t, log, "ann (upload) began: ymodem", "ann (download) ended", "done")
	wantNotIn(t, log+ann.String(), "FIRMWARE")
	wantIn(t, r.Must("ann", "audit"), "upload", "--run loady", "download")
}

func TestAnInterruptedUploadTellsTheDevice(t *testing.T) {
	r, wire := oneWire(t)
	upload := r.Pipe("bob", "upload sw1 --protocol xmodem")
	upload.Send(firmware())
	upload.Stdin.Close()
	upload.Stderr.Expect("waiting for sw1")
	wantEqual(t, wire.String(), "")
	wire.Print("C")
	wire.Expect("\x01\x01\xfe")
	upload.Conn.Close()
	wire.Expect("\x18\x18\x18\x18")
	awaitClients(r, "sw1", 0)
}

func TestADownloadThatNeverStartsLosesNoOutput(t *testing.T) {
	r, wire := oneWire(t)
	download := r.Pipe("bob", "download sw1")
	wire.Expect("C")
	wire.Print("Kernel panic\r\n")
	wire.Expect("C")
	rig.Check(t, download.Session.Signal(ssh.SIGINT))
	wantIn(t, download.Wait().Stderr, "interrupted")
	wantIn(t, r.Must("bob", "log sw1"), "Kernel panic")
}

func TestADownloadWhoseSenderFailsLeavesAnEmptyPrompt(t *testing.T) {
	r, wire := oneWire(t)
	wire.Print("\r\nann@srv1:~$ ")
	r.AwaitState("sw1", "exec")
	download := r.Pipe("bob", "download sw1 --run 'sb nope'")
	wire.Expect("sb nope\rC")
	wire.Print("sb nope\r\nsb: cannot open nope\r\nann@srv1:~$ C")
	wantIn(t, download.Wait().Stderr, "waits at a prompt")
	rig.Eventually(t, "each request is rubbed out", func() bool { return strings.Count(wire.String(), "C") == strings.Count(wire.String(), "\b") })
	wantIn(t, r.Must("bob", "log sw1"), "cannot open nope")
}

func TestTransfersThatCannotWorkSendNothing(t *testing.T) {
	r, wire := oneWire(t)
	wire.Print("\r\ncore1#")
	r.AwaitState("sw1", "exec")
	r.Fails("bob", "download sw1", 1, "waits at a prompt")
	r.Fails("bob", "upload sw1", 2, "stdin is empty")
	r.Fails("bob", "upload sw1 --protocol zmodem", 2, "xmodem-1k", "data")
	wantIn(t, r.Terminal("bob", "upload sw1").Wait().Stdout, "a terminal would change")
	r.Attach("ann:sw1")
	r.Fails("bob", "upload sw1", 1, "ann has the keyboard", "data")
	r.Must("ann", "port set sw1 flow=xonxoff")
	r.Fails("ann", "upload sw1", 1, "cannot carry every byte", "data")
	wantEqual(t, wire.String(), "")
}

func TestAnImportedConfigServesTheSamePort(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	wire, old := rig.NewWire(t, filepath.Join(dir, "tty")), filepath.Join(dir, "ser2net.yaml")
	rig.Check(t, os.WriteFile(old, fmt.Appendf(nil, "connection: &sw1\n  accepter: tcp,127.0.0.1,0\n  connector: serialdev,%s,57600n81\n  options:\n    openstr: hello\n", wire.Path), 0o600))
	result := rig.Finish(t, rig.Consoled(t, "import", old))
	wantIn(t, result.Stderr, "openstr")
	r := rig.Start(t, rig.Options{Config: result.Stdout})
	r.Await("sw1", "connected at 57600", func(info ports.Info) bool { return info.Connected && info.Settings.Baud == 57600 })
	callDoor(t, r, "raw").send("moved")
	wire.Expect("moved")
	wantEqual(t, rig.Finish(t, rig.Consoled(t, "import", filepath.Join(dir, "none"))).Status, 1)
}

func installSkill(t *testing.T, home string, args ...string) (setup skill.Setup, said string) {
	t.Helper()
	cmd := rig.Consoled(t, append([]string{"skill", "install", "--json"}, args...)...)
	cmd.Env = append(cmd.Env, "HOME="+home, "CLAUDE_CONFIG_DIR=", "XDG_CONFIG_HOME=")
	result := rig.Finish(t, cmd)
	rig.Check(t, json.Unmarshal([]byte(result.Stdout), &setup))
	return setup, result.Stderr
}

func TestSkillInstallOverwritesNothing(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	first, said := installSkill(t, home)
	wantIn(t, said, ".claude/skills/consoled/SKILL.md", ".agents/skills/consoled/SKILL.md", ".config/opencode/skills/consoled/SKILL.md")
	wantIn(t, first.String(), "IdentitiesOnly=yes", "consoled user add bot")
	edited := filepath.Join(home, ".claude/skills/consoled/SKILL.md")
	rig.Check(t, os.WriteFile(edited, []byte("mine"), 0o600))
	second, said := installSkill(t, home)
	wantNotIn(t, said, "wrote")
	wantEqual(t, second.String(), first.String())
	kept, _ := os.ReadFile(edited)
	wantEqual(t, string(kept), "mine")
}

func TestMonitoringFollowsAReload(t *testing.T) {
	r, core1 := agentAtCore1(t)
	posted, logged := rig.NewBuffer(t), rig.NewBuffer(t)
	chat := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, post *http.Request) { _, _ = io.Copy(posted, post.Body) }))
	defer chat.Close()
	syslog, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	rig.Check(t, err)
	defer syslog.Close()
	go io.Copy(logged, syslog) //nolint:errcheck // ends with the test
	rig.Check(t, r.Reconfigure("", fmt.Sprintf("[metrics]\nlisten = '127.0.0.1:0'\n[webhook]\nurl = %q\n[syslog]\nurl = 'udp://%s'\nlines = true", chat.URL, syslog.LocalAddr())))

	r.Fails("bot", "exec core1 --timeout 1ms show clock", 1, "still waiting")
	posted.Expect("core1 bot waits for approval")
	logged.Expect(`user="bot"`)
	core1.Flap()
	posted.Expect("core1 link-down")
	logged.Expect("port=core1 kind=link-down")
	core1.Log("enable secret hunter2")
	logged.Expect("core1: enable secret <redacted-")

	scrape := func(path string) string {
		response, err := chat.Client().Get("http://" + announced(t, r, `"serving metrics"`) + path)
		if err != nil {
			return "no answer"
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return string(body)
	}
	wantIn(t, scrape("/metrics"), `consoled_port_connected{port="core1"} 1`, `consoled_events_total{port="core1",kind="link-down"} 1`, "consoled_approvals_waiting 1")
	wantEqual(t, scrape("/healthz"), "ok\n")
	rig.Check(t, r.Reconfigure("[metrics]\nlisten = '127.0.0.1:0'", ""))
	wantEqual(t, scrape("/healthz"), "no answer")
}
