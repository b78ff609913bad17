// Package discover owns finding USB-serial adapters, telling them apart, and noticing hotplug.
// It reads sysfs alone, because udev's links come late, go missing and move between clones.
package discover

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"consoled/ports/text"
)

// An Adapter is one serial lead of a USB device.
type Adapter struct {
	Vendor    string `json:"vendor"`
	Product   string `json:"product"`
	Serial    string `json:"serial"`
	Interface string `json:"interface"`
	Index     int    `json:"index"`
	// Socket is the controller and the path through its hubs. It leaves out the bus number, which changes between boots.
	Socket string `json:"socket"`
	// BySocket says that Serial is missing or shared, so that only Socket identifies this adapter.
	BySocket bool   `json:"by_socket"`
	ByID     string `json:"by_id"` // udev's name for it under /dev/serial/by-id
	Title    string `json:"title"`
	Driver   string `json:"driver"`
}

func (a Adapter) sameSerial(b Adapter) bool {
	return a.Vendor == b.Vendor && a.Product == b.Product && a.Serial == b.Serial
}

// Is reports whether a and b are the same lead of the same device.
func (a Adapter) Is(b Adapter) bool {
	return a.sameSerial(b) && a.Interface == b.Interface && a.Index == b.Index &&
		(a.Socket == b.Socket || !a.BySocket && !b.BySocket)
}

// Name is what the adapter's port is called until someone renames it.
func (a Adapter) Name() string {
	name := a.Socket[strings.LastIndexByte(a.Socket, ':')+1:]
	if serial := regexp.MustCompile(`[^a-z0-9]`).ReplaceAllString(strings.ToLower(a.Serial), ""); serial != "" && !a.BySocket {
		name = serial[max(0, len(serial)-16):]
	}
	if n, _ := strconv.ParseUint(a.Interface, 16, 8); n > 0 {
		name += fmt.Sprintf("-if%d", n)
	}
	if a.Index > 0 {
		name += fmt.Sprintf("-p%d", a.Index)
	}
	return "usb-" + name
}

// A Plugged is an adapter that is here now.
type Plugged struct {
	Adapter
	Node string // its tty
}

// A System is where the kernel shows its devices.
type System struct{ Sys, Dev string }

// Linux is the running system.
func Linux() System { return System{Sys: "/sys", Dev: "/dev"} }

// Scan lists the adapters that are plugged in, by socket.
func (s System) Scan() []Plugged {
	var found []Plugged
	for _, family := range []string{"ttyUSB*", "ttyACM*", "ttyXRUSB*"} {
		ttys, _ := filepath.Glob(filepath.Join(s.Sys, "class/tty", family))
		for _, tty := range ttys {
			if adapter, ok := readAdapter(tty); ok {
				found = append(found, Plugged{adapter, filepath.Join(s.Dev, filepath.Base(tty))})
			}
		}
	}
	slices.SortFunc(found, func(a, b Plugged) int {
		return cmp.Or(cmp.Compare(a.Socket, b.Socket), cmp.Compare(a.Interface, b.Interface), a.Index-b.Index)
	})
	return found
}

// Replaced reports whether the tty at node belongs to an adapter other than a.
func (s System) Replaced(a Adapter, node string) bool {
	now, ok := readAdapter(filepath.Join(s.Sys, "class/tty", filepath.Base(node)))
	return ok && !now.Is(a)
}

// Identify ties to its socket each adapter whose serial number is, or ever was, shared.
func Identify(plugged []Plugged, known []Adapter) {
	for i, a := range plugged {
		plugged[i].BySocket = a.Serial == "" ||
			slices.ContainsFunc(plugged, func(b Plugged) bool { return a.sameSerial(b.Adapter) && a.Socket != b.Socket }) ||
			slices.ContainsFunc(known, func(b Adapter) bool { return a.sameSerial(b) && b.BySocket })
	}
}

func readAdapter(tty string) (Adapter, bool) {
	port, err := filepath.EvalSymlinks(filepath.Join(tty, "device"))
	if err != nil {
		return Adapter{}, false
	}
	iface := port // a CDC ACM tty hangs straight off its interface
	if attribute(iface, "bInterfaceNumber") == "" {
		iface = filepath.Dir(port)
	}
	device := filepath.Dir(iface)
	controller, _, _ := strings.Cut(device[strings.Index(device, "/devices/")+1:], "/usb")
	driver, _ := os.Readlink(filepath.Join(port, "driver"))
	maker, model := attribute(device, "manufacturer"), attribute(device, "product")
	a := Adapter{
		Vendor: attribute(device, "idVendor"), Product: attribute(device, "idProduct"), Serial: attribute(device, "serial"),
		Interface: attribute(iface, "bInterfaceNumber"),
		Socket:    strings.TrimPrefix(controller, "devices/") + ":" + attribute(device, "devpath"),
		Title:     strings.TrimSpace(maker + " " + model), Driver: filepath.Base(driver),
	}
	number := attribute(port, "port_number")
	a.Index, _ = strconv.Atoi(number)
	a.ByID = "usb-" + udevWord(cmp.Or(maker, a.Vendor)) + "_" + udevWord(cmp.Or(model, a.Product))
	if a.Serial != "" {
		a.ByID += "_" + udevWord(a.Serial)
	}
	if a.ByID += "-if" + a.Interface; number != "" {
		a.ByID += "-port" + number
	}
	// Reading the port last shows that the device did not go, taking its serial number, while we read.
	_, err = os.Stat(filepath.Join(tty, "device"))
	return a, err == nil && a.Vendor != "" && a.Interface != ""
}

// udevWord spells a USB string as udev does in a link's name.
func udevWord(s string) string {
	return regexp.MustCompile(`\s+|[^\w#+\-.:=@[:^ascii:]]`).ReplaceAllString(s, "_")
}

func attribute(dir, name string) string {
	data, _ := os.ReadFile(filepath.Join(dir, name))
	return text.Safe(strings.TrimSpace(string(data)))
}

// Orphans describes USB devices with a well-known serial chip that have no tty.
func (s System) Orphans() []string {
	chips := []string{"0403:6001", "0403:6010", "0403:6011", "0403:6014", "0403:6015", "067b:2303", "10c4:ea60", "1a86:7523"}
	var orphans []string
	devices, _ := filepath.Glob(filepath.Join(s.Sys, "bus/usb/devices/*"))
	for _, device := range devices {
		chip := attribute(device, "idVendor") + ":" + attribute(device, "idProduct")
		if ttys, _ := filepath.Glob(filepath.Join(device, "*:*/tty*")); slices.Contains(chips, chip) && len(ttys) == 0 {
			orphans = append(orphans, fmt.Sprintf("%s in socket %s", chip, attribute(device, "devpath")))
		}
	}
	return orphans
}

// USBDevices counts the devices and hubs on every bus.
func (s System) USBDevices() int {
	devices, _ := filepath.Glob(filepath.Join(s.Sys, "bus/usb/devices/*-*/idVendor"))
	return len(devices)
}
