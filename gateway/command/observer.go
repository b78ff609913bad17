package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"consoled/ai"
	"consoled/ai/guard"
	"consoled/gateway/session"
	"consoled/ports"
)

func observerCommands() Table {
	return Table{
		{
			Name: "ask", Summary: "Ask the observer about some ports. With no question, it analyses their latest output.",
			Examples: []string{"core1", "@rack1 which links are down?", "core1 turn Gi0/2 back on --stage"}, Need: session.Watch, New: Of[ask],
		},
		{Name: "approvals", Summary: "List the proposals that wait for a person.", Examples: []string{""}, Need: session.Propose, New: Of[approvals]},
		{
			Name: "approvals show", Summary: "Review a proposal, and get a code that is good for 120 s.",
			Examples: []string{"48213"}, Need: session.Approve, New: Of[showProposal],
		},
		{
			Name: "approvals wait", Summary: "Wait until a proposal has been approved and has run, and print its output.",
			Examples: []string{"48213", "48213 --timeout 5m"}, Need: session.Propose, New: Of[awaitProposal],
		},
		{
			Name: "confirm", Summary: "Send the proposal that you were shown with this code, and print its output.",
			Examples: []string{"3fa91c07be52", "3fa91c07be52 CONFIRM"}, Need: session.Approve, New: Of[confirm],
		},
		{Name: "cancel", Summary: "Drop a proposal, or stop it if it is running.", Examples: []string{"48213"}, Need: session.Propose, New: Of[cancelProposal]},
	}
}

type ask struct {
	Ports        string `arg:"" help:"Names, globs or @groups, joined by commas."`
	Question     string `arg:"" optional:"" phrase:"" help:"The rest of the line."`
	Stage        bool   `help:"Put the plan in the approvals inbox. Nothing runs until it is confirmed."`
	AcceptNotice bool   `help:"Accept the notice that says where your text goes."`
	Model        string `placeholder:"PROFILE[/MODEL]" help:"Ask this one. none is the built-in rules."`
}

func (a *ask) Run(c *Call) error {
	chosen, err := c.Choose(a.Ports)
	if err != nil {
		return err
	}
	scope, err := c.Scope(true, chosen...)
	if scope.Model = a.Model; a.Stage && len(chosen) > 1 {
		return Usagef("--stage takes one port, and %s names %d", a.Ports, len(chosen))
	} else if a.Stage {
		err = cmp.Or(err, c.Require(session.Propose))
	}
	if err != nil {
		return err
	}
	reply, err := a.put(c, scope)
	if err != nil {
		return err
	}
	result := struct {
		ai.Reply
		ID string `json:"id,omitempty"` // of the proposal
	}{Reply: reply}
	var staged guard.Proposal
	var after string
	switch {
	case a.Stage && len(reply.Steps) == 0:
		after = "there is no plan, so nothing was staged"
	case a.Stage:
		if staged, err = c.Guard.Stage(c, chosen[0], reply.Draft()); err == nil {
			result.ID, after = staged.ID, fmt.Sprintf("staged as proposal %[1]s: review it with `approvals show %[1]s`", staged.ID)
		}
	case len(reply.Steps) > 0:
		after = "this is advice only: --stage puts a plan for one port in the approvals inbox"
	}
	lines := guard.Lines(reply.Steps)
	if reply.Question != "" {
		lines = append([]string{reply.Question}, lines...)
	}
	err = cmp.Or(err, c.Print(result, strings.Join(append(lines, ""), "\n")))
	for _, remark := range []string{reply.Flaw, after} {
		if remark != "" {
			c.Say("%s", remark)
		}
	}
	return err
}

// put asks once the engine's notice is accepted. A plain answer is printed as it arrives.
func (a *ask) put(c *Call, scope ai.Scope) (ai.Reply, error) {
	engine, err := c.AI.Engine(scope)
	if err != nil {
		return ai.Reply{}, err
	}
	if engine.Closed != "" && a.Question == "" {
		c.Say("%s is closed to models, so the built-in rules answer", engine.Closed)
	}
	if engine.NeedsNotice {
		if c.Say("%s", engine.Notice()); !a.AcceptNotice && (c.Terminal == nil || c.Confirm("Send them?") != nil) {
			return ai.Reply{}, fmt.Errorf("%w: ask again with --accept-notice", ai.ErrNotice)
		}
		c.AI.Accept(c.Actor, engine)
	}
	ended := true
	reply, err := c.AI.Ask(c.Context(), scope, strings.TrimSpace(a.Question), func(piece string) {
		if !c.JSON {
			_, _ = io.WriteString(c.Stdout, piece) // a failure shows at the next Print
			ended = strings.HasSuffix(piece, "\n")
		}
	})
	if !ended {
		fmt.Fprintln(c.Stdout)
	}
	return reply, err
}

type approvals struct{}

func (*approvals) Run(c *Call) error {
	return PrintTable(c, c.Guard.Inbox(c), "ID PORT PROPOSER STAGED RISK LINES FIRST", func(p guard.Proposal) []string {
		return []string{p.ID, p.Port, p.Proposer, stamp(p.Time), p.Risk().String(), fmt.Sprint(len(p.Steps)), fmt.Sprintf("%.60s", p.Steps[0].Command)}
	})
}

// OnProposal is the argument of a command about one proposal.
type OnProposal struct {
	ID string `arg:"" help:"The proposal's number."`
}

type showProposal struct{ OnProposal }

func (s *showProposal) Run(c *Call) error {
	showing, err := c.Guard.Show(c, s.ID)
	if err != nil {
		return err
	}
	return c.Print(showing, strings.Join(showing.Lines("confirm"), "\n")+"\n")
}

type awaitProposal struct {
	OnProposal
	Timeout time.Duration `default:"30s" help:"How long to wait. The proposal stays in the inbox."`
}

func (a *awaitProposal) Run(c *Call) error {
	ctx, cancel := context.WithTimeout(c.Context(), a.Timeout)
	defer cancel()
	return c.printRun(c.Guard.Wait(ctx, c, a.ID))
}

type confirm struct {
	Code string `arg:"" help:"The code that you were shown."`
	Word string `arg:"" optional:"" name:"confirm" help:"The word CONFIRM, for a destructive proposal."`
}

func (f *confirm) Run(c *Call) error {
	id, err := c.Guard.Confirm(c, "", f.Code, f.Word)
	if err != nil {
		return err
	}
	return c.printRun(c.Guard.Wait(c.Context(), c, id))
}

type cancelProposal struct{ OnProposal }

func (x *cancelProposal) Run(c *Call) error {
	return c.Done(c.Guard.Cancel(c, x.ID), "proposal %s is cancelled", x.ID)
}

// agentExec is exec for an agent, which reaches a line only through the guard.
func agentExec(c *Call, p *ports.Port, lines []string, why string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(c.Context(), timeout)
	defer cancel()
	return c.printRun(c.Propose(ctx, p, lines, why, func(waiting guard.Proposal) {
		c.Say("proposal %s waits for a person to approve it", waiting.ID)
	}))
}

// printRun prints a proposal's output, and fails unless every line of it has run.
func (c *Call) printRun(p guard.Proposal, err error) error {
	if err != nil {
		return err
	}
	var output strings.Builder
	for _, step := range p.Steps {
		if step.Sent && len(p.Steps) > 1 {
			fmt.Fprintf(&output, "[sent] %s\n", step.Command)
		}
		output.WriteString(step.Output)
	}
	if err = p.Err(); !p.State.Ended() {
		doing := either(p.State.Pending(), "waiting for a person to approve it", "running")
		err = fmt.Errorf("proposal %[1]s is still %[2]s: follow it with `approvals wait %[1]s`, and do not send it again", p.ID, doing)
	}
	return errors.Join(c.Print(p, output.String()), err)
}
