package sim

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	ctrlC, ctrlU, del = 0x03, 0x15, 0x7f

	pageLines  = 23
	scrollStep = 10
	keptLogs   = 20
)

// A cli runs a model. One goroutine owns all of it but config.
type cli struct {
	*model
	uart    *uart
	signals chan func()
	breaks  chan struct{}

	mode    string
	timeout <-chan time.Time
	ahead   []key  // keys that came while the device was busy
	last    byte   // the key before this one
	line    []byte // what is being typed
	hidden  int    // how much of it has scrolled out of view
	indent  int    // the length of its prompt
	unread  []string
	logs    []string

	mu     sync.Mutex
	config []string
}

func newCLI(m *model, u *uart) *cli {
	return &cli{model: m, uart: u, mode: m.Start, signals: make(chan func()), breaks: make(chan struct{}, 1)}
}

func (c *cli) run() {
	for {
		if len(c.ahead) > 0 {
			k := c.ahead[0]
			c.ahead = c.ahead[1:]
			sleep(c.uart.off, time.Until(k.at))
			c.press(k.b)
			c.last = k.b
			continue
		}
		select {
		case k := <-c.uart.keys:
			c.ahead = append(c.ahead, k)
		case handle := <-c.signals:
			handle()
		case <-c.breaks:
			c.on("break")
		case <-c.timeout:
			c.on("timeout")
		case <-c.uart.off:
			return
		}
	}
}

// signal has the device act on a signal, and waits until it has.
func (c *cli) signal(name string) {
	done := make(chan struct{})
	select {
	case c.signals <- func() { c.on(name); close(done) }:
		<-done
	case <-c.uart.off:
	}
}

func (c *cli) on(signal string) {
	i := slices.IndexFunc(c.Rules, func(r rule) bool { return r.On == signal && r.appliesIn(c.mode) })
	if i >= 0 {
		c.apply(&c.Rules[i], nil, "")
	}
}

func (c *cli) press(b byte) {
	switch mode := c.Modes[c.mode]; {
	case b == '\n' && c.last == '\r':
	case len(c.unread) > 0:
		c.print(c.Unpage)
		c.turnPage(b)
	case mode.Instant:
		if r, captured := c.find(c.mode, strings.TrimSpace(string(b))); r != nil {
			c.apply(r, captured, "")
		}
	case b == '\r' || b == '\n':
		c.enter()
	case b == '\b' || b == del:
		c.erase(min(1, len(c.line)))
	case b == ctrlU:
		c.erase(len(c.line))
	case b == ctrlC:
		c.print("^C\n")
		c.prompt()
	case b >= ' ':
		c.line = append(c.line, b)
		c.echo(string(b))
		c.scroll()
	}
}

func (c *cli) echo(s string) {
	if !c.Modes[c.mode].Silent {
		c.uart.send(s)
	}
}

func (c *cli) erase(n int) {
	c.echo(strings.Repeat("\b \b", min(n, len(c.line)-c.hidden)))
	c.line = c.line[:len(c.line)-n]
	c.hidden = min(c.hidden, len(c.line))
}

// scroll shifts a line that has reached the margin to the left, behind a dollar sign.
func (c *cli) scroll() {
	shown := len(c.line) - c.hidden
	if c.indent == 0 || c.indent+shown != c.Scroll {
		return
	}
	c.hidden += scrollStep
	c.echo(strings.Repeat("\b", shown) + "$" + string(c.line[c.hidden+1:]) +
		strings.Repeat(" ", scrollStep) + strings.Repeat("\b", scrollStep))
}

func (c *cli) enter() {
	c.Vars["line"] = string(c.line)
	if mode := c.Modes[c.mode]; mode.Redraws {
		c.print("\r" + c.expand(mode.Prompt) + string(c.line) + "\x1b[K")
	}
	c.print("\n")
	line := strings.TrimSpace(string(c.line))
	command, filters, _ := strings.Cut(line, " | ")
	in := c.mode
	if rest, escapes := strings.CutPrefix(command, c.Do+" "); escapes && c.Modes[in].Config {
		in, command = c.Start, rest
	}
	r, captured := c.find(in, command)
	switch {
	case r == nil && line == "":
		r = &rule{}
	case r == nil:
		r, filters = &rule{Print: c.Rejected}, ""
	case c.Modes[in].Config:
		c.mu.Lock()
		c.config = append(c.config, line)
		c.mu.Unlock()
	}
	c.apply(r, captured, filters)
	c.overrun()
}

func (c *cli) find(mode, line string) (*rule, []string) {
	for i := range c.Rules {
		if r := &c.Rules[i]; r.On == "" && r.appliesIn(mode) {
			if captured := r.captures(line); captured != nil {
				return r, captured
			}
		}
	}
	return nil, nil
}

func (c *cli) apply(r *rule, captured []string, filters string) {
	sleep(c.uart.off, c.uart.opts.scale(time.Duration(r.Millis)*time.Millisecond))
	for i, s := range captured {
		c.Vars[strconv.Itoa(i)] = s
	}
	for _, name := range slices.Sorted(maps.Keys(r.Set)) {
		c.Vars[name] = c.expand(r.Set[name])
	}
	if r.Log == "" || r.Goto != "" { // a log line alone leaves the prompt and the typing as they are
		c.unread = filter(slices.Collect(strings.Lines(c.expand(r.Print))), filters)
		if r.Goto != "" {
			c.switchTo(r.Goto)
		}
		if c.Vars["more"] == "" || r.Goto != "" || strings.Contains(filters, "no-more") {
			c.show(len(c.unread))
		} else {
			c.show(pageLines)
		}
	}
	for line := range strings.Lines(c.expand(r.Log)) {
		line = strings.TrimSuffix(line, "\n")
		c.logs = append(c.logs[max(0, len(c.logs)-keptLogs):], line)
		c.uart.interject(line)
	}
}

func (c *cli) switchTo(name string) {
	c.mode, c.timeout = name, nil
	c.unread = slices.AppendSeq(c.unread, strings.Lines(c.expand(c.Modes[name].Intro)))
	if c.Modes[name].Timed {
		c.timeout = time.After(cmp.Or(c.uart.opts.BootWindow, c.uart.opts.scale(defaultBootWindow)))
	}
}

// filter applies the pipes that pick lines, and lets the others pass everything.
func filter(lines []string, filters string) []string {
	for f := range strings.SplitSeq(filters, " | ") {
		verb, arg, _ := strings.Cut(f, " ")
		wanted, err := regexp.Compile("(?i)" + strings.Trim(strings.TrimPrefix(arg, "-i "), `"'`))
		if err == nil && slices.Contains([]string{"i", "in", "inc", "incl", "include", "match", "grep"}, verb) {
			lines = slices.DeleteFunc(lines, func(line string) bool { return !wanted.MatchString(line) })
		}
	}
	return lines
}

// show prints n more lines, and then the pager's prompt or the device's.
func (c *cli) show(n int) {
	n = min(n, len(c.unread))
	for _, line := range c.unread[:n] {
		c.print(line)
	}
	if c.unread = c.unread[n:]; len(c.unread) > 0 {
		c.print(c.Vars["more"])
	} else {
		c.prompt()
	}
}

func (c *cli) turnPage(b byte) {
	switch b {
	case ' ':
		c.show(pageLines)
	case '\r':
		c.show(1)
	default:
		c.unread = nil
		c.prompt()
	}
}

func (c *cli) prompt() {
	prompt := c.expand(c.Modes[c.mode].Prompt)
	c.line, c.hidden, c.indent = nil, 0, len(prompt)
	c.print(prompt)
}

func (c *cli) print(s string) { c.uart.send(strings.ReplaceAll(s, "\n", "\r\n")) }

// overrun loses the keys that came while the device was busy and found its buffer full.
func (c *cli) overrun() {
	now := time.Now()
	for len(c.uart.keys) > 0 && (len(c.ahead) == 0 || c.ahead[len(c.ahead)-1].at.Before(now)) {
		c.ahead = append(c.ahead, <-c.uart.keys)
	}
	arrived, _ := slices.BinarySearchFunc(c.ahead, now, func(k key, t time.Time) int { return k.at.Compare(t) })
	if arrived > c.Buffer {
		c.ahead = slices.Delete(c.ahead, c.Buffer, arrived)
	}
}

func (c *cli) expand(s string) string {
	if !strings.Contains(s, "{") {
		return s
	}
	pairs := []string{"{time}", time.Now().Format(c.Vars["clock"]), "{log}", strings.Join(c.logs, "\n")}
	if strings.Contains(s, "{config}") {
		pairs = append(pairs, "{config}", strings.Join(append(slices.Clip(c.config), ""), "\n"))
	}
	for name, value := range c.Vars {
		pairs = append(pairs, "{"+name+"}", value)
	}
	return strings.NewReplacer(pairs...).Replace(s)
}
