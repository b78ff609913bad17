package menu

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"consoled/ai/guard"
	"consoled/ai/workspace"
	"consoled/gateway/session"
)

// waiting lists the proposals that the user may approve.
func waiting(s *session.Session) []guard.Proposal {
	if !s.May(session.Approve) {
		return nil
	}
	return s.Guard.Inbox(s)
}

// An inbox lists the proposals that wait. Only opening one gives a code, and starts its clock.
type inbox struct {
	d         *display
	s         *session.Session
	proposals []guard.Proposal
	selection
}

func openInbox(d *display, s *session.Session) (screen, error) {
	return &inbox{d: d, s: s}, s.Require(session.Approve)
}

func (b *inbox) refresh() {
	before := b.proposals
	if b.proposals = waiting(b.s); b.at < len(before) {
		b.at = max(0, slices.IndexFunc(b.proposals, func(p guard.Proposal) bool { return p.ID == before[b.at].ID }))
	}
}

func (b *inbox) keys() bindings {
	onProposal := func(do func(id string)) func() {
		return func() {
			if len(b.proposals) > 0 {
				do(b.proposals[b.at].ID)
			}
		}
	}
	return bindings{
		{"enter", "review", "", "", onProposal(func(id string) {
			b.d.complain(b.d.push(func(d *display, s *session.Session) (screen, error) { return openReview(d, s, id) }))
		})},
		{"x", "reject", "", "", onProposal(func(id string) {
			b.d.sure("Reject proposal "+id+"?", func() { b.d.execute("cancel", id) })
		})},
		back(b.d, b.s),
	}
}

func (b *inbox) press(k key) {
	if !b.keys().run(b.d, k) {
		b.move(motion(k, b.height), len(b.proposals))
	}
}

func (b *inbox) cells(i int) []cell {
	p := b.proposals[i]
	waited, lasts := age(p.Time)
	b.d.wake(lasts)
	commands := safe(p.Steps[0].Command) + when(len(p.Steps) > 1, fmt.Sprintf(" (+%d)", len(p.Steps)-1))
	return []cell{{p.ID, faint}, {safe(p.Port), bold}, {safe(p.Proposer), plain}, {waited, plain}, {p.Risk().String(), riskInk(p.Risk())}, {commands, plain}}
}

func (b *inbox) draw(width, height int) frame {
	columns := []column{
		{title: "ID", least: 5}, {title: "PORT", least: 6}, {title: "BY", least: 6, optional: 2}, {title: "WAITED", least: 6, optional: 1},
		{title: "RISK", least: 11}, {title: "COMMANDS", least: 16, optional: 3},
	}
	widest := make([]int, len(columns))
	for i := range b.proposals {
		measure(widest, b.cells(i)[:len(columns)-1])
	}
	body := b.selection.draw(layOut(columns, widest, width), len(b.proposals), height-2, b.cells)
	if len(b.proposals) == 0 && len(body) > 2 {
		body[2] = "  Nothing waits for approval."
	}
	return frame{lines: slices.Concat([]string{crumbs("approvals")}, body, []string{b.keys().foot(b.s, width)})}
}

// A review shows one proposal whole, takes its code, and shows it run.
type review struct {
	d       *display
	s       *session.Session
	showing guard.Showing
	state   guard.State
	sent    int // steps whose output is in the text
	text    transcript
	code    editor
}

func openReview(d *display, s *session.Session, id string) (screen, error) {
	r := &review{d: d, s: s, text: newTranscript(s)}
	return r, errors.Join(s.Require(session.Approve), r.show(id))
}

func (r *review) show(id string) (err error) {
	showing, err := r.s.Guard.Show(r.s, id)
	if err != nil {
		return err
	}
	r.showing, r.code = showing, newEditor(" Code"+when(showing.Word != "", " and "+showing.Word)+": ", "")
	r.text.scrollback = scrollback{width: r.d.width}
	r.text.write(workspace.Entry{Kind: workspace.Group, Text: strings.Join(showing.Lines("type"), "\n"), Steps: showing.Steps})
	r.text.scroll(-far) // the code comes last, so the way to it leads past every line
	return nil
}

func (r *review) refresh() {
	if r.state.Ended() && r.state != "" {
		return
	}
	now, _, err := r.s.Guard.Follow(r.s, r.showing.ID)
	for ; r.sent < len(now.Steps) && now.Steps[r.sent].Sent; r.sent++ {
		r.text.write(workspace.Entry{Kind: workspace.Sent, Text: now.Steps[r.sent].Command})
		if output := strings.TrimRight(now.Steps[r.sent].Output, "\n"); output != "" {
			r.text.write(workspace.Entry{Kind: workspace.Output, Text: output})
		}
	}
	if r.state = now.State; err != nil || now.Err() != nil {
		r.state = guard.Failed
		r.text.write(workspace.Entry{Kind: workspace.Error, Text: errors.Join(err, now.Err()).Error()})
		r.text.scroll(far)
	} else if r.state == guard.Done {
		r.text.write(workspace.Entry{Kind: workspace.Info, Text: "Proposal " + now.ID + " is done."})
	}
}

func (r *review) confirm() {
	words := append(strings.Fields(r.code.input.Value()), "", "")
	r.code.input.Reset()
	if words[0] == "" {
		return
	}
	_, err := r.s.Guard.Confirm(r.s, r.showing.ID, words[0], words[1])
	if _, void := errors.AsType[*guard.VoidError](err); void {
		err = errors.Join(err, r.show(r.showing.ID))
	} else if err == nil {
		r.text.scroll(far)
	}
	r.d.complain(err)
	r.refresh()
}

func (r *review) press(k key) {
	by := motion(k, r.text.height)
	switch pending := r.state.Pending(); {
	case k.name == "ctrl+c" && r.state == guard.Running:
		r.d.complain(r.s.Guard.Cancel(r.s, r.showing.ID))
	case k.name == "esc", k.name == "ctrl+c", k.name == "q" && r.code.input.Value() == "":
		r.d.close(r.s, nil)
	case by != 0 && (!pending || k.press.Text == ""):
		r.text.scroll(by)
	case pending && k.name == "enter":
		r.confirm()
	case pending:
		r.code.press(k)
	}
}

func (r *review) draw(width, height int) frame {
	state, foot := string(r.state), " "+bold.on("q")+" back"+when(r.state == guard.Running, dot+bold.on("ctrl+c")+" stop")
	f := frame{pinned: 1}
	if r.state.Pending() {
		foot, f.cursor = r.code.draw(width, height-1)
		state = "the code has expired; go back and open it again"
		if left := time.Until(r.showing.Expires); left > 0 {
			state = fmt.Sprintf("%d s left%sEsc goes back", int(left.Seconds())+1, dot)
			r.d.wake(left % time.Second)
		}
	}
	body := r.text.draw(width, height-3)
	more := warning.on(when(r.text.scrolled(), " ↓ more below: PgDn"))
	f.lines = slices.Concat([]string{spread(crumbs("approvals", r.showing.ID), state, width)}, body, []string{more, foot})
	return f
}
