package command

import (
	"errors"

	"consoled/internal/config"
	"consoled/ports"
)

// findBaud is `port set PORT baud=auto`.
func (s *setPort) findBaud(c *Call, p *ports.Port, changes config.Values) error {
	if len(changes) > 1 {
		return Usagef("give baud=auto on its own, after any other change")
	}
	client, err := c.Hold(p, ports.Script, "baud=auto")
	if err != nil {
		return err
	}
	defer client.Close()
	before := p.Settings().Baud
	undo, err := p.Override(nil, c.User)
	if err != nil {
		return err
	}
	c.Say("this sends a return to %s at each usual rate, until it answers in text", p.Name())
	c.Audit("baud search", p.Name(), "")
	found, err := c.Driver(client, nil).FindBaud(c.Context(), before, func(baud int) error {
		_, err := p.Override(config.Values{"baud": baud}, c.User)
		return err
	})
	if err != nil || found == before {
		_, failed := p.Override(undo, c.User)
		if err = errors.Join(err, failed); err != nil {
			return err
		}
	}
	if !s.Temporary && p.Info().Temporary {
		if err := c.Manager.Set(c.Context(), p, config.Values{"baud": found}, c.User); err != nil {
			c.Say("%d lasts until the next restart: %v", found, err)
		}
	}
	return c.Done(nil, "%s answers; its line is %s", p.Name(), p.Settings().Line)
}
