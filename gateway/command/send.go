package command

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"consoled/internal/config"
	"consoled/ports/drive"
)

type send struct {
	OnPort
	From      uint            `default:"1" placeholder:"N" help:"Begin at this line."`
	KeepGoing bool            `help:"Go on past lines that the device rejects."`
	NoVerify  bool            `help:"Check neither echoes nor answers. A line may then answer a question."`
	Timeout   config.Duration `placeholder:"30s" help:"How long the device may be silent after a line."`
	AtPrompt
}

func (s *send) Run(c *Call) error {
	p, err := c.Port(s.Port)
	if err != nil {
		return err
	}
	lines, err := readLines(c)
	if err != nil {
		return err
	}
	if s.From < 1 || s.From > uint(len(lines)) {
		return Usagef("--from must be 1 to %d, the number of lines", len(lines))
	}

	meter := &progress{call: c, shownAt: time.Now(), Lines: len(lines), Done: int(s.From) - 1, Rejected: []int{}}
	err = s.drive(c, p, "send", s.Timeout, func(d *drive.Driver) error {
		defer meter.clear()
		c.Audit("send", p.Name(), fmt.Sprintf("lines %d to %d", s.From, len(lines)))
		return d.Paste(c.Context(), lines, drive.PasteOptions{
			From: int(s.From), KeepGoing: s.KeepGoing, NoVerify: s.NoVerify, Progress: meter.advance, Rejected: meter.reject,
		})
	})
	sent := meter.Done - int(s.From) + 1
	if stop, ok := errors.AsType[*drive.LineError](err); ok && stop.Line == meter.Done+1 {
		err = fmt.Errorf("%w\nno later line was sent; --from %d takes it up again", err, stop.Line)
		c.Audit("send", p.Name(), fmt.Sprint("stopped at line ", stop.Line))
	} else if ok {
		err = fmt.Errorf("%w\nnothing was sent", err)
	} else if err == nil && len(meter.Rejected) > 0 {
		err = fmt.Errorf("the device rejected %d of %d lines", len(meter.Rejected), sent)
	}
	if !c.JSON {
		return c.Done(err, "lines sent to %s: %d", p.Name(), sent)
	}
	return cmp.Or(err, c.Print(struct {
		outcome
		*progress
	}{outcomeOf(p, err), meter}, ""))
}

// progress keeps count of a paste, on one line of stderr that it writes over.
type progress struct {
	Lines    int   `json:"lines"`
	Done     int   `json:"done"` // the number of the last line that is through
	Rejected []int `json:"rejected"`

	call    *Call
	shownAt time.Time
	width   int
}

func (p *progress) advance(line int) {
	const every = 500 * time.Millisecond
	if p.Done = line; time.Since(p.shownAt) >= every {
		p.width, _ = fmt.Fprintf(p.call.Stderr, "\rline %d of %d (%d%%)", line, p.Lines, 100*line/p.Lines)
		p.shownAt = time.Now()
	}
}

func (p *progress) reject(e *drive.LineError) {
	p.Rejected = append(p.Rejected, e.Line)
	p.clear()
	p.call.Say("%v", e)
}

func (p *progress) clear() {
	if p.width > 0 {
		fmt.Fprintf(p.call.Stderr, "\r%*s\r", p.width, "")
	}
	p.width = 0
}
