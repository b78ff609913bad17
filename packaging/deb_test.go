//go:build deb

package packaging

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A shell runs lines in a scratch root, where dpkg runs the package's scripts but starts no service.
type shell struct {
	t    *testing.T
	root string
}

func (s shell) command(line string) *exec.Cmd {
	cmd := exec.Command("sh", "-ec", line)
	cmd.Dir = s.root
	cmd.Env = append(os.Environ(), "PATH="+s.root+"/usr/bin:"+os.Getenv("PATH")+":/usr/sbin:/sbin")
	return cmd
}

func (s shell) expect(line, pattern string) {
	s.t.Helper()
	output, err := s.command(line).CombinedOutput()
	if err != nil || !regexp.MustCompile(pattern).Match(output) {
		s.t.Fatalf("%s: %v, want %q in:\n%s", line, err, pattern, output)
	}
}

func (s shell) await(line, pattern string) []string {
	s.t.Helper()
	for start := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		output, _ := s.command(line).CombinedOutput()
		if match := regexp.MustCompile(pattern).FindStringSubmatch(string(output)); match != nil {
			return match
		} else if time.Since(start) > time.Minute {
			s.t.Fatalf("%s: never saw %q in:\n%s", line, pattern, output)
		}
	}
}

func TestInstallUseUpgradeAndPurge(t *testing.T) {
	const (
		dpkg  = `fakeroot dpkg --root="$PWD" --log=dpkg.log --force-script-chrootless --force-depends `
		state = " --state var/lib/consoled "
	)
	s := shell{t, must(os.MkdirTemp("", "deb"))} // short enough for a socket's path
	t.Cleanup(func() { os.RemoveAll(s.root) })
	s.expect("mkdir -p var/lib/dpkg etc; ssh-keygen -q -t ed25519 -N '' -f key", "")
	s.expect(dpkg+`--install "$CONSOLED_DEB"`, "consoled user add")
	s.expect("cat etc/passwd; ls etc/systemd/system/*.wants", `(?s)^consoled:.*consoled\.service\n$`)
	s.expect("zcat usr/share/doc/consoled/NOTICES.gz", `(?s)== Go\n.*go-sqlite3.*Permission is hereby granted`)
	s.expect(`test "$(dpkg-deb --field "$CONSOLED_DEB" Version | tr -cd 0-9 | sed s/^0*//)" = "$(consoled version`+` | head -n1 | tr -cd 0-9 | sed s/^0*//)"`, "")
	s.expect("consoled check --config etc/consoled/consoled.toml", "")

	device, tty, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer device.Close()
	defer tty.Close()
	conffile := filepath.Join(s.root, "etc/consoled/consoled.toml")
	settings := strings.NewReplacer(`# listen = ":2222"`, `listen = "127.0.0.1:0"`, "# enabled = true", "enabled = false", `# status = "ACT"`, `status = "none"`).
		Replace(string(must(os.ReadFile(conffile)))) + "[ports.core1]\ndevice = '" + tty.Name() + "'\n"
	must(0, os.WriteFile(conffile, []byte(settings), 0o600))

	serve := func() (ssh string, stop func()) {
		daemon := s.command("exec consoled serve --config etc/consoled/consoled.toml" + state + "2>log")
		daemon.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		s.expect("rm -f log", "")
		must(0, daemon.Start())
		t.Cleanup(func() { _ = daemon.Process.Kill() })
		port := s.await("cat log", `127\.0\.0\.1:([1-9]\d+)`)[1]
		return "ssh -F /dev/null -i key -o BatchMode=yes -o IdentitiesOnly=yes -o LogLevel=ERROR -o HostKeyAlias=box " +
				"-o UserKnownHostsFile=known_hosts -o StrictHostKeyChecking=accept-new -p " + port + " 127.0.0.1 -l ",
			func() { must(0, daemon.Process.Signal(syscall.SIGTERM)); must(0, daemon.Wait()) }
	}
	ssh, stop := serve()
	s.expect("! "+ssh+"ann ports", "Permission denied")
	s.expect("consoled"+state+`user add ann role=admin keys="$(cat key.pub)"`, "")
	s.await(ssh+"ann ports --json", `"connected": ?true`)
	s.expect("echo show clock | "+ssh+"ann:core1 -T", "")
	heard := make([]byte, len("show clock\n"))
	if _, err := io.ReadFull(device, heard); string(heard) != "show clock\n" {
		t.Fatalf("the device got %q (%v)", heard, err)
	}
	must(device.WriteString("12:00 UTC\r\n"))
	s.await(ssh+"ann log core1", "12:00 UTC")
	stop()

	s.expect(dpkg+`--install "$CONSOLED_DEB"`, "Setting up consoled .*\n$")
	ssh, stop = serve()
	s.expect(ssh+"ann log core1", "12:00 UTC")
	stop()

	s.expect("ls -R var/lib/consoled >before; "+dpkg+"--purge consoled; ls -R var/lib/consoled | cmp - before", "still in /var/lib/consoled")
	s.expect("find etc usr -name 'consoled*' 2>/dev/null || true", "^$")
}
