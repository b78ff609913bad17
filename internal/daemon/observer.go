package daemon

import (
	"context"
	"fmt"
	"sync"

	"consoled/ai"
	"consoled/ai/guard"
	"consoled/ports"
)

// startObserver gives the hub its observer and guard, and starts explaining unattended events.
func (d *Daemon) startObserver() {
	d.AI = ai.New(ai.Options{Config: d.Config, Dialects: d.Dialects, Redact: d.Redactor, Store: d.Store, Audit: d.Trail, Age: d.Manager.Recorder().Age})
	d.Guard = guard.New(guard.Options{Dialects: d.Dialects, Redact: d.Redactor, Audit: d.Trail, Bus: d.Bus})
	d.Findings = append(d.Findings, d.keyFindings)

	ctx, stop := context.WithCancel(context.Background())
	events, unsubscribe := d.Bus.Events.Subscribe(64)
	var explaining sync.WaitGroup
	explaining.Go(func() {
		d.AI.Explain(ctx, events, func(name string) ai.Watched {
			if p := ports.Find(d.Manager.Ports(), name); p != nil {
				return p
			}
			return nil
		})
	})
	d.onClose(func() {
		stop()
		unsubscribe()
		d.Guard.Close()
		explaining.Wait()
	})
}

// keyFindings tells doctor of a key that cannot be read, before an outage shows it.
func (d *Daemon) keyFindings() []string {
	name, profile, _ := d.Config().AI.Choose("") // checked on loading
	if _, err := profile.Key(); err != nil {
		return []string{fmt.Sprintf("the observer's profile %s cannot work (%v): give it a key that the daemon can read", name, err)}
	}
	return nil
}
