package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"consoled/ports"
	"consoled/ports/drive"
	"consoled/ports/track"
)

const (
	// MaxOutput is how much of one group's output is kept. The recording has the rest.
	MaxOutput = 512 << 10
	// A line fails when the device is silent for maxSilence, or gives no prompt for maxStepTime.
	maxSilence  = time.Minute
	maxStepTime = 15 * time.Minute
)

// An approval is the right to send steps: a person's, or else a policy's.
type approval struct {
	by     Party
	policy Policy
	epoch  uint64 // the port's, when the steps were rated
	steps  []Step
}

// A run is an approved proposal that holds the keyboard.
type run struct {
	approval
	entry  *entry
	client *ports.Client
	driver *drive.Driver
	host   string
	room   int // for output
}

// prepare takes the keyboard for an approval, if the device is ready and nothing has been sent since.
func (g *Guard) prepare(e *entry, a approval) (_ *run, err error) {
	info := e.port.Info()
	if err := unavailable(info); err != nil {
		return nil, err
	}
	if info.Writer != "" && !a.by.Powers(e.port).Approve {
		return nil, fmt.Errorf("%s has the %w of %s", info.Writer, ports.ErrNoKeyboard, info.Name)
	}
	client, err := e.port.Attach(a.by.Who(), ports.Script, "proposal "+e.ID)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			client.Close()
			err = fmt.Errorf("nothing was sent: %w", err)
		}
	}()
	if err := client.Take(); err != nil {
		return nil, err
	}
	if e.port.Info().Epoch != a.epoch {
		return nil, errors.New("someone typed on the port just now")
	}
	a.steps = slices.Clone(a.steps)
	r := &run{approval: a, entry: e, client: client, host: info.Hostname, room: MaxOutput}
	r.driver = drive.New(client, client.Tracker(nil), g.options.Dialects)
	r.driver.Patience, r.driver.Return = maxSilence, info.Settings.Return()
	_, err = r.driver.Ready()
	return r, err
}

func (g *Guard) startLocked(r *run) {
	e, who := r.entry, r.by.Who()
	ctx, stop := context.WithCancelCause(context.Background())
	e.State, e.Steps, e.grants, e.stop = Running, slices.Clone(r.steps), nil, stop
	if e.Approver = who.User; r.policy != "" {
		e.Approver = fmt.Sprintf("the %s policy", r.policy)
	}
	g.record(who, "approve", e, "approved by "+e.Approver)
	g.changedLocked(e)
	g.runs.Go(func() {
		defer stop(nil)
		err := g.sendAll(ctx, r)
		r.client.Close()
		state := Done
		if _, cancelled := errors.AsType[cancellation](err); cancelled {
			state = Cancelled
		} else if err != nil {
			state = Failed
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		g.endLocked(e, who, state, err)
	})
}

func (g *Guard) sendAll(ctx context.Context, r *run) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	for i := range r.steps {
		if err := g.send(ctx, r, i); err != nil {
			return fmt.Errorf("line %d: %w", i+1, cmp.Or(context.Cause(ctx), err))
		}
	}
	return nil
}

func (g *Guard) send(ctx context.Context, r *run, i int) error {
	e, command := r.entry, r.steps[i].Command
	if err := g.check(r, i); err != nil {
		return err
	}
	detail := fmt.Sprintf("proposal %s, line %d of %d (%s), proposed by %s, approved by %s: %s",
		e.ID, i+1, len(r.steps), r.steps[i].Level, e.Proposer, e.Approver, g.options.Redact.Text(command))
	if err := g.options.Audit.Commit(ctx, r.by.Who(), "send", e.port.Name(), detail); err != nil {
		return fmt.Errorf("not sent, as it could not be written to the audit trail: %w", err)
	}
	// The disk may have taken seconds.
	if err := cmp.Or(ctx.Err(), g.check(r, i)); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeoutCause(ctx, maxStepTime, fmt.Errorf("no prompt within %.0f minutes", maxStepTime.Minutes()))
	defer cancel()
	out := &output{room: r.room}
	before := e.port.Info().Sent
	err := r.driver.Exec(ctx, command, out)
	r.room = out.room

	g.mu.Lock()
	defer g.mu.Unlock()
	e.Steps[i].Sent, e.Steps[i].Output = e.port.Info().Sent != before, out.String()
	g.changedLocked(e)
	return err
}

// check says why line i may not be sent now.
func (g *Guard) check(r *run, i int) error {
	device, err := r.driver.Ready()
	if err != nil {
		return err
	}
	port, approved := r.entry.port, r.steps[i]
	now, powers := Review(g.options.Dialects, g.options.Redact, device, r.entry.platform, r.steps[i:i+1])[0], r.by.Powers(port)
	switch {
	case !r.entry.proposer.Powers(port).Propose, r.policy == "" && !powers.Approve, r.policy == Auto && !powers.Auto:
		return errors.New("not sent, as a permission has been withdrawn")
	case !r.sameDevice(device, i):
		return fmt.Errorf("not sent, as the device is now %q and not %q", device.Hostname, r.host)
	case now.Level > approved.Level || now.NeedsCode && !approved.NeedsCode || now.Chained:
		return fmt.Errorf("not sent, as it was approved as %s, but at this prompt it is %s: %s", approved.Level, now.Level, now.Reason)
	case now.Probes && r.policy != "":
		return errors.New("not sent, as at this prompt it could reveal a secret")
	}
	return unavailable(port.Info())
}

// sameDevice allows another host name only where an earlier line of the group set it.
func (r *run) sameDevice(device track.Status, i int) bool {
	return device.Hostname == r.host || slices.ContainsFunc(r.steps[:i], func(s Step) bool {
		setting, renames := strings.CutSuffix(strings.Trim(s.Command, `" `), device.Hostname)
		return renames && device.Hostname != "" && strings.HasSuffix(strings.TrimRight(setting, `"= `), "name")
	})
}

// An output keeps what a line prints while there is room.
type output struct {
	text    strings.Builder
	room    int
	dropped int
}

func (o *output) Write(p []byte) (int, error) {
	if len(p) > o.room || o.dropped > 0 {
		o.dropped += len(p)
	} else {
		o.room -= len(p)
		o.text.Write(p)
	}
	return len(p), nil
}

func (o *output) String() string {
	if o.dropped > 0 {
		return fmt.Sprintf("%s[%d more bytes: `log` has them]\n", o.text.String(), o.dropped)
	}
	return o.text.String()
}
