package menu

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"consoled/gateway/session"
	"consoled/internal/config"
	"consoled/ports/record"
)

// A viewer shows a port's recording, and follows it while the cursor is on the last line.
type viewer struct {
	d *display
	history
	marker *marker

	window
	at, top, height int
	owed            int
	received        uint64             // by the port, when the window was read
	stop            context.CancelFunc // of the read in progress; nil while there is none
	seeking         string             // what that read looks for
	search          *quarry
	hideTimes       bool
}

func openLog(d *display, s *session.Session, port string) (screen, error) {
	p, err := s.Port(port)
	if err != nil {
		return nil, err
	}
	v := &viewer{d: d, history: history{s, p}, marker: newMarker(s.Settings().Keywords)}
	v.toEnd()
	return v, nil
}

// read gets another window in the background, in place of any that is on its way.
func (v *viewer) read(seeking string, get func(context.Context) (window, error), arrived func(window)) {
	v.cancel()
	ctx, stop := context.WithCancel(v.s.Context())
	v.stop, v.seeking = stop, seeking
	received := v.port.Info().Received
	go func() { // not the display's to wait for: a bad disk must not keep anyone from a port
		defer v.s.Recover()
		w, err := get(ctx)
		v.d.post(func() {
			if ctx.Err() != nil {
				return
			}
			v.cancel()
			if v.received = received; err == nil {
				if arrived(w); v.following() {
					v.port.MarkSeen(v.s.User)
				}
			}
			v.d.complain(err)
		})
	}()
}

func (v *viewer) cancel() {
	if v.stop != nil {
		v.stop()
	}
	v.stop, v.seeking = nil, ""
}

func (v *viewer) load(middle record.Place, arrived func(window)) {
	v.read("", func(ctx context.Context) (window, error) { return v.around(ctx, middle) }, arrived)
}

func (v *viewer) toEnd() {
	v.load(theEnd, func(w window) { v.show(w, len(w.lines)-1) })
}

func (v *viewer) toStart() {
	v.load(theStart, func(w window) { v.show(w, 0) })
}

func (v *viewer) show(w window, at int) { v.window, v.at, v.top, v.owed = w, at, at-v.height/2, 0 }

func (v *viewer) following() bool { return v.last && v.at >= len(v.lines)-1 }

// shift changes windows and stays on the same line, which the user may have moved meanwhile.
func (v *viewer) shift(w window) {
	at := len(w.lines) - 1
	if !v.following() {
		place := v.lines[v.at].Place()
		at = min(at, w.index(place)+v.at-v.index(place))
	}
	v.window, v.at, v.top = w, at, v.top+at-v.at
	v.move(0)
}

func (v *viewer) refresh() {
	const near = reach / 4
	switch nearEnd := v.at >= len(v.lines)-near; {
	case v.stop != nil:
	case v.following() && v.port.Info().Received != v.received:
		v.load(theEnd, v.shift)
	case len(v.lines) > 0 && (!v.first && v.at < near || !v.last && nearEnd):
		v.load(v.lines[v.at].Place(), v.shift)
	}
}

func (v *viewer) jump(q *quarry, step direction) {
	if q == nil {
		v.askSearch()
		return
	}
	v.cancel()
	arrive := func(w window, at int) {
		if at < 0 {
			hint := when(q == v.search && step == older && !v.following(), "; N looks later")
			v.d.tell(fmt.Sprintf("no %s %s%s", map[direction]string{older: "earlier", newer: "later"}[step], q.name, hint))
			return
		}
		v.show(w, at)
	}
	from := v.window
	if at := from.find(v.at+int(step), step, q.matches); at >= 0 || step == older && from.first || step == newer && from.last {
		arrive(from, at)
		return
	}
	var at int
	v.read(q.name, func(ctx context.Context) (w window, err error) {
		w, at, err = v.seek(ctx, from, step, *q)
		return w, err
	}, func(w window) { arrive(w, at) })
}

func (v *viewer) askSearch() {
	v.d.ask("Search back for:", "", func(words string) {
		if v.search, v.marker.found = nil, nil; words == "" {
			return
		}
		// What was copied from the screen is found, whether or not it also reads as an expression.
		var pattern config.Regexp
		if literal := "(?i)" + regexp.QuoteMeta(words); pattern.UnmarshalText([]byte(literal+"|"+words)) != nil {
			pattern.Regexp = regexp.MustCompile(literal)
		}
		v.search, v.marker.found = new(v.text(fmt.Sprintf("%.40q", words), pattern.Regexp)), pattern.Regexp
		if len(v.lines) == 0 || !v.search.matches(v.lines[v.at]) {
			v.jump(v.search, older)
		}
	})
}

func (v *viewer) keys() bindings {
	return bindings{
		{"/", "search", "search back for words or a regular expression, in any letter case", "", v.askSearch},
		{"n", "earlier", "the match before", "", func() { v.jump(v.search, older) }},
		{"N", "later", "the match after", "", func() { v.jump(v.search, newer) }},
		{"[ e", "event", "the event before", "", func() { v.jump(new(v.events()), older) }},
		{"] E", "next event", "the event after", "", func() { v.jump(new(v.events()), newer) }},
		{"g home", "", "the start of the recording", "", v.toStart},
		{"G end", "", "its end, and follow it", "", v.toEnd},
		{"t", "", "hide or show the times", "", func() { v.hideTimes = !v.hideTimes }},
		{"?", "help", "this help", "", func() {
			v.d.showPage("help", append([]line{heading("In a log"), explain("↑ ↓", "move; also j, k, PgUp and PgDn")}, v.keys().help(v.s)...))
		}},
		back(v.d, v.s),
	}
}

func (v *viewer) press(k key) {
	switch by := motion(k, v.height); {
	case v.seeking != "" && (k.name == "esc" || k.name == "ctrl+c"):
		v.cancel()
	case v.keys().run(v.d, k):
	case by != 0:
		if v.move(by); by*by > 1 {
			v.top += by
		}
		v.refresh()
	}
}

// move moves the cursor. What lies beyond the window is owed until the next one arrives.
func (v *viewer) move(by int) {
	to := v.at + v.owed + by
	v.at = max(0, min(to, len(v.lines)-1))
	if v.owed = to - v.at; v.owed < 0 && v.first || v.owed > 0 && v.last {
		v.owed = 0
	}
}

func (v *viewer) rows(i, width int) []string {
	l := v.lines[i]
	margin, look := " ", faint
	if i == v.at {
		margin, look = ">", reversed
	}
	if !v.hideTimes {
		margin += l.Time.Local().Format(time.TimeOnly) + fit(when(l.Doubtful, "?"), 1)
	}
	if l.Mark != "" { // the rule in the margin is what no device can print
		return hang(look.on(margin)+faint.on("─ "), blank(wide(margin)+2), faint.on(safe(l.Text)), width)
	}
	return hang(look.on(margin)+v.marker.look(l).on(when(l.kind != "", "•"))+blank(2-wide(when(l.kind != "", "•"))),
		blank(wide(margin)+2), v.marker.mark(l), width)
}

// settle scrolls so that the cursor's line is in view, and the view is full.
func (v *viewer) settle(width int) {
	highest := func(bottom int) int {
		top := bottom
		for room := v.height - len(v.rows(top, width)); top > 0; top-- {
			if room -= len(v.rows(top-1, width)); room < 0 {
				break
			}
		}
		return top
	}
	v.top = max(min(v.top, v.at, highest(len(v.lines)-1)), highest(v.at))
}

func (v *viewer) draw(width, height int) frame {
	v.height = max(1, height-2)
	var body []string
	var place string
	if len(v.lines) > 0 {
		v.settle(width)
		for i := v.top; i < len(v.lines) && len(body) < v.height; i++ {
			body = append(body, v.rows(i, width)...)
		}
		place = join(dot, v.lines[v.at].Time.Local().Format("Mon 2006-01-02"), when(v.following(), "following"))
	} else if v.stop == nil {
		body = []string{"", "  Nothing has been recorded."}
	}
	foot := v.keys().foot(v.s, width)
	if v.seeking != "" {
		foot = safe(" looking for " + v.seeking + " … Esc stops")
	}
	head := spread(crumbs(v.port.Name(), "log", when(!v.s.May(session.SeeSecrets), "redacted")),
		join(dot, warning.on(when(!v.port.Info().Recording, "not recording")), place), width)
	return frame{lines: slices.Concat([]string{head}, fill(body, v.height), []string{foot})}
}
