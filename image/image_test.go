//go:build image

package image

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const (
	byID     = "/dev/serial/by-id/usb-QEMU_QEMU_USB_SERIAL_%s-if00-port0"
	settings = `
[leds]
status = "gpiochip0:5"

[ports.lit]
device = "/dev/serial/by-id/usb-QEMU_QEMU_USB_SERIAL_LIT-if00-port0"
led = "gpiochip0:6"
`
)

func expect(t *testing.T, got string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(got) {
			t.Errorf("want %q in:\n%s", pattern, got)
		}
	}
}

func say(device io.Writer, text string) { must(io.WriteString(device, text)) }

func hear(t *testing.T, device net.Conn, want string) {
	t.Helper()
	got := make([]byte, len(want))
	_ = device.SetReadDeadline(time.Now().Add(patience))
	if _, err := io.ReadFull(device, got); string(got) != want {
		t.Fatalf("the device got %q (%v), want %q", got, err, want)
	}
}

type port struct {
	Name, Device string
	Connected    bool
}

// connected waits until exactly n ports are connected, and returns them.
func (m *machine) connected(t *testing.T, n int) (ports []port) {
	t.Helper()
	await(t, fmt.Sprintf("^%d connected", n), func() string {
		listing := m.try("admin", "ports --json")
		if ports = nil; json.Unmarshal([]byte(listing), &ports) != nil {
			return listing
		}
		ports = slices.DeleteFunc(ports, func(p port) bool { return !p.Connected })
		return fmt.Sprintf("%d connected: %s", len(ports), listing)
	})
	return ports
}

// A stream is a device that prints numbered lines at 9600 baud, which QEMU does not enforce.
type stream struct {
	tag  string
	sent atomic.Int64
}

func startStream(device net.Conn, tag string) *stream {
	s := &stream{tag: tag}
	go func() {
		for range time.Tick(50 * time.Millisecond) { // 48 bytes of ten bits each
			if _, err := fmt.Fprintf(device, "%-46s\r\n", fmt.Sprintf("%s %d.", tag, s.sent.Load()+1)); err != nil {
				return
			}
			s.sent.Add(1)
		}
	}()
	return s
}

// recorded waits until the log has two more seconds of the stream, and returns the log.
func (s *stream) recorded(t *testing.T, m *machine, port string) string {
	t.Helper()
	return m.await(t, "admin", "log "+port, fmt.Sprintf(`(?s)^.*\b%s %d\..*`, s.tag, s.sent.Load()+40))[0]
}

// missing counts the stream's lines that the log skips, and fails on any that is doubled or out of order.
func (s *stream) missing(t *testing.T, log string) (n int) {
	t.Helper()
	last := 0
	for _, match := range regexp.MustCompile(`\b`+s.tag+` (\d+)\.`).FindAllStringSubmatch(log, -1) {
		number := must(strconv.Atoi(match[1]))
		if number <= last {
			t.Fatalf("line %d follows line %d", number, last)
		}
		n, last = n+number-last-1, number
	}
	return n
}

func TestRaspberryPi3(t *testing.T) {
	// QEMU's model of the Pi's watchdog resets the board as soon as it is started.
	m := newCard(t).start(t, "console=ttyS1,115200 module_blacklist=bcm2835_wdt",
		"-M", "raspi3b", "-dtb", "bcm2837-rpi-3-b.dtb", "-serial", "null", "-serial", "file:console.log",
		"-drive", "file=card.img,format=raw,if=sd", "-netdev", uplink, "-device", "usb-net,netdev=uplink")
	t.Logf("SSH answered %v after the kernel started", m.boot(t))
	m.connected(t, 0)
	m.await(t, "root", "systemctl is-system-running", "^running")
}

func TestNoNetworkAndABrokenFile(t *testing.T) {
	c := newCard(t)
	c.put(t, "consoled.toml", settings)
	c.put(t, "network.txt", "hostname = rack-a3\r\nfallback_address = 192.168.99.1/24\r\nsecond_address = 10.0.3.15/24\r\n")

	m := c.virt(t, "uplink", "-netdev", uplink)
	device := m.plug(t, 1, "LIT")
	m.do(t, "set_link uplink off")
	m.do(t, "cont")
	await(t, "output 6 to 1", m.traced())
	say(device, "before the network\r\n")
	await(t, "no cable", m.status)
	m.do(t, "set_link uplink on")
	m.await(t, "admin", "log lit", "before the network")
	m.await(t, "root", "ip -brief address show eth0", `10\.0\.2\.15`)
	m.cutPower()

	// The DHCP server is gone, and the way in is the second interface's static address.
	c.put(t, "consoled.toml", "[ports.lit]\nbuad = 1")
	c.put(t, "authorized_keys.txt", "oops")
	m = c.virt(t, "dead", "-netdev", "hubport,id=dead,hubid=1",
		"-netdev", uplink+",net=10.0.3.0/24,dhcpstart=10.0.3.15", "-device", "virtio-net-pci,romfile=,netdev=uplink,addr=10")
	m.boot(t)
	m.await(t, "admin", "log lit", "before the network")
	expect(t, await(t, `(?s).*10\.0\.2\.15/24 on eth0.*PROBLEM.*`, m.status)[0], `rack-a3\.local`, `192\.168\.99\.1/24 on eth0`,
		`169\.254\.\S+ on eth0`, `169\.254\.\S+ on eth1`, `consoled\.toml:2: .*"baud".*last version that worked`, "authorized_keys: key 1")
}

func TestPowerCuts(t *testing.T) {
	c := newCard(t)
	var kept []string // a line of each boot that was some seconds old at the cut
	var earlier int
	for boot := range 11 {
		m := c.virt(t, "uplink", "-netdev", uplink, "-rtc", "base=2020-01-01")
		device := m.plug(t, 1, "AAA1")
		t.Logf("boot %d: SSH answered after %v", boot, m.boot(t))

		// The client refuses any host key but the first boot's.
		name := m.connected(t, 1)[0].Name
		if want := fmt.Sprint("boot", boot-1); boot > 0 && name != want {
			t.Fatalf("the port is called %s, want %s", name, want)
		}
		expect(t, m.run(t, "admin", "log "+name), "(?s)"+strings.Join(kept, ".*"))
		now := must(strconv.Atoi(strings.TrimSpace(m.run(t, "root", "date +%s"))))
		if now <= earlier {
			t.Errorf("the clock went back by %d s", earlier-now)
		}
		earlier = now

		m.run(t, "admin", fmt.Sprintf("port set %s name=boot%d", name, boot))
		name = fmt.Sprint("boot", boot)
		lines := startStream(device, name)
		for range 2 {
			lines.recorded(t, m, name)
		}
		kept = append(kept, name+` 1\..*`+name+` 20\.`)
		m.cutPower()
	}
}

func TestARack(t *testing.T) {
	c := newCard(t)
	c.put(t, "consoled.toml.txt", strings.ReplaceAll(settings, "\n", "\r\n"))
	m := c.virt(t, "uplink", "-netdev", uplink)
	t.Logf("first boot: SSH answered %v after the kernel started", m.boot(t))

	t.Run("the key on the card logs in", func(t *testing.T) {
		m.connected(t, 0)
		key := strings.Fields(run(t, "ssh-keygen", "-l", "-F", "port22", "-f", m.path("known_hosts")))
		fingerprint := regexp.QuoteMeta(key[len(key)-1])
		status := await(t, `(?s).*10\.0\.2\.15/24.*`, m.status)[0]
		expect(t, status, "Host key +"+fingerprint, `169\.254\.`, "fe80::", `admin@consoled-[0-9a-f]{6}\.local`)
		expect(t, m.run(t, "root", "cat /dev/vcs1"), fingerprint)
		if strings.Contains(status, "PROBLEM") {
			t.Error(status)
		}
	})

	t.Run("the system", func(t *testing.T) {
		m.await(t, "root", "systemctl is-system-running", "^running")
		expect(t, m.run(t, "root", "findmnt -no OPTIONS /; findmnt -no OPTIONS /boot/firmware; df -BG --output=size /state"), `^ro,.*\nro,.*\n.*\n +3G`)
		expect(t, m.run(t, "root", "cat /sys/class/watchdog/watchdog0/state; stat -c %U /proc/$(systemctl show -P MainPID consoled)"), "^active\nconsoled\n$")
		expect(t, m.run(t, "root", "systemctl show -P StatusText consoled"), "0 of 1 ports")
		expect(t, m.run(t, "root", "find /etc/ssh -name '*_key*'; cut -d: -f2 /etc/shadow | tr -d '!*\\n'"), "^$")
		m.await(t, "root", "avahi-resolve -4 -n consoled.local $(hostname).local", `(?s)consoled\.local\s+\d.*consoled-\w+\.local\s+\d|consoled-\w+\.local\s+\d.*consoled\.local\s+\d`)
		t.Log(m.run(t, "root", "systemd-analyze security --threshold=25 consoled >/run/score && tail -n1 /run/score"))
		started := strings.Fields(m.run(t, "root", "systemctl show -P ActiveEnterTimestampMonotonic consoled avahi-daemon ssh"))
		if !slices.IsSortedFunc(started, func(a, b string) int { return must(strconv.Atoi(a)) - must(strconv.Atoi(b)) }) {
			t.Errorf("consoled, Avahi and OpenSSH started at %v µs", started)
		}
		t.Logf("consoled was ready %s µs after the kernel started", started[0])
	})

	device := m.plug(t, 1, "AAA1")
	t.Run("an adapter appears under its by-id name", func(t *testing.T) {
		m.await(t, "admin", "ports --json", fmt.Sprintf(byID, "AAA1"))
		m.run(t, "admin", "port set "+m.connected(t, 1)[0].Name+" name=core1")
		expect(t, m.run(t, "root", "udevadm info /dev/ttyUSB0"), "ID_MM_DEVICE_IGNORE=1")
		expect(t, m.run(t, "root", "journalctl -o cat CONSOLED_DEVICE="+fmt.Sprintf(byID, "AAA1")), "connected")
	})

	rack := t
	t.Run("talking, and replugging elsewhere while attached", func(t *testing.T) {
		keyboard, screen := m.attach(t, "core1")
		say(keyboard, "show clock\r")
		hear(t, device, "show clock\r") // and nothing before it
		say(device, "12:00 UTC\r\n")
		await(t, "12:00 UTC", screen)
		m.await(t, "root", "cat /sys/class/tty/ttyUSB0/device/latency_timer", "^1\n")

		m.do(t, "device_del socket1")
		await(t, "unplugged", screen)
		device = m.plug(rack, 2, "AAA1")
		await(t, "core1 is connected", screen)
		say(device, "back again\r\n")
		await(t, "back again", screen)
		say(keyboard, "hello\r")
		hear(t, device, "hello\r")
		m.await(t, "admin", "log core1", `(?s)12:00 UTC.*back again`)
	})

	t.Run("baud rate and BREAK reach the adapter", func(t *testing.T) {
		trace := m.traced()
		m.run(t, "admin", "port set core1 baud=19200")
		await(t, "baud rate 192", trace)
		m.run(t, "admin", "port set core1 baud=9600")
		m.run(t, "admin", "break core1")
		await(t, `(?s)baud rate 9600.*control 0x4004, value 0x4008.*control 0x4004, value 0x8\b`, trace)
		if n := strings.Count(m.read("trace.log"), "control 0x4004, value 0x4008"); n != 1 {
			t.Errorf("%d BREAKs since the boot, want 1", n)
		}
	})

	t.Run("LEDs", func(t *testing.T) {
		status := regexp.MustCompile(`output 5 to \d`).FindAllString(m.read("trace.log"), -1)
		expect(t, strings.Join(status, "\n"), `(?s)to 1.*to 0.*to 1$`) // it blinked, and is now steady
		trace := m.traced()
		m.plug(t, 3, "LIT")
		await(t, "output 6 to 1", trace)
		m.do(t, "device_del socket3")
		await(t, "output 6 to 0", trace)

		trace = m.traced()
		m.run(t, "admin", "locate lit")
		await(t, `(?s)(output 6 to 1.*output 6 to 0.*){3}`, trace)
		m.run(t, "admin", "locate lit --for 0s")

		trace = m.traced()
		m.do(t, "set_link uplink off")
		await(t, `(?s)(output 5 to 0.*output 5 to 1.*){2}`, trace)
		m.do(t, "set_link uplink on")
		m.connected(t, 1)
	})

	lines, trace := startStream(device, "line"), m.traced()
	const outlasted = "outlasted the kernel's buffer"
	t.Run("a restart leaves no gap", func(t *testing.T) {
		// A busy host can stretch a restart past the 4 s that the kernel's buffer holds.
		for marked := 0; ; marked++ {
			lines.recorded(t, m, "core1")
			m.run(t, "root", "systemctl restart consoled")
			log := lines.recorded(t, m, "core1")
			if lost := lines.missing(t, log); lost > 0 {
				t.Fatalf("%d lines were lost", lost)
			}
			if _, streamed, _ := strings.Cut(log, "line 1."); strings.Count(streamed, "[consoled: ") == marked {
				t.Logf("no gap, after %d restarts that were too slow", marked)
				return
			} else if strings.Count(log, outlasted) != marked+1 || marked == 20 {
				t.Fatalf("gaps: %q", regexp.MustCompile(`\[consoled: .*`).FindAllString(log, -1))
			}
		}
	})

	t.Run("a kill loses little, and says so", func(t *testing.T) {
		m.run(t, "root", "systemctl kill --signal=KILL consoled")
		m.await(t, "root", "systemctl show -P NRestarts consoled", "^1")
		log := lines.recorded(t, m, "core1")
		expect(t, log, "stopped uncleanly")
		lost := lines.missing(t, log)
		if t.Logf("the kill cost %d lines of 50 ms each", lost); lost > 20 {
			t.Error("that is over a second")
		}
	})

	t.Run("a long absence is marked", func(t *testing.T) {
		before := strings.Count(m.run(t, "admin", "log core1"), outlasted)
		m.run(t, "root", "systemctl kill --signal=STOP consoled && sleep 6 && systemctl kill --signal=KILL consoled")
		m.await(t, "root", "systemctl show -P NRestarts consoled", "^2")
		m.await(t, "admin", "log core1", fmt.Sprintf("(?s)(%s.*){%d}", outlasted, before+1))
	})

	t.Run("the watchdog restarts a hung daemon", func(t *testing.T) {
		m.run(t, "root", "systemctl kill --signal=STOP consoled")
		m.await(t, "root", "sleep 2; systemctl show -P NRestarts consoled", "^3")
		lines.recorded(t, m, "core1")
		expect(t, m.run(t, "root", "systemctl show -P NFileDescriptorStore consoled"), "^1\n")
		// An FTDI's modem-control request with DTR in its mask and not in its value.
		if drop := regexp.MustCompile(`control 0x4001, value 0x[13]0[02]\b`).FindString(trace()); drop != "" {
			t.Errorf("one of the restarts dropped DTR: %s", drop)
		}
	})

	t.Run("the clock steps", func(t *testing.T) {
		for _, change := range []string{"+400 days", "-407 days"} {
			m.run(t, "root", fmt.Sprintf("date -s '%s'", change))
			log := lines.recorded(t, m, "core1")
			lines.missing(t, log)
			expect(t, log, "12:00 UTC")
		}
		expect(t, m.run(t, "admin", "log core1 --timestamps -n 1"), `^\S+ \S+\? `)
		m.run(t, "root", "date -s '+7 days'")
	})

	t.Run("an adapter that stalls is reopened", func(t *testing.T) {
		m.run(t, "root", "echo $(ls /sys/bus/usb-serial/devices): usb_serial_generic_read_bulk_callback - urb stopped: -32 >/dev/kmsg")
		m.await(t, "admin", "log core1", `(?s)stalled and was reopened.*line \d`)
	})
	device.Close()

	t.Run("two adapters with one serial number", func(t *testing.T) {
		first := m.plug(t, 3, "CLONE")
		m.await(t, "admin", "ports --json", fmt.Sprintf(byID, "CLONE"))
		m.run(t, "admin", "port set "+m.connected(t, 2)[1].Name+" name=first")
		second := m.plug(t, 4, "CLONE")
		m.run(t, "admin", "port set "+m.connected(t, 3)[2].Name+" name=second")
		say(first, "I am the first\r\n")
		say(second, "I am the second\r\n")
		m.await(t, "admin", "log first", "^I am the first\n$")
		m.await(t, "admin", "log second", "^I am the second\n$")
	})

	t.Run("a reload with a bad pin", func(t *testing.T) {
		m.run(t, "root", `set -e; mount -o remount,rw /boot/firmware; sed -i s/gpiochip0:6/gpiochip0:66/ /boot/firmware/consoled.toml.txt
			mount -o remount,ro /boot/firmware; consoled-setup apply; systemctl reload consoled`)
		m.await(t, "admin", "doctor", `the LED of lit \("gpiochip0:66"\) does not work`)
	})

	t.Run("an upgrade as the manual gives it", func(t *testing.T) {
		upgrade := m.ssh("root", "cat >/tmp/new.deb && mount -o remount,rw / && dpkg -i /tmp/new.deb && mount -o remount,ro /")
		upgrade.Stdin = must(os.Open(os.Getenv("CONSOLED_DEB")))
		before := m.run(t, "root", "systemctl show -P MainPID consoled")
		if output, err := upgrade.CombinedOutput(); err != nil || m.run(t, "root", "systemctl show -P MainPID consoled") == before {
			t.Fatalf("no new daemon runs (%v):\n%s", err, output)
		}
		m.await(t, "admin", "log second", "^I am the second\n$")
		expect(t, m.run(t, "root", "systemctl show -P NFileDescriptorStore consoled"), "^3\n")
	})

	t.Run("as many USB devices as a Pi 4 takes", func(t *testing.T) {
		for i := range 25 {
			hub, socket := 5+i/8, 1+i%8
			if socket == 1 {
				m.do(t, "device_add usb-hub,bus=xhci.0,port=%d", hub)
			}
			m.do(t, "chardev-add null,id=null%d", i)
			m.do(t, "device_add usb-serial,bus=xhci.0,port=%d.%d,chardev=null%d,always-plugged=on", hub, socket, i)
		}
		m.await(t, "admin", "doctor second", "32 USB devices")
		m.connected(t, 28)
		m.await(t, "admin", "log second", "^I am the second\n$")
	})
}
