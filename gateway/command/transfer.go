package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"consoled/gateway/session"
	"consoled/internal/config"
	"consoled/internal/xmodem"
	"consoled/ports"
	"consoled/ports/track"
)

// MaxUpload is the largest file that upload takes. It is over six hours' worth at 115200 baud.
const MaxUpload = 256 << 20

func transferCommands() Table {
	return Table{
		{
			Name: "upload", Summary: "Send stdin to a device with YMODEM or XMODEM.", Need: session.Type, New: Of[upload],
			Examples: []string{"srv1 --run loady < u-boot.itb", "core1 --protocol xmodem-1k < image.bin"},
		},
		{
			Name: "download", Summary: "Print a file that a device sends with YMODEM or XMODEM.", Need: session.Type, New: Of[download],
			Examples: []string{"srv1 --run 'sb dump.bin' > dump.bin", "srv1 --protocol xmodem > dump.bin"},
		},
	}
}

// Transfer is what upload and download share.
type Transfer struct {
	OnPort
	Protocol xmodem.Protocol `enum:"ymodem,xmodem,xmodem-1k,xmodem-checksum" default:"ymodem" help:"ymodem, xmodem, xmodem-1k or xmodem-checksum."`
	First    string          `name:"run" placeholder:"COMMAND" help:"Type this first, to start the device's end."`
}

type upload struct {
	Transfer
	Name string `default:"upload.bin" help:"The file's name on the device, for YMODEM."`
}

func (u *upload) Run(c *Call) error {
	p, err := u.port(c)
	if err != nil {
		return err
	}
	// YMODEM begins with the size, and a connection that breaks must not leave a device half a firmware.
	file, err := os.CreateTemp(c.Dir, "upload-")
	if err != nil {
		return err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return err
	}
	size, err := io.Copy(file, io.LimitReader(c.Stdin, MaxUpload+1))
	switch {
	case err != nil:
		return err
	case size == 0:
		return Usagef("stdin is empty: give the file with < FILE")
	case size > MaxUpload:
		return fmt.Errorf("the file is over the limit of %s", config.Size(MaxUpload))
	}
	sent, err := u.run(c, p, "upload", func(line xmodem.Line, o xmodem.Options) error {
		o.Name, o.Size = u.Name, size
		return xmodem.Send(c.Context(), line, io.NewSectionReader(file, 0, size), o)
	})
	return c.Done(err, "sent %d bytes to %s", sent, p.Name())
}

type download struct{ Transfer }

func (d *download) Run(c *Call) error {
	p, err := d.port(c)
	if err != nil {
		return err
	}
	received, err := d.run(c, p, "download", func(line xmodem.Line, o xmodem.Options) error {
		return xmodem.Receive(c.Context(), line, c.Stdout, o)
	})
	if err == nil {
		c.Say("received %d bytes from %s", received, p.Name())
	}
	return err
}

func (t *Transfer) port(c *Call) (*ports.Port, error) {
	p, err := c.Port(t.Port)
	if err != nil {
		return nil, err
	}
	if c.Terminal != nil {
		return nil, Usagef("a terminal would change the file's bytes: redirect it, and leave out ssh's -t")
	}
	if line := p.Settings().Line; line.Framing.DataBits != 8 || line.Flow == "xonxoff" {
		return nil, fmt.Errorf("a line at %s cannot carry every byte: try `port set %s --temporary framing=8N1 flow=none`", line, p.Name())
	}
	return p, nil
}

// run holds the keyboard while move runs, and returns how many bytes of the file have crossed.
func (t *Transfer) run(c *Call, p *ports.Port, doing string, move func(xmodem.Line, xmodem.Options) error) (int64, error) {
	client, err := c.Hold(p, ports.Script, doing)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	c.Audit(doing, p.Name(), c.Redactor.Text(c.Detail))
	line, meter := &fileLine{Client: client, what: string(t.Protocol), tracker: client.Tracker(nil), typing: t.First != ""}, meter{out: c.Stderr}
	if line.typing {
		if err := client.Send(c.Context(), []byte(t.First+p.Settings().Return())); err != nil {
			return 0, err
		}
	}
	c.Say("waiting for %s to start %s", p.Name(), t.Protocol)
	err = move(line, xmodem.Options{Protocol: t.Protocol, Progress: meter.show, Ready: line.ready, Rest: client.HandBack})
	if meter.end(); errors.Is(err, xmodem.ErrNotStarted) {
		err = fmt.Errorf("%w: start it there first or with --run COMMAND; `log %s` has what it said", err, p.Name())
	}
	return meter.done, err
}

// A fileLine keeps the port's output out of the recording from the protocol's first byte on.
type fileLine struct {
	*ports.Client
	what      string
	concealed bool
	tracker   *track.Tracker
	typing    bool // the device has yet to echo the command that starts its end
}

func (l *fileLine) Next(ctx context.Context) ([]byte, error) {
	data, err := l.Client.Next(ctx)
	l.tracker.Feed(data, time.Now())
	l.typing = l.typing && !bytes.Contains(data, []byte("\n"))
	return data, err
}

// ready keeps a receiver, which speaks first, from typing at a prompt.
func (l *fileLine) ready() error {
	if !l.typing && l.tracker.Status().Prompt != "" {
		return fmt.Errorf("%w, and waits at a prompt", xmodem.ErrNotStarted)
	}
	return nil
}

func (l *fileLine) Send(ctx context.Context, p []byte) error {
	if !l.concealed {
		if err := l.Conceal(l.what); err != nil {
			return err
		}
		l.concealed = true
	}
	return l.Client.Send(ctx, p)
}

// A meter shows progress on one line, at most once a second.
type meter struct {
	out          io.Writer
	began, shown time.Time
	first, done  int64
}

func (m *meter) show(done, total int64) {
	now := time.Now()
	if m.done = done; m.began.IsZero() {
		m.began, m.first = now, done
	}
	if now.Sub(m.shown) < time.Second && done != total {
		return
	}
	m.shown = now
	status := config.Size(done).String()
	if total > 0 {
		status += fmt.Sprintf(" of %s, %d%%", config.Size(total), 100*done/total)
	}
	if moved := float64(done - m.first); moved > 0 && done < total {
		left := time.Duration(float64(now.Sub(m.began)) * float64(total-done) / moved)
		status += fmt.Sprintf(", %s left", left.Round(time.Second))
	}
	fmt.Fprintf(m.out, "\r%-50s", status)
}

func (m *meter) end() {
	if !m.shown.IsZero() {
		fmt.Fprintln(m.out)
	}
}
