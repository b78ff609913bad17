package command

import (
	"cmp"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/crypto/ssh"

	"consoled/gateway/session"
	"consoled/internal/audit"
	"consoled/internal/event"
	"consoled/ports/text"
)

func serverCommands() Table {
	return Table{
		{Name: "status", Summary: "Show how the server is doing.", Examples: []string{""}, Need: session.Read, New: Of[status]},
		{Name: "doctor", Summary: "Find out why a port is silent. It changes and sends nothing.", Examples: []string{"", "core1"}, Need: session.Watch, New: Of[doctor]},
		{
			Name: "audit", Summary: "List who did what, oldest first.", Need: session.Administer, New: Of[listAudit],
			Examples: []string{"--since 2d", "--user bob --port core1"},
		},
		{
			Name: "backup", Summary: "Print the stored settings, names, users and the host key. Keep the result secret.",
			Examples: []string{"> rack-a3.json"}, Need: session.Administer, Audited: true, New: Of[backup],
		},
		{
			Name: "restore", Summary: "Replace the stored settings, names, users and the host key with a backup's. Recordings stay.",
			Examples: []string{"< rack-a3.json"}, Need: session.Administer, Audited: true, New: Of[restore],
		},
	}
}

type status struct{}

func (*status) Run(c *Call) error {
	s := struct {
		Name      string    `json:"name"`
		Version   string    `json:"version"`
		Started   time.Time `json:"started"`
		HostKey   string    `json:"host_key"`
		Ports     int       `json:"ports"`
		Connected int       `json:"connected"`
		Attached  int       `json:"attached"`
		Recording bool      `json:"recording"`
		Recorded  int64     `json:"recorded_bytes"`
		Faults    []string  `json:"faults"`
	}{
		Name: c.Name(), Version: c.Version, Started: c.Started, HostKey: ssh.FingerprintSHA256(c.HostKey.Signer().PublicKey()),
		Recording: c.Manager.Recorder().Err() == nil, Recorded: c.Manager.Recorder().Size(), Faults: []string{},
	}
	for _, f := range storageFindings(c) {
		s.Faults = append(s.Faults, f.Finding)
	}
	for _, p := range c.Ports() {
		info := p.Info()
		s.Ports, s.Attached = s.Ports+1, s.Attached+info.Attached
		if info.Connected {
			s.Connected++
		} else if info.Fault != "" {
			s.Faults = append(s.Faults, info.Name+": "+info.Fault)
		}
	}
	rows := [][]string{
		{"server", s.Name + ", consoled " + s.Version}, {"started", stamp(s.Started) + ", " + humanize.Time(s.Started)}, {"host key", s.HostKey},
		{"ports", fmt.Sprintf("%d of %d connected; attachments: %d", s.Connected, s.Ports, s.Attached)},
		{"recording", either(s.Recording, "on", "FAILING") + ", " + humanize.IBytes(uint64(s.Recorded)) + " on disk"},
	}
	for _, fault := range s.Faults {
		rows = append(rows, []string{"fault", fault})
	}
	return c.Print(s, Columns(rows...))
}

type listAudit struct {
	Span
	User  string `help:"Only this user."`
	Port  string `help:"Only the port that had this name."`
	Limit uint   `placeholder:"N" help:"Only the last N. Default: 1000, or all with --since."`
}

func (l *listAudit) Run(c *Call) error {
	r, err := l.stretch(c, false)
	if err != nil {
		return err
	}
	entries := c.Trail.Entries(c.Context(), audit.Query{Since: r.Since, Until: r.Until, User: l.User, Port: l.Port, Limit: c.rows(l.Limit, usualRows(r))})
	return PrintEach(c, entries, false, func(a event.Audit) string {
		return text.Safe(fmt.Sprintf("%s  %-8s  %-15s  %-11s  %-8s  %s", stamp(a.Time), a.User, a.From, a.Action, cmp.Or(a.Port, "-"), a.Detail)) + "\n"
	})
}
