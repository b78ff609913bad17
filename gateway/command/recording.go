package command

import "consoled/gateway/session"

func recordingCommands() Table {
	return Table{
		{
			Name: "pause", Summary: "Stop recording a port. Its output stays off the disk and out of replay, events and the observer.",
			Examples: []string{"core1"}, Need: session.Type, New: func() Runner { return &pause{paused: true} },
		},
		{Name: "resume", Summary: "Record a port again.", Examples: []string{"core1"}, Need: session.Type, New: Of[pause]},
		{Name: "purge", Summary: "Remove a port's recording and events for good.", Examples: []string{"core1"}, Need: session.Administer, Audited: true, New: Of[purge]},
	}
}

type pause struct {
	OnPort
	paused bool
}

func (s *pause) Run(c *Call) error {
	p, err := c.Port(s.Port)
	if err != nil {
		return err
	}
	return c.Done(c.SetPaused(p, s.paused), "%s is %s", p.Name(), either(s.paused, "no longer recorded", "being recorded"))
}

type purge struct {
	OnPort
	Sure
}

func (s *purge) Run(c *Call) error {
	p, err := c.Port(s.Port)
	if err != nil {
		return err
	}
	if err := s.atTerminal(c, "Remove all history of %s?", p.Name()); err != nil {
		return err
	}
	c.Purged(p)
	return c.Done(p.Purge(c.Context()), "the history of %s is removed", p.Name())
}
