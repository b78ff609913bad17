package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"consoled/ports/text"
)

// settle is how long the status must stand before it goes on the card. Each change of address
// starts this program again, so the steps of a boot cost no writes.
const settle = 20 * time.Second

func (b box) status() error {
	name, _ := os.Hostname() // it cannot fail on Linux
	var problems []string
	if exec.Command("systemctl", "--quiet", "is-active", "consoled").Run() != nil {
		problems = []string{"consoled is not running: log in for maintenance, and see `journalctl -u consoled`"}
	}
	report := b.report(name, addresses(), problems)
	shown := os.WriteFile("/dev/tty1", append([]byte("\x1b[H\x1b[2J"), report...), 0)

	file := filepath.Join(b.card, "status.txt")
	if holds(file, report) {
		return shown
	}
	time.Sleep(settle)
	signal.Ignore(syscall.SIGTERM)
	return errors.Join(shown, whileWritable(b.card, func() error { return os.WriteFile(file, report, 0o600) }))
}

// addresses returns a line for each address of an interface that is plugged in.
func addresses() (lines []string) {
	links, _ := net.Interfaces() // an error leaves none, which the report says
	for _, link := range links {
		if link.Flags&(net.FlagRunning|net.FlagLoopback) == net.FlagRunning {
			list, _ := link.Addrs()
			for _, address := range list {
				lines = append(lines, fmt.Sprintf("%s on %s", address, link.Name))
			}
		}
	}
	return lines
}

// report ends its lines with CR LF, for Notepad.
func (b box) report(name string, addresses, problems []string) (report []byte) {
	section := func(title string, lines ...string) {
		for _, line := range lines {
			report = fmt.Appendf(report, "%-13s%s\r\n", title, text.Safe(line))
			title = ""
		}
	}
	if len(addresses) == 0 {
		addresses = []string{"none: no cable is plugged in"}
	}
	section("Log in", "ssh admin@"+name+".local", "ssh admin@consoled.local")
	section("Host key", fingerprint(filepath.Join(b.state, "consoled", hostKeyFile)))
	section("Addresses", addresses...)
	section("Maintenance", "ssh -p 2200 root@"+name+".local", fingerprint(filepath.Join(b.run, hostKeyFile)))

	files, _ := filepath.Glob(filepath.Join(b.run, "*.problems")) // the pattern is valid
	for _, file := range files {
		data, _ := os.ReadFile(file) // gone means solved
		problems = append(problems, strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })...)
	}
	for _, problem := range problems {
		section("PROBLEM", problem)
	}
	return report
}

func fingerprint(file string) string {
	data, _ := os.ReadFile(file) // a missing key fails below
	key, err := ssh.ParsePrivateKey(data)
	if err != nil {
		return "none yet"
	}
	return ssh.FingerprintSHA256(key.PublicKey())
}

// whileWritable leaves the partition read-only but for the moment of writing, since FAT has no
// journal. If an admin has made it writable, it stays so.
func whileWritable(dir string, write func() error) error {
	if unix.Access(dir, unix.W_OK) == nil {
		return write()
	}
	const flags = unix.MS_REMOUNT | unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if err := unix.Mount("", dir, "", flags, ""); err != nil {
		return fmt.Errorf("cannot write to %s: %w", dir, err)
	}
	return errors.Join(write(), unix.Mount("", dir, "", flags|unix.MS_RDONLY, ""))
}
