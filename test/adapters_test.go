package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"consoled/ports"
	"consoled/test/rig"
)

// An adapter is one lead of a USB device in the rig's fake sysfs.
type adapter struct {
	chip, serial, socket string
	lead                 int
}

// plug makes the adapter appear as tty, and returns its far end and the way to unplug it.
func (a adapter) plug(t *testing.T, r *rig.Rig, tty string) (wire *rig.Wire, unplug func()) {
	device := filepath.Join(r.Root, "sys/devices/platform/xhci/usb1", "1-"+a.socket)
	lead := filepath.Join(device, fmt.Sprintf("1-%s:1.%d", a.socket, a.lead))
	class := filepath.Join(r.Root, "sys/class/tty", tty)
	vendor, product, _ := strings.Cut(a.chip, ":")
	for path, value := range map[string]string{
		device + "/idVendor": vendor, device + "/idProduct": product, device + "/serial": a.serial, device + "/devpath": a.socket,
		device + "/manufacturer": "Acme", device + "/product": "UART\x1b[2J", lead + "/bInterfaceNumber": fmt.Sprintf("%02x", a.lead),
		lead + "/" + tty + "/port_number": "0", class + "/dev": "188:0",
	} {
		rig.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		rig.Check(t, renameio.WriteFile(path, []byte(value+"\n"), 0o600))
	}
	rig.Check(t, os.Symlink(filepath.Join(lead, tty), class+"/device"))
	wire = rig.NewWire(t, filepath.Join(r.Root, "dev", tty))
	return wire, func() {
		rig.Check(t, os.RemoveAll(class))
		rig.Check(t, os.RemoveAll(lead))
		wire.Unplug()
	}
}

// wantAt checks that what a wire prints reaches this port.
func wantAt(r *rig.Rig, port string, wire *rig.Wire, text string) {
	r.Await(port, "connected", func(info ports.Info) bool { return info.Connected })
	wire.Print(text + "\n")
	awaitLog(r, port, text)
}

func bareRig(t *testing.T) *rig.Rig {
	t.Parallel()
	return rig.Start(t, rig.Options{})
}

func TestAnAdapterKeepsItsNameNumberAndHistoryInAnySocket(t *testing.T) {
	r := bareRig(t)
	wire, unplug := adapter{"0403:6001", "A10K3XQZ", "1.1", 0}.plug(t, r, "ttyUSB0")
	wantAt(r, "usb-a10k3xqz", wire, "before")
	c := r.Attach("ann:ttyUSB0")
	r.Must("ann", "port set 1 name=core1 baud=115200")
	wantEqual(t, wire.Termios().Ospeed, 115200)
	unplug()
	c.Expect("was unplugged")

	wire, _ = adapter{"0403:6001", "A10K3XQZ", "1.4", 0}.plug(t, r, "ttyUSB5")
	wantAt(r, "core1", wire, "after")
	c.Expect("after")
	r.Restart()
	r.AwaitState("core1", "silent")
	wantIn(t, r.Must("ann", "log usb-a10k3xqz"), "before", "after")
	wantIn(t, r.Must("ann", "ports --json"), `"number":1,"name":"core1"`, "/serial/by-id/usb-Acme_UART", `"baud":115200`)
	wantNotIn(t, r.Must("ann", "doctor")+r.Must("ann", "ports")+r.Must("ann", "port show 1"), "\x1b")
}

func TestAdaptersWithNoSerialNumberStayWithTheirSockets(t *testing.T) {
	r := bareRig(t)
	left, right := adapter{"1a86:7523", "", "1.1", 0}, adapter{"1a86:7523", "", "1.2", 0}
	_, unplugLeft := left.plug(t, r, "ttyUSB0")
	_, unplugRight := right.plug(t, r, "ttyUSB1")
	r.AwaitState("usb-1.1", "silent")
	r.AwaitState("usb-1.2", "silent")
	r.Must("ann", "port set usb-1.1 name=left")
	wantIn(t, r.Must("ann", "ports left"), "tied to USB socket")

	var wire *rig.Wire
	r.Restart(unplugLeft, unplugRight, func() {
		wire, unplugLeft = left.plug(t, r, "ttyUSB1")
		right.plug(t, r, "ttyUSB0")
	})
	wantAt(r, "left", wire, "still left")
	r.Fails("ann", "port forget left", 1, "unplug it first")
	unplugLeft()
	wire, _ = adapter{"1a86:7523", "", "1.3", 0}.plug(t, r, "ttyUSB1")
	wantAt(r, "usb-1.3", wire, "moved")
	r.AwaitState("left", "unplugged")
	r.Must("ann", "port forget left")
	wantNotIn(t, r.Must("ann", "ports"), "left")
}

func TestClonesAndLeadsAreToldApart(t *testing.T) {
	r := bareRig(t)
	wires := map[string]*rig.Wire{}
	wires["first"], _ = adapter{"0403:6001", "A50285BI", "1.3", 0}.plug(t, r, "ttyUSB0")
	r.AwaitState("usb-a50285bi", "silent")
	r.Must("ann", "port set usb-a50285bi name=first")
	wires["usb-1.1"], _ = adapter{"0403:6001", "A50285BI", "1.1", 0}.plug(t, r, "ttyUSB1")
	wires["usb-1.2"], _ = adapter{"0403:6001", "A50285BI", "1.2", 0}.plug(t, r, "ttyUSB2")
	for i, lead := range []int{2, 1, 3} {
		wires[fmt.Sprint("usb-quad-if", lead)], _ = adapter{"0403:6011", "QUAD", "2", lead}.plug(t, r, fmt.Sprint("ttyUSB", 3+i))
	}
	for _, round := range []string{" before", " after"} {
		for name, wire := range wires {
			wantAt(r, name, wire, name+round)
		}
		r.Restart()
	}
	wantEqual(t, len(r.Manager.Ports()), len(wires))
	wantIn(t, r.Must("ann", "doctor first"), "share its serial number")
}

func TestDoctorNoticesAnAdapterThatLostItsTTY(t *testing.T) {
	r := bareRig(t)
	_, unplug := adapter{"1a86:7523", "", "1.1", 0}.plug(t, r, "ttyUSB0")
	bus := filepath.Join(r.Root, "sys/bus/usb/devices")
	rig.Check(t, os.MkdirAll(bus, 0o700))
	rig.Check(t, os.Symlink(filepath.Join(r.Root, "sys/devices/platform/xhci/usb1/1-1.1"), filepath.Join(bus, "1-1.1")))
	wantNotIn(t, r.Must("ann", "doctor"), "has no tty")
	unplug()
	wantIn(t, r.Must("ann", "doctor"), "1a86:7523 in socket 1.1 has no tty", "brltty")
}

func TestBadPortsSayWhyAndStopNoOther(t *testing.T) {
	r, wire := oneWire(t)
	rig.Check(t, os.Symlink(wire.Path, filepath.Join(r.Root, "twin")))
	busy := rig.NewWire(t, filepath.Join(r.Root, "busy"))
	holder, err := os.OpenFile(busy.Path, os.O_RDWR|unix.O_NOCTTY, 0)
	rig.Check(t, err)
	rig.Check(t, unix.Flock(int(holder.Fd()), unix.LOCK_EX))
	rig.Check(t, r.Reconfigure("", fmt.Sprintf("[ports.busy]\ndevice = %q\n[ports.file]\ndevice = %q\n[ports.gone]\ndevice = %q\n[ports.twin]\ndevice = %q",
		busy.Path, r.ConfigPath, filepath.Join(r.Root, "not/yet"), filepath.Join(r.Root, "twin"))))
	for _, port := range []string{"busy", "file", "twin"} {
		r.AwaitState(port, "fault")
	}
	wantIn(t, r.Must("ann", "status"), "is held by", "is not a serial device", "is already another port's", "1 of 5 connected")
	wantIn(t, r.Must("ann", "doctor gone"), "there is nothing at")
	wantAt(r, "sw1", wire, "fine")

	holder.Close()
	wantAt(r, "busy", busy, "free again")
	rig.Check(t, os.Mkdir(filepath.Join(r.Root, "not"), 0o700))
	wantAt(r, "gone", rig.NewWire(t, filepath.Join(r.Root, "not/yet")), "here now")
}

func TestTheFileWinsOverCommands(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"sw1"}, Tables: map[string]string{"ports.sw1": "baud = 19200"}})
	wire := r.Wire("sw1")
	r.Fails("ann", "port set sw1 baud=9600", 1, "the file wins")
	r.Fails("ann", "port set sw1 name=other", 1, "the file wins")
	r.Fails("ann", "user remove bob", 1, "the file wins")
	r.Fails("ann", "port set sw1 power=/bin/sh", 1, "only in the config file")
	r.Fails("ann", "port set sw1 framming=8N1", 1, `did you mean "framing"`)
	r.Fails("bob", "port set sw1 groups=mine", 1, "denied")
	r.Must("bob", "port set sw1 --temporary baud=57600")
	r.Must("bob", "port set sw1", `{"flow": "RTSCTS", "framing": "8n2"}`)
	r.Must("ann", "port set sw1 description=top of rack")
	wantEqual(t, wire.Termios().Ospeed, 57600)
	r.Restart()
	wantEqual(t, wire.Termios().Ospeed, 19200)
	wantEqual(t, wire.Termios().Cflag&(unix.CRTSCTS|unix.CSTOPB), unix.CRTSCTS|unix.CSTOPB)
	wantIn(t, r.Must("vic", "port show sw1"), "top of rack")
}

func TestBackupMovesNamesUsersAndTheHostKey(t *testing.T) {
	old := bareRig(t)
	ftdi := adapter{"0403:6001", "A10K3XQZ", "1.1", 0}
	ftdi.plug(t, old, "ttyUSB0")
	old.AwaitState("usb-a10k3xqz", "silent")
	old.Must("ann", "port set 1 name=core1 baud=38400")
	old.Must("ann", "user add sam role=viewer ports=core1 keys="+rig.PublicKey("sam"))
	backup := old.Must("ann", "backup")

	fresh := rig.Start(t, rig.Options{})
	wire, _ := ftdi.plug(t, fresh, "ttyUSB3")
	fresh.AwaitState("usb-a10k3xqz", "silent")
	fresh.Fails("ann", "restore", 1, "nothing was changed", backup[:len(backup)/2])
	fresh.Fails("ann", "restore", 1, "newer", strings.Replace(backup, `"consoled_backup":1`, `"consoled_backup":2`, 1))
	fresh.Must("ann", "restore", "\ufeff"+backup)
	for range 2 {
		wantEqual(t, string(fresh.HostKey.PEM()), string(old.HostKey.PEM()))
		wantIn(t, fresh.Must("sam", "ports"), "core1", "38400")
		fresh.Restart()
	}
	wantAt(fresh, "core1", wire, "moved")
}

func TestPower(t *testing.T) {
	t.Parallel()
	switched := t.TempDir()
	r := rig.Start(t, rig.Options{Wires: []string{"sw1", "sw2"}, Tables: map[string]string{
		"ports.sw1": fmt.Sprintf("power = ['mkdir', '%s/{port} {action};$(id)']", switched),
	}})
	r.Fails("bob", "power sw1 off", 1, "--yes")
	r.Fails("bob", "power sw1 cycle", 1, "nothing was done", "n\n")
	r.Fails("bob", "power sw2 on", 1, "no power command")
	r.Must("bob", "power sw1 on")
	r.Must("bob", "power sw1 cycle", "y\n")
	r.Fails("bob", "power sw1 cycle --yes", 1, "File exists")
	made, _ := filepath.Glob(switched + "/*")
	wantEqual(t, strings.ReplaceAll(strings.Join(made, ""), switched, ""), "/sw1 cycle;$(id)/sw1 on;$(id)")
	wantNotIn(t, r.Must("bob", "port show sw1"), "mkdir")
}
