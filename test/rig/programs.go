//go:build interop

package rig

import (
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/term"
)

// A Program is real software at the far end of a null-modem cable. It is off until Start,
// so that the daemon can open the port first and see all that it prints.
type Program struct {
	Path string // the tty to name as a port's device
	Dir  string // its working directory

	t         testing.TB
	argv, env []string
	cable     *os.File
	keys      chan []byte
	stop      func()
}

// Bash is a shell with the prompt "ann@srv1:~$ ", on an xterm of 80 by 24.
func Bash(t testing.TB) *Program {
	return NewProgram(t, []string{"bash", "--norc", "--noprofile"}, `PS1=ann@srv1:~$ `, "HISTFILE=")
}

// UBoot is U-Boot on QEMU's ARM board. It counts down for two seconds, finds nothing to boot,
// and stops at "=> ". Its reset command boots it again.
func UBoot(t testing.TB) *Program {
	return NewProgram(t, []string{
		"qemu-system-arm", "-machine", "virt", "-m", "128", "-nodefaults", "-display", "none", "-nic", "none",
		"-bios", "/usr/lib/u-boot/qemu_arm/u-boot.bin", "-serial", "/dev/tty",
	})
}

// Vtysh is FRR's shell with the prompt "frr1# ", before a bgpd that has no port and leaves the kernel alone.
func Vtysh(t testing.TB) *Program {
	p := NewProgram(t, []string{"vtysh", "--vty_socket", ".", "--config_dir", ".", "--histfile", os.DevNull})
	for name, content := range map[string]string{"vtysh.conf": "hostname frr1\n", "bgpd.conf": ""} {
		p.check(os.WriteFile(filepath.Join(p.Dir, name), []byte(content), 0o600))
	}
	bgpd := exec.Command("/usr/lib/frr/bgpd", "--skip_runas", "--no_zebra", "--no_kernel", "--bgp_port", "0", "--vty_port", "0",
		"--vty_socket", ".", "--config_file", "bgpd.conf", "--pid_file", "bgpd.pid")
	bgpd.Dir = p.Dir
	p.check(bgpd.Start())
	t.Cleanup(func() { end(bgpd) })
	for giveUp := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		vty, err := net.Dial("unix", filepath.Join(p.Dir, "bgpd.vty"))
		if err == nil {
			vty.Close()
			return p
		}
		if time.Now().After(giveUp) {
			t.Fatal("bgpd did not start:", err)
		}
	}
}

// NewProgram puts any command line behind a cable, with env added to a plain environment.
func NewProgram(t testing.TB, argv []string, env ...string) *Program {
	p := &Program{Dir: t.TempDir(), t: t, argv: argv, keys: make(chan []byte), stop: func() {}}
	p.env = append([]string{"TERM=xterm", "LANG=C.UTF-8", "PATH=" + os.Getenv("PATH"), "HOME=" + p.Dir}, env...)
	cable, port, err := pty.Open()
	p.check(err)
	_, err = term.MakeRaw(int(port.Fd()))
	p.check(err)
	p.Path, p.cable = port.Name(), cable
	go p.receive()
	t.Cleanup(func() {
		p.stop()
		port.Close() // held until now, so that the cable never hangs up
		cable.Close()
	})
	return p
}

func (p *Program) receive() {
	for {
		buf := make([]byte, 4096)
		n, err := p.cable.Read(buf)
		if err != nil {
			return
		}
		select {
		case p.keys <- buf[:n]:
		case <-p.t.Context().Done():
			return
		}
	}
}

// Start switches the program on, or off and on again.
func (p *Program) Start() {
	p.stop()
	cmd := exec.Command(p.argv[0], p.argv[1:]...)
	cmd.Dir, cmd.Env = p.Dir, p.env
	tty, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	p.check(err)
	off := make(chan struct{})
	go func() { _, _ = io.Copy(p.cable, tty) }() // ends with the program
	go func() {
		for {
			select {
			case keys := <-p.keys:
				_, _ = tty.Write(keys) // lost if the program has ended
			case <-off:
				return
			}
		}
	}()
	p.stop = func() {
		close(off)
		end(cmd)
		tty.Close()
	}
}

func (p *Program) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatalf("%s: %v", p.argv[0], err)
	}
}

func end(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}
