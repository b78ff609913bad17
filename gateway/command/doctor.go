package command

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"consoled/gateway/session"
	"consoled/internal/config"
	"consoled/internal/event"
	"consoled/ports"
	"consoled/ports/line"
	"consoled/ports/text"
)

// A finding is a fact or, with a cure, a problem.
type finding struct {
	Port    string `json:"port"` // empty for the server
	Finding string `json:"finding"`
	Cure    string `json:"cure"`
}

type findings []finding

func (f *findings) add(when bool, cure, format string, args ...any) {
	if when {
		*f = append(*f, finding{Finding: fmt.Sprintf(format, args...), Cure: cure})
	}
}

// addSaid adds a problem that ends with its cure after a colon, as our errors do.
func (f *findings) addSaid(problem string) {
	cure := "put that right; consoled tries again by itself"
	if i := strings.LastIndex(problem, ": "); i >= 0 {
		problem, cure = problem[:i], problem[i+2:]
	}
	f.add(true, cure, "%s", problem)
}

type doctor struct {
	Ports []string `arg:"" optional:"" placeholder:"PORT" help:"Names, globs or @groups. Default: all."`
}

func (d *doctor) Run(c *Call) error {
	chosen, err := c.Choose(d.Ports...)
	if err != nil {
		return err
	}
	all := append(findings{}, storageFindings(c)...)
	if c.May(session.Administer) {
		all = append(all, serverFindings(c)...)
	}
	for _, p := range chosen {
		for _, f := range portFindings(p) {
			f.Port = p.Name()
			all = append(all, f)
		}
	}
	var out strings.Builder
	problems := 0
	for i, f := range all {
		if i == 0 || f.Port != all[i-1].Port {
			out.WriteString(cmp.Or(f.Port, "server") + "\n")
		}
		if f.Cure == "" {
			fmt.Fprintf(&out, "    %s\n", text.Safe(f.Finding))
			continue
		}
		problems++
		fmt.Fprintf(&out, "  ! %s\n    cure: %s\n", text.Safe(f.Finding), text.Safe(f.Cure))
	}
	return c.Print(all, fmt.Sprintf("%sproblems found: %d\n", &out, problems))
}

func storageFindings(c *Call) (f findings) {
	const cure = "free some space in the state directory, or replace the card; consoled recovers by itself"
	recorder, database := c.Manager.Recorder().Err(), c.Store.Err()
	f.add(recorder != nil, cure, "nothing is being recorded: %v", recorder)
	f.add(database != nil, cure, "settings, events and the audit trail are not being saved: %v", database)
	return f
}

// maxUSBDevices is what the controller of a Raspberry Pi 4 takes, hubs included.
const maxUSBDevices = 32

func serverFindings(c *Call) (f findings) {
	f.add(len(c.Users()) == 0, "consoled user add NAME role=admin keys=KEY", "there are no users, so nobody can log in")
	f.add(len(c.Manager.Ports()) == 0, "plug in a USB-serial adapter, or name a tty under [ports] in the config file", "there are no ports")
	f.add(c.Store.Dropped() > 0, "replace the card if it stalls again", "%d events or audit entries were lost behind a bad disk", c.Store.Dropped())

	var disk unix.Statfs_t
	if unix.Statfs(c.Dir, &disk) == nil {
		free := int64(disk.Bavail) * int64(disk.Bsize) //nolint:unconvert // 32 bits on armhf
		f.add(true, "", "%s has %s free", c.Dir, humanize.IBytes(uint64(free)))
		f.add(config.Size(free) < c.Config().Recording.MinFree, "remove other files from that disk", "that is under recording.min_free, so history is being removed")
	}
	_ = filepath.WalkDir(c.Dir, func(path string, entry fs.DirEntry, _ error) error { // it reports what it can
		if entry == nil || entry.Type()&(fs.ModeSocket|fs.ModeSymlink) != 0 || entry.Name() == "lost+found" {
			return nil
		}
		info, err := entry.Info()
		if err != nil || info.Mode().Perm()&0o077 == 0 || path == c.Dir {
			return nil
		}
		f.add(true, "chmod -R go= "+c.Dir, "%s has the mode %#o, which lets other accounts at it", path, info.Mode().Perm())
		return fs.SkipAll
	})
	state, err := unix.Adjtimex(new(unix.Timex))
	f.add(err == nil && state == unix.TIME_ERROR, "let this machine reach an NTP server; the order of output is right either way",
		"the clock says %s, and no time server has confirmed that", time.Now().Format(time.DateTime+" MST"))

	for _, orphan := range c.Manager.System.Orphans() {
		f.add(true, "remove brltty, which takes such adapters, or load the adapter's driver; then replug it", "%s has no tty", orphan)
	}
	devices := c.Manager.System.USBDevices()
	f.add(devices >= maxUSBDevices, "use adapters with several ports each, or another server",
		"there are %d USB devices and hubs, and a Raspberry Pi 4 takes %d: further adapters may not appear", devices, maxUSBDevices)
	for _, more := range c.Findings {
		for _, problem := range more() {
			f.addSaid(problem)
		}
	}
	return f
}

func portFindings(p *ports.Port) (f findings) {
	info := p.Info()
	f.add(true, "", "%s, %s, %s", info.Device, info.Settings.Line, info.Condition())
	if a := info.Adapter; a != nil {
		f.add(true, "", "%s (%s:%s), driver %s, in USB socket %s", a.Title, a.Vendor, a.Product, a.Driver, a.Socket)
		f.add(a.BySocket && a.Serial == "", "", "it has no serial number, so its name stays with that socket")
		f.add(a.BySocket && a.Serial != "", "", "other adapters share its serial number %s, so its name stays with that socket", a.Serial)
	}
	if info.Fault != "" {
		f.addSaid(info.Fault)
	}
	f.add(!info.Connected && info.Fault == "", "plug the adapter in, or correct the port's device", "there is nothing at %s", info.Device)
	f.add(info.Paused, "resume "+info.Name, "recording is paused")
	if !info.Connected {
		return f
	}
	if info.Node != "" {
		holders := line.Holders(info.Node)
		f.add(len(holders) > 0, "stop it; for ModemManager, brltty or a getty, `systemctl mask --now` its service",
			"%s is also open in %s, which can take its output", info.Node, strings.Join(holders, ", "))
	}
	findBaud := "port set " + info.Name + " baud=auto"
	f.add(info.Received == 0, "attach and press Enter, since a console says nothing unasked; then check the device's power, and that the cable is a rollover or null-modem one",
		"nothing has been received since consoled started")
	f.add(slices.ContainsFunc(p.Events(), func(e event.Event) bool { return e.Kind == event.WrongBaud }) && info.Prompt == "",
		findBaud, "its output looks like the wrong baud rate")
	serial, err := p.Serial()
	if err != nil {
		return f
	}
	health := serial.Health()
	if m := health.Modem; m != nil {
		f.add(true, "", "modem lines: CTS %t, DSR %t, DCD %t", m.CTS, m.DSR, m.DCD)
		f.add(!m.CTS && info.Settings.Flow == "rtscts", "port set "+info.Name+" flow=none", "flow is rtscts and CTS is low, so nothing can be sent")
	}
	if e := health.Errors; e != nil {
		f.add(e.Framing+e.Parity > 0, findBaud+", or correct its framing", "%d framing and %d parity errors", e.Framing, e.Parity)
		f.add(e.Overrun > 0, "lower the baud rate, or turn on flow control at both ends", "%d overruns lost output", e.Overrun)
	}
	return f
}
